"""What the tests of shells, forwards and copies share."""

import json

import attrs
import trio

from korvid.app import Options, connect
from korvid.k8s.exec import STDOUT, open_program
from korvid.k8s.resources import PODS, Ref

NO_KUBECTL = {"PATH": "/nonexistent"}
# Port 8080 serves /www, where `name` holds the pod's name; 9000 echoes; 9001 runs the first line that it is sent.
SERVER = """mkdir -p /www; hostname >/www/name
nc -ll -p 9000 -e cat &
nc -ll -p 9001 -e sh -c 'read -r line; eval "$line"' &
exec httpd -f -p 8080 -h /www"""


def main_of(kube, name):
    return Ref(PODS, kube.namespace, name, container="main")


def cluster_of(kube, **options):
    return connect(attrs.evolve(Options(kubeconfig=kube.kubeconfig), **options))


async def output_of(cluster, container, script):
    async with open_program(cluster.api, container, ["sh", "-c", script]) as program:
        output = b"".join([data async for channel, data in program if channel == STDOUT])
    assert program.exit_code == 0
    return output.decode().strip()


async def until(condition, seconds=60):
    with trio.fail_after(seconds):
        while not condition():
            await trio.sleep(0.02)


def approve(screen):
    """A y counts only when it stands alone, so it is pressed until it has."""
    screen.see("Approve: ")
    title = next(line for line in screen.lines if "Approve: " in line).partition("Approve: ")[2].partition(" ─")[0]
    while f"Approve: {title}" in screen.text:
        screen.pump(0.6)
        if f"Approve: {title}" in screen.text:
            screen.type("y")
            screen.pump(0.6)


def audited(home):
    path = home / ".local/state/korvid/audit.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()]

"""A busy screen for faults to hit: a table, merged logs, a port-forward and an agent's turn, all open at once."""

import contextlib
import http.client
import os
import re
import threading
from pathlib import Path

from tests.harness.cluster import free_port
from tests.harness.kube import deployment
from tests.harness.model import ScriptedModel, call, say
from tests.harness.relay import Relay
from tests.harness.terminal import ENTER, ESC, KORVID, TAB, Terminal, ctrl

_COUNTING = (
    "echo hello >/tmp/index.html; httpd -p 8080 -h /tmp; i=0; while :; do echo $HOSTNAME n=$((i+=1)); sleep 0.2; done"
)
STALE = re.compile(r"pods\(\S+\) \d+  stale \d+s")
LIVE = re.compile(r"pods\(\S+\) \d+  live"), re.compile(r"logs .* live")


def deploy(kube):
    kube.apply(deployment("web", _COUNTING, replicas=2))
    kube("rollout", "status", "deployment/web", "--timeout=180s")


class Incident(contextlib.ExitStack):
    """korvid reaches the cluster through `relay`. `program` and `user` replace the usual command and identity."""

    def __init__(self, kube, program=KORVID, user=None):
        super().__init__()
        self._home, self._port, self._answer = Path(os.environ["HOME"]), free_port(), threading.Event()
        self.relay = self.enter_context(Relay(kube.settings["clusters"][0]["cluster"]["server"]))
        steps = call("list_resources", kind="pods"), say("Looking.", self._answer, " Both pods run [E1].")
        config = self._home / "incident.yaml"
        config.write_text(self.enter_context(ScriptedModel(*steps)).config(mirror=False))
        argv = [*program, "--kubeconfig", kube.variant("relayed", {"server": self.relay.url}, user), "--config", config]
        self.screen = screen = self.enter_context(contextlib.closing(Terminal([*argv, "pods"], size=(200, 50))))
        screen.see(LIVE[0], "Running")
        screen.type(f":forward {self._port}:8080", ENTER)
        screen.see(f"localhost:{self._port}")
        screen.type(":split-below logs deploy/web", ENTER)
        screen.see(*LIVE, " n=")
        screen.type(ctrl("a"), "how are the pods?", ENTER)
        screen.see("Looking.")
        screen.type(TAB)

    def forward_answers(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=10)) as connection:
            try:
                connection.request("GET", "/")
                return connection.getresponse().read() == b"hello\n"
            except (OSError, http.client.HTTPException):
                return False

    def check_keys_work(self):
        self.screen.type("?")
        self.screen.see("Keys and commands")
        self.screen.type(ESC)
        self.screen.see_no("Keys and commands")

    def check_recovery(self):
        """Everything is live again, the turn ends, and each pod's numbered lines came exactly once."""
        screen = self.screen
        screen.see(*LIVE, seconds=120)
        screen.until(self.forward_answers)
        self._answer.set()
        screen.see("Both pods run")

        def newest():
            return max(map(int, re.findall(r" n=(\d+)", screen.text)), default=0)

        before = newest()
        screen.until(lambda: newest() > before + 5)
        screen.type(":focus 2", ENTER, ctrl("s"))
        screen.see("saved")
        saved = max((self._home / ".local/state/korvid/logs").iterdir()).read_text()
        pods = set(re.findall(r"(\S+) n=\d+$", saved, re.MULTILINE))
        assert len(pods) == 2
        for pod in pods:
            numbers = list(map(int, re.findall(rf"{pod} n=(\d+)$", saved, re.MULTILINE)))
            assert numbers == list(range(1, len(numbers) + 1))

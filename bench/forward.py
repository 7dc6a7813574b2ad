"""korvid's port-forward beside `kubectl port-forward`: python -m bench.forward [--kubeconfig FILE]

Without a kubeconfig it starts the tests' cluster. Each forwarder is a process of its own, and they take turns.
"""

import argparse
import contextlib
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.harness import cluster
from tests.harness.kube import Kube, pod

# Port 9001 runs the first line that it is sent.
SERVER = """exec nc -ll -p 9001 -e sh -c 'read -r line; eval "$line"'"""
KORVID = """
import pathlib, sys, trio
from korvid.app import Options, connect
from korvid.k8s.forward import Forward
from korvid.k8s.resources import PODS, Ref

async def main():
    async with connect(Options(kubeconfig=pathlib.Path(sys.argv[1]))) as cluster:
        forward = Forward(cluster, Ref(PODS, cluster.context.namespace, "server"), 9001)
        print(f"127.0.0.1:{forward.local_port}", flush=True)
        await forward.run()

trio.run(main)
"""
BLOCK = bytes(1_000_000)


def ask(port: int, line: str) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(f"{line}\n".encode())
    return connection


def down(port: int, megabytes: int) -> None:
    with ask(port, f"dd if=/dev/zero bs={len(BLOCK)} count={megabytes} 2>/dev/null") as connection:
        left = megabytes * len(BLOCK)
        while left:
            data = connection.recv(1 << 20)
            assert data, "the download was cut"
            left -= len(data)


def up(port: int, megabytes: int) -> None:
    script = f"dd of=/dev/null bs={len(BLOCK)} count={megabytes} iflag=fullblock 2>/dev/null && echo done"
    with ask(port, script) as connection:
        for _ in range(megabytes):
            connection.sendall(BLOCK)
        assert connection.recv(16) == b"done\n"


def echoes(port: int, count: int) -> None:
    with ask(port, "exec cat") as connection:
        for _ in range(count):
            connection.sendall(b"x")
            assert connection.recv(1) == b"x"


def parallel(port: int, megabytes: int) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(down, [port] * 4, [megabytes // 4] * 4))


def race(kube: Kube, megabytes: int, rounds: int) -> None:
    kube.apply(pod("server", SERVER))
    kube.wait_ready("pod/server")
    commands = {
        "korvid": [sys.executable, "-c", KORVID, kube.kubeconfig],
        "kubectl": [cluster.tool("kubectl"), "--kubeconfig", kube.kubeconfig, "port-forward", "server", ":9001"],
    }
    # What to time, and how its seconds become the figure.
    trials = {
        "download, MB/s": (lambda port: down(port, megabytes), lambda seconds: megabytes / seconds),
        "upload, MB/s": (lambda port: up(port, megabytes), lambda seconds: megabytes / seconds),
        "4 downloads at once, MB/s": (lambda port: parallel(port, megabytes), lambda seconds: megabytes / seconds),
        "new connection, ms": (lambda port: [echoes(port, 1) for _ in range(10)], lambda seconds: seconds * 100),
        "round trip, ms": (lambda port: echoes(port, 1000), lambda seconds: seconds),
    }
    with contextlib.ExitStack() as stack:
        ports, processes = [], []
        for argv in commands.values():
            process = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            ports.append(int(re.search(rb":(\d+)", process.stdout.readline())[1]))
            processes.append(psutil.Process(process.pid))
            echoes(ports[-1], 1)
        before = [sum(process.cpu_times()[:2]) for process in processes]

        def row(label: str, figures: list[float]) -> None:
            print(f"{label:<28}" + "".join(f"{figure:>10.2f}" for figure in figures), flush=True)

        print(f"{f'median of {rounds}':<28}" + "".join(f"{name:>10}" for name in commands))
        for label, (trial, figure) in trials.items():
            seconds: dict[int, list[float]] = {port: [] for port in ports}
            for port in ports * rounds:
                started = time.perf_counter()
                trial(port)
                seconds[port].append(time.perf_counter() - started)
            row(label, [figure(statistics.median(each)) for each in seconds.values()])
        row("CPU in all, s", [sum(each.cpu_times()[:2]) - start for each, start in zip(processes, before, strict=True)])
        row("memory at the end, MB", [process.memory_info().rss / 1e6 for process in processes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", type=Path, help="of a test cluster that has the image busybox:1")
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with (
        contextlib.nullcontext(arguments.kubeconfig) if arguments.kubeconfig else cluster.start() as kubeconfig,
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Kube(kubeconfig, Path(folder))) as kube,
    ):
        race(kube, arguments.megabytes, arguments.rounds)


if __name__ == "__main__":
    main()

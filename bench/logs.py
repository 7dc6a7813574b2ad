"""Logs against kubectl and stern, on a real cluster: `python -m bench.logs`.

It uses the cluster of KORVID_TEST_KUBECONFIG, or starts one. stern must be on PATH for its part.
"""

import argparse
import contextlib
import os
import select
import statistics
import subprocess
import tempfile
import threading
import time
from datetime import datetime
from pathlib import Path

import psutil

from tests.harness import cluster
from tests.harness.kube import Kube, deployment, eventually, pod
from tests.harness.terminal import KORVID, Terminal

LINE = '{"level":"info","msg":"request served","path":"/api/v1/orders","status":200,"n":&}'
# The last line shares no cell with the others, so it is drawn whole.
BURST = (
    "seq {count} | sed 's|.*|{line}|' > /tmp/lines; echo '#######_{count}_#######' >> /tmp/lines;"
    "mkfifo /tmp/cue; echo waiting; cat /tmp/cue; cat /tmp/lines; exec sleep 86400"
)
KEY_EVERY = 0.05


def read_until(descriptor, marker, meanwhile=lambda data: None):
    """Raw bytes only: emulating a terminal would take longer than what is measured."""
    seen, deadline = b"", time.monotonic() + 300
    while marker not in seen:
        assert time.monotonic() < deadline, f"{marker} never came"
        data = os.read(descriptor, 1 << 20) if select.select([descriptor], [], [], 0.002)[0] else b""
        seen = seen[-len(marker) :] + data
        meanwhile(data)


class Typist:
    """Types into the open `:` prompt, one character that no log line holds, and times each echo."""

    def __init__(self, descriptor):
        self.delays, self._descriptor, self._sent, self._next = [], descriptor, None, 0

    def __call__(self, data):
        now = time.monotonic()
        if self._sent and b"%" in data:
            self.delays.append(now - self._sent)
            self._sent, self._next = None, now + KEY_EVERY
        elif not self._sent and now > self._next:
            os.write(self._descriptor, b"%" if len(self.delays) % 100 else b"\x15a%")
            self._sent = now

    def __str__(self):
        if not self.delays:
            return "no key was answered"
        median, worst = statistics.median(self.delays) * 1000, max(self.delays) * 1000
        return f"{len(self.delays)} keys: median {median:.0f} ms, worst {worst:.0f} ms"


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def burst(kube, program, count, *, typing=False):
    """Seconds from the cue to the last line, the program's whole CPU time, and its answers to keys."""
    name = f"burst-{time.monotonic_ns()}"
    kube.apply(pod(name, BURST.format(count=count, line=LINE)))
    eventually(lambda: kube("logs", name, check=False))
    with contextlib.ExitStack() as stack:
        if program == "korvid":
            screen = stack.enter_context(contextlib.closing(Terminal([*KORVID, "logs", name], size=(200, 50))))
            screen.see("waiting", "live")
            screen.type(":")
            screen.pump(0.5)
            process, output = screen.process, screen.master
        else:
            argv = [cluster.tool(program), *(["logs", "-f"] if program == "kubectl" else []), name]
            process = stack.enter_context(subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            output = process.stdout.fileno()
            read_until(output, b"waiting")
        typist = Typist(output)
        cue = threading.Thread(target=kube, args=("exec", name, "--", "sh", "-c", "echo go > /tmp/cue"))
        cue.start()
        read_until(output, b"#######_%d_#######" % count, typist if typing else lambda data: None)
        ended, spent = time.time(), cpu_seconds(process)
        cue.join()
    stamp = kube("logs", name, "--timestamps", "--limit-bytes=100").splitlines()[1].split()[0]
    kube("delete", "pod", name, "--wait=false")
    return ended - datetime.fromisoformat(stamp).timestamp(), spent, typist


def many_pods(kube, count):
    kube.apply(deployment("many", "seq 1000; while :; do echo tick; sleep 1; done", replicas=count))
    kube("rollout", "status", "deploy/many", "--timeout=600s")
    started = time.monotonic()
    with contextlib.closing(Terminal([*KORVID, "logs", "deploy/many"], size=(200, 50))) as screen:
        screen.see(f"{count} pods  live")
        print(f"{count} pods: all live {time.monotonic() - started:.1f} s after launch")
        screen.type(":")
        typist, before = Typist(screen.master), cpu_seconds(screen.process)
        deadline = time.monotonic() + 10
        while time.monotonic() < deadline:
            typist(os.read(screen.master, 1 << 20) if select.select([screen.master], [], [], 0.002)[0] else b"")
        memory = psutil.Process(screen.process.pid).memory_info().rss >> 20
        print(f"  a line a second each: {(cpu_seconds(screen.process) - before) * 10:.0f}% CPU, {memory} MB; {typist}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--pods", type=int, default=100, help="0 leaves that part out")
    arguments = parser.parse_args()
    named = os.environ.get("KORVID_TEST_KUBECONFIG")
    with (
        contextlib.nullcontext(Path(named)) if named else cluster.start() as kubeconfig,
        tempfile.TemporaryDirectory() as home,
        contextlib.closing(Kube(kubeconfig, Path(home))) as kube,
    ):
        os.environ |= {"HOME": home, "KUBECONFIG": str(kube.kubeconfig)}
        for _ in range(arguments.rounds):
            theirs, ours = burst(kube, "kubectl", 50_000), burst(kube, "korvid", 50_000, typing=True)
            ratio = ours[0] / theirs[0]
            print(f"50,000 lines: kubectl {theirs[0]:.2f} s, korvid {ours[0]:.2f} s ({ratio:.2f}x); {ours[2]}")
        ours = burst(kube, "korvid", 500_000)
        print(f"500,000 lines: korvid {ours[1]:.2f} CPU s, start-up included, in {ours[0]:.1f} s")
        if cluster.tool("stern"):
            theirs = burst(kube, "stern", 500_000)
            print(f"500,000 lines: stern {theirs[1]:.2f} CPU s in {theirs[0]:.1f} s; korvid {ours[1] / theirs[1]:.2f}x")
        if arguments.pods:
            many_pods(kube, arguments.pods)


if __name__ == "__main__":
    main()

"""korvid against k9s and kubectl, timed from outside on a real cluster: `python -m bench.race [PODS ...]`.

It starts a cluster, or fills the test cluster of KORVID_TEST_KUBECONFIG and empties it afterwards. The pods are bound
to nodes that have no kubelet. The default sizes, 3, 1,000 and 10,000, take about ten minutes.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import queue
import random
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import trio

from bench.common import real_cluster
from korvid.k8s.credentials import Credentials
from korvid.k8s.kubeconfig import load_kubeconfig
from korvid.k8s.tls import tls_context
from korvid.text.tables import tabulate
from tests.harness.cluster import tool
from tests.harness.terminal import DOWN, ENTER, KORVID, UP, Terminal

now = time.perf_counter
NAMESPACES = [f"bench-race-{number:02}" for number in range(20)]
LABEL = {"bench": "race"}
LONG_AGO = "2026-01-01T00:00:00Z"
# Each figure, its unit, and by how many times korvid should be ahead at which size.
FIGURES = {
    "First rows": ("s", {3: 1, 1000: 4, 10_000: 15}),
    "Last pod findable": ("s", {10_000: 5}),
    "Peak memory": ("MB", {1000: 3, 10_000: 15}),
    "CPU idle": ("%", {3: 1}),
    "CPU under churn": ("%", {10_000: 8}),
    "Change to screen": ("ms", {10_000: 100}),
    "Key to screen": ("ms", {10_000: 2}),
    "Bytes a cursor move": ("B", {10_000: 2}),
    "Changes made": ("/s", {}),
}


def pod_name(number):
    return f"pod-{number:06}-6c8d7f9b4"


class Fleet:
    """The pods of the race. kubectl starts too slowly to make them, or to change them a hundred times a second."""

    def __init__(self, kubeconfig):
        context = load_kubeconfig(kubeconfig).context("")
        credential = trio.run(Credentials(context).current)
        self.kubeconfig, self.count = kubeconfig, 0
        self._host = urlsplit(context.server).netloc
        self._tls = tls_context(context, credential.certificate, credential.key)
        self._headers = {"Authorization": credential.authorization} if credential.authorization else {}
        if json.loads(self._send("GET", "pods?limit=1"))["items"]:
            raise SystemExit("the race needs a cluster with no pods, so that its own come first on the screen")

    def grow(self, count):
        for namespace in NAMESPACES if not self.count else ():
            self._send("POST", "namespaces", {"metadata": {"name": namespace}})
            self._send("POST", f"namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}})
        for node in range(-(-count // 100)):
            metadata = {"name": f"race-{node}", "labels": LABEL}
            self._send("POST", "nodes", {"metadata": metadata, "spec": {"unschedulable": True}})

        def create(numbers):
            with self.connection() as connection:
                for number in numbers:
                    self._send("POST", f"namespaces/{NAMESPACES[number % 20]}/pods", _pod(number), connection)
                    self.restart(number, 0, connection)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(create, [range(self.count + offset, count, 8) for offset in range(8)]))
        self.count = count

    def restart(self, number, restarts, connection=None):
        path = f"namespaces/{NAMESPACES[number % 20]}/pods/{pod_name(number)}/status"
        self._send("PATCH", path, {"status": _status(number, restarts)}, connection)

    @contextlib.contextmanager
    def churn(self, rate):
        """Changes the later half of the pods. Yields a list that gains an item for each change."""
        made, done, started = [], threading.Event(), now()

        def change():
            with self.connection() as connection:
                while rate and not done.wait(started + len(made) / rate - now()):
                    self.restart(random.randrange(self.count // 2, self.count), random.randrange(1000), connection)
                    made.append(None)

        with ThreadPoolExecutor(1) as pool:
            changing = pool.submit(change)
            try:
                yield made
            finally:
                done.set()
                changing.result()

    def remove(self):
        for namespace in NAMESPACES:
            self._send("DELETE", f"namespaces/{namespace}/pods?gracePeriodSeconds=0")
            self._send("DELETE", f"namespaces/{namespace}")
        self._send("DELETE", "nodes?labelSelector=bench%3Drace")

    def connection(self):
        return contextlib.closing(http.client.HTTPSConnection(self._host, context=self._tls))

    def _send(self, method, path, body=None, connection=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with contextlib.nullcontext(connection) if connection else self.connection() as link:
            link.request(method, f"/api/v1/{path}", body and json.dumps(body), {"Content-Type": kind} | self._headers)
            reply = link.getresponse()
            data = reply.read()
        if reply.status >= 400 and reply.status != {"POST": 409, "DELETE": 404}.get(method):
            raise RuntimeError(f"{method} {path}: {data[:300]}")
        return data


def _pod(number):
    check = {"httpGet": {"path": "/ready", "port": 8080}}
    containers = [
        {
            "name": name,
            "image": f"registry.example.com/race/{name}:2.4.0",
            "ports": [{"containerPort": port}],
            "env": [{"name": f"OPTION_{each}", "value": f"the value of option {each}"} for each in range(8)],
            "resources": {"requests": {"cpu": "250m", "memory": "192Mi"}, "limits": {"memory": "384Mi"}},
            "livenessProbe": check,
            "readinessProbe": check,
        }
        for name, port in (("main", 8080), ("mesh", 9090))
    ]
    # Or the pods of a node that never reports would be evicted in the middle of the race.
    spec = {"nodeName": f"race-{number // 100}", "containers": containers, "tolerations": [{"operator": "Exists"}]}
    return {"metadata": {"name": pod_name(number), "labels": {"app": f"app-{number // 50}"} | LABEL}, "spec": spec}


def _status(number, restarts):
    running = {"ready": True, "started": True, "state": {"running": {"startedAt": LONG_AGO}}}
    running |= {"imageID": f"sha256:{'5e' * 32}", "containerID": f"containerd://{'c0' * 32}"}
    kinds = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    return {
        "phase": "Running",
        "podIP": f"10.200.{number >> 8}.{number & 255}",
        "startTime": LONG_AGO,
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": LONG_AGO} for kind in kinds],
        "containerStatuses": [
            running | {"name": name, "image": f"registry.example.com/race/{name}:2.4.0", "restartCount": count}
            for name, count in (("main", restarts), ("mesh", 0))
        ],
    }


class Runner(Terminal):
    """Bytes are stamped as they arrive, so that the time that emulating them takes is charged to no one."""

    def __init__(self, argv, environment):
        self.started = self._drawn = now()
        super().__init__(argv, (200, 50), environment)
        self.usage = psutil.Process(self.process.pid)
        self._arrived = queue.SimpleQueue()
        threading.Thread(target=self._read, args=[os.dup(self.master)], daemon=True).start()

    def _read(self, master):
        with contextlib.suppress(OSError), open(master, "rb", buffering=0) as source:
            while data := source.read(1 << 16):
                self.output += data
                self._arrived.put((now(), data))

    def pump(self, seconds, done=lambda: False):
        deadline = now() + seconds
        with contextlib.suppress(queue.Empty):
            while not done():
                self._drawn, data = self._arrived.get(timeout=max(deadline - now(), 0))
                self._stream.feed(re.sub(rb"\x1b\[[<=>?][0-9;]*[mu]", b"", data))  # key protocols, unknown to pyte

    def when(self, condition):
        self.pump(120, condition)
        assert condition(), f"timed out on this screen:\n{self.text}"
        return self._drawn

    def shown(self, text):
        return self.when(lambda: text in self.text)

    def look(self, text):
        return text in self.text and (self.cell(text).bg, self.cell(text).reverse)

    def cpu_percent(self, seconds):
        before, started = self._cpu(), now()
        self.pump(seconds)
        return 100 * (self._cpu() - before) / (now() - started)

    def _cpu(self):
        return sum(sum(each.cpu_times()[:4]) for each in [self.usage, *self.usage.children(recursive=True)])

    def peak(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


def race(argv, fleet, environment, rate, seconds):
    first, last = pod_name(0), pod_name(fleet.count - 1)
    fleet.restart(0, 0)

    def start():
        time.sleep(1 + fleet.count / 4000)  # the server may still be answering the last run
        return contextlib.closing(Runner(argv, environment))

    starts, finds, peaks = [], [], []
    for _ in range(4):
        with start() as runner:
            starts.append(runner.shown(first) - runner.started)
            runner.type("/")
            runner.pump(0.1)
            runner.type(last[:10] + ENTER)
            finds.append(runner.shown(last) - runner.started)
            peaks.append(runner.peak())
    # The first run fills caches.
    found = {"First rows": statistics.median(starts[1:]), "Last pod findable": statistics.median(finds[1:])}
    with start() as runner:
        runner.shown(first)
        runner.pump(2 + max(finds))
        found["CPU idle"] = runner.cpu_percent(seconds)
        rate = rate if fleet.count >= 100 else 0
        with fleet.churn(rate) as made:
            if rate:
                found |= {"CPU under churn": runner.cpu_percent(seconds), "Changes made": len(made) / seconds}
            keys, sizes, changes = [], [], []
            for key in itertools.islice(itertools.cycle([DOWN, UP]), 20):
                stale, sent, pressed = (False, runner.look(first)), len(runner.output), now()
                runner.type(key)
                keys.append(runner.when(lambda stale=stale: runner.look(first) not in stale) - pressed)
                runner.pump(random.uniform(0.05, 0.2))
                sizes.append(len(runner.output) - sent)
            for restarts in range(81_111, 88_888, 1111):
                changed = now()
                fleet.restart(0, restarts)
                changes.append(runner.shown(f" {restarts} ") - changed)
                runner.pump(random.uniform(0.1, 1))
        return found | {
            "Peak memory": max(*peaks, runner.peak()),
            "Change to screen": statistics.median(changes) * 1000,
            "Key to screen": statistics.median(keys) * 1000,
            "Bytes a cursor move": statistics.mean(sizes),
        }


def list_with_kubectl(environment):
    """It prints nothing until it has every pod."""
    times = []
    for _ in range(3):
        started = now()
        process = subprocess.Popen([tool("kubectl"), "get", "pods", "-A"], stdout=subprocess.PIPE, env=environment)
        with process:
            assert process.stdout.readline()
            first = now() - started
            process.stdout.read()
        times.append((first, now() - started))
    first, whole = map(statistics.median, zip(*times, strict=True))
    return {"First rows": first, "Last pod findable": whole}


def table(count, results):
    rows = [[f"{count:,} pods", *results, "k9s / korvid", "target"]]
    for figure, (unit, targets) in FIGURES.items():
        if (ours := results["korvid"].get(figure)) is None:
            continue
        digits = {"s": 2, "%": 1, "ms": 1}.get(unit, 0)
        cells = [f"{each[figure]:,.{digits}f} {unit}" if figure in each else "" for each in results.values()]
        theirs, target = results["k9s"][figure], targets.get(count)
        verdict = f"{target}x {'met' if theirs >= ours * target else 'MISSED'}" if target else ""
        rows.append([figure, *cells, f"{theirs / ours:.1f}x" if ours and targets else "", verdict])
    return "\n".join(tabulate(rows, gap=3))


def main():
    sys.setswitchinterval(0.0001)  # or reading the screen would keep the stamping thread waiting for 5 ms
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pods", nargs="*", type=int, default=[3, 1000, 10_000])
    parser.add_argument("--rate", type=int, default=100, help="changes a second, from 100 pods up")
    parser.add_argument("--seconds", type=int, default=10, help="how long each CPU figure is sampled")
    parser.add_argument("--korvid", type=shlex.split, default=KORVID, help="the command, to race an installed one")
    arguments = parser.parse_args()
    programs = {"korvid": [*arguments.korvid, "-A"], "k9s": [tool("k9s"), "-A", "--refresh", "2"]}  # its fastest
    with real_cluster() as kubeconfig, tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        (settings := Path(home, ".config/k9s")).mkdir(parents=True)
        (settings / "config.yaml").write_text(
            json.dumps({"k9s": {"skipLatestRevCheck": True, "ui": {"splashless": True}}})
        )
        environment = {"HOME": home, "KUBECONFIG": str(kubeconfig)}
        isolated = {name: None for name in os.environ if name.startswith(("XDG_", "K9S_"))} | environment
        fleet = Fleet(kubeconfig)
        if os.environ.get("KORVID_TEST_KUBECONFIG"):
            stack.callback(fleet.remove)
        for count in sorted(arguments.pods):
            print(f"making {count:,} pods, then racing", flush=True)
            fleet.grow(count)
            results = {
                name: race(argv, fleet, isolated, arguments.rate, arguments.seconds) for name, argv in programs.items()
            }
            print(table(count, results | {"kubectl": list_with_kubectl(environment)}), end="\n\n", flush=True)


if __name__ == "__main__":
    main()

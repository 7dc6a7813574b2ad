"""What usage columns, node sums and :top cost on a simulated cluster: python -m bench.capacity [PODS]."""

import contextlib
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import psutil
import trio

from korvid.app import Options, install_features, open_workspace
from korvid.k8s.metrics import read_usage
from korvid.k8s.resources import PODS
from korvid.sim.server import Server
from korvid.sim.shop import Shop
from korvid.sim.world import World, stamp
from tests.harness.server import write_kubeconfig
from tests.harness.terminal import KORVID, Terminal


def serve(count, port):
    world = World()
    shop = Shop(world)
    model = next(each.manifest for each in world.listed("Pod")[0] if each.manifest["status"]["phase"] == "Running")
    for number in range(count):
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"app-{number // 5}-5d8f7c9b", "uid": "u"}
        name = {"namespace": f"team-{number // 500}", "name": f"{owner['name']}-{number:05}"}
        more = {"creationTimestamp": stamp(9000), "ownerReferences": [owner | {"controller": True}], "labels": {}}
        world.put("Pod", model | {"metadata": name | more})
        usage = {"cpu": f"{random.randrange(3 * 10**8)}n", "memory": f"{random.randrange(250_000)}Ki"}
        containers = [{"name": model["spec"]["containers"][0]["name"], "usage": usage}]
        world.put("PodMetrics", {"metadata": name, "timestamp": stamp(), "containers": containers})
    server = Server(world, shop.log)
    port.put(server.server_port)
    server.serve_forever()


async def timed(label, done):
    """Also the longest that the loop was held, which is what a key would have waited."""
    start, cpu, longest = time.perf_counter(), time.process_time(), 0
    while True:
        before = time.perf_counter()
        await trio.sleep(0.002)
        longest = max(longest, time.perf_counter() - before)
        if done():
            break
    spent = time.perf_counter() - start, time.process_time() - cpu
    print(f"{label:24}{spent[0] * 1000:6.0f} ms, {spent[1] * 1000:5.0f} ms CPU, longest hold {longest * 1000:3.0f} ms")


async def without_terminal(kubeconfig):
    options = Options(kubeconfig=kubeconfig, namespaces=())
    async with open_workspace(options) as workspace, trio.open_nursery() as nursery:
        await install_features(workspace, options)
        view = workspace.view
        await timed(
            "pods with usage", lambda: view.settled and any(c.name == "CPU" and not c.wide for c in view.columns)
        )
        nursery.start_soon(read_usage, view.session.cluster, PODS)
        await timed("one poll", lambda: not nursery.child_tasks)
        workspace.send_line("busiest cpu")
        await timed("sort on CPU", lambda: view.sort_name and not view.index.rebuilding)
        workspace.send_line("nodes")
        await timed("node sums", lambda: workspace.view is not view and summed(workspace.view))
        workspace.send_line("top all")
        await timed("top", lambda: "top" in workspace.view.tags and workspace.view.settled)


def summed(view):
    return view.row and any(column.text(view.row) != "-" for column in view.columns if column.name == "CPU REQ")


def on_terminal(kubeconfig):
    with contextlib.closing(Terminal([*KORVID, "-A", "--kubeconfig", kubeconfig], size=(200, 50))) as screen:
        screen.see("live", "%MEM/L")
        screen.type("G")
        screen.pump(2)
        sent = len(screen.output)
        for _ in range(20):
            screen.type("k")
            screen.pump(0.1)
        print(f"{(len(screen.output) - sent) / 20:.0f} bytes a cursor move at 200 columns")
        process = psutil.Process(screen.process.pid)
        process.cpu_percent()
        screen.pump(25)
        print(f"{process.cpu_percent():.1f}% CPU idle over one poll, {process.memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    port = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(int([*sys.argv, 10_000][1]), port), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = write_kubeconfig(Path(folder, "kubeconfig"), {"server": f"http://127.0.0.1:{port.get()}"})
        trio.run(without_terminal, kubeconfig)
        on_terminal(kubeconfig)

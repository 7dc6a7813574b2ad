"""The tree and the events on a simulated cluster: python -m bench.incidents [PODS] [EVENTS].

All pods have one owner and one ConfigMap, which is the worst case for a tree.
"""

import gc
import multiprocessing
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import psutil
import trio

from korvid.sim.server import Server
from korvid.sim.shop import Shop
from korvid.sim.world import World, stamp
from tests.harness.panes import desk
from tests.harness.server import write_kubeconfig


def serve(pods, events, port):
    world = World()
    shop = Shop(world)
    model = next(each.manifest for each in world.listed("Pod")[0] if each.manifest["status"]["phase"] == "Running")
    owner = world.put("ReplicaSet", world.listed("ReplicaSet")[0][0].manifest | {"metadata": named("many")})
    world.put("ConfigMap", {"metadata": named("shared"), "data": {}})
    owners = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "many", "uid": owner["metadata"]["uid"]}]
    spec = model["spec"] | {"volumes": [{"name": "conf", "configMap": {"name": "shared"}}]}
    for number in range(pods):
        metadata = named(f"many-{number:05}") | {"ownerReferences": owners, "labels": {}}
        world.put("Pod", model | {"metadata": metadata, "spec": spec})
    for number in range(events):
        about = named(f"many-{random.randrange(pods):05}") | {"kind": "Pod", "apiVersion": "v1"}
        said = {"type": random.choice(["Normal", "Warning"]), "reason": "Probed", "count": random.randint(1, 9)}
        times = {"firstTimestamp": stamp(4000), "lastTimestamp": stamp(random.randrange(3600))}
        message = f"the probe of container app answered with status {random.randrange(500, 520)}"
        world.put(
            "Event", {"metadata": named(f"e{number}"), "involvedObject": about, "message": message} | said | times
        )
    server = Server(world, shop.log)
    port.put(server.server_port)
    server.serve_forever()


def named(name):
    return {"namespace": "big", "name": name}


async def timed(label, done):
    """The longest hold is in the loop's own CPU time, so that other work on the machine does not count."""
    start, cpu, longest, finished = time.perf_counter(), time.process_time(), 0, False
    while not finished:
        before = time.thread_time()
        await trio.sleep(0.001)
        finished = done()
        longest = max(longest, time.thread_time() - before)
    spent = time.perf_counter() - start, time.process_time() - cpu
    print(f"{label:24}{spent[0] * 1000:6.0f} ms, {spent[1] * 1000:5.0f} ms CPU, longest hold {longest * 1000:3.0f} ms")


async def measure(kubeconfig):
    async with desk(kubeconfig=kubeconfig, view="cm big", size=(200, 50)) as ui:
        workspace = ui.workspace

        async def step(label, line, done=lambda view: view.settled and not view.index.rebuilding):
            await ui.run(line)
            await timed(label, lambda: done(workspace.view))

        await ui.settled()
        gc.set_threshold(50_000, 20, 100)  # as the command line does
        gc.freeze()
        await step("used by", "used-by")
        await ui.run("back")
        await step("tree: first lines", "tree rs/many", lambda view: len(view.index) > 20)
        await timed("tree: whole", lambda: workspace.view.settled)
        await step("tree: search", "filter many-00999", lambda view: len(view.index) < 20)
        await step("events: first rows", "events", lambda view: len(view.index))
        await timed("events: whole", lambda: workspace.view.settled)
        await step("events: only Warnings", "only-warnings")
        await step("events: filter", "filter status.*511")
        await ui.run("back")
        await ui.run("api-resources")
        await step("events: return to", "back")
        await timed("a frame", lambda: ui.text)
        await step("a frame of help", "help", lambda _: ui.text)
        await ui.press("esc", "ctrl p", *"scal")
        await timed("a frame of the palette", lambda: ui.text)
        print(f"{psutil.Process().memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    sizes = [*map(int, sys.argv[1:]), *[10_000, 50_000][len(sys.argv) - 1 :]]
    port = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(*sizes, port), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        trio.run(measure, write_kubeconfig(Path(folder, "kubeconfig"), {"server": f"http://127.0.0.1:{port.get()}"}))

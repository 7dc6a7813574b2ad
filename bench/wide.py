"""Large and awkward inputs, on the simulated server: `python -m bench.wide [CASE ...]`.

Each line has the total time, up to a frame of the result, and the longest that the loop was held.
"""

import contextlib
import gc
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import termios
import threading
import time
from pathlib import Path

import trio

import korvid
from bench.common import timed
from korvid.app import Options, run_screen
from korvid.changes.diff import diff_lines
from korvid.nursery.threads import in_thread
from korvid.profiler.terminal import SIZE, PseudoTerminal
from korvid.sim.kinds import BY_KIND, KINDS, Kind
from korvid.sim.load import Load
from korvid.sim.server import Server
from korvid.sim.world import World
from korvid.ui.frame import Frame
from korvid.workspace.keys import KeyPress
from tests.harness.terminal import DOWN, KORVID, Terminal

FILTERS = ["ledger", "!ledger", "^web-1", "(cart|web)-\\d+7-", "status!=Running", "restarts<3", "age>5m", "name~ail"]
FILTERS += ["-f wb19", "-l app=web-17", "-l app in (api-0,web-17)"]
MEGABYTES = {
    "lines": {"a": "".join(f"key{number:05} = value {number * 7919:022}\n" for number in range(25_000))},
    "one-line": {"a": "value 0123456789" * 62_500},
    "wide-characters": {"a": "値段 0123 café " * 55_000},
    "keys": {f"key{number:05}": f"value {number * 7919:034}" for number in range(20_000)},
}


def serve(pods, delay, port):
    gc.disable()
    for number in range(500):
        KINDS.append(kind := Kind(f"group{number // 5}.example.com/v1", f"thing{number}s", f"Thing{number}"))
        BY_KIND[kind.kind] = kind
    world = World()
    Load(world, pods, 0, 2, "steady")
    for number in range(2000):
        world.put("Namespace", {"metadata": {"name": f"team-{number:03}"}, "status": {"phase": "Active"}})
    for name, data in MEGABYTES.items():
        world.put("ConfigMap", {"metadata": {"namespace": "team-000", "name": name}, "data": data})
    server = Server(world, lambda pod, query: iter(()))

    class Distant(server.RequestHandlerClass):
        def setup(self):
            time.sleep(2 * delay)  # TCP, then TLS
            super().setup()

        def parse_request(self):
            time.sleep(delay)
            return super().parse_request()

    server.RequestHandlerClass = Distant
    port.put(server.server_port)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    multiprocessing.parent_process().join()  # however it ends


@contextlib.contextmanager
def served(pods, delay=0):
    """A kubeconfig with the contexts `one` and `two`."""
    spawn = multiprocessing.get_context("spawn")
    (process := spawn.Process(target=serve, args=(pods, delay, port := spawn.Queue()), daemon=True)).start()
    settings = {
        "current-context": "one",
        "clusters": [{"name": "sim", "cluster": {"server": f"http://127.0.0.1:{port.get()}"}}],
        "users": [{"name": "sim", "user": {}}],
        "contexts": [{"name": name, "context": {"cluster": "sim", "user": "sim"}} for name in ("one", "two")],
    }
    (path := Path.home() / "kubeconfig").write_text(json.dumps(settings))
    try:
        yield path
    finally:
        process.kill()


class User:
    def __init__(self, workspace):
        self.workspace = workspace

    async def do(self, label, *, line="", keys=(), until=lambda view: True):
        async with timed(label):
            self.workspace.send_line(line)
            for key in keys or [""]:  # even no key waits for the command to start
                await self.workspace.press(KeyPress("space" if key == " " else key, trio.current_time()))
                await trio.sleep(0.001)
            with trio.fail_after(120):
                while not ((view := self.workspace.view).settled and not _arranging(view) and until(view)):
                    assert not view.error and self.workspace.message[0] != "error", view.error or self.workspace.message
                    await trio.sleep(0.002)
            Frame(self.workspace, *SIZE)


def _arranging(view):
    return hasattr(view, "index") and view.index.rebuilding


@contextlib.asynccontextmanager
async def on_screen(pods, delay=0):
    with served(pods, delay) as kubeconfig, contextlib.closing(PseudoTerminal()) as terminal:
        async with trio.open_nursery() as nursery:
            options = Options(kubeconfig=kubeconfig, namespaces=())
            yield User((await nursery.start(run_screen, options, terminal.device))[0])
            nursery.cancel_scope.cancel()


async def tables():
    async with on_screen(50_000) as user:
        await user.do("50,000 pods: the rest of the list")
        for text in FILTERS:
            await user.do(f"filter {text}", line=f"filter {text}")
        await user.do("clear the filter", keys=["esc"])
        await user.do("type a filter of 10 characters", keys=[*"/ledger-191", "enter"])
        await user.do("clear the filter", keys=["esc"])
        for column in user.workspace.view.columns:
            await user.do(f"sort on {column.name}", line=f"sort {column.name.replace(' ', '-')} desc")
        await user.do("sort, and mark at once", keys=["N", " "])
        await user.do("to the end", keys="G")
        await user.do("context switch", line="ctx two", until=lambda view: view.session.name == "two")
        await user.do("one namespace", line="pods team-007", until=lambda view: view.namespaces)
        await user.do("all again", keys="0", until=lambda view: len(view.index) == 50_000)


async def names():
    async with on_screen(100) as user:
        await user.do("500 CRDs: open one, with no cache", line="thing499s")
        await user.do("type its name", keys=[*":thing498s", "enter"])
        await user.do("list the kinds", line="api-resources", until=lambda view: view.title == "api-resources")
        await user.do("search the palette", keys=["ctrl p", *"thing4", "esc"])
        await user.do("2,000 namespaces: list", line="namespaces", until=lambda view: len(view.index) == 2000)
        await user.do("type a namespace's name", keys=[*":pods team-1999", "enter"])


async def documents():
    async with on_screen(1) as user:
        for name, data in MEGABYTES.items():
            await user.do(f"1 MB ConfigMap, {name}: list", line=f"configmaps team-000 /^{name}$")
            for key, what in (("y", "YAML"), ("d", "describe")):
                await user.do(f"  {what}", keys=key, until=lambda view: "text" in view.tags)
                await user.do("    to the end", keys="G")
                await user.do("    search", keys=[*"/0123", "enter", "n"])
                await user.do("    unwrap and pan", keys=["ctrl w", "right", "esc", "esc"])
            changed = {key: text.replace("0", "1") for key, text in data.items()}
            async with timed("  diff"):
                await in_thread(diff_lines, {"data": data}, {"data": changed})


async def latency():
    async with on_screen(1000, delay=0.1) as user:
        await user.do("100 ms away: the rest of 1,000 pods")
        for key, what in (("y", "YAML"), ("d", "describe"), ("enter", "containers")):
            await user.do(f"  {what}", keys=[key], until=lambda view: "resources" not in view.tags)
            await user.workspace.press(KeyPress("esc", trio.current_time()))
        await user.do("  another kind", line="namespaces", until=lambda view: len(view.index) == 2000)
        await user.do("  context switch", line="ctx two", until=lambda view: view.session.name == "two")


async def serial():
    with served(1000) as kubeconfig:
        argv = ["sh", "-c", 'stty 9600; exec "$@"', "sh", *KORVID, "-A", "--kubeconfig", kubeconfig]
        with contextlib.closing(Terminal(argv, (80, 24), {"TERM": "vt100"})) as screen:
            screen.see("1000  live")
            assert termios.tcgetattr(screen.device)[5] == termios.B9600
            sizes = {"first screen": len(screen.output)}
            for label, keys in {
                "a cursor move": DOWN,
                "a page": "\x06",
                "50 keys at once": DOWN * 50,
                "idle": "",
            }.items():
                screen.pump(2)
                before = len(screen.output)
                screen.type(keys)
                screen.pump(2.5)
                sizes[label] = len(screen.output) - before
    for label, size in sizes.items():
        print(f"{f'9600 baud: {label}':44}{size / 0.96:7.0f} ms on the line, {size} bytes")


async def commands():
    with served(50_000) as kubeconfig:
        for label, flags, runs in (
            ("korvid --help", ["--help"], 7),
            ("korvid -A into a pipe, 50,000 pods", ["-A", "--kubeconfig", kubeconfig], 1),
        ):
            times = []
            for _ in range(runs):
                started = time.perf_counter()
                subprocess.run([*KORVID, *flags], capture_output=True, check=True)
                times.append(time.perf_counter() - started)
            print(f"{label:44}{statistics.median(times) * 1000:7.0f} ms")


async def mcp():
    calls = [
        ("list_resources", {"kind": "pods", "namespace": "team-007"}),
        ("list_resources", {"kind": "pods", "namespace": "all"}),
        ("list_resources", {"kind": "namespaces"}),
        ("list_resources", {"kind": "thing499s"}),
        *(("get_resource", {"kind": "cm", "name": name, "namespace": "team-000"}) for name in MEGABYTES),
    ]
    with served(50_000) as kubeconfig:
        argv = [*KORVID, "mcp", "--kubeconfig", kubeconfig]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

            def send(method, **fields):
                print(json.dumps({"jsonrpc": "2.0", "method": method} | fields), file=server.stdin, flush=True)

            def ask(label, method, **params):
                """Pings meanwhile, whose slowest answer is the longest hold."""
                started, hold, reply = time.perf_counter(), 0, None
                send(method, id="call", params=params)
                while not reply:
                    pinged = time.perf_counter()
                    send("ping", id="ping")
                    while (message := json.loads(server.stdout.readline())).get("id") != "ping":
                        reply = message
                    hold = max(hold, time.perf_counter() - pinged)
                    time.sleep(0.01)
                assert not reply["result"].get("isError"), reply
                print(f"{label:44}{(time.perf_counter() - started) * 1000:7.0f} ms, slowest ping {hold * 1000:4.0f} ms")

            client = {"name": "bench", "version": "1"}
            ask("MCP: start", "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
            send("notifications/initialized")
            for name, arguments in calls:
                ask(f"  {name} {' '.join([*arguments.values()][:2])}", "tools/call", name=name, arguments=arguments)


async def embedded():
    for count in (100, 50_000):
        with served(count) as kubeconfig:
            async with korvid.open_cluster(kubeconfig=kubeconfig, namespace="all") as cluster:
                async with timed("embedded: get a 1 MB ConfigMap"):
                    await cluster.get("cm", "keys", namespace="team-000")
                async with timed("  list 25 pods by label"):
                    assert len(await cluster.list("pods", labels="app=api-0")) == 25
                async with timed(f"  watch {count:,} pods until synced"), cluster.watch("pods") as events:
                    async for event in events:
                        if event.type == "synced":
                            break
                async with timed(f"  diagnose {count:,} pods"):
                    await cluster.diagnose()


CASES = {case.__name__: case for case in (tables, names, documents, latency, serial, commands, mcp, embedded)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - CASES.keys():
        sys.exit(f"no case {', '.join(unknown)}; there are {', '.join(CASES)}")
    gc.set_threshold(5000, 20, 100)  # as the command does, once it has started
    sys.setswitchinterval(0.001)
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("XDG_")]:
            del os.environ[name]
        os.environ |= {"HOME": home, "TERM": "xterm-256color"}
        for name in sys.argv[1:] or CASES:
            trio.run(CASES[name])

"""What the model adapters and the connectors cost, against loopback servers: `python -m bench.providers`."""

import json
import time

import trio

from korvid.agent.providers import open_provider
from korvid.agent.providers.base import Request, User
from korvid.config.agent import AgentSettings
from korvid.config.settings import Settings
from korvid.observe.backend import Subject
from korvid.observe.loki import Loki
from korvid.observe.settings import LokiSettings
from tests.harness.model import ScriptedServer, Step, say


async def timed(label, work):
    """Also the longest time for which a key would have waited."""
    stall = 0

    async def tick():
        nonlocal stall
        while True:
            before = time.perf_counter()
            await trio.sleep(0.001)
            stall = max(stall, time.perf_counter() - before)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(tick)
        start = time.perf_counter()
        await work()
        print(f"{label:<44}{(time.perf_counter() - start) * 1000:7.0f} ms, longest stall {stall * 1000:4.0f} ms")
        nursery.cancel_scope.cancel()


async def model(label, words, history):
    pieces = [
        each if isinstance(each, bytes) else f"data: {json.dumps(each)}\n\n".encode()
        for each in say("word " * words).pieces
    ]
    request = Request("system", [User("a line of a log\n" * 250)] * history)
    with ScriptedServer(Step([b"".join(pieces)])) as server:
        provider = open_provider(
            Settings(agent=AgentSettings(provider="openai-compatible", model="m", base_url=server.url))
        )

        async def turn():
            async with provider.connect() as connected:
                await connected.complete(request, lambda event: None)

        await timed(label, turn)


async def logs(label, count, length, customers):
    line = ("GET /cart 200 user=ada token=abcdef123456 " * 200)[:length]
    streams = [
        {
            "stream": {"pod": "web", "customer": f"c{n:04}"},
            "values": [[str(at), line] for at in range(count // customers)],
        }
        for n in range(customers)
    ]
    with ScriptedServer(Step([json.dumps({"status": "success", "data": {"result": streams}}).encode()])) as server:
        loki = Loki(LokiSettings(server.url, max_lines=count, mask_labels=("customer",)))
        await timed(label, lambda: loki.search(Subject("shop")))


async def main():
    await model("first turn, with imports", 10, 1)
    await model("a later turn", 10, 1)
    await model("400 kB of history, 20,000 streamed words", 20_000, 100)
    await logs("Loki: 200 lines", 200, 120, 1)
    await logs("Loki: 200 lines, 1 MB, 200 masked values", 200, 5000, 200)
    await logs("Loki: 5,000 lines", 5000, 120, 10)


if __name__ == "__main__":
    trio.run(main)

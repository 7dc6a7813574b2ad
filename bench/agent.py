"""What the agent costs the screen: `python -m bench.agent [KUBECONFIG]`. A kubeconfig adds reads of its pods."""

import sys
import time
from pathlib import Path

import trio

from korvid.agent.events import Step
from korvid.agent.evidence import Result
from korvid.agent.scope import open_scope
from korvid.agent.toolbox import open_toolbox
from korvid.agent.transcript import Transcript
from korvid.config.settings import Config
from korvid.k8s.cluster import Cluster, running
from korvid.k8s.kubeconfig import load_kubeconfig
from korvid.text.redact import redact

LOGS = {
    "an access log": "2027-01-02T10:00:00Z INFO GET http://web:80/api/items?id=42 status=200 took=12ms\n",
    "a token on each line": 'level=info token=abcdef012345 msg="token refreshed"\n',
}
ANSWERS = {
    "paragraphs": "The **checkout** pods exit since `PAYMENT_URL` is not set [E1].\n\n",
    "one paragraph": "and the **pods** exit again ",
    "one list": "- the **pod** exits with `3` [E1]\n",
    "one code block": "    image: busybox\n",
}


def milliseconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return (time.process_time() - started) * 1000


def frame(transcript, text):
    transcript.say(text)
    transcript.lines(60, 45)


def main():
    for name, line in LOGS.items():
        print(f"redacting 10 MB, {name}: {milliseconds(redact, line * (10**7 // len(line))):.0f} ms")
    for turns in (1, 200):
        transcript = Transcript(lambda _: True)
        for _ in range(turns):
            transcript.question("why?")
            transcript.step(Step("get_logs", {"name": "web"}, Result("line\n" * 5000), "E1"))
            transcript.say(ANSWERS["paragraphs"] * 30)
        transcript.lines(61, 45)
        print(f"a frame at a new width, {turns} turns: {milliseconds(transcript.lines, 60, 45):.1f} ms")
    for name, unit in ANSWERS.items():
        transcript.question("more")
        transcript.say("```\n" * ("code" in name) + unit * (200_000 // len(unit)))
        transcript.lines(60, 45)
        times = sorted(milliseconds(frame, transcript, unit) for _ in range(200))
        print(f"streaming past 200 kB, {name}: median {times[100]:.1f} ms a frame, worst {times[-1]:.1f}")
    if sys.argv[1:]:
        trio.run(time_reads, load_kubeconfig(Path(sys.argv[1])))


async def time_reads(kubeconfig):
    stalls = []

    async def tick():
        while True:
            before = time.monotonic()
            await trio.sleep(0.005)
            stalls.append(time.monotonic() - before - 0.005)

    async with running(Cluster(kubeconfig.context())) as cluster, trio.open_nursery() as nursery:
        tools = await open_toolbox(open_scope(cluster, Config(), kubeconfig, ()))
        nursery.start_soon(tick)
        for name, arguments in [*[("list_resources", {"kind": "pods"})] * 2, ("get_cluster_overview", {})]:
            started, stalls[:] = time.monotonic(), [0]
            first = (await tools.call(name, arguments)).text.partition("\n")[0]
            print(f"{name}: {time.monotonic() - started:.2f} s, longest stall {max(stalls) * 1000:.0f} ms ({first})")
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    main()

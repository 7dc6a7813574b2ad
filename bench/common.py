"""What the scripts share."""

import contextlib
import itertools
import os
import time
from pathlib import Path

import trio

from tests.harness import cluster


def real_cluster():
    """A context manager for the kubeconfig of KORVID_TEST_KUBECONFIG, or of a cluster that it starts."""
    if named := os.environ.get("KORVID_TEST_KUBECONFIG"):
        return contextlib.nullcontext(Path(named).absolute())
    if reason := cluster.why_not():
        raise SystemExit(reason)
    return cluster.start()


@contextlib.asynccontextmanager
async def timed(label):
    """Prints how long a block took, and the longest that it held the loop, which is what a key would have waited.

    The CPU figures leave out what a busy machine adds.
    """
    beats = []

    def beat():
        beats.append((time.perf_counter() * 1000, time.process_time() * 1000))

    async def heartbeat():
        while True:
            await trio.sleep(0.001)
            beat()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(heartbeat)
        beat()
        yield
        beat()
        nursery.cancel_scope.cancel()
    (total, hold), (cpu, cpu_hold) = (
        (clock[-1] - clock[0], max(b - a for a, b in itertools.pairwise(clock))) for clock in zip(*beats, strict=True)
    )
    figures = f"{total:7.0f} ms ({cpu:4.0f} CPU), longest hold {hold:4.0f} ms ({cpu_hold:3.0f} CPU)"
    print(f"{label:44}{figures}{'  OVER 50 ms' * (hold > 50)}", flush=True)

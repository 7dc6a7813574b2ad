"""`korvid --bench`: profile watch load, on the simulated server or read-only on a real cluster."""

import argparse
import contextlib
import json
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from korvid.app import Options
from korvid.errors import KorvidError
from korvid.profiler.probes import profiled
from korvid.profiler.report import FORMAT, as_text
from korvid.profiler.run import Run
from korvid.sim.launch import simulated
from korvid.sim.load import PATTERNS

_SIMULATED = {"pods": 10_000, "rate": 1000, "seed": 1, "pattern": "steady"}


def _between(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= (value := int(text)) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least:,} to {most:,}")
        return value

    return number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "Profile watch load, from the socket to the bytes written to a terminal."
    parser.add_argument("kinds", nargs="*", metavar="KIND", help="with --live: what to watch; pods by default")
    parser.add_argument("--live", action="store_true", help="read your own cluster in place of the simulated one")
    parser.add_argument("--pods", type=_between(1, 200_000), metavar="N", help="simulated pods (10000)")
    parser.add_argument("--rate", type=_between(0, 100_000), metavar="N", help="simulated events a second (1000)")
    parser.add_argument("--pattern", choices=PATTERNS, help="how they arrive (steady)")
    parser.add_argument("--seed", type=int, metavar="N", help="for the pods' names and which of them change (1)")
    parser.add_argument("--seconds", type=_between(1, 3600), default=10, metavar="N", help="how long to watch (10)")
    parser.add_argument("--profile", type=Path, metavar="FILE", help="write a profile that pstats reads")
    parser.add_argument("-o", "--output", choices=["text", "json"], default="text")


async def run(options: Options, arguments: argparse.Namespace) -> int:
    given = {name: value for name in _SIMULATED if (value := getattr(arguments, name)) is not None}
    if arguments.live and given:
        raise KorvidError(f"--{next(iter(given))} is for the simulated server, and cannot go with --live")
    chosen = options.context or options.kubeconfig or options.namespaces or options.as_user
    if not arguments.live and (arguments.kinds or chosen):
        raise KorvidError("a kind, a namespace or a cluster can only be chosen with --live")
    kinds = [kind for word in arguments.kinds for kind in word.split(",") if kind] or ["pods"]
    os.environ["TERM"] = "xterm-256color"  # the same terminal everywhere
    async with contextlib.AsyncExitStack() as stack:
        progress = stack.enter_context(_progress())
        config = Path(stack.enter_context(tempfile.TemporaryDirectory()), "config.yaml")
        config.write_text("restore: false")
        options = attrs.evolve(options, readonly=True, config=options.config or config)
        if arguments.live:
            settings: dict[str, object] = {"kinds": kinds}
            subject = f"{', '.join(kinds)}, live"
            options = attrs.evolve(options, view=f"view {shlex.quote(kinds[0])}")
        else:
            settings = _SIMULATED | given
            subject = "{pods:,} simulated pods, {rate:,} events a second, {pattern}, seed {seed}".format_map(settings)
            progress("starting the simulated server")
            kubeconfig = await stack.enter_async_context(simulated(*map(str, settings.values())))
            options = attrs.evolve(options, kubeconfig=kubeconfig, namespaces=(), demo=False)
        if arguments.profile:
            stack.enter_context(profiled(arguments.profile))
        figures = await Run(options, kinds, arguments.seconds, arguments.live, progress).measure()
    report = {"format": FORMAT, "subject": subject, "settings": settings} | figures
    print(json.dumps(report, indent=2) if arguments.output == "json" else "\n".join(as_text(report)))
    return 0 if figures["check"]["equal"] else 1


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """One line on stderr that is written over; in a pipe, a line for each step."""
    last = ""

    def show(text: str) -> None:
        nonlocal last
        if sys.stderr.isatty():
            print(f"\r{text:{len(last)}}\r", end="", file=sys.stderr, flush=True)
        elif text and text.partition(":")[0] != last.partition(":")[0]:
            print(text.partition(":")[0], file=sys.stderr)
        last = text

    try:
        yield show
    finally:
        show("")

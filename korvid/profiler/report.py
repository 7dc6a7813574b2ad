"""A run's figures as text."""

import bisect
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from korvid.text.tables import tabulate

Report = dict[str, Any]
FORMAT = 1
_EDGES = (1, 2, 5, 10, 25, 50, 100, 250, 1000)  # milliseconds
_BAR = 40


def spread_of(seconds: list[float]) -> Report:
    """Percentiles by nearest rank, and a histogram, in milliseconds."""
    times = sorted(each * 1000 for each in seconds)
    counts = Counter(bisect.bisect_left(_EDGES, each) for each in times)
    ranks = {"p50_ms": 50, "p95_ms": 95, "p99_ms": 99, "max_ms": 100}
    return {
        "samples": len(times),
        **{name: times[math.ceil(len(times) * rank / 100) - 1] if times else None for name, rank in ranks.items()},
        "histogram": [{"up_to_ms": edge, "count": counts[place]} for place, edge in enumerate([*_EDGES, None])],
    }


def as_text(report: Report) -> Iterator[str]:
    listed, watch, memory, check = (report[part] for part in ("list", "watch", "memory", "check"))
    slope, sent = memory["slope_mb_per_minute"], watch.get("events_sent")
    received = f"{watch['events_received']:,} received" + ("" if sent is None else f" of {sent:,} sent")
    if sent and report["settings"]["pattern"] == "relist":
        received += " (lists cover the rest)"
    verdict = f"the table equals the server's {check['objects']:,} objects"
    if not check["equal"]:
        verdict = f"FAILED: {check['differing']:,} objects differ, such as {', '.join(check['examples'])}"
    elif check["changed_meanwhile"]:
        verdict += f", but for {check['changed_meanwhile']:,} that changed meanwhile"
    yield report["subject"]
    yield ""
    yield from tabulate(
        [
            ("list", f"{listed['rows']:,} rows in {listed['seconds']:.2f} s"),
            ("events", f"{watch['events_per_second']:,.1f} a second, {_size(watch['bytes_per_second'])}/s; {received}"),
            (
                "screen",
                f"{watch['frames_per_second']:.0f} frames a second, {_size(watch['terminal_bytes_per_second'])}/s",
            ),
            ("CPU", f"{watch['cpu_seconds'] / watch['seconds']:.1%} of one core, with keys being pressed"),
            ("memory", f"peak {memory['peak_mb']:.0f} MB" + ("" if slope is None else f", {slope:+.1f} MB a minute")),
            ("check", verdict),
        ]
    )
    yield from _histogram("event to screen", report["event_to_screen"])
    yield from _histogram("key to screen", report["key_to_screen"])
    yield ""
    stages = [(stage, f"{spent:.2f}", f"{watch['stages'][stage]:.2f}") for stage, spent in listed["stages"].items()]
    yield from tabulate([("CPU SECONDS", "LIST", "WATCH"), *stages])
    for group, entries in report.get("loudest", {}).items():
        rows = [(each["name"], f"{each['events_per_second']:.1f}", _size(each["bytes_per_second"])) for each in entries]
        if rows:
            yield from ["", *tabulate([(group.upper(), "EVENTS/S", "BYTES/S"), *rows])]


def _histogram(title: str, spread: Report) -> Iterator[str]:
    yield ""
    if not spread["samples"]:
        yield f"{title}: nothing to time"
        return
    figures = ", ".join(f"{name} {spread[f'{name}_ms']:.1f}" for name in ("p50", "p95", "p99", "max"))
    yield f"{title}: {figures} ms ({spread['samples']:,} samples)"
    bins = spread["histogram"]
    used = [place for place, each in enumerate(bins) if each["count"]]
    for each in bins[used[0] : used[-1] + 1]:
        label = f"<= {each['up_to_ms']}" if each["up_to_ms"] else f"> {_EDGES[-1]}"
        yield f"{label:>9} ms {each['count']:6} {'#' * math.ceil(_BAR * each['count'] / spread['samples'])}".rstrip()


def _size(count: float) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} KB"

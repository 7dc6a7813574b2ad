"""The simulated server's targets, through `korvid --bench`: `python -m bench.scale [MINUTES]` (of churn; 10)."""

import json
import subprocess
import sys

from korvid.sim.load import PATTERNS
from tests.harness.terminal import KORVID


def run(pods, rate, seconds, pattern="steady"):
    flags = [f"--pods={pods}", f"--rate={rate}", f"--seconds={seconds}", f"--pattern={pattern}", "--output=json"]
    finished = subprocess.run([*KORVID, "--bench", *flags], capture_output=True, text=True)
    report = json.loads(finished.stdout or sys.exit(finished.stderr))
    watch, keys, memory = report["watch"], report["key_to_screen"], report["memory"]
    print(
        f"{pods:6,} pods, {pattern:7} {watch['events_per_second']:6,.0f}/s: list {report['list']['seconds']:.2f} s,",
        f"{memory['peak_mb']:3.0f} MB, key p50 {keys['p50_ms']:.1f} p99 {keys['p99_ms']:4.1f} ms,",
        f"CPU {watch['cpu_seconds'] / watch['seconds']:3.0%}, {watch['events_received']:,} of {watch['events_sent']:,}",
        "events, table equal" if report["check"]["equal"] else "events, TABLE DIFFERS",
        flush=True,
    )
    return report


if __name__ == "__main__":
    print("Load time and memory should grow no faster than the count, to under 300 MB; key time not at all")
    for count in (5000, 15_000, 50_000):
        run(count, 1000, 5)
    print("10,000 events a second: none lost (a relist skips some), key p99 under 25 ms")
    for name in PATTERNS:
        run(50_000, 10_000, 10, name)
    minutes = float([*sys.argv, 10][1])
    print(f"Memory should stay flat over {minutes:g} minutes of pods being replaced")
    print(
        f"{run(10_000, 1000, max(int(minutes * 60), 2), 'rollout')['memory']['slope_mb_per_minute']:+.2f} MB a minute"
    )

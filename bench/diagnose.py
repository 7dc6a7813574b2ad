"""`korvid diagnose -A` beside `kubectl get pods -A`: time, memory and requests. It only reads.

python bench/diagnose.py [--kubeconfig FILE] [--kubectl PROGRAM] [--runs N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import trio

from korvid.app import Options, connect
from korvid.diagnose.run import diagnose


def measure(argv: list[str]) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes."""
    started = time.monotonic()
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in ((0, 1) if "diagnose" in argv else (0,)):
        sys.exit(f"{' '.join(argv)} ended with {process.returncode}")
    return time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


async def count_requests(kubeconfig: Path | None) -> str:
    async with connect(Options(kubeconfig=kubeconfig)) as cluster:
        urls, send = [], cluster.api.open

        async def counting(method, url, **options):
            urls.append(url)
            return await send(method, url, **options)

        cluster.api.open = counting
        report = await diagnose(cluster, ())
    return f"{len(urls)} requests for {len(report.findings)} findings"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kubeconfig", type=Path)
    parser.add_argument("--kubectl", default="kubectl")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    flags = ["-A", *(["--kubeconfig", str(arguments.kubeconfig)] if arguments.kubeconfig else [])]
    commands = {
        "korvid diagnose -A": [sys.executable, "-m", "korvid", "diagnose", *flags],
        "kubectl get pods -A": [arguments.kubectl, "get", "pods", *flags],
    }
    # In turns, so that both meet the same load.
    rounds = [[measure(argv) for argv in commands.values()] for _ in range(arguments.runs)]
    print(f"median of {arguments.runs}")
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, cpu, megabytes = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:<22}{seconds:6.2f} s {cpu:6.2f} s CPU {megabytes:6.0f} MB")
    print(trio.run(count_requests, arguments.kubeconfig))


if __name__ == "__main__":
    main()

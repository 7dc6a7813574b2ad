"""How well the configured model diagnoses the test scenarios: `python -m bench.evaluate [--config FILE] [GLOB...]`.

It uses the cluster of KORVID_TEST_KUBECONFIG, or starts one, and runs `korvid ask` once for each scenario, which spends
tokens. The expected causes are model-labelled, and an answer is judged by its words alone: read the --answers too.
"""

import argparse
import contextlib
import fnmatch
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from korvid.config.settings import load_config
from korvid.diagnose.facts import PATIENCE
from tests.cluster import scenarios
from tests.harness import cluster
from tests.harness.kube import Kube

QUESTION = (
    "Is anything wrong in this namespace, or with what it depends on? If so, name the object at fault and the cause. "
    "End with the line `VERDICT: BROKEN` or `VERDICT: HEALTHY`."
)


def ask(kubeconfig, namespace, config):
    argv = [
        sys.executable,
        "-m",
        "korvid",
        "ask",
        "--readonly",
        "-o",
        "json",
        "--kubeconfig",
        kubeconfig,
        "-n",
        namespace,
    ]
    started = time.monotonic()
    done = subprocess.run([*argv, *(["--config", config] if config else []), QUESTION], capture_output=True, text=True)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    answer = next((each for each in events if each["type"] == "answer"), {"error": done.stderr.strip()})
    return answer | {"seconds": time.monotonic() - started, "calls": sum(each["type"] == "call" for each in events)}


def judge(scenario, namespace, answer):
    verdicts = re.findall(r"VERDICT\W+(BROKEN|HEALTHY)", answer.get("text", "").upper())
    if not verdicts:
        return "error" if "error" in answer else "no verdict"
    if scenario.healthy:
        return "quiet" if verdicts[-1] == "HEALTHY" else "false alarm"
    if verdicts[-1] == "HEALTHY":
        return "missed"
    root = scenario.root.replace("$NS", namespace).partition("/")[2]
    return "found" if root in answer["text"] and not scenario.missed(answer["text"]) else "wrong cause"


def summarise(rows):
    def count(outcome):
        return sum(row["outcome"] == outcome for row in rows)

    healthy = sum(row["healthy"] for row in rows)
    print(f"\ncauses found     {count('found')} of {len(rows) - healthy}")
    print(f"false alarms     {count('false alarm')} of {healthy}")
    print(f"no verdict       {count('no verdict')}, and {count('error')} errors")
    if answered := [row for row in rows if "usage" in row]:
        cited, invented = (sum(bool(row[key]) for row in answered) for key in ("citations", "unknown_citations"))
        print(f"citations        in {cited} of {len(answered)} answers; invented ids in {invented}")
        tokens = [row["usage"]["input"] + row["usage"]["output"] for row in answered]
        about = "~" * any(row["usage"]["estimated"] for row in answered)
        print(f"tokens           median {about}{statistics.median(tokens):,.0f}, in all {about}{sum(tokens):,}")
        print(f"seconds          median {statistics.median(row['seconds'] for row in answered):.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("globs", nargs="*", default=["*"], metavar="GLOB", help="names of scenarios")
    parser.add_argument("--config", type=Path, help="in place of ~/.config/korvid/config.yaml")
    parser.add_argument("--answers", type=Path, default=os.devnull, help="write each answer here, as a JSON line")
    arguments = parser.parse_args()
    agent = load_config(arguments.config).settings.agent.with_environment()
    chosen = [each for each in scenarios.load() if any(fnmatch.fnmatch(each.name, glob) for glob in arguments.globs)]
    if not agent.provider or not chosen:
        parser.error("no scenario has such a name" if agent.provider else "no model is set up")
    rows = []
    with contextlib.ExitStack() as stack:
        named = os.environ.get("KORVID_TEST_KUBECONFIG")
        admin = Path(named).absolute() if named else stack.enter_context(cluster.start())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kube = stack.enter_context(contextlib.closing(Kube(admin, folder)))
        namespaces = stack.enter_context(scenarios.applied(kube, chosen))
        answers = stack.enter_context(arguments.answers.open("w"))
        print(f"{agent.provider} {agent.model}: {len(chosen)} scenarios, {PATIENCE + 30:.0f} s to develop", flush=True)
        time.sleep(PATIENCE + 30)
        for scenario in chosen:
            answer = ask(kube.kubeconfig, namespaces[scenario.name], arguments.config)
            outcome = judge(scenario, namespaces[scenario.name], answer)
            rows.append(
                answer | {"version": 1, "scenario": scenario.name, "healthy": scenario.healthy, "outcome": outcome}
            )
            print(json.dumps(rows[-1]), file=answers, flush=True)
            print(f"{scenario.name:<36}{outcome:<13}{answer['calls']:>2} calls  {answer.get('error', '')}", flush=True)
    summarise(rows)


if __name__ == "__main__":
    main()

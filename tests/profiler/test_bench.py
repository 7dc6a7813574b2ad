import json
import pstats

import pytest

from korvid.app import Options, connect
from korvid.k8s.resources import PODS
from korvid.k8s.store import Store
from korvid.profiler.report import as_text, spread_of
from korvid.profiler.run import Run
from korvid.sim.launch import simulated

SMALL = ("--bench", "--pods", 200, "--rate", 200, "--seconds", 2)


@pytest.mark.parametrize("pattern", ["steady", "burst", "rollout", "relist"])
def test_each_pattern_ends_with_the_table_equal_to_the_server(korvid, pattern):
    finished = korvid(*SMALL, "--pattern", pattern, "-o", "json")
    assert finished.returncode == 0, finished.stderr
    report = json.loads(finished.stdout)
    assert report["check"] == {"equal": True, "objects": 200, "changed_meanwhile": 0, "differing": 0, "examples": []}
    assert report["list"]["rows"] == 200
    assert report["key_to_screen"]["samples"] and report["watch"]["terminal_bytes_per_second"]
    assert all(report["watch"]["stages"].values())
    if pattern != "relist":
        assert report["watch"]["events_received"] == report["watch"]["events_sent"] > 0


def test_text_report_and_a_profile_of_every_thread(korvid, tmp_path, home):
    finished = korvid(*SMALL, "--profile", tmp_path / "profile")
    assert "the table equals the server's 200 objects" in finished.stdout
    assert "key to screen: p50" in finished.stdout and "watching" in finished.stderr
    assert {"paint", "watched"} <= {name for _, _, name in pstats.Stats(str(tmp_path / "profile")).stats}
    assert not list(home.rglob("layouts/*"))


async def test_the_check_fails_when_events_are_lost(monkeypatch):
    monkeypatch.setattr(Store, "drop", lambda store, keys: [])
    async with simulated("50", "100", "1", "rollout") as kubeconfig:
        options = Options(kubeconfig=kubeconfig, namespaces=())
        report = await Run(options, ["pods"], 1, False, lambda text: None).measure()
    assert not report["check"]["equal"]
    assert "FAILED" in "\n".join(as_text(report | {"subject": "", "settings": {"pattern": "rollout"}}))


async def test_generated_pods_have_real_size_and_follow_the_seed():
    async def pods(seed):
        async with simulated("3", "0", seed, "steady") as path, connect(Options(kubeconfig=path)) as cluster:
            return (await cluster.api.get(PODS.list_path()))["items"]

    first, same, other = [[pod["metadata"]["name"] for pod in await pods(seed)] for seed in "112"]
    assert first == same != other
    assert 7000 < len(json.dumps((await pods("1"))[0], separators=(",", ":"))) < 9000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--pods", "0"], "from 1 to 200,000"),
        (["--live", "--rate", "5"], "cannot go with --live"),
        (["--context", "prod"], "only be chosen with --live"),
        (["--live", "--demo", "podz"], "no kind 'podz'"),
        (["--live", "--demo", "pods", "podz"], "no kind 'podz'"),
        (["--pods", "1", "--profile", "/nowhere/profile"], "cannot write"),
    ],
)
def test_bad_input_is_named(korvid, flags, message):
    finished = korvid("--bench", *flags)
    assert finished.returncode == 2 and message in finished.stderr


def test_percentiles_are_by_nearest_rank():
    spread = spread_of([number / 1000 for number in range(100, 0, -1)])
    assert [round(spread[name]) for name in ("p50_ms", "p95_ms", "p99_ms", "max_ms")] == [50, 95, 99, 100]
    assert sum(each["count"] for each in spread["histogram"]) == 100

"""Against a real Prometheus."""

import math
import re

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from korvid.observe.backend import ConnectorError, Subject
from korvid.observe.prometheus import POD_SUFFIXES, SIGNALS, Prometheus
from korvid.observe.settings import PrometheusSettings
from tests.harness.prometheus import prometheus

POD = "web-6c9f7d-bcdfg"
ODD = 'a"b\\c\n.*'


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with prometheus(tmp_path_factory.mktemp("prometheus"), "shop", ODD) as address:
        yield address


def backend(url, **given):
    return Prometheus(PrometheusSettings(url, **{"default_window_minutes": 10, "timeout_seconds": 60} | given))


def values(answer):
    return dict(re.findall(r"^  (\S+): (.*)", str(answer), re.M))


@pytest.mark.parametrize(
    ("signal", "value"),
    {
        "cpu": "0.5 cores",
        "memory": "64 MiB",
        "restarts": "10 restarts",
        "request_rate": "10 req/s",
        "error_rate": "2 req/s",
        "latency_p95": "0.3 s",
    }.items(),
)
async def test_each_signal_gives_the_known_value_and_counts_nothing_twice(url, signal, value):
    assert values(await backend(url).query(signal, Subject("shop", pod=POD))) == {POD: value}


async def test_an_answer_carries_its_provenance(url):
    text = str(await backend(url + "/").query("cpu", Subject("shop"), 5))
    assert text.startswith(f"source: prometheus\nendpoint: {url}\nwindow: 5 min up to 2")
    assert re.search(
        r'^query: .*rate\(container_cpu_usage_seconds_total\{namespace="shop".*\[5m\].*\ntruncated: no$', text, re.M
    )


async def test_a_workload_is_its_pods_by_prefix_and_a_pod_narrows_it(url):
    assert list(values(await backend(url).query("cpu", Subject("shop", "web-6c9f7d")))) == [POD, "web-6c9f7d-hjklm"]
    assert not values(await backend(url).query("cpu", Subject("shop", "web-admin", POD)))


@pytest.mark.parametrize(("most", "truncated"), [(2, "yes"), (3, "no")])
async def test_past_max_series_the_highest_are_kept_and_it_says_so(url, most, truncated):
    answer = await backend(url, max_series=most).query("cpu", Subject("shop"))
    assert list(values(answer).values()) == ["2 cores", "0.5 cores", "0.25 cores"][:most]
    assert f"truncated: {truncated}" in str(answer)


async def test_no_data_is_an_empty_result_and_no_guess(url):
    assert "no series matched" in str(await backend(url).query("cpu", Subject("elsewhere")))


async def test_odd_text_matches_itself_and_nothing_else(url):
    assert len(values(await backend(url).query("cpu", Subject(ODD)))) == 3
    for scope in (Subject("shop", "w.b"), Subject("shop", ".*"), Subject("shop", "x|web"), Subject('shop",pod!="x')):
        assert not values(await backend(url).query("cpu", scope))


SYNTAX = st.lists(st.sampled_from([*"\"\\`'{}()[]|.*+?^$,=~#\n\0", "web", "$scope"]) | st.characters(), min_size=1).map(
    "".join
)


@settings(max_examples=40)
@given(st.sampled_from(list(SIGNALS)), st.sampled_from(["namespace", "workload", "pod"]), SYNTAX)
def test_no_argument_widens_or_breaks_a_query(url, signal, field, text):
    scope = Subject(**{"namespace": "shop", field: text})
    if text != "web":
        assert not values(trio.run(backend(url).query, signal, scope))


async def test_masked_labels_are_in_neither_the_series_nor_the_query(url):
    text = str(await backend(url, mask_labels=("Pod", "namespace")).query("cpu", Subject("shop", "web")))
    assert "web" not in text and "shop" not in text
    assert "  [redacted]: 0.5 cores" in text


async def test_a_wrong_signal_or_path_is_named(url):
    with pytest.raises(ConnectorError, match=r"\[config\].*did you mean 'memory'"):
        await backend(url).query("memroy", Subject("shop"))
    with pytest.raises(ConnectorError, match=r"\[backend\].*HTTP 404"):
        await backend(url + "/elsewhere").query("cpu", Subject("shop"))


async def test_a_trend_sums_a_workloads_own_pods_and_leaves_gaps_empty(url):
    hour = backend(url, default_window_minutes=60)
    trend = await hour.trend("cpu", Subject("shop", "web"), 30, POD_SUFFIXES["Deployment"])
    assert math.isnan(trend[0])
    assert trend[-10:] == pytest.approx([0.75] * 10)

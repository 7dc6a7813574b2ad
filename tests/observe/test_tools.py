"""The connectors as the agent's tools, in the whole product on the simulated cluster."""

import contextlib
import json
import math
import threading

import pytest

from korvid.agent.scope import open_scope
from korvid.agent.toolbox import open_toolbox
from korvid.app import Options, open_workspace
from korvid.workspace.views.trends import sparkline
from tests.harness.model import HANG, ScriptedModel, ScriptedServer, Step, call, say

REPLY = {"status": "success", "data": {"result": [{"stream": {"pod": "web-1"}, "values": [["1", "refused"]]}]}}
LINES = Step([json.dumps(REPLY).encode()])


@contextlib.asynccontextmanager
async def toolbox():
    async with open_workspace(Options(demo=True), idle=True) as workspace:
        yield await open_toolbox(open_scope(workspace.pane.session.cluster, workspace.config, workspace.kubeconfig))


def backends(**urls):
    return f"observability: {json.dumps({name: {'url': url} for name, url in urls.items()})}\n"


@pytest.mark.parametrize(
    ("configured", "offered"),
    [([], []), (["loki"], ["search_logs"]), (["prometheus", "loki"], ["query_metrics", "search_logs"])],
)
async def test_a_tool_is_offered_only_with_its_backend(configured, offered, write_config):
    with ScriptedServer() as server:
        write_config(backends(**dict.fromkeys(configured, server.url)))
        async with toolbox() as tools:
            assert [tool.name for tool in tools if tool.name in ("query_metrics", "search_logs")] == offered
    assert not server.received


async def test_with_no_ledger_a_result_is_the_text_alone_and_errors_keep_their_kind(write_config):
    with ScriptedServer(LINES, Step([b"no"], 403)) as server:
        write_config(backends(loki=server.url, prometheus=server.url))
        async with toolbox() as tools:
            found = await tools.call("search_logs", {"namespace": "shop"})
            denied = await tools.call("search_logs", {"namespace": "shop"})
            refused = [
                await tools.call("query_metrics", {"namespace": "shop", "signal": "cpu"} | odd)
                for odd in ({"signal": "up"}, {"namespace": "all"}, {"window_minutes": 999}, {"query": "up"})
            ]
    assert found.text.startswith("source: loki\n") and found.names == ("web-1",)
    assert denied.text.startswith(f"ERROR: [permission] {server.host} refused the query")
    assert [each.text.split()[1] for each in refused] == ["[config]", "[config]", "[limit]", "no"]
    assert len(server.received) == 2


def test_headless_a_disabled_backend_warns_on_stderr(korvid, write_config):
    with ScriptedModel(say("fine")) as model:
        write_config(model.config() + backends(loki="loki:3100"))
        done = korvid("ask", "--demo", "well?")
    assert (done.stdout, done.stderr.count("observability.loki is disabled")) == ("fine\n", 1)


def test_a_call_is_a_note_on_the_same_screen_and_a_hung_backend_delays_no_key(tui, write_config):
    search = call("search_logs", namespace="shop")
    with ScriptedServer(LINES, Step([HANG])) as server, ScriptedModel(search, search) as model:
        write_config(model.config() + f"observability: {{loki: {{url: '{server.url}', timeout_seconds: 600}}}}")
        screen = tui("--demo", size=(160, 40))
        screen.see("RESTARTS")
        screen.type(":ai why?\r")
        screen.see("agent: searched loki")
        assert "RESTARTS" in screen.text
        screen.until(lambda: len(server.received) == 2)
        screen.type("still typing")
        screen.see("still typing")


def test_the_why_view_works_while_prometheus_hangs_and_then_shows_its_error(tui, write_config):
    release = threading.Event()
    with ScriptedServer(then=Step([release, b"no"], 403)) as server:
        write_config(f"observability: {{prometheus: {{url: '{server.url}', timeout_seconds: 600}}}}")
        screen = tui("--demo")
        screen.see("RESTARTS", "Running")
        screen.type("w")
        screen.see("Metrics  loading")
        screen.see_no("looking")
        release.set()
        screen.see(f"[permission] {server.host} refused")
    assert len(server.received) == 1


def test_a_sparkline_runs_from_zero_to_the_peak_and_keeps_gaps():
    assert sparkline([0, 3, math.nan, 7, math.inf]) == "▁▄ █ "
    assert sparkline([0, 0]) == "▁▁"

"""Playbooks, on the simulated cluster."""

import contextlib
import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from korvid.agent.playbook import Playbook, Shelf, read_playbook
from korvid.agent.scope import open_scope
from korvid.agent.toolbox import open_toolbox
from korvid.errors import KorvidError
from tests.harness.driver import driven, until
from tests.harness.model import ScriptedModel, call, say
from tests.harness.terminal import ENTER, ctrl

MINE = """\
version: 1
symptom: Slow
kinds: [deploy]
steps:
  - tool: get_logs
    args: {kind: $kind, name: $name, namespace: $namespace, previous: true, tail: 1}
"""


@pytest.fixture
def folder(home):
    (home / ".config/korvid/playbooks").mkdir(parents=True)
    return home / ".config/korvid/playbooks"


async def run_playbook(playbook, kind="deploy"):
    async with driven(demo=True) as workspace:
        tools = await open_toolbox(open_scope(workspace.pane.session.cluster, workspace.config, workspace.kubeconfig))
        return (await tools.call("run_playbook", {"playbook": playbook, "kind": kind, "name": "checkout"})).text


def test_five_are_shipped():
    entries = Shelf.load().entries
    assert set(entries) == {"crash-loop", "pending", "5xx", "dns", "node-pressure"}
    assert all(isinstance(each, Playbook) for each in entries.values())


def test_from_the_palette_with_no_model_it_shows_the_evidence(tui):
    screen = tui("--demo", "deploy", size=(80, 24))
    screen.see("checkout")
    screen.type("/checkout", ENTER, ctrl("p"), "crash loop", ENTER)
    screen.see("Playbooks for deployment/checkout", "A container keeps crashing")
    assert "node-pressure" not in screen.text
    screen.type("crash", ENTER)
    screen.see("playbook crash-loop", "PAYMENT_GATEWAY_URL")


@pytest.mark.parametrize(
    ("line", "config", "asked"),
    [("", "", True), (" --evidence", "", False), ("", "contexts: {demo: {agent: {enabled: false}}}", False)],
)
async def test_a_model_gets_the_question_with_the_evidence(write_config, line, config, asked):
    with ScriptedModel(say("A setting is missing [E1].")) as model:
        write_config(model.config() + config)
        async with driven(demo=True, view="deploy /checkout") as workspace:
            await until(workspace.view.current)
            workspace.send_line(f"playbook crash-loop{line}")
            await until(lambda: "playbook" in workspace.pane.view.title and workspace.pane.view.settled)
            assert "PAYMENT_GATEWAY_URL" in "\n".join(workspace.pane.view.export())
            await until(lambda: bool(model.received) == bool(workspace.panel) == asked)
    assert ("checkout keep crashing" in model.sent and "[E2] get_logs" in model.sent) == asked


def test_the_agent_runs_one_and_every_step_fits_the_cap(korvid, write_config):
    with ScriptedModel(call("run_playbook", playbook="5xx", kind="svc", name="checkout"), say("So [E1].")) as model:
        write_config(model.config(context_window=32000))
        assert korvid("ask", "--demo", "why?").returncode == 0
    (result,) = model.results
    assert "skipped query_metrics: Prometheus is not set up" in result and "PAYMENT_GATEWAY_URL" in result
    assert "## get_events" in result and "read_result" not in result


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_users_own_replaces_a_shipped_one(folder, encoding):
    (folder / "Crash loop.yml").write_text(MINE, encoding, newline="\r\n")
    result = await run_playbook("crash-loop")
    assert result.count("## ") == 1 and "previous log" in result and "\n1| " in result and "\n2| " not in result
    assert "fits deploy, not services" in await run_playbook("crash-loop", "svc")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 2", "`version: 1`"),
        ("symptom", "symptoms", "did you mean 'symptom'"),
        ("$name,", "$nmae,", r"steps\[0\]: no variable \$nmae"),
        ("$name,", "a$,", r"write \$\$"),
        ("[deploy]", "deploy, pods", "as a list"),
        ("  - tool", "  - {tool: diagnose}\n" * 12 + "  - tool", "from 1 to 12"),
        ("Slow", "x" * 70_000, "at most 64 KB"),
    ],
    ids=range(7),
)
def test_a_broken_file_is_named_and_costs_only_itself(folder, old, new, message):
    (folder / "dns.yaml").write_text(MINE.replace(old, new))
    os.mkfifo(folder / "pipe.yaml")
    shelf = Shelf.load()
    with pytest.raises(KorvidError, match=f"dns.yaml: .*{message}"):
        shelf["dns"]
    assert shelf["pending"].steps


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("get_logs", "delete", "no read tool 'delete'"),
        ("get_logs", "run_playbook", "no read tool"),
        ("tail: 1", "lines: 1", "no argument 'lines'"),
        ("tail: 1", "tail: many", "tail: expected a whole number"),
    ],
)
async def test_a_step_must_be_a_read_with_its_own_arguments(folder, old, new, message):
    (folder / "mine.yaml").write_text(MINE.replace(old, new))
    result = await run_playbook("mine")
    assert result.startswith("ERROR: playbook mine: steps[0]") and message in result


VALUES = st.recursive(
    st.none() | st.text() | st.just("1"),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["tool", "args", "kinds", "name"]), inner),
    max_leaves=8,
)
FILES = st.fixed_dictionaries({"version": st.just(1), **dict.fromkeys(["symptom", "steps", "kinds"], VALUES)})


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.binary() | FILES.map(lambda data: json.dumps(data).encode()))
def test_any_file_is_a_playbook_or_an_error(tmp_path, data):
    (tmp_path / "any.yaml").write_bytes(data)
    with contextlib.suppress(KorvidError):
        assert read_playbook(tmp_path / "any.yaml").steps

import json

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from korvid.nursery.commands import command
from korvid.sim.launch import simulated
from korvid.workspace.commands.restore import restore
from tests.harness.panes import desk


@pytest.fixture
async def contexts(tmp_path, monkeypatch):
    """Writes a kubeconfig with these contexts, of which the first is current."""
    async with simulated() as path:
        base = yaml.safe_load(path.read_text())

        def write(*names, namespace="shop"):
            entry = base["contexts"][0]["context"] | {"namespace": namespace}
            chosen = {"contexts": [{"name": name, "context": entry} for name in names], "current-context": names[0]}
            (tmp_path / "kubeconfig").write_text(json.dumps(base | chosen))

        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
        write("dev", "prod")
        yield write


def saved_file(home):
    [path] = (home / ".local/state/korvid/layouts").iterdir()
    return path


def shown(ui):
    return [(pane.session.name, pane.view.address) for pane in ui.panes]


async def leave(*lines):
    async with desk() as ui:
        for line in lines:
            await ui.run(line)
            await ui.settled()
        return shown(ui)


async def test_the_layout_and_views_come_back(contexts, home):
    before = await leave("deploy all /s", "sort age desc", "split events", "only-warnings", "split tree deploy/search")
    assert saved_file(home).stat().st_mode & 0o777 == 0o600
    async with desk() as ui:
        await ui.settled()
        assert shown(ui) == before
        assert (ui.panes[0].view.sort_name, ui.panes[0].view.descending) == ("AGE", True)
        assert ui.workspace.pane is ui.panes[2]


async def test_a_follower_follows_again(contexts):
    await leave("pods", "follow-cursor yaml")
    async with desk() as ui:
        await ui.see("yaml pod/", "[follows 1]")


async def test_a_pane_on_another_context_is_labelled_and_not_focused(contexts):
    await leave("split pods @prod")
    async with desk() as ui:
        await ui.see("1 @dev pods", "2 @prod pods", "also on prod")
        assert ui.workspace.pane.session.name == "dev"
    contexts("dev")
    async with desk() as ui:
        await ui.see("context prod is gone")
        assert shown(ui) == [("dev", "pods shop")]


async def test_each_context_has_its_own_layout(contexts):
    await leave("ctx prod", "deploy")
    async with desk() as ui:
        assert shown(ui) == [("dev", "pods shop")]
    async with desk(context="prod") as ui:
        assert shown(ui) == [("prod", "deploy shop")]


async def test_a_namespace_chosen_since_wins(contexts):
    await leave("deploy")
    contexts("dev", namespace="other")
    async with desk() as ui:
        assert shown(ui) == [("dev", "pods other")]


async def test_the_setting_turns_it_off(contexts, home, write_config):
    await leave("deploy")
    before = saved_file(home).read_bytes()
    write_config("restore: false")
    assert await leave("split") == [("dev", "pods shop")] * 2
    assert saved_file(home).read_bytes() == before


async def test_of_two_instances_the_last_to_leave_wins(contexts, home):
    async with desk() as outer:
        await leave("split", "split")
        await outer.run("svc")
        await outer.settled()
    assert await leave() == [("dev", "svc shop")]
    assert json.loads(saved_file(home).read_text())["version"] == 1


async def test_a_home_that_cannot_be_written_to(contexts, home):
    (home / ".local").write_text("in the way, even for root")
    assert await leave("split") == await leave("split") == [("dev", "pods shop")] * 2


async def test_nothing_that_acts_is_restored(contexts, home):
    acted = []

    @command("act", targets=True)
    def act(call):
        """Acts."""
        acted.append(call)

    await leave("split")
    saved = json.loads(saved_file(home).read_text())
    saved["layout"]["children"][0][1]["view"] = "act"
    saved["layout"]["children"][1][1]["follows"] = [1, "act"]
    saved_file(home).write_text(json.dumps(saved))
    async with desk(view="pods") as ui:
        ui.workspace.commands.add(act)
        restore(ui.workspace)
        await ui.settled()
        assert (len(ui.panes), ui.panes[1].following, acted) == (2, None, [])


@pytest.mark.parametrize(("text", "reason"), [("", "truncated"), ('{"version": 2}', "format 2"), ("[]", "Expected")])
async def test_a_file_that_cannot_be_used_says_so(contexts, home, text, reason):
    await leave("deploy")
    saved_file(home).write_text(text)
    async with desk() as ui:
        await ui.see("was not restored", reason, "pods(shop)")


_TEXT = st.sampled_from(["pods", "events all", "tree a/b", "'", "", "yaml", "ns/..", "pods @prod"]) | st.text(
    max_size=8
)
_PANES = st.fixed_dictionaries(
    {"type": st.just("pane"), "number": st.integers(0, 3), "context": st.sampled_from(["dev", "prod", ""])},
    optional={"table": _TEXT, "view": _TEXT, "sort": _TEXT, "follows": st.tuples(st.integers(0, 3), _TEXT)},
).map(lambda pane: pane | {"namespaces": []})


def _splits(children):
    weighted = st.lists(st.tuples(st.floats(0.001, 9), children), max_size=3)
    return st.fixed_dictionaries({"type": st.just("split"), "side_by_side": st.booleans(), "children": weighted})


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(layout=_splits(_PANES | _splits(_PANES)))
async def test_any_layout_starts_on_the_context_asked_for(home, layout):
    async with simulated() as path:
        base = yaml.safe_load(path.read_text())
        contexts = [{"name": name, "context": base["contexts"][0]["context"]} for name in ("dev", "prod")]
        path.write_text(json.dumps(base | {"contexts": contexts, "current-context": "dev"}))
        async with desk(kubeconfig=path, view="pods"):
            pass
        saved_file(home).write_text(json.dumps({"version": 1, "namespace": "shop", "focus": 1, "layout": layout}))
        async with desk(kubeconfig=path) as ui:
            assert "ctx dev" in ui.text
            assert ui.workspace.pane in ui.panes

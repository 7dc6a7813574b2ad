import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import korvid.plugins.helm
from korvid.errors import KorvidError
from korvid.plugins.api import Plugin, plans
from korvid.testing import drive
from tests.harness.model import ScriptedModel, call, say

HEAD = "from korvid.plugins.api import *\nplugin = Plugin({!r}, api=1, provides={!r})\n"
TEAM = (
    HEAD.format("team", ["commands", "columns", "panes"])
    + '''
@plugin.column("length", on="po")
def length(row):
    return f"{len(row.name)} letters"

@plugin.command("greet", keys=["Shift-H"], on=["pods"], targets=True)
def greet(call, word: str = "hello"):
    """Greet a pod."""
    call.workspace.flash(f"{word} {call.target.name} from {plugin.settings(call.session)['town']}")

@plugin.pane("motd")
async def motd(view):
    view.publish([[("ok", "all quiet")]])
'''
)


@pytest.fixture
def install(k9s):
    return lambda name, text: k9s(f".config/korvid/plugins/{name}.py", text)


async def test_a_plugin_adds_a_command_a_column_and_a_pane(install, write_config):
    install("team", TEAM)
    write_config("plugins: {enabled: [team], settings: {team: {town: Oslo}}}")
    async with drive(size=(200, 30)) as tui:
        await tui.see("LENGTH", " letters")
        await tui.press("H")
        await tui.see(f"hello {tui.workspace.view.row.name} from Oslo")
        await tui.command("motd")
        await tui.see("all quiet")


async def test_one_that_is_not_enabled_is_listed_and_never_imported(install, tmp_path):
    install("idle", f"open({str(tmp_path / 'ran')!r}, 'w')")
    async with drive("plugins") as tui:
        await tui.see(re.compile(r"idle +python +off +not in plugins.enabled"), re.compile(r"helm +python +on"))
    assert not (tmp_path / "ran").exists()


async def test_an_entry_point_is_found(tmp_path, monkeypatch, write_config):
    (tmp_path / "team-1.dist-info").mkdir()
    (tmp_path / "team-1.dist-info/METADATA").write_text("Name: team\nVersion: 1\n")
    (tmp_path / "team-1.dist-info/entry_points.txt").write_text("[korvid.plugins]\nteam = team_plugin:plugin\n")
    (tmp_path / "team_plugin.py").write_text(TEAM)
    monkeypatch.syspath_prepend(tmp_path)
    write_config("plugins: {enabled: team, disabled: helm}")
    async with drive("motd") as tui:
        await tui.see("all quiet")
        assert "helm" not in tui.workspace.commands


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("def (", "SyntaxError"),
        ("import sys\nsys.exit(3)", "SystemExit: 3"),
        ("", "it has no manifest"),
        (HEAD.format("other", []), "names it 'other'"),
        (HEAD.format("bad", ["column"]), "did you mean"),
        (HEAD.format("bad", []).replace("api=1", "api=2"), "plugin API 2"),
        (HEAD.format("bad", []) + "plugin.column('A', on='po')", "does not list"),
        (TEAM.replace("'team'", "'bad'").replace('"motd"', '"logs"'), "already a command 'logs'"),
        (None, "neither in"),
    ],
)
async def test_one_that_fails_to_load_shows_a_card_and_adds_nothing(install, write_config, text, said):
    if text is not None:
        install("bad", text)
    write_config("plugins: {enabled: [bad]}")
    async with drive(size=(200, 30)) as tui:
        await tui.see("plugin bad", said)
        assert "greet" not in tui.workspace.commands
        await tui.command("svc")  # typed over the card
        await tui.see("services(shop)")


async def test_one_that_raises_shows_a_card_and_the_rest_goes_on():
    plugin = Plugin("shaky", api=1, provides=["commands", "columns", "panes"])
    plugin.column("boom", on="pods")(lambda row: 1 / 0)

    @plugin.command("boom")
    async def boom(call):
        """Fail."""
        raise ValueError("the command broke")

    @plugin.pane("broken")
    async def broken(view):
        raise ValueError("the pane broke")

    async with drive(plugins=[plugin], size=(200, 30)) as tui:
        await tui.see("column BOOM: ZeroDivisionError")
        await tui.press("Esc")
        await tui.see("<error>", "Running")
        await tui.command("boom")
        await tui.see("┌─ plugin shaky", "the command broke")
        await tui.command("broken")
        await tui.see("the pane broke", "Ctrl-R retries")
        await tui.command("svc")
        await tui.see("services(shop)")


async def test_a_write_that_the_user_did_not_ask_for_waits_for_review(audited):
    plugin = Plugin("tidy", api=1, provides=["commands"])

    @plugin.command("tidy", targets=True)
    async def tidy(call):
        """Delete it."""
        await plugin.propose(call.session, await plans.delete(call.session.cluster, call.target))

    async with drive(plugins=[plugin]) as tui:
        await tui.command("tidy")
        await tui.see("1 change to review")
        assert audited() == []
        await tui.press("Ctrl-G")
        await tui.approve()
        await tui.until(lambda: len(audited()) == 2)
    assert [audited()[-1][key] for key in ("origin", "asker", "outcome")] == ["plugin", "plugin tidy", "done"]


def test_tools_reach_the_model_redacted_and_their_writes_meet_the_gate(install, write_config, korvid, audited):
    tools = '''
@plugin.tool()
async def vault(cluster, path: str):
    """Read the vault."""
    return {"where": f"{cluster.context.name}/{path}", "password": "hunter2hunter2"}

@plugin.tool(writes=True)
async def evict_first(cluster):
    """Delete a pod."""
    pods = await cluster.discovery.resolve("pods")
    first, *_ = await cluster.objects(pods, "shop")
    return await plans.delete(cluster, Ref(pods, "shop", first["metadata"]["name"]))
'''
    install("vault", HEAD.format("vault", ["tools"]) + tools)
    with ScriptedModel(call("vault", path="db"), call("evict_first"), say("over")) as model:
        write_config(model.config() + "plugins: {enabled: [vault]}")
        assert korvid("--demo", "ask", "look").stdout.strip() == "over"
    assert "demo/db" in model.sent and "hunter2" not in model.sent
    assert [entry["outcome"] for entry in audited()] == ["declined"]


def test_a_name_is_checked():
    with pytest.raises(KorvidError, match="cannot be a plugin's name"):
        Plugin("../x", api=1, provides=[])


def test_helm_uses_the_public_api_alone():
    nodes = [
        node
        for path in Path(*korvid.plugins.helm.__path__).glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
    ]
    names = {f"{node.module}.{each.name}" for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names}
    names |= {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    names |= {
        f"korvid.plugins.api.{n.attr}" for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) == "api"
    }
    public = {"korvid.plugins.api", *(f"korvid.plugins.api.{name}" for name in korvid.plugins.api.__all__)}
    assert {name for name in names - public if name.startswith("korvid") and ".helm." not in name} == set()


def test_what_is_not_used_is_not_imported():
    script = """
import sys, trio, korvid.testing, korvid.plugins.loader
korvid.plugins.loader.entry_points = None
async def main():
    async with korvid.testing.drive() as tui:
        print(tui.workspace.warnings, [n for n in sys.modules if n.startswith(("jsonpath", "korvid.plugins.helm."))])
trio.run(main)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[] []"


async def test_the_plugin_in_the_manual_works(install, write_config):
    manual = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
    install("team", re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    write_config("plugins: {enabled: [team]}")
    async with drive("on-call") as tui:
        await tui.see("payments has the pager")
        await tui.command("deploy")
        await tui.see("K park")

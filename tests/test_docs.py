"""The manual's commands run, its settings load, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import attrs
import pytest

from korvid.agent.scope import open_scope
from korvid.app import Options, install_features, open_workspace
from korvid.config.settings import Settings
from korvid.diagnose import incidents
from korvid.diagnose.run import diagnose
from korvid.text.yamls import load_all
from korvid.ui.palette import theme_problems
from tests.harness.driver import driven
from tests.harness.model import ScriptedModel, say

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "bench/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [(page.name, block) for page in PAGES for block in pattern.findall(page.read_text())]


COMMANDS = sorted({line for _, block in blocks("sh") for line in block.splitlines() if line.startswith("korvid")})
KEYS = {*attrs.fields_dict(Settings), "contexts"}
CONFIGS = [pytest.param(block, id=page) for page, block in blocks("yaml") if KEYS & set(load_all(block, page)[0])]


@pytest.mark.parametrize("line", COMMANDS)
def test_each_command_runs_on_the_demo(line, korvid, write_config):
    words = shlex.split(re.split(r" [>|] ", line)[0], comments=True)[1:]
    shorter = ["--seconds", "1", *["--pods", "100"] * ("--live" not in words)] if "--bench" in words else []
    with ScriptedModel(then=say('{"status": "healthy", "summary": "All is well.", "findings": []}')) as model:
        write_config(model.config())
        result = korvid("--demo", *words, *shorter)
    assert result.returncode == (words[:1] in (["diagnose"], ["monitor"])), result.stderr  # the demo has faults
    assert result.stdout or "mcp" in words


@pytest.mark.parametrize("text", CONFIGS)
async def test_each_config_loads_without_a_warning(text, write_config):
    plugins = write_config(text).with_name("plugins")
    plugins.mkdir()
    (plugins / "team.py").write_text(next(block for page, block in blocks("python") if page == "plugins.md"))
    async with open_workspace(Options(demo=True), idle=True) as workspace:
        await install_features(workspace, Options())
        assert workspace.warnings + theme_problems(workspace.config.settings.theme) == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


async def test_the_command_the_rule_and_the_tool_of_the_architecture_page_work(monkeypatch):
    defined = {}
    for page, block in blocks("python"):
        if page == "architecture.md":
            exec(block, defined)
    monkeypatch.setattr(incidents, "RULES", [defined["bare_pods"]])
    async with driven(demo=True) as workspace:
        cluster = workspace.pane.session.cluster
        workspace.commands.add(defined["show_uid"])
        await workspace.bus.call(workspace.parse("uid"))
        assert workspace.message[1] == workspace.view.current().uid
        report = await diagnose(cluster, ["shop"])
        assert (report.findings, report.blind) == ((), False)  # the demo's pods all have owners
        scope = open_scope(cluster, workspace.config, workspace.kubeconfig)
        assert (await defined["server_version"].run(scope, {})).startswith("v1.")

import json
import re
import subprocess

import pytest

from korvid.testing import drive
from tests.harness.cluster import SEARCH_PATH, tool
from tests.harness.kube import deployment

TEMPLATES = """
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData: {word: {{ .Values.db.password }} }
---
apiVersion: v1
kind: ConfigMap
metadata: {name: page}
data: {greeting: {{ .Values.greeting }} }
---
"""


@pytest.fixture
def helm(kube, tmp_path):
    """With the release `shop` at its second revision."""

    def run(*words):
        return subprocess.run([tool("helm"), *map(str, words)], check=True, capture_output=True, text=True).stdout

    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("apiVersion: v2\nname: store\nversion: 1.2.3\nappVersion: '4.5'\n")
    (chart / "values.yaml").write_text("greeting: hello\ndb: {host: postgres, password: hunter2first}\n")
    stuck = deployment("web", nodeSelector={"no": "where"})
    (chart / "templates/all.yaml").write_text(TEMPLATES + json.dumps(stuck, indent=1))
    run("install", "shop", chart)
    run("upgrade", "shop", chart, "--set", "greeting=howdy,db.password=hunter2second")
    return run


async def test_releases_are_read_with_no_helm_program(kube, helm, monkeypatch):
    kube("delete", "secret", "db")
    monkeypatch.setenv("PATH", "")
    async with drive("helm", kubeconfig=kube.kubeconfig, size=(120, 40)) as tui:
        await tui.see(re.compile(r"shop +2 +deployed +store-1.2.3 +4.5 +\d+s +Upgrade complete"))
        assert "helm-rollback" not in tui.workspace.commands
        for keys, shown in [
            (["v"], ["greeting: howdy", "password: '[redacted]'"]),
            (["Esc", "V"], ["host: postgres"]),
            (["Esc", "d"], ["== configmap/page", '- "hello"', '+ "howdy"', "word  changed (masked)"]),
            (["Esc", "h"], [re.compile(r"2 +deployed.*\n shop +1 +superseded")]),
            (["Esc", "Enter"], [re.compile(each) for each in ("page +ok", "web +failed .*ready 0/1", "db +missing")]),
        ]:
            await tui.press(*keys)
            await tui.see(*shown)
            assert "hunter2" not in tui.text
        await tui.press("y")
        await tui.see("greeting: howdy")


async def test_rollback_and_uninstall_go_through_the_gate(kube, helm, monkeypatch):
    monkeypatch.setenv("PATH", SEARCH_PATH)
    async with drive("helm", kubeconfig=kube.kubeconfig, size=(120, 40)) as tui:
        await tui.press("h")
        await tui.see("superseded")
        monkeypatch.setenv("HELM_KUBECONTEXT", "viewer")
        kube("config", "use-context", "viewer")
        await tui.press("j", "r")
        await tui.see("helm rollback shop 1", "changes secret/db, configmap/page")
        await tui.approve()
        await tui.see(re.compile(r"3 +deployed.*Rollback to 1"))
        assert kube("--context", "admin", "get", "cm", "page", "-o", "jsonpath={.data.greeting}") == "hello"
        await tui.press("Esc")
        await tui.see(re.compile(r"shop +3"))
        await tui.press("Ctrl-D")
        await tui.see("helm uninstall shop", "deletes secret/db")
        await tui.approve("shop")
        await tui.see("no releases")
    kube("config", "use-context", "admin")
    assert helm("list", "-q", "--kube-context", "admin") == ""


async def test_read_only_mode_refuses_and_a_viewer_is_told_why(kube, helm, monkeypatch):
    monkeypatch.setenv("PATH", SEARCH_PATH)
    async with drive("helm", kubeconfig=kube.kubeconfig, readonly=True) as tui:
        await tui.press("Ctrl-D")
        await tui.see("uninstall shop: context admin is read-only")
    async with drive("helm", kubeconfig=kube.kubeconfig, context="viewer") as tui:
        await tui.see("secrets", "Ctrl-R retries")
    assert helm("list", "-q").strip() == "shop"

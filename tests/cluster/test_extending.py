"""Hosts, views and plugin programs on the real cluster."""

import contextlib
import json
import re
import subprocess
import sys
import termios
from pathlib import Path

import pytest
import trio

import korvid
from korvid.testing import drive
from tests.harness.cluster import SEARCH_PATH
from tests.harness.kube import deployment, eventually, pod
from tests.harness.terminal import ENTER, Terminal

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def test_the_rollout_waiter(kube):
    broken = {"name": "main", "image": "127.0.0.1:1/absent"}
    kube.apply(deployment("web", replicas=2), deployment("stuck", containers=[broken]))
    eventually(lambda: "ImagePull" in kube("get", "pods"))
    wait = [sys.executable, EXAMPLES / "wait_for_rollout.py"]
    assert "2 of 2 updated, 2 available" in subprocess.check_output([*wait, "web"], text=True)
    stuck = subprocess.run([*wait, "stuck", "1"], capture_output=True, text=True)
    assert (stuck.returncode, stuck.stderr) == (1, "")
    assert "absent" in stuck.stdout


def test_the_host_that_opens_on_a_failing_pod(kube):
    kube.apply(pod("fine"), pod("crashing", "exit 1", restartPolicy="Never"))
    with contextlib.closing(Terminal([sys.executable, EXAMPLES / "open_on_failure.py"])) as host:
        host.see("crashing is failing", "Error")
        assert "fine" not in host.text
        host.type("y")
        host.see("apiVersion")
        host.type(":q", ENTER)
        assert host.wait_exit() == 0
        host.see("crashing failed, and you ran: yaml, prompt")
        assert termios.tcgetattr(host.device) == host.initial_modes


def test_the_host_with_its_own_pane(kube):
    kube.apply(pod("one"), pod("two"))
    with contextlib.closing(Terminal([sys.executable, EXAMPLES / "own_pane.py"])) as host:
        host.see(re.compile(r"busybox:1 +2"))
        host.type(":q", ENTER)
        assert host.wait_exit() == 0


async def test_a_host_watches_its_own_changes(kube):
    async def approve(proposal):
        return True

    async def following():
        event = await anext(events)
        return event.type, event.object.get("data")

    kube.apply(config_map("a", n="1"))
    async with korvid.open_cluster(approver=approve) as cluster, cluster.watch("cm", "a") as events:
        assert [await following(), await following()] == [("added", {"n": "1"}), ("synced", None)]
        assert (await cluster.patch("cm", "a", {"data": {"n": "2"}})).ok
        assert await following() == ("modified", {"n": "2"})
        assert (await cluster.delete("cm", "a")).ok
        assert (await following())[0] == "deleted"
        assert (await cluster.apply(json.dumps(config_map("a", n="3")))).ok
        assert await following() == ("added", {"n": "3"})
    assert kube.get("cm", "a")["data"] == {"n": "3"}


async def test_a_host_reads_logs_scales_and_is_told_what_is_forbidden(kube):
    async def approve(proposal):
        return "scale" in proposal.change.title

    kube.apply(pod("talker", "echo one; echo two; exec sleep 999"), deployment("web", replicas=0))
    kube.wait_ready("pod/talker")
    async with korvid.open_cluster("tenant", approver=approve) as cluster:
        async with cluster.logs("pods", "talker", follow=False) as lines:
            assert [line.text async for line in lines if not line.note] == ["one", "two"]
        assert (await cluster.restart("deploy", "web")).status == "declined"
        assert (await cluster.scale("deploy", "web", 1)).ok
        with pytest.raises(korvid.Forbidden):
            async with cluster.watch("pods", namespace="all") as events:
                await anext(events)
    assert kube.get("deploy", "web")["spec"]["replicas"] == 1


PATHS = [
    r".metadata.labels.example\.com/team",
    r".metadata.annotations.example\.com/owner-name",
    ".spec.containers[*].image",
    ".spec.containers[0].command[-1:]",
    '.spec.tolerations[?(@.key=="node.kubernetes.io/not-ready")].effect',
    "..imagePullPolicy",
    "spec.terminationGracePeriodSeconds",
    ".spec.absent.field",
]


def test_jsonpath_columns_are_kubectls(kube, write_config, korvid):
    first = pod("a", "true", {"example.com/team": "red"}, schedulerName="none")
    first["metadata"]["annotations"] = {"example.com/owner-name": "pay"}
    kube.apply(first, pod("b", "false", schedulerName="none"))
    columns = ["NAME:.metadata.name", *(f"C{place}:{path}" for place, path in enumerate(PATHS))]
    write_config(json.dumps({"views": {"po": {"columns": ["NAME", *columns[1:]]}}}))
    assert korvid().stdout.split() == kube("get", "pods", "-o", f"custom-columns={','.join(columns)}").split()


async def test_a_view_stays_sorted_on_a_live_column_and_shows_no_secret(kube, home):
    kube.apply(config_map("a", n="9"), config_map("b", n="10"))
    kube("create", "secret", "generic", "db", "--from-literal=word=hunter2")
    views = {
        "v1/configmaps": {"columns": ["NAME"]},
        "v1/configmaps@^test-": {"columns": ["NAME", "N:.data.n|N", "DATA|W", "NOPE"], "sortColumn": "N:asc"},
        "secrets": {"columns": ["WORD:.data.word"]},
    }
    (home / ".config/k9s").mkdir(parents=True)
    (home / ".config/k9s/views.yaml").write_text(json.dumps({"views": views}))
    async with drive("cm", kubeconfig=kube.kubeconfig) as tui:
        await tui.see(re.compile(r"a +9\n b +10\n"), "no column NOPE")
        assert "DATA" not in tui.text
        kube.apply(config_map("a", n="11"))
        await tui.see(re.compile(r"b +10\n a +11\n"))
        await tui.command("secrets")
        await tui.see(re.compile(r"db +\[redacted\]"))


async def test_a_program_stays_on_our_context_and_identity_with_no_key_on_disk(
    kube, write_config, monkeypatch, tmp_path
):
    monkeypatch.setenv("PATH", SEARCH_PATH)
    who = "kubectl auth whoami -o jsonpath={.status.userInfo.username}"
    script = f"echo $({who}) $({who} --context $CONTEXT --kubeconfig $KUBECONFIG) $(readlink $KUBECONFIG)"
    entry = {"scopes": "all", "command": "sh", "args": ["-c", script], "background": True, "show_output": True}
    write_config(json.dumps({"plugins": {"programs": {"who": entry}}}))
    for options, name in [({"as_user": "alice"}, "alice"), ({"context": "tenant"}, f"{kube.namespace}:tenant")]:
        kube("config", "use-context", "admin")
        async with drive(kubeconfig=kube.kubeconfig, size=(200, 30), **options) as tui:
            kube("config", "use-context", "viewer")
            await tui.command("run who")
            await tui.see(re.compile(rf"{name} \S*{name} /dev/shm/.*deleted"))


async def test_a_cell_never_becomes_shell_syntax(kube, write_config, tmp_path):
    kube.apply(config_map("a", note=f"'\"$(touch {tmp_path}/ran)"))
    common = {"scopes": "cm", "command": "bash", "background": True, "show_output": True}
    programs = {
        "plain": common | {"args": ["-c", "echo '$COL-NOTE'"]},
        "safe": common | {"args": ["-c", 'echo "said $KORVID_VAR_COL_NOTE"']},
    }
    write_config(json.dumps({"views": {"cm": {"columns": ["NOTE:.data.note"]}}, "plugins": {"programs": programs}}))
    async with drive("cm /^a$", kubeconfig=kube.kubeconfig, size=(200, 30)) as tui:
        await tui.command("run plain")
        await tui.see("not run: $COL-NOTE")
        await tui.command("run safe")
        await tui.see("said '\"$(touch")
    assert not await trio.Path(tmp_path / "ran").exists()

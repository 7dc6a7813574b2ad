import re
import signal
import termios

import pytest

import korvid as embedded
from korvid.config.settings import load_config
from korvid.testing import drive
from tests.harness.terminal import ENTER, ctrl

CONTEXT = ".local/share/k9s/clusters/demo/demo"


def program(script, key="Shift-B", **more):
    entry = {"shortCut": key, "description": "mine", "scopes": ["po"], "command": "sh", "args": ["-c", script]}
    return entry | {"background": True, "overwriteOutput": True} | more


async def test_aliases_and_hotkeys_work_and_config_yaml_wins(k9s, write_config):
    k9s("aliases.yaml", "aliases:\n  dep: apps/v1/deployments\n  work: dep all\n  mine: v1/services\n")
    k9s(f"{CONTEXT}/hotkeys.yaml", {"hotKeys": {"one": {"shortCut": "Shift-1", "command": "svc $NAMESPACE"}}})
    write_config("aliases: {mine: nodes}\nhotkeys: {two: {key: F2, command: work, description: All my work}}")
    async with drive() as tui:
        await tui.press("!")
        await tui.see("services(shop)")
        await tui.press("F2")
        await tui.see("deployments(all)")
        await tui.command("mine")
        await tui.until(lambda: tui.workspace.view.title == "nodes")
        await tui.press("?", "/", *"my work")
        await tui.see(re.compile(r"F2.*All my work"))


async def test_plugins_come_in_three_layouts_and_old_spellings(k9s):
    k9s("plugin.yml", b"\xef\xbb\xbfplugin:\r\n  a: " + str(program("echo first $NAME", "Ctrl-L")).encode() + b"\r\n")
    k9s("plugins/more/map.yaml", {"b": program("echo second $RESOURCE_NAME $COL-READY", "b")})
    k9s(".local/share/k9s/plugins/c.yaml", program("echo third $CONTEXT $NAMESPACE", pipes=["tr a-z A-Z", "cat"]))
    async with drive() as tui:
        for key, said in [
            ("Ctrl-L", f"first {tui.workspace.view.row.name}"),
            ("b", "second pods "),
            ("B", "DEMO SHOP"),
        ]:
            await tui.press(key)
            await tui.see(said)
        await tui.command("svc")
        await tui.see("services(shop)")
        await tui.command("run b")
        await tui.see("b is for po")


async def test_a_run_is_audited_and_a_container_is_named_as_in_k9s(k9s, audited):
    k9s("plugins.yaml", {"plugins": {"who": program("echo $POD has $NAME", scopes=["containers"])}})
    async with drive() as tui:
        pod = tui.workspace.view.row.name
        await tui.press("Enter")
        row = await tui.until(lambda: tui.workspace.view.row)
        await tui.press("B")
        await tui.see(f"{pod} has {row.name}")
    [entry] = audited()
    assert (entry["asker"], entry["command"]) == ("plugin who", f"sh -c 'echo {pod} has {row.name}'")


async def test_inputs_are_checked_and_then_confirmed(k9s, tmp_path, audited):
    inputs = [{"name": "note", "required": True}, {"name": "n", "type": "number", "default": 3}]
    k9s("plugins.yaml", {"note": program(f"echo '$INPUT_NOTE' $INPUT_N > {tmp_path}/out", inputs=inputs)})
    async with drive() as tui:
        await tui.press("B", "Enter")
        await tui.see("note is required")
        await tui.type("it's $(here)")
        await tui.press("Enter")
        await tui.see("KORVID_VAR_INPUT_NOTE=")
        assert not (tmp_path / "out").exists()
        await tui.approve()
        await tui.see("note: done")
    assert (tmp_path / "out").read_text() == "it's $(here) 3\n"
    assert audited()[-1]["outcome"] == "done"


async def test_a_built_in_key_is_taken_only_with_override(k9s):
    entries = {"a": program("echo A RAN", "y"), "b": program("echo B RAN", "d", override=True)}
    k9s("plugins.yaml", entries | {"c": program("echo C RAN", "Shift-D")})
    async with drive() as tui:
        await tui.press("d")
        await tui.see("B RAN")
        await tui.press("D")
        await tui.see("C RAN")
        await tui.press("y")
        await tui.see("apiVersion")
        await tui.command("plugins")
        await tui.see(re.compile(r"a +plugin +partly +y is yaml's"))


async def test_a_background_program_reports_failure_and_can_be_stopped(k9s):
    k9s("plugins.yaml", {"bad": program("echo no such thing >&2; exit 3"), "slow": program("sleep 600", "b")})
    async with drive() as tui:
        await tui.press("B")
        await tui.see("exit code 3: no such thing")
        await tui.press("b")
        await tui.see("running slow")
        await tui.command("stop-plugins")
        await tui.see("slow was stopped")


async def test_read_only_mode_refuses_only_what_is_dangerous(k9s, tmp_path):
    k9s(f"{CONTEXT}/config.yaml", "k9s:\n  readOnly: true\n")
    k9s("plugins.yaml", {"safe": program("echo looked"), "risky": program(f"touch {tmp_path}/x", "b", dangerous=True)})
    async with drive() as tui:
        await tui.press("b", "B")
        await tui.see("looked")
        await tui.command("run risky")
        await tui.see("context demo is read-only")
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize(
    ("general", "own", "readonly"),
    [
        (None, "k9s: {readOnly: true}", True),
        ("k9s: {readOnly: true}", None, True),
        ("k9s: {readOnly: true}", "k9s: {cluster: x}", True),
        ("k9s: {readOnly: true}", "k9s: {readOnly: false}", False),
        ("k9s: {readOnly: false}", None, False),
        (None, "k9s:\n\treadOnly: false", True),
        ("k9s: {readOnly: ture}", None, True),
        (None, "k9s:\nreadonly: Yes", True),
    ],
)
def test_a_read_only_mark_holds_even_in_a_file_that_cannot_be_read(k9s, write_config, general, own, readonly):
    for name, text in {"config.yaml": general, ".local/share/k9s/clusters/c/arn-aws-x-y/config.yaml": own}.items():
        if text:
            k9s(name, text)
    assert load_config().for_context("arn:aws:x/y").readonly is readonly
    write_config("plugins: {k9s: false}")
    assert not load_config().for_context("arn:aws:x/y").readonly


async def test_the_mark_holds_for_a_host_too(k9s):
    async def yes(proposal):
        return True

    k9s("config.yaml", "k9s: {readOnly: true}")
    async with embedded.open_cluster(demo=True, approver=yes) as cluster:
        [pod, *_] = await cluster.list("pods")
        assert "read-only" in (await cluster.delete("pods", pod["metadata"]["name"])).message


def test_doctor_lists_what_was_taken_and_what_was_not(k9s, korvid):
    files = [
        k9s("plugins.yaml", {"good": program("true"), "typo": program("true", dangerus=True)}),
        k9s("hotkeys.yaml", "hotKeys: [\n"),
        k9s("views.yaml", {"views": {"v1/pods": {"columns": ["NAME", "X:.a | keys | length"]}}}),
        k9s("skins/dark.yaml", "k9s: {}"),
    ]
    before = [path.read_bytes() for path in files]
    result = korvid("--demo", "doctor")
    assert result.returncode == 1
    for said in ["good: on", "did you mean 'dangerous'", "hotkeys.yaml, line", "jq is not supported", "set `theme`"]:
        assert said in result.stdout
    assert [path.read_bytes() for path in files] == before


@pytest.fixture
def paging(k9s, tui):
    script = "stty -echo -icanon; echo paging $NAME; exec sleep 600"
    k9s(
        "plugins.yaml",
        {"page": program(script, background=False), "bad": program("echo oh; false", "b", background=False)},
    )
    terminal = tui("--demo")
    terminal.see("Running")
    return terminal


def test_ctrl_c_ends_the_pager_and_not_korvid(paging):
    paging.type("B")
    paging.see("paging ")
    paging.type(ctrl("c"))
    paging.see("page: done", "Running")
    paging.type("b")
    paging.see("oh", "exit code 1; press Enter")
    paging.type(ENTER)
    paging.see("Running")
    paging.type(":q", ENTER)
    assert paging.wait_exit() == 0
    assert termios.tcgetattr(paging.device) == paging.initial_modes


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_a_program_restores_the_terminal(paging, number):
    paging.type("B")
    paging.see("paging ")
    paging.process.send_signal(number)
    assert paging.wait_exit() == 128 + number
    assert termios.tcgetattr(paging.device) == paging.initial_modes

"""Changes as the user makes them: by keys, forms and an editor."""

import base64
import json
import re
import signal
from pathlib import Path

import pytest

from korvid.errors import KorvidError
from korvid.files import state_dir
from korvid.text.lines import plain
from korvid.workspace.dialogs import Form
from tests.harness.changing import Editing, answer, audit_lines, config_map, finished, replacing_editor, shown
from tests.harness.driver import driven, press, until
from tests.harness.kube import deployment, eventually
from tests.harness.terminal import ENTER, ctrl

AWKWARD = {"zip": "007", "on": "on", "day": "2024-01-02", "text": "a \n#: b\n\n", "time": "22:30", "e": "1e3", "no": ""}


def swap(old, new):
    return lambda text: text.replace(old, new)


async def test_an_edit_is_reopened_until_it_is_right_and_leaves_the_rest_exact(kube):
    kube.apply(config_map("c", a="old", **AWKWARD))
    async with driven(view="cm /^c$") as workspace:
        workspace.terminal = editor = Editing(
            swap("a: old", "a: [new"),
            lambda text: text.replace("[new", "new").replace("name: c", "name: d"),
            swap("name: d", "name: c\n  lables: {x: z}"),
            lambda text: "\ufeff" + text.replace("lables:", "labels:").replace("\n", "\r\n"),
        )
        await press(workspace, "e")
        assert 'data.a\n  - "old"\n  + "new"' in await answer(workspace)
        await finished(workspace)
    assert not re.search("managedFields|resourceVersion|uid", editor.texts[0])
    assert "NOT APPLIED" in editor.texts[1] and "a: [new" in editor.texts[1]
    assert "metadata.name must stay 'c'" in editor.texts[2]
    assert 'unknown field "metadata.lables"' in editor.texts[3]
    assert kube.get("cm/c")["data"] == AWKWARD | {"a": "new"}


async def test_a_conflict_reopens_the_text_and_leaving_keeps_it(kube):
    kube.apply(config_map("c", a="old", b="old"))

    def race(text):
        kube("patch", "cm/c", "-p", '{"data": {"a": "theirs", "b": "theirs"}}')
        return text.replace("a: old", "a: mine")

    async with driven(view="cm /^c$") as workspace:
        workspace.terminal = editor = Editing(race, lambda _: None, lambda text: text)
        await press(workspace, "e")
        message = await finished(workspace)
        assert 'data.a is now "theirs"' in editor.texts[1]
        assert "a: mine" in Path(message.split()[-1]).read_text()
        assert kube.get("cm/c")["data"]["a"] == "theirs"
        workspace.send("reopen")
        assert '- "theirs"\n  + "mine"' in await answer(workspace)
        await finished(workspace)
    assert kube.get("cm/c")["data"] == {"a": "mine", "b": "theirs"}


async def test_a_secret_is_edited_as_text_and_the_rest_stays_byte_for_byte(kube):
    values = {"a": b"ab]c[12de", "b": b"\xff\x00", "c": b"007", "d": b"x\n", "e": b"before"}
    data = {key: base64.b64encode(value).decode() for key, value in values.items()}
    kube.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": data})
    async with driven(view="secrets") as workspace:
        workspace.terminal = editor = Editing(swap("e: before", "e: 0042"), lambda text: text)
        await press(workspace, "e")
        assert not re.search("0042|before|MDA0Mg", await answer(workspace, "n"))
        await finished(workspace)
        assert not (state_dir() / "edits").exists()
        workspace.send("reopen")
        await answer(workspace)
        await finished(workspace)
        await press(workspace, "x")
        await until(lambda: workspace.view.title == "values of secret/s")
        assert {"ab]c[12de", "/wA=", "0042"} <= {plain(line) for line in workspace.view.lines(80, 40)}
        with pytest.raises(KorvidError):
            workspace.view.export()
    assert kube.get("secret/s")["data"] == data | {"e": "MDA0Mg=="}
    assert editor.modes == [0o600] * 2 and not any(Path(path).parent.exists() for path in editor.paths)
    assert [line["outcome"] for line in audit_lines()] == ["allowed", "declined", "sending", "done", "allowed"]


async def test_marks_follow_their_objects_and_undo_brings_them_back(kube):
    kube.apply(*(config_map(f"x{name}", a="1") for name in "abcd"))
    async with driven(view="cm /^x") as workspace:
        await press(workspace, "j", " ", "j", " ")
        kube("delete", "cm/xa")
        await until(lambda: len(workspace.view.index) == 3)
        await press(workspace, "ctrl d")
        await answer(workspace, "e")
        await until(lambda: isinstance(workspace.dialog, Form))
        await press(workspace, "5", "enter")
        assert re.findall(r"delete configmap/(\w+) --grace-period=5", await answer(workspace)) == ["xb", "xc"]
        assert await finished(workspace) == "delete 2 objects: all 2 gone"
        assert re.findall(r"/(x\w)", kube("get", "cm", "-o", "name")) == ["xd"]
        workspace.send("undo")
        await answer(workspace)
        await finished(workspace)
        assert re.findall(r"/(x\w)", kube("get", "cm", "-o", "name")) == ["xb", "xc", "xd"]
        workspace.send("undo")
        await until(lambda: "no change to undo" in workspace.message[1])


async def test_image_form_history_and_apply(kube, tmp_path):
    (tmp_path / "my web.json").write_text(json.dumps(deployment("web", replicas=0)))
    async with driven(view="deploy") as workspace:
        workspace.send_line(f"apply {tmp_path}/my web.json")
        await answer(workspace)
        assert await finished(workspace) == "apply deployment/web: 0/0 ready"
        await until(workspace.view.current)
        await press(workspace, "i")
        await until(lambda: isinstance(workspace.dialog, Form))
        await press(workspace, "backspace", "2", "enter")
        assert "set image deployment.apps/web main=busybox:2" in await answer(workspace)
        await finished(workspace)
        await press(workspace, "h")
        await until(lambda: len(workspace.view.index) == 2)
        assert workspace.view.export()[1].split()[:3] == ["2", "current", "busybox:2"]
        await press(workspace, "j", "enter")
        assert "--to-revision=1" in await answer(workspace)
        await finished(workspace)
    assert kube.get("deploy/web")["spec"]["template"]["spec"]["containers"][0]["image"] == "busybox:1"


async def test_a_long_diff_names_its_fields_and_scrolls_to_its_last_line(kube):
    kube.apply(config_map("c", a="".join(f"old {number}\n" for number in range(99)), z="old"))
    async with driven(view="cm /^c$") as workspace:
        workspace.terminal = Editing(swap("old", "new"))
        await press(workspace, "e")
        await shown(workspace)

        def page():
            return "\n".join(map(plain, workspace.dialog.lines(76, 19)))

        assert "data.a, data.z" in page() and "more below" in page()
        await press(workspace, "G")
        assert "more below" not in page() and '+ "new"' in page()


async def test_a_missing_right_shows_in_the_dialog(kube):
    kube.apply(config_map("c"))
    async with driven(view="cm", context="viewer") as workspace:
        await press(workspace, "ctrl d")
        text = await shown(workspace)
        assert "missing permission: delete configmaps" in text and "approve" not in text


def approve(screen):
    def press_alone():
        screen.pump(0.45)
        if "y approve" in screen.text:
            screen.type("y")
            screen.pump(0.6)
        return "Approve:" not in screen.text

    screen.until(press_alone)


def test_on_a_vt100_with_a_real_editor(kube, tui, tmp_path):
    kube.apply(deployment("web"))
    editor = replacing_editor(tmp_path, "replicas: 2", "replicas: 0")
    screen = tui("deploy", size=(80, 24), env={"TERM": "vt100", "KUBE_EDITOR": editor, "EDITOR": "false"})
    screen.see("web", "live")
    screen.type("s", "2", ENTER, "y")
    screen.see("Approve: scale deployment/web to 2", "asked by you", "--replicas=2", "- 1", "+ 2")
    screen.pump(0.5)
    screen.type("yyy\r")
    screen.see("only the y key approves")
    assert kube.get("deploy/web")["spec"]["replicas"] == 1
    approve(screen)
    screen.see("2/2 ready")
    screen.type("e")
    screen.see("Approve: edit deployment/web", "- 2", "+ 0")
    approve(screen)
    screen.see("0/0 ready")
    screen.type(ctrl("d"))
    screen.see("Approve: delete deployment/web", "its ReplicaSets and pods are deleted too")
    approve(screen)
    eventually(lambda: not kube.get("deploy")["items"])


def test_a_hang_up_in_the_editor_keeps_what_was_saved_and_removes_the_file(kube, tui, tmp_path):
    kube.apply(config_map("c", a="old"))
    (tmp_path / "temporary").mkdir()
    editor = "sh -c 'echo \"# mine\" >> $0; echo saved; exec sleep 60'"
    screen = tui("cm /^c$", env={"EDITOR": editor, "TMPDIR": tmp_path / "temporary"})
    screen.see(re.compile(r"\n c +1 "), "live")
    screen.type("e")
    screen.see("saved")
    screen.process.send_signal(signal.SIGHUP)
    screen.wait_exit()
    assert ["# mine" in path.read_text() for path in (state_dir() / "edits").iterdir()] == [True]
    assert not list((tmp_path / "temporary").iterdir())

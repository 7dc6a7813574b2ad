import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.errors import KorvidError
from korvid.nursery.commands import CommandTable, command
from korvid.workspace.keymap import Keymap, key_label, key_name
from tests.harness.panes import desk

PODS = ("pods", "resources", "object", "table")


def keymap(remapped, **more):
    def handler(call, column: str = ""):
        """Help."""

    table = CommandTable()
    defaults = {
        "down": (["j"], []),
        "shell": (["s"], ["pods"]),
        "scale": (["s"], ["scalable"]),
        "cordon": (["u"], ["nodes"]),
        "wrap": (["w"], ["text"]),
        "sort": ({"N": "name", "A": "age"}, ["table"]),
    }
    for name, (keys, on) in (defaults | more).items():
        table.add(command(name, keys=keys, on=on)(handler))
    return Keymap(table, remapped)


def test_a_remapped_command_leaves_its_old_key():
    keys = keymap({"shell": ("Ctrl-T", "F2")})
    assert [keys.lookup(key, PODS).line for key in ("ctrl t", "f2")] == ["shell", "shell"]
    assert keys.lookup("s", PODS) is None
    assert keys.problems == []


@pytest.mark.parametrize("line", ["sort name", "sort  column=name", ":sort name"])
def test_one_set_of_arguments_is_remapped_alone(line):
    keys = keymap({line: ("B",)})
    assert keys.lookup("N", PODS) is None
    assert keys.lookup("B", PODS).spec.name == keys.lookup("A", PODS).spec.name == "sort"


def test_no_keys_unbinds():
    assert keymap({"down": ()}).lookup("j", PODS) is None


@pytest.mark.parametrize(
    ("remapped", "report"),
    [
        ({"shell": ("j",)}, "j is bound to both shell and down; shell wins"),
        ({"down": ("u",)}, "u is bound to both down and cordon; down wins"),
        ({"scale": ("N",)}, "N is bound to both scale and sort name; scale wins"),
        ({"sort age": ("N",)}, "N is bound to both sort age and sort name; sort age wins"),
        ({"down": ("x",), "shell": ("x",)}, "x is bound to both down and shell; the more specific wins"),
    ],
)
def test_a_clash_is_reported(remapped, report):
    assert keymap(remapped).problems == [f"keybindings: {report}"]


@pytest.mark.parametrize("remapped", [{"shell": ("u",)}, {"wrap": ("N",)}, {"down": ("u",), "cordon": ("j",)}])
def test_keys_that_never_meet_do_not_clash(remapped):
    assert keymap(remapped).problems == []


def test_two_defaults_for_one_view_clash():
    assert "s is bound to both shell and attach" in keymap({}, attach=(["s"], ["pods"])).problems[0]


@pytest.mark.parametrize(
    ("remapped", "report"),
    [
        ({"shel": ("x",)}, "did you mean 'shell'"),
        ({"shell": ("Entr",)}, "did you mean 'enter'"),
        ({"shell": ("Ctrl-I",)}, "as tab"),
        ({"shell": ("Shift-1",)}, "do not send"),
        ({"shell": ("Ctrl-Enter",)}, "do not send"),
    ],
)
def test_a_mistake_is_reported_and_leaves_the_default(remapped, report):
    keys = keymap(remapped)
    assert report in keys.problems[0]
    assert keys.lookup("s", PODS).line == "shell"


@given(st.text() | st.from_regex(r"(ctrl|Shift|alt)[-+ ].{0,6}", fullmatch=True))
def test_any_text_is_a_key_or_an_error(text):
    with contextlib.suppress(KorvidError):
        assert key_label(key_name(text))


async def test_config_remaps_keys_and_help_follows(write_config):
    write_config("keybindings: {split: Ctrl-V, help: F1, zoom: j}")
    async with desk(demo=True, size=(120, 200)) as ui:
        await ui.see("j is bound to both zoom and down; zoom wins", "F1 help")
        await ui.press("|", "ctrl v")
        assert len(ui.panes) == 2
        await ui.press("f1")
        assert "Ctrl-V" in ui.line("Open a pane to the right")

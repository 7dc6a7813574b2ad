import contextlib
import os
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from korvid.errors import KorvidError
from korvid.plugins.jsonpaths import Path
from korvid.plugins.setup import Hotkey, Program, Section, ViewSettings, split_column
from korvid.plugins.variables import Value, command_line, environment

PIECES = ["'", '"', "`", "$(", ")", ";", "&", "|", "\n", " ", "\\", "*", "#", "$X", ">", "echo x", "a", "-", "=", "é"]
VALUES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join) | st.from_regex(
    r"[\w.:/@%+=,-]{1,8}", fullmatch=True
)
# Each prints the value between brackets, if it stays text.
PLAIN = [
    "printf %s [$V]",
    "printf %s '[$V]'",
    'printf %s "[$V]"',
    '# it\'s a comment\nprintf %s "[${V}]" | cat',
    "printf %s \"$(printf %s '[$V]')\"",
    'printf %s "$(printf %s "[$V]")"',
    "x=\"it's\"; y=\\'; printf %s '['\"$V\"']'",
]
EVALUATING = ["eval \"printf %s '[$V]'\"", "sh -c 'printf %s \"[$V]\"'", "cat <<E | tr -d '\\n'\n[$V]\nE"]


def run(argv, variables, folder):
    return subprocess.run(argv, env=os.environ | environment(variables), cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("shell", ["bash", "sh"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(text=VALUES, script=st.sampled_from(PLAIN + EVALUATING))
def test_a_value_of_the_cluster_stays_text_or_is_refused(shell, tmp_path, text, script):
    variables = {"V": Value(text)}
    try:
        argv = command_line(shell, ["-c", script], variables)
    except KorvidError as error:
        assert "KORVID_VAR_V" in str(error)
        argv = command_line(shell, ["-c", 'printf %s "[$KORVID_VAR_V]"'], variables)
    result = run(argv, variables, tmp_path)
    assert (result.stdout, result.stderr) == (f"[{text}]", "")


@pytest.mark.parametrize("shell", ["bash", "sh", "zsh"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=120)
@given(text=VALUES, script=st.sampled_from(PLAIN[1:]) | st.just("printf %s '['$V']'"))
def test_what_the_user_typed_reaches_a_script_whole(shell, tmp_path, text, script):
    variables = {"V": Value(text, own=True)}
    result = run(command_line(shell, ["-c", script], variables), variables, tmp_path)
    assert (result.stdout, result.stderr) == (f"[{text}]", "")


@pytest.mark.parametrize(
    ("program", "arguments", "piped"),
    [
        ("watch", ["echo", "$V"], False),
        ("env", ["bash", "-c", "echo $V"], False),
        ("kubectl", ["exec", "web", "--", "sh", "-c", "echo $V"], False),
        ("kubectl", ["node-shell", "n", "sh", "-c", "echo $V"], False),
        ("kubectl", ["patch", "-p", '{"a": "$V"}'], False),
        ("echo", ["$V"], True),
        ("bash", ["-c", 'eval "$1"', "-", "$V"], False),
    ],
)
def test_whatever_might_hand_a_value_to_a_shell_is_refused(program, arguments, piped):
    with pytest.raises(KorvidError, match="could be read as syntax"):
        command_line(program, arguments, {"V": Value("a; b")}, piped=piped)


def test_kubectl_takes_any_text_but_a_flag():
    assert command_line("kubectl", ["get", "$NAME"], {"NAME": Value("a b")}) == ["kubectl", "get", "a b"]
    with pytest.raises(KorvidError):
        command_line("kubectl", ["delete", "role", "$NAME"], {"NAME": Value("--all")})


def test_names_are_read_as_k9s_reads_them():
    texts = {"NAME": "web", "COL-%CPU/L": "7", "COL-REVISION": "3", "INPUT_DRY": "true"}
    variables = {name: Value(text) for name, text in texts.items()}
    written = "$name ${NAME}-x $NAME-x $HOME ${COL-%CPU/L} $!INPUT_DRY $(($COL-REVISION-1))"
    assert command_line("x", [written], variables)[1] == "web web-x $NAME-x $HOME 7 false $((3-1))"
    with pytest.raises(KorvidError, match=r"no column for \$COL-REVISON; did you mean"):
        command_line("x", ["$COL-REVISON"], variables)
    with pytest.raises(KorvidError, match="nothing is selected"):
        command_line("x", ["$NAME"], {"NAME": None})


FIELDS = st.sampled_from(
    ["command", "shortCut", "scopes", "args", "pipes", "inputs", "name", "sort", "columns", "confirm"]
)
YAML = st.recursive(
    st.none() | st.text("aS-1' :", max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=4),
    max_leaves=8,
)


@given(entry=YAML, kind=st.sampled_from([str, Hotkey, Program, ViewSettings]))
def test_an_entry_is_taken_or_named_as_a_problem(entry, kind):
    section = Section("entry", kind)
    section.add("file", {"one": entry})
    assert [*section.entries, *(name for _, name, _ in section.problems)] == ["one"] * (entry is not None)


@given(st.text(alphabet="$V{}!-'\"\\`()#<\n .[]*?@=a1|:,"), st.text(max_size=5))
def test_the_parsers_raise_only_their_own_error(written, text):
    for parse in (
        lambda: command_line("sh", ["-c", written], {"V": Value(text, own=True)}),
        lambda: Path(written).text({"a": [{"a": 1}, "V"]}),
        lambda: split_column(written),
    ):
        with contextlib.suppress(KorvidError):
            parse()

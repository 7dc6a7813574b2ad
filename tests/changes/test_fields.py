import base64
import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.changes.change import ChangeError
from korvid.changes.diff import diff_lines
from korvid.changes.fields import merge
from korvid.changes.manifests import read_objects
from korvid.changes.secrets import decoded, encoded
from korvid.text.lines import plain
from korvid.text.yamls import dump, load_all


def diff(before, after):
    return [plain(line) for line in diff_lines(before, after)]


def env(**values):
    return {"env": [{"name": name, "value": value} for name, value in values.items()]}


def test_a_diff_names_fields_and_tells_types_and_order_apart():
    assert diff(env(A="1", B="2"), env(A="1", B=2)) == ["env[B].value", '  - "2"', "  + 2"]
    assert diff({"a.b/c": 1}, {"a.b/c": True}) == ["[a.b/c]", "  - 1", "  + true"]
    assert diff(env(A="1", B="2"), env(B="2", A="1"))[0] == "env (order)"


def test_a_long_text_shows_only_what_changed():
    old = [f"line {number}" for number in range(50_000)]
    new = ["first", *old[:30_000], *old[30_001:-1], "last"]
    changed = [line for line in diff({"a": "\n".join(old)}, {"a": "\n".join(new)}) if line[2:3] in ("+", "-")]
    assert changed == ["  + first", "  - line 30000", "  - line 49999", "  + last"]
    one_line = diff({"a": "x" * 9000 + "1" + "y" * 9000}, {"a": "x" * 9000 + "2" + "y" * 9000})
    assert one_line[1:] == [f"  {mark} …{'x' * 30}{digit}{'y' * 30}…" for mark, digit in ("-1", "+2")]


@given(st.lists(st.sampled_from("abc"), min_size=2), st.lists(st.sampled_from("abc"), min_size=2))
def test_a_text_diff_accounts_for_every_line(old, new):
    lines = diff({"a": "\n".join(old)}, {"a": "\n".join(new)})
    assert bool(lines) == (old != new)
    for letter in "abc":
        assert old.count(letter) - lines.count(f"  - {letter}") + lines.count(f"  + {letter}") == new.count(letter)


@pytest.mark.parametrize(
    ("base", "mine", "theirs", "merged", "conflicts"),
    [
        (env(A="1"), env(A="1", B="2"), env(A="3", C="4"), env(A="3", B="2", C="4"), []),
        (env(A="1"), env(A="2"), env(A="3"), env(A="2"), ["env[A].value"]),
        (env(A="1", B="1"), env(B="1"), env(A="2", B="1"), env(B="1"), ["env[A]"]),
        (env(A="1", B="1"), env(A="2", B="1"), env(B="1"), env(B="1", A="2"), ["env[A]"]),
        ({"args": ["a"]}, {"args": ["b"]}, {"args": ["a", "c"]}, {"args": ["b"]}, ["args"]),
        ({}, {"labels": {"a": "1"}}, {"labels": {"b": "2"}}, {"labels": {"a": "1", "b": "2"}}, []),
        ({"labels": {"a": "1"}}, {}, {"labels": {"a": "1", "b": "2"}}, {"labels": {"b": "2"}}, []),
    ],
)
def test_merging(base, mine, theirs, merged, conflicts):
    found = {}
    assert (merge(base, mine, theirs, found), list(found)) == (merged, conflicts)


@given(st.binary() | st.text().map(str.encode) | st.text(" \n\r\t#:-|x07\x85\u2028\ufeff").map(str.encode))
def test_any_secret_value_survives_being_edited(value):
    secret = {"kind": "Secret", "data": {"key": base64.b64encode(value).decode()}}
    assert encoded(load_all(dump(decoded(secret)), "")[0]) == secret


WORDS = [
    "kind: ",
    "List",
    "items: ",
    "apiVersion: v1",
    "metadata: ",
    "{name: a}",
    "\n",
    "- ",
    "---\n",
    "1",
    ".nan",
    "[",
    "]",
]


@given(
    st.binary() | st.text() | st.lists(st.sampled_from([*WORDS, "!!set ", "!!binary ", "!!timestamp "])).map("".join)
)
def test_reading_manifests_raises_only_its_own_error(text):
    with contextlib.suppress(ChangeError):
        assert all(each["metadata"]["name"] for each in read_objects(text, "file"))


def test_json_with_an_escaped_emoji_is_read():
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "\U0001f600"}}
    assert read_objects(json.dumps(manifest), "file") == [manifest]


def test_a_yaml_error_does_not_quote_a_password():
    with pytest.raises(ChangeError, match=r"line 2: put a value that starts with ! in quotes$"):
        read_objects("stringData:\n  password: !hunter2\n", "file")

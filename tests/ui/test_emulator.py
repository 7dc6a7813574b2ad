import pytest
import urwid
from hypothesis import given
from hypothesis import strategies as st

from korvid.text.lines import plain
from korvid.ui.emulator import CanvasEmulator
from korvid.workspace.keys import KeyPress


@pytest.fixture(autouse=True, scope="module")
def utf8():
    urwid.set_encoding("utf-8")


def test_colours_wide_characters_and_line_drawing_split_at_any_byte():
    emulator = CanvasEmulator(print)
    for byte in "\x1b[38;5;200;48;2;1;2;3;4mx\x1b[m日\x1b(0lq\x1b(B\x1b]52;c;eA==\x07".encode():
        emulator.feed(bytes([byte]))
    [first, _] = emulator.lines(6, 2)
    assert first[0] == ("underline color200 on_#010203", "x")
    assert plain(first) == "x日┌─ "
    assert emulator.caret == (5, 0)


def test_queries_are_answered_and_keys_follow_the_programs_modes():
    replies = []
    emulator = CanvasEmulator(replies.append)
    up, paste = KeyPress("up", raw=b"\x1b[A"), KeyPress("paste", raw=b"a\r", pasted="a\r")
    assert [emulator.encode(up), emulator.encode(paste)] == [b"\x1b[A", b"a\r"]
    emulator.feed(b"ab\x1b[6n\x1b[?1h\x1b[?2004h")
    assert [emulator.encode(up), emulator.encode(paste)] == [b"\x1bOA", b"\x1b[200~a\r\x1b[201~"]
    assert replies == [b"\x1b[1;3R"]


SEQUENCES = st.from_regex(rb"\x1b[\[\]P(][?>]?([0-9]{1,9}[;:]?){0,4}[ $]?[@-~]", fullmatch=True)
SIZES = st.tuples(st.integers(1, 30), st.integers(1, 10))


@given(st.lists(st.tuples(st.binary(max_size=20) | SEQUENCES | st.text(max_size=9).map(str.encode), SIZES)))
def test_any_output_at_any_size_fills_the_pane(steps):
    emulator = CanvasEmulator(lambda reply: None)
    for data, (width, height) in steps:
        emulator.feed(data)
        assert len(emulator.lines(width, height)) == height

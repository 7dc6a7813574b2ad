import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.text.ansi import last_state, strip_escapes, styled
from korvid.text.lines import plain


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("\x1b[31mred\x1b[0m [x]", [("red", "red"), ("", " [x]")]),
        ("\x1b[1;94ma\x1b[22mb\x1b[mc", [("bold bright_blue", "a"), ("bright_blue", "b"), ("", "c")]),
        ("\x1b[38;5;208;44ma\x1b[39mb", [("color208 on_blue", "a"), ("on_blue", "b")]),
        ("\x1b[38;2;255;136;0ma\x1b[48:2::1:2:3mb", [("#ff8800", "a"), ("#ff8800 on_#010203", "b")]),
        ("\x1b[8mconcealed", [("", "concealed")]),
        ("\x1b[31;41mred on red", [("", "red on red")]),
        ("a\x1b[2J\x1b]52;c;aGk=\x07\x1b(0\x1bcb", [("", "a"), ("", "b")]),
        ("\x1b]0;never ended", [("", "0;never ended")]),
    ],
)
def test_only_colours_and_effects_are_kept(text, spans):
    assert styled(text) == spans


@pytest.mark.parametrize(("text", "left"), [("10%\r100%\r", "100%"), ("dos\r", "dos"), ("a\r\x1b[K", "a"), ("\r", "")])
def test_a_redrawn_line_shows_its_last_state(text, left):
    assert last_state(text) == left


@given(st.lists(st.sampled_from(["\x1b", "[", "]", "m", ";", ":", "38", "5", "2", "9" * 5000, "\x07", "é", "\\"])))
def test_styling_any_text_keeps_what_stripping_keeps(parts):
    text = "".join(parts)
    assert plain(styled(text)) == strip_escapes(text)

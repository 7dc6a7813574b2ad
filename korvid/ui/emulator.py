"""urwid's terminal canvas as the workspace's emulator."""

import itertools
import re
from collections.abc import Callable
from typing import Any

import urwid
from urwid.canvas.term import TermCanvas, TermModes
from urwid.display.escape import ALT_DEC_SPECIAL_CHARS, DEC_SPECIAL_CHARS

from korvid.text.lines import Line
from korvid.workspace.keys import KeyPress

SCROLLBACK = 2000
_GRAPHICS = str.maketrans(ALT_DEC_SPECIAL_CHARS, DEC_SPECIAL_CHARS)
_CURSOR_KEY = re.compile(rb"\x1b[\[O]([A-DFH])")
_EFFECTS = {"bold": "bold", "faint": "faint", "italics": "italic", "underline": "underline", "standout": "reverse"}


class _Owner:
    """What the canvas reports to. Titles, bells and the like go no further."""

    def __init__(self, reply: Callable[[bytes], object]) -> None:
        self.term_modes = TermModes()
        self._reply = reply

    def respond(self, string: str) -> None:
        self._reply(string.encode())

    def _ignore(self, *_: Any, **__: Any) -> None:
        pass

    set_title = beep = leds = progress = _ignore


class CanvasEmulator:
    def __init__(self, reply: Callable[[bytes], object]) -> None:
        self._canvas = TermCanvas(
            80,
            24,
            _Owner(reply),
            scroll_on_output=False,
            term_type="xterm-256color",
            scrollback=SCROLLBACK,
            cursor_shapes="report",
        )

    @property
    def caret(self) -> tuple[int, int] | None:
        x, y = self._canvas.term_cursor
        return (x, y + self.scrolled) if self._canvas.modes.visible_cursor else None

    @property
    def scrolled(self) -> int:
        return self._canvas.scrolling_up

    def feed(self, data: bytes) -> None:
        self._canvas.addstr(data)

    def lines(self, width: int, height: int) -> list[Line]:
        if (width, height) != (self._canvas.width, self._canvas.height):
            self._canvas.resize(width, height)
        lines = []
        for row in self._canvas.content():
            line = []
            for (look, charset), cells in itertools.groupby(row, lambda cell: cell[:2]):
                text = b"".join([cell[2] for cell in cells]).decode(errors="replace")
                line.append((_style(look), text.translate(_GRAPHICS) if charset == "0" else text))
            lines.append(line)
        return lines

    def scroll(self, lines: int) -> None:
        self._canvas.scroll_buffer(up=lines < 0, lines=abs(lines))

    def encode(self, key: KeyPress) -> bytes:
        modes = self._canvas.modes
        if key.pasted:
            return b"\x1b[200~%b\x1b[201~" % key.raw if modes.bracketed_paste else key.raw
        if arrow := _CURSOR_KEY.fullmatch(key.raw):
            return (b"\x1bO" if modes.keys_decckm else b"\x1b[") + arrow[1]
        return key.raw


def _style(look: urwid.AttrSpec) -> str:
    words = [word for name, word in _EFFECTS.items() if getattr(look, name)]
    for prefix, side in (("", "foreground"), ("on_", "background")):
        number = getattr(look, f"{side}_number")
        if getattr(look, f"{side}_true"):
            words.append(f"{prefix}#{number:06x}")
        elif getattr(look, f"{side}_basic") or getattr(look, f"{side}_high"):
            words.append(f"{prefix}color{number}")
    return " ".join(words)

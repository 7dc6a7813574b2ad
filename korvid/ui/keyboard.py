"""From the terminal's bytes to key presses."""

import os
from collections.abc import Awaitable, Callable

import attrs
import trio
from urwid.display import escape

from korvid.workspace.keys import KeyPress

_ESCAPE_SECONDS = 0.04  # how long Esc may be the start of a sequence; a 1200-baud line needs 25 ms
_PASTE_SECONDS = 1
_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"
_LONGEST_SEQUENCE = 64


@attrs.frozen
class Mouse:
    button: int
    x: int
    y: int


class Keyboard:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pending = b""

    async def run(self, deliver: Callable[[KeyPress | Mouse], Awaitable[None]]) -> None:
        """Returns when the terminal has closed."""
        self._pending = b""
        while True:
            patience = _PASTE_SECONDS if self._pending.startswith(_PASTE_START) else _ESCAPE_SECONDS
            with trio.move_on_after(patience if self._pending else float("inf")) as waited:
                await trio.lowlevel.wait_readable(self._descriptor)
                try:
                    data = os.read(self._descriptor, 1 << 16)
                except OSError:
                    return
                if not data:
                    return
                self._pending += data
            now = trio.current_time()
            while self._pending and (events := self._next(now, complete=waited.cancelled_caught)) is not None:
                for event in events:
                    await deliver(event)

    def _next(self, now: float, *, complete: bool) -> list[KeyPress | Mouse] | None:
        """The first event in what is pending, or None while it is unfinished."""
        pending = self._pending
        if pending.startswith(_PASTE_START):
            text, ended, rest = pending.removeprefix(_PASTE_START).partition(_PASTE_END)
            if not ended and not complete:
                return None
            self._pending = rest
            return [KeyPress("paste", now, text, text.decode(errors="replace"))]
        if pending[0] == 27 and pending[1:2] not in (b"", b"[", b"O"):
            # Esc, then a quick key. korvid binds nothing to Alt.
            self._pending = pending[1:]
            return [KeyPress("esc", now, b"\x1b")]
        codes = list(pending[:_LONGEST_SEQUENCE])
        try:
            decoded, rest_codes = escape.process_keyqueue(codes, not complete)
        except escape.MoreInputRequired:
            return None
        used = len(codes) - len(rest_codes)
        self._pending = pending[used:]
        events: list[KeyPress | Mouse] = []
        for event in decoded:
            if isinstance(event, str):
                events.append(KeyPress("space" if event == " " else event, now, b"" if events else pending[:used]))
            elif len(event) == 4 and event[0] == "mouse press":
                events.append(Mouse(*map(int, event[1:])))
        return events

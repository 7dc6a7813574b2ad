"""A console in a pane."""

import trio

from korvid.errors import KorvidError
from korvid.k8s.errors import Unreachable
from korvid.k8s.resources import Ref
from korvid.nursery.supervise import Signal, plain_errors
from korvid.text.lines import Line, plain
from korvid.workspace.console import ESCAPE, ESCAPE_NAME, Console
from korvid.workspace.keys import KeyPress
from korvid.workspace.session import Session
from korvid.workspace.view import View

_SLICE = 1024  # bytes emulated between two chances for a key
# Of a flood, only the end is emulated; the rest would scroll out of reach anyway, and keep Ctrl-C waiting.
_BACKLOG = 128 << 10


class TerminalView(View):
    """Keys go to the program until the escape key gives them back to korvid."""

    tags = ("terminal",)

    def __init__(self, session: Session, console: Console) -> None:
        super().__init__(session)
        self.title = console.title
        self.typing, self.cut_off = True, False
        self._console = console
        self._emulator = session.workspace.terminal.emulator(self._answer)
        self._size = (80, 24)
        self._backlog = bytearray()
        self._arrived = Signal()
        self._skipped = 0
        self._ending = ""

    async def converse(self) -> None:
        """Until the program ends or no pane has this view. Unlike `run`, it goes on while another view covers it."""
        try:
            with plain_errors():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._emulate)
                    nursery.start_soon(self._end_with_pane)
                    await self._console.run(self.session.cluster.api, lambda: self._size, self._take)
                    while self._backlog:
                        await trio.sleep(0.01)
                    nursery.cancel_scope.cancel()
            self._ending = self._console.ending
        except KorvidError as error:
            self._ending, self.cut_off = str(error), isinstance(error, Unreachable) and self._console.connected
            raise
        finally:
            self.typing &= self.cut_off  # whoever is typing has not noticed yet
            self.changed()

    @property
    def hints(self) -> list[tuple[str, str]]:  # type: ignore[override]
        if self.typing:
            return [(ESCAPE_NAME, "give the keys back to korvid")]
        resume = [] if self._ending else [("Enter", "type")]
        return [*resume, ("j k", "scroll"), ("Tab", "next pane"), ("z", "zoom"), ("Ctrl-X", "close")]

    def status(self) -> Line:
        state = ("ok", "typing") if self.typing else ("dim", "not typing")
        line = [
            ("warn", self._ending) if self._ending else state if self._console.connected else ("dim", "connecting…")
        ]
        line += [("warn", f"  {self._emulator.scrolled} lines back")] if self._emulator.scrolled else []
        return line + ([("warn", f"  {self._skipped >> 10} KB skipped")] if self._skipped else [])

    def lines(self, width: int, height: int) -> list[Line]:
        self._size = width, height
        lines = self._emulator.lines(width, height)
        self.caret = self._emulator.caret if self.typing else None
        return lines

    def export(self) -> list[str]:
        return [plain(line).rstrip() for line in self._emulator.lines(*self._size)]

    def current(self) -> Ref:
        return self._console.container

    def keypress(self, key: KeyPress) -> bool:
        if self._ending and self.typing:
            self.typing = key.raw != ESCAPE and key.name != "esc"
        elif key.raw == ESCAPE and not self._ending:
            if not self.typing:
                self._console.type(ESCAPE)
            self.typing = not self.typing
        elif self.typing:
            self.jump(end=True)
            self._console.type(self._emulator.encode(key))
        else:
            return False
        return True

    def enter(self) -> None:
        self.typing = not self._ending
        self.jump(end=True)

    def move(self, lines: int) -> None:
        self._emulator.scroll(lines)

    def page(self, pages: int) -> None:
        self.move(pages * self._size[1])

    def jump(self, *, end: bool) -> None:
        self.move(1 << 30 if end else -1 << 30)

    def _answer(self, reply: bytes) -> None:
        if self._console.tty and self._console.connected:
            self._console.type(reply)

    async def _take(self, data: bytes) -> None:
        self._backlog += data
        if len(self._backlog) > 2 * _BACKLOG:
            cut = self._backlog.find(b"\n", -_BACKLOG, -_BACKLOG // 2) + 1 or len(self._backlog) - _BACKLOG
            self._skipped += cut
            self._backlog[:cut] = b"\x18\r\n[output skipped]\r\n"
        self._arrived.fire()

    async def _emulate(self) -> None:
        while True:
            await self._arrived.wait()
            self.changed()
            while self._backlog:
                self._emulator.feed(bytes(self._backlog[:_SLICE]))
                del self._backlog[:_SLICE]
                self.changed()
                # Longer while the reader has more to skip than we could ever draw.
                await trio.sleep(0.005 if len(self._backlog) > _BACKLOG else 0)

    async def _end_with_pane(self) -> None:
        while any(self in pane.history for pane in self.session.workspace.layout.panes):
            await trio.sleep(0.2)
        self._console.leave()

"""The one owner of the terminal: it takes it, draws on it, lends it, and always gives it back."""

import base64
import contextlib
import errno
import os
import termios
import tty
from collections.abc import AsyncIterator, Callable

import trio
from urwid.canvas import Canvas

from korvid.errors import KorvidError
from korvid.nursery.threads import in_thread
from korvid.ui.abilities import Abilities
from korvid.ui.painter import Painter
from korvid.ui.palette import Palette
from korvid.workspace.terminal import Emulator, Terminal, Tty, make_raw

MOST_COPIED = 1 << 20
# What a borrower that was cut off may have left on: half a sequence, another character set, other key codes, origin
# mode; and in an emulator insert mode, mouse and focus reports, a hidden cursor.
_RESET = "\x18\x0f\x1b(B\x1b[?1l\x1b>\x1b7\x1b[?6l\x1b8"
_RESET_EMULATOR = "\x1b[4l\x1b[?1000;1002;1003;1004;1006l\x1b[?25h\x1b[>4m"
_SLOW_SPEEDS = {getattr(termios, f"B{baud}"): baud for baud in (300, 1200, 2400, 4800, 9600, 19200)}


class Display(Terminal):
    def __init__(
        self, device: Tty, abilities: Abilities, palette: Palette, *, mouse: bool, changed: Callable[[], None]
    ) -> None:
        self.device, self.abilities = device, abilities
        self.hardware_type = abilities.term if abilities.hardware else ""
        self.lent = False
        self.returned_at = float("-inf")
        self.reading = trio.CancelScope()  # the reader's; cancelled when the terminal is lent
        self.lock = trio.StrictFIFOLock()
        self._changed = changed
        self._painter = Painter(palette, unicode=abilities.unicode, cursor_shows=abilities.hardware)
        self._modes = [1049, 2004, *((1000, 1006) if mouse else ())] if abilities.emulator else []
        self._cooked: list[object] | None = None
        self._cursor_shown = True
        self._ended_while_lent = False
        self._extra = ""

    def size(self) -> tuple[int, int]:
        columns, lines = 0, 0
        with contextlib.suppress(OSError):
            columns, lines = os.get_terminal_size(self.device.output)
        return columns or 80, lines or 24  # a serial line reports 0x0

    def take(self) -> None:
        try:
            self._cooked = self._cooked or termios.tcgetattr(self.device.input)
            make_raw(self.device, hardware=self.abilities.hardware)
            # Without autowrap, the last cell can be drawn and nothing too wide spills over.
            self._write("".join(f"\x1b[?{mode}h" for mode in self._modes) + "\x1b[?7l")
        except (OSError, termios.error) as error:
            if error.args[0] != errno.EIO:  # a hang-up brings SIGCONT too; the next frame notices it and quits
                raise
        self._painter.forget()
        self._changed()

    def give_back(self) -> None:
        self._ended_while_lent = self.lent and self._cooked is None
        cooked, self._cooked = self._cooked, None
        if cooked is None:
            return
        modes = "".join(f"\x1b[?{mode}l" for mode in reversed(self._modes))
        with contextlib.suppress(OSError, termios.error):  # it may have hung up
            try:
                self._write(f"\x1b[m\x1b[r\x1b[H\x1b[2J\x1b[?7h{self._cursor(True)}{modes}")
            finally:
                termios.tcsetattr(self.device.input, termios.TCSANOW, cooked)  # type: ignore[arg-type]

    @contextlib.asynccontextmanager
    async def lend(self) -> AsyncIterator[Tty]:
        async with self.lock:
            self.lent = True
            self.reading.cancel()
            cooked = self._cooked
            self.give_back()
            try:
                await trio.lowlevel.checkpoint()  # the reader lets go of the descriptor
                yield self.device
            finally:
                self.lent, self.returned_at = False, trio.current_time()
                with contextlib.suppress(OSError, termios.error):
                    # What was typed for the borrower is not for us.
                    termios.tcflush(self.device.input, termios.TCIFLUSH)
                    self._write(_RESET + _RESET_EMULATOR * self.abilities.emulator)
                    if cooked:  # not what the borrower left
                        termios.tcsetattr(self.device.input, termios.TCSANOW, cooked)  # type: ignore[arg-type]
                    self.take()
                if self._ended_while_lent:
                    self.give_back()

    def emulator(self, reply: Callable[[bytes], object]) -> Emulator:
        from korvid.ui.emulator import CanvasEmulator

        return CanvasEmulator(reply)

    def copy(self, text: str) -> None:
        data = text.encode(errors="replace")
        if not self.abilities.emulator:
            raise KorvidError("this terminal has no clipboard")
        if len(data) > MOST_COPIED:
            raise KorvidError(f"that is more than the {MOST_COPIED >> 20} MB that can be copied")
        self._extra += f"\x1b]52;c;{base64.b64encode(data).decode()}\x1b\\"
        self._changed()

    async def draw(self, canvas: Canvas) -> None:
        """Returns when the line has carried the frame, so a slow one skips frames. The caller holds the lock."""
        frame = self._painter.paint(canvas) + self._cursor(canvas.cursor is not None) + self._extra
        self._extra = ""
        if frame:
            started = trio.current_time()
            await in_thread(self._send, frame)
            if baud := _SLOW_SPEEDS.get(termios.tcgetattr(self.device.output)[tty.OSPEED]):
                # A terminal server or a pseudo-terminal takes bytes faster than its line carries them.
                await trio.sleep_until(started + len(frame) * 10 / baud)

    def _send(self, frame: str) -> None:
        self._write(frame)
        termios.tcdrain(self.device.output)

    def _cursor(self, shown: bool) -> str:
        if self.abilities.hardware or shown == self._cursor_shown:
            return ""
        self._cursor_shown = shown
        return "\x1b[?25h" if shown else "\x1b[?25l"

    def _write(self, text: str) -> None:
        with open(self.device.output, "wb", closefd=False) as output:
            output.write(text.encode())

"""What the workspace may ask of the terminal, which `ui` owns."""

import termios
import tty
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import attrs
import trio

from korvid.errors import KorvidError
from korvid.text.lines import Line
from korvid.workspace.keys import KeyPress


@attrs.frozen
class Tty:
    input: int
    output: int


def make_raw(device: Tty, *, hardware: bool) -> None:
    """Have every key arrive as it is typed."""
    cooked = termios.tcgetattr(device.input)
    tty.setraw(device.input, termios.TCSANOW)
    if hardware:
        raw = termios.tcgetattr(device.input)
        raw[tty.IFLAG] |= cooked[tty.IFLAG] & termios.IXON  # it pauses us with Ctrl-S when it falls behind
        raw[tty.CFLAG] = cooked[tty.CFLAG]  # and may need its parity
        termios.tcsetattr(device.input, termios.TCSANOW, raw)


class Emulator(Protocol):
    """A terminal within the screen: a program's bytes go in, and only styled text comes out."""

    @property
    def caret(self) -> tuple[int, int] | None: ...

    @property
    def scrolled(self) -> int:
        """How many lines back the view is."""

    def feed(self, data: bytes) -> None: ...

    def lines(self, width: int, height: int) -> list[Line]:
        """Its screen, which takes this size."""

    def scroll(self, lines: int) -> None:
        """Back for a negative number."""

    def encode(self, key: KeyPress) -> bytes:
        """What the program expects for a key."""


class Terminal:
    """This one is for a workspace that has none."""

    hardware_type = ""  # its TERM, if it is a real terminal that would not understand xterm's sequences

    def size(self) -> tuple[int, int]:
        return 80, 24

    def emulator(self, reply: Callable[[bytes], object]) -> Emulator:
        """`reply` gets its answers to the program's queries."""
        raise KorvidError("that needs a terminal")

    def lend(self) -> AbstractAsyncContextManager[Tty]:
        """Have the terminal, as the shell left it, for a block. Drawing and keys pause; watches go on."""
        raise KorvidError("that needs a terminal")

    def copy(self, text: str) -> None:
        """Put text on the clipboard."""
        raise KorvidError("this terminal has no clipboard")

    async def run(self, argv: Sequence[str], environment: Mapping[str, str] | None = None) -> int:
        """Run a program on the terminal and return its exit code."""
        async with self.lend() as device:
            try:
                finished = await trio.run_process(
                    argv, env=environment, stdin=device.input, stdout=device.output, stderr=device.output, check=False
                )
            except OSError as error:
                raise KorvidError(f"cannot run {argv[0]}: {error.strerror}") from None
            return finished.returncode

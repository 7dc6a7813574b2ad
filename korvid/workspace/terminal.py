"""What the workspace may ask of the terminal, which `ui` owns."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager

import attrs
import trio

from korvid.errors import KorvidError


@attrs.frozen
class Tty:
    input: int
    output: int


class Terminal:
    """This one is for a workspace that has none."""

    def lend(self) -> AbstractAsyncContextManager[Tty]:
        """Have the terminal, as the shell left it, for a block. Drawing and keys pause; watches go on."""
        raise KorvidError("that needs a terminal")

    def copy(self, text: str) -> None:
        """Put text on the clipboard."""
        raise KorvidError("this terminal has no clipboard")

    async def run(self, argv: Sequence[str], environment: Mapping[str, str] | None = None) -> int:
        """Run a program on the terminal and return its exit code."""
        async with self.lend() as tty:
            try:
                finished = await trio.run_process(
                    argv, env=environment, stdin=tty.input, stdout=tty.output, stderr=tty.output, check=False
                )
            except OSError as error:
                raise KorvidError(f"cannot run {argv[0]}: {error.strerror}") from None
            return finished.returncode

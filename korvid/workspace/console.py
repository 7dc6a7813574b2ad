"""A person at a program in a container, and the full-screen form of that."""

import contextlib
import os
import secrets
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import attrs
import trio

from korvid.errors import KorvidError
from korvid.k8s.api import Api
from korvid.k8s.resources import Ref
from korvid.nursery.supervise import plain_errors
from korvid.text.lines import printable
from korvid.workspace.terminal import Terminal, make_raw

if TYPE_CHECKING:
    from korvid.k8s.exec import Program

ESCAPE, ESCAPE_NAME = b"\x1d", "Ctrl-]"
_INTERRUPT = b"\x03"
_SIZE_SECONDS = 0.1  # polled, since an embedding program need not pass on SIGWINCH
_HANG_UP_SECONDS = 2
_PAUSE_SECONDS = 0.5
_SHELL = (
    '[ -z "$2" ] || export TERM="$2"; export KORVID_SHELL="$1-$$-"; command -v bash >/dev/null && exec bash; exec sh'
)
# Only the shell itself has its own process id in the mark; what it started has the shell's.
_HANG_UP = 'cd /proc; for p in [0-9]*; do grep -qs "KORVID_SHELL=$1-$p-" $p/environ && kill -HUP $p; done'
Show = Callable[[bytes], Awaitable[object]]


@attrs.define
class Console:
    container: Ref
    title: str
    command: tuple[str, ...] = ()  # with none, it attaches
    stdin: bool = True
    tty: bool = True
    notes: tuple[str, ...] = ()  # shown first, and never typed
    exit_code: int | None = None  # stays None if the user left
    connected: bool = False
    _mark: str = ""
    _typing_until: float = 0
    _typed: bytearray = attrs.Factory(bytearray)
    _wake: trio.Event = attrs.Factory(trio.Event)
    _scope: trio.CancelScope = attrs.Factory(trio.CancelScope)

    @classmethod
    def shell(cls, container: Ref, term: str) -> "Console":
        """bash, else sh. With no `term`, the runtime's xterm stays, which every image has a description of."""
        mark, title = secrets.token_hex(4), f"shell in {container} ({container.container})"
        return cls(container, title, ("sh", "-c", _SHELL, "sh", mark, term), mark=mark)

    @property
    def ending(self) -> str:
        return (
            f"ended with code {self.exit_code}"
            if self.exit_code is not None
            else "closed"
            if self._mark
            else "detached"
        )

    def type(self, data: bytes) -> None:
        self._typing_until = 0 if data.endswith(b"\r") else trio.current_time() + _PAUSE_SECONDS
        if _INTERRUPT in data and not (self.connected and self.stdin and self.tty):
            self.leave()  # there is no terminal at the other end to take it
        elif self.stdin:
            self._typed += data
            self._wake.set()

    def leave(self) -> None:
        self._scope.cancel()

    async def run(self, api: Api, size: Callable[[], tuple[int, int]], show: Show) -> None:
        """Until the program ends or the user leaves."""
        from korvid.k8s.exec import open_program  # brings the WebSocket library

        await show("".join(f"{printable(note)}\r\n" for note in self.notes).encode())
        with self._scope, plain_errors():
            try:
                async with (
                    open_program(api, self.container, self.command, stdin=self.stdin, tty=self.tty) as program,
                    trio.open_nursery() as nursery,
                ):
                    self.connected = True
                    nursery.start_soon(self._send, program, size, show)
                    async for _, data in program:
                        await show(data if self.tty else data.replace(b"\n", b"\r\n"))
                    self.exit_code = program.exit_code
                    nursery.cancel_scope.cancel()
            finally:
                # A second Ctrl-D, or the rest of a line, must not become korvid's commands.
                while trio.current_time() < self._typing_until:
                    await trio.sleep_until(self._typing_until)

    async def hang_up(self, api: Api) -> None:
        """End a shell that was left. The runtime would keep it, and what it runs, for as long as the container."""
        from korvid.k8s.exec import open_program

        if self._mark and self.connected and self.exit_code is None:
            with trio.move_on_after(_HANG_UP_SECONDS, shield=True), contextlib.suppress(KorvidError):
                async with open_program(api, self.container, ("sh", "-c", _HANG_UP, "sh", self._mark)) as program:
                    await anext(program, None)

    async def _send(self, program: "Program", size: Callable[[], tuple[int, int]], show: Show) -> None:
        told, line = None, bytearray()
        while True:
            if self.tty and size() != told:
                await program.resize(*(told := size()))
            data, self._wake = bytes(self._typed), trio.Event()
            self._typed.clear()
            if not self.tty:
                data = await _edit_line(line, data, show)
            for start in range(0, len(data), 1 << 16):
                await program.write(data[start : start + (1 << 16)])
            with trio.move_on_after(_SIZE_SECONDS):
                await self._wake.wait()


async def _edit_line(line: bytearray, typed: bytes, show: Show) -> bytes:
    """Echo and erase, for a program that has no terminal to do it. Returns the finished lines."""
    finished, echo = b"", b""
    for byte in typed:
        if byte in b"\r\n":
            finished, echo = finished + line + b"\n", echo + b"\r\n"
            line.clear()
        elif byte in b"\b\x7f" and line:
            line[:], echo = line.decode(errors="replace")[:-1].encode(), echo + b"\b \b"
        elif byte >= 0x20 and byte != 0x7F:
            line.append(byte)
            echo += bytes([byte])
    if echo:
        await show(echo)
    return finished


async def run_full_screen(terminal: Terminal, api: Api, console: Console, *, pause: bool = False) -> None:
    """The program has the whole terminal, apart from the escape key. With `pause`, its last output waits for a key."""
    writing = trio.Lock()

    def write(data: bytes) -> None:
        with open(device.output, "wb", closefd=False) as output:
            output.write(data)

    async def show(data: bytes) -> None:
        async with writing:
            await trio.to_thread.run_sync(write, data)

    async def read_keys() -> None:
        escaped = False
        while True:
            await trio.lowlevel.wait_readable(device.input)
            try:
                data = os.read(device.input, 1 << 16)
            except OSError:
                data = b""
            typed = bytearray()
            for byte in data:
                if escaped and byte in b"q":
                    console.leave()
                    return
                if escaped and byte not in ESCAPE:
                    typed += ESCAPE
                if not (escaped := not escaped and byte in ESCAPE):
                    typed.append(byte)
            if not data:  # the terminal has hung up
                console.leave()
                return
            console.type(bytes(typed))

    async with terminal.lend() as device:
        make_raw(device, hardware=bool(terminal.hardware_type))
        await show(f"\r\n{printable(console.title)}; {ESCAPE_NAME} q returns to korvid\r\n".encode())
        with plain_errors():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(read_keys)
                await console.run(api, terminal.size, show)
                nursery.cancel_scope.cancel()
        if pause and console.exit_code is not None:
            await show(f"\r\n{console.ending}; press a key\r\n".encode())
            await trio.lowlevel.wait_readable(device.input)

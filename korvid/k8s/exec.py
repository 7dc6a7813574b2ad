"""A program in a container: started by us (exec) or already running (attach)."""

import contextlib
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any

import msgspec

from korvid.k8s.api import Api, Params
from korvid.k8s.errors import ClusterError, Unreachable
from korvid.k8s.resources import Ref
from korvid.k8s.websocket import V4, V5, Channels, Dialer

STDIN, STDOUT, STDERR, _STATUS, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255
_NO_PROGRAM = re.compile(r"executable file .*not found|exec: .*no such file or directory", re.IGNORECASE)


class NoProgram(ClusterError):
    """The image does not have it."""


class Program:
    """Iterate for its output, as (STDOUT or STDERR, bytes). At the end `exit_code` is set, or an error is raised."""

    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self.exit_code: int | None = None

    @property
    def can_close_input(self) -> bool:
        return self._channels.version == V5

    async def write(self, data: bytes) -> None:
        await self._channels.send(STDIN, data)

    async def close_input(self) -> None:
        if self.can_close_input:
            await self._channels.send(_CLOSE, bytes([STDIN]))

    async def resize(self, columns: int, lines: int) -> None:
        await self._channels.send(_RESIZE, msgspec.json.encode({"Width": columns, "Height": lines}))

    def __aiter__(self) -> "Program":
        return self

    async def __anext__(self) -> tuple[int, bytes]:
        status = b""
        try:
            while message := await self._channels.receive():
                if message[0] != _STATUS:
                    return message
                status += message[1]
        except Unreachable:
            if not status:
                raise
        self.exit_code = exit_code(status)
        raise StopAsyncIteration


def exit_code(status: bytes) -> int:
    """From the Status that ends a stream; any failure but the program's own is raised."""
    try:
        report = msgspec.json.decode(status, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise Unreachable("the connection was lost") from None
    match report:
        case {"status": "Success"}:
            return 0
        case {"details": {"causes": [{"reason": "ExitCode", "message": str(code)}]}} if re.fullmatch(
            r"-?\d{1,9}", code
        ):
            return int(code)
    message = str(report.get("message") or "the program failed")
    raise (NoProgram if _NO_PROGRAM.search(message) else ClusterError)(message)


@contextlib.asynccontextmanager
async def open_program(
    api: Api, container: Ref, command: Sequence[str] = (), *, stdin: bool = False, tty: bool = False
) -> AsyncIterator[Program]:
    """Run a command, or with none attach to the container's main process."""
    params: Params = {
        "container": container.container,
        "command": list(command),
        "stdin": stdin,
        "stdout": True,
        "stderr": not tty,
        "tty": tty,
    }
    async with Dialer(api).open(container.path("exec" if command else "attach"), params, (V5, V4)) as channels:
        yield Program(channels)

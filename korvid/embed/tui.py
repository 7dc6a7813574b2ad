"""The screen, in a host's nursery."""

import contextlib
import importlib
import math
import os
import pkgutil
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import trio

from korvid.app import Options, run_screen
from korvid.embed.cluster import ALL, File, path_of
from korvid.errors import KorvidError
from korvid.k8s.resources import Ref
from korvid.nursery.bus import Command, Delivery
from korvid.nursery.commands import Origin
from korvid.nursery.supervise import plain_errors
from korvid.nursery.threads import in_thread
from korvid.workspace import commands
from korvid.workspace.address import parse_namespaces
from korvid.workspace.terminal import Tty
from korvid.workspace.workspace import Workspace

if TYPE_CHECKING:
    from korvid.plugins.api import Plugin


@attrs.frozen
class Happened:
    """A command that has ended, and where that left the focused pane."""

    command: str
    arguments: Mapping[str, Any]
    origin: str  # user, agent, plugin or host
    error: Exception | None
    context: str
    view: str  # its title
    selected: Ref | None


class Tui:
    """The host's end of the bus."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._waiting: set[trio.CancelScope] = set()
        self._listeners: set[trio.MemorySendChannel[Happened]] = set()
        self._ended = False

    async def send(self, line: str) -> Any:
        """Run a line as typed after `:`, and return its result or raise its error."""
        return await self._call(self._workspace.parse(line, Origin.HOST))

    async def call(self, name: str, /, **arguments: str | int | bool) -> Any:
        """As `send`, with nothing to parse or quote."""
        return await self._call(Command(name, arguments, Origin.HOST))

    async def _call(self, command: Command) -> Any:
        if not self._ended:
            with trio.CancelScope() as scope:
                self._waiting.add(scope)
                try:
                    return await self._workspace.bus.call(command)
                finally:
                    self._waiting.remove(scope)
        raise KorvidError("the TUI has ended")

    @contextlib.asynccontextmanager
    async def events(self) -> AsyncIterator[AsyncIterator[Happened]]:
        """Each command from now on, whoever sent it, until the TUI ends. korvid never waits for the reader."""
        send, receive = trio.open_memory_channel[Happened](math.inf)
        self._listeners.add(send)
        if self._ended:
            send.close()
        try:
            yield receive
        finally:
            self._listeners.remove(send)

    def flash(self, text: str) -> None:
        """Say something in the status line."""
        self._workspace.flash(text)

    def quit(self) -> None:
        self._workspace.quitting.set()

    @property
    def terminal_lent(self) -> bool:
        """An editor, a shell or a plugin's program has the terminal, so a SIGINT now was meant for that."""
        return bool(getattr(self._workspace.terminal, "lent", False))

    def _tell(self, delivery: Delivery) -> None:
        pane, command = self._workspace.pane, delivery.command
        for listener in self._listeners:
            where = (pane.session.name, pane.view.title, pane.view.current())
            listener.send_nowait(Happened(command.name, command.arguments, command.origin, delivery.error, *where))

    def _end(self) -> None:
        self._ended = True
        for listener in self._listeners:
            listener.close()
        for scope in self._waiting:
            scope.cancel()


def _import_features() -> None:
    """In a thread, or the host's tasks would stand still for it."""
    modules = [f"{commands.__name__}.{found.name}" for found in pkgutil.iter_modules(commands.__path__)]
    for name in (*modules, "korvid.agent.commands", "korvid.plugins.install", "korvid.plugins.helm"):
        importlib.import_module(name)


async def run_tui(
    view: str = "",
    *,
    context: str = "",
    namespace: str = "",
    kubeconfig: File = None,
    config: File = None,
    as_user: str = "",
    readonly: bool = False,
    demo: bool = False,
    plugins: "Sequence[Plugin]" = (),
    terminal: tuple[int, int] = (0, 1),
    task_status: trio.TaskStatus[Tui] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Run the screen until the user quits. `await nursery.start(...)` returns a Tui once it takes commands.

    `terminal` is the descriptors to read and draw on. However this ends, the terminal is as it was found.
    """
    if not all(map(os.isatty, terminal)):
        raise KorvidError("run_tui needs a terminal; open_cluster and korvid.testing.drive need none")
    namespaces = () if namespace == ALL else parse_namespaces(namespace) if namespace else None
    options = Options(
        view or "pods",  # named, so that the user's last session is not restored in its place
        namespaces,
        context,
        path_of(kubeconfig),
        as_user,
        config=path_of(config),
        readonly=readonly,
        demo=demo,
    )
    await in_thread(_import_features)
    with plain_errors():
        async with trio.open_nursery() as nursery:
            workspace, _ = await nursery.start(run_screen, options, Tty(*terminal), plugins)
            tui = Tui(workspace)
            try:
                with workspace.bus.listening(tui._tell):
                    task_status.started(tui)
                    await workspace.quitting.wait()
            finally:
                tui._end()

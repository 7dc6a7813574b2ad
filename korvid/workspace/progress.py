"""Dialogs for work that takes a while: one to cancel it with, and one for how it ended."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import trio

from korvid.nursery.supervise import plain_errors
from korvid.text.lines import Line, paragraph
from korvid.workspace.dialogs import Dialog, Form, Picker
from korvid.workspace.keys import KeyPress
from korvid.workspace.session import Session
from korvid.workspace.workspace import Workspace

T = TypeVar("T")


class Progress(Dialog):
    """It opens as it is made."""

    def __init__(self, workspace: Workspace, title: str, text: Callable[[], str], *, can_hide: bool = False) -> None:
        self.title, self.text, self._can_hide = title, text, can_hide
        self.hints = [("Esc", "cancel"), *([("Enter", "go on in the background")] if can_hide else [])]
        self.scope = trio.CancelScope()
        self.typed: list[KeyPress] = []
        self._workspace = workspace
        workspace.open(self)

    def lines(self, width: int, height: int) -> list[Line]:
        return paragraph(self.text(), width)[:height]

    def keypress(self, key: KeyPress) -> None:
        if key.name in ("esc", "ctrl c"):
            self.scope.cancel()
            self.close()
        elif key.name == "enter" and self._can_hide:
            self.close()
        else:
            self.typed.append(key)

    @contextlib.asynccontextmanager
    async def during(self) -> AsyncIterator[None]:
        """Esc cancels the block; `scope.cancelled_caught` tells afterwards."""

        async def refresh() -> None:
            while True:
                await trio.sleep(0.25)
                self._workspace.redraw.fire()

        try:
            with self.scope, plain_errors():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(refresh)
                    yield
                    nursery.cancel_scope.cancel()
        finally:
            self.close()
            self._workspace.redraw.fire()


def read_then(session: Session, title: str, read: Callable[[], Awaitable[T]], then: Callable[[T], object]) -> None:
    """For a command that must read before it can ask. Keys typed meanwhile go to the dialog that `then` opens."""
    workspace = session.workspace
    progress = Progress(workspace, title, lambda: "reading…")

    async def run() -> None:
        async with progress.during():
            value = await read()
        if not progress.scope.cancel_called:
            then(value)
            for key in progress.typed:
                if isinstance(dialog := workspace.dialog, Form | Picker):
                    dialog.keypress(key)

    session.start(run)


class Notice(Dialog):
    """Text that is too long, or matters too much, for the status line."""

    hints = (("Enter", "close"),)

    def __init__(self, title: str, text: str, style: str = "border") -> None:
        self.title, self._text, self.style = title, text, style
        self.seen = trio.Event()

    def lines(self, width: int, height: int) -> list[Line]:
        lines = paragraph(self._text, width)
        return lines if len(lines) <= height else [[("dim", "…")], *lines[len(lines) - height + 1 :]]

    def keypress(self, key: KeyPress) -> None:
        if key.name in ("enter", "esc", "q", "ctrl c"):
            self.close()
            self.seen.set()

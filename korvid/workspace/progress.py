"""A dialog for something that takes a while and can be cancelled."""

import contextlib
from collections.abc import AsyncIterator, Callable

import trio

from korvid.nursery.supervise import plain_errors
from korvid.text.lines import Line, paragraph
from korvid.workspace.dialogs import Dialog
from korvid.workspace.keys import KeyPress
from korvid.workspace.workspace import Workspace


class Progress(Dialog):
    def __init__(self, title: str, text: Callable[[], str], *, can_hide: bool = False) -> None:
        self.title, self.text, self._can_hide = title, text, can_hide
        self.hints = [("Esc", "cancel"), *([("Enter", "go on in the background")] if can_hide else [])]
        self.scope = trio.CancelScope()

    def lines(self, width: int, height: int) -> list[Line]:
        return paragraph(self.text(), width)[:height]

    def keypress(self, key: KeyPress) -> None:
        if key.name in ("esc", "ctrl c"):
            self.scope.cancel()
        elif key.name == "enter" and self._can_hide:
            self.close()

    @contextlib.asynccontextmanager
    async def shown(self, workspace: Workspace) -> AsyncIterator[None]:
        """Esc cancels the block; `scope.cancel_called` tells afterwards."""

        async def refresh() -> None:
            while True:
                await trio.sleep(0.25)
                workspace.redraw.fire()

        workspace.open(self)
        try:
            with self.scope, plain_errors():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(refresh)
                    yield
                    nursery.cancel_scope.cancel()
        finally:
            self.close()
            workspace.redraw.fire()

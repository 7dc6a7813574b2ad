"""The agent's hold on one pane, for one turn. All that it does there is a command on the bus."""

import contextlib
from typing import Any

from korvid.agent.evidence import Result
from korvid.errors import KorvidError
from korvid.k8s.resources import Ref
from korvid.nursery.bus import Command
from korvid.nursery.commands import Origin
from korvid.workspace.address import Address
from korvid.workspace.pane import Pane
from korvid.workspace.session import Session
from korvid.workspace.view import View

MARK = "agent"
_MOST_PANES = 4


class Driver:
    def __init__(self, session: Session) -> None:
        self.session, self.workspace = session, session.workspace
        self._pane: Pane | None = None
        self._opened: View | None = None

    def take(self, pane: Pane) -> None:
        self._pane = pane

    def release(self) -> None:
        if self._pane and self._pane.mark == MARK:
            self._pane.mark = ""
        self._pane = None

    async def send(self, name: str, /, **arguments: object) -> Any:
        pane = self._pane
        if not pane or pane not in self.workspace.layout.panes or pane.session is not self.session:
            raise KorvidError("the user has taken the screen back; go on without it")
        if self.workspace.dialog or "terminal" in pane.view.tags:
            raise KorvidError("the user is busy with the screen; go on without it")
        before, pane.mark = pane.view, MARK
        value = await self.workspace.bus.call(Command(name, arguments, Origin.AGENT, pane.number))
        if pane.view is not before:
            # One Esc returns to what the user had, however many views the agent went through.
            if before is self._opened and before in pane.history[1:]:
                pane.history.remove(before)
            self._opened = pane.view
        return value

    async def show(self, address: Address) -> None:
        await self.send("view", address=str(address))

    async def highlight(self, ref: Ref) -> None:
        await self.send("locate", kind=ref.resource.name, name=ref.name, namespace=ref.namespace)

    async def split(self) -> None:
        if len(self.workspace.layout.panes) >= _MOST_PANES:
            raise KorvidError("there are enough panes")
        number = await self.send("split-below")
        if self._pane:
            self.release()
            self._pane = next(pane for pane in self.workspace.layout.panes if pane.number == number)
            self._pane.mark = MARK

    async def mirror(self, result: Result) -> None:
        """Show what was just read. Models seldom do so themselves."""
        if result.note:
            self.workspace.flash(f"agent: {result.note}", "dim")
        elif self.session.settings.agent.mirror:
            # While the user has the screen, the read stands without it.
            with contextlib.suppress(KorvidError):
                if (ref := result.ref) and result.log:
                    where = {"target": ref.name, "namespace": ref.namespace, "container": ref.container}
                    await self.send("logs", **where, previous=result.log == "previous")
                elif result.address:
                    await self.show(result.address)
                elif ref:
                    await self.highlight(ref)

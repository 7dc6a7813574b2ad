"""A place on the screen: a context, a namespace scope, and a history of views of which the last runs."""

import attrs
import trio

from korvid.nursery.supervise import Lease
from korvid.workspace.session import Session
from korvid.workspace.view import View

HISTORY = 12


@attrs.frozen
class Following:
    leader: "Pane"
    line: str  # what is run on the object under the leader's cursor


class Pane:
    def __init__(self, number: int, lease: Lease[Session], namespaces: tuple[str, ...]) -> None:
        self.number = number
        self.namespaces = namespaces  # none means all
        self.history: list[View] = []
        self.mark = ""  # a word shown in the title, such as who is driving it
        self.following: Following | None = None
        self._lease = lease
        self._io = trio.CancelScope()

    @property
    def session(self) -> Session:
        return self._lease.value

    @property
    def view(self) -> View:
        return self.history[-1]

    def show(self, view: View, *, replace: bool = False) -> None:
        """Open a view on top of the current one, or in its place."""
        self.history[:] = [*self.history[-HISTORY : -1 if replace else None], view]
        self.restart()

    def back(self) -> bool:
        if len(self.history) < 2:
            return False
        self.history.pop()
        self.restart()
        return True

    def restart(self) -> None:
        view = self.view

        def failed(error: Exception) -> None:
            view.error = error
            view.changed()

        self._io.cancel()
        if view.namespaces is not None:
            self.namespaces = view.namespaces
        view.error = None
        self._io = self.session.cluster.tasks.start(view.run, failed)
        view.changed()

    def rebind(self, lease: Lease[Session], history: list[View]) -> Lease[Session]:
        """Move to another context. Returns the old one's lease, for the caller to release."""
        old, self._lease, self.history = self._lease, lease, history
        self.restart()
        return old

    def close(self) -> None:
        self.following = None
        self._io.cancel()
        self._lease.release()

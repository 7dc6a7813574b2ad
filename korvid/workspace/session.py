"""One open context, as the workspace uses it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from korvid.k8s.cluster import Cluster
from korvid.k8s.kubeconfig import Context
from korvid.nursery.supervise import Lease, Work

if TYPE_CHECKING:
    from korvid.workspace.workspace import Workspace

T = TypeVar("T")
FAVORITES = 9


class Session:
    """It closes, with all its I/O, once no pane or other holder needs it."""

    def __init__(self, workspace: "Workspace", context: Context) -> None:
        self.workspace = workspace
        self.name = context.name
        self.cluster = Cluster(context)
        self.settings = workspace.config.for_context(context.name)
        self.protected = workspace.config.is_protected(context.name)
        self.favorites = list(self.settings.favorites)  # the namespaces on keys 1 to 9
        self._parts: dict[Any, Any] = {}

    def part(self, make: Callable[["Session"], T]) -> T:
        """A feature's state for this context, made on first use."""
        if make not in self._parts:
            self._parts[make] = make(self)
        part: T = self._parts[make]
        return part

    def favorite(self, namespaces: tuple[str, ...]) -> None:
        """A namespace that is visited alone takes the next free number."""
        if len(namespaces) == 1 and namespaces[0] not in self.favorites and len(self.favorites) < FAVORITES:
            self.favorites.append(namespaces[0])

    def start(self, work: Work) -> trio.CancelScope:
        """Run slow work for as long as the context is open. Its error goes to the status line."""
        return self.cluster.tasks.start(work, self.workspace.report)

    def hold(self) -> Lease["Session"]:
        """Keep the context open after its last pane has gone."""
        return self.workspace.sessions.lease(self.name)

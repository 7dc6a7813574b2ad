"""A namespace that is mistyped or deleted lists as empty; this says which it is."""

import contextlib

import trio

from korvid.errors import KorvidError
from korvid.k8s.errors import NotFound
from korvid.k8s.resources import NAMESPACES, Ref
from korvid.nursery.supervise import Signal
from korvid.text.lines import Line
from korvid.workspace.views.resources import Extension, ResourceView

_AGAIN_SECONDS = 3


class VanishedNamespace(Extension):
    def __init__(self, view: ResourceView) -> None:
        self._view = view
        self._notes: list[str] = []

    def below(self, width: int) -> list[Line]:
        return [[("warn", f" {note}")] for note in self._notes[:3]]

    async def run(self) -> None:
        changed, scoped = Signal(), [store for store in self._view.stores if store.query.namespace]
        with contextlib.ExitStack() as subscriptions:
            for store in scoped:
                subscriptions.enter_context(store.subscribed(lambda _: changed.fire()))
            while True:
                empty = [store.query.namespace for store in scoped if store.complete and not store.rows]
                notes = [note for name in empty if (note := await self._look(name))]
                if notes != self._notes:
                    self._notes = notes
                    self._view.changed()
                await (trio.sleep(_AGAIN_SECONDS) if notes else changed.wait())

    async def _look(self, name: str) -> str:
        try:
            namespace = await self._view.session.cluster.get(Ref(NAMESPACES, "", name))
        except NotFound:
            return f"there is no namespace {name}"
        except KorvidError:
            return ""  # many may not ask
        return f"namespace {name} is being deleted" if namespace["metadata"].get("deletionTimestamp") else ""

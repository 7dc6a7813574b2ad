"""Keeping a view of one object current."""

from collections.abc import Awaitable, Callable

import trio

from korvid.errors import KorvidError, explain
from korvid.k8s.cluster import Cluster, Manifest, escape_field
from korvid.k8s.errors import NotFound
from korvid.k8s.resources import Ref
from korvid.k8s.store import Freshness, Query
from korvid.nursery.supervise import Signal
from korvid.text.lines import Line

_AT_MOST_EVERY = 0.3


class LiveObject:
    """Reads an object, and again whenever it changes. What was read stays when it goes, and the status says so."""

    def __init__(self, cluster: Cluster, ref: Ref, changed: Callable[[], None]) -> None:
        self._cluster, self._ref, self._changed = cluster, ref, changed
        self.status: Line = []
        self.again = Signal()

    async def run(self, show: Callable[[Manifest], Awaitable[object]]) -> None:
        ref = self._ref
        await show(await self._cluster.get(ref))
        query = Query(ref.resource, ref.namespace, fields=f"metadata.name={escape_field(ref.name)}")
        with self._cluster.watch(query, lambda _: self.again.fire()) as store:
            self.again.fire()
            while True:
                await self.again.wait()
                try:
                    if store.freshness is Freshness.STALE:
                        raise KorvidError(store.error)
                    await show(await self._cluster.get(ref))
                    self.status = [("warn", "  not live")] if store.freshness is Freshness.FAILED else []
                except NotFound:
                    self.status = [("error", "  deleted")]
                except KorvidError as error:
                    self.status = [("error", f"  stale: {explain(error)}")]
                self._changed()
                await trio.sleep(_AT_MOST_EVERY)

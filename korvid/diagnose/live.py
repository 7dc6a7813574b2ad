"""A diagnosis that stays current: lists become watches, and what was read about an incident is kept for a while."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import trio

from korvid.diagnose.facts import Facts, Want
from korvid.diagnose.gather import Gatherer
from korvid.diagnose.report import Report
from korvid.diagnose.run import examine
from korvid.diagnose.shapes import is_custom
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster
from korvid.k8s.errors import NotFound
from korvid.k8s.resources import Ref, Resource
from korvid.k8s.store import Query, Store
from korvid.nursery.supervise import Signal

_TICK = 5  # time alone turns "starting" into "stuck"
_READS_KEPT = 15
_KINDS_KEPT = 120
_MOST_WATCHES = 80  # beyond which custom kinds are listed at intervals


class Follower(Gatherer):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.stores: dict[Query, Store] = {}
        self._watches = contextlib.ExitStack()
        self._changed = Signal()
        self._kept: dict[Want, tuple[float, Any]] = {}  # until when, and the answer or the error
        self._kinds: tuple[float, list[Resource]] = (0, [])

    async def run(self, namespaces: Sequence[str], ref: Ref | None, publish: Callable[[Report], object]) -> NoReturn:
        with self._watches:
            while True:
                try:
                    report = await examine(self, namespaces, ref)
                except KorvidError as error:
                    report = Report(unread=(str(error),), blind=True)
                publish(report)
                now = trio.current_time()
                self._kept = {want: kept for want, kept in self._kept.items() if kept[0] > now}
                # However large the cluster and however fast it changes, the rules get a small share of a core.
                await trio.sleep(max(1, sum(len(store.rows) for store in self.stores.values()) / 4000))
                with trio.move_on_after(_TICK):
                    await self._changed.wait()

    async def custom_kinds(self) -> list[Resource]:
        if trio.current_time() > self._kinds[0]:
            self._kinds = trio.current_time() + _KINDS_KEPT, await super().custom_kinds()
        return self._kinds[1]

    async def settle(self, facts: Facts, rules: Callable[[Facts], Any]) -> Any:
        await self.learn(facts, [query for query in self.stores if query not in facts.known])
        return await super().settle(facts, rules)

    async def answer(self, want: Want) -> Any:
        if isinstance(want, Query) and (want in self.stores or not is_custom(want.resource)):
            return await self._watched(want)
        if want not in self._kept:
            try:
                answer = await super().answer(want)
            except KorvidError as error:
                answer = error
            # With many incidents, each is read again less often.
            seconds = _KINDS_KEPT if isinstance(want, Query) else _READS_KEPT + len(self._kept) / 4
            self._kept[want] = trio.current_time() + seconds, answer
            # Most custom kinds have no objects, and are not worth a connection.
            if isinstance(want, Query) and isinstance(answer, dict) and answer and len(self.stores) < _MOST_WATCHES:
                self._watch(want)
        if isinstance(answer := self._kept[want][1], Exception):
            raise answer.with_traceback(None)
        return answer

    def _watch(self, query: Query) -> Store:
        if query not in self.stores:
            self.stores[query] = self._watches.enter_context(self.cluster.watch(query, lambda _: self._changed.fire()))
        return self.stores[query]

    async def _watched(self, query: Query) -> Any:
        store = self._watch(query)
        try:
            return dict((await self.cluster.snapshot(store.query)).rows)
        except NotFound:
            return {}
        except KorvidError as error:
            raise error.with_traceback(None) from None

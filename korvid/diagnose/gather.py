"""All of a diagnosis's I/O: it reads what the rules asked for, and runs them until they ask for nothing new."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import trio

from korvid.diagnose.facts import Facts, Read, Want, query_for
from korvid.diagnose.shapes import is_custom
from korvid.errors import KorvidError
from korvid.k8s.api import JSON
from korvid.k8s.cluster import Cluster
from korvid.k8s.errors import ClusterError, Forbidden, NotFound
from korvid.k8s.logs import read_log
from korvid.k8s.reflector import LIST_SECONDS
from korvid.k8s.resources import EVENTS, Resource
from korvid.k8s.rows import Key, Row, RowDecoder
from korvid.k8s.store import Query
from korvid.nursery.supervise import plain_errors
from korvid.nursery.threads import in_thread

T = TypeVar("T")
MOST_READS = 1000  # about single objects, in one diagnosis
_METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"
_ONE_METADATA = f"{JSON};as=PartialObjectMetadata;v=v1;g=meta.k8s.io"
_AT_ONCE = 12
_ROUNDS = 10
_LOG_LINES = 100
# A kubelet or an aggregated API may never answer.
_IMPATIENT_SECONDS = 10
_TOO_MANY = f"the details of some incidents: one diagnosis makes at most {MOST_READS} such reads; narrow the scope"


class Gatherer:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._at_once = trio.Semaphore(_AT_ONCE)
        self._discovery_gaps: list[str] = []

    async def custom_kinds(self) -> list[Resource]:
        discovery = self.cluster.discovery
        self._discovery_gaps = ["custom resources: no list of kinds came in time"]
        with trio.move_on_after(_IMPATIENT_SECONDS):
            try:
                await discovery.refresh()
                self._discovery_gaps = [f"{name}: this API does not answer" for name in discovery.unavailable]
            except KorvidError as error:
                self._discovery_gaps = [f"custom resources: {error}"]
        return [each for each in discovery.known if is_custom(each) and "list" in each.verbs]

    async def settle(self, facts: Facts, rules: Callable[[Facts], T]) -> T:
        """What the rules make of the facts, once they have all that they ask for."""
        for _ in range(_ROUNDS):
            facts.asked.clear()
            result = await in_thread(rules, facts)
            if not (wants := [want for want in facts.asked if want not in facts.known]):
                break
            await self.learn(facts, wants)
        return result

    async def learn(self, facts: Facts, wants: Iterable[Want]) -> None:
        async def learn_one(want: Want) -> None:
            try:
                facts.known[want] = await self.answer(want)
            except KorvidError as error:
                facts.known[want] = error

        reads = sum(isinstance(want, Read) for want in facts.known)
        with plain_errors():
            async with trio.open_nursery() as nursery:
                for want in wants:
                    reads += isinstance(want, Read)
                    if isinstance(want, Read) and reads > MOST_READS and not facts.is_asked_about(want.ref):
                        facts.known[want] = KorvidError(_TOO_MANY)
                    else:
                        nursery.start_soon(learn_one, want)

    async def answer(self, want: Want) -> Any:
        patient = isinstance(want, Query) and not is_custom(want.resource)
        async with self._at_once:
            with trio.move_on_after(LIST_SECONDS if patient else _IMPATIENT_SECONDS):
                if query := query_for(want):
                    return await self._list(query)
                assert isinstance(want, Read)
                if want.what == "object":
                    return await self.cluster.get(want.ref)
                if want.what == "managed fields":  # these alone, since a Secret's annotations may hold its data
                    found = await self.cluster.api.get(want.ref.path(), accept=_ONE_METADATA)
                    return found["metadata"].get("managedFields")
                return await read_log(self.cluster.api, want.ref, previous=want.what != "log", tail=_LOG_LINES)
        raise ClusterError("no answer in time")

    async def _list(self, query: Query) -> dict[Key, Row]:
        api, rows = self.cluster.api, dict[Key, Row]()
        version = None if query.resource == EVENTS else "0"  # the server keeps no cache of events
        params = {"labelSelector": query.labels, "fieldSelector": query.fields, "resourceVersion": version}
        path, decode = query.resource.list_path(query.namespace), RowDecoder(query.detail, api.now).listed
        accept = JSON if query.detail else _METADATA_ONLY
        with contextlib.suppress(NotFound):  # a kind that the server lacks has no objects
            async with api.stream(path, params, decode, accept=accept, timeout=LIST_SECONDS, backlog=4) as stream:
                async for batches in stream:
                    rows.update((row.key, row) for batch in batches for row in batch.rows)
        return rows

    def unread(self, facts: Facts) -> tuple[str, ...]:
        gaps = [*self._discovery_gaps, *facts.faults]
        for want, needed in facts.asked.items():
            error = facts.known.get(want, KorvidError("the references go too deep"))
            if isinstance(error, Forbidden):
                gaps += [str(error)] * needed
            elif isinstance(error, Exception) and not isinstance(error, NotFound):
                what = want.resource.name if isinstance(want, Query) else f"{want.what} of {want.ref}"
                gaps.append(_TOO_MANY if str(error) == _TOO_MANY else f"{what}: {error}")
        return tuple(gaps)

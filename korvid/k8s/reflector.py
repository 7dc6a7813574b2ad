"""Keeping a store equal to the server: list, watch, and never give up."""

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator

import trio
from msgspec.structs import replace

from korvid.errors import KorvidError
from korvid.k8s.api import Api, Params
from korvid.k8s.details import PodDetail
from korvid.k8s.errors import ApiError, Expired, Unreachable
from korvid.k8s.rows import ACCEPT_TABLE, Batch, RowDecoder
from korvid.k8s.store import Freshness, Store
from korvid.nursery.supervise import Backoff, Signal
from korvid.nursery.threads import ThreadStream

FIRST_PAGE = 100
SKETCH_FROM = 3000  # pods; fewer come whole within half a second
LIST_SECONDS = 120
POLL_SECONDS = 5
# The server ends each watch after this long, and the next resumes on the same connection. So a silence any longer
# proves a dead route, which nothing else in HTTP/1.1 would show.
WATCH_SECONDS = (7, 10)
_GRACE_SECONDS = 3


class Reflector:
    def __init__(self, api: Api, store: Store) -> None:
        self.store = store
        self._api = api
        self._decoder = RowDecoder(store.query.detail, api.now, store.query.resource)
        self._hurry = Signal()

    def retry_now(self) -> None:
        self._hurry.fire()

    async def run(self) -> None:
        # Knocking at a closed door costs a server nothing; one that answers with errors needs room.
        unreachable, refused = Backoff(0.25, 3), Backoff(0.5, 15)
        while True:
            started = trio.current_time()
            try:
                delay = await self._list_and_watch()
            except KorvidError as error:
                if trio.current_time() - started > WATCH_SECONDS[0]:
                    unreachable.reset()
                if isinstance(error, Unreachable):
                    refused.reset()
                else:
                    self.store.version = ""
                if not isinstance(error, Expired) or not self.store.complete:
                    self.store.fail(error)
                delay = (unreachable if isinstance(error, Unreachable) else refused).next_delay()
            else:
                if trio.current_time() - started > 1:
                    refused.reset()
                    unreachable.reset()
                elif not delay:
                    delay = unreachable.next_delay()  # something ends watches as they begin
            with trio.move_on_after(delay):
                await self._hurry.wait()

    async def _list_and_watch(self) -> float:
        """Returns how long to wait before the next round."""
        listed = not self.store.version
        if listed:
            await self._list()
        refusal = None
        if self.store.version and "watch" in self.store.query.resource.verbs:
            try:
                await self._watch()
                return 0
            except ApiError as error:
                if not listed or error.code not in (403, 405, 501):
                    raise
                refusal = error
        self.store.version = ""
        self.store.mark(Freshness.POLLING, refusal)
        return POLL_SECONDS + len(self.store.rows) / 500

    async def _list(self) -> None:
        store = self.store
        if store.complete:
            await self._load({})  # not from the cache, which may be behind what is on screen
        elif (page := await self._load({"limit": FIRST_PAGE})).more:
            if store.on_screen and store.query.detail is PodDetail and page.remaining - len(store.rows) > SKETCH_FROM:
                await self._sketch()
            await self._load({"resourceVersion": "0"})

    async def _sketch(self) -> None:
        """Rows with empty details, which the server encodes in a third of the time: any pod can be found meanwhile."""
        store, params = self.store, {"resourceVersion": "0", "includeObject": "Metadata"}
        async with self._request(params, self._decoder.listed, LIST_SECONDS, backlog=4) as stream:
            async for batches in stream:
                # With no version, each gives way to the full row.
                rows = [
                    replace(row, version="") for batch in batches for row in batch.rows if row.key not in store.rows
                ]
                store.apply([Batch(rows)])

    async def _load(self, params: Params) -> Batch:
        """Rows are replaced as they come, so that the screen is never blank. Returns the last piece."""
        store, last = self.store, Batch([])
        missing = set(store.rows)
        async with self._request(params, self._decoder.listed, LIST_SECONDS, backlog=4) as stream:
            async for batches in stream:
                for last in batches:
                    if missing:
                        missing.difference_update([row.key for row in last.rows])
                    store.apply([last])
                if not store.complete and store.rows:
                    store.mark(Freshness.PARTIAL)
        store.heard_at = self._api.now()
        if not last.more:
            store.complete, store.version = True, last.version
            store.announce(store.drop(missing))
        return last

    async def _watch(self) -> None:
        store, seconds = self.store, random.randint(*WATCH_SECONDS)
        params: Params = {
            "watch": True,
            "resourceVersion": store.version,
            "allowWatchBookmarks": True,
            "timeoutSeconds": seconds,
        }
        async with self._request(params, self._decoder.watched, seconds + _GRACE_SECONDS, backlog=2000) as stream:
            store.heard_at = self._api.now()
            store.mark(Freshness.LIVE)
            async for events in stream:
                store.version = next((event.version for event in reversed(events) if event.version), store.version)
                store.heard_at = self._api.now()
                store.apply(events)

    def _request(
        self, params: Params, parse: Callable[[Iterator[bytes]], Iterable[Batch]], seconds: float, backlog: int
    ) -> contextlib.AbstractAsyncContextManager[ThreadStream[Batch]]:
        query = self.store.query
        params = {
            "includeObject": "Object" if query.detail else "Metadata",
            "labelSelector": query.labels,
            "fieldSelector": query.fields,
            **params,
        }
        path = query.resource.list_path(query.namespace)
        # A watch's headers come at once, so waiting long for them would only hide a frozen server.
        timeout = _GRACE_SECONDS + 1 if "watch" in params else seconds
        return self._api.stream(
            path, params, parse, accept=ACCEPT_TABLE, timeout=timeout, silence=seconds, backlog=backlog
        )

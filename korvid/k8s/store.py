"""The rows of one query, and how far they can be trusted. It wakes subscribers and never waits for them."""

import contextlib
import enum
from collections.abc import Callable, Iterable, Iterator

import attrs

from korvid.k8s.resources import Resource
from korvid.k8s.rows import Batch, Detail, Heading, Key, Row


@attrs.frozen
class Query:
    resource: Resource
    namespace: str = ""  # all of them
    labels: str = ""
    fields: str = ""
    detail: Detail = None  # see RowDecoder


class Freshness(enum.StrEnum):
    """From best to worst."""

    LIVE = "live"
    POLLING = "polling"
    PARTIAL = "partial"
    LOADING = "loading"
    STALE = "stale"
    FAILED = "failed"  # nothing was ever listed


Subscriber = Callable[[list[Key]], object]


class Store:
    def __init__(self, query: Query) -> None:
        self.query = query
        self.rows: dict[Key, Row] = {}
        self.headings: tuple[Heading, ...] = ()
        self.freshness = Freshness.LOADING
        self.error: Exception | None = None  # why it is stale, failed or polling
        self.complete = False  # a whole list has arrived
        self.on_screen = False  # someone is looking, so rows are worth having before the list is whole
        self.version = ""  # where to watch from; empty when a list is due
        self.heard_at = 0.0  # when the server was last heard from, by its clock
        self._subscribers: list[Subscriber] = []

    @contextlib.contextmanager
    def subscribed(self, subscriber: Subscriber) -> Iterator[None]:
        """Have a quick function called with the keys that changed, or with none when only the freshness did."""
        self._subscribers.append(subscriber)
        try:
            yield
        finally:
            self._subscribers.remove(subscriber)

    def apply(self, batches: Iterable[Batch]) -> None:
        """Take in what the server sent, and tell the subscribers once."""
        changed, headings = [], self.headings
        for batch in batches:
            changed += self.drop([row.key for row in batch.rows]) if batch.deleted else self.put(batch.rows)
            self.headings = batch.headings or self.headings
        if changed or headings != self.headings:
            self.announce(changed)

    def put(self, rows: Iterable[Row]) -> list[Key]:
        changed = []
        for row in rows:
            key = row.namespace, row.name
            old = self.rows.get(key)
            if old is None or not row.version or old.version != row.version or old.uid != row.uid:
                self.rows[key] = row
                changed.append(key)
        return changed

    def drop(self, keys: Iterable[Key]) -> list[Key]:
        return [key for key in keys if self.rows.pop(key, None)]

    def announce(self, keys: list[Key]) -> None:
        for subscriber in list(self._subscribers):
            subscriber(keys)

    def mark(self, freshness: Freshness, error: Exception | None = None) -> None:
        if (freshness, str(error)) != (self.freshness, str(self.error)):
            self.freshness, self.error = freshness, error
            self.announce([])

    def fail(self, error: Exception) -> None:
        self.mark(Freshness.STALE if self.complete or self.rows else Freshness.FAILED, error)

"""Events, with repeats folded. They come from the core group, since the `view` role grants no other."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable

import attrs

from korvid.k8s.cluster import Cluster, events_about
from korvid.k8s.details import EventDetail, Involved
from korvid.k8s.resources import EVENTS, Ref
from korvid.k8s.rows import Metadata
from korvid.k8s.store import Query
from korvid.k8s.units import age, timestamp


@attrs.frozen
class Event:
    """One thing that was said about one object, however often."""

    namespace: str
    name: str  # of the latest Event object that said it
    about: Involved
    type: str  # Normal or Warning
    reason: str
    message: str
    count: int
    first_seen: float
    last_seen: float

    @classmethod
    def of(cls, namespace: str, name: str, created: float, detail: EventDetail) -> "Event":
        last = detail.last_seen or created
        said = detail.involved_object, detail.type, detail.reason, detail.message.strip()
        return cls(namespace, name, *said, max(detail.times, 1), min(detail.first_seen or last, last), last)

    @property
    def object(self) -> str:
        return f"{self.about.kind.lower()}/{self.about.name}"

    @property
    def topic(self) -> Hashable:
        """What repeats have in common."""
        return self.namespace, self.about, self.type, self.reason, self.message

    def text(self, now: float) -> str:
        """`2m ago Warning BackOff pod/web (x12 over 9m): Back-off restarting failed container`"""
        times = f" (x{self.count} over {age(self.last_seen - self.first_seen)})" if self.count > 1 else ""
        return f"{age(now - self.last_seen)} ago {self.type} {self.reason} {self.object}{times}: {self.message}"


def merged(repeats: Collection[Event]) -> Event:
    latest = max(repeats, key=lambda event: event.last_seen)
    if len(repeats) == 1:
        return latest
    count, first = sum(event.count for event in repeats), min(event.first_seen for event in repeats)
    return attrs.evolve(latest, count=count, first_seen=first)


def fold(events: Iterable[Event]) -> list[Event]:
    """Repeats as one, newest first."""
    topics = defaultdict(list)
    for event in events:
        topics[event.topic].append(event)
    return sorted(map(merged, topics.values()), key=lambda event: (event.last_seen, event.name), reverse=True)


class _Listed(EventDetail):
    metadata: Metadata = Metadata()


async def read_events(
    cluster: Cluster, namespace: str = "", *, about: Ref | None = None, warnings_only: bool = False
) -> list[Event]:
    """Of one object, else of a namespace, else of the cluster: folded, newest first."""
    query = events_about(about) if about else Query(EVENTS, namespace)
    fields = ",".join(filter(None, [query.fields, "type=Warning" if warnings_only else ""]))
    events: list[Event] = []

    def take(items: list[_Listed]) -> None:
        for item in items:
            metadata = item.metadata
            events.append(Event.of(metadata.namespace, metadata.name, timestamp(metadata.creation_timestamp), item))

    await cluster.scan(EVENTS, take, _Listed, query.namespace, fields=fields)
    return fold(events)


class Timeline:
    """Warnings by the minute. An event keeps only its first and last time, so repeats are spread evenly between."""

    def __init__(self) -> None:
        self._steps: dict[int, float] = defaultdict(float)  # by how much the rate changes at each minute

    def add(self, event: Event, sign: int = 1) -> None:
        if event.type != "Warning":
            return
        first, last = int(event.first_seen // 60), int(event.last_seen // 60)
        rate = sign * event.count / (last - first + 1)
        self._steps[first] += rate
        self._steps[last + 1] -= rate

    def last_hour(self, now: float) -> list[float]:
        """Sixty counts, the oldest first."""
        start = int(now // 60) - 59
        rate = sum(step for minute, step in self._steps.items() if minute < start)
        return [round(rate := rate + self._steps.get(minute, 0), 6) for minute in range(start, start + 60)]

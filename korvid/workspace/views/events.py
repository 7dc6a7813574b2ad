"""Events: newest first, repeats folded, under a timeline of the Warnings."""

import itertools
from collections.abc import Hashable, Iterable

import attrs
import msgspec
import trio

from korvid.errors import KorvidError
from korvid.k8s.cluster import escape_field
from korvid.k8s.events import Event, Timeline, merged
from korvid.k8s.ownership import ref_to
from korvid.k8s.resources import EVENTS, NODES, Ref, Resource
from korvid.k8s.rows import Key, Row
from korvid.k8s.store import Query
from korvid.k8s.units import age
from korvid.nursery.backlog import Backlog
from korvid.text.lines import Line, paragraph, wrap_line
from korvid.workspace.address import Address
from korvid.workspace.columns import Column, age_column
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views.resources import ResourceView, view_of

_WARNINGS = "type=Warning"
_BARS = "▁▂▃▄▅▆▇█"
_DETAIL_LINES = 3


class EventsView(ResourceView):
    """A row stands for all events of one topic, and holds their `Event` as its detail."""

    stays_at_top = True

    def __init__(self, session: Session, address: Address) -> None:
        super().__init__(session, address)
        self.resource = EVENTS
        self._folded: dict[Key, Row] = {}  # the Event objects that the rows account for
        self._topics: dict[Hashable, tuple[Key, dict[Key, Event]]] = {}  # its row's key, and its events
        self._numbers = itertools.count()
        self._backlog = Backlog[Key]()
        self._timeline, self._minute = Timeline(), 0
        self.own_filter = _WARNINGS if _WARNINGS in self._terms else ""
        self.rebuild_columns()
        self.rearrange()

    @property
    def _terms(self) -> list[str]:
        return self.where.fields.split(",") if self.where.fields else []

    @property
    def _about(self) -> str:
        """The one object that it is about, if it is."""
        terms = dict(term.partition("=")[::2] for term in self._terms)
        kind, name = terms.get("involvedObject.kind", ""), terms.get("involvedObject.name", "")
        return f"{kind.lower()}/{name}" if kind and name else ""

    @property
    def title(self) -> str:  # type: ignore[override]
        if self._about:
            return f"{'warnings' if self.own_filter else 'events'} of {self._about}"
        return super().title

    @property
    def settled(self) -> bool:  # type: ignore[override]
        return super().settled and not self._backlog

    def toggle_warnings(self) -> None:
        """The term is kept in the address but applied here, so that nothing is loaded again."""
        self.own_filter = "" if self.own_filter else _WARNINGS
        terms = [term for term in self._terms if term != _WARNINGS] + [self.own_filter]
        self.where = attrs.evolve(self.where, fields=",".join(filter(None, terms)))
        self.rearrange()

    def queries(self, resource: Resource) -> list[Query]:
        fields = ",".join(term for term in self._terms if term != _WARNINGS)
        return [attrs.evolve(query, fields=fields) for query in super().queries(resource)]

    async def run(self) -> None:
        self._backlog.add(self._folded)  # some may have gone while it was covered
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._backlog.run, self._fold)
            await super().run()

    def update(self, changes: Iterable[tuple[Key, Row | None]]) -> None:
        self._backlog.add([key for key, _ in changes])

    def _stored(self, key: Key) -> Row | None:
        for store in self.stores:
            if row := store.rows.get(key):
                return row
        return None

    def _fold(self, keys: list[Key]) -> None:
        touched: dict[Hashable, None] = {}
        for key in keys:
            row, before = self._stored(key), self._folded.get(key)
            if row is before:
                continue
            if before:
                event = Event.of(*key, before.created, before.detail)
                touched[topic := event.topic] = None
                del self._folded[key], self._topics[topic][1][key]
                self._timeline.add(event, -1)
            if row:
                event = Event.of(*key, row.created, row.detail)
                touched[topic := event.topic] = None
                if topic not in self._topics:
                    # An Event's message can change, while the row that it began stays for the others.
                    self._topics[topic] = (key[0], f"#{next(self._numbers)}") if key in self.index.rows else key, {}
                self._folded[key], self._topics[topic][1][key] = row, event
                self._timeline.add(event)
        super().update([self._row_of(topic) for topic in touched])
        if touched or (keys and not self._backlog):
            self.changed()

    def _row_of(self, topic: Hashable) -> tuple[Key, Row | None]:
        key, events = self._topics[topic]
        if not events:
            del self._topics[topic]
            return key, None
        event = merged(events.values())
        latest = self._folded[event.namespace, event.name]
        return key, msgspec.structs.replace(latest, name=key[1], detail=event)

    def rebuild_columns(self) -> None:
        now = self.session.cluster.api.now
        where = Column("NAMESPACE", lambda row: row.namespace, priority=3, least=12)
        about = Column("OBJECT", lambda row: row.detail.object, priority=0, least=18)
        self.columns = [
            age_column("AGE", lambda row: row.detail.last_seen, now, priority=0),
            *([where] if len(self.namespaces) != 1 and not self._about else []),
            Column("TYPE", lambda row: row.detail.type, priority=2),
            Column("REASON", lambda row: row.detail.reason, priority=0, least=14),
            *([] if self._about else [about]),
            Column("COUNT", lambda row: str(row.detail.count), wide=True, right=True),
            age_column("FIRST SEEN", lambda row: row.detail.first_seen, now, wide=True),
            Column("MESSAGE", _message, priority=1, least=44),
        ]

    def natural_order(self, row: Row) -> float:
        return -float(row.detail.last_seen)

    def row_style(self, row: Row) -> str:
        return "warn" if row.detail.type == "Warning" else ""

    def ref(self, row: Row) -> Ref:
        return Ref(EVENTS, row.namespace, row.detail.name, row.uid)

    def involved(self) -> Ref:
        """The object that the cursor's event is about."""
        if not (rows := self.chosen()):
            raise KorvidError("nothing is selected")
        event: Event = (self.row or rows[0]).detail
        ref = ref_to(self.session.cluster, event.about, event.about.namespace or event.namespace)
        if not ref.resource.plural:
            self.session.start(self.session.cluster.discovery.refresh)
            raise KorvidError(f"no kind {event.about.kind} is known here; looking again")
        return attrs.evolve(ref, uid="") if ref.resource == NODES else ref  # the kubelet gives the name as the UID

    def enter(self) -> View:
        return table_of(self.session, self.involved())

    def tick(self) -> bool:
        return super().tick() or self._minute != self.session.cluster.api.now() // 60

    def above(self, width: int) -> list[Line]:
        now = self.session.cluster.api.now()
        self._minute, counts = int(now // 60), self._timeline.last_hour(now)
        if not any(store.complete for store in self.stores) or not self.settled:
            return [*super().above(width), []]
        if not (total := round(sum(counts))):
            return [*super().above(width), [("dim", " no Warnings in the last hour")]]
        label = f" now {total} Warning{'s' * (total > 1)}"
        step = next((step for step in (1, 2, 3, 4, 6) if 60 // step + len(label) + 4 <= width), 12)
        cells = [sum(counts[start : start + step]) for start in range(0, 60, step)]
        bars = [("warn", _BARS[round(cell / max(cells) * 7)]) if cell > 0 else ("dim", "·") for cell in cells]
        return [*super().above(width), [("dim", " 1h "), *bars, ("dim", label[:4]), ("warn", label[4:])]]

    def below(self, width: int) -> list[Line]:
        """The cursor's event in full, in a fixed number of lines so that the table does not jump."""
        if not (row := self.row):
            return []
        event: Event = row.detail
        times = f", {event.count} times in {age(event.last_seen - event.first_seen)}" if event.count > 1 else ""
        about = f"─ {event.type} {event.reason}: {event.object} in {event.namespace}{times} "
        lines = wrap_line([("", " ".join(event.message[: width * 4].split()))], width)
        if len(lines) > _DETAIL_LINES:
            lines[_DETAIL_LINES - 1] = paragraph("… y shows the rest", width, "dim")[0]
        return [[("dim", about.ljust(width, "─"))], *lines, [], []][: _DETAIL_LINES + 1]


def _message(row: Row) -> str:
    event: Event = row.detail
    return f"×{event.count} {event.message}" if event.count > 1 else event.message


def table_of(session: Session, ref: Ref) -> View:
    """A table that holds the one object, or says that it has gone; the cursor cannot land on a neighbour."""
    namespaces = (ref.namespace,) if ref.namespace else session.workspace.pane.namespaces
    return view_of(session, Address(ref.resource.name, namespaces, fields=f"metadata.name={escape_field(ref.name)}"))

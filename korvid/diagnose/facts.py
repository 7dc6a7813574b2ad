"""What rules know of a cluster. Asking never waits: what is not known yet is noted, and the rules run again with it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from korvid.diagnose.report import Evidence, Finding, Severity
from korvid.diagnose.shapes import OWNERS, Condition, shape_of
from korvid.k8s.cluster import Manifest, events_about
from korvid.k8s.details import EventDetail
from korvid.k8s.errors import NotFound
from korvid.k8s.resources import NAMESPACES, Ref, Resource
from korvid.k8s.rows import Key, Row
from korvid.k8s.store import Query

# Objects that are applied together arrive in any order, so even a plain error may be over within this many seconds.
SETTLE = 15
# How long something may be under way, with no error, before it counts as stuck.
PATIENCE = 60


@attrs.frozen
class Read:
    """A read about one object. A new `version` of the object makes it a new read."""

    what: str  # object, managed fields, events, log or previous log
    ref: Ref
    version: str = ""


Want = Query | Read


def ref_of(resource: Resource, row: Row) -> Ref:
    return Ref(resource, row.namespace, row.name, row.uid)


def identity(ref: Ref) -> tuple[str, str, str]:
    """What two references to one object share, whatever their version, UID or container."""
    return ref.resource.name, ref.namespace, ref.name


def link(ref: Ref, blames: Ref) -> Finding:
    """Says only that an object is affected by whatever is wrong with another."""
    return Finding(Severity.INFO, ref, "", "", blames=blames)


def field(ref: Ref, path: str, value: object) -> Evidence:
    return Evidence("field", ref, str(value), path)


def stated(ref: Ref, condition: Condition) -> Evidence:
    return field(ref, f"status.conditions.{condition.type}", condition)


def happened(ref: Ref, event: EventDetail) -> Evidence:
    return Evidence("event", ref, f"{event.reason}: {event.message}")


def pairs(labels: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def some(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


class Facts:
    """Each answer is None when it is not known, whether that is "not yet" or "could not be read"."""

    def __init__(self, namespaces: tuple[str, ...], now: float, focus: Ref | None = None) -> None:
        self.namespaces, self.now, self.focus = namespaces, now, focus
        self.custom_kinds: list[Resource] = []
        self.known: dict[Want, Any] = {}  # a list as rows by key; an error where a read failed
        self.asked: dict[Want, bool] = {}  # to whether a refusal is worth telling
        self.faults: list[str] = []  # rules that could not finish
        self._by_namespace: dict[Query, dict[str, list[Row]]] = {}
        self._by_label: dict[tuple[Resource, str], dict[tuple[str, str], list[Row]]] = {}
        self._by_owner: dict[tuple[Resource, str], dict[str, list[Row]]] = {}

    def covers(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces

    def is_asked_about(self, ref: Ref) -> bool:
        """Whether it is the focus or, going by its name, one of the focus's own."""
        return self.focus is not None and ref.name.startswith(self.focus.name)

    def query(self, resource: Resource, namespace: str = "") -> Query:
        return Query(resource, namespace if self.namespaces and resource.namespaced else "", detail=shape_of(resource))

    def ask(self, want: Want, *, needed: bool = True) -> Any:
        self.asked[want] = needed or self.asked.get(want, False)
        answer = self.known.get(want)
        return None if isinstance(answer, Exception) else answer

    def table(self, resource: Resource, namespace: str = "", *, needed: bool = True) -> dict[Key, Row] | None:
        rows: dict[Key, Row] | None = self.ask(self.query(resource, namespace), needed=needed)
        return rows

    def each(self, resource: Resource) -> Iterator[Row]:
        """The objects in scope. Cluster-wide kinds lie outside a namespace, whose user may well be refused them."""
        for namespace in (resource.namespaced and self.namespaces) or ("",):
            yield from (
                self.table(resource, namespace, needed=resource.namespaced or not self.namespaces) or {}
            ).values()

    def rows(self, resource: Resource, namespace: str = "") -> list[Row] | None:
        """The objects in one namespace, in scope or not."""
        query = self.query(resource, namespace)
        if (table := self.ask(query)) is None:
            return None
        if query not in self._by_namespace:
            grouped = self._by_namespace[query] = {}
            for row in table.values():
                grouped.setdefault(row.namespace, []).append(row)
        return self._by_namespace[query].get(namespace, [])

    def labelled(self, resource: Resource, namespace: str, labels: Mapping[str, str]) -> list[Row] | None:
        """The objects that have all of these labels, of which there is at least one."""
        if (rows := self.rows(resource, namespace)) is None:
            return None
        if (index := self._by_label.get((resource, namespace))) is None:
            index = self._by_label[resource, namespace] = {}
            for row in rows:
                for pair in row.labels.items():
                    index.setdefault(pair, []).append(row)
        fewest = min((index.get(pair, []) for pair in labels.items()), key=len)
        return [row for row in fewest if labels.items() <= row.labels.items()]

    def owned(self, resource: Resource, owner: Ref) -> list[Row]:
        if (rows := self.rows(resource, owner.namespace)) is None:
            return []
        if (index := self._by_owner.get((resource, owner.namespace))) is None:
            index = self._by_owner[resource, owner.namespace] = {}
            for row in rows:
                for each in row.owners:
                    index.setdefault(each.uid, []).append(row)
        return index.get(owner.uid, [])

    def row(self, resource: Resource, namespace: str, name: str) -> Row | None:
        return (self.table(resource, namespace) or {}).get((namespace, name))

    def lacks(self, resource: Resource, namespace: str, name: str) -> bool:
        """Whether the object is known not to exist."""
        table = self.table(resource, namespace)
        return table is not None and (namespace, name) not in table

    def whole(self, ref: Ref, version: str = "") -> Manifest | None:
        manifest: Manifest | None = self.ask(Read("object", ref, version))
        return manifest

    def unreadable(self, ref: Ref, version: str = "") -> bool:
        """Whether reading it failed, other than by its having gone."""
        answer = self.known.get(Read("object", ref, version))
        return isinstance(answer, Exception) and not isinstance(answer, NotFound)

    def namespace_read(self, name: str) -> Read:
        return Read("object", Ref(NAMESPACES, "", name))

    def log(self, container: Ref, *, previous: bool, version: str = "") -> str | None:
        text: str | None = self.ask(Read("previous log" if previous else "log", container, version))
        return text

    def events(self, ref: Ref, version: str = "") -> list[EventDetail]:
        """Newest first."""
        rows = self.ask(Read("events", ref, version)) or {}
        return sorted((row.detail for row in rows.values()), key=lambda event: -event.last_seen)

    def warning(self, ref: Ref, version: str = "", *reasons: str) -> EventDetail | None:
        """The newest, with one of these reasons if any are given."""
        warnings = (each for each in self.events(ref, version) if each.type == "Warning")
        return next((each for each in warnings if not reasons or each.reason in reasons), None)

    def owners(self, resource: Resource, row: Row) -> list[Ref]:
        """The object, then its built-in controllers up to the topmost."""
        chain, current = [ref_of(resource, row)], row
        while len(chain) < 5 and (owner := next((each for each in current.owners if each.controller), None)):
            if not (kind := OWNERS.get((owner.api_version.rpartition("/")[0], owner.kind))):
                break
            chain.append(Ref(kind, row.namespace, owner.name, owner.uid))
            current = self.row(kind, row.namespace, owner.name) or Row("", "")
        return chain


def query_for(want: Want) -> Query | None:
    """The list that answers a want, if one does."""
    return want if isinstance(want, Query) else events_about(want.ref) if want.what == "events" else None

"""The live objects behind a tree. Looking something up starts reading it; what is no longer looked at stops."""

import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterator
from typing import TypeVar

import attrs
import trio

from korvid.diagnose.rbac import Action
from korvid.errors import KorvidError, explain
from korvid.k8s import ownership
from korvid.k8s.cluster import Manifest, escape_field
from korvid.k8s.details import detail_of
from korvid.k8s.errors import NotFound
from korvid.k8s.resources import CRON_JOBS, DEPLOYMENTS, JOBS, PODS, REPLICA_SETS, WORKLOADS, Ref, Resource
from korvid.k8s.rows import Heading, Key, Row
from korvid.k8s.store import Query, Store
from korvid.nursery.backlog import Backlog
from korvid.nursery.supervise import Signal
from korvid.workspace.health import health_of
from korvid.workspace.rights import Rights
from korvid.workspace.session import Session

USUALLY_OWNS = dict.fromkeys(WORKLOADS, PODS) | {DEPLOYMENTS: REPLICA_SETS, CRON_JOBS: JOBS}
_SEARCH_SECONDS = 30  # between searches, and as many times as long as the last one took
_AT_ONCE = 4


@attrs.define(eq=False)
class Node:
    """An object, or without a row the place of one: `state` is then `missing`, `loading…` or `not read`."""

    ref: Ref
    row: Row | None = None
    health: str = ""
    headings: tuple[Heading, ...] = ()
    state: str = ""


class Reading:
    """Something that is kept read while a tree shows it."""

    def __init__(self, session: Session, changed: Callable[[], None]) -> None:
        self.session, self.cluster, self.changed = session, session.cluster, changed
        self.loaded = False
        self.unread: dict[str, str] = {}  # a kind, and why not
        self.scope = trio.CancelScope()

    async def run(self) -> None:
        raise NotImplementedError

    async def may_list(self, resource: Resource, namespace: str) -> bool:
        if denial := await self.session.part(Rights).denial(Action("list", resource, namespace=namespace)):
            self.unread[resource.plural] = denial
        return not denial

    async def search(self, kinds: list[Resource], namespace: str, read: Callable[[Resource], Awaitable[None]]) -> None:
        """Read each kind once, then rest."""
        started, at_once = trio.current_time(), trio.Semaphore(_AT_ONCE)

        async def one(kind: Resource) -> None:
            async with at_once:
                if await self.may_list(kind, namespace if kind.namespaced else ""):
                    try:
                        await read(kind)
                        self.unread.pop(kind.plural, None)
                    except KorvidError as error:
                        self.unread[kind.plural] = explain(error)
            self.changed()

        async with trio.open_nursery() as nursery:
            for kind in kinds:
                nursery.start_soon(one, kind)
        self.loaded = True
        self.changed()
        await trio.sleep(_SEARCH_SECONDS * max(trio.current_time() - started, 1))


class Watched(Reading):
    """A query's objects, by name and by owner."""

    def __init__(self, session: Session, changed: Callable[[], None], query: Query) -> None:
        super().__init__(session, changed)
        self.query = query
        self.store: Store | None = None
        self.nodes: dict[Key, Node] = {}
        self.owned: dict[str, dict[Key, Node]] = defaultdict(dict)
        self._backlog = Backlog[Key]()

    async def run(self) -> None:
        if await self.may_list(self.query.resource, self.query.namespace):
            with self.cluster.watch(self.query, self._backlog.add) as self.store:
                self._backlog.add(self.store.rows)
                await self._backlog.run(self._take)
        self.loaded = True
        self.changed()

    def _take(self, keys: list[Key]) -> None:
        store, resource = self.store, self.query.resource
        assert store
        health = health_of(store.headings)
        for key in keys:
            old = self.nodes.pop(key, None)
            for owner in old.row.owners if old and old.row else ():
                self.owned[owner.uid].pop(key, None)
                if not self.owned[owner.uid]:
                    del self.owned[owner.uid]
            if row := store.rows.get(key):
                node = self.nodes[key] = Node(Ref(resource, *key, row.uid), row, health(row), store.headings)
                for owner in row.owners:
                    self.owned[owner.uid][key] = node
        self.unread = {resource.plural: explain(store.error)} if store.error and not store.complete else {}
        self.loaded = bool(store.complete or store.error) and not self._backlog
        self.changed()

    @property
    def whole(self) -> bool:
        """What it does not hold does not exist."""
        return self.loaded and not self.unread


class Owners(Reading):
    """Which kinds each object owns. Watching every kind would take hundreds of connections, so they are searched."""

    def __init__(self, session: Session, changed: Callable[[], None], namespace: str) -> None:
        super().__init__(session, changed)
        self._namespace = namespace
        self.places: dict[str, dict[Resource, set[str]]] = {}  # by the owner's UID: a kind and its namespaces

    async def run(self) -> None:
        discovery = self.cluster.discovery
        while True:
            with contextlib.suppress(KorvidError):  # the watches say what is wrong
                await discovery.refresh()
            self.unread = dict.fromkeys(discovery.unavailable, "did not answer")
            kinds = [
                kind
                for kind in discovery.known
                if "watch" in kind.verbs and kind.plural != "events" and (kind.namespaced or not self._namespace)
            ]
            await self.search(kinds, self._namespace, self._read)

    async def _read(self, kind: Resource) -> None:
        for uid, namespace in await ownership.owners_among(self.cluster, kind, self._namespace):
            self.places.setdefault(uid, {}).setdefault(kind, set()).add(namespace)


class Users(Reading):
    """What refers to one ConfigMap, Secret, claim or service account."""

    def __init__(self, session: Session, changed: Callable[[], None], ref: Ref) -> None:
        super().__init__(session, changed)
        self._ref = ref
        self.found: dict[Resource, dict[Key, str]] = {kind: {} for kind in ownership.USERS[ref.resource]}

    async def run(self) -> None:
        while True:
            await self.search(list(self.found), self._ref.namespace, self._read)

    async def _read(self, kind: Resource) -> None:
        self.found[kind] = await ownership.users_among(self.cluster, kind, self._ref)


class Fetched(Reading):
    """One whole object, read again when its version changes."""

    def __init__(self, session: Session, changed: Callable[[], None], ref: Ref) -> None:
        super().__init__(session, changed)
        self._ref = ref
        self.manifest: Manifest = {}
        self._version, self._again = "", Signal()

    def expect(self, version: str) -> None:
        if self._version and version != self._version:
            self._again.fire()
        self._version = version

    async def run(self) -> None:
        while True:
            try:
                self.manifest, self.unread = await self.cluster.get(self._ref), {}
            except NotFound:
                self.manifest = {}
            except KorvidError as error:
                self.unread = {str(self._ref): explain(error)}
            self.loaded = True
            self.changed()
            await trio.sleep(1)
            with trio.move_on_after(_SEARCH_SECONDS if self.unread else float("inf")):
                await self._again.wait()


R = TypeVar("R", bound=Reading)


class Relations:
    def __init__(self, session: Session, nursery: trio.Nursery, changed: Callable[[], None]) -> None:
        self._session, self._nursery, self._changed = session, nursery, changed
        self.readings: dict[Hashable, Reading] = {}
        self._wanted: set[Hashable] = set()

    @contextlib.contextmanager
    def walk(self) -> Iterator[None]:
        """Around one pass over the tree."""
        self._wanted = set()
        yield
        for key in self.readings.keys() - self._wanted:
            self.readings.pop(key).scope.cancel()

    def read(self, kind: Callable[..., R], subject: Hashable) -> R:
        key = kind, subject
        self._wanted.add(key)
        if key not in self.readings:
            self.readings[key] = kind(self._session, self._changed, subject)
            self._nursery.start_soon(self._run, self.readings[key])
        return self.readings[key]  # type: ignore[return-value]

    def watched(self, resource: Resource, namespace: str, labels: str = "", fields: str = "") -> Watched:
        """The query is the one that a table makes, so that the two share a watch."""
        return self.read(Watched, Query(resource, namespace, labels, fields, detail_of(resource)))

    def node(self, ref: Ref) -> Node:
        if not ref.resource.plural:
            return Node(ref, state="unknown kind")
        by_name = "" if ref.namespace else f"metadata.name={escape_field(ref.name)}"
        watched = self.watched(ref.resource, ref.namespace, fields=by_name)
        node = watched.nodes.get((ref.namespace, ref.name))
        if node and ref.uid in ("", node.ref.uid):
            return node
        return Node(ref, state="missing" if watched.whole else "not read" if watched.loaded else "loading…")

    def owned(self, owner: Ref, owners: Owners) -> Iterator[Collection[Node]]:
        """One collection for each kind."""
        places = owners.places.get(owner.uid, {})
        if usual := USUALLY_OWNS.get(owner.resource):
            places = {usual: {owner.namespace}} | places
        for kind, namespaces in sorted(places.items(), key=lambda place: (place[0] != usual, place[0].name)):
            watched = self.watched(kind, min(namespaces) if len(namespaces) == 1 else "")
            yield watched.owned.get(owner.uid, {}).values()

    def manifest(self, node: Node) -> Manifest:
        assert node.row
        fetched = self.read(Fetched, node.ref)
        fetched.expect(node.row.version)
        return fetched.manifest

    @staticmethod
    async def _run(reading: Reading) -> None:
        with reading.scope:
            await reading.run()

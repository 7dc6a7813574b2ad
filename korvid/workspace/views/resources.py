"""The live table of any kind."""

import contextlib
from collections.abc import Sequence
from functools import partial

import attrs
import trio

from korvid.errors import explain
from korvid.k8s.details import detail_of
from korvid.k8s.errors import NotFound
from korvid.k8s.resources import NAMESPACES, NODES, PODS, SERVICES, WORKLOADS, Ref, Resource
from korvid.k8s.rows import Heading, Key, Row
from korvid.k8s.store import Freshness, Query, Store
from korvid.k8s.units import age
from korvid.text.lines import Line, paragraph
from korvid.workspace.address import Address
from korvid.workspace.columns import Column, server_columns
from korvid.workspace.health import health_of
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views.table import TableView

_STYLES = {Freshness.LIVE: "ok", Freshness.LOADING: "dim", Freshness.STALE: "error", Freshness.FAILED: "error"}
_SYNC_STEP = 2000


class Extension:
    """Adds to resource tables, through `hooks.extensions`. Call `view.rebuild_columns()` when the columns change."""

    settled = True  # its columns have what they were waiting for

    def columns(self, columns: list[Column]) -> list[Column]:
        return columns

    def below(self, width: int) -> list[Line]:
        return []

    def status(self) -> Line:
        return []

    async def run(self) -> None:
        """Runs while the table is in front."""


def freshness_status(stores: Sequence[Store], now: float) -> Line:
    """`live`, `partial` or `stale 12s`: the worst of these stores."""
    states = [store.freshness for store in stores]
    worst = max(states, key=list(Freshness).index, default=Freshness.LOADING)
    if worst is Freshness.FAILED and len(set(states)) > 1:
        worst = Freshness.PARTIAL
    heard = [store.heard_at for store in stores if store.freshness is Freshness.STALE and store.heard_at]
    since = f" {age(now - min(heard))}" if heard and worst is Freshness.STALE else ""
    return [(_STYLES.get(worst, "warn"), f"  {worst}{since}")]


class ResourceView(TableView):
    def __init__(self, session: Session, address: Address, title: str = "") -> None:
        super().__init__(session)
        self.where = address
        self.namespaces: tuple[str, ...] = address.namespaces or ()
        self.filter_text = address.filter
        self.resource = session.cluster.discovery.lookup(address.kind)
        self.stores: list[Store] = []
        self.extensions: list[Extension] = []
        self._own_title = title
        self._headings: tuple[Heading, ...] = ()
        self._health = health_of(())
        self._extended = 0
        self._nursery: trio.Nursery | None = None

    @property
    def title(self) -> str:  # type: ignore[override]
        kind = self.resource.plural if self.resource else self.where.kind
        scope = "" if self.resource and not self.resource.namespaced else f"({','.join(self.namespaces) or 'all'})"
        return self._own_title or f"{kind}{scope} {self.where.labels} {self.where.fields}".strip()

    @property
    def tags(self) -> tuple[str, ...]:  # type: ignore[override]
        if self.resource is None:
            return ("resources", "table")
        scalable = ("scalable",) if "scale" in self.resource.subresources else ()
        return (self.resource.name, *scalable, "resources", "object", "table")

    @property
    def address(self) -> str:  # type: ignore[override]
        return str(attrs.evolve(self.where, filter=self.filter_text))

    @property
    def settled(self) -> bool:  # type: ignore[override]
        listed = bool(self.stores) and all(store.complete or store.error for store in self.stores)
        return listed and all(extension.settled for extension in self.extensions)

    @property
    def empty_text(self) -> str:  # type: ignore[override]
        return "nothing could be read" if any(store.error for store in self.stores) else f"no {self.title}"

    def queries(self, resource: Resource) -> list[Query]:
        namespaces = self.namespaces if resource.namespaced and self.namespaces else ("",)
        return [Query(resource, name, self.where.labels, self.where.fields, detail_of(resource)) for name in namespaces]

    async def run(self) -> None:
        cluster = self.session.cluster
        self.resource = resource = await cluster.discovery.resolve(self.where.kind)
        with contextlib.ExitStack() as watches:
            stores: list[Store] = []
            for place, query in enumerate(self.queries(resource)):
                stores.append(watches.enter_context(cluster.watch(query, partial(self._notified, stores, place))))
                stores[-1].on_screen |= self.session.workspace.on_screen
            self.stores = stores
            async with trio.open_nursery() as self._nursery:
                for extension in self.extensions:
                    self._nursery.start_soon(self._run_extension, extension)
                self.extend()
                await self._catch_up()
                await trio.sleep_forever()

    def extend(self) -> None:
        """Take on the extensions that were installed since the view opened."""
        if self._nursery is None or self._nursery.cancel_scope.cancel_called or not self.resource:
            return
        makers = self.session.workspace.hooks.extensions
        for make in makers[self._extended :]:
            if extension := make(self):
                self.extensions.append(extension)
                self._nursery.start_soon(self._run_extension, extension)
                self.rebuild_columns()
        self._extended = len(makers)

    def rebuild_columns(self) -> None:
        if not self._headings:
            return
        columns = server_columns(self._headings, self.session.cluster.api.now)
        if self.resource and self.resource.namespaced and len(self.namespaces) != 1:
            columns.insert(0, Column("NAMESPACE", lambda row: row.namespace, priority=0, least=12))
        for extension in self.extensions:
            columns = extension.columns(columns)
        self.columns = columns
        if self.filter_text or self.sort_name:
            self.rearrange()
        self.changed()

    def cell(self, row: Row, name: str) -> str:
        """What the server printed under a heading such as `Node`, shown or not."""
        return next(
            (cell for heading, cell in zip(self._headings, row.cells, strict=False) if heading.name == name), ""
        )

    def row_style(self, row: Row) -> str:
        return self._health(row)

    def ref(self, row: Row) -> Ref | None:
        return Ref(self.resource, row.namespace, row.name, row.uid) if self.resource else None

    def status(self) -> Line:
        extra = [span for extension in self.extensions for span in extension.status()]
        return super().status() + freshness_status(self.stores, self.session.cluster.api.now()) + extra

    def missing(self) -> list[str]:
        return [str(store.error) for store in self.stores if not store.complete]

    def above(self, width: int) -> list[Line]:
        reasons = dict.fromkeys(_reason(store) for store in self.stores if store.error)
        return [line for reason in reasons for line in paragraph(f" {reason}", width, "warn")[:2]][:4]

    def below(self, width: int) -> list[Line]:
        return [line for extension in self.extensions for line in extension.below(width)]

    def tick(self) -> bool:
        return super().tick() or any(store.freshness is Freshness.STALE for store in self.stores)

    def enter(self) -> View | None:
        from korvid.workspace.views import drill  # those views are built on this one

        self.index.work(float("inf"))
        if not (ref := self.current()):
            return None
        if ref.resource == PODS:
            return drill.ContainersView(self.session, ref)
        if ref.resource == NAMESPACES:
            return view_of(self.session, Address("pods", (ref.name,)))
        if ref.resource == NODES:
            return view_of(self.session, Address("pods", (), fields=f"spec.nodeName={ref.name}"))
        if ref.resource in (*WORKLOADS, SERVICES) or ref.resource.name == "replicationcontrollers":
            return drill.PodsOf(self.session, ref)
        return drill.other(self.session, ref, self.namespaces)

    async def _run_extension(self, extension: Extension) -> None:
        try:
            await extension.run()
        except Exception as error:
            self.session.workspace.report(error)

    async def _catch_up(self) -> None:
        """Take in what shared stores already hold, without holding up keys."""
        self.update([(key, None) for key in set(self.index.rows).difference(*(store.rows for store in self.stores))])
        for place, store in enumerate(self.stores):
            keys = list(store.rows)
            self._notified(self.stores, place, [])
            for start in range(0, len(keys), _SYNC_STEP):
                self._notified(self.stores, place, keys[start : start + _SYNC_STEP])
                await trio.lowlevel.checkpoint()

    def _notified(self, stores: list[Store], place: int, keys: list[Key]) -> None:
        store = stores[place]
        try:
            if store.headings and store.headings != self._headings:
                self._headings, self._health = store.headings, health_of(store.headings)
                self.rebuild_columns()
            self.update([(key, store.rows.get(key)) for key in keys])
        except Exception as error:  # the watch is shared, and must outlive one view's fault
            self.error = error
            self.changed()
        if not keys:
            self.error = store.error if all(each.freshness is Freshness.FAILED for each in stores) else None
            self.changed()


def _reason(store: Store) -> str:
    assert store.error
    if isinstance(store.error, NotFound):
        return f"the server no longer has {store.query.resource.name}"
    return ("polling, since it cannot watch: " if store.freshness is Freshness.POLLING else "") + explain(store.error)


def view_of(session: Session, address: Address) -> View:
    """The table of a kind, or the view that a feature has put in its place."""
    resource = session.cluster.discovery.lookup(address.kind)
    make = session.workspace.hooks.views.get(resource.name if resource else address.kind, ResourceView)
    return make(session, address)

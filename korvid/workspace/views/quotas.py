"""Quota gauges and limit ranges: under the namespace table, and for one namespace in full."""

import contextlib
from collections import defaultdict
from collections.abc import Callable

import trio

from korvid.diagnose.capacity import LIMIT_RANGES, QUOTAS, Gauge, QuotaDetail, RangeDetail, gauges_of, ranges_of
from korvid.errors import explain
from korvid.k8s.cluster import Cluster
from korvid.k8s.errors import Forbidden
from korvid.k8s.resources import NAMESPACES
from korvid.k8s.rows import Row
from korvid.k8s.store import Freshness, Query, Store
from korvid.nursery.supervise import Signal
from korvid.text.lines import Line
from korvid.text.tables import tabulate
from korvid.workspace.columns import Column
from korvid.workspace.session import Session
from korvid.workspace.views.resources import Extension, ResourceView
from korvid.workspace.views.text import TextView
from korvid.workspace.views.usage import fullness, gauge, gauge_column

_MOST_BELOW = 7


class _Allowances:
    """The live quotas and limit ranges of some namespaces, or of all."""

    def __init__(self, cluster: Cluster, namespaces: tuple[str, ...]) -> None:
        self._cluster = cluster
        kinds = ((QUOTAS, QuotaDetail), (LIMIT_RANGES, RangeDetail))
        self._queries = [Query(kind, name, detail=detail) for kind, detail in kinds for name in namespaces or ("",)]
        self.rows: dict[tuple[str, str], list[Row]] = {}  # by kind and namespace
        self.problems: list[str] = []
        self.settled = False

    async def run(self, show: Callable[[], object]) -> None:
        changed = Signal()
        with contextlib.ExitStack() as stack:
            stores = [stack.enter_context(self._cluster.watch(q, lambda _: changed.fire())) for q in self._queries]
            while True:
                self._take(stores)
                show()
                if all(isinstance(s.error, Forbidden) and s.freshness is Freshness.FAILED for s in stores):
                    return  # rather than knock again and again
                await trio.sleep(0.5 if self.settled else 0)
                await changed.wait()

    def _take(self, stores: list[Store]) -> None:
        self.rows = defaultdict(list)
        for store in stores:
            for row in store.rows.values():
                self.rows[store.query.resource.kind, row.namespace].append(row)
        self.problems = list(dict.fromkeys(explain(store.error) for store in stores if store.error))
        self.settled = all(store.complete or store.error for store in stores)

    def gauges(self, namespace: str) -> list[Gauge]:
        return gauges_of(self.rows.get((QUOTAS.kind, namespace), ()))

    def lines(self, namespace: str) -> list[Line]:
        gauges = self.gauges(namespace)
        table = tabulate((g.resource, gauge(g.share, 10).rjust(15), f"{g.used} of {g.hard}", g.quota) for g in gauges)
        lines = [[(fullness(each.share), f" {text}")] for each, text in zip(gauges, table, strict=True)]
        return lines + [[("", f" {text}")] for text in ranges_of(self.rows.get((LIMIT_RANGES.kind, namespace), []))]


class NamespaceQuotas(Extension):
    def __init__(self, view: ResourceView) -> None:
        self._view = view
        self._allowances = _Allowances(view.session.cluster, ())

    def columns(self, columns: list[Column]) -> list[Column]:
        if not self._allowances.rows:
            return columns

        def share(row: Row) -> float | None:
            return next((each.share for each in self._allowances.gauges(row.name)), None)

        def tightest(row: Row) -> str:
            return next((f"{g.resource} {g.used} of {g.hard}" for g in self._allowances.gauges(row.name)), "")

        def ranges(row: Row) -> str:
            return ",".join(each.name for each in self._allowances.rows.get((LIMIT_RANGES.kind, row.name), ()))

        return [
            *columns,
            gauge_column("QUOTA", share, alarm=True),
            Column("TIGHTEST", tightest, priority=6, searched=False),
            Column("LIMIT RANGES", ranges, priority=7, searched=False),
        ]

    def status(self) -> Line:
        return [("dim", "  quotas unread: :quotas says why")] if self._allowances.problems else []

    def below(self, width: int) -> list[Line]:
        if not (row := self._view.row) or not (lines := self._allowances.lines(row.name)):
            return []
        if len(lines) > _MOST_BELOW:
            lines[_MOST_BELOW - 1 :] = [[("dim", f" and {len(lines) - _MOST_BELOW + 1} more in :quotas")]]
        return [[("border", "─" * width)], *lines]

    async def run(self) -> None:
        await self._allowances.run(self._view.rebuild_columns)


def quota_extension(view: ResourceView) -> Extension | None:
    return NamespaceQuotas(view) if view.resource == NAMESPACES else None


class QuotasView(TextView):
    def __init__(self, session: Session, namespaces: tuple[str, ...]) -> None:
        scope = ",".join(namespaces) or "all"
        super().__init__(session, f"quotas({scope})")
        self.namespaces, self.address = namespaces, f"quotas {scope}"
        self._allowances = _Allowances(session.cluster, namespaces)

    async def run(self) -> None:
        await self._allowances.run(self._show)

    def _show(self) -> None:
        allowances = self._allowances
        if allowances.settled:
            lines: list[Line] = [[("warn", problem)] for problem in allowances.problems]
            for name in sorted({name for _, name in allowances.rows}):
                lines += [[("heading", name)], *allowances.lines(name)]
            self.publish(lines or [[("dim", "no quotas and no limit ranges")]])

"""Workloads by what they use of what they ask for."""

import contextlib
from typing import Any

import trio

from korvid.diagnose.capacity import Workload, workloads_of
from korvid.errors import explain
from korvid.k8s.details import PodDetail
from korvid.k8s.metrics import Load, Poll
from korvid.k8s.resources import PODS, WORKLOADS, Ref
from korvid.k8s.rows import Row
from korvid.k8s.store import Freshness, Query, Store
from korvid.nursery.supervise import Signal
from korvid.text.lines import Line, paragraph
from korvid.workspace.columns import Column, cell_column
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views import drill
from korvid.workspace.views.resources import freshness_status
from korvid.workspace.views.table import TableView
from korvid.workspace.views.usage import LABELS, amount_column, metrics_of, share_column, why_off

_STEP = 500


def _used(row: Row) -> Load | None:
    workload: Workload = row.detail
    return workload.usage if workload.measured else None


class TopView(TableView):
    tags = ("top", "object", "table")
    stays_at_top = True
    settled = False
    empty_text = "no running pods"

    def __init__(self, session: Session, namespaces: tuple[str, ...]) -> None:
        columns = [Column("NAMESPACE", lambda row: row.namespace, priority=0, least=12)] * (len(namespaces) != 1)
        columns += [Column("NAME", lambda row: row.name, priority=0), cell_column("PODS", 0, right=True, priority=4)]
        for n in LABELS:
            columns += [
                amount_column("{}", _used, n, zero=True, priority=2),
                amount_column("{} REQ", lambda row: row.detail.requests, n, priority=3),
                share_column("%{}/R", _used, lambda row: row.detail.measured_requests, n, alarm=False),
            ]
        super().__init__(session, [*columns, cell_column("FLAG", 1, priority=1), cell_column("WHY", 2, priority=6)])
        self.namespaces: tuple[str, ...] = namespaces
        scope = ",".join(namespaces) or "all"
        self.title, self.address = f"top({scope})", f"top {scope}"
        self._stores: list[Store] = []
        self._polls: list[Poll] = []

    @property
    def off(self) -> str:
        return why_off(self._polls)

    async def run(self) -> None:
        cluster, metrics, changed = self.session.cluster, self.session.part(metrics_of), Signal()
        scopes = self.namespaces or ("",)
        with contextlib.ExitStack() as stack:
            queries = [Query(PODS, name, detail=PodDetail) for name in scopes]
            self._stores = [stack.enter_context(cluster.watch(query, lambda _: changed.fire())) for query in queries]
            self._polls = [stack.enter_context(metrics.follow(PODS, name, changed.fire)) for name in scopes]
            await cluster.discovery.all()  # for `ref`
            while True:
                failed = all(store.freshness is Freshness.FAILED for store in self._stores)
                self.error = self._stores[0].error if failed else None
                if all(store.complete or store.error for store in self._stores):
                    await self._recount()
                self.changed()
                await changed.wait()
                # Everything is counted again, so a large cluster is counted less often.
                await trio.sleep(sum(len(store.rows) for store in self._stores) / 2000 if self.settled else 0)

    async def _recount(self) -> None:
        polled = all(poll.settled for poll in self._polls)
        pods = [pod for store in self._stores for pod in store.rows.values()]
        workloads = await workloads_of(pods, {k: sample for poll in self._polls for k, sample in poll.samples.items()})
        gone = set(self.index.rows)
        for start in range(0, len(workloads), _STEP):
            rows = [
                Row(each.namespace, each.name, (str(each.pods), each.flag, each.notes), detail=each)
                for each in workloads[start : start + _STEP]
            ]
            gone.difference_update(row.key for row in rows)
            self.update((row.key, row) for row in rows)
            await trio.lowlevel.checkpoint()
        self.update((key, None) for key in gone)
        self.settled = polled

    def natural_order(self, row: Row) -> Any:
        return row.detail.rank

    def row_style(self, row: Row) -> str:
        return "error" if row.detail.near_limit else "warn" if row.cells[1] else ""

    def ref(self, row: Row) -> Ref | None:
        owner = row.detail.owner
        group = owner.api_version.rpartition("/")[0]
        resource = self.session.cluster.discovery.lookup(f"{owner.kind}.{group}".rstrip("."))
        return Ref(resource, row.namespace, owner.name, owner.uid) if resource else None

    def status(self) -> Line:
        return super().status() + freshness_status(self._stores, self.session.cluster.api.now())

    def above(self, width: int) -> list[Line]:
        reasons = [explain(store.error) for store in self._stores if store.error]
        reasons += [f"no usage, so nothing is flagged: {poll.problem}" for poll in self._polls if poll.problem]
        return [line for reason in dict.fromkeys(reasons) for line in paragraph(f" {reason}", width, "warn")][:4]

    def below(self, width: int) -> list[Line]:
        return paragraph(f" {row.cells[2]}", width)[:3] if (row := self.row) and row.cells[2] else []

    def enter(self) -> View | None:
        if not (ref := self.current()):
            return None
        if ref.resource == PODS:
            return drill.ContainersView(self.session, ref)
        return drill.PodsOf(self.session, ref) if ref.resource in WORKLOADS else drill.other(self.session, ref, ())

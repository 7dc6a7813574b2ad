"""Where Enter leads."""

from collections.abc import Iterable

import attrs

from korvid.errors import KorvidError
from korvid.k8s.cluster import Manifest
from korvid.k8s.pods import containers_of, pod_selector
from korvid.k8s.resources import CRON_JOBS, Ref
from korvid.k8s.rows import Heading, Key, Row
from korvid.text.lines import Line
from korvid.workspace.address import Address
from korvid.workspace.columns import age_column, cell_column
from korvid.workspace.health import health_of
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views.live import LiveObject
from korvid.workspace.views.manifest import ManifestView
from korvid.workspace.views.resources import ResourceView, view_of
from korvid.workspace.views.table import TableView

_CONTAINER_COLUMNS = ("NAME", "TYPE", "READY", "STATUS", "RESTARTS", "LAST EXIT", "IMAGE", "PORTS")


class PodsOf(ResourceView):
    """The pods that a workload or a Service selects."""

    def __init__(self, session: Session, owner: Ref) -> None:
        super().__init__(session, Address("pods", (owner.namespace,)), f"pods of {owner}")
        self._owner = owner

    async def run(self) -> None:
        selector = pod_selector(await self.session.cluster.get(self._owner))
        if not selector:
            raise KorvidError(f"{self._owner} has no selector, so no pods of its own")
        self.where = attrs.evolve(self.where, labels=str(selector))
        await super().run()


class JobsOf(ResourceView):
    def __init__(self, session: Session, owner: Ref) -> None:
        super().__init__(session, Address("jobs.batch", (owner.namespace,)), f"jobs of {owner}")
        self._owner = owner

    def update(self, changes: Iterable[tuple[Key, Row | None]]) -> None:
        super().update(
            (key, row if row and any(owner.uid == self._owner.uid for owner in row.owners) else None)
            for key, row in changes
        )


class ContainersView(TableView):
    tags = ("containers", "object", "table")
    settled = False

    def __init__(self, session: Session, pod: Ref) -> None:
        columns = [cell_column(name, place) for place, name in enumerate(_CONTAINER_COLUMNS)]
        super().__init__(session, [*columns, age_column("AGE", lambda row: row.created, session.cluster.api.now)])
        self.title = f"containers of {pod}"
        self.pod = pod
        self._live = LiveObject(session.cluster, pod, self.changed)
        self._health = health_of([Heading(name) for name in _CONTAINER_COLUMNS])

    async def run(self) -> None:
        await self._live.run(self._show)

    def natural_order(self, row: Row) -> int:
        return int(row.detail)

    def row_style(self, row: Row) -> str:
        return self._health(row)

    def ref(self, row: Row) -> Ref:
        return attrs.evolve(self.pod, container=row.name)

    def status(self) -> Line:
        return super().status() + self._live.status

    def enter(self) -> None:
        self.session.workspace.send("logs")

    async def _show(self, pod: Manifest) -> None:
        rows = []
        for place, each in enumerate(containers_of(pod)):
            ports = ",".join(
                f"{port['containerPort']}/{port.get('protocol', 'TCP')}" for port in each.spec.get("ports") or []
            )
            ready = f"{int(bool(each.status.get('ready')))}/1" if each.role in ("main", "sidecar") else ""
            last = each.status.get("lastState", {}).get("terminated")
            exit_text = f"{last.get('reason', '')} ({last.get('exitCode')})" if last else ""
            cells = (
                each.name,
                each.role,
                ready,
                each.state,
                str(each.restarts),
                exit_text,
                each.spec.get("image", ""),
                ports,
            )
            rows.append(Row("", each.name, cells, created=each.started, detail=place))
        self.publish(rows)
        self.settled = True


def other(session: Session, ref: Ref, namespaces: tuple[str, ...]) -> View:
    if ref.resource == CRON_JOBS:
        return JobsOf(session, ref)
    if ref.resource.kind == "CustomResourceDefinition":
        return view_of(session, Address(ref.name, namespaces))
    return ManifestView(session, ref)

"""The port-forwards of every context."""

from typing import TYPE_CHECKING

import trio

from korvid.errors import KorvidError
from korvid.k8s.rows import Row
from korvid.text.lines import Line, paragraph
from korvid.workspace.columns import cell_column
from korvid.workspace.session import Session
from korvid.workspace.views.table import TableView
from korvid.workspace.workspace import Workspace

if TYPE_CHECKING:
    from korvid.k8s.forward import Forward
    from korvid.k8s.resources import Ref

_PRIORITIES = {
    "LOCAL": 0,
    "TARGET": 0,
    "STATE": 1,
    "OPEN": 3,
    "IN": 2,
    "OUT": 2,
    "POD": 4,
    "NAMESPACE": 5,
    "CONTEXT": 6,
}


class Forwards:
    """By local port. Each keeps its context open."""

    def __init__(self, workspace: Workspace) -> None:
        self.active: dict[int, tuple[Forward, Session, trio.CancelScope]] = {}

    def start(self, session: Session, target: "Ref", port: int, local_port: int) -> "Forward":
        from korvid.k8s.forward import Forward

        if local_port in self.active:
            taken = self.active[local_port][0].target
            raise KorvidError(
                f"local port {local_port} already leads to {taken}; choose another, or 0 for any free one"
            )
        forward = Forward(session.cluster, target, port, local_port)
        lease, scope = session.hold(), trio.CancelScope()

        async def run() -> None:
            try:
                with lease, scope:
                    await forward.run()
            finally:
                del self.active[forward.local_port]
                session.workspace.redraw.fire()

        self.active[forward.local_port] = forward, session, scope
        session.start(run)
        return forward

    def stop(self, local_port: int) -> None:
        if local_port not in self.active:
            raise KorvidError(f"nothing is forwarded from port {local_port}")
        self.active[local_port][2].cancel()

    def badge(self) -> Line:
        troubled = any(forward.problem or forward.last_error for forward, _, _ in self.active.values())
        count = len(self.active)
        return [("warn" if troubled else "ok", f"{count} forward{'s' * (count > 1)}{'!' * troubled}")] if count else []


class ForwardsView(TableView):
    title = address = "forwards"
    tags = ("forwards", "table")
    empty_text = "no forwards; F starts one on a pod, a Service or a workload"

    def __init__(self, session: Session) -> None:
        columns = [cell_column(name, place, priority=rank) for place, (name, rank) in enumerate(_PRIORITIES.items())]
        super().__init__(session, columns)
        self._forwards = session.workspace.part(Forwards)

    async def run(self) -> None:
        while True:
            self.publish(_row(forward, session) for forward, session, _ in self._forwards.active.values())
            await trio.sleep(0.25)

    def natural_order(self, row: Row) -> int:
        return int(row.name)

    def row_style(self, row: Row) -> str:
        return "warn" if row.detail else ""

    def below(self, width: int) -> list[Line]:
        return paragraph(f" {row.detail}", width, "warn")[:3] if (row := self.row) and row.detail else []


def _row(forward: "Forward", session: Session) -> Row:
    trouble = forward.problem or forward.last_error
    cells = (
        f"localhost:{forward.local_port}",
        f"{forward.target}:{forward.port}",
        "waiting" if forward.pod is None else "failing" if trouble else "active",
        str(forward.connections),
        byte_size(forward.received),
        byte_size(forward.sent),
        forward.pod.name if forward.pod else "",
        forward.target.namespace,
        session.name,
    )
    return Row("", str(forward.local_port), cells, detail=trouble)


def byte_size(count: int) -> str:
    """As a quantity, so that it sorts."""
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.1f}{' KMGT'[power]}i" if power else str(count)

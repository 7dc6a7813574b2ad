"""The live list of findings, and the cause of a troubled pod under its table."""

import trio

from korvid.diagnose.report import Finding, Report
from korvid.errors import KorvidError
from korvid.k8s.resources import Ref
from korvid.k8s.rows import Row
from korvid.nursery.supervise import Signal
from korvid.text.lines import Line, fit_line, paragraph
from korvid.workspace.columns import Column, cell_column
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views.resources import Extension, ResourceView
from korvid.workspace.views.table import TableView
from korvid.workspace.views.why import LiveReport, WhyView, load_rules

_ROOMY = 120
_SHORT_KINDS = {"persistentvolumeclaims": "pvc", "horizontalpodautoscalers": "hpa", "poddisruptionbudgets": "pdb"}
_REST_SECONDS = 0.15  # a cursor that is only passing asks nothing
_ASK_AGAIN_SECONDS = 10


class ProblemsView(TableView):
    stays_at_top = True

    def __init__(self, session: Session, namespaces: tuple[str, ...]) -> None:
        columns = [
            Column("SEV", lambda row: row.cells[0], lambda row: (0, row.detail.severity.rank, 0), priority=1),
            Column("NAMESPACE", lambda row: row.namespace, priority=1, least=12),
            cell_column("OBJECT", 1, priority=0, least=18),
            cell_column("CAUSE", 2, priority=0, least=50),
            cell_column("AFFECTED", 3, wide=True),
        ]
        super().__init__(session, [each for each in columns if each.name != "NAMESPACE" or len(namespaces) != 1])
        self.namespaces: tuple[str, ...] = namespaces
        scope = ",".join(namespaces) or "all"
        self.title, self.address = f"problems({scope})", f"problems {scope}"
        self.report, self.settled = Report(), False
        self._live = LiveReport(session)

    @property
    def tags(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("problems", *((ref.resource.name, "object") if (ref := self.current()) else ()), "table")

    async def run(self) -> None:
        await self._live.run(self.namespaces, None, self._show)

    def _show(self, report: Report) -> None:
        self.report, self.settled, self.empty_text = report, True, report.summary
        self.publish(map(_row, report.findings))
        self.changed()

    def natural_order(self, row: Row) -> int:
        return int(row.detail.severity.rank)

    def row_style(self, row: Row) -> str:
        return str(row.detail.severity.style)

    def ref(self, row: Row) -> Ref:
        finding: Finding = row.detail
        return finding.ref

    def toggle_mark(self) -> None:
        raise KorvidError("problems are of mixed kinds, so commands take one at a time")

    def status(self) -> Line:
        return super().status() + self._live.status()

    def tick(self) -> bool:
        return super().tick() or "stale" in self._live.status()[0][1]

    def above(self, width: int) -> list[Line]:
        text = f" could not read: {'; '.join(self.report.unread)}"
        return paragraph(text, width, "warn" if self.report.blind else "dim")[:2] if self.report.unread else []

    def below(self, width: int) -> list[Line]:
        """The whole cause, which a row seldom has room for."""
        if not (row := self.row):
            return []
        lines = paragraph(f"{row.detail.ref}: {row.detail.cause}", width - 1)
        height = 2 if width > _ROOMY else 3
        return [[("", " "), *line] for line in (lines + [[]] * height)[:height]]

    def export(self) -> list[str]:
        return [*super().export(), *(f"could not read: {text}" for text in self.report.unread)]

    def enter(self) -> View | None:
        return WhyView(self.session, row.detail.ref, self.namespaces, row.detail) if (row := self.row) else None


def _row(finding: Finding) -> Row:
    ref = finding.ref
    kind = ref.resource.kind.lower()
    if len(kind) > len("node"):
        kind = _SHORT_KINDS.get(ref.resource.plural) or next(iter(ref.resource.short_names), kind)
    cells = (finding.severity[:4].upper(), f"{kind}/{ref.name}", finding.cause, ", ".join(finding.affected_names(1)))
    return Row(ref.namespace, f"{ref.resource.name}/{ref.name}", cells, ref.uid, detail=finding)


class PodCause(Extension):
    def __init__(self, view: ResourceView) -> None:
        self._view = view
        self._wanted: tuple[Ref, str] | None = None  # the pod under the cursor, and its version
        self._moved = Signal()
        self._known: tuple[Ref | None, Line] = (None, [])

    def below(self, width: int) -> list[Line]:
        view, wanted = self._view, None
        if (row := view.row) and (ref := view.ref(row)):
            # The server dates the last restart, which is all that shows of a crash loop between crashes.
            troubled = view.row_style(row) in ("error", "warn") or "ago" in view.cell(row, "Restarts")
            wanted = (ref, row.version) if troubled and not row.deleting else None
        if wanted != self._wanted:
            self._wanted = wanted
            self._moved.fire()
        about, line = self._known
        return [fit_line(line, width)] if wanted and about == wanted[0] and line else []

    async def run(self) -> None:
        while True:
            async with trio.open_nursery() as nursery:
                if self._wanted:
                    nursery.start_soon(self._explain, self._wanted[0])
                await self._moved.wait()
                nursery.cancel_scope.cancel()

    async def _explain(self, pod: Ref) -> None:
        await trio.sleep(_REST_SECONDS)
        await load_rules()
        from korvid.diagnose.run import diagnose_pod

        while True:
            report = await diagnose_pod(self._view.session.cluster, pod)
            lines: list[Line] = [[("key", " w "), (each.severity.style, each.cause)] for each in report.findings]
            lines += [[("dim", f" no cause is known; could not read: {text}")] for text in report.unread]
            self._known = pod, lines[0] if lines else []
            self._view.changed()
            await trio.sleep(_ASK_AGAIN_SECONDS)

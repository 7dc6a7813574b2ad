"""Browsing the audit log."""

import contextlib

import attrs
import msgspec
import trio

from korvid.changes.audit import SENDING, AuditLog, Entry
from korvid.k8s.rows import Row
from korvid.nursery.commands import command
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line
from korvid.text.yamls import dump
from korvid.workspace.columns import cell_column
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views.manifest import YamlLines
from korvid.workspace.views.table import TableView
from korvid.workspace.views.text import TextView
from korvid.workspace.workspace import Call

_MOST_BYTES = 8 << 20
_COLUMNS = {
    "TIME (UTC)": 0,
    "OUTCOME": 0,
    "CHANGE": 1,
    "ORIGIN": 2,
    "CONTEXT": 3,
    "TARGET": 4,
    "APPROVER": 5,
    "USER": 6,
}
_STYLES = {"done": "", "allowed": "", "declined": "dim", "cancelled": "dim", "no result": "warn"}
_STEP = 500


def _row(entry: Entry) -> Row:
    target = entry.target
    name = "/".join(filter(None, (target.namespace, target.resource, target.name))) if target else ""
    outcome = "no result" if entry.outcome == SENDING else entry.outcome
    when = entry.time[:19].replace("T", " ")
    cells = (when, outcome, entry.change, entry.origin, entry.context, name, entry.approver, entry.user)
    return Row("", entry.id, cells, detail=entry)


class AuditView(TableView):
    """One row for each step: its result, or the line that announced it if none followed."""

    title = address = "audit"
    stays_at_top = True
    settled = False
    empty_text = "nothing has been changed yet"

    def __init__(self, session: Session) -> None:
        columns = [cell_column(name, place, priority=rank) for place, (name, rank) in enumerate(_COLUMNS.items())]
        columns[0] = attrs.evolve(columns[0], value=lambda row: (1, 0, row.detail.time))
        super().__init__(session, columns)
        self._log = AuditLog(session.workspace.config.settings.audit)
        self._gaps = ""
        self.sort(columns[0].name, descending=True)

    async def run(self) -> None:
        seen: object = None
        while True:
            now: object = ()
            with contextlib.suppress(OSError):
                now = (await trio.Path(self._log.path).stat())[6:9:2]  # size and time
            if now != seen:
                seen = now
                entries, unreadable, older = await in_thread(self._log.recent, _MOST_BYTES)
                latest = list({entry.id: entry for entry in entries}.values())[::-1]
                for start in range(0, len(latest), _STEP):
                    rows = map(_row, latest[start : start + _STEP])
                    self.update([(row.key, row) for row in rows if self.index.rows.get(row.key) != row])
                    await trio.sleep(0.001)
                self._gaps = f"  {unreadable} unreadable" * bool(unreadable) + f"  older ones: {self._log.path}" * older
                self.settled = True
                self.changed()
            await trio.sleep(1)

    def row_style(self, row: Row) -> str:
        return _STYLES.get(row.cells[1], "error")

    def status(self) -> Line:
        return [*super().status(), ("warn", self._gaps)]

    def enter(self) -> View | None:
        row = self.row
        return TextView(self.session, "audit line", YamlLines(dump(msgspec.to_builtins(row.detail)))) if row else None


@command("audit")
def audit(call: Call) -> None:
    """Browse the audit log; Enter shows a whole line."""
    call.pane.show(AuditView(call.session))

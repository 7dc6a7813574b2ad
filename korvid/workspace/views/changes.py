"""The views that go with changes: revisions, a change's progress, and a revealed Secret."""

import base64
import re
from functools import partial

import trio

from korvid.changes.fields import differences
from korvid.changes.history import revisions
from korvid.changes.plans import containers_in
from korvid.changes.secrets import as_text
from korvid.errors import KorvidError
from korvid.k8s.cluster import Manifest
from korvid.k8s.resources import Ref
from korvid.k8s.rows import Row
from korvid.text.lines import Line
from korvid.workspace.approvals import Job
from korvid.workspace.columns import age_column, cell_column
from korvid.workspace.dialogs import Choice, Picker
from korvid.workspace.keys import KeyPress
from korvid.workspace.session import Session
from korvid.workspace.views.live import LiveObject
from korvid.workspace.views.table import TableView
from korvid.workspace.views.text import TextView

_LEAD = re.compile(r"^(spec\.containers\[.*?\]|spec|metadata)\.")


def _changed(old: Manifest, new: Manifest) -> str:
    """The fields alone: their values may be secret."""
    short = ["restarted" if "restartedAt" in f"{path}{value}" else path for path, _, value in differences(old, new)]
    return ", ".join(dict.fromkeys(_LEAD.sub("", path).removesuffix(".value") for path in short))


class HistoryView(TableView):
    tags = ("history", "table")
    hints = (("Enter", "roll back to it"), ("Esc", "back"))
    settled = False

    def __init__(self, session: Session, ref: Ref) -> None:
        names = ("REVISION", "STATE", "IMAGES", "CHANGED", "CAUSE")
        columns = [cell_column(name, place) for place, name in enumerate(names)]
        super().__init__(session, [*columns, age_column("AGE", lambda row: row.created, session.cluster.api.now)])
        self.title, self._ref = f"history of {ref}", ref
        self._live = LiveObject(session.cluster, ref, self.changed)

    async def run(self) -> None:
        await self._live.run(self._show)

    async def _show(self, live: Manifest) -> None:
        known = await revisions(self.session.cluster, self._ref, live)
        rows = []
        for before, each in zip([None, *known], known, strict=False):
            images = ",".join(container.get("image", "") for container in containers_in(each.template).values())
            changed = _changed(before.template, each.template) if before else ""
            cells = (str(each.number), "current" if each is known[-1] else "", images, changed, each.cause)
            rows.append(Row("", str(each.number), cells, created=each.created))
        self.publish(rows)
        self.settled = True

    def natural_order(self, row: Row) -> int:
        return -int(row.name)

    def ref(self, row: Row) -> Ref:
        return self._ref

    def targets(self) -> tuple[Ref, ...]:
        return (self._ref,)

    def status(self) -> Line:
        return super().status() + self._live.status

    def enter(self) -> None:
        if row := self.row:
            self.session.workspace.send("rollback", revision=int(row.name))


class ProgressView(TableView):
    hints = (("x", "cancel the rest"), ("Esc", "leave it running"))

    def __init__(self, job: Job) -> None:
        names = ("NAME", "STATUS", "MESSAGE")
        super().__init__(job.session, [cell_column(name, place) for place, name in enumerate(names)])
        self.title, self.job = job.title, job

    async def run(self) -> None:
        while True:
            rows = []
            for place, step in enumerate(self.job.change.steps if self.job.change else ()):
                state, detail = self.job.progress.states.get(step, ("not sent", ""))
                name = f"{step.ref.namespace}/{step.ref.name}".lstrip("/") if step.ref else step.command
                rows.append(Row("", str(place), (name, str(state), detail)))
            self.publish(rows)
            await trio.sleep(0.2)

    def natural_order(self, row: Row) -> tuple[bool, int]:
        return row.cells[1] == "done", int(row.name)

    def row_style(self, row: Row) -> str:
        return {"done": "ok", "waiting": "warn", "sending": "", "not sent": "dim"}.get(row.cells[1], "error")

    def status(self) -> Line:
        outcome = self.job.outcome
        return [("", f"{outcome.status}: {self.job.state}" if outcome and not outcome.ok else self.job.state)]

    def keypress(self, key: KeyPress) -> bool:
        if key.name == "x":
            self.session.workspace.send("cancel")
        return key.name == "x"


class SecretView(TextView):
    """Its values are for the screen and the clipboard alone: it has no plain form for the agent or a host to read."""

    hints = (("c", "copy a value"), ("/", "search"), ("Esc", "hide"))

    def __init__(self, session: Session, ref: Ref, secret: Manifest) -> None:
        lines: list[Line] = []
        self._values: dict[str, str] = {}
        for key, value in (secret.get("data") or {}).items():
            text = as_text(value)
            size = len(base64.b64decode(value or ""))
            self._values[key] = value if text is None else text
            form = ", binary, shown as base64" if text is None else ", ends with a newline" * text.endswith("\n")
            lines.append([("name", key), ("dim", f"  ({size} bytes{form})")])
            for line in self._values[key].removesuffix("\n").split("\n"):
                lines += [[("", line[start : start + 4000])] for start in range(0, len(line) or 1, 4000)]
            lines.append([])
        super().__init__(session, f"values of {ref}", lines or [[("dim", "it holds no values")]])

    def export(self) -> list[str]:
        raise KorvidError("a Secret's values are shown on the screen only")

    def keypress(self, key: KeyPress) -> bool:
        workspace = self.session.workspace

        def copy(name: str) -> None:
            workspace.terminal.copy(self._values[name])
            workspace.flash(f"copied the value of {name}")

        if key.name == "c":
            workspace.open(Picker("Copy", [Choice(name, partial(copy, name)) for name in self._values]))
        return key.name == "c"

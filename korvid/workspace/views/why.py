"""Why one object is in trouble. Each piece of evidence opens its log, its events or its field."""

import importlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import trio

from korvid.diagnose.report import Evidence, Finding, Report
from korvid.k8s.cluster import Manifest
from korvid.k8s.resources import Ref
from korvid.k8s.store import Store
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line, plain, printable, restyle, wrap_line
from korvid.workspace.logs.view import LogView
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views.live import LiveObject
from korvid.workspace.views.manifest import ManifestView
from korvid.workspace.views.resources import freshness_status
from korvid.workspace.views.trends import Trends

if TYPE_CHECKING:
    from korvid.workspace.workspace import Workspace

_LABEL = 10
_MOST_AFFECTED = 12


class Section(Protocol):
    """More about the object, under its findings."""

    lines: list[Line]

    async def run(self, changed: Callable[[], object]) -> None: ...


def sections(workspace: "Workspace") -> list[Callable[[Session, Ref], Section]]:
    """Append to `workspace.part(sections)` to add one."""
    return [Trends]


class LiveReport:
    """A view's diagnosis. The rules are imported when the first one runs."""

    def __init__(self, session: Session) -> None:
        self._cluster = session.cluster
        self._stores: Callable[[], list[Store]] = list

    async def run(self, namespaces: Sequence[str] | None, ref: Ref | None, publish: Callable[[Report], object]) -> None:
        """With no `namespaces`, the object's own."""
        await load_rules()
        from korvid.diagnose.live import Follower
        from korvid.diagnose.run import scope_of

        follower = Follower(self._cluster)
        self._stores = lambda: [store for store in follower.stores.values() if store.complete]
        await follower.run(scope_of(ref) if namespaces is None and ref else namespaces or (), ref, publish)

    def status(self) -> Line:
        return freshness_status(self._stores(), self._cluster.api.now())


async def load_rules() -> None:
    await in_thread(importlib.import_module, "korvid.diagnose.live")


class _Entry(NamedTuple):
    label: str
    line: Line
    open: Callable[[], View | None] | None = None


class WhyView(View):
    def __init__(
        self, session: Session, ref: Ref, scope: Sequence[str] | None = None, known: Finding | None = None
    ) -> None:
        """A list of problems passes its scope, whose watches are then shared, and what it already knows."""
        super().__init__(session)
        self.title, self.subject, self._scope = f"why {ref}", ref, scope
        self.report = Report((known,)) if known else None
        self._acted_on = ref
        self._live, self._object = LiveReport(session), LiveObject(session.cluster, ref, self.changed)
        self._sections = [make(session, ref) for make in session.workspace.part(sections)]
        self._cursor: int | None = None  # until it is moved, on the first piece of evidence
        self._top, self._height = 0, 20

    @property
    def tags(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("why", self._acted_on.resource.name, "object")

    @property
    def settled(self) -> bool:  # type: ignore[override]
        return self.report is not None

    def current(self) -> Ref:
        return self._acted_on

    async def run(self) -> None:
        def publish(report: Report) -> None:
            self.report = report
            self.changed()

        async with trio.open_nursery() as nursery:
            for section in self._sections:
                nursery.start_soon(section.run, self.changed)
            # Only so that an object that has gone is not called healthy.
            nursery.start_soon(self._object.run, lambda _: trio.lowlevel.checkpoint())
            await self._live.run(self._scope, self.subject, publish)

    def status(self) -> Line:
        return self._live.status() + self._object.status

    def _entries(self) -> list[_Entry]:
        report = self.report
        entries = [entry for finding in report.findings for entry in self._explain(finding)] if report else []
        if not report:
            entries = [_Entry("", [("dim", "looking…")])]
        elif not entries:
            verdict = report.summary if report.blind else f"nothing found wrong with {self.subject}"
            entries = [_Entry("", [("warn" if report.blind else "ok", verdict)]), _Entry("", [])]
        entries += [_Entry("unread", [("warn", text)]) for text in (report.unread if report else ())]
        return entries + [_Entry("", line) for section in self._sections for line in section.lines]

    def _explain(self, finding: Finding) -> Iterator[_Entry]:
        yield _Entry("", finding.heading(), partial(ManifestView, self.session, finding.ref))
        yield _Entry("cause", [("bold", finding.cause)])
        yield _Entry("next", [("", finding.fix)])
        if remedy := finding.remedy:
            offer: Line = [("ok", remedy.label), ("dim", "  (Enter on this line shows the change)")]
            yield _Entry("fix", offer, partial(self._send, remedy.command, remedy.ref))
        for each in finding.evidence:
            yield _Entry("evidence", [("name", each.origin), ("", f": {each.text}")], partial(self._show, each))
        for ref in finding.affected[:_MOST_AFFECTED]:
            yield _Entry("affected", [("", finding.name(ref))], partial(ManifestView, self.session, ref))
        if (more := len(finding.affected) - _MOST_AFFECTED) > 0:
            yield _Entry("affected", [("dim", f"and {more} more")])
        yield _Entry("", [])

    def _send(self, line: str, ref: Ref) -> None:
        """Issue a command as if that object were the selected one. Its target is fixed at once."""
        self._acted_on = ref
        try:
            self.session.workspace.send_line(line)
        finally:
            self._acted_on = self.subject

    def _show(self, evidence: Evidence) -> View | None:
        if evidence.source == "field":
            return _FieldView(self.session, evidence.ref, evidence.field)
        if evidence.source == "event":
            self._send("events-of", evidence.ref)
            return None
        log = LogView(self.session, [evidence.ref], previous=evidence.previous)
        # The quotation may be masked, cut or unpacked from JSON, but a run of plain words in it is as written.
        log.set_filter(max(re.findall(r"\w[\w -]*\w", evidence.text), key=len, default="")[:60])
        return log

    def _place(self, entries: list[_Entry]) -> int:
        first = next((place for place, entry in enumerate(entries) if entry.label == "evidence"), 0)
        return first if self._cursor is None else min(self._cursor, len(entries) - 1)

    def lines(self, width: int, height: int) -> list[Line]:
        entries, rows = self._entries(), list[Line]()
        cursor, self._height = self._place(entries), height
        for place, entry in enumerate(entries):
            label = "" if place and entries[place - 1].label == entry.label else entry.label
            indent = _LABEL if entry.label else 0
            margin = [("dim", f"{'>' if place == cursor and entry.open else ' '}{label:<{indent}}")]
            start = len(rows)
            for row in wrap_line(entry.line, width - indent - 1):
                rows.append((restyle(margin, "cursor") if place == cursor and len(rows) == start else margin) + row)
                margin = [("", " " * (indent + 1))]
            if place == cursor:
                self._top = min(max(self._top, len(rows) - height), start)
        return rows[self._top : self._top + height]

    def export(self) -> list[str]:
        return [
            printable(f"{entry.label:<{_LABEL if entry.label else 0}}{plain(entry.line)}") for entry in self._entries()
        ]

    def move(self, lines: int) -> None:
        entries = self._entries()
        self._cursor = max(min(self._place(entries) + lines, len(entries) - 1), 0)

    def page(self, pages: int) -> None:
        self.move(pages * max(self._height // 2, 1))

    def jump(self, *, end: bool) -> None:
        self.move(len(self._entries()) * (1 if end else -1))

    def enter(self) -> View | None:
        entries = self._entries()
        return act() if (act := entries[self._place(entries)].open) else None


class _FieldView(ManifestView):
    """An object's YAML, opened at a field."""

    def __init__(self, session: Session, ref: Ref, path: str) -> None:
        super().__init__(session, ref)
        self._path = path

    async def _show(self, manifest: Manifest) -> None:
        await super()._show(manifest)
        if self._path:
            self.go_to(_line_of(self._text.split("\n"), self._path))
            self._path = ""


def _line_of(lines: list[str], path: str) -> int:
    """As far along the path as the YAML goes."""
    place, indent = 0, ""
    for step in map(re.escape, path.split(".")):
        key, item = re.compile(rf"(?:{indent}|{indent[2:]}- ){step}:"), re.compile(rf"[ -]+(?:name|type): {step}$")
        found = next((n for n in range(place, len(lines)) if key.match(lines[n]) or item.match(lines[n])), None)
        if found is None:
            break
        place, depth = found, len(lines[found]) - len(lines[found].lstrip(" -"))
        if key.match(lines[found]):
            depth += 2
        else:
            place = next((n for n in range(found, 0, -1) if lines[n].startswith(" " * (depth - 2) + "- ")), found)
        indent = " " * depth
    return place

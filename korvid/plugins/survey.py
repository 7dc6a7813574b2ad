"""What was taken from plugins and k9s's files, and what was not and why: for `:plugins` and `korvid doctor`."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from korvid.config import k9s
from korvid.errors import KorvidError
from korvid.k8s.rows import Row
from korvid.nursery.threads import in_thread
from korvid.plugins import loader
from korvid.plugins.jsonpaths import Path
from korvid.plugins.setup import Program, Setup, Shortcut, ViewSettings, split_column
from korvid.plugins.shortcuts import UserKeymap
from korvid.text.lines import Line, paragraph
from korvid.workspace.columns import cell_column
from korvid.workspace.keymap import key_label
from korvid.workspace.session import Session
from korvid.workspace.views.table import TableView

ON, OFF, PARTLY, FAILED = "on", "off", "partly", "failed"


class Item(NamedTuple):
    name: str
    type: str
    state: str
    note: str
    source: str


def survey(session: Session) -> list[Item]:
    """It reads files: call it in a thread."""
    return [*_python(session), *_entries(session), *_left_alone(session)]


def for_doctor(session: Session) -> tuple[list[tuple[str, str]], list[str]]:
    """Labelled facts, and the problems that are not among the workspace's warnings."""
    notes, problems = [], []
    for item in survey(session):
        source = f" ({item.source})" if item.source and item.source not in item.note else ""
        if item.state == FAILED and item.type != "python":
            problems.append(f"{item.type} {item.name}: {item.note}{source}")
        else:
            notes.append((item.type, f"{item.name}: {item.state}; {item.note}{source}"))
    return notes, problems


def _python(session: Session) -> Iterator[Item]:
    tried = {each.name: each for each in session.workspace.part(loader.python_plugins)}
    for each in tried.values():
        note = f"{each.plugin.description} ({', '.join(each.plugin.provides)})".strip() if each.plugin else ""
        state = FAILED if not each.plugin else PARTLY if each.fault else ON
        yield Item(each.name, "python", state, each.fault or note, each.source)
    installed = {name: entry.value for name, entry in loader.entry_points().items()}
    for name, source in (installed | loader.in_folder() | dict.fromkeys(loader.SHIPPED, "shipped")).items():
        if name not in tried:
            why = "in plugins.disabled" if name in session.settings.plugins.disabled else "not in plugins.enabled"
            yield Item(name, "python", OFF, why, str(source))


def _entries(session: Session) -> Iterator[Item]:
    for section in session.part(Setup).sections():
        for name, entry in section.entries.items():
            yield Item(name, section.what, *_judge(session, name, entry), section.sources[name])
        for source, name, problem in section.problems:
            yield Item(name or os.path.basename(source), section.what, FAILED, problem, source)


def _judge(session: Session, name: str, entry: Any) -> tuple[str, str]:
    if isinstance(entry, ViewSettings):
        problems = []
        for written in entry.columns:
            try:
                if expression := split_column(written)[1]:
                    Path(expression)
            except KorvidError as error:
                problems.append(f"column {written.partition(':')[0]}: {error}")
        return PARTLY if problems else ON, "; ".join(problems) or f"{len(entry.columns)} columns"
    if not isinstance(entry, Shortcut):
        return ON, entry
    if isinstance(entry, Program) and entry.dangerous and session.settings.readonly:
        return OFF, f"it is marked dangerous, and {session.name} is read-only"
    keymap, typed = session.workspace.keymap, f":{'run' if isinstance(entry, Program) else 'hotkey'} {name}"
    assert isinstance(keymap, UserKeymap)
    if not entry.key:
        return ON, f"{typed}: {entry.description or entry.command}"
    for scope in entry.scopes if isinstance(entry, Program) else ("all",):
        resource = session.cluster.discovery.lookup("pods" if scope == "all" else scope)
        tags = (resource.name if resource else scope, "resources", "object", "table")
        if rival := keymap.rival(entry, tags):
            return PARTLY, f"{key_label(entry.key)} is {rival.spec.name}'s in {tags[0]}: set override, or type {typed}"
        if (winner := keymap.lookup(entry.key, tags)) and winner.custom and winner.arguments != name:
            return PARTLY, f"{key_label(entry.key)} is {winner.arguments}'s in {tags[0]}: type {typed}"
    return ON, f"{key_label(entry.key)}: {entry.description or entry.command}"


def _left_alone(session: Session) -> Iterator[Item]:
    if not session.settings.plugins.k9s:
        return
    if mark := session.workspace.config.k9s_mark(session.name):
        yield Item("readOnly", "k9s", ON, mark, "")
    reasons = {
        "config.yaml": "only readOnly is read from it",
        "skins": "not read: set `theme` in korvid's config.yaml",
        "jumps.yaml": "not read: `o` and `U` follow owners and references",
    }
    for name, reason in reasons.items():
        if os.path.lexists(path := k9s.config_folder() / name):
            yield Item(name, "k9s", OFF, reason, str(path))


class PluginsView(TableView):
    title = address = "plugins"
    settled = False

    def __init__(self, session: Session) -> None:
        headings = ("NAME", "TYPE", "STATE", "NOTE", "SOURCE")
        super().__init__(session, [cell_column(name, place, priority=place) for place, name in enumerate(headings)])

    async def run(self) -> None:
        items = await in_thread(survey, self.session)
        self.publish(Row(f"{place:05}", item.name, tuple(item)) for place, item in enumerate(items))
        self.settled = True

    def row_style(self, row: Row) -> str:
        return {FAILED: "error", PARTLY: "warn", OFF: "dim"}.get(row.cells[2], "")

    def below(self, width: int) -> list[Line]:
        row = self.row
        return [[], *paragraph(row.cells[3], width)[:4], *paragraph(row.cells[4], width, "dim")[:2]] if row else []

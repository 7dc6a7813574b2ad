"""Tables as `views` lays them out: chosen columns, JSONPath columns and a sort."""

import contextlib
from collections.abc import Callable
from typing import Any

import attrs
import trio

from korvid.errors import KorvidError, explain
from korvid.k8s.resources import SECRETS
from korvid.k8s.rows import Key, Row
from korvid.k8s.store import Store
from korvid.k8s.units import timestamp
from korvid.plugins.setup import ViewSettings, split_column
from korvid.text.lines import Line
from korvid.workspace.columns import Column, age_column
from korvid.workspace.filters import column_named
from korvid.workspace.views.resources import Extension, ResourceView

_LABELS = ("metadata", "labels")


class Arranged(Extension):
    """JSONPath cells come from a second watch that keeps only their text. Labels need none: rows have them."""

    def __init__(self, view: ResourceView, settings: ViewSettings) -> None:
        self._view, self._sort = view, settings.sort
        self._wanted: list[tuple[str, Callable[[Row], str] | None, str]] = []
        self._expressions: list[str] = []
        self._stores: list[Store] = []
        self._absent: list[str] = []
        self._unreadable: list[str] = []
        for written in settings.columns:
            try:
                header, expression, flags = split_column(written)
                self._wanted.append((header, self._reader(expression) if expression else None, flags))
            except KorvidError:  # `:plugins` says why
                self._unreadable.append(written.partition(":")[0])

    @property
    def settled(self) -> bool:  # type: ignore[override]
        return not self._expressions or (bool(self._stores) and all(s.complete or s.error for s in self._stores))

    def _reader(self, expression: str) -> Callable[[Row], str]:
        from korvid.plugins.jsonpaths import Path

        path, place = Path(expression), len(self._expressions)
        if path.keys[:2] == _LABELS:
            if len(path.keys) == 3:
                return lambda row: row.labels.get(path.keys[2], "<none>")
            return lambda row: path.text({"metadata": {"labels": row.labels}})
        self._expressions.append(expression)

        def cell(row: Row) -> str:
            for store in self._stores:
                if (twin := store.rows.get(row.key)) and twin.uid == row.uid:
                    return str(twin.detail[place])
            return "<pending>"

        return cell

    def columns(self, columns: list[Column]) -> list[Column]:
        view, chosen, self._absent = self._view, [], []
        rest = list(columns)
        for header, read, flags in self._wanted:
            if column := column_named(rest, header):
                rest.remove(column)
            if read and "T" in flags:
                column = age_column(header, _moment(read), view.session.cluster.api.now)
            elif read:
                column = Column(header, read, priority=4)
            if not column:
                self._absent += [header] * (header not in ("NAMESPACE", "PF", "VS", "VALID"))
            elif "H" not in flags:
                right = "L" not in flags and (column.right or "R" in flags or "N" in flags)
                priority = min(column.priority, 1 if "S" in flags else 4)
                chosen.append(attrs.evolve(column, wide="W" in flags, right=right, priority=priority))
        # What says which object a row is always stays; the rest is there in the wide table.
        listed = any("H" not in flags for _, _, flags in self._wanted)
        naming = [each for each in rest if each.name in ("NAMESPACE", "NAME")]
        others = [attrs.evolve(each, wide=each.wide or listed) for each in rest if each not in naming]
        columns = naming + chosen + others
        header, _, direction = self._sort.partition(":")
        if header and (column := column_named(columns, header)):
            if not view.sort_name:
                view.sort_name, view.descending = column.name, direction.strip().lower() == "desc"
            self._sort = ""
        return columns

    def status(self) -> Line:
        lacking = [*self._absent, *self._unreadable, *filter(None, [self._sort.partition(":")[0]])]
        line: Line = [("warn", f"  no column {', '.join(lacking)}")] if lacking and self._view.columns else []
        errors = [store.error for store in self._stores if store.error]
        return line + [("error", f"  your columns are stale: {explain(error)}") for error in errors[:1]]

    async def run(self) -> None:
        view = self._view
        if not self._expressions or not view.resource:
            return
        from korvid.plugins.jsonpaths import Cells

        cells: Any = Cells(tuple(self._expressions), secret=view.resource == SECRETS)
        with contextlib.ExitStack() as watches:
            self._stores = [
                watches.enter_context(view.session.cluster.watch(attrs.evolve(query, detail=cells), self._notified))
                for query in view.queries(view.resource)
            ]
            view.rearrange()
            await trio.sleep_forever()

    def _notified(self, keys: list[Key]) -> None:
        rows = self._view.index.rows
        self._view.update([(key, rows[key]) for key in keys if key in rows])
        if not keys:
            self._view.changed()


def _moment(read: Callable[[Row], str]) -> Callable[[Row], float]:
    return lambda row: timestamp(read(row))

"""Any table: a cursor and marks that follow their objects, a filter, a sort, and only the visible rows drawn."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import trio

from korvid.errors import KorvidError, did_you_mean
from korvid.k8s.resources import Ref
from korvid.k8s.rows import Key, Row
from korvid.text.lines import Line, fit, printable, spread, width_of
from korvid.text.tables import tabulate
from korvid.workspace.columns import GAP, Column, fit_columns
from korvid.workspace.filters import RowFilter, column_named
from korvid.workspace.index import RowIndex
from korvid.workspace.session import Session
from korvid.workspace.view import View

_WORK_SECONDS = 0.008
# Up to this width the cursor's bar stops after the name, which halves what a slow line carries for each key.
_NARROW = 100


class TableView(View):
    """Subclasses set `columns`, then `publish` or `update` rows. A row's namespace and name must be unique."""

    tags: tuple[str, ...] = ("table",)
    stays_at_top = False  # until the cursor is moved; for tables where the newest or worst comes first
    empty_text = "nothing here"
    own_filter = ""  # applied before the user's, in the same syntax

    def __init__(self, session: Session, columns: Sequence[Column] = ()) -> None:
        super().__init__(session)
        self.columns = list(columns)
        self.index = RowIndex()
        self.marks: dict[Key, str] = {}  # to the UID that was marked
        self.wide = False
        self.sort_name, self.descending = "", False
        self._filter: RowFilter | None = None
        self._filter_problem = ""
        self._cursor: Key | None = None
        self._place = self._top = self._panned = 0
        self._moved = False
        self._page = 20
        self._widths: dict[str, int] = {}
        self.visible: dict[Key, Row] = {}  # as of the last frame
        self._clocks: list[str] = []
        self._layout: object = None
        self._drawn: dict[object, tuple[Row, Line]] = {}
        self._worker = trio.CancelScope()
        self.index.arrange(None, self.natural_order, False)
        self.index.work(math.inf)

    # For subclasses.

    def natural_order(self, row: Row) -> Any:
        """What rows are sorted by until the user picks a column; ties go by namespace and name."""
        return 0

    def row_style(self, row: Row) -> str:
        return ""

    def ref(self, row: Row) -> Ref | None:
        """The object that a row stands for."""
        return None

    def above(self, width: int) -> list[Line]:
        return []

    def below(self, width: int) -> list[Line]:
        return []

    def update(self, changes: Iterable[tuple[Key, Row | None]]) -> None:
        """Add, replace, or with None remove rows."""
        count, visible = len(self.index.rows), False
        for key, row in changes:
            visible |= self.index.set(key, row) or key in self.visible
            if key in self.marks and (row is None or row.uid != self.marks[key]):
                del self.marks[key]
        if visible or count != len(self.index.rows):
            self.changed()

    def publish(self, rows: Iterable[Row]) -> None:
        """Replace all rows."""
        new = {row.key: row for row in rows}
        self.update([(key, None) for key in self.index.rows.keys() - new.keys()])
        self.update([(key, row) for key, row in new.items() if self.index.rows.get(key) != row])

    def rearrange(self) -> None:
        """Filter and sort anew, as when the columns or what they read have changed."""
        self._filter, self._filter_problem = None, ""
        try:
            if (text := f"{self.own_filter} {self.filter_text}".strip()) and self.columns:
                self._filter = RowFilter(text, self.columns, self._offered())
        except KorvidError as error:
            self._filter_problem = str(error)
        column = column_named(self.columns, self.sort_name) if self.sort_name else None
        self.index.arrange(self._filter, column.sort_value if column else self.natural_order, self.descending)
        self.index.work(_WORK_SECONDS)
        self._worker.cancel()
        if self.index.rebuilding:
            self._worker = self.session.start(self._finish_arranging)
        self.changed()

    async def _finish_arranging(self) -> None:
        while self.index.rebuilding:
            await trio.sleep(0.001)
            self.index.work(_WORK_SECONDS)
        self.changed()

    # The cursor.

    @property
    def row(self) -> Row | None:
        """The row under the cursor. If its object has gone, the one that took its place."""
        if not len(self.index):
            return None
        if not self._moved and (self.stays_at_top or not self.settled):
            self._place = 0
        elif self._cursor and (place := self.index.place(self._cursor)) is not None:
            self._place = place
        elif self._cursor and not self.settled:
            return self.index[min(self._place, len(self.index) - 1)]  # its own may still come
        self._place = min(self._place, len(self.index) - 1)
        row = self.index[self._place]
        self._cursor = row.key
        return row

    def select(self, key: Key) -> None:
        """Put the cursor on a row, now or when it arrives."""
        self._cursor, self._moved = key, True
        self.changed()

    def current(self) -> Ref | None:
        return self.ref(row) if (row := self.row) else None

    def chosen(self) -> list[Row]:
        """The marked rows that the filter lets through, else the cursor's."""
        self.index.work(math.inf)  # keys typed ahead must act on the filter that was typed before them
        marked = sorted((place, key) for key in self.marks if (place := self.index.place(key)) is not None)
        return [self.index.rows[key] for _, key in marked] or ([row] if (row := self.row) else [])

    def targets(self) -> tuple[Ref, ...]:
        return tuple(ref for row in self.chosen() if (ref := self.ref(row)))

    def move(self, lines: int) -> None:
        if self.row:
            self._place = max(min(self._place + lines, len(self.index) - 1), 0)
            self._cursor, self._moved = self.index[self._place].key, True

    def page(self, pages: int) -> None:
        self._top += pages * self._page
        self.move(pages * self._page)

    def jump(self, *, end: bool) -> None:
        self.move(len(self.index) if end else -len(self.index))
        self._moved = end

    def click(self, line: int) -> None:
        if 0 <= (offset := line - self._first_line) < len(self.visible):
            self.move(self._top + offset - self._place)

    def pan(self, steps: int) -> None:
        movable = sum(column.priority > 0 for column in self._offered())
        self._panned = max(min(self._panned + steps, movable - 1), 0)

    def toggle_mark(self) -> None:
        self.index.work(math.inf)
        if (row := self.row) and self.marks.pop(row.key, None) is None:
            self.marks[row.key] = row.uid

    def escape(self) -> bool:
        if self.marks:
            self.marks.clear()
            return True
        if self.filter_text:
            self.filter_text, self._moved = "", True  # the cursor stays on what was found
            self.rearrange()
            return True
        return False

    def set_filter(self, text: str) -> None:
        if text != self.filter_text:
            self.filter_text = text
            self._to_top()

    def sort(self, name: str, descending: bool | None = None) -> None:
        """Without a direction, sorting on the same column again turns it round."""
        if column := column_named(self.columns, name):
            name = column.name
        elif self.columns:
            names = [each.name.lower() for each in self.columns]
            raise KorvidError(f"{self.title} has no column {name!r}{did_you_mean(name.lower(), names)}")
        self.descending = name == self.sort_name and not self.descending if descending is None else descending
        self.sort_name = name
        self._to_top()

    def toggle_wide(self) -> None:
        self.wide = not self.wide
        self.rearrange()

    def _to_top(self) -> None:
        self._cursor, self._moved, self._place, self._widths = None, False, 0, {}
        self.rearrange()

    # Drawing.

    _first_line = 1

    def status(self) -> Line:
        shown, total = len(self.index), len(self.index.rows)
        line: Line = [("", f"{total}" if shown == total else f"{shown} of {total}")]
        if self.marks:
            line.append(("mark", f"  {len(self.marks)} marked"))
        if self.index.rebuilding:
            line.append(("warn", "  working…"))
        return line

    def tick(self) -> bool:
        if self._filter and self._filter.timed and not self.index.rebuilding:
            self.rearrange()
        return self._clocks != self._read_clocks()

    def lines(self, width: int, height: int) -> list[Line]:
        problem = "that pattern is too slow; simplify it" if self._filter and self._filter.too_slow else ""
        above = self.above(width) if height > 6 else []
        if problem := self._filter_problem or problem:
            above = [*above, [("error", f"filter: {problem}")]]
        cursor = self.row
        below = self.below(width) if height > 6 else []
        self._page, self._first_line = max(height - 1 - len(above) - len(below), 1), len(above) + 1
        self._top = max(min(self._top, self._place, len(self.index) - self._page), self._place - self._page + 1, 0)
        rows = [self.index[place] for place in range(self._top, min(self._top + self._page, len(self.index)))]
        self.visible = {row.key: row for row in rows}
        self._clocks = self._read_clocks()
        body = self._draw(rows, cursor, width) if self.columns else [[]]
        if not rows:
            waiting = "loading…" if not self.settled else "no row matches the filter" if self.index.rows else ""
            body.append([("dim", f" {waiting or self.empty_text}")])
        return [*above, *body, *([] for _ in range(self._page + 1 - len(body) if below else 0)), *below]

    def export(self) -> list[str]:
        self.index.work(math.inf)
        columns = self._offered()
        table = [[column.name for column in columns]]
        table += [[c.text(self.index[place]) for c in columns] for place in range(len(self.index))]
        return tabulate(table, gap=3)

    def _offered(self) -> list[Column]:
        """The column that is sorted on always shows."""
        return [
            attrs.evolve(column, priority=min(column.priority, 1)) if column.name == self.sort_name else column
            for column in self.columns
            if self.wide or not column.wide or column.name == self.sort_name
        ]

    def _read_clocks(self) -> list[str]:
        return [column.text(row) for column in self.columns if column.ticks for row in self.visible.values()]

    def _draw(self, rows: list[Row], cursor: Row | None, width: int) -> list[Line]:
        offered = self._offered()
        passed = [column for column in offered if column.priority][: self._panned]
        columns = [column for column in offered if column not in passed] if passed else offered
        texts = [[printable(column.text(row)) for row in rows] for column in columns]
        for column, cells in zip(columns, texts, strict=True):
            # Columns only grow, so that scrolling and ticking do not shake the table.
            name = width_of(column.name) + (column.name == self.sort_name)
            self._widths[column.name] = max(self._widths.get(column.name, 0), name, *map(width_of, cells))
        wanted = [self._widths[column.name] for column in columns]
        if len(widths := fit_columns(columns, wanted, width - 1)) < len(offered):
            widths = fit_columns(columns, wanted, width - 3)  # room for the heading's + and a space before it
        arrow = "▼" if self.descending else "▲"
        names = [
            fit(columns[place].name + arrow * (columns[place].name == self.sort_name), size, right=columns[place].right)
            for place, size in widths.items()
        ]
        hidden = len(offered) - len(widths)
        heading = [("heading", " " + (" " * GAP).join(names).rstrip())]
        room = width - width_of(heading[0][1])
        lines = [spread(heading, [("dim", f"+{hidden}" if room > 2 else "+")], width) if hidden else heading]
        named = [place for place in widths if not columns[place].priority] or list(widths)[:1]
        # The bar stops before figures: it would turn their gauges inside out.
        figures = [place - 1 for place in widths if place and not columns[place].searched]
        bar_end = named[-1] if width <= _NARROW else min(figures, default=len(columns))
        # A row is laid out again only if something about it changed, so a cursor move costs two.
        layout = [(columns[place], place, size) for place, size in widths.items()]
        before, self._drawn = self._drawn if (layout, bar_end) == self._layout else {}, {}
        self._layout = layout, bar_end
        for row, shown in zip(rows, zip(*texts, strict=True), strict=True):
            look = (id(row), shown, "mark" if row.key in self.marks else self.row_style(row), row is cursor)
            line = before[look][1] if look in before else _row_line(row, *look[1:], layout, bar_end)
            self._drawn[look] = row, line  # holding the row keeps its id its own
            lines.append(line)
        return lines


def _row_line(
    row: Row, cells: tuple[str, ...], base: str, has_cursor: bool, layout: list[tuple[Column, int, int]], bar_end: int
) -> Line:
    bar = " cursor" if has_cursor else ""
    line: Line = [(base + bar, "*" if base == "mark" else "!" if base == "error" else " ")]
    gap = ""
    for column, place, size in layout:
        own = column.style and base != "mark" and not (bar and place <= bar_end) and column.style(row)
        text = fit(_fit_name(cells[place], size) if column.name == "NAME" else cells[place], size, right=column.right)
        style = (own or base) + (bar if place <= bar_end else "")
        if style == line[-1][0]:
            line[-1] = style, line[-1][1] + gap + text
        else:
            line.append((style, gap + text))
        gap = " " * GAP
    return line


def _fit_name(name: str, width: int) -> str:
    """Cut in the middle: the end of a name is what tells replicas apart."""
    return name if len(name) <= width or width < 12 else f"{name[: width - 7]}…{name[-6:]}"

"""A table's columns: how each gets its text and its sort value, and which fit the width."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from korvid.k8s.rows import Heading, Row
from korvid.k8s.units import DURATION, age, duration, quantity
from korvid.text.lines import width_of

Value = tuple[int, float, Any]  # numbers first, then text, then blanks
BLANK: Value = (2, 0, "")
GAP = 2
_BLANKS = frozenset({"", "<none>", "<unknown>", "<unset>", "<pending>", "<invalid>", "n/a", "-"})
_RATIO = re.compile(r"(\d{1,18})/(\d{1,18})", re.ASCII)
_SINCE = re.compile(rf"\(({DURATION.pattern}) ago\)")
_CLOCKS = ("LAST SEEN", "FIRST SEEN", "LAST SCHEDULE", "DURATION")
_PRIORITIES = {"NAME": 0, "NAMESPACE": 0, "STATUS": 1, "MESSAGE": 1, "READY": 2, "RESTARTS": 3, "AGE": 4}


@attrs.frozen
class Column:
    name: str
    text: Callable[[Row], str]
    value: Callable[[Row], Value] | None = None  # to sort by; by default read from the text
    style: Callable[[Row], str] | None = None  # by default the row's
    priority: int = 5  # the highest numbers are dropped first; 0 never is
    least: int = 24  # longer text may be cut to this before a column is dropped
    wide: bool = False
    right: bool = False
    searched: bool = True  # by the plain text of a filter
    ticks: bool = False  # its text changes with time alone
    since: Callable[[Row], float] | None = None  # for a column of ages: the seconds that it shows

    def sort_value(self, row: Row) -> Value:
        return self.value(row) if self.value else value_of(self.text(row))


@functools.lru_cache(maxsize=4096)
def value_of(text: str) -> Value:
    """`5Gi`, `3 (2m ago)`, `45%` and `1/2` by their amounts; other text alphabetically."""
    if text in _BLANKS:
        return BLANK
    if text[0].isdigit() or text[0] in "-.":
        first = text.partition(" ")[0]
        if ratio := _RATIO.fullmatch(first):
            return 0, int(ratio[1]) / int(ratio[2]) if int(ratio[2]) else 1, int(ratio[2])
        if (amount := quantity(first.removesuffix("%"))) is not None:
            return 0, amount, 0
        # Addresses and versions: 10.0.0.9 comes before 10.0.0.10.
        return 1, 0, re.sub(r"\d+", lambda digits: digits[0].zfill(12), text.lower())
    return 1, 0, text.lower()


def cell_column(name: str, place: int, **options: Any) -> Column:
    """A column that shows one of `row.cells`."""
    options.setdefault("priority", _PRIORITIES.get(name, 5))
    return Column(name, lambda row: row.cells[place] if place < len(row.cells) else "", **options)


def age_column(name: str, moment: Callable[[Row], float], now: Callable[[], float], **options: Any) -> Column:
    """The time since a moment; it ticks, and sorts youngest first."""
    options.setdefault("priority", _PRIORITIES.get(name, 5))
    return Column(
        name,
        lambda row: age(now() - then) if (then := moment(row)) else "<unknown>",
        lambda row: (0, -then, 0) if (then := moment(row)) else BLANK,
        ticks=True,
        since=lambda row: now() - moment(row),
        **options,
    )


def server_columns(headings: Sequence[Heading], now: Callable[[], float]) -> list[Column]:
    """The columns that kubectl prints, with the clocks among them set ticking."""
    return [_server_column(heading, place, now) for place, heading in enumerate(headings)]


def _server_column(heading: Heading, place: int, now: Callable[[], float]) -> Column:
    name, wide = heading.name.upper(), heading.priority > 0
    column = cell_column(name, place, wide=wide, least=34 if name == "NAME" else 24)
    cell = column.text
    custom = "JSONPath" in heading.description and ".metadata.creationTimestamp" not in heading.description
    if name == "AGE" and not custom:
        return age_column(name, lambda row: row.created, now, wide=wide)
    if name in ("LAST SEEN", "FIRST SEEN"):
        field = name.lower().replace(" ", "_")
        received = _anchored(cell)
        return age_column(name, lambda row: getattr(row.detail, field, 0) or received(row), now, wide=wide)
    if name == "DURATION":

        def seconds(row: Row) -> float:
            return (duration(cell(row)) or 0) + (now() - row.received if "Running" in row.cells else 0)

        return attrs.evolve(
            column,
            text=lambda row: age(seconds(row)) if "Running" in row.cells else cell(row),
            value=lambda row: (0, span, 0) if (span := duration(cell(row))) is not None else BLANK,
            since=seconds,
            ticks=True,
        )
    if heading.type == "date" or name in _CLOCKS:
        moment = _anchored(cell)
        clock = age_column(name, moment, now, wide=wide)
        return attrs.evolve(
            clock,
            text=lambda row: clock.text(row) if moment(row) else cell(row),
            value=lambda row: clock.sort_value(row) if moment(row) else value_of(cell(row)),
        )
    if name == "RESTARTS":

        def restarts(row: Row) -> str:
            text = cell(row)
            if len(text) < 8:
                return text
            return _SINCE.sub(lambda last: f"({age((duration(last[1]) or 0) + now() - row.received)} ago)", text)

        return attrs.evolve(column, text=restarts, value=lambda row: value_of(cell(row)), ticks=True)
    return column


def _anchored(cell: Callable[[Row], str]) -> Callable[[Row], float]:
    """The moment that a rounded age pointed to when it was received."""
    return lambda row: 0 if (span := duration(cell(row))) is None else row.received - span


def fit_columns(columns: Sequence[Column], wanted: Sequence[int], width: int) -> dict[int, int]:
    """Widths by place, for the columns that fit."""
    order = sorted(range(len(columns)), key=lambda place: columns[place].priority)
    widths = {
        place: min(wanted[place], max(columns[place].least, width_of(columns[place].name) + 1)) for place in order
    }

    def spare() -> int:
        return width - sum(widths.values()) - GAP * (len(widths) - 1)

    while spare() < 0 and columns[order[-1]].priority > 1 and len(order) > 1:
        del widths[order.pop()]
    while spare() < 0 and widths[widest := max(widths, key=widths.__getitem__)] > 4:
        widths[widest] -= 1
    for place in sorted(order, key=lambda place: (wanted[place] > 80, columns[place].priority)):
        widths[place] += max(min(wanted[place] - widths[place], spare()), 0)
    return dict(sorted(widths.items()))

"""Where the screen is among lines that come, go and wrap."""

import bisect
from collections.abc import Callable

from korvid.k8s.logs import LogLine
from korvid.text.lines import Line

Position = tuple[int, int]  # a place among the lines, and a row of that line
_FAR = 1000


class Scroll:
    """It holds on to a line, since places shift as others are merged in or fall out."""

    def __init__(self, lines: Callable[[], list[LogLine]], rows_of: Callable[[LogLine], list[Line]]) -> None:
        self.top: tuple[LogLine, int] | None = None  # None while following
        self.height = 20
        self._lines, self._rows_of = lines, rows_of

    @property
    def at_start(self) -> bool:
        return bool(self._lines()) and self._position()[0] == 0

    def visible(self) -> list[Line]:
        lines = self._lines()
        rows: list[Line] = []
        place, skipped = self._step(self._position(), 0)
        while len(rows) < self.height and place < len(lines):
            rows += self._rows_of(lines[place])[skipped:]
            place, skipped = place + 1, 0
        return rows[: self.height]

    def last_visible(self) -> int:
        """The place of the line at the bottom; -1 if there are none."""
        return self._step(self._position(), self.height - 1)[0] if self._lines() else -1

    def move(self, rows: int) -> None:
        """Any move holds the screen still, except one down to the end."""
        if lines := self._lines():
            place, row = self._step(self._position(), rows)
            self.top = None if rows > 0 and (place, row) >= self._end() else (lines[place], row)

    def centre(self, line: LogLine, row: int) -> None:
        if lines := self._lines():
            place = min(bisect.bisect_left(lines, line), len(lines) - 1)
            place, row = min(self._step((place, row), -(self.height // 2)), self._end())
            self.top = lines[place], row

    def _position(self) -> Position:
        if self.top is None:
            return self._end()
        place = bisect.bisect_left(self._lines(), self.top[0])
        near_end = place + self.height >= len(self._lines())
        return min((place, self.top[1]), self._end()) if near_end else (place, self.top[1])

    def _end(self) -> Position:
        lines = self._lines()
        return self._step((len(lines) - 1, len(self._rows_of(lines[-1])) - 1), 1 - self.height)

    def _step(self, position: Position, rows: int) -> Position:
        lines, place, row = self._lines(), position[0], position[1] + rows
        if abs(rows) > _FAR:  # counting rows would mean drawing them all
            return min(max(place + rows, 0), len(lines) - 1), 0
        while row < 0 < place:
            place -= 1
            row += len(self._rows_of(lines[place]))
        while place < len(lines) - 1 and row >= len(self._rows_of(lines[place])):
            row -= len(self._rows_of(lines[place]))
            place += 1
        return place, min(max(row, 0), len(self._rows_of(lines[place])) - 1)

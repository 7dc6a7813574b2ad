"""A document to read: scrolling, wrapping and search."""

import bisect
import math
import re
from collections.abc import Callable, Sequence
from functools import partial

import trio

from korvid.k8s.resources import Ref
from korvid.text.lines import Line, characters, cut_line, fit_line, highlight, plain, printable, wrap_line
from korvid.text.patterns import Pattern
from korvid.workspace.session import Session
from korvid.workspace.view import View

_PAN = 20
_SEARCH_STEP = 1000
_LONG = 4000  # characters
_MAYBE_WIDE = re.compile("[\u1100-\U0010ffff]")
_MATCH_REACH = 200  # how far outside a row of a long line a match that crosses it is looked for


class _LongLine:
    """A line too long to wrap whole. Its rows have equal numbers of characters, so any one is made without the rest."""

    def __init__(self, line: Line, width: int) -> None:
        self._line = [(style, printable(text)) for style, text in line]
        self.text = plain(self._line)
        wide = not self.text.isascii() and _MAYBE_WIDE.search(self.text)
        self.step = max(width // 2 if wide else width, 1)

    def __len__(self) -> int:
        return math.ceil(len(self.text) / self.step)

    def row(self, number: int, mark: Callable[[Line], Line]) -> Line:
        start = number * self.step
        before = min(start, _MATCH_REACH)
        around = characters(self._line, start - before, start + self.step + _MATCH_REACH)
        return characters(mark(around), before, before + self.step)


class TextView(View):
    """Subclasses call `publish` from `run`. With a `ref`, that object's commands work here too."""

    def __init__(
        self, session: Session, title: str, lines: Sequence[Line] | None = None, ref: Ref | None = None
    ) -> None:
        super().__init__(session)
        self.title, self.ref = title, ref
        self.tags = ("text", "searchable", *((ref.resource.name, "object") if ref else ()))
        self.content: Sequence[Line] = lines or []
        self.settled = lines is not None
        self.wrapping = True
        self._top = (0, 0)  # a line, and a row of it when it wraps
        self._left = 0
        self._size = (80, 20)
        self._wrapped: dict[int, list[Line] | _LongLine] = {}
        self._pattern: Pattern | None = None
        self._hits: list[int] = []
        self._hit = -1
        self._searching = trio.CancelScope()

    def publish(self, lines: Sequence[Line]) -> None:
        self.content, self.settled = lines, True
        self._top = (min(self._top[0], max(len(lines) - 1, 0)), 0)
        self._search(go=False)

    def go_to(self, line: int) -> None:
        """Scroll so that a line is near the top."""
        self._top = (max(min(line, len(self.content) - 1), 0), 0)
        self.move(-2)
        self.changed()

    def current(self) -> Ref | None:
        return self.ref

    def export(self) -> list[str]:
        return [printable(plain(line)) for line in self.content]

    def status(self) -> Line:
        if not self.settled:
            return [("dim", "loading…")]
        line: Line = [("", f"line {min(self._top[0] + 1, len(self.content))} of {len(self.content)}")]
        if self._pattern and self._pattern.too_slow:
            line.append(("error", "  that pattern is too slow"))
        elif self._pattern:
            line.append(("warn", f"  match {self._hit + 1} of {len(self._hits)}" if self._hits else "  no match"))
        return line

    def lines(self, width: int, height: int) -> list[Line]:
        if width != self._size[0]:
            self._wrapped, self._top = {}, (self._top[0], 0)
        self._size = width, height
        self.move(0)
        number, skipped = self._top
        rows: list[Line] = []
        while len(rows) < height and number < len(self.content):
            wrapped = self._rows(number)
            if isinstance(wrapped, _LongLine):
                shown = range(len(wrapped))[skipped : skipped + height]
                rows += [wrapped.row(row, partial(self._marked, number)) for row in shown]
            else:
                rows += wrapped[skipped : skipped + height]
            number, skipped = number + 1, 0
        return rows[:height]

    def move(self, lines: int) -> None:
        if self.content:
            last = len(self.content) - 1
            lowest = self._step((last, len(self._rows(last)) - 1), 1 - self._size[1])
            self._top = min(self._step(self._top, lines), lowest)

    def page(self, pages: int) -> None:
        self.move(pages * max(self._size[1] - 1, 1))

    def jump(self, *, end: bool) -> None:
        last = len(self.content) - 1
        self._top = (last, len(self._rows(last)) - 1) if end and self.content else (0, 0)

    def pan(self, steps: int) -> None:
        if not self.wrapping:
            self._left, self._wrapped = max(self._left + steps * _PAN, 0), {}

    def toggle_wrap(self) -> None:
        self.wrapping, self._left, self._wrapped, self._top = not self.wrapping, 0, {}, (self._top[0], 0)

    def set_filter(self, text: str) -> None:
        self.filter_text = text
        self._search(go=True)

    def find(self, direction: int) -> None:
        if self._hits:
            self._hit = (self._hit + direction) % len(self._hits)
            self._wrapped = {}
            self.go_to(number := self._hits[self._hit])
            if self._pattern and isinstance(long := self._rows(number), _LongLine):
                for start, _ in self._pattern.ranges(long.text, 1):
                    self._top = self._step((number, start // long.step), -2)

    def _search(self, *, go: bool) -> None:
        self._searching.cancel()
        self._pattern = pattern = Pattern(self.filter_text) if self.filter_text else None
        self._hits, self._hit, self._wrapped = [], -1, {}
        self.changed()
        content = self.content

        def search(start: int) -> None:
            assert pattern
            numbers = range(start, min(start + _SEARCH_STEP, len(content)))
            self._hits += [number for number in numbers if pattern.matches(plain(content[number]))]
            following = bisect.bisect_left(self._hits, self._top[0])
            if self._hit < 0 and self._hits and (following < len(self._hits) or numbers.stop == len(content)):
                self._hit = following % len(self._hits)
                if go:
                    self.find(0)
            self.changed()

        async def search_on() -> None:
            for start in range(_SEARCH_STEP, len(content), _SEARCH_STEP):
                await trio.sleep(0.001)
                search(start)

        if pattern:
            search(0)
            self._searching = self.session.start(search_on)

    def _rows(self, number: int) -> list[Line] | _LongLine:
        if number not in self._wrapped:
            line, width = self.content[number], self._size[0]
            if not self.wrapping:
                right = self._left + width + 1
                line = self._marked(number, characters(line, 0, right + _LONG))
                self._wrapped[number] = [fit_line(cut_line(line, self._left, right), width)]
            elif sum(len(text) for _, text in line) > _LONG:
                self._wrapped[number] = _LongLine(line, width)
            else:
                self._wrapped[number] = wrap_line(self._marked(number, line), width)
        return self._wrapped[number]

    def _marked(self, number: int, line: Line) -> Line:
        if not self._pattern:
            return line
        here = self._hit >= 0 and self._hits[self._hit] == number
        return highlight(line, self._pattern.ranges(plain(line)), "match bold" if here else "match")

    def _step(self, position: tuple[int, int], rows: int) -> tuple[int, int]:
        number, row = position[0], position[1] + rows
        while row < 0 < number:
            number -= 1
            row += len(self._rows(number))
        while number < len(self.content) - 1 and row >= len(self._rows(number)):
            row -= len(self._rows(number))
            number += 1
        return number, max(row, 0)

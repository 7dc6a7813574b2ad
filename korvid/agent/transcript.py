"""A conversation as it is shown. Only the blocks in sight are ever laid out, and each only once for a width."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from korvid.agent.events import Step
from korvid.agent.evidence import CITATIONS, citations
from korvid.text.lines import Line, fit_line, highlight, paragraph, plain, restyle, spread

if TYPE_CHECKING:
    from korvid.text.markdown import Splitter

_LONGEST_NOTE = 3000
_UNFOLDED_LINES = 200
Position = tuple[int, int]  # a block, and a row of it


class Block:
    def __init__(self, draw: Callable[[int], list[Line]], step: Step | None = None) -> None:
        self.draw, self.step = draw, step
        self.unfolded = False
        self.width = 0  # that the rows are for
        self._rows: list[Line] = []

    def rows(self, width: int) -> list[Line]:
        if width != self.width:
            self._rows, self.width = self.draw(width) or [[]], width
        return self._rows


class Transcript:
    def __init__(self, exists: Callable[[str], bool]) -> None:
        self.blocks: list[Block] = []
        self.selected: int | None = None  # a step's block
        self._exists = exists
        self._top: Position | None = None  # None follows the end
        self._size = (80, 20)
        self._prose: Splitter | None = None  # of the message that is streaming

    @property
    def scrolled(self) -> bool:
        return self._top is not None

    def question(self, text: str) -> None:
        self._top = self.selected = None
        gap: list[Line] = [[]] * bool(self.blocks)
        self._add(Block(lambda width: gap + [[("key", "› "), *row] for row in _note(text, "bold", width - 2)]))

    def note(self, text: str, style: str = "dim") -> None:
        self._add(Block(partial(_note, text, style)))

    def step(self, step: Step) -> None:
        known = next((block for block in reversed(self.blocks[-8:]) if block.step is step), None)
        if known:
            known.width = 0
        else:
            block: Block = Block(lambda width: _step(step, block.unfolded, width), step)
            self._add(block)

    def say(self, text: str) -> None:
        from korvid.text.markdown import Splitter  # loaded with the rest of the agent, before any answer

        drawn = len(self._prose.pieces) if self._prose else 0
        if drawn:
            self.blocks[-1].width = 0
        prose = self._prose = self._prose or Splitter()
        prose.feed(text)
        self.blocks += [Block(partial(self._piece, prose, number)) for number in range(drawn, len(prose.pieces))]

    def _add(self, block: Block) -> None:
        self._prose = None
        self.blocks.append(block)

    def _piece(self, prose: "Splitter", number: int, width: int) -> list[Line]:
        from korvid.text.markdown import render

        rows = render(prose.pieces[number], width)
        for place, row in enumerate(rows):
            for found in CITATIONS.finditer(plain(row)):
                real = all(self._exists(each.id) for each in citations(found[0]))
                rows[place] = highlight(rows[place], [found.span()], "key" if real else "error reverse")
        return rows if prose.joined[number] else [[], *rows]

    def lines(self, width: int, height: int) -> list[Line]:
        if self._top and width != self._size[0]:
            self._top = (self._top[0], 0)
        self._size = width, height
        number, skipped = self._top or self._lowest()
        lines: list[Line] = []
        while len(lines) < height and number < len(self.blocks):
            rows = self.blocks[number].rows(width)[skipped : skipped + height]
            if number == self.selected and not skipped:
                rows[0] = restyle(fit_line(rows[0], width), "cursor")
            lines += rows
            number, skipped = number + 1, 0
        return lines[:height]

    def scroll(self, rows: int) -> None:
        if self.blocks:
            top = self._moved(self._top or self._lowest(), rows)
            self._top = top if top < self._lowest() else None

    def page(self, pages: int) -> None:
        self.scroll(pages * max(self._size[1] - 1, 1))

    def jump(self, *, end: bool) -> None:
        self._top = None if end or not self.blocks else (0, 0)

    def select(self, direction: int) -> None:
        """Move to the next or the previous step, and bring it into sight."""
        start = len(self.blocks) if self.selected is None else self.selected
        onward = range(start + direction, len(self.blocks) if direction > 0 else -1, direction)
        self.selected = next((number for number in onward if self.blocks[number].step), self.selected)
        if self.selected is not None:
            top = self._top or self._lowest()
            if not top <= (self.selected, 0) < self._moved(top, self._size[1] - 1):
                self._top = (self.selected, 0)
                self.scroll(-2)

    def fold(self) -> None:
        if self.selected is not None:
            block = self.blocks[self.selected]
            block.unfolded, block.width = not block.unfolded, 0
            self._top = (self.selected, 0)
            self.scroll(-2)

    def _lowest(self) -> Position:
        return self._moved((len(self.blocks), 0), -self._size[1]) if self.blocks else (0, 0)

    def _moved(self, position: Position, rows: int) -> Position:
        number, row = position[0], position[1] + rows
        while row < 0 < number:
            number -= 1
            row += len(self.blocks[number].rows(self._size[0]))
        while number < len(self.blocks) - 1 and row >= (length := len(self.blocks[number].rows(self._size[0]))):
            number, row = number + 1, row - length
        return number, max(row, 0)


def _note(text: str, style: str, width: int) -> list[Line]:
    return paragraph(text[:_LONGEST_NOTE] + "…" * (len(text) > _LONGEST_NOTE), width, style)


def _step(step: Step, unfolded: bool, width: int) -> list[Line]:
    result = step.result
    mark = ("warn", "●") if not result else ("error", "✗") if result.failed else ("ok", "✓")
    name, _, arguments = str(step)[:_LONGEST_NOTE].partition(" ")
    title: Line = [("dim", "▾ " if unfolded else "▸ "), ("name", name), ("dim", f" {arguments}")]
    rows = [spread(title, [("key", f" {step.evidence}".rstrip()), ("", " "), mark], width)]
    body: list[Line] = []
    if unfolded:
        lines = result.text.split("\n", _UNFOLDED_LINES) if result else []
        body = paragraph(arguments, width - 2, "dim")
        body += [row for line in lines[:_UNFOLDED_LINES] for row in _note(line[:600], "", width - 2)]
        if len(lines) > _UNFOLDED_LINES or any(len(line) > 600 for line in lines):
            body.append([("warn", "there is more: Enter opens it all")])
    elif result and result.failed:
        body = _note(result.text.removeprefix("ERROR: ")[:300], "dim", width - 2)[:2]
    return rows + [[("dim", "│ "), *row] for row in body]

"""The fewest bytes that turn the last frame into the next, in sequences that a vt100 knows.

urwid's own display sends whole rows, in xterm's dialect; this sends the cells that changed, and scrolls.
"""

from collections import Counter

import wcwidth
from urwid.canvas import Canvas

from korvid.text.lines import width_of
from korvid.ui.palette import Palette

Runs = tuple[tuple[object, bytes], ...]
Look = tuple[str, bool]  # as Palette.look gives it
Cell = tuple[str, Look | None]  # the text is "" after a wide character; any look that does not fill may draw a blank
_BLANK: Cell = (" ", None)
_PLAIN: Look = ("", False)
_ASCII = dict(zip("─│┌┐└┘├┤┬┴┼…▲▼●○•·✓✗→←▸▾█░▁▂▃▄▅▆▇›×", "-|+++++++++~^v*o*.+x><>v#._.:-=+*>x", strict=True))
_REWRITE_GAP = 4


class Painter:
    def __init__(self, palette: Palette, *, unicode: bool, cursor_shows: bool) -> None:
        self._palette, self._unicode, self._cursor_shows = palette, unicode, cursor_shows
        self.forget()

    def forget(self) -> None:
        """Someone else has drawn: start the next frame from a cleared screen."""
        self._size = (0, 0)
        self._rows: list[Runs] = []
        self._cells: list[list[Cell]] = []
        self._at: tuple[int, int] | None = None
        self._look = _PLAIN
        self._out: list[str] = []

    def paint(self, canvas: Canvas) -> str:
        width, height = size = canvas.cols(), canvas.rows()
        rows = [tuple((style, text) for style, _, text in row) for row in canvas.content()]
        if size != self._size:
            self.forget()
            self._size, self._rows, self._cells = size, [()] * height, [[_BLANK] * width] * height
            self._out.append("\x1b[m\x1b[H\x1b[2J")
        self._scroll(rows)
        for y, row in enumerate(rows):
            if row != self._rows[y]:
                cells = self._expand(row)
                self._repaint(y, self._cells[y], cells)
                self._rows[y], self._cells[y] = row, cells
        # A vt100 cannot hide its cursor, so it rests in a corner.
        if rest := canvas.cursor or (self._out and self._cursor_shows and (0, 0)):
            self._go(*rest)
        output, self._out = "".join(self._out), []
        return output

    def _scroll(self, rows: list[Runs]) -> None:
        """If a block of rows has only moved, have the terminal move it."""
        changed = [y for y, row in enumerate(rows) if row != self._rows[y]]
        if len(changed) < 5:
            return
        was_at = {self._rows[y]: y for y in changed}
        moves = {y: was_at[rows[y]] - y for y in changed if rows[y] in was_at}
        shift, count = next(iter(Counter(moves.values()).most_common(1)), (0, 0))
        if count < 3:
            return
        moved = [y for y, distance in moves.items() if distance == shift]
        top, bottom = min(moved) + min(shift, 0), max(moved) + max(shift, 0)
        # A neighbour that differs only by the cursor's bar has moved too.
        while top > 0 and self._same_text(rows, top - 1, shift):
            top -= 1
        while bottom < len(rows) - 1 and self._same_text(rows, bottom + 1, shift):
            bottom += 1
        self._style(_PLAIN)
        edge, step = (bottom, "\x1bD") if shift > 0 else (top, "\x1bM")
        self._out.append(f"\x1b[{top + 1};{bottom + 1}r\x1b[{edge + 1}H{step * abs(shift)}\x1b[r")
        self._at = None
        inside = range(top, bottom + 1)
        blank = [_BLANK] * self._size[0]
        self._rows[top : bottom + 1] = [self._rows[y + shift] if y + shift in inside else () for y in inside]
        self._cells[top : bottom + 1] = [self._cells[y + shift] if y + shift in inside else blank for y in inside]

    def _same_text(self, rows: list[Runs], edge: int, shift: int) -> bool:
        """Whether taking this row into the scrolled block brings the right text to one more place."""
        pairs = [(edge, edge + shift), (edge - shift, edge)]
        return any(
            0 <= new < len(rows) and 0 <= old < len(rows) and _text(rows[new]) == _text(self._rows[old]) != b""
            for new, old in pairs
        )

    def _expand(self, row: Runs) -> list[Cell]:
        cells: list[Cell] = []
        for style, data in row:
            look = self._palette.look(style)
            text = data.decode(errors="replace")
            pieces = text if text.isascii() else self._pieces(text)
            cells += [(piece, look) if piece != " " or look[1] else _BLANK for piece in pieces]
        width = self._size[0]
        return cells[:width] + [_BLANK] * (width - len(cells))

    def _pieces(self, text: str) -> list[str]:
        pieces: list[str] = []
        for piece in text if _ASCII.keys() >= {c for c in text if c > "~"} else wcwidth.iter_graphemes(text):
            if piece.isascii() or piece in _ASCII:
                pieces.append(piece if self._unicode else _ASCII.get(piece, piece))
            elif width := width_of(piece):
                pieces += [piece, *[""] * (width - 1)] if self._unicode else ["?"] * width
        return pieces

    def _repaint(self, y: int, old: list[Cell], new: list[Cell]) -> None:
        end = len(new)
        while end and new[end - 1] is _BLANK:
            end -= 1
        differing = [x for x in range(end) if old[x] != new[x] and new[x][0]]
        done = -1
        for x in differing:
            start = done + 1 if done >= 0 and x - done <= _REWRITE_GAP else x
            for column in range(start, x + 1):
                self._put(column, y, new[column])
            done = x
        if any(cell is not _BLANK for cell in old[end:]):
            self._go(end, y)
            self._style(_PLAIN)
            self._out.append("\x1b[K")

    def _put(self, x: int, y: int, cell: Cell) -> None:
        text, look = cell
        if not text:
            return
        self._go(x, y)
        if look or self._look[1]:
            self._style(look or _PLAIN)
        self._out.append(text)
        # Terminals disagree about the width of rare characters, so after one the position is stated again.
        sure = (text.isascii() or text in _ASCII) and x + 1 < self._size[0]
        self._at = (x + 1, y) if sure else None

    def _go(self, x: int, y: int) -> None:
        if self._at == (x, y):
            return
        if self._at and self._at[1] == y and self._at[0] < x:
            self._out.append(f"\x1b[{x - self._at[0]}C")
        else:
            self._out.append(f"\x1b[{y + 1};{x + 1}H" if x else f"\x1b[{y + 1}H")
        self._at = (x, y)

    def _style(self, look: Look) -> None:
        if look != self._look:
            self._out.append(f"\x1b[{'0;' if self._look[0] and look[0] else ''}{look[0]}m")
            self._look = look


def _text(row: Runs) -> bytes:
    return b"".join(text for _, text in row).strip()

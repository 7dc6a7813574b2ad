"""Styled lines, the form in which everything reaches the screen.

A style is words separated by spaces: roles (`error`, `dim`), colours (`red`, `color208`, `#ff8800`, `on_blue`) and
effects (`bold`, `underline`, `reverse`). Text never holds markup, so nothing in it needs escaping.
"""

import re
from collections.abc import Iterable

import wcwidth

Span = tuple[str, str]  # style, text
Line = list[Span]

# Controls, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that can only ever be characters on one line of a terminal."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub("\ufffd", text.expandtabs(4).replace("\n", " "))


def width_of(text: str) -> int:
    return len(text) if text.isascii() else wcwidth.width(text, control_codes="ignore")


def cut(text: str, start: int, end: int) -> str:
    """The columns of printable text from start to end; half of a wide character becomes a space."""
    return text[start:end] if text.isascii() else wcwidth.clip(text, start, end)


def fit(text: str, width: int, *, right: bool = False) -> str:
    """Exactly that many columns: padded, or cut with a mark."""
    text = printable(text)
    spare = width - width_of(text)
    if spare < 0:
        return cut(text, 0, width - 1) + "…" if width > 0 else ""
    return " " * spare + text if right else text + " " * spare


def plain(line: Iterable[Span]) -> str:
    return "".join(text for _, text in line)


def line_width(line: Iterable[Span]) -> int:
    return sum(width_of(printable(text)) for _, text in line)


def cut_line(line: Iterable[Span], start: int, end: int) -> Line:
    """The columns of a line from start to end, made printable."""
    kept: Line = []
    column = 0
    for style, text in line:
        if column >= end:
            break
        text = printable(text)
        after = column + width_of(text)
        if after > start and text:
            whole = column >= start and after <= end
            kept.append((style, text if whole else cut(text, max(start - column, 0), end - column)))
        column = after
    return kept


def fit_line(line: Line, width: int, fill: str = "") -> Line:
    """Exactly that many columns: padded in the fill style, or cut with a mark."""
    spare = width - line_width(line)
    if spare < 0:
        return [*cut_line(line, 0, width - 1), ("dim", "…")] if width > 0 else []
    return [*line, (fill, " " * spare)]


def spread(left: Line, right: Line, width: int, fill: str = "") -> Line:
    """One line with two ends; the left one gives way."""
    right = cut_line(right, 0, width)
    return fit_line(left, width - line_width(right), fill) + right


def wrap_line(line: Line, width: int) -> list[Line]:
    """Break a line to fit, at spaces where there are any."""
    line = [(style, printable(text)) for style, text in line]
    text, rows, start = plain(line), [], 0
    width = max(width, 2)
    while True:
        end = min(start + width, len(text))
        while width_of(text[start:end]) > width:
            end -= 1
        if end < len(text) and (space := text.rfind(" ", start + width // 3, end)) >= 0:
            end = space + 1
        rows.append(characters(line, start, end))
        if end >= len(text):
            return rows
        start = end


def paragraph(text: str, width: int, style: str = "") -> list[Line]:
    return [row for part in text.splitlines() or [""] for row in wrap_line([(style, part)], width)]


def restyle(line: Iterable[Span], style: str) -> Line:
    return [(f"{old} {style}", text) for old, text in line]


def highlight(line: Line, ranges: Iterable[tuple[int, int]], style: str) -> Line:
    """Add a style to ranges of characters, given in order."""
    marked: Line = []
    done = 0
    for start, end in ranges:
        marked += characters(line, done, start) + restyle(characters(line, start, end), style)
        done = end
    return marked + characters(line, done, len(plain(line)))


def characters(line: Line, start: int, end: int) -> Line:
    """Part of a line, counted in characters rather than columns."""
    kept: Line = []
    for style, text in line:
        if part := text[max(start, 0) : max(end, 0)]:
            kept.append((style, part))
        start, end = start - len(text), end - len(text)
    return kept

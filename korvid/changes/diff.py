"""The difference between two manifests, as lines to read."""

import json
from collections.abc import Iterator
from typing import Any

from korvid.changes.fields import ABSENT, differences
from korvid.changes.secrets import masked
from korvid.k8s.cluster import Manifest
from korvid.text.lines import Line
from korvid.text.yamls import dump

_CONTEXT = 2
_AT_ONCE = 3000  # lines; comparing holds the interpreter, and costs their square
_ROW = 1000  # characters; a longer line is split, so that only the visible part is ever wrapped
_MARKS = {"-": "removed", "+": "added", " ": "dim"}


def diff_lines(before: Manifest, after: Manifest) -> list[Line]:
    """Never with a Secret's values."""
    if "Secret" in (before.get("kind"), after.get("kind")):
        before, after = masked(before, after)
    if not before:
        return list(_marked("+", _written(after)))
    lines: list[Line] = []
    for path, old, new in differences(before, after):
        lines.append([("name", path[:_ROW])])
        if isinstance(old, str) and isinstance(new, str) and ("\n" in old + new or len(old) > _ROW):
            lines += _text_diff(old, new)
        else:
            lines += [*_marked("-", _written(old)), *_marked("+", _written(new))]
    return lines


def _written(value: Any) -> list[str]:
    if value is ABSENT:
        return []
    if isinstance(value, dict | list) or (isinstance(value, str) and "\n" in value):
        return dump(value).removesuffix("...\n").rstrip("\n").split("\n")
    return [json.dumps(value, ensure_ascii=False)]


def _marked(mark: str, texts: list[str]) -> Iterator[Line]:
    style = _MARKS[mark]
    first, later = (style, f"  {mark} "), (style, "    ")
    for text in texts:
        for start in range(0, len(text) or 1, _ROW):
            yield [later if start else first, (style, text[start : start + _ROW])]


def _text_diff(old: str, new: str) -> Iterator[Line]:
    olds, news = old.split("\n"), new.split("\n")
    shown = 0
    for start, end, added in _hunks(olds, news, 0):
        if shown:
            yield from _marked(" ", [text[:200] for text in olds[shown : min(shown + _CONTEXT, start)]])
        first = max(start - _CONTEXT, min(shown + _CONTEXT, start) if shown else 0)
        if first > shown + (_CONTEXT if shown else 0):
            yield [("dim", f"  @ line {first + 1}")]
        yield from _marked(" ", [text[:200] for text in olds[first:start]])
        removed = olds[start:end]
        if len(removed) == len(added) == 1 and len(removed[0]) > _ROW:
            removed, added = _around_the_change(removed[0], added[0])
        yield from _marked("-", removed)
        yield from _marked("+", added)
        shown = end
    yield from _marked(" ", [text[:200] for text in olds[shown : shown + _CONTEXT] if text])


def _hunks(old: list[str], new: list[str], offset: int) -> Iterator[tuple[int, int, list[str]]]:
    """Ranges of old lines, and what replaces each."""
    from rapidfuzz.distance import Indel  # not at start-up

    if old == new:
        return
    if len(old) > _AT_ONCE and len(new) > _AT_ONCE // 10:
        cut, other = _meeting_point(old, new)
        yield from _hunks(old[:cut], new[:other], offset)
        yield from _hunks(old[cut:], new[other:], offset + cut)
        return
    numbers: dict[str, int] = {}
    one, two = ([numbers.setdefault(line, len(numbers)) for line in side] for side in (old, new))
    start = taken = 0
    for block in Indel.editops(one, two).as_matching_blocks():
        if (block.a, block.b) != (start, taken):
            yield offset + start, offset + block.a, new[taken : block.b]
        start, taken = block.a + block.size, block.b + block.size


def _meeting_point(old: list[str], new: list[str]) -> tuple[int, int]:
    """Near the middle of both, where they agree for a few lines if they do anywhere."""
    cut, guess = len(old) // 2, len(new) // 2
    for start in range(cut, cut + 40, 8):
        run = old[start : start + 8]
        if places := [place for place, line in enumerate(new) if line == run[0] and new[place : place + 8] == run]:
            return start, min(places, key=lambda place: abs(place - start))
    return cut, guess


def _around_the_change(old: str, new: str) -> tuple[list[str], list[str]]:
    from rapidfuzz.distance import Postfix, Prefix

    head = Prefix.similarity(old, new)
    tail = Postfix.similarity(old[head:], new[head:])
    head, tail = max(head - 30, 0), max(tail - 30, 0)
    one, other = ("…" * bool(head) + text[head : len(text) - tail] + "…" * bool(tail) for text in (old, new))
    return [one], [other]

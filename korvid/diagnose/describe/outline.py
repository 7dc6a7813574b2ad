"""Labelled facts, nested, and their layout as lines."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from korvid.k8s import nested
from korvid.text.lines import Line, fit, printable, width_of

# A value is text, a list of texts, a Grid or another Outline. None leaves the label out.
Outline = dict[str, Any]
_WIDEST_LABEL = 30
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@attrs.frozen
class Grid:
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    styles: Sequence[str] = ()


def dig(value: Any, path: str, default: Any = None) -> Any:
    found = nested.dig(value, *path.split("."))
    return default if found is None else found


def text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def pairs(mapping: Mapping[str, Any] | None, sign: str = "=") -> list[str]:
    return [f"{key}{sign}{text(value)}" for key, value in sorted((mapping or {}).items())]


def label(key: str) -> str:
    """`podIP` as `Pod IP`. Keys that are data, such as `example.com/team`, stay as they are."""
    return _WORD_START.sub(" ", key[:1].upper() + key[1:]) if key.isalnum() else key


def generic(value: Any) -> Any:
    """Any JSON value as an outline."""
    if isinstance(value, dict):
        return {label(key) if label(key) not in value else key: generic(item) for key, item in value.items()}
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        return {f"#{number}": generic(item) for number, item in enumerate(value, 1)}
    return value


def picked(source: Mapping[str, Any], *keys: str) -> Outline:
    """Those of these fields that are set, under their own names."""
    return {label(key): generic(source[key]) for key in keys if key in source}


def conditions(status: Mapping[str, Any]) -> Grid | None:
    listed = status.get("conditions")
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        return None
    keys = [key for key in ("type", "status", "reason", "message") if any(each.get(key) for each in listed)]
    return Grid([label(key) for key in keys], [[each.get(key) for key in keys] for each in listed])


def lay_out(outline: Outline, indent: str = "") -> Iterator[Line]:
    facts = {key: value for key, value in outline.items() if value is not None}
    inline = [len(key) for key, value in facts.items() if not isinstance(value, dict | Grid) or not value]
    column = min(max(inline, default=0), _WIDEST_LABEL) + 3
    for key, value in facts.items():
        name = ("name" if indent else "name bold", f"{indent}{key}:")
        if isinstance(value, Grid) and value.rows:
            yield [name]
            yield from _grid(value, f"{indent}  ")
        elif isinstance(value, dict) and value:
            yield [name]
            yield from lay_out(value, f"{indent}  ")
        else:
            items = [] if isinstance(value, dict | Grid) else value if isinstance(value, list) else [value]
            first, *rest = [line for item in items for line in text(item).splitlines()] or [""]
            yield [name, ("", " " * max(column - len(key) - 1, 1)), ("", first) if first or rest else ("dim", "<none>")]
            yield from ([("", f"{indent}{' ' * column}{line}")] for line in rest)


def _grid(grid: Grid, indent: str) -> Iterator[Line]:
    rows = [[printable(text(cell)) for cell in row] for row in (grid.headings, *grid.rows)]
    widths = [max(map(width_of, cells)) for cells in zip(*rows, strict=True)]
    for row, style in zip(rows, ["heading", *(grid.styles or [""] * len(grid.rows))], strict=True):
        yield [("", indent), (style, "  ".join(map(fit, row, widths)).rstrip())]

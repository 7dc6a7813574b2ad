"""Markdown as styled lines. Nothing in it is ever fetched or run: a link shows its address, and HTML is text."""

import re
from collections.abc import Sequence
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from korvid.text.lines import Line, fit_line, line_width, restyle, wrap_line

_STYLES = {"strong": "bold", "em": "italic", "s": "dim", "link": "underline"}
_LONGEST_BLOCK = 2000  # characters; a longer one goes on as the next, so that drawing one is always quick
_FENCE = re.compile(r" {0,3}(`{3,}+(?!.*`)|~{3,})")


@cache
def _parser() -> MarkdownIt:
    # Without `reference`, a line such as `[E1]: crashed` would vanish as a link's definition.
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")


def render(text: str, width: int) -> list[Line]:
    # The tree is of blocks alone: emphasis can nest deeper than Python recurses.
    tokens: list[Token] = []
    _parser().block.parse(text.replace("\r\n", "\n"), _parser(), {}, tokens)
    return _blocks(SyntaxTreeNode(tokens).children, width)


def _blocks(nodes: Sequence[SyntaxTreeNode], width: int, *, tight: bool = False) -> list[Line]:
    lines: list[Line] = []
    for node in nodes:
        lines += [[]] * (bool(lines) and not tight) + _block(node, max(width, 4))
    return lines


def _block(node: SyntaxTreeNode, width: int) -> list[Line]:
    match node.type:
        case "paragraph" | "heading":
            style = "title" if node.type == "heading" else ""
            return [row for line in _inline(node, style) for row in wrap_line(line, width)]
        case "fence" | "code_block":
            code = node.content.removesuffix("\n").split("\n")
            return [[("", "  "), *row] for line in code for row in wrap_line([("literal", line)], width - 2)]
        case "blockquote":
            return [[("dim", "│ "), *line] for line in _blocks(node.children, width - 2)]
        case "bullet_list" | "ordered_list":
            lines: list[Line] = []
            for item in node.children:
                mark = f"{item.info}. " if node.type == "ordered_list" else "• "
                body = _blocks(item.children, width - len(mark), tight=True) or [[]]
                lines += [[("dim", " " * len(mark) if place else mark), *line] for place, line in enumerate(body)]
            return lines
        case "table":
            return _table(
                [[_inline(cell)[0] for cell in row.children] for part in node.children for row in part.children], width
            )
    return [[("dim", "─" * width)]]


def _table(rows: list[list[Line]], width: int) -> list[Line]:
    widths = [max(map(line_width, column)) for column in zip(*rows, strict=True)]
    if sum(widths) + 2 * (len(widths) - 1) <= width:
        lines = [
            [span for cell, size in zip(row, widths, strict=True) for span in fit_line(cell, size + 2)] for row in rows
        ]
        return [restyle(lines[0], "heading"), *lines[1:]]
    # Too wide: each row as a record, so that no cell is cut.
    lines = []
    for row in rows[1:]:
        lines += [[]] * bool(lines)
        for heading, cell in zip(rows[0], row, strict=True):
            lines += wrap_line([*restyle(heading, "dim"), ("dim", ": "), *cell], width)
    return lines or [row for heading in rows[0] for row in wrap_line(heading, width)]


def _inline(node: SyntaxTreeNode, style: str = "") -> list[Line]:
    """Models mean their line ends, so soft ones are kept."""
    lines: list[Line] = [[]]
    address = ""
    for token in _parser().parseInline(node.children[0].content)[0].children or ():
        kind = token.type.removesuffix("_open").removesuffix("_close")
        if kind in ("softbreak", "hardbreak"):
            lines.append([])
        elif token.nesting > 0:
            style += f" {_STYLES[kind]}"
            address = str(token.attrs["href"]) if kind == "link" and token.markup != "autolink" else address
        elif token.nesting < 0:
            style = style.rpartition(" ")[0]
            if kind == "link" and address:
                lines[-1].append(("dim", f" ({address})"))
                address = ""
        else:
            lines[-1].append((f"{style} literal" if kind == "code_inline" else style, token.content))
    return lines


class Splitter:
    """Cuts a growing text into pieces that render alone, so that streaming only ever renders the last."""

    def __init__(self) -> None:
        self.pieces = [""]
        self.joined = [False]  # for each: it goes on from the one before, with no blank line between
        self._line = ""  # what has come of the last line
        self._fence = ""
        self._blank = False

    def feed(self, text: str) -> None:
        for part in re.findall(r"[^\n]{1,500}\n?|\n", text):
            if not self._line and self.pieces[-1].strip():
                if self._blank and not self._fence and not part[0].isspace():
                    self._cut(joined=False)
                elif len(self.pieces[-1]) > _LONGEST_BLOCK:
                    self._cut(joined=True)
            elif len(self.pieces[-1]) > 2 * _LONGEST_BLOCK:
                self._cut(joined=True)
            self.pieces[-1] += part
            self._line = (self._line + part)[:200]
            if part.endswith("\n"):
                self._end_line()

    def _cut(self, *, joined: bool) -> None:
        self.pieces.append(f"{self._fence}\n" if self._fence else "")
        self.joined.append(joined)

    def _end_line(self) -> None:
        line, self._line = self._line, ""
        self._blank = not line.strip()
        if fence := _FENCE.match(line):
            if not self._fence:
                self._fence = fence[1]
            elif fence[1].startswith(self._fence) and line.strip() == fence[1]:
                self._fence = ""

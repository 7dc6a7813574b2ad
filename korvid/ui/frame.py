"""The workspace laid out as one urwid canvas."""

import itertools
from functools import lru_cache, partial

from urwid.canvas import Canvas, CanvasCombine, CanvasJoin, CanvasOverlay, CompositeCanvas, TextCanvas

from korvid.text.lines import Line, Span, cut_line, fit_line, line_width
from korvid.ui import chrome
from korvid.workspace.dialogs import Dialog, Prompt
from korvid.workspace.layout import Split
from korvid.workspace.pane import Pane
from korvid.workspace.view import View
from korvid.workspace.workspace import Workspace

Caret = tuple[int, int] | None
PANEL_BESIDE_FROM = 110  # columns; on a narrower screen a focused panel has it all


def canvas_of(lines: list[Line], width: int, height: int, caret: Caret = None) -> TextCanvas:
    """The one way in to the screen: whatever the text holds, only printable characters pass."""
    texts, styles = [], []
    for line in [*lines[:height], *([] for _ in range(height - len(lines)))]:
        text, runs = _encoded(tuple(line), width)
        texts.append(text)
        styles.append(list(runs))
    inside = caret if caret and 0 <= caret[0] < width and 0 <= caret[1] < height else None
    return TextCanvas(texts, styles, cursor=inside, maxcol=width, check_width=False)  # type: ignore[arg-type]


@lru_cache(maxsize=256)  # most lines of a frame were in the last
def _encoded(line: tuple[Span, ...], width: int) -> tuple[bytes, tuple[tuple[str, int], ...]]:
    kept = cut_line(line, 0, width)
    runs = [(style, text.encode()) for style, text in kept]
    padded = b"".join(text for _, text in runs) + b" " * (width - line_width(kept))
    return padded, tuple((style, len(text)) for style, text in runs)


class Frame:
    """One frame: its canvas, and where the panes came to lie."""

    def __init__(self, workspace: Workspace, width: int, height: int) -> None:
        self._workspace = workspace
        self.dialog = workspace.dialog
        self.places: list[tuple[Pane, range, range]] = []
        top, bottom, caret = chrome.header(workspace, width), chrome.status(workspace, width), None
        if isinstance(self.dialog, Prompt):
            bottom, caret = self.dialog.lines(width, 1), self.dialog.caret
        bottom.append(chrome.hints(workspace, width))
        if height < len(top) + len(bottom) + 3:
            top, bottom = [], bottom[:1] if caret and height > 1 else []
        body = height - len(top) - len(bottom)
        parts = [
            canvas_of(top, width, len(top)) if top else None,
            self._with_dialog(self._body(width, body, len(top)), width, body),
            canvas_of(bottom, width, len(bottom), caret) if bottom else None,
        ]
        self.canvas = CanvasCombine([(part, None, False) for part in parts if part])

    def _body(self, width: int, height: int, y: int) -> Canvas:
        workspace = self._workspace
        panel, panes = workspace.panel, partial(self._node, workspace.layout.visible, 0, y)
        if panel and width >= PANEL_BESIDE_FROM:
            side = max(width * 38 // 100, 48)
            return _side_by_side([panes(width - side - 1, height), self._view(None, panel, side, height)], height)
        if panel and workspace.panel_focused:
            return self._view(None, panel, width, height)
        return panes(width, height)

    def _node(self, node: Pane | Split, x: int, y: int, width: int, height: int) -> Canvas:
        if isinstance(node, Pane):
            self.places.append((node, range(x, x + width), range(y, y + height)))
            return self._view(node, node.view, width, height)
        across = node.side_by_side
        sizes = _shares(width - len(node.children) + 1 if across else height, node.weights)
        if min(sizes) < 1:  # no room for all: the one that holds the focus gets it, and Tab reaches the others
            shown = self._workspace.layout.towards_focus(node)
            return self._node(shown, x, y, width, height)
        parts = []
        for child, size in zip(node.children, sizes, strict=True):
            parts.append(self._node(child, x, y, *((size, height) if across else (width, size))))
            x, y = (x + size + 1, y) if across else (x, y + size)
        return _side_by_side(parts, height) if across else CanvasCombine([(part, None, False) for part in parts])

    def _view(self, pane: Pane | None, view: View, width: int, height: int) -> Canvas:
        workspace = self._workspace
        try:
            lines = chrome.error_card(view.error, width, pane) if view.error else view.lines(width, max(height - 1, 1))
            title = chrome.title(workspace, pane, view, width)
        except Exception as error:  # one view's fault must not take the screen
            title, lines = [("error", view.title)], chrome.error_card(error, width, pane)
        caret = view.caret if view is workspace.view and not self.dialog else None
        return canvas_of([title, *lines], width, height, caret and (caret[0], caret[1] + 1))

    def _with_dialog(self, body: Canvas, width: int, height: int) -> Canvas:
        dialog = self.dialog
        if dialog is None or isinstance(dialog, Prompt):
            return body
        if width < 20 or height < 5:
            self.dialog = None  # not painted, so nothing in it can be approved
            return canvas_of([[("warn", "too small")]], width, height)
        box = _boxed(dialog, min(dialog.width + 4, width), height)
        return CanvasOverlay(CompositeCanvas(box), body, (width - box.cols()) // 2, (height - box.rows()) // 3)


def _boxed(dialog: Dialog, width: int, height: int) -> Canvas:
    style, inner = dialog.style, width - 4
    lines = dialog.lines(inner, height - 2)[: height - 2]
    title = cut_line([(f"{style} bold", f" {dialog.title} ")], 0, inner)
    rows = [
        [(style, "┌─"), *title, (style, "─" * (inner - line_width(title)) + "─┐")],
        *([(style, "│ "), *fit_line(line, inner), (style, " │")] for line in lines),
        [(style, f"└{'─' * (inner + 2)}┘")],
    ]
    return canvas_of(rows, width, len(rows), dialog.caret and (dialog.caret[0] + 2, dialog.caret[1] + 1))


def _side_by_side(parts: list[Canvas], height: int) -> Canvas:
    joined = [parts[0]]
    for part in parts[1:]:
        joined += [canvas_of([[("dim", "│")]] * height, 1, height), part]
    return CanvasJoin([(part, None, False, part.cols()) for part in joined])


def _shares(total: int, weights: list[float]) -> list[int]:
    edges = [round(total * sum(weights[:place]) / sum(weights)) for place in range(len(weights) + 1)]
    return [after - before for before, after in itertools.pairwise(edges)]

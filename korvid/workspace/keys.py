"""A key press, and a line of text being typed."""

import re

import attrs

from korvid.text.lines import Line, cut, printable, width_of


@attrs.frozen
class KeyPress:
    name: str  # `a`, `A`, `space`, `enter`, `esc`, `ctrl d`, `page down`, or `paste`
    at: float = 0  # when it was read, on trio's clock
    raw: bytes = b""
    pasted: str = ""

    @property
    def text(self) -> str:
        """What it types, if anything."""
        return self.pasted or (" " if self.name == "space" else self.name if len(self.name) == 1 else "")


class LineEdit:
    """One line of input with the usual readline keys."""

    def __init__(self, text: str = "") -> None:
        self.set(text)

    def set(self, text: str) -> None:
        self.text, self.position = text, len(text)

    def keypress(self, key: KeyPress) -> bool:
        before, after = self.text[: self.position], self.text[self.position :]
        match key.name:
            case "backspace":
                before = before[:-1]
            case "delete":
                after = after[1:]
            case "left":
                before, after = before[:-1], before[-1:] + after
            case "right":
                before, after = before + after[:1], after[1:]
            case "home" | "ctrl a":
                before, after = "", self.text
            case "end" | "ctrl e":
                before, after = self.text, ""
            case "ctrl u":
                before = ""
            case "ctrl k":
                after = ""
            case "ctrl w":
                before = before.rstrip()[: before.rstrip().rfind(" ") + 1]
            case _ if key.text:
                before += printable(re.sub(r"[\r\n]+", " ", key.text.strip("\r\n")))
            case _:
                return False
        self.text, self.position = before + after, len(before)
        return True

    def draw(self, width: int, style: str = "") -> tuple[Line, int]:
        """The part around the caret, and the caret's column in it."""
        text = printable(self.text)
        caret = width_of(text[: self.position])
        start = max(caret - width + 1, 0)
        return [(style, cut(text, start, start + width))], caret - start

"""Several lines of input, with the questions asked before."""

import re

from korvid.errors import KorvidError
from korvid.text.lines import cut, printable, width_of
from korvid.workspace.keys import KeyPress, LineEdit

_LONGEST = 100_000


class Editor:
    def __init__(self) -> None:
        self._lines = [LineEdit()]
        self._row = 0
        self._history: list[str] = []
        self._recalled = 0  # a place in the history; its end is the draft
        self._draft = ""

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self._lines)

    def set(self, text: str) -> None:
        self._lines = [LineEdit(line) for line in text.split("\n")]
        self._row = len(self._lines) - 1

    def commit(self) -> None:
        """Move the text to the history."""
        if self._history[-1:] != [self.text]:
            self._history.append(self.text)
        self._recalled = len(self._history)
        self.set("")

    def continues(self) -> bool:
        """As in a shell, Enter after a backslash starts a new line."""
        line = self._lines[self._row]
        if not line.text[: line.position].endswith("\\"):
            return False
        line.keypress(KeyPress("backspace"))
        self._insert("\n")
        return True

    def keypress(self, key: KeyPress) -> bool:
        line = self._lines[self._row]
        if key.pasted or key.name == "ctrl o":
            self._insert(key.pasted or "\n")
        elif key.name == "backspace" and not line.position and self._row:
            self._row -= 1
            above = self._lines[self._row]
            above.text, above.position = above.text + self._lines.pop(self._row + 1).text, len(above.text)
        elif key.name in ("up", "down"):
            self._step(1 if key.name == "down" else -1)
        else:
            return line.keypress(key)
        return True

    def _insert(self, text: str) -> None:
        if len(self.text) + len(text) > _LONGEST:
            raise KorvidError(f"a question takes at most {_LONGEST:,} characters")
        line = self._lines[self._row]
        parts = [printable(part) for part in re.split(r"\r\n|\r|\n", text)]
        parts[0] = line.text[: line.position] + parts[0]
        new = [LineEdit(part) for part in parts]
        new[-1].text += line.text[line.position :]
        self._lines[self._row : self._row + 1] = new
        self._row += len(new) - 1

    def _step(self, step: int) -> None:
        if 0 <= self._row + step < len(self._lines):
            self._row += step
        elif 0 <= self._recalled + step <= len(self._history):
            if self._recalled == len(self._history):
                self._draft = self.text
            self._recalled += step
            self.set([*self._history, self._draft][self._recalled])

    def draw(self, width: int, most: int) -> tuple[list[str], tuple[int, int]]:
        """At most so many rows around the caret, and the caret's column and row among them."""
        here = self._lines[self._row]
        part, column = divmod(width_of(here.text[: here.position]), width)
        near = range(max(self._row - most, 0), min(self._row + most, len(self._lines)))
        places = [(row, n) for row in near for n in range(width_of(self._lines[row].text) // width + 1)]
        caret = places.index((self._row, part))
        top = max(caret - most + 1, 0)
        rows = [cut(self._lines[row].text, n * width, (n + 1) * width) for row, n in places[top : top + most]]
        return rows, (column, caret - top)

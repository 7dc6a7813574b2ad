"""What takes the keyboard for a moment: the prompt line, a picker, a form."""

from collections.abc import Callable, Sequence

import attrs

from korvid.errors import KorvidError
from korvid.text.lines import Line, fit, fit_line, paragraph, spread, width_of
from korvid.text.patterns import fuzzy_matches
from korvid.workspace.keys import KeyPress, LineEdit

_HISTORY = 100
_LEAST_PICKER = 24


class Dialog:
    """A box over the panes. It gets every key until it calls `close`."""

    title = ""
    style = "border"
    width = 76
    hints: Sequence[tuple[str, str]] = ()  # key, meaning
    caret: tuple[int, int] | None = None
    painted_at: float | None = None  # when it reached the terminal, on trio's clock; None while it is not there
    closed = False

    def lines(self, width: int, height: int) -> list[Line]:
        """At most `height` lines; the box shrinks to fit fewer."""
        raise NotImplementedError

    def keypress(self, key: KeyPress) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.closed = True


class Prompt(Dialog):
    """The `:` and `/` line. It is drawn in the status line, not as a box."""

    hints: Sequence[tuple[str, str]] = (("Enter", "accept"), ("Esc", "cancel"), ("Up", "history"))

    def __init__(
        self,
        prefix: str,
        submit: Callable[[str], object],
        history: list[str],
        *,
        restore: str = "",
        typed: Callable[[str], object] = lambda _: None,
        complete: Callable[[str], list[str]] = lambda _: [],
    ) -> None:
        self._prefix, self._submit, self._typed, self._complete = prefix, submit, typed, complete
        self._edit, self._original = LineEdit(), restore
        self._history, self._recalled = history, len(history)
        self._cycle: list[str] = []

    def lines(self, width: int, height: int) -> list[Line]:
        text, caret = self._edit.draw(width - len(self._prefix))
        self.caret = caret + len(self._prefix), 0
        line: Line = [("key", self._prefix), *text]
        choices = self._cycle or self._complete(self._edit.text)
        if choices and self._edit.text:
            others = "  ".join(choice.split()[-1] for choice in choices[1:12])
            line.append(("dim", f"{choices[0].removeprefix(self._edit.text)}   {others}"))
        return [line]

    def keypress(self, key: KeyPress) -> None:
        edit, before = self._edit, self._edit.text
        if key.name != "tab":
            self._cycle = []
        if key.name == "enter":
            self.close()
            if edit.text.strip():
                self._history[:] = [*(old for old in self._history[-_HISTORY:] if old != edit.text), edit.text]
            self._submit(edit.text)
        elif key.name in ("esc", "ctrl c") or (key.name == "backspace" and not edit.text):
            self.close()
            edit.set(self._original)
        elif key.name == "tab":
            self._cycle = self._cycle[1:] + self._cycle[:1] or self._complete(edit.text)
            edit.set(self._cycle[0] if self._cycle else edit.text)
        elif key.name in ("up", "down"):
            self._recalled = min(max(self._recalled + (-1 if key.name == "up" else 1), 0), len(self._history))
            edit.set([*self._history, ""][self._recalled])
        else:
            edit.keypress(key)
        if edit.text != before:
            self._typed(edit.text)


@attrs.frozen
class Choice:
    label: str
    choose: Callable[[], object]
    note: str = ""
    style: str = ""


class Picker(Dialog):
    """Choose one of a list, narrowing it by typing."""

    hints = (("Enter", "choose"), ("Esc", "cancel"), ("type", "to narrow"))

    def __init__(self, title: str, choices: Sequence[Choice], selected: int = 0) -> None:
        self.title = title
        self._choices, self._shown, self._selected = choices, choices, selected
        self._edit = LineEdit()
        needed = (width_of(choice.label) + width_of(choice.note) + 3 for choice in choices)
        self.width = min(max(width_of(title) + 2, _LEAST_PICKER, *needed), self.width)

    def narrow(self, text: str) -> Sequence[Choice]:
        """The choices that fit what was typed, best first."""
        text = text.lower()
        fitting = [choice for choice in self._choices if fuzzy_matches(text, choice.label)]
        return sorted(fitting, key=lambda choice: (not choice.label.lower().startswith(text), text not in choice.label))

    def lines(self, width: int, height: int) -> list[Line]:
        typed, caret = self._edit.draw(width - 2)
        self.caret = caret + 2, 0
        room = max(min(height - 1, len(self._choices)), 1)
        top = max(self._selected - room + 1, 0)
        rows: list[Line] = []
        for place, choice in enumerate(self._shown[top : top + room], top):
            style = f"{choice.style} cursor" if place == self._selected else choice.style
            note = fit(choice.note, min(width_of(choice.note), max(width - width_of(choice.label) - 2, width // 3)))
            rows.append(spread([(style, choice.label)], [(style or "dim", f" {note}")], width, style))
        rows = rows or [[("dim", "nothing matches")]]
        return [[("key", "> "), *typed], *rows, *([] for _ in range(room - len(rows)))]

    def keypress(self, key: KeyPress) -> None:
        steps = {"up": -1, "ctrl p": -1, "down": 1, "ctrl n": 1, "tab": 1, "page up": -10, "page down": 10}
        if key.name in ("esc", "ctrl c"):
            self.close()
        elif key.name == "enter" and self._shown:
            self.close()
            self._shown[self._selected].choose()
        elif key.name in steps:
            self._selected = max(min(self._selected + steps[key.name], len(self._shown) - 1), 0)
        elif self._edit.keypress(key):
            self._shown, self._selected = self.narrow(self._edit.text), 0


class Field:
    """Text to type, or one of `choices`. With `free`, typing replaces a choice."""

    def __init__(
        self,
        name: str,
        value: str = "",
        choices: Sequence[str] = (),
        *,
        free: bool = False,
        note: Callable[[str], str] = lambda _: "",
        shown: Callable[[dict[str, str]], bool] = lambda _: True,
    ) -> None:
        self.name, self.choices, self.note, self.shown = name, choices, note, shown
        self.free = free or not choices
        self.edit = LineEdit(value or next(iter(choices), ""))
        self._untouched = True

    def keypress(self, key: KeyPress) -> None:
        text = self.edit.text
        if self.choices and key.name in ("left", "right", *(() if self.free else ("space",))):
            place = self.choices.index(text) if text in self.choices else -1
            self.edit.set(self.choices[(place + (-1 if key.name == "left" else 1)) % len(self.choices)])
            self._untouched = True
        elif self.free:
            if self._untouched and key.text:
                self.edit.set("")
            self._untouched = False
            self.edit.keypress(key)


class Form(Dialog):
    """A few named values. If `submit` raises a KorvidError, the form stays and shows it."""

    hints = (("Enter", "continue"), ("Tab", "next field"), ("Left/Right", "choose"), ("Esc", "cancel"))

    def __init__(
        self, title: str, fields: Sequence[Field], submit: Callable[[dict[str, str]], object], text: str = ""
    ) -> None:
        self.title = title
        self._fields, self._submit, self._text = fields, submit, text
        self._focus = 0
        self._problem = ""

    @property
    def values(self) -> dict[str, str]:
        return {field.name: field.edit.text.strip() for field in self._fields}

    def lines(self, width: int, height: int) -> list[Line]:
        rows = [*paragraph(self._text, width), []] if self._text else []
        indent = max((len(field.name) for field in self._fields), default=0) + 4
        focused = 0
        self.caret = None
        for place, field in enumerate(self._shown()):
            here = place == self._focus
            value, caret = field.edit.draw(width - indent - 4, "bold" if here else "")
            label = ("key" if here else "", fit(f"{'>' if here else ' '} {field.name}", indent))
            if here:
                focused = len(rows)
                self.caret = (indent + 2 + caret, focused) if field.free else None
            rows.append([label, ("dim", "< "), *value, ("dim", " >")] if field.choices else [label, ("", "  "), *value])
            if note := field.note(field.edit.text):
                rows += [[("", " " * (indent + 2)), *row] for row in paragraph(note, width - indent - 2, "dim")]
        problem = paragraph(self._problem, width, "error")[:3] if self._problem else []
        room = max(height - len(problem), 1)
        top = max(min(focused + 3, len(rows)) - room, 0)
        self.caret = self.caret and (self.caret[0], max(focused - top, 0))
        return [fit_line(row, width) for row in rows[top : top + room] + problem]

    def keypress(self, key: KeyPress) -> None:
        shown = self._shown()
        if key.name in ("esc", "ctrl c"):
            self.close()
        elif key.name == "enter":
            try:
                self._submit(self.values)
                self.close()
            except KorvidError as error:
                self._problem = str(error)
        elif shown and key.name in ("tab", "down", "shift tab", "up"):
            self._focus = (self._focus + (1 if key.name in ("tab", "down") else -1)) % len(shown)
        elif shown:
            shown[min(self._focus, len(shown) - 1)].keypress(key)

    def _shown(self) -> list[Field]:
        values = self.values
        return [field for field in self._fields if field.shown(values)]

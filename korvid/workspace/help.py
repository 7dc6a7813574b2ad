"""The command table, as help, as the palette and as the manual's page of keys."""

import difflib
import itertools
from collections.abc import Iterable, Sequence
from functools import partial

import attrs

from korvid.nursery.commands import Spec
from korvid.text.lines import Line, fit, paragraph, spread, width_of
from korvid.text.patterns import fuzzy_matches
from korvid.workspace.dialogs import Choice, Dialog, Picker, Prompt
from korvid.workspace.keymap import Binding, Keymap, key_label, rank
from korvid.workspace.keys import KeyPress
from korvid.workspace.view import View
from korvid.workspace.workspace import Workspace, applies

_MOST_USED, _HERE, _TYPED = "Most used", "This view", "Typed after :"
# In the order that an incident needs them; they fill the first page of a small screen.
_COMMON = (
    *("prompt", "search", "log-search", "open", "back", "problems", "why", "logs", "describe", "yaml", "events-of"),
    *("shell", "edit", "history", "undo", "quit", "palette"),
)
_OWN_SECTIONS = ("Moving", "Panes")
_NAMES_FROM = 90  # columns; with fewer, only a command without a key shows its name
_FAR = 9  # no match


@attrs.frozen
class Entry:
    spec: Spec
    keys: dict[str, list[str]]  # the labels of the keys that send each text of arguments

    @property
    def topic(self) -> str:
        """Commands are kept one topic a module."""
        path = self.spec.handler.__module__.split(".")
        return (path[-2] if path[-1] == "commands" and len(path) > 1 else path[-1]).replace("_", " ").capitalize()

    @property
    def section(self) -> str:
        if self.spec.name in _COMMON and (self.keys or not self.spec.keys):
            return _MOST_USED
        if self.spec.on or self.spec.targets:
            return _HERE
        return _TYPED if not self.keys else self.topic if self.topic in _OWN_SECTIONS else "Anywhere"

    @property
    def labels(self) -> str:
        labels = [label for labels in self.keys.values() for label in labels]
        return f"{labels[0]}-{labels[-1]}" if len(labels) > 3 and "".join(labels).isdecimal() else " ".join(labels)

    @property
    def variants(self) -> str:
        """What each key sends, where they differ in more than their number."""
        pairs = [(labels[0], arguments) for arguments, labels in self.keys.items() if arguments not in ("", *labels)]
        return ", ".join(f"{label} {arguments}" for label, arguments in pairs)


def entries(specs: Iterable[Spec], bindings: Iterable[Binding]) -> list[Entry]:
    found = {(spec.name, spec.help): Entry(spec, {}) for spec in specs}
    for binding in bindings:
        # The user's plugins share one command, each under its own description.
        entry = found.setdefault((binding.spec.name, binding.spec.help), Entry(binding.spec, {}))
        entry.keys.setdefault(binding.arguments, []).append(key_label(binding.key))
    return list(found.values())


def entries_for(workspace: Workspace, view: View) -> list[Entry]:
    """What works in a view: the most used, then the view's own, and those with keys before those without."""
    order = (*view.tags, "")

    def place(entry: Entry) -> tuple[object, ...]:
        if entry.section == _MOST_USED:
            return 0, _COMMON.index(entry.spec.name)
        return 1, entry.section != _HERE, not entry.keys, rank(entry.spec, order), entry.section, not entry.spec.hint

    specs = (spec for spec in workspace.commands if applies(spec, view))
    return sorted(entries(specs, workspace.keymap.bindings(view.tags)), key=place)


class Help(Dialog):
    """A box, so that the view under it goes on running."""

    width = 116
    hints = (("j/k", "scroll"), ("Space", "page"), ("/", "search"), ("Esc", "close"))

    def __init__(self, workspace: Workspace, view: View) -> None:
        self.title = f"Keys and commands in {view.title}"
        self._workspace, self._view = workspace, view
        self._entries = entries_for(workspace, view)
        self._top, self._page = 0, 10

    def lines(self, width: int, height: int) -> list[Line]:
        rows = self._rows(width)
        self._page = max(height - 1, 1)
        self._top = max(min(self._top, len(rows) - self._page), 0)
        last = min(self._top + self._page, len(rows))
        footer = spread(
            [("dim", "/ finds a command by what it does")], [("dim", f"{self._top + 1}-{last} of {len(rows)}")], width
        )
        return [*rows[self._top : last], footer]

    def _rows(self, width: int) -> list[Line]:
        rows: list[Line] = [[("key", fit(key, 12)), ("", meaning)] for key, meaning in self._view.hints]
        names = max(len(entry.spec.name) for entry in self._entries) + 1 if width >= _NAMES_FROM else 0
        indent = 12 + min(names, 18)
        for topic, group in itertools.groupby(self._entries, lambda entry: entry.section):
            rows += [*([[]] if rows else []), [("heading", topic)]]
            for entry in group:
                denial = self._workspace.hooks.denial(entry.spec, self._view)
                text = f"{entry.spec.help} {f'({entry.variants})' if entry.variants else ''}".strip()
                body = paragraph(text, width - indent, "dim" if denial else "")
                body += paragraph(denial, width - indent, "warn") if denial else []
                keys = entry.labels or ("" if names else f":{entry.spec.name}")
                head: Line = [("dim" if denial else "key", keys.ljust(11) + " ")]
                head += [("dim" if denial else "name", entry.spec.name.ljust(indent - 12))] if names else []
                if sum(width_of(text) for _, text in head) > indent:
                    rows.append(head)
                else:
                    rows.append(head + body.pop(0))
                rows += [[("", " " * indent), *line] for line in body]
        return rows

    def keypress(self, key: KeyPress) -> None:
        binding = self._workspace.keymap.lookup(key.name, ())
        name = "page-down" if key.name == "space" else binding.spec.name if binding else ""
        steps = {"down": 1, "up": -1, "page-down": self._page, "page-up": -self._page, "last": 9999, "first": -9999}
        self._top += steps.get(name, 0)
        if key.name == "esc" or name in ("back", "help", "open", "quit", "search", "palette", "prompt"):
            self.close()
        if name in ("search", "palette", "prompt"):
            self._workspace.send("prompt" if name == "prompt" else "palette")


class Palette(Picker):
    width = 100
    hints = (("Enter", "run"), ("Esc", "cancel"), ("type", "to search"))

    def __init__(self, workspace: Workspace, view: View) -> None:
        self._workspace, self._view = workspace, view
        self._entries = [entry for entry in entries_for(workspace, view) if entry.spec.name != "palette"]
        super().__init__("Commands", self.narrow(""))

    def narrow(self, text: str) -> Sequence[Choice]:
        scored = [(_distance(text.lower().strip(), entry.spec), entry) for entry in self._entries]
        return [self._choice(entry) for distance, entry in sorted(scored, key=lambda pair: pair[0]) if distance < _FAR]

    def lines(self, width: int, height: int) -> list[Line]:
        self._shown = self.narrow(self._edit.text)  # denials arrive after it has opened
        return super().lines(width, height)

    def _choice(self, entry: Entry) -> Choice:
        spec = entry.spec
        denial = self._workspace.hooks.denial(spec, self._view)
        label = f"{fit(entry.labels, 11)} {spec.name:<16} {denial or spec.help}"
        return Choice(label, partial(self._run, spec), style="dim" if denial else "")

    def _run(self, spec: Spec) -> None:
        workspace = self._workspace
        if any(parameter.required for parameter in spec.parameters):
            asking = Prompt(f":{spec.name} ", lambda rest: workspace.send_line(f"{spec.name} {rest}"), [])
            asking.hints = (("usage:", spec.usage), *Prompt.hints[:2])
            workspace.open(asking)
        else:
            workspace.send(spec.name)


def _distance(text: str, spec: Spec) -> int:
    """By name first, then by the words of its help, then with letters left out or mistyped."""
    names, words = (spec.name, *spec.aliases), text.split()
    described = all(word in f"{spec.name} {spec.help}".lower() for word in words)
    tests = (
        lambda: text in ("", *names),
        lambda: spec.name.startswith(text),
        lambda: all(word in " ".join(names) for word in words),
        lambda: described and any(word in spec.name for word in words),
        lambda: described,
        lambda: fuzzy_matches("".join(words), spec.name),
        lambda: difflib.get_close_matches(text, names, cutoff=0.72),
    )
    return next((place for place, test in enumerate(tests) if test()), _FAR)  # type: ignore[no-untyped-call]


def keys_page(workspace: Workspace) -> str:
    """docs/keys.md: every command, with its default keys."""

    def code(words: Iterable[str], separator: str = " ") -> str:
        return separator.join(f"`{word}`" for word in words)

    page = [
        "# Keys and commands",
        "",
        "Every command can be typed after `:`. `?` lists those of the current view, and `Ctrl-P` searches them.",
        "[Remapping](incidents.md#remapping-keys) changes any key. `Ctrl-Z` returns to the shell until `fg`.",
        "`python -m tests.test_keys_page` writes this page from the command table.",
    ]
    listed = sorted(entries(workspace.commands, Keymap(workspace.commands, {}).all), key=lambda entry: entry.topic)
    for topic, group in itertools.groupby(listed, lambda entry: entry.topic):
        page += ["", f"## {topic}", "", "| Keys | Command | Where | What it does |", "|---|---|---|---|"]
        for entry in group:
            spec = entry.spec
            text = spec.help + (f" Keys: {code(entry.variants.split(', '), ', ')}." if entry.variants else "")
            text += f" Also {code(spec.aliases, ', ')}." if spec.aliases else ""
            cells = (code(entry.labels.split()), code([spec.usage]), ", ".join(spec.on) or "anywhere", text)
            page.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(page) + "\n"

"""Which command a key sends in a view."""

import re
from collections.abc import Iterable, Mapping

import attrs

from korvid.errors import KorvidError, did_you_mean
from korvid.nursery.commands import CommandTable, Spec

_NAMED = (
    *("enter", "esc", "tab", "space", "backspace", "delete", "insert", "home", "end", "page up", "page down"),
    *("up", "down", "left", "right", *(f"f{number}" for number in range(1, 13))),
)
_SYNONYMS = {"escape": "esc", "return": "enter", "del": "delete", "pgup": "page up", "pgdn": "page down"}
# A terminal sends these as other keys.
_INDISTINCT = {"ctrl h": "backspace", "ctrl i": "tab", "ctrl j": "enter", "ctrl m": "enter", "ctrl [": "esc"}


def key_name(written: str) -> str:
    """From `Ctrl-D`, `ctrl+d`, `Shift-F` or `PgUp` to the name that a key press has."""
    if len(written) == 1:
        return "space" if written == " " else written
    modified = re.fullmatch(r"(?i)(ctrl|shift|alt|meta)[-+ ](.+)", written.strip())
    key = modified[2] if modified else written.strip()
    if len(key) > 1:
        key = re.sub(r"^page[-_]?(?=\w)", "page ", key.lower())
        key = _SYNONYMS.get(key, key)
        if key not in _NAMED:
            raise KorvidError(f"{written!r} is not a key{did_you_mean(key, _NAMED)}")
    if not modified:
        return key
    modifier = modified[1].lower().replace("alt", "meta")
    name = key.upper() if modifier == "shift" and key.isalpha() and len(key) == 1 else f"{modifier} {key.lower()}"
    if name in _INDISTINCT:
        raise KorvidError(f"terminals send {written} as {_INDISTINCT[name]}")
    return name


def key_label(name: str) -> str:
    """As help shows it: `Ctrl-D`, `Enter`, `g`."""
    return name if len(name) == 1 else name.replace("page ", "pg").replace("meta", "alt").title().replace(" ", "-")


@attrs.frozen
class Binding:
    key: str
    spec: Spec
    arguments: str = ""
    custom: bool = False


class Keymap:
    """A binding of the user's wins over a default; then the view's most specific tag wins."""

    def __init__(self, table: CommandTable, remapped: Mapping[str, tuple[str, ...]]) -> None:
        self.problems: list[str] = []
        self._bindings: list[Binding] = []
        replaced = set()
        for line, keys in remapped.items():
            name, _, arguments = line.partition(" ")
            try:
                spec = table[name]
                spec.check(spec.parse(arguments))
                self._bindings += [Binding(key_name(key), spec, arguments, custom=True) for key in keys]
                replaced.add((spec.name, arguments))
            except KorvidError as error:
                self.problems.append(f"keybindings.{line}: {error}")
        for spec in table:
            self._bindings += [Binding(k, spec, a) for k, a in spec.keys.items() if (spec.name, a) not in replaced]
        self.problems += self._clashes()

    def lookup(self, key: str, tags: Iterable[str]) -> Binding | None:
        order = [*tags, ""]
        ranked = [
            ((not binding.custom, min(ranks)), binding)
            for binding in self._bindings
            if binding.key == key and (ranks := [order.index(tag) for tag in binding.spec.on or [""] if tag in order])
        ]
        return min(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def bindings(self, tags: Iterable[str]) -> list[Binding]:
        """Those that work in a view."""
        tags = tuple(tags)
        return [binding for binding in self._bindings if self.lookup(binding.key, tags) is binding]

    def _clashes(self) -> list[str]:
        def overlap(one: Binding, other: Binding) -> bool:
            here, there = set(one.spec.on), set(other.spec.on)
            if one.custom and (not here or not there or (here | there) & {"table", "object"}):
                return True
            return bool(here & there) or not (here or there)

        return [
            f"keybindings: {key_label(one.key)} is bound to both {one.spec.name} and {other.spec.name}; "
            f"{one.spec.name} wins"
            for place, one in enumerate(self._bindings)
            for other in self._bindings[place + 1 :]
            if one.key == other.key and one.spec is not other.spec and overlap(one, other)
        ]

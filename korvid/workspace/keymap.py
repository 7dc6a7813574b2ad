"""Which command a key sends in a view."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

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
_UNSENT = re.compile(r"ctrl (enter|esc|tab|backspace|[^a-z\\\]^_])|shift (enter|esc|space|backspace|.)")
# Tags that a view has beside those of its kind. Only the two sorts never meet.
_OF_TABLES, _OF_TEXTS, _OF_BOTH = {"table", "resources", "scalable"}, {"text", "searchable"}, {"object", ""}


def key_name(written: str) -> str:
    """From `Ctrl-D`, `ctrl+d`, `Shift-F` or `PgUp` to the name that a key press has."""
    if len(written) == 1:
        return "space" if written == " " else written
    modified = re.fullmatch(r"(?i)(ctrl|shift|alt|meta)[-+ ](.+)", written.strip())
    key = modified[2] if modified else written.strip()
    if len(key) != 1:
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
    if _UNSENT.fullmatch(name):
        raise KorvidError(f"terminals do not send {written}; name the character that it types, if any")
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

    @property
    def line(self) -> str:
        return f"{self.spec.name} {self.arguments}".strip()


class Keymap:
    """A binding of the user's wins over a default; then the view's most specific tag wins."""

    def __init__(self, table: CommandTable, remapped: Mapping[str, tuple[str, ...]]) -> None:
        self.problems: list[str] = []
        self.all: list[Binding] = []  # the user's first
        replaced = set()
        for line, keys in remapped.items():
            name, _, arguments = " ".join(line.removeprefix(":").split()).partition(" ")
            try:
                spec = table[name]
                spec.check(parsed := spec.parse(arguments))
                names = dict.fromkeys(map(key_name, keys))
                self.all += [Binding(key, spec, arguments, custom=True) for key in names]
                replaced |= {(spec.name, default) for default in spec.keys.values() if spec.parse(default) == parsed}
            except KorvidError as error:
                self.problems.append(f"keybindings.{line}: {error}")
        for spec in table:
            self.all += [Binding(k, spec, a) for k, a in spec.keys.items() if (spec.name, a) not in replaced]
        self._by_key: dict[str, list[Binding]] = {}
        for binding in self.all:
            self._by_key.setdefault(binding.key, []).append(binding)
        self._by_tags: dict[tuple[str, ...], list[Binding]] = {}
        self.problems += self._clashes()

    def lookup(self, key: str, tags: Iterable[str]) -> Binding | None:
        order = (*tags, "")
        here = [binding for binding in self._by_key.get(key, ()) if rank(binding.spec, order) < len(order)]
        return min(here, key=lambda binding: (not binding.custom, rank(binding.spec, order)), default=None)

    def bindings(self, tags: Iterable[str]) -> list[Binding]:
        """Those that work in a view."""
        tags = tuple(tags)
        if tags not in self._by_tags:
            self._by_tags[tags] = [binding for binding in self.all if self.lookup(binding.key, tags) is binding]
        return self._by_tags[tags]

    def _clashes(self) -> Iterator[str]:
        for key, bindings in self._by_key.items():
            for one, other in itertools.combinations(bindings, 2):
                here, there = set(one.spec.on or [""]), set(other.spec.on or [""])
                # A default for one kind of view may cover a more general one: that is by design.
                if one.line != other.line and (here & there or (one.custom and _may_meet(here, there))):
                    winner = "the more specific" if other.custom and not here & there else one.line
                    yield f"keybindings: {key_label(key)} is bound to both {one.line} and {other.line}; {winner} wins"


def rank(spec: Spec, order: Sequence[str]) -> int:
    """The place of a command's most specific tag among a view's, which end with ""; past the end if it has none."""
    return min((order.index(tag) for tag in spec.on or [""] if tag in order), default=len(order))


def _may_meet(here: set[str], there: set[str]) -> bool:
    """Whether one view can have a tag of each set."""
    if (here <= _OF_TABLES and there <= _OF_TEXTS) or (here <= _OF_TEXTS and there <= _OF_TABLES):
        return False
    return bool((here | there) & (_OF_TABLES | _OF_TEXTS | _OF_BOTH))

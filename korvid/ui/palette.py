"""From styles to escape sequences. Roles use the terminal's own colours, so light backgrounds need nothing special."""

import re
from collections.abc import Mapping

from urwid.display import AttrSpec

from korvid.errors import did_you_mean

# Each role in colour, and in monochrome.
ROLES = {
    "ok": ("green", ""),
    "warn": ("yellow", "bold"),
    "error": ("red", "bold"),
    "dim": ("faint", ""),
    "name": ("cyan", ""),
    "literal": ("magenta", ""),
    "key": ("cyan bold", "bold"),
    "heading": ("bold", "underline"),
    "title": ("cyan bold", "bold"),
    "border": ("cyan", ""),
    "header": ("", ""),
    "danger": ("bright_white on_red bold", "reverse bold"),
    "cursor": ("reverse", "reverse"),
    "mark": ("magenta bold", "underline"),
    "match": ("black on_yellow", "reverse"),
    "added": ("green", "bold"),
    "removed": ("red", ""),
}
_BASIC = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_NUMBERS = {name: number for number, name in enumerate([*_BASIC, *(f"bright_{name}" for name in _BASIC)])}
_EFFECTS = {"bold": 1, "faint": 2, "italic": 3, "underline": 4, "reverse": 7}
_VT100_EFFECTS = ("bold", "underline", "reverse")
_COLOR = re.compile(rf"(on_)?({'|'.join(_NUMBERS)}|color(?:1?\d?\d|2[0-4]\d|25[0-5])|#[0-9a-fA-F]{{6}})")


def theme_problems(theme: Mapping[str, str]) -> list[str]:
    problems = [f"theme.{role}: no such role{did_you_mean(role, ROLES)}" for role in theme if role not in ROLES]
    return problems + [
        f"theme.{role}: {word!r} is not a colour or an effect{did_you_mean(word, [*_NUMBERS, *_EFFECTS])}"
        for role, style in theme.items()
        for word in style.split()
        if word not in _EFFECTS and not _COLOR.fullmatch(word)
    ]


class Palette:
    def __init__(self, colors: int, theme: Mapping[str, str]) -> None:
        self._colors = colors
        self._roles = {role: theme.get(role, color) if colors else mono for role, (color, mono) in ROLES.items()}
        self._cache: dict[object, tuple[str, bool]] = {}

    def look(self, style: object) -> tuple[str, bool]:
        """A style's SGR parameters, and whether it shows on a blank cell."""
        if style not in self._cache:
            if len(self._cache) > 10_000:  # logs can bring any number of colours
                self._cache.clear()
            self._cache[style] = self._work_out(str(style or ""))
        return self._cache[style]

    def _work_out(self, style: str) -> tuple[str, bool]:
        codes: dict[str, str] = {}
        for word in " ".join(self._roles.get(word, word) for word in style.split()).split():
            if word in _EFFECTS and (self._colors or word in _VT100_EFFECTS):
                codes[word] = str(_EFFECTS[word])
            elif self._colors and (color := _COLOR.fullmatch(word)):
                codes["background" if color[1] else "foreground"] = self._color(color[2], 40 if color[1] else 30)
        if "reverse" in codes:
            codes.pop("faint", None)
        return ";".join(codes.values()), not codes.keys().isdisjoint(("background", "reverse", "underline"))

    def _color(self, name: str, base: int) -> str:
        number = _NUMBERS.get(name, int(name[5:]) if name.startswith("color") else None)
        if number is None or number > 15:
            spec = AttrSpec(name if number is None else f"h{number}", "default", 256)
            if number is None and self._colors > 256:
                return f"{base + 8};2;" + ";".join(map(str, bytes.fromhex(name[1:])))
            if self._colors >= 256:
                return f"{base + 8};5;{spec.foreground_number}"
            channels = [value or 0 for value in spec.get_rgb_values()[:3]]
            number = sum(1 << place for place, value in enumerate(channels) if value > max(max(channels) * 0.7, 60))
        return str(base + number % 8 + (60 if number > 7 and self._colors > 8 else 0))

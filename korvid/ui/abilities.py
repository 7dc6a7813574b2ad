"""What the terminal can do, found without asking it anything."""

import contextlib
import curses
import locale
import os
import re
import sys

import attrs

TRUE_COLOR = 1 << 24
# Hardware terminals, which understand little beyond a vt100.
_HARDWARE = re.compile(r"vt\d|ansi|cons\d|sun|wy\d")


@attrs.frozen
class Abilities:
    term: str
    colors: int  # 0, 8, 16, 256 or TRUE_COLOR
    unicode: bool
    hardware: bool  # nothing but vt100 sequences, and XON/XOFF stays on
    emulator: bool  # alternate screen, bracketed paste, mouse and clipboard

    @property
    def can_draw(self) -> bool:
        return self.term not in ("", "dumb", "unknown")

    def __str__(self) -> str:
        if not self.can_draw:
            return f"{self.term or 'TERM is not set'}: plain tables only"
        colors = {0: "monochrome", TRUE_COLOR: "true colour"}.get(self.colors, f"{self.colors} colours")
        extras = "clipboard and bracketed paste" if self.emulator else "no clipboard"
        return f"{self.term}: {colors}, {'Unicode' if self.unicode else 'ASCII'}, {extras}"


def detect(output: int) -> Abilities:
    term = os.environ.get("TERM", "")
    hardware = bool(_HARDWARE.match(term))
    # A name that terminfo lacks is a new emulator, seen over ssh.
    colors = 0 if hardware else 256
    with contextlib.suppress(curses.error):
        curses.setupterm(term or "dumb", output)
        colors = max(curses.tigetnum("colors"), 0)
    emulator = not hardware and not term.startswith("linux")
    if colors and emulator and os.environ.get("COLORTERM") in ("truecolor", "24bit"):
        colors = TRUE_COLOR
    if os.environ.get("NO_COLOR"):
        colors = 0
    return Abilities(term, colors, not hardware and _locale_is_utf8(), hardware, emulator)


def _locale_is_utf8() -> bool:
    names = ["LC_ALL", "LC_CTYPE", "LANG"]
    if sys.flags.utf8_mode and os.environ.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):
        names.remove("LC_CTYPE")  # Python wrote that itself, on finding the C locale
    chosen = next((os.environ[name] for name in names if os.environ.get(name)), "C")
    return "utf8" in chosen.lower().replace("-", "") or (not sys.flags.utf8_mode and locale.getencoding() == "UTF-8")

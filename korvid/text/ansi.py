"""What a program wrote for a terminal, as styled text. Colours are kept; every other sequence is dropped."""

import re

from korvid.text.lines import Line

# An unterminated string sequence loses only its introducer, so that it hides nothing.
_SEQUENCE = re.compile(
    r"\x1b(?:\[([0-9;:]*)m|\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])|\x07"
)
_COLORS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_EFFECTS = {1: "bold", 2: "faint", 3: "italic", 4: "underline", 7: "reverse"}
_RESETS = {22: ("bold", "faint"), 23: ("italic",), 24: ("underline",), 27: ("reverse",), 39: ("",), 49: ("on_",)}


def last_state(text: str) -> str:
    """What is left of a line that was redrawn with carriage returns, such as a progress bar."""
    if "\r" not in text:
        return text
    return next((part for part in reversed(text.split("\r")) if strip_escapes(part)), "")


def strip_escapes(text: str) -> str:
    return _SEQUENCE.sub("", text) if "\x1b" in text or "\x07" in text else text


def styled(text: str, base: str = "") -> Line:
    """Styles last to the end of the line at most."""
    spans: Line = []
    words: dict[str, str] = {}
    for place, part in enumerate(_SEQUENCE.split(text)):
        if place % 2 == 0 and part:
            spans.append((_style(base, words), part))
        elif place % 2 and part is not None:
            _apply(part, words)
    return spans


def _style(base: str, words: dict[str, str]) -> str:
    color, background = words.get(""), words.get("on_")
    # Text in its background's colour could not be read, and black or white alone vanish on half of all terminals.
    hidden = f"on_{color}" == background or (not background and color in ("black", "white", "bright_white"))
    return " ".join(
        filter(None, [base, *(word for slot, word in words.items() if not (hidden and slot in ("", "on_")))])
    )


def _apply(parameters: str, words: dict[str, str]) -> None:
    """`words` has each effect under its name, the colour under "" and the background under "on_"."""
    codes = (int(code[:4] or 0) for code in re.split("[;:]", parameters.replace(":2::", ":2:")))
    for code in codes:
        slot = "on_" if code // 10 in (4, 10) else ""
        if code == 0:
            words.clear()
        elif code in _EFFECTS:
            words[_EFFECTS[code]] = _EFFECTS[code]
        elif code in _RESETS:
            for each in _RESETS[code]:
                words.pop(each, None)
        elif code in (38, 48, 58):
            if next(codes, 0) == 5:
                color = f"color{min(next(codes, 0), 255)}"
            else:
                color = "#" + bytes(min(next(codes, 0), 255) for _ in "rgb").hex()
            if code != 58:  # an underline's colour
                words[slot] = slot + color
        elif code // 10 in (3, 4, 9, 10) and code % 10 < 8:
            words[slot] = slot + ("bright_" if code >= 90 else "") + _COLORS[code % 10]

"""How one log line looks. Only the lines on the screen come here."""

import re
import zlib
from collections.abc import Iterable
from datetime import datetime

import attrs

from korvid.k8s.logs import LogLine
from korvid.k8s.resources import Ref
from korvid.k8s.units import timestamp
from korvid.text.ansi import last_state, strip_escapes, styled
from korvid.text.lines import Line, cut_line, fit_line, highlight, line_width, plain, printable, wrap_line
from korvid.text.patterns import Pattern
from korvid.workspace.logs.records import Fields, level_named, level_word, record_of, role_key, text_of

LONGEST_SHOWN = 4000  # characters
_MOST_SPANS = 400
_SUFFIX = 5  # the random end of a replica's name
_MOST_MARKED = 40
_COLORS = ("cyan", "green", "magenta", "yellow", "bright_blue", "bright_cyan", "bright_green", "bright_magenta")
_LEVEL_STYLES = {"trace": "dim", "debug": "dim", "info": "ok", "warn": "warn", "error": "error", "fatal": "danger"}
_ALARMING = ("warn", "error", "fatal")
_EPOCH = re.compile(r"(\d{10})\.?(\d*)", re.ASCII)  # in seconds, or any finer unit


@attrs.frozen
class Look:
    wrap: bool = True
    timestamps: bool = False
    raw: bool = False
    fields: tuple[str, ...] = ()  # to show after the message: none means all, and `-name` leaves one out

    def shows(self, key: str) -> bool:
        def listed(prefix: str) -> bool:
            return any(f"{prefix}{key}.".startswith(f"{name}.") for name in self.fields)

        return not listed("-") and (listed("") or all(name.startswith("-") for name in self.fields))


class Labels:
    """Says whose each line is, in as few words as tell the sources apart."""

    def __init__(self, *, names_pods: bool) -> None:
        self.names_pods = names_pods
        self.containers: set[str] = set()
        self._namespaces: set[str] = set()
        self._families: set[str] = set()  # the pods' names up to their first hyphen
        self._longest = 0

    def learn(self, sources: Iterable[Ref]) -> bool:
        """Returns whether the labels change by it."""
        before = len(self.containers), len(self._families) > 1, self._longest
        for source in sources:
            self.containers.add(source.container)
            self._namespaces.add(source.namespace)
            self._families.add(source.name.partition("-")[0])
            self._longest = max(self._longest, len(source.name))
        return before != (len(self.containers), len(self._families) > 1, self._longest)

    def prefix(self, source: Ref) -> str:
        """In full, for plain text."""
        if not self.names_pods and len(self.containers) < 2:
            return ""
        names = [source.namespace * (len(self._namespaces) > 1), source.name, source.container]
        return f"[{printable('/'.join(filter(None, names)))}] "

    def gutter(self, source: Ref, width: int) -> Line:
        room, words = max(width // 4, 12), []
        container = min(max(map(len, self.containers)), room // 2) if len(self.containers) > 1 else 0
        if self.names_pods:
            size = min(self._longest, max(room - container, 2 * _SUFFIX))
            if size < self._longest and len(self._families) == 1:
                size = _SUFFIX + 1
            words.append(_shortened(source.name, size))
        if container:
            words.append(_shortened(source.container, container))
        color = _COLORS[zlib.crc32(f"{source.name}/{source.container}".encode()) % len(_COLORS)]
        return [(color, " ".join(words)), ("dim", " │ ")] if words else []


def _shortened(name: str, size: int) -> str:
    """The middle goes: it is their ends that tell replicas apart."""
    return name.ljust(size) if len(name) <= size else f"{name[: max(size - _SUFFIX - 1, 0)]}…{name[-_SUFFIX:]}"


def clock(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(seconds).strftime("%H:%M:%S.%f")[:-3]
    except (ValueError, OverflowError, OSError):
        return "??:??:??.???"


def plain_text(line: LogLine) -> str:
    """Whole, and safe to print."""
    text = "\t".join(map(printable, text_of(line).split("\t")))
    return f"--- {text}" if line.note else text


def matches(line: LogLine, pattern: Pattern) -> bool:
    """In the line as written, or as shown: `status=500` finds `"status": 500`."""
    text = text_of(line)
    if pattern.matches(text):
        return True
    differs = text.startswith("{") and ("=" in pattern.source or "\\" in text)
    return bool(differs and (record := record_of(text)) and pattern.matches(plain(_formatted(record, Look()))))


def rows(
    line: LogLine, gutter: Line, look: Look, width: int, left: int, search: Pattern | None, here: bool
) -> list[Line]:
    """`left` is how far the text is scrolled sideways, and `here` says that this is the current match."""
    if look.timestamps:
        gutter = [("dim", f"{clock(line.time)} "), *gutter]
    room = max(width - line_width(gutter), 2)
    drawn: list[Line] = []
    for part in _paragraphs(_body(line, look, search), look.wrap):
        if search:
            part = highlight(
                part, search.ranges(plain(part), _MOST_MARKED), "match bold underline" if here else "match"
            )
        drawn += wrap_line(part, room) if look.wrap else [fit_line(cut_line(part, left, left + room + 1), room)]
    indent: Line = [("", " " * (width - room))] if gutter else []
    return [gutter + drawn[0], *(indent + row for row in drawn[1:])]


def _body(line: LogLine, look: Look, search: Pattern | None) -> Line:
    text = last_state(line.text)
    if line.note:
        return [("warn", f"--- {text}")]
    bare = strip_escapes(text)
    if not look.raw and len(bare) <= 25 * LONGEST_SHOWN and (record := record_of(bare)):
        body = _formatted(record, look)
    else:
        body = styled(text) if len(text) <= 4 * LONGEST_SHOWN else [("", bare)]
        if not look.raw and text == bare and (word := level_word(bare)) and level_named(word[0]) in _ALARMING:
            body = highlight(body, [word.span()], _LEVEL_STYLES[level_named(word[0])])
    whole = plain(body)
    if len(whole) <= LONGEST_SHOWN:
        return body if len(body) <= _MOST_SPANS else [("", whole)]
    hit = next(iter(search.ranges(whole, 1)), (0, 0)) if search else (0, 0)
    start = hit[0] - 40 if hit[1] > LONGEST_SHOWN and hit[0] > 40 else 0
    hidden = (
        f" [clipped: {len(whole) - len(whole[start : start + LONGEST_SHOWN]):,} more characters; saving keeps them]"
    )
    return [("warn", "…" if start else ""), ("", whole[start : start + LONGEST_SHOWN]), ("warn", hidden)]


def _formatted(record: Fields, look: Look) -> Line:
    rest = dict(record)
    time, level, message = (rest.pop(key) if (key := role_key(rest, role)) else "" for role in ("time", "level", "msg"))
    line: Line = []
    if time and not look.timestamps:
        seconds = float(f"{epoch[1]}.{epoch[2]}") if (epoch := _EPOCH.fullmatch(time)) else timestamp(time)
        line.append(("dim", f"{clock(seconds) if seconds else time} "))
    if level:
        line += [(_LEVEL_STYLES.get(level_named(level), ""), f"{level_named(level).upper():5}"), ("", " ")]
    if message:
        line += [*styled(message.rstrip()), ("", "  ")]
    for key, value in rest.items():
        if look.shows(key):
            quoted = not value or (" " in value and value[0] not in "[{")
            line += [("name", key), ("dim", "="), ("", f'"{value}" ' if quoted else f"{value} ")]
    return line


def _paragraphs(body: Line, wrap: bool) -> list[Line]:
    """A stack trace within a field keeps its line breaks."""
    parts: list[Line] = [[]]
    for style, text in body:
        first, *others = text.replace("\r\n", "\n").split("\n") if wrap else [text]
        parts[-1].append((style, printable(first)))
        parts += [[(style, printable(other))] for other in others]
    return parts

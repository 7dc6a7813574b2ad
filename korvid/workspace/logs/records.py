"""Reading a log line as fields: JSON, logfmt, or the pairs and the level word within plain text."""

import re

import msgspec

from korvid.k8s.logs import LogLine
from korvid.text.ansi import last_state, strip_escapes

Fields = dict[str, str]
LEVELS = ("trace", "debug", "info", "warn", "error", "fatal")
# What logging libraries call the three fields that have a place of their own.
_ROLES = {
    "time": ("time", "ts", "timestamp", "@timestamp", "@t", "t", "asctime"),
    "level": ("level", "lvl", "severity", "log.level", "levelname", "loglevel", "@l", "@level"),
    "msg": ("msg", "message", "@m", "@message", "event"),
}
_SYNONYMS = {"warning": "warn", "err": "error", "eror": "error", "dbug": "debug", "information": "info"}
_SYNONYMS |= dict.fromkeys(("critical", "crit", "panic", "dpanic", "alert", "emergency"), "fatal")
_SYNONYMS |= {"notice": "info", "severe": "error", "i": "info", "w": "warn", "e": "error", "f": "fatal"}
_SYNONYMS |= {str(number * 10): level for number, level in enumerate(LEVELS, 1)}  # pino and bunyan
_PAIR = re.compile(r'(?<![^\s,(\[])([\w@][\w.@/-]*+)=("(?:[^"\\]++|\\.)*+"|[^\s"]*+)')
_LOGFMT = re.compile(rf"(?:{_PAIR.pattern}\s*+){{2,}}+")
_LEVEL_WORD = re.compile(r"^[IWEF](?=\d{4} \d\d:)|\b(?:TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL|CRITICAL|PANIC)\b")
_DEEPEST = 3
_LONGEST = 100_000
_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def text_of(line: LogLine) -> str:
    """What a terminal would show of it, without the colours."""
    return strip_escapes(last_state(line.text))


def level_named(word: str) -> str:
    return _SYNONYMS.get(word.lower(), word.lower())


def level_word(text: str) -> re.Match[str] | None:
    """Where plain text says its level."""
    return _LEVEL_WORD.search(text[:80])


def record_of(text: str) -> Fields | None:
    """The fields of a line that is wholly JSON or logfmt, under their own names. Nested ones are named `a.b`."""
    text = text.strip()
    if text.startswith("{"):
        try:
            return _flattened(text.encode(), "", 1) or None
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None
    if "=" in text and len(text) < _LONGEST and _LOGFMT.fullmatch(text):
        pairs = _PAIR.findall(text)
        fields = {key: _unquoted(value) for key, value in pairs}
        return fields if len(fields) == len(pairs) else None  # a repeated key would lose a value
    return None


def role_key(fields: Fields, role: str) -> str:
    """The key that holds the `time`, the `level` or the `msg`; empty if none does."""
    return next((key for key in _ROLES[role] if key in fields), "")


def field(text: str, name: str) -> str | None:
    """A field of any line. `time`, `level` and `msg` also find the other usual names for these."""
    fields = record_of(text)
    plain = fields is None
    if fields is None:
        fields = {key: _unquoted(value) for key, value in _PAIR.findall(text[:_LONGEST])} if "=" in text else {}
    value = fields.get(name if name in fields or name not in _ROLES else role_key(fields, name) or name)
    if name == "level" and value is None and plain and (word := level_word(text)):
        return word[0]
    return value


def _flattened(data: bytes | msgspec.Raw, prefix: str, depth: int) -> Fields:
    fields: Fields = {}
    for key, raw in _object(data).items():
        value = bytes(raw)  # as written: a number keeps every digit
        if value.startswith(b"{") and depth < _DEEPEST and (inner := _flattened(raw, f"{prefix}{key}.", depth + 1)):
            fields |= inner
        else:
            fields[prefix + key] = msgspec.json.decode(value) if value.startswith(b'"') else value.decode()
    return fields


def _unquoted(value: str) -> str:
    if not value.startswith('"'):
        return value
    try:
        return msgspec.json.decode(value, type=str)
    except (msgspec.DecodeError, UnicodeError):
        return value[1:-1]

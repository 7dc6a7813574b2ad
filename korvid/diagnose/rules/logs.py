"""Picking the lines of a log that say why a program failed."""

import re

import msgspec

from korvid.text.redact import redact

NETWORK = re.compile(
    r"refused|timed? ?out|no such host|bad address|reach|resolv|connect|unavailable|waiting (?:for|on)|dial |lookup"
    r"|no route|enotfound|nxdomain|unknownhost|not known|\b50[234]\b",
    re.IGNORECASE,
)
_LONGEST = 2000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_STAMP = re.compile(r"^\[?\d{4}[-/]\d\d[-/]\d\d[T ][\d:.,]+(?:Z|[+-]\d\d:?\d\d)?\]? *")
_SIGNS = [
    (weight, re.compile(pattern, re.IGNORECASE))
    for weight, pattern in (
        (3, r"\b(?:fatal|panic|emerg|critical|severe)\b|^F\d{4} |caused by:|segmentation fault"),
        (2, r"error|exception|\berr\b|^E\d{4} |\bfail|\bcannot\b|\bcan't\b|\bunable\b|\bcould not\b"),
        # What went wrong, as against the mere fact that something did.
        (
            3,
            r"refused|denied|not (?:found|set|permitted|defined|exist)|no such|no space|no module|no route|missing"
            r"|invalid|unknown|unrecogni|unexpected|undefined|unset|required|must be|timed? ?out|unreachable|in use"
            r"|read-only|out ?of ?memory|bad address|forbidden|unauthori|expired|mismatch|x509|format error|too many"
            r"|authentication|corrupt|syntax|\w(?:error|exception): \S",
        ),
        (-3, r"\bwarn|^W\d{4} |deprecat"),
        (-5, r"\b(?:info|debug|trace|notice)\b[\]:\" ]|^I\d{4} "),
        (-2, r"giving up|exiting|shutting down|aborting|exit (?:code|status)"),
        (-9, r"^\s+(?:at |File \"|raise |throw |/|\.\.\. )|^Traceback|^goroutine "),
    )
]


def lines_of(log: str) -> list[str]:
    """Masked as a whole, since a credential can span lines."""
    lines = (_unpacked(line)[:_LONGEST] for line in redact(_COLOUR.sub("", log)).splitlines())
    return [_STAMP.sub("", line) for line in lines if line.strip()]


def weight_of(line: str) -> int:
    """Above zero for an error, and below it for routine, a farewell or a stack frame."""
    return sum(weight for weight, sign in _SIGNS if sign.search(line))


def errors_in(lines: list[str], most: int = 3) -> list[str]:
    """The deciding line first. Of two that say as much, the later one wins."""
    scored = [(weight + 2 * n / len(lines), line) for n, line in enumerate(lines) if (weight := weight_of(line)) > 0]
    # A retry loop says one thing many times, with other numbers.
    distinct: dict[str, str] = {}
    for _, line in sorted(scored, reverse=True):
        distinct.setdefault(re.sub(r"\d+", "", line), line.strip())
    return list(distinct.values())[:most]


def is_repeating(lines: list[str]) -> bool:
    """Whether the log has ended in a loop, with no count or other sign of progress."""
    return len(lines) >= 6 and len(set(lines[-6:])) <= 3


def _unpacked(line: str) -> str:
    """A JSON record's level, message and error."""
    try:
        record = msgspec.json.decode(line, type=dict) if line.startswith("{") else {}
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return line
    if not record.keys() & {"msg", "message"}:
        return line
    dull = ("time", "ts", "timestamp", "@timestamp", "caller", "logger", "stacktrace", "stack", "pid", "hostname")
    words = [str(record.pop(key)) for key in ("level", "severity", "msg", "message", "error", "err") if key in record]
    return " ".join([": ".join(words), *(f"{key}={value}" for key, value in record.items() if key not in dull)])

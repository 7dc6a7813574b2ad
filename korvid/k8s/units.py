"""Quantities, durations and timestamps as Kubernetes writes them."""

import re
from datetime import datetime

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)([numkMGTPE]|[KMGTPE]i)?", re.ASCII)
_SCALES = (
    {"n": 1e-9, "u": 1e-6, "m": 1e-3, None: 1.0}
    | {suffix: 1000.0**power for power, suffix in enumerate("kMGTPE", 1)}
    | {f"{suffix}i": 1024.0**power for power, suffix in enumerate("KMGTPE", 1)}
)
MINUTE, HOUR, DAY, YEAR = 60, 3600, 86400, 365 * 86400
_SECONDS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "y": YEAR}
DURATION = re.compile(r"(?:\d{1,12}[smhdy])+", re.ASCII)
# Below each limit, kubectl shows these units.
_AGE_STEPS = (
    (2 * MINUTE, "s"),
    (10 * MINUTE, "ms"),
    (3 * HOUR, "m"),
    (8 * HOUR, "hm"),
    (2 * DAY, "h"),
    (8 * DAY, "dh"),
    (2 * YEAR, "d"),
    (8 * YEAR, "yd"),
)


def quantity(text: str) -> float | None:
    """The value of `250m`, `5Gi` or `1e9`; None if it is no quantity."""
    match = _QUANTITY.fullmatch(text)
    return float(match[1]) * _SCALES[match[2]] if match else None


def duration(text: str) -> int | None:
    """The seconds in `77m` or `2d3h`; None if it is no duration."""
    if not DURATION.fullmatch(text):
        return None
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(\w)", text))


def age(seconds: float) -> str:
    """A span of time, rounded as kubectl rounds it."""
    whole = max(int(seconds), 0)
    units = next((units for limit, units in _AGE_STEPS if whole < limit), "y")
    first, second = units[0], units[1:]
    count, rest = divmod(whole, _SECONDS[first])
    rest = rest // _SECONDS[second] if second else 0
    return f"{count}{first}{rest}{second}" if rest else f"{count}{first}"


def timestamp(text: str | None) -> float:
    """Seconds since 1970; 0 if there is no valid time."""
    try:
        return datetime.fromisoformat(text or "").timestamp()
    except (ValueError, OverflowError):
        return 0

"""A row's colour, from the cells that the server printed."""

import re
from collections.abc import Callable, Sequence

from korvid.k8s.rows import Heading, Row

_BAD = re.compile(
    r"Err|Fail|BackOff|OOMKilled|Evicted|NotReady|Unknown|Lost|Invalid|Denied|Degraded|Unhealthy|Exceeded"
    r"|ExitCode|Signal|CannotRun|OutOf|^False"
)
_WAITING = re.compile(r"Pending|Creating|Init|Terminating|SchedulingDisabled|Gated|Progressing|Released|Warning")
_FINISHED = ("Completed", "Complete", "Succeeded", "Suspended")


def health_of(headings: Sequence[Heading]) -> Callable[[Row], str]:
    """A function from a row of this table to `error`, `warn`, `dim` or no style."""
    names = [heading.name.upper() for heading in headings]

    def health(row: Row) -> str:
        cells = dict(zip(names, row.cells, strict=False))
        status = next((cells[name] for name in ("STATUS", "PHASE", "STATE", "HEALTH") if name in cells), "")
        if _BAD.search(status):
            return "error"
        if status in _FINISHED:
            return "dim"
        if row.deleting or _WAITING.search(status) or cells.get("TYPE") == "Warning":
            return "warn"
        ready, _, desired = cells.get("READY", cells.get("AVAILABLE", "")).partition("/")
        if ready.lower().startswith("false"):
            return "error"
        desired = desired or cells.get("DESIRED", "")
        if ready.isdecimal() and desired.isdecimal():
            if desired == "0":
                return "dim"
            if int(ready) < int(desired):
                return "warn" if int(ready) or status else "error"
        return ""

    return health

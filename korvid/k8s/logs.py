"""Reading a container's log: cutting it into lines, and knowing where to go on from."""

import functools
import itertools
import re
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from korvid.k8s.api import Api, Params
from korvid.k8s.resources import Ref
from korvid.k8s.units import timestamp

LONGEST_LINE = 1 << 20  # a longer one continues as further lines
_STAMP = 30  # 2025-01-02T15:04:05.000000000Z; in this one form, stamps sort as times do
_CROSSING = 32  # how many lines out of order one may be
_ANY_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[-+]\d\d:\d\d) ")


async def read_log(
    api: Api, pod: Ref, *, previous: bool = False, tail: int = 200, since_seconds: int | None = None
) -> str:
    """The last lines of `pod.container`, once."""
    params: Params = {
        "container": pod.container,
        "previous": previous,
        "tailLines": tail,
        "sinceSeconds": since_seconds,
    }
    return (await api.get_bytes(pod.path("log"), params)).decode(errors="replace")


def stamp_of(seconds: float) -> bytes:
    return datetime.fromtimestamp(max(seconds, 0), UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z").encode()


def seconds_of(stamp: bytes) -> float:
    return timestamp(stamp.decode(errors="replace"))


class LogLine(msgspec.Struct, order=True, gc=False, frozen=True):
    """Lines sort by time, then by arrival."""

    stamp: bytes
    number: int
    source: Ref  # the pod and container
    data: bytes
    note: bool = False  # korvid's own, such as "restarted"

    @property
    def time(self) -> float:
        return seconds_of(self.stamp)

    @property
    def text(self) -> str:
        """As the container wrote it, escape sequences and all."""
        return self.data.decode(errors="replace")


class Splitter:
    """One reply's bytes as whole lines, each starting with a stamp and a space."""

    def __init__(self, stamp: bytes) -> None:
        self.rest = b""  # what has come of the next line
        self._stamp = stamp  # for a line that has none of its own

    def feed(self, chunks: Iterable[bytes]) -> list[bytes]:
        block = b"".join([self.rest, *chunks])
        lines = block.split(b"\n")
        if len(block) > LONGEST_LINE:
            lines = [line[at : at + LONGEST_LINE] for line in lines for at in range(0, len(line) or 1, LONGEST_LINE)]
        self.rest = lines.pop()
        if b"".join([line[_STAMP - 1 : _STAMP + 1] + line[10:11] for line in lines]) != b"Z T" * len(lines):
            lines = list(map(self._restamp, lines))  # a node in another time zone, or an old kubelet
        if lines:
            self._stamp = lines[-1][:_STAMP]
        return lines

    def unfinished(self) -> list[bytes]:
        """The container's last words, if no newline came after them. The kubelet's own complaints have no stamp."""
        return [self._restamp(self.rest)] if _ANY_STAMP.match(self.rest) else []

    def _restamp(self, line: bytes) -> bytes:
        if match := _ANY_STAMP.match(line):
            self._stamp = b"%s.%sZ" % (_in_utc(match[1] + match[3]), (match[2] or b"").ljust(9, b"0"))
            line = line[match.end() :]
        return self._stamp + b" " + line


@functools.lru_cache(256)
def _in_utc(second: bytes) -> bytes:
    return stamp_of(min(seconds_of(second), 2.5e11))[:19]


class Cursor:
    """How far one container's log has been passed on, across all of its runs.

    The server resumes only from a whole second, so a reply starts with lines that were seen before. They are skipped up
    to the very line that came last: times alone will not do, since lines share them, and stdout's and stderr's cross.
    """

    def __init__(self) -> None:
        self.newest = b""
        self.found = False  # some reply since this was last cleared held the last line
        self._latest: list[bytes] = []  # enough of the last lines to hold every copy of the very last
        self._awaited = 0  # how many copies of the last line this reply has yet to repeat

    def rewind(self) -> None:
        """A new reply begins."""
        self._awaited = self._latest.count(self._latest[-1]) if self._latest else 0

    def unseen(self, lines: list[bytes]) -> list[bytes]:
        if not self._awaited:
            return lines
        for place, line in enumerate(lines):
            if line == self._latest[-1]:
                self._awaited -= 1
                if not self._awaited:
                    self.found = True
                    return lines[place + 1 :]
            elif line[:_STAMP] > self.newest:  # another run, or the file was rotated
                self._awaited = 0
                return lines[place:]
        return []

    def advance(self, lines: list[bytes]) -> None:
        stamp, latest = lines[-1][:_STAMP], self._latest + lines
        alike = sum(1 for _ in itertools.takewhile(lambda line: line.startswith(stamp), reversed(latest)))
        self._latest = latest[-alike - _CROSSING :]
        self.newest = max(self.newest, max(lines)[:_STAMP])


def log_lines(lines: list[bytes], source: Ref, numbers: Iterable[int]) -> list[LogLine]:
    stamps, data = [line[:_STAMP] for line in lines], [line[_STAMP + 1 :] for line in lines]
    return list(map(LogLine, stamps, numbers, itertools.repeat(source), data))

"""Lines in order of time: the newest that fit, and those of them that pass a test."""

import bisect
import operator
import time
from collections.abc import Callable

from korvid.k8s.logs import LogLine

_STEP = 50
_data = operator.attrgetter("data")


def _merge(lines: list[LogLine], new: list[LogLine]) -> None:
    """Both are sorted. Only the stretch where they overlap is sorted again."""
    if new:
        start = bisect.bisect(lines, new[0])
        end = bisect.bisect(lines, new[-1], start)
        lines[start:end] = sorted(lines[start:end] + new) if start < end else new


class Ring:
    def __init__(self, max_lines: int, max_bytes: int) -> None:
        self.lines: list[LogLine] = []
        self.dropped = 0
        self._max_lines, self._max_bytes = max_lines, max_bytes
        self._bytes = 0

    def add(self, new: list[LogLine]) -> None:
        """`new` is sorted."""
        lines = self.lines
        _merge(lines, new)
        excess = max(len(lines) - self._max_lines, 0)
        self._bytes += sum(map(len, map(_data, new))) - sum(map(len, map(_data, lines[:excess])))
        while self._bytes > self._max_bytes and excess < len(lines) - 1:
            self._bytes -= len(lines[excess].data)
            excess += 1
        del lines[:excess]
        self.dropped += excess


class Sieve:
    """The lines of a ring that pass a test, found a little at a time and the newest first."""

    def __init__(self, ring: Ring, test: Callable[[LogLine], bool]) -> None:
        self.lines: list[LogLine] = []
        self.untested = list(ring.lines)
        self._ring, self._test = ring, test

    def add(self, new: list[LogLine]) -> None:
        """After the ring has taken them."""
        _merge(self.untested, new)
        for lines in (self.lines, self.untested):
            del lines[: bisect.bisect_left(lines, self._ring.lines[0])]

    def work(self, seconds: float) -> None:
        deadline, passed = time.monotonic() + seconds, []
        while self.untested and time.monotonic() < deadline:
            for _ in range(min(_STEP, len(self.untested))):
                if self._test(line := self.untested.pop()):
                    passed.append(line)
                if len(line.data) > 2000:
                    break
        _merge(self.lines, passed[::-1])

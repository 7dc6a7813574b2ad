"""Searching with what the user typed, in bounded time."""

import time
from itertools import islice

_REGEX_CHARACTERS = frozenset("\\^$.|?*+()[]{}")
_MOST_CREDIT = 0.04
_MOST_HIGHLIGHTS = 200
_MOST_REPEATS = 10_000


class Pattern:
    """A regular expression, or plain text where it is not one. Case is ignored.

    An expression earns time by the text that it reads. One that backtracks runs out, sets `too_slow` and from then on
    matches nothing.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.too_slow = False
        self._literal = source.lower()
        self._credit = _MOST_CREDIT
        self._regex = None
        if not _REGEX_CHARACTERS.isdisjoint(source):
            import regex  # costs start-up time, and most searches are plain

            # Counted repeats are unrolled when compiling, which no timeout covers.
            repeats = 1
            for count in regex.findall(r"\{(\d{1,20})", source):
                repeats *= max(int(count), 1)
            self.too_slow = repeats > _MOST_REPEATS
            try:
                self._regex = None if self.too_slow else regex.compile(source, regex.IGNORECASE)
            except (regex.error, RecursionError, OverflowError, ValueError):
                self._regex = None  # half-typed, or meant literally

    def matches(self, text: str) -> bool:
        if self._regex is None:
            return self._literal in text.lower()
        return bool(self.ranges(text, 1))

    def ranges(self, text: str, most: int = _MOST_HIGHLIGHTS) -> list[tuple[int, int]]:
        """Where it matches, as character offsets."""
        if self._regex is None:
            return self._literal_ranges(text.lower(), most)
        if self.too_slow:
            return []
        started = time.thread_time()
        allowed = min(self._credit + 5e-5, _MOST_CREDIT) + len(text) * 2e-7
        try:
            found = self._regex.finditer(text, timeout=max(allowed, 0.01), concurrent=False)
            ranges = [match.span() for match in islice(found, most)]
        except TimeoutError:
            ranges, allowed = [], 0
        self._credit = allowed - (time.thread_time() - started)
        self.too_slow = self._credit < 0
        return ranges

    def _literal_ranges(self, text: str, most: int) -> list[tuple[int, int]]:
        ranges: list[tuple[int, int]] = []
        end = 0
        while self._literal and len(ranges) < most and (start := text.find(self._literal, end)) >= 0:
            end = start + len(self._literal)
            ranges.append((start, end))
        return ranges


def fuzzy_matches(letters: str, text: str) -> bool:
    """Whether the letters appear in the text in order."""
    remaining = iter(text.lower())
    return all(letter in remaining for letter in letters.lower())

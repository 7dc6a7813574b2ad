"""Rows kept filtered and in order, at a cost that follows the change and not the table."""

import bisect
import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any

from korvid.k8s.rows import Key, Row

Entry = tuple[Any, Key]
_STEP = 500


class RowIndex:
    def __init__(self) -> None:
        self.rows: dict[Key, Row] = {}  # all of them
        self.descending = False
        self._passes: Callable[[Row], bool] | None = None
        self._value: Callable[[Row], Any] = lambda row: 0
        self._order: list[Entry] = []
        self._entries: dict[Key, Entry] = {}
        self._rebuild: Iterator[None] | None = None
        self._changed_meanwhile: set[Key] = set()

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, place: int) -> Row:
        return self.rows[self._order[~place if self.descending else place][1]]

    @property
    def rebuilding(self) -> bool:
        return self._rebuild is not None

    def place(self, key: Key) -> int | None:
        if (entry := self._entries.get(key)) is None:
            return None
        place = bisect.bisect_left(self._order, entry)
        return len(self._order) - 1 - place if self.descending else place

    def set(self, key: Key, row: Row | None) -> bool:
        """Add, replace or remove a row. Returns whether any row changed places."""
        if row is None:
            self.rows.pop(key, None)
        else:
            self.rows[key] = row
        if self._rebuild:
            self._changed_meanwhile.add(key)
        old = self._entries.get(key)
        new = (self._value(row), key) if row and (self._passes is None or self._passes(row)) else None
        if old == new:
            return False
        if old:
            del self._order[bisect.bisect_left(self._order, old)], self._entries[key]
        if new:
            bisect.insort(self._order, new)
            self._entries[key] = new
        return True

    def arrange(self, passes: Callable[[Row], bool] | None, value: Callable[[Row], Any], descending: bool) -> None:
        """Begin to filter and sort anew. The old order stands until `work` has finished the new one."""
        self._changed_meanwhile = set()
        self._rebuild = self._build(list(self.rows), list(self.rows.values()), passes, value, descending)

    def work(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        for _ in self._rebuild or ():
            if time.perf_counter() > deadline:
                return
        self._rebuild = None
        changed, self._changed_meanwhile = self._changed_meanwhile, set()
        for key in changed:
            self.set(key, self.rows.get(key))

    def _build(
        self,
        keys: list[Key],
        rows: list[Row],
        passes: Callable[[Row], bool] | None,
        value: Callable[[Row], Any],
        descending: bool,
    ) -> Iterator[None]:
        runs = []
        for start in range(0, len(rows), _STEP):
            part = zip(keys[start : start + _STEP], rows[start : start + _STEP], strict=True)
            runs.append(sorted([(value(row), key) for key, row in part if passes is None or passes(row)]))
            yield
        order: list[Entry] = []
        entries: dict[Key, Entry] = {}
        merged = heapq.merge(*runs)
        while step := list(itertools.islice(merged, _STEP)):
            order += step
            entries.update({entry[1]: entry for entry in step})
            yield
        self._order, self._entries = order, entries
        self._passes, self._value, self.descending = passes, value, descending

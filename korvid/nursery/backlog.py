"""Changes that arrive by the thousand, taken in between key presses."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

import trio

from korvid.nursery.supervise import Signal

K = TypeVar("K", bound=Hashable)
_SLICE = 200


class Backlog(Generic[K]):
    def __init__(self) -> None:
        self._keys: dict[K, None] = {}
        self._added = Signal()

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, keys: Iterable[K]) -> None:
        self._keys.update(dict.fromkeys(keys))
        self._added.fire()

    async def run(self, take: Callable[[list[K]], object]) -> None:
        """`take` gets a few keys at a time, and is called at least once after each `add`."""
        while True:
            if not self._keys:
                await self._added.wait()
            take([self._keys.popitem()[0] for _ in range(min(len(self._keys), _SLICE))])
            await trio.sleep(0.001)

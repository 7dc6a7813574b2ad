"""Children that can fail or be cancelled without taking their neighbours along."""

import contextlib
import math
import random
from collections.abc import Awaitable, Callable, Hashable, Iterator
from typing import Generic, TypeVar

import trio

Work = Callable[[], Awaitable[object]]
OnError = Callable[[Exception], object]
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


def first_error(error: Exception) -> Exception:
    """The error itself, out of the groups that nurseries wrap it in."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Around a nursery that callers should not have to know about: a lone error comes out as itself."""
    try:
        yield
    except ExceptionGroup as group:
        error: Exception = group
        while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        raise error from error.__cause__


class Supervisor:
    """A nursery that takes children at once, even before `run` has opened it."""

    def __init__(self) -> None:
        self._send, self._receive = trio.open_memory_channel[tuple[Work, OnError, trio.CancelScope]](math.inf)

    def start(self, work: Work, on_error: OnError) -> trio.CancelScope:
        """Run work as a child; cancel the returned scope to end it."""
        scope = trio.CancelScope()
        self._send.send_nowait((work, on_error, scope))
        return scope

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            async for work, on_error, scope in self._receive:
                if not scope.cancel_called:
                    nursery.start_soon(self._supervise, work, on_error, scope, name=getattr(work, "__qualname__", None))

    @staticmethod
    async def _supervise(work: Work, on_error: OnError, scope: trio.CancelScope) -> None:
        try:
            with scope:
                await work()
        except* Exception as group:
            on_error(first_error(group))


class Signal:
    """Wakes one waiter. Firing never waits, and many firings before a wait count as one."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def fire(self) -> None:
        self._event.set()

    async def wait(self) -> None:
        await self._event.wait()
        self._event = trio.Event()


class Backoff:
    """Waits that double up to a limit, jittered so that clients do not return together."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = first
        self._longest = longest

    def reset(self) -> None:
        self._next = self._first

    def next_delay(self) -> float:
        delay, self._next = self._next, min(self._next * 2, self._longest)
        return delay * random.uniform(0.6, 1)

    async def wait(self) -> None:
        await trio.sleep(self.next_delay())


class Lease(Generic[V]):
    """A hold on a shared value, until `release` or the end of a `with` block."""

    def __init__(self, value: V, release: Callable[[], None]) -> None:
        self.value = value
        self._release: Callable[[], None] | None = release

    def release(self) -> None:
        release, self._release = self._release, None
        if release:
            release()

    def __enter__(self) -> V:
        return self.value

    def __exit__(self, *_: object) -> None:
        self.release()


class Shared(Generic[K, V]):
    """One running value for each key, kept while anyone holds it and for `linger` seconds more."""

    def __init__(
        self,
        supervisor: Supervisor,
        create: Callable[[K], V],
        run: Callable[[V], Awaitable[object]],
        on_error: Callable[[V, Exception], object],
        linger: float = 0,
    ) -> None:
        self._supervisor, self._create, self._run, self._on_error = supervisor, create, run, on_error
        self._linger = linger
        self._entries: dict[K, _Entry[V]] = {}

    def values(self) -> list[V]:
        return [entry.value for entry in self._entries.values() if not entry.scope.cancel_called]

    def lease(self, key: K) -> Lease[V]:
        entry = self._entries.get(key)
        if entry is None or entry.scope.cancel_called:
            value = self._create(key)
            entry = self._entries[key] = _Entry(value)
            self._supervisor.start(lambda: self._keep(key, entry), lambda error: self._on_error(value, error))
        entry.holders += 1
        entry.scope.deadline = math.inf

        def release() -> None:
            entry.holders -= 1
            if not entry.holders:
                entry.scope.deadline = trio.current_time() + self._linger

        return Lease(entry.value, release)

    async def _keep(self, key: K, entry: "_Entry[V]") -> None:
        try:
            with entry.scope:
                await self._run(entry.value)
        finally:
            if self._entries.get(key) is entry:
                del self._entries[key]


class _Entry(Generic[V]):
    def __init__(self, value: V) -> None:
        self.value = value
        self.holders = 0
        self.scope = trio.CancelScope()

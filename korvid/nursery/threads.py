"""The bridge to blocking calls. Cancelling never waits for a thread."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterable
from typing import Generic, Self, TypeVar

import trio

T = TypeVar("T")


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """Run a blocking call. It takes none of the host's thread slots, and is abandoned when cancelled."""
    limiter = trio.CapacityLimiter(math.inf)
    return await trio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True, limiter=limiter)


class ThreadStream(Generic[T]):
    """What a blocking iterator yields, as batches: `async for batch in stream`.

    The thread runs ahead by at most `backlog` items. The iterator's error is raised after its last item. Leaving the
    `with` block calls `interrupt`, which must free the thread from its blocking read.
    """

    def __init__(self, produce: Callable[[], Iterable[T]], interrupt: Callable[[], None], backlog: int = 64) -> None:
        self._produce, self._interrupt, self._backlog = produce, interrupt, backlog
        self._room = threading.Condition()
        self._items: list[T] = []
        self._ended = self._closed = False
        self._error: BaseException | None = None
        self._token = trio.lowlevel.current_trio_token()
        self._wake, self._woken = trio.open_memory_channel[None](math.inf)

    def __enter__(self) -> Self:
        # Not trio's thread cache: a stream holds its thread for hours, and a closed one should leave none behind.
        threading.Thread(target=self._pump, name="korvid stream", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._room:
            self._closed = True
            self._room.notify()
        self._interrupt()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[T]:
        while True:
            if self._ended and not self._items:
                await trio.lowlevel.checkpoint()
                raise self._error or StopAsyncIteration
            await self._woken.receive()
            with self._room:
                batch, self._items = self._items, []
                self._room.notify()
            if batch:
                return batch

    def _pump(self) -> None:
        try:
            for item in self._produce():
                with self._room:
                    while len(self._items) >= self._backlog and not self._closed:
                        self._room.wait()
                    if self._closed:
                        return
                    self._items.append(item)
                    if len(self._items) == 1:
                        self._wake_reader()
        except Exception as error:
            self._error = error
        finally:
            self._ended = True
            self._wake_reader()

    def _wake_reader(self) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._wake.send_nowait, None)

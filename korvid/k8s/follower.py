"""One container's log through cuts and restarts, each line once."""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import attrs
import trio

from korvid.errors import KorvidError
from korvid.k8s.api import Api, Params
from korvid.k8s.errors import ApiError, ClusterError
from korvid.k8s.logs import Cursor, LogLine, Splitter, log_lines, seconds_of, stamp_of
from korvid.k8s.pods import PodContainer
from korvid.k8s.resources import Ref
from korvid.k8s.units import timestamp
from korvid.nursery.supervise import Backoff, Signal
from korvid.nursery.threads import ThreadStream

_HEADER_SECONDS = 15
_DRAIN_SECONDS = 5  # for the last lines of a pod that has gone
_QUIET_SECONDS = 2  # after which the history is taken to be whole, though its last line never came
_BACKLOG = 256
_NEVER = 1e11
_GATHER_SECONDS = 0.02
_PIECE = 16384  # runtimes store longer lines in pieces, and `tailLines` counts those


class _Complaint(ClusterError):
    """The kubelet answered 200, and then wrote why it cannot read the log."""


@attrs.frozen
class Window:
    """Which lines to read. Times are in seconds since 1970, by the cluster's clock."""

    tail: int | None = None  # of each container that is there at the start
    since: float | None = None
    until: float | None = None
    previous: bool = False

    @property
    def follows(self) -> bool:
        return not self.previous and self.until is None


class Run:
    """A container's latest run, as its pod's status tells it."""

    def __init__(self, container: PodContainer) -> None:
        self.container, self.restarts, self.phase = container, container.restarts, container.phase
        self.previous: dict[str, Any] = (container.status.get("lastState") or {}).get("terminated") or {}
        # While a container waits to restart, its latest run is the one that the API calls previous.
        waiting = self.phase == "waiting"
        details = self.previous if waiting else container.details
        self.exit = {} if self.phase == "running" else details
        self.exit_before = {} if waiting else self.previous
        self.started = timestamp(details.get("startedAt"))
        identity = details.get("containerID") or container.status.get("containerID") or details.get("startedAt")
        self.id = f"{identity}/{self.restarts}" if details or not waiting else ""  # empty before the first run
        self.has_previous = bool(self.previous or self.restarts)
        unready = self.phase == "running" and not container.status.get("ready")
        self.failing = bool(self.exit.get("exitCode") or (self.previous and (waiting or unready)))


@attrs.frozen
class Outlet:
    """What the followers of one tail share."""

    deliver: Callable[[list[LogLine]], Awaitable[object]]  # if cancelled, it must have taken nothing
    changed: Callable[[], object]
    numbers: Iterator[int]
    opening: trio.Lock = attrs.Factory(trio.Lock)

    async def note(self, source: Ref, stamp: bytes, text: str) -> None:
        await self.deliver([LogLine(stamp, next(self.numbers), source, text.encode(errors="replace"), note=True)])


class Follower:
    """The API offers only the current run and the one before, and does not say which container answered. But runs
    never overlap in time, so one cursor sorts out whatever comes."""

    def __init__(self, api: Api, outlet: Outlet, source: Ref, state: Run, window: Window, late: bool) -> None:
        """`late`: it came after the start, so all that it ever wrote is wanted."""
        self.source, self.state = source, state
        self.cursor = Cursor()
        self.problem: KorvidError | None = None
        self.clipped = False  # it has earlier lines than the window's tail
        self._api, self._outlet, self._window = api, outlet, window
        self._tail = None if late or not state.id else window.tail
        self._wants_previous = late or not state.id or state.failing or window.since is not None
        self._loaded = late and window.follows
        shows_restart = self._wants_previous and state.exit_before and not window.previous
        self._restarts_noted = 0 if late else state.restarts - bool(shows_restart)
        self._exit_noted = ""
        self._finished = ""  # the run that has been read to its end
        self._drained = ""  # the run whose stream the server last ended in good order
        self._boundary = b""  # the last line of the latest run that is known to be over
        self._unfinished: list[bytes] = []
        self._cut = False
        self._left_at = b""
        self._wake = Signal()
        self._reading, self._life = trio.CancelScope(), trio.CancelScope()

    @property
    def loaded(self) -> bool:
        """What it had written before the start has arrived, or cannot."""
        return self._loaded or self.idle or self.problem is not None

    @property
    def idle(self) -> bool:
        """There is nothing to read unless it starts again."""
        if self._window.previous:
            return bool(self._finished) or not self.state.has_previous
        if not self._window.follows:
            return bool(self._finished) or not self.state.id
        return not self.state.id or self._finished == self.state.id

    def update(self, source: Ref, state: Run) -> None:
        old = self.state
        if source.uid != self.source.uid:
            self._restarts_noted = 0
        self.source, self.state = source, state
        self._left_at, self._life.deadline = b"", math.inf
        if state.id != old.id:
            self._wants_previous = True
            self.reopen()
        elif state.phase != old.phase:
            self._wake.fire()

    def reopen(self) -> None:
        self._reading.cancel()
        self._wake.fire()

    def leave(self) -> None:
        """The pod has gone: `run` returns once the lines that are under way have come."""
        self._left_at = stamp_of(self._api.now())
        self._life.deadline = trio.current_time() + _DRAIN_SECONDS
        self._wake.fire()

    async def run(self) -> None:
        backoff = Backoff(0.5, 5)
        with trio.CancelScope() as self._life:
            while not self._left_at:
                state, delay, self._wake = self.state, math.inf, Signal()
                if not self.idle:
                    started = trio.current_time()
                    await self._try(state)
                    if trio.current_time() - started > _HEADER_SECONDS:
                        backoff.reset()
                    delay = math.inf if self.idle else backoff.next_delay()
                self._outlet.changed()
                with trio.move_on_after(delay):
                    await self._wake.wait()
        await self._pass_on(self._unfinished)
        if not self._life.cancelled_caught and not self.idle and not self._is_drained(self.state):
            await self._note("it was not being read when it left, so its last lines may be missing")
        self.problem = None

    def _is_drained(self, state: Run) -> bool:
        return self._drained == state.id and not self._cut

    async def _try(self, state: Run) -> None:
        try:
            with trio.CancelScope() as self._reading:
                async with self._outlet.opening:  # a hundred handshakes at once would hold up the keys
                    await trio.sleep(0.005)
                await self._read(state)
        except KorvidError as error:
            # The node forgets a container before its status says so, and for good.
            forgotten = isinstance(error, _Complaint) or (isinstance(error, ApiError) and error.code in (400, 404))
            self.problem = None if forgotten and self._is_drained(state) else error
            if forgotten and self._window.previous and state.exit:
                # A node keeps one ended run of a container. If that is the latest, it is the crash that is wanted.
                text = "the node no longer has the previous run; this is the latest, which has ended too"
                await self._note(text, stamp_of(state.started - 1))
                self._window = attrs.evolve(self._window, previous=False, until=self._window.until or _NEVER)
                self.problem = None
                self._wake.fire()
            elif forgotten and not self._may_grow(state):
                if self.problem:
                    await self._note(str(error))
                await self._finish(state)

    def _may_grow(self, state: Run) -> bool:
        return state.phase == "running" and self._window.follows

    async def _finish(self, state: Run) -> None:
        await self._pass_on(self._unfinished)
        self._boundary = self.cursor.newest
        await self._note_exit(state.previous if self._window.previous else state.exit)
        self._finished, self._loaded, self.problem = state.id, True, None

    async def _read(self, state: Run) -> None:
        window, cursor = self._window, self.cursor
        growing = self._may_grow(state)
        history_end = await self._last_stamp() if growing and not self._loaded else b""
        missed, cursor.found = self._cut, False
        # The current run is opened first, so that a restart at any moment leaves no run out.
        async with self._open(previous=window.previous, follow=window.follows) as current:
            self.problem = None
            self._outlet.changed()
            if not window.previous and (self._wants_previous or cursor.newest):
                before = cursor.newest
                with contextlib.suppress(ApiError, _Complaint):  # there is none, or no longer
                    async with self._open(previous=True, follow=False) as earlier:
                        await self._pass_on(await self._take(earlier, note_gap=False))
                self._cut = missed and not cursor.found
                if state.phase != "waiting" and (cursor.found or cursor.newest != before):
                    self._boundary = cursor.newest
            await self._note_restart(state)
            # Held back until the run is known to be over, since a stream may also end within a line.
            self._unfinished = (
                await self._take(current, note_gap=self._cut, history_end=history_end) or self._unfinished
            )
        self._cut, self._drained, self._boundary = False, state.id, cursor.newest
        if not growing:
            await self._finish(state)
        self._loaded = True

    def _open(self, *, previous: bool, follow: bool) -> contextlib.AbstractAsyncContextManager[ThreadStream[bytes]]:
        since = seconds_of(self.cursor.newest) - 1 if self.cursor.newest else self._window.since
        params: Params = {
            "container": self.source.container,
            "timestamps": True,
            "previous": previous,
            "follow": follow,
            "sinceTime": None if since is None else stamp_of(since)[:19].decode() + "Z",
            "tailLines": None if self.cursor.newest or self._loaded else self._tail,
        }
        silence = None if follow else 2 * _HEADER_SECONDS
        path = self.source.path("log")
        return self._api.stream(path, params, _paced, timeout=_HEADER_SECONDS, silence=silence, backlog=_BACKLOG)

    async def _last_stamp(self) -> bytes:
        """Of what is written so far: a stream that follows does not show where the history ends."""
        params: Params = {"container": self.source.container, "timestamps": True, "tailLines": 1, "limitBytes": 64}
        splitter = Splitter(b"")
        lines = splitter.feed([await self._api.get_bytes(self.source.path("log"), params, timeout=_HEADER_SECONDS)])
        stamp = b"".join(lines + splitter.unfinished()).partition(b" ")[0]
        self._loaded = seconds_of(stamp) <= (self._window.since or 0)
        return stamp

    async def _take(self, stream: ThreadStream[bytes], *, note_gap: bool, history_end: bytes = b"") -> list[bytes]:
        """Pass on what is new in a reply. Returns its last line, if that has no newline."""
        splitter, cursor, history = Splitter(self.cursor.newest or stamp_of(self._api.now())), self.cursor, 0
        until = b"" if self._window.until is None else stamp_of(self._window.until)
        since = b"" if self._window.since is None else stamp_of(self._window.since)
        cursor.rewind()
        before, was_cut, self._cut = cursor.newest, self._cut, True
        while True:
            with trio.move_on_after(_QUIET_SECONDS if history_end and not self._loaded else math.inf) as quiet:
                chunks = await anext(stream, None)
            if quiet.cancelled_caught:
                self._loaded = True
                self._outlet.changed()
                continue
            if chunks is None:
                break
            lines = splitter.feed(chunks)
            if self._tail and not self._loaded:
                older = [line for line in lines if not history_end or line < history_end + b"!"]
                history += len(older) + sum(len(line) // _PIECE for line in older)
                self.clipped = self.clipped or history >= self._tail
            if lines and lines[0] < since:  # the server rounds it down to a second
                lines = [line for line in lines if line >= since]
            ended = until and lines and lines[-1] > until
            if new := cursor.unseen([line for line in lines if line < until] if ended else lines):
                if note_gap and cursor.newest and not cursor.found:
                    await self._note("lines may be missing here: the node no longer has the log up to this point")
                note_gap = False
                await self._pass_on(new)
            if ended:
                return []
            if history_end and not self._loaded and cursor.newest >= history_end:
                self._loaded = True
                self._outlet.changed()
            if len(chunks) < _BACKLOG // 4:
                await trio.sleep(_GATHER_SECONDS)  # waking for each line would cost more than all the rest
        last = splitter.unfinished()
        if splitter.rest and not last:
            self._cut = was_cut or cursor.newest != before
            raise _Complaint(splitter.rest.decode(errors="replace")[:300])
        return cursor.unseen([line for line in last if since <= line and (not until or line < until)])

    async def _pass_on(self, lines: list[bytes]) -> None:
        if not lines:
            return
        if self._unfinished and lines[0] > self._unfinished[0] and not lines[0].startswith(self._unfinished[0]):
            lines = self._unfinished + lines
        await self._outlet.deliver(log_lines(lines, self.source, self._outlet.numbers))
        self.cursor.advance(lines)
        self._unfinished = []
        if self.cursor.newest < self._left_at:
            self._life.deadline = trio.current_time() + _DRAIN_SECONDS

    async def _note(self, text: str, stamp: bytes = b"") -> None:
        await self._outlet.note(self.source, stamp or self.cursor.newest or stamp_of(self._api.now()), text)

    async def _note_restart(self, state: Run) -> None:
        if state.restarts <= self._restarts_noted:
            return
        await self._note_exit(state.exit_before)
        text = f"restarted (restart {state.restarts})"
        if state.restarts > self._restarts_noted + 2:
            text += "; the node no longer has all the runs in between"
        earliest = max(timestamp(state.exit_before.get("finishedAt")), state.started - 1)
        await self._note(text, max(self._boundary, stamp_of(earliest)))
        self._restarts_noted = state.restarts

    async def _note_exit(self, end: dict[str, Any]) -> None:
        code, run = end.get("exitCode"), str(end.get("containerID"))
        if end and run != self._exit_noted and (code or self.state.container.role != "init"):
            stamp = max(self._boundary, stamp_of(timestamp(end.get("finishedAt"))))
            await self._note(f"exited with code {code} ({end.get('reason') or 'no reason given'})", stamp)
            self._exit_noted = run


def _paced(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Having had to wait for a chunk, let more collect in the socket: waking the thread costs more than reading."""
    asked = time.monotonic()
    for chunk in chunks:
        waited = time.monotonic() - asked > 0.0002
        yield chunk
        if waited and len(chunk) < _PIECE:
            time.sleep(_GATHER_SECONDS / 2)
        asked = time.monotonic()

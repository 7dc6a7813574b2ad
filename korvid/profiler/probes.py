"""Clocks put around the product's own functions for the length of a run, so that it carries none otherwise."""

import contextlib
import cProfile
import os
import pstats
import resource
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from korvid.errors import KorvidError
from korvid.k8s.rows import Batch, RowDecoder
from korvid.k8s.store import Store
from korvid.ui.frame import Frame
from korvid.ui.painter import Painter

T = TypeVar("T")


@contextlib.contextmanager
def wrapped(owner: object, name: str, wrap: Callable[[Any], object]) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, wrap(original))
    try:
        yield
    finally:
        setattr(owner, name, original)


class Stages:
    """CPU seconds by stage, each on its own thread's clock, and what the watches carried."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.seconds = dict.fromkeys(["read", "decode", "apply", "draw"], 0.0)
        self.events = self.bytes = 0

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with (
            wrapped(RowDecoder, "listed", lambda parse: self._stream(parse, watch=False)),
            wrapped(RowDecoder, "watched", lambda parse: self._stream(parse, watch=True)),
            wrapped(Store, "apply", lambda call: self._call("apply", call)),
            wrapped(Frame, "__init__", lambda call: self._call("draw", call)),
            wrapped(Painter, "paint", lambda call: self._call("draw", call)),
        ):
            yield

    def _call(self, stage: str, call: Callable[..., T]) -> Callable[..., T]:
        def timed(*arguments: object) -> T:
            started = time.thread_time()
            result = call(*arguments)
            spent = time.thread_time() - started
            self.seconds[stage] += spent
            return result

        return timed

    def _stream(self, parse: Callable[..., Iterator[Batch]], *, watch: bool) -> Callable[..., Iterator[Batch]]:
        def read(chunks: Iterable[bytes]) -> Iterator[bytes]:
            # The clock is read once a chunk: once an event would cost as much as the decoding.
            began = time.thread_time()
            for chunk in chunks:
                arrived = time.thread_time()
                self.seconds["read"] += arrived - began
                self.bytes += len(chunk) * watch
                yield chunk
                began = time.thread_time()
                self.seconds["decode"] += began - arrived

        def timed(decoder: RowDecoder, chunks: Iterable[bytes]) -> Iterator[Batch]:
            for batch in parse(decoder, read(chunks)):
                self.events += len(batch.rows) * watch
                yield batch

        return timed


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def megabytes() -> float:
    """Resident now; the peak, on a system with no /proc."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
    except OSError:
        return peak_megabytes()


@contextlib.contextmanager
def profiled(path: Path) -> Iterator[None]:
    """Write what every thread does in the block to a file that `pstats` reads."""
    profiles: list[cProfile.Profile] = []

    def begin(*_: object) -> None:
        profiles.append(profile := cProfile.Profile())
        profile.enable()

    try:
        path.open("ab").close()
    except OSError as error:
        raise KorvidError(f"cannot write {path}: {error.strerror}") from None
    if sys.version_info < (3, 12):  # from then on, one profile sees all threads
        threading.setprofile(begin)
    begin()
    try:
        yield
    finally:
        threading.setprofile(None)
        pstats.Stats(*profiles).dump_stats(path)

"""What loads the watches of a real cluster: events and bytes by kind, namespace, object and field manager."""

import contextlib
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from korvid.k8s.resources import Resource
from korvid.k8s.rows import Batch, Narrow, RowDecoder
from korvid.profiler.probes import wrapped

_TOP = 10
_GROUPS = ("kinds", "namespaces", "objects", "managers")


class _Manager(Narrow):
    manager: str = ""
    time: str | None = None


class _Metadata(Narrow):
    managed_fields: tuple[_Manager, ...] | None = None


class _Object(Narrow):
    """An event, its table, a row or its object: each leads on to the next."""

    object: "_Object | None" = None
    rows: "tuple[_Object, ...] | None" = None
    metadata: _Metadata = _Metadata()


def _manager(line: bytes) -> str:
    """Who wrote last. The times are whole seconds, so several may share that."""
    found = msgspec.json.decode(line, type=_Object)
    while inner := found.object or (found.rows and found.rows[0]):
        found = inner
    managers = found.metadata.managed_fields or ()
    latest = max((each.time or "" for each in managers), default="")
    return " or ".join(sorted({each.manager for each in managers if (each.time or "") == latest})) or "(none recorded)"


class Noise:
    def __init__(self) -> None:
        self._events: dict[str, Counter[str]] = {group: Counter() for group in _GROUPS}
        self._bytes: dict[str, Counter[str]] = {group: Counter() for group in _GROUPS}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def counting(self, resources: set[Resource]) -> Iterator[None]:
        def wrap(decode: Callable[[RowDecoder, bytes], Batch]) -> object:
            def counted(decoder: RowDecoder, line: bytes) -> Batch:
                batch = decode(decoder, line)
                if batch.rows and decoder.resource and decoder.resource in resources:
                    self._count(decoder.resource.name, batch, line)
                return batch

            return counted

        with wrapped(RowDecoder, "event", wrap):
            yield

    def _count(self, kind: str, batch: Batch, line: bytes) -> None:
        row, manager = batch.rows[0], "(deleted)" if batch.deleted else _manager(line)
        names = kind, row.namespace or "(cluster)", f"{kind} {'/'.join(filter(None, row.key))}", manager
        with self._lock:
            for group, name in zip(_GROUPS, names, strict=True):
                self._events[group][name] += 1
                self._bytes[group][name] += len(line)

    def loudest(self, seconds: float) -> dict[str, list[dict[str, Any]]]:
        with self._lock:
            return {
                group: [
                    {"name": name, "events_per_second": count / seconds, "bytes_per_second": sizes[name] / seconds}
                    for name, count in self._events[group].most_common(None if group == "kinds" else _TOP)
                ]
                for group, sizes in self._bytes.items()
            }

"""Cutting a streamed reply into pieces that decode on their own, so that a whole list is never held."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec

from korvid.k8s.errors import ClusterError

T = TypeVar("T")
SLICE_BYTES = 1 << 20
_ARRAY = re.compile(rb'"(?:rows|items)":\[(\{"\w+":)')
_TRIES = 4


def list_slices(chunks: Iterable[bytes], decode: Callable[[bytes], T]) -> Iterator[T]:
    """Decode a List or Table as several shorter ones. Only the last is sure to have the list's metadata.

    Each cut is a guess: a comma before what the first item began with. A wrong guess leaves brackets unbalanced and
    cannot decode, so it is never taken.
    """
    buffer, head, boundary, due = bytearray(), 0, b"", SLICE_BYTES
    for chunk in chunks:
        buffer += chunk
        if len(buffer) < due:
            continue
        if not boundary and (array := _ARRAY.search(buffer)):
            head, boundary = array.start(1), b"," + array[1]
        cut = len(buffer)
        for _ in range(_TRIES if boundary else 0):
            if (cut := buffer.rfind(boundary, head, cut)) < 0:
                break
            try:
                piece = decode(b"".join((memoryview(buffer)[:cut], b"]}")))
            except msgspec.DecodeError:
                continue
            del buffer[head : cut + 1]
            yield piece
            break
        due = max(SLICE_BYTES, len(buffer) * 2)
    try:
        last = decode(bytes(buffer))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ClusterError(f"the server's list cannot be read: {error}") from None
    yield last


def lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Whole lines that are not blank. An unfinished last one was cut off, and is dropped."""
    unfinished: list[bytes] = []
    for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        if whole and unfinished:
            whole[0], unfinished = b"".join([*unfinished, whole[0]]), []
        if rest:
            unfinished.append(rest)
        yield from filter(bytes.strip, whole)

"""The simulated server's objects, kept encoded, and the recent changes that watches replay."""

import collections
import itertools
import threading
import time
import uuid
from typing import NamedTuple

import msgspec

from korvid.sim.kinds import BY_KIND, Manifest

HISTORY = 50_000


class Stored(NamedTuple):
    manifest: Manifest  # of a generated object, only what selectors read
    text: bytes
    cells: bytes
    fill: tuple[object, ...] = ()  # generated objects share one text, which has places for these

    @property
    def encoded(self) -> bytes:
        return self.text % self.fill if self.fill else self.text


class Change(NamedTuple):
    type: str
    kind: str
    stored: Stored


def stamp(seconds_ago: float = 0) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds_ago))


class World:
    def __init__(self) -> None:
        self.version = 1
        self.changed = threading.Condition()
        self._objects: dict[str, dict[tuple[str, str], Stored]] = {kind: {} for kind in BY_KIND}
        self._history: collections.deque[Change] = collections.deque(maxlen=HISTORY)

    def get(self, kind: str, namespace: str, name: str) -> Stored | None:
        return self._objects[kind].get((namespace, name))

    def listed(self, kind: str) -> tuple[list[Stored], int]:
        with self.changed:
            return [stored for _, stored in sorted(self._objects[kind].items())], self.version

    def put(self, kind: str, manifest: Manifest) -> Manifest:
        metadata = manifest["metadata"]
        metadata.setdefault("uid", str(uuid.uuid4()))
        metadata.setdefault("creationTimestamp", stamp())
        manifest = {"apiVersion": BY_KIND[kind].api_version, "kind": kind} | manifest
        key = metadata.get("namespace", ""), metadata["name"]
        with self.changed:
            self._objects[kind][key] = self._record("MODIFIED" if key in self._objects[kind] else "ADDED", manifest)
        return manifest

    def delete(self, kind: str, namespace: str, name: str) -> None:
        """With all that it owns."""
        with self.changed:
            if stored := self._objects[kind].pop((namespace, name), None):
                self._record("DELETED", stored.manifest)
                for each in [each.manifest for objects in self._objects.values() for each in objects.values()]:
                    owners = each["metadata"].get("ownerReferences", [])
                    if any(owner["uid"] == stored.manifest["metadata"]["uid"] for owner in owners):
                        self.delete(each["kind"], namespace, each["metadata"]["name"])

    def commit(self, change: str, kind: str, stored: Stored) -> None:
        """Record an object that is encoded already, with the next version. The caller holds `changed` and notifies."""
        metadata = stored.manifest["metadata"]
        key = metadata["namespace"], metadata["name"]
        self._objects[kind][key] = stored
        if change == "DELETED":
            del self._objects[kind][key]
        self.version += 1
        self._history.append(Change(change, kind, stored))

    def expire(self) -> None:
        """End every watch as too old, so that its client must list again."""
        with self.changed:
            self.version += 1
            self._history.clear()
            self.changed.notify_all()

    def changes_since(self, version: int, seconds: float) -> tuple[list[Change], int] | None:
        """Waits that long for any. None if they are forgotten."""
        with self.changed:
            self.changed.wait_for(lambda: self.version > version, seconds)
            count = max(self.version - version, 0)
            if count > len(self._history):
                return None
            return list(itertools.islice(reversed(self._history), count))[::-1], self.version

    def _record(self, change: str, manifest: Manifest) -> Stored:
        self.version += 1
        manifest["metadata"]["resourceVersion"] = str(self.version)
        cells = BY_KIND[manifest["kind"]].cells(manifest)
        stored = Stored(manifest, msgspec.json.encode(manifest), msgspec.json.encode(cells))
        self._history.append(Change(change, manifest["kind"], stored))
        self.changed.notify_all()
        return stored

"""Comparing and merging manifests field by field."""

import re
from collections.abc import Iterator
from typing import Any

from korvid.k8s.cluster import Manifest
from korvid.k8s.nested import dig
from korvid.text.redact import LAST_APPLIED

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "(absent)"})()
_SERVERS_OWN = (
    *("managedFields", "resourceVersion", "uid", "generation", "creationTimestamp", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
)


def clean(manifest: Manifest, *, status: bool = False) -> Manifest:
    """Without what the server and kubectl keep for themselves. Inner values are shared with the original."""
    metadata = {key: value for key, value in (manifest.get("metadata") or {}).items() if key not in _SERVERS_OWN}
    if isinstance(annotations := metadata.get("annotations"), dict):
        metadata["annotations"] = {key: value for key, value in annotations.items() if key != LAST_APPLIED}
        if not metadata["annotations"]:
            del metadata["annotations"]
    rest = {key: value for key, value in manifest.items() if key != "metadata" and (status or key != "status")}
    return {key: manifest[key] for key in ("apiVersion", "kind") if key in manifest} | {"metadata": metadata} | rest


def same(one: Any, other: Any) -> bool:
    """Unlike `==`, it tells 1 from true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _by_name(items: Any) -> dict[str, Any] | None:
    """A list such as `containers` or `env`, if every item has a name of its own."""
    if not isinstance(items, list) or not all(isinstance(dig(item, "name"), str) for item in items):
        return None
    named = {item["name"]: item for item in items}
    return named if len(named) == len(items) else None


def _below(path: str, key: str) -> str:
    return f"{path}.{key}".lstrip(".") if re.fullmatch(r"[\w-]+", key) else f"{path}[{key}]"


def differences(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each field that differs: its path, and its two values or ABSENT."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, ABSENT), new.get(key, ABSENT), _below(path, key))
    elif (olds := _by_name(old)) and (news := _by_name(new)):
        for name in olds | news:
            yield from differences(olds.get(name, ABSENT), news.get(name, ABSENT), f"{path}[{name}]")
        if [name for name in olds if name in news] != [name for name in news if name in olds]:
            yield f"{path} (order)", list(olds), list(news)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(pair[0], pair[1], f"{path}[{place}]")
    elif not same(old, new):
        yield path, old, new


def merge(base: Any, mine: Any, theirs: Any, conflicts: dict[str, Any], path: str = "") -> Any:
    """Theirs, with what changed from base to mine. Where both changed, mine wins and theirs goes in `conflicts`."""
    if same(base, mine) or same(mine, theirs):
        return theirs
    if same(base, theirs):
        return mine
    sides = (base, mine, theirs)
    if all(side is ABSENT or isinstance(side, dict) for side in sides) and theirs is not ABSENT:
        maps: list[Manifest] = [{} if side is ABSENT else side for side in sides]
        # A map that I removed keeps the entries that they added only if it is a bag, such as labels.
        if mine is not ABSENT or path.endswith(("annotations", "labels", "data")):
            return _merge_entries(maps, list(maps[2] | maps[1]), conflicts, path, listed=False)
    named = [by_name for side in sides if (by_name := _by_name([] if side is ABSENT else side)) is not None]
    if len(named) == 3 and ABSENT not in (mine, theirs):
        order = named[2] | named[1] if list(named[0]) == list(named[1]) else named[1] | named[2]
        return list(_merge_entries(named, list(order), conflicts, path, listed=True).values())
    conflicts[path] = theirs
    return mine


def _merge_entries(
    sides: list[dict[str, Any]], keys: list[str], conflicts: dict[str, Any], path: str, *, listed: bool
) -> dict[str, Any]:
    merged = {}
    for key in keys:
        base, mine, theirs = (side.get(key, ABSENT) for side in sides)
        value = merge(base, mine, theirs, conflicts, f"{path}[{key}]" if listed else _below(path, key))
        if value is not ABSENT:
            merged[key] = value
    return merged


def merge_patch(old: Manifest, new: Manifest) -> Manifest:
    """The JSON merge patch from one to the other."""
    # Emptied rather than removed, or the annotation that `clean` hides would go too.
    patch: Manifest = {
        key: dict.fromkeys(old[key]) if key == "annotations" and isinstance(old[key], dict) else None
        for key in old
        if key not in new
    }
    for key, value in new.items():
        if not same(was := old.get(key, ABSENT), value):
            patch[key] = merge_patch(was, value) if isinstance(was, dict) and isinstance(value, dict) else value
    return patch


def overwritten(patch: Any, value: Any) -> Any:
    """The part of a value that a merge patch replaces."""
    if isinstance(patch, dict):
        return {key: overwritten(inner, dig(value, key)) for key, inner in patch.items()}
    return value

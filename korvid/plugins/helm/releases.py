"""Helm's records: one Secret for each revision, holding gzipped JSON."""

import base64
import re
import zlib
from typing import Any, NamedTuple

import msgspec
import yaml

from korvid.plugins.api import SECRETS, Cluster, KorvidError, Manifest, Query, Ref, Row, in_thread, load_all

MOST_BYTES = 32 << 20  # of a release, unpacked


class Revision(NamedTuple):
    """What a record's labels say."""

    namespace: str
    name: str
    number: int
    status: str
    secret: Ref
    version: str

    def __str__(self) -> str:
        return f"{self.name} revision {self.number}"


def records(namespace: str, name: str = "") -> Query:
    return Query(SECRETS, namespace, "owner=helm" + (f",name={name}" if name else ""), "type=helm.sh/release.v1")


def revision_of(row: Row) -> Revision | None:
    name, number = row.labels.get("name"), row.labels.get("version", "")
    if not name or not number.isdecimal():
        return None
    secret = Ref(SECRETS, row.namespace, row.name, row.uid)
    return Revision(row.namespace, name, int(number), row.labels.get("status", ""), secret, row.version)


async def revisions(cluster: Cluster, of: Revision) -> list[Revision]:
    """Those of the same release, oldest first."""
    store = await cluster.snapshot(records(of.namespace, of.name))
    return sorted(filter(None, map(revision_of, store.rows.values())), key=lambda revision: revision.number)


class Info(msgspec.Struct):
    description: str = ""
    last_deployed: str | None = None


class ChartMetadata(msgspec.Struct, rename="camel"):
    name: str = ""
    version: str = ""
    app_version: str = ""

    def __str__(self) -> str:
        return f"{self.name}-{self.version}"


class Chart(msgspec.Struct):
    metadata: ChartMetadata = msgspec.field(default_factory=ChartMetadata)
    values: dict[str, Any] | None = None


class Release(msgspec.Struct):
    info: Info = msgspec.field(default_factory=Info)
    chart: Chart = msgspec.field(default_factory=Chart)
    config: dict[str, Any] | None = None
    manifest: str = ""

    def objects(self) -> dict[tuple[str, str, str], Manifest]:
        """By kind, namespace as written, and name."""
        found = {}
        for document in re.split(r"(?m)^---[ \t]*$", self.manifest):
            for top in _load(document):
                listed = isinstance(top, dict) and str(top.get("kind")).endswith("List") and top.get("items")
                for each in listed if isinstance(listed, list) else [top]:
                    if isinstance(each, dict) and isinstance(metadata := each.get("metadata"), dict):
                        key = str(each.get("kind")), str(metadata.get("namespace") or ""), str(metadata.get("name"))
                        found[key] = each
        return found


def _load(document: str) -> list[Any]:
    try:
        return load_all(document, "the release's manifest", typed=True)
    except KorvidError as error:
        if "is given twice" not in str(error):
            raise
    # Charts do repeat keys, and Helm takes the last. The document's size has been checked by now.
    return list(yaml.load_all(document, yaml.CBaseLoader))


def decode(data: str) -> Release:
    """From `data.release` as the API serves it."""
    try:
        packed = base64.b64decode(base64.b64decode(data))
        if packed.startswith(b"\x1f\x8b"):
            packed = zlib.decompressobj(wbits=31).decompress(packed, MOST_BYTES + 1)
        if len(packed) > MOST_BYTES:
            raise KorvidError(f"the release is larger than {MOST_BYTES >> 20} MB")
        return msgspec.json.decode(packed, type=Release)
    except (ValueError, zlib.error, msgspec.DecodeError, RecursionError):
        raise KorvidError("the Secret does not hold a Helm release") from None


async def read(cluster: Cluster, revision: Revision) -> Release:
    secret = await cluster.get(revision.secret)
    return await in_thread(decode, (secret.get("data") or {}).get("release", ""))


def merged(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """As Helm lays values over a chart's: mappings merge, and null removes."""
    result = defaults | given
    for key, value in given.items():
        if isinstance(value, dict) and isinstance(defaults.get(key), dict):
            result[key] = merged(defaults[key], value)
        elif value is None and key in defaults:
            del result[key]
    return result

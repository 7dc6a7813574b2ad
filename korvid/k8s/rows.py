"""Objects as narrow rows: the server's own table cells, a little metadata, and only the fields that were asked for."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import msgspec

from korvid.k8s.api import JSON
from korvid.k8s.errors import ClusterError, refusal
from korvid.k8s.resources import Resource
from korvid.k8s.slices import lines, list_slices
from korvid.k8s.units import timestamp

ACCEPT_TABLE = f"{JSON};as=Table;v=v1;g=meta.k8s.io,{JSON}"
Key = tuple[str, str]  # namespace, name
T = TypeVar("T")
Detail = type | Callable[[msgspec.Raw], Any] | None


# Passed this way since mypy would have every subclass repeat `frozen`, which msgspec inherits.
_NARROW: dict[str, Any] = {"rename": "camel", "gc": False, "frozen": True}


class Narrow(msgspec.Struct, **_NARROW):
    """The base of frozen structs that name a few fields, each with a default; the decoder skips the rest."""


class Owner(Narrow):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Metadata(Narrow):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    labels: dict[str, str] | None = None
    owner_references: tuple[Owner, ...] | None = None


class Row(msgspec.Struct, gc=False):
    """Never changed once made: a new version of an object is a new row."""

    namespace: str
    name: str
    cells: tuple[str, ...] = ()
    uid: str = ""
    version: str = ""
    created: float = 0
    received: float = 0
    deleting: bool = False
    labels: dict[str, str] = {}
    owners: tuple[Owner, ...] = ()
    detail: Any = None  # the query's `detail` type, decoded from the object

    @property
    def key(self) -> Key:
        return self.namespace, self.name


class Heading(Narrow):
    name: str
    type: str = "string"
    format: str = ""
    description: str = ""
    priority: int = 0


class Batch(msgspec.Struct):
    """Part of a list, or one watch event."""

    rows: list[Row]
    headings: tuple[Heading, ...] = ()
    version: str = ""
    more: str = ""  # the token for the next page
    deleted: bool = False
    remaining: int = 0  # after this page, if the server says


class _ListMetadata(Narrow):
    resource_version: str = ""
    more: str = msgspec.field(default="", name="continue")
    remaining_item_count: int | None = None


class _Object(Narrow):
    metadata: Metadata = msgspec.field(default_factory=Metadata)


class _TableRow(Narrow, Generic[T]):
    object: T
    cells: list[Any] | None = None


class _List(Narrow, Generic[T]):
    kind: str = ""
    metadata: _ListMetadata = msgspec.field(default_factory=_ListMetadata)
    column_definitions: tuple[Heading, ...] | None = None
    rows: list[_TableRow[T]] | None = None
    items: list[T] | None = None


class _Event(Narrow, Generic[T]):
    type: str
    object: T


# For a server that cannot print tables.
_PLAIN_HEADINGS = (Heading("Name", format="name"), Heading("Age", type="date"))
_MOST_SHARED = 20_000


class RowDecoder:
    """`detail` is a `Narrow` struct for fields beside the metadata, `dict` for the whole object, None, or a function
    from the object's JSON to what is kept of it.

    Equal details are stored once, provided that they hold tuples rather than lists or dicts.
    """

    def __init__(self, detail: Detail, now: Callable[[], float], resource: Resource | None = None) -> None:
        self.resource = resource  # what it reads, for a profile
        self._now = now
        self._detail = detail
        wire: Any = _Object
        if detail is dict:
            wire = dict[str, Any]
        elif detail and not isinstance(detail, type):
            wire = msgspec.Raw
        elif detail:
            metadata = ("metadata", Metadata | None, None)
            wire = msgspec.defstruct(detail.__name__, [metadata], bases=(detail,))
        self._list = msgspec.json.Decoder(_List[wire]).decode
        self._table_event = msgspec.json.Decoder(_Event[_List[wire]]).decode
        self._bookmark = msgspec.json.Decoder(_Event[_List[Any]]).decode
        self._plain_event = msgspec.json.Decoder(_Event[wire]).decode
        self._shared: dict[Any, Any] = {}

    def listed(self, chunks: Iterable[bytes]) -> Iterator[Batch]:
        return map(self._batch, list_slices(chunks, self._list))

    def watched(self, chunks: Iterable[bytes]) -> Iterator[Batch]:
        for line in lines(chunks):
            try:
                yield self.event(line)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise ClusterError(f"a watch event cannot be read: {error}") from None

    def event(self, line: bytes) -> Batch:
        # A bookmark's object is an empty one, with nulls where a real one has lists.
        event = (self._bookmark if b'"BOOKMARK"' in line[:24] else self._table_event)(line)
        table = event.object
        if event.type == "ERROR":
            status = msgspec.json.decode(line)["object"]
            raise refusal(status["code"] if isinstance(status.get("code"), int) else 500, status)
        if event.type == "BOOKMARK":
            return Batch([], version=table.metadata.resource_version)
        if table.kind != "Table" or table.rows is None:
            table = _List(metadata=table.metadata, items=[self._plain_event(line).object])
        batch = self._batch(table)
        batch.deleted = event.type == "DELETED"
        return batch

    def _batch(self, table: _List[Any]) -> Batch:
        now = self._now()
        if table.items is not None:
            rows = [self._row(item, None, now) for item in table.items]
            headings: tuple[Heading, ...] = _PLAIN_HEADINGS
        else:
            rows = [self._row(row.object, row.cells, now) for row in table.rows or ()]
            headings = table.column_definitions or ()
        about = table.metadata
        return Batch(rows, headings, about.resource_version, about.more, remaining=about.remaining_item_count or 0)

    def _row(self, source: Any, cells: list[Any] | None, now: float) -> Row:
        if self._detail is dict:
            metadata = msgspec.convert(source.get("metadata") or {}, Metadata)
            source.get("metadata", {}).pop("managedFields", None)
        elif self._detail and isinstance(source, msgspec.Raw):
            metadata, source = msgspec.json.decode(source, type=_Object).metadata, self._detail(source)
        else:
            metadata = source.metadata or Metadata()
            msgspec.structs.force_setattr(source, "metadata", None)
        if len(self._shared) > _MOST_SHARED:
            self._shared.clear()
        # Replicas have the same labels, owners and most cells: keep one copy of each.
        share = self._shared.setdefault
        labels, owners = metadata.labels or {}, metadata.owner_references or ()
        texts = [cell if cell.__class__ is str else _cell_text(cell) for cell in cells or (metadata.name, "")]
        return Row(
            sys.intern(metadata.namespace),
            share(metadata.name, metadata.name),
            tuple(map(share, texts, texts)),
            metadata.uid,
            metadata.resource_version,
            timestamp(metadata.creation_timestamp),
            now,
            metadata.deletion_timestamp is not None,
            share((None, *labels.items()), labels),
            share(owners, owners),
            self._detail and self._share_detail(source),
        )

    def _share_detail(self, detail: Any) -> Any:
        try:
            return self._shared.setdefault(detail, detail)
        except TypeError:  # it holds a list or a dict
            return detail


def _cell_text(cell: object) -> str:
    return "" if cell is None else msgspec.json.encode(cell).decode()

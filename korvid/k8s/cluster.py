"""One open context: its requests, its kinds, its shared watches, and the nursery that its I/O runs in."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Generic, TypeVar

import msgspec
import trio

from korvid.k8s.api import JSON, Api
from korvid.k8s.details import EventDetail
from korvid.k8s.discovery import Discovery
from korvid.k8s.errors import NotFound
from korvid.k8s.kubeconfig import Context
from korvid.k8s.reflector import LIST_SECONDS, Reflector
from korvid.k8s.resources import EVENTS, Ref, Resource
from korvid.k8s.slices import list_slices
from korvid.k8s.store import Query, Store, Subscriber
from korvid.nursery.supervise import Shared, Signal, Supervisor, plain_errors

T = TypeVar("T")
Manifest = dict[str, Any]
WATCH_LINGER = 30


class _Items(msgspec.Struct, Generic[T]):
    items: list[T] | None = None


class Cluster:
    """Usable as soon as it is made; `run` must be running for watches and discovery."""

    def __init__(self, context: Context, linger: float = WATCH_LINGER) -> None:
        self.context = context
        self.api = Api(context)
        self.tasks = Supervisor()
        self.discovery = Discovery(self.api, self.tasks)
        self.parts: dict[type, Any] = {}  # what features share for as long as this context is open
        self._watches: Shared[Query, Reflector] = Shared(
            self.tasks,
            lambda query: Reflector(self.api, Store(query)),
            Reflector.run,
            lambda reflector, error: reflector.store.fail(error),
            linger,
        )

    async def run(self) -> None:
        with contextlib.closing(self.api):
            await self.tasks.run()

    @contextlib.contextmanager
    def watch(self, query: Query, subscriber: Subscriber) -> Iterator[Store]:
        """The live rows of a query. Equal queries share one watch."""
        with self._watches.lease(query) as reflector, reflector.store.subscribed(subscriber):
            yield reflector.store

    def retry_now(self) -> None:
        """Cut short every watch's back-off."""
        for reflector in self._watches.values():
            reflector.retry_now()

    async def snapshot(self, query: Query) -> Store:
        """A query's rows once they are whole."""
        changed = Signal()
        with self.watch(query, lambda _: changed.fire()) as store:
            while not store.complete:
                if store.error:
                    raise store.error
                await changed.wait()
            return store

    async def get(self, ref: Ref, subresource: str = "") -> Manifest:
        manifest: Manifest = await self.api.get(ref.path(subresource))
        if ref.uid and not subresource and manifest["metadata"].get("uid") != ref.uid:
            raise NotFound(f"{ref} is gone; another of the same name took its place", 404, {})
        return manifest

    async def scan(
        self,
        resource: Resource,
        take: Callable[[list[T]], object],
        item: type[T],
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
        cached: bool = False,
    ) -> None:
        """List once, handing over about a megabyte of items at a time, each decoded as `item`.

        `cached` reads the server's cache: much cheaper for a large list, and possibly a moment behind.
        """
        decode = msgspec.json.Decoder(_Items[item]).decode  # type: ignore[valid-type]
        params = {"labelSelector": labels, "fieldSelector": fields, "resourceVersion": "0" if cached else None}
        async with self.api.stream(
            resource.list_path(namespace),
            params,
            lambda chunks: list_slices(chunks, decode),
            accept=JSON,
            timeout=LIST_SECONDS,
            silence=LIST_SECONDS,
            backlog=4,
        ) as stream:
            async for pieces in stream:
                for piece in pieces:
                    take(piece.items or [])

    async def objects(
        self, resource: Resource, namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> list[Manifest]:
        """Whole objects, without managedFields. For many thousands, `scan` into a narrow struct."""
        found: list[Manifest] = []

        def take(items: list[Manifest]) -> None:
            for item in items:
                item["metadata"].pop("managedFields", None)
                found.append({"apiVersion": resource.api_version, "kind": resource.kind} | item)

        await self.scan(resource, take, dict, namespace, labels=labels, fields=fields)
        return found


def escape_field(value: str) -> str:
    """A value for a field selector."""
    return re.sub(r"[\\,=]", r"\\\g<0>", value)


def events_about(ref: Ref) -> Query:
    """The query for one object's events."""
    # The kubelet gives a node's name as its UID.
    by_uid = ref.uid and ref.resource.kind != "Node"
    fields = f"involvedObject.uid={ref.uid}" if by_uid else f"involvedObject.name={escape_field(ref.name)}"
    return Query(EVENTS, ref.namespace, fields=f"involvedObject.kind={ref.resource.kind},{fields}", detail=EventDetail)


@contextlib.asynccontextmanager
async def running(cluster: Cluster) -> AsyncIterator[Cluster]:
    """Run a cluster for the length of a block. An error of the block's comes out as itself, not in a group."""
    with plain_errors():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(cluster.run)
            yield cluster
            nursery.cancel_scope.cancel()

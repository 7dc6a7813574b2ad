"""A cluster with no screen: reads, watches, logs, diagnosis, the agent, and changes through the gate."""

import builtins
import contextlib
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs
import msgspec
import trio

from korvid.app import Options
from korvid.changes import manifests, plans
from korvid.changes.change import Change, Outcome
from korvid.changes.gate import Approver, Gate, decline
from korvid.config.settings import Config
from korvid.diagnose.report import Report
from korvid.errors import KorvidError, explain
from korvid.k8s.cluster import Cluster, Manifest, escape_field, running
from korvid.k8s.errors import ApiError, KubeconfigError, SignInNeeded
from korvid.k8s.kubeconfig import Kubeconfig
from korvid.k8s.logs import LogLine
from korvid.k8s.resources import Ref
from korvid.k8s.rows import Key, Row
from korvid.k8s.store import Freshness, Query, Store
from korvid.k8s.tail import follow_logs
from korvid.nursery.commands import Origin
from korvid.nursery.threads import in_thread
from korvid.workspace.address import parse_namespaces

if TYPE_CHECKING:
    from korvid.agent.conversation import Conversation
    from korvid.agent.events import Answer, Listener

ALL = "all"
File = str | PathLike[str] | None


@attrs.frozen
class Event:
    """`synced` follows the first whole list, and each recovery from `stale`. Those two have no object."""

    type: Literal["added", "modified", "deleted", "synced", "stale"]
    object: Manifest = attrs.Factory(dict)
    problem: str = ""  # why it is stale


class _Events:
    """What differs between a store and what the reader was last told. A slow reader skips versions, and holds none."""

    def __init__(self) -> None:
        self.store: Store
        self._told: dict[Key, Row] = {}
        self._due: dict[Key, None] = {}
        self._batch: list[Key] = []
        self._state = ""
        self._woken = trio.Event()

    def notify(self, keys: Sequence[Key]) -> None:
        self._due |= dict.fromkeys(keys)
        self._woken.set()

    def __aiter__(self) -> "_Events":
        return self

    async def __anext__(self) -> Event:
        await trio.lowlevel.checkpoint()
        while not (event := self._next()):
            self._woken = trio.Event()
            await self._woken.wait()
        return event

    def _next(self) -> Event | None:
        store = self.store
        while self._batch or self._due:
            if not self._batch:
                self._batch, self._due = [*reversed(self._due)], {}
            old, new = self._told.get(key := self._batch.pop()), store.rows.get(key)
            if old and (not new or new.uid != old.uid):
                self._batch.append(key)  # another may have taken its name
                return Event("deleted", self._manifest(self._told.pop(key)))
            if new and new is not old:
                self._told[key] = new
                return Event("modified" if old else "added", self._manifest(new))
        refused = isinstance(store.error, ApiError) and store.error.code in (400, 401, 403, 404)
        if store.error and store.freshness is not Freshness.POLLING:
            if (
                refused
                or store.freshness is Freshness.FAILED
                or isinstance(store.error, KubeconfigError | SignInNeeded)
            ):
                raise store.error
            state = Event("stale", problem=explain(store.error))
        elif store.complete:
            state = Event("synced")
        else:
            return None
        before, self._state = self._state, state.type
        return state if before != state.type else None

    def _manifest(self, row: Row) -> Manifest:
        resource = self.store.query.resource
        manifest: Manifest = msgspec.json.decode(row.detail)
        manifest["metadata"].pop("managedFields", None)
        return {"apiVersion": resource.api_version, "kind": resource.kind} | manifest


class Client:
    """One open context. A `namespace` that is left out is the client's; "all" means every one."""

    def __init__(
        self, cluster: Cluster, config: Config, kubeconfig: Kubeconfig, namespace: str, approver: Approver
    ) -> None:
        self.context, self.namespace = cluster.context.name, namespace or cluster.context.namespace
        self._cluster, self._config, self._kubeconfig = cluster, config, kubeconfig
        self._gate = Gate(cluster, config, approver)
        self._conversation: Conversation | None = None

    def _scope(self, namespace: str) -> str:
        """Empty for all."""
        first, *others = parse_namespaces(namespace or self.namespace)
        if others:
            raise KorvidError(f"give one namespace, or {ALL!r}")
        return "" if first == ALL else first

    async def ref(self, kind: str, name: str, *, namespace: str = "") -> Ref:
        resource = await self._cluster.discovery.resolve(kind)
        return Ref(resource, self._scope(namespace) if resource.namespaced else "", name)

    async def get(self, kind: str, name: str, *, namespace: str = "") -> Manifest:
        return await self._cluster.get(await self.ref(kind, name, namespace=namespace))

    async def list(
        self, kind: str, *, namespace: str = "", labels: str = "", fields: str = ""
    ) -> builtins.list[Manifest]:
        resource = await self._cluster.discovery.resolve(kind)
        return await self._cluster.objects(resource, self._scope(namespace), labels=labels, fields=fields)

    @contextlib.asynccontextmanager
    async def watch(
        self, kind: str, name: str = "", *, namespace: str = "", labels: str = "", fields: str = ""
    ) -> AsyncIterator[AsyncIterator[Event]]:
        """What is there, then each change. It reconnects by itself, and raises what retrying cannot mend."""
        fields = ",".join(filter(None, [fields, name and f"metadata.name={escape_field(name)}"]))
        resource, events = await self._cluster.discovery.resolve(kind), _Events()
        # Kept as JSON: as dicts, many objects would have each garbage collection hold the host's loop.
        query = Query(resource, self._scope(namespace), labels, fields, msgspec.Raw.copy)
        with self._cluster.watch(query, events.notify) as events.store:
            events.notify([*events.store.rows])
            yield events

    @contextlib.asynccontextmanager
    async def logs(
        self,
        kind: str,
        name: str,
        *,
        namespace: str = "",
        container: str = "",
        tail: int | None = None,
        previous: bool = False,
        follow: bool = True,
    ) -> AsyncIterator[AsyncIterator[LogLine]]:
        """The lines of a pod, or of the pods of a workload or a Service as they come and go."""
        ref = attrs.evolve(await self.ref(kind, name, namespace=namespace), container=container)
        # The server's clock is known to the second.
        until = None if follow or previous else self._cluster.api.now() + 1
        async with follow_logs(self._cluster, ref, tail=tail, until=until, previous=previous) as lines:
            yield lines

    async def diagnose(self, kind: str = "", name: str = "", *, namespace: str = "") -> Report:
        """What is broken and why: in the namespace, or about one object."""
        run = await in_thread(importlib.import_module, "korvid.diagnose.run")
        ref = await self.ref(kind, name, namespace=namespace) if kind or name else None
        report: Report = await run.diagnose(self._cluster, [*filter(None, [self._scope(namespace)])], ref)
        return report

    async def ask(self, question: str, listen: "Listener" = lambda event: None) -> "Answer":
        """Ask the agent. Later questions go on with the same conversation. Its changes go to the approver."""
        await in_thread(importlib.import_module, "korvid.agent.conversation")
        from korvid.agent.conversation import Conversation
        from korvid.agent.scope import open_scope

        if self._conversation is None:
            scope = open_scope(self._cluster, self._config, self._kubeconfig, (*filter(None, [self._scope("")]),))
            scope.propose = lambda change, asker: self._gate.submit(change, Origin.AGENT, asker=asker)
            self._conversation = Conversation(scope)
        return await self._conversation.ask(question, listen)

    async def change(self, plan: Callable[..., Awaitable[Change]], *arguments: Any, reason: str = "") -> Outcome:
        """Plan a change with `plan(cluster, *arguments)` and take it through the gate."""
        return await self._gate.submit(await plan(self._cluster, *arguments), Origin.HOST, reason=reason)

    async def scale(self, kind: str, name: str, replicas: int, *, namespace: str = "") -> Outcome:
        return await self.change(plans.scale, await self.ref(kind, name, namespace=namespace), replicas)

    async def restart(self, kind: str, name: str, *, namespace: str = "") -> Outcome:
        return await self.change(plans.restart, await self.ref(kind, name, namespace=namespace))

    async def delete(self, kind: str, name: str, *, namespace: str = "") -> Outcome:
        return await self.change(plans.delete, await self.ref(kind, name, namespace=namespace))

    async def patch(self, kind: str, name: str, body: Any, *, namespace: str = "", type: str = "merge") -> Outcome:
        """`type` is merge, strategic or json."""
        return await self.change(plans.patch, await self.ref(kind, name, namespace=namespace), body, type)

    async def apply(self, text: str, *, namespace: str = "") -> Outcome:
        """Server-side apply of YAML or JSON."""
        return await self.change(manifests.apply, text, self._scope(namespace))


def path_of(file: File) -> Path | None:
    return None if file is None else Path(file)


@contextlib.asynccontextmanager
async def open_cluster(
    context: str = "",
    *,
    namespace: str = "",
    kubeconfig: File = None,
    config: File = None,
    as_user: str = "",
    readonly: bool = False,
    approver: Approver = decline,
    demo: bool = False,
) -> AsyncIterator[Client]:
    """A context of the kubeconfig, by default the current one, for the length of a block.

    `approver` is awaited with each change's Proposal, and only True lets it through.
    """
    options = Options(
        kubeconfig=path_of(kubeconfig), config=path_of(config), as_user=as_user, readonly=readonly, demo=demo
    )
    settings = await in_thread(options.load_config)
    async with (
        options.open_kubeconfig() as contexts,
        running(Cluster(options.impersonate(contexts.context(context)), linger=0)) as cluster,
    ):
        yield Client(cluster, settings, contexts, namespace, approver)

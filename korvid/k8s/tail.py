"""Following the logs of whichever pods a selection holds, as they come and go."""

import contextlib
import itertools
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from functools import partial

import attrs
import msgspec
import trio

from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster, escape_field
from korvid.k8s.errors import Forbidden, NotFound
from korvid.k8s.follower import Follower, Outlet, Run, Window
from korvid.k8s.logs import LogLine, stamp_of
from korvid.k8s.pods import containers_of, pod_selector
from korvid.k8s.resources import CRON_JOBS, JOBS, NAMESPACES, NODES, PODS, Ref
from korvid.k8s.rows import Key, Narrow, Row
from korvid.k8s.store import Freshness, Query, Store
from korvid.nursery.supervise import Signal, plain_errors

MAX_PODS = 200
_OWN_WATCHES = 3  # more pods than this, named in one namespace, share a watch of the namespace
_REMEMBERED = 1000  # pods that have left, so that one which returns is not replayed
_LEAST_TAIL = 100


class _Named(Narrow):
    name: str = ""
    restart_policy: str = ""


class _Spec(Narrow):
    containers: tuple[_Named, ...] = ()
    init_containers: tuple[_Named, ...] = ()
    ephemeral_containers: tuple[_Named, ...] = ()


class _State(Narrow):
    reason: str = ""
    exit_code: int = 0
    started_at: str | None = None
    finished_at: str | None = None
    container_id: str = msgspec.field(default="", name="containerID")


class _ContainerStatus(Narrow):
    name: str = ""
    ready: bool = False
    restart_count: int = 0
    container_id: str = msgspec.field(default="", name="containerID")
    state: dict[str, _State | None] | None = None
    last_state: dict[str, _State | None] | None = None


class _Status(Narrow):
    phase: str = ""
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    ephemeral_container_statuses: tuple[_ContainerStatus, ...] = ()


class _PodRuns(Narrow):
    spec: _Spec = _Spec()
    status: _Status = _Status()


@attrs.frozen
class Pods:
    """The pods that selectors pick, now or later."""

    namespace: str = ""  # all of them
    labels: str = ""
    fields: str = ""
    container: str = ""  # all of them


Target = Ref | Pods


@attrs.frozen
class _Selection:
    query: Query
    container: str = ""
    name: str = ""  # of the one pod that is wanted
    cron_job: str = ""  # whose jobs' pods are wanted

    @property
    def jobs(self) -> Query:
        return Query(JOBS, self.query.namespace)

    def holds(self, row: Row, stores: dict[Query, Store]) -> bool:
        if not self.cron_job:
            return self.name in ("", row.name)
        job = stores[self.jobs].rows.get((row.namespace, row.labels["job-name"]))
        return job is not None and any((each.kind, each.name) == ("CronJob", self.cron_job) for each in job.owners)


class _Pod:
    def __init__(self, ref: Ref) -> None:
        self.ref = ref
        self.followers: dict[str, Follower] = {}
        self.running: set[str] = set()
        self.present = True
        self.finished = False


class Tail:
    """`run` hands lines to `deliver`, in order for each container. Cancelled and run again, it goes on where it was."""

    def __init__(
        self,
        cluster: Cluster,
        targets: Sequence[Target],
        window: Window,
        deliver: Callable[[list[LogLine]], Awaitable[object]],
        changed: Callable[[], object] = lambda: None,
        *,
        max_pods: int = MAX_PODS,
        max_lines: float = math.inf,
    ) -> None:
        """The containers' tails are shortened so that together they come to about `max_lines`."""
        self.window = window
        self.left_out: dict[Key, None] = {}  # the pods past `max_pods`
        self._cluster, self._targets, self._max_pods, self._max_lines = cluster, targets, max_pods, max_lines
        self._outlet = Outlet(deliver, changed, itertools.count())
        self._selections: list[_Selection] = []
        self._stores: dict[Query, Store] = {}
        self._stale: set[Query] = set()
        self._pods: dict[Key, _Pod] = {}
        self._dirty: set[Key] = set()
        self._wake = Signal()
        self._started = False

    @property
    def pods(self) -> list[Ref]:
        return [pod.ref for pod in self._pods.values() if pod.present]

    @property
    def followers(self) -> list[Follower]:
        return [follower for pod in self._pods.values() if pod.present for follower in pod.followers.values()]

    @property
    def loaded(self) -> bool:
        """What was written before the start has been delivered, but for the containers that have a `problem`."""
        return self._started and all(follower.loaded for follower in self.followers)

    @property
    def watch_problem(self) -> Exception | None:
        """Why pods and restarts cannot be seen now. The streams may then be dead too."""
        failing = (Freshness.STALE, Freshness.FAILED)
        return next((store.error for store in self._stores.values() if store.freshness in failing), None)

    @property
    def error(self) -> Exception | None:
        """Why there is nothing to show at all."""
        if not self._pods and self._stores and all(s.freshness is Freshness.FAILED for s in self._stores.values()):
            return self.watch_problem
        if not self._started or any(f.cursor.newest for pod in self._pods.values() for f in pod.followers.values()):
            return None
        first, followers = self._selections[0], self.followers
        if not self._pods and not self.watch_problem and all(each.name for each in self._selections):
            return NotFound(f"there is no pod {first.name} in namespace {first.query.namespace}", 404, {})
        if self.pods and not followers:
            return KorvidError(f"{self.pods[0]} has no container {first.container!r}")
        if self.window.previous and followers and not any(each.state.has_previous for each in followers):
            return KorvidError("there is no previous run: nothing here has restarted")
        problems = [each.problem for each in followers if not each.idle]
        return problems[0] if problems and all(isinstance(each, Forbidden) for each in problems) else None

    async def run(self) -> None:
        self._selections = self._selections or [await self._select(target) for target in self._targets]
        self._stores, self._stale = {}, set()
        with contextlib.ExitStack() as watches, plain_errors():
            queries = [each.query for each in self._selections] + [s.jobs for s in self._selections if s.cron_job]
            for query in dict.fromkeys(queries):
                self._stores[query] = watches.enter_context(self._cluster.watch(query, partial(self._notified, query)))
            while not any(store.complete for store in self._stores.values()) or not all(
                store.complete or store.error for store in self._stores.values()
            ):
                self._outlet.changed()
                await self._wake.wait()
            self._dirty.update(self._pods, *(store.rows for store in self._stores.values()))
            for pod in self._pods.values():
                pod.running = set()
            async with trio.open_nursery() as nursery:
                while True:
                    await self._sync(nursery)
                    self._started = True
                    self._outlet.changed()
                    await self._wake.wait()

    async def _select(self, target: Target) -> _Selection:
        query = partial(Query, PODS, detail=_PodRuns)
        if isinstance(target, Pods):
            return _Selection(query(target.namespace, target.labels, target.fields), target.container)
        resource, namespace, container = target.resource, target.namespace, target.container
        if resource == PODS:
            few = sum(each.namespace == namespace for each in self._targets) <= _OWN_WATCHES
            fields = f"metadata.name={escape_field(target.name)}" if few else ""
            return _Selection(query(namespace, fields=fields), container, name=target.name)
        if resource == NODES:
            return _Selection(query(fields=f"spec.nodeName={escape_field(target.name)}"), container)
        if resource == NAMESPACES:
            return _Selection(query(target.name), container)
        manifest = await self._cluster.get(attrs.evolve(target, uid=""))
        if resource == CRON_JOBS:
            return _Selection(query(namespace, "job-name"), container, cron_job=target.name)
        if not (selector := pod_selector(manifest)):
            raise KorvidError(f"{target} selects no pods, so it has no logs")
        return _Selection(query(namespace, str(selector)), container)

    def _notified(self, query: Query, keys: list[Key]) -> None:
        # A silent log stream cannot tell that its route has died. The watch can, so its return reopens them all.
        if self._stores[query].freshness is Freshness.STALE:
            self._stale.add(query)
        elif query in self._stale:
            self._stale.remove(query)
            for follower in self.followers:
                follower.reopen()
        self._dirty.update(keys)
        if query.resource == JOBS and keys:  # a job may be heard of after its pods
            self._dirty.update(*(store.rows for store in self._stores.values()))
        self._wake.fire()

    def _wanted(self, key: Key) -> tuple[Row | None, set[str]]:
        """A pod's row if it is selected, and which containers: an empty name stands for all."""
        found, containers = None, set()
        for selection in self._selections:
            if (row := self._stores[selection.query].rows.get(key)) and selection.holds(row, self._stores):
                found = row
                containers.add(selection.container)
        return found, containers

    async def _sync(self, nursery: trio.Nursery) -> None:
        dirty, self._dirty = self._dirty, set()
        wanted: list[tuple[Row, set[str]]] = []
        if not dirty.isdisjoint(self._pods):  # one may have made room
            dirty.update(itertools.islice(self.left_out, self._max_pods))
        for place, key in enumerate(dirty):
            if place % 200 == 199:
                await trio.lowlevel.checkpoint()
            row, containers = self._wanted(key)
            if (pod := self._pods.get(key)) and pod.present and (row is None or row.uid != pod.ref.uid):
                await self._part(pod)
            if row:
                wanted.append((row, containers))
            else:
                self.left_out.pop(key, None)
        # Where there is no room for all: those that run, then the newest.
        wanted.sort(key=lambda pair: (_has_finished(pair[0]), -pair[0].created, pair[0].name))
        if not self._started and self.window.tail:
            count = sum(len(row.detail.spec.containers) for row, _ in wanted[: self._max_pods])
            share = max(self._max_lines / max(count, 1), _LEAST_TAIL)
            self.window = attrs.evolve(self.window, tail=int(min(self.window.tail, share)))
        present = [pod for pod in self._pods.values() if pod.present]
        total, unfinished = len(present), sum(not pod.finished for pod in present)
        for row, containers in wanted:
            if not ((pod := self._pods.get(row.key)) and pod.present):
                if self._started and not self.window.follows:
                    continue
                # A finished pod holds no stream, so it keeps no running one out.
                if (total if _has_finished(row) else unfinished) >= self._max_pods:
                    self.left_out[row.key] = None
                    continue
                total, unfinished = total + 1, unfinished + (not _has_finished(row))
                pod = await self._join(row)
            self._update(nursery, pod, row, containers)
            await trio.lowlevel.checkpoint()

    async def _join(self, row: Row) -> _Pod:
        ref = Ref(PODS, row.namespace, row.name, row.uid)
        pod = self._pods.get(row.key) or _Pod(ref)
        if self._started:
            returned = pod.followers and pod.ref.uid == row.uid
            await self._outlet.note(ref, stamp_of(self._cluster.api.now() if returned else row.created), "joined")
        pod.ref, pod.present = ref, True
        self._pods[row.key] = pod
        self.left_out.pop(row.key, None)
        return pod

    async def _part(self, pod: _Pod) -> None:
        stamps = [stamp_of(self._cluster.api.now()), *(each.cursor.newest for each in pod.followers.values())]
        await self._outlet.note(pod.ref, max(stamps), "left")
        pod.present = False
        for name, follower in pod.followers.items():
            follower.leave()
            if name not in pod.running:  # it left while the tail was not running
                await follower.run()
        for key in [key for key, each in self._pods.items() if not each.present][:-_REMEMBERED]:
            del self._pods[key]

    def _update(self, nursery: trio.Nursery, pod: _Pod, row: Row, containers: set[str]) -> None:
        pod.finished = _has_finished(row)
        for container in containers_of(msgspec.to_builtins(row.detail)):
            if containers.isdisjoint(("", container.name)):
                continue
            source, state = attrs.evolve(pod.ref, container=container.name), Run(container)
            if follower := pod.followers.get(container.name):
                follower.update(source, state)
            else:
                api = self._cluster.api
                pod.followers[container.name] = Follower(api, self._outlet, source, state, self.window, self._started)
            if container.name not in pod.running:
                pod.running.add(container.name)
                nursery.start_soon(self._follow, pod, container.name)

    async def _follow(self, pod: _Pod, container: str) -> None:
        while True:
            await pod.followers[container].run()
            if not pod.present or pod.followers[container].source.uid != pod.ref.uid:
                pod.running.discard(container)
                return


def _has_finished(row: Row) -> bool:
    return row.detail.status.phase in ("Succeeded", "Failed")


@contextlib.asynccontextmanager
async def follow_logs(
    cluster: Cluster,
    *targets: Target,
    tail: int | None = None,
    since: float | None = None,
    until: float | None = None,
    previous: bool = False,
    max_pods: int = MAX_PODS,
) -> AsyncIterator[AsyncIterator[LogLine]]:
    """The lines of pods, workloads, Services or selectors: `async for line in lines`.

    Each container's lines come in order and once, and a slow reader loses none. Joins, restarts, gaps and the pods past
    `max_pods` come as lines with `note` set. The iteration ends by itself only with `previous` or `until`.
    """
    send, receive = trio.open_memory_channel[list[LogLine]](0)
    changed = Signal()
    following = Tail(cluster, targets, Window(tail, since, until, previous), send.send, changed.fire, max_pods=max_pods)

    async def produce() -> None:
        told: set[tuple[Ref, str]] = set()
        with plain_errors():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(following.run)
                while not nursery.cancel_scope.cancel_called:
                    await changed.wait()
                    if error := following.error:
                        raise error
                    troubles, done = _troubles(following), following.loaded and not following.window.follows
                    for source, text in troubles - told:
                        await send.send([LogLine(stamp_of(cluster.api.now()), -1, source, text.encode(), note=True)])
                    told = troubles
                    if done:
                        nursery.cancel_scope.cancel()
        send.close()

    async def lines() -> AsyncGenerator[LogLine, None]:
        async for batch in receive:
            for line in batch:
                yield line

    with plain_errors():
        async with trio.open_nursery() as outer, contextlib.aclosing(lines()) as iterator:
            outer.start_soon(produce)
            yield iterator
            outer.cancel_scope.cancel()


def _troubles(tail: Tail) -> set[tuple[Ref, str]]:
    unread = {(each.source, f"cannot be read now: {each.problem}") for each in tail.followers if each.problem}
    return unread | {(Ref(PODS, *key), "left out: there are too many pods") for key in tail.left_out}

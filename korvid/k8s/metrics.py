"""What pods and nodes use now, from the metrics API."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import trio

from korvid.errors import KorvidError, explain
from korvid.k8s.cluster import WATCH_LINGER, Cluster
from korvid.k8s.details import Amounts
from korvid.k8s.errors import ClusterError, Forbidden, NotFound, UnknownKind, missing_permission
from korvid.k8s.resources import Resource
from korvid.k8s.rows import Key, Narrow
from korvid.k8s.units import quantity
from korvid.nursery.supervise import Shared

GROUP = "metrics.k8s.io"
POLL_SECONDS = 15  # as often as metrics-server measures
_OFF_SECONDS = 600
_SILENT_SECONDS = 60
_ABSENT, _SILENT = "no metrics-server", "metrics-server does not answer"
Scope = tuple[Resource, str]  # pods or nodes, and a namespace


class NoMetrics(ClusterError):
    """The API is absent or forbidden, so asking again soon is pointless."""


class Load(NamedTuple):
    cpu: float = 0  # cores
    memory: float = 0  # bytes

    @classmethod
    def of(cls, amounts: Amounts) -> "Load":
        return cls(quantity(amounts.cpu) or 0, quantity(amounts.memory) or 0)

    def plus(self, other: "Load", times: int = 1) -> "Load":
        return Load(self.cpu + other.cpu * times, self.memory + other.memory * times)


class _Name(Narrow):
    namespace: str = ""
    name: str = ""


class ContainerSample(Narrow):
    name: str = ""
    usage: Amounts = Amounts()


class Sample(Narrow):
    """Of a node or a pod. Its quantities are parsed only when they are looked at."""

    metadata: _Name = _Name()
    timestamp: str | None = None
    usage: Amounts | None = None
    containers: tuple[ContainerSample, ...] | None = None

    @property
    def load(self) -> Load:
        total = Load.of(self.usage) if self.usage else Load()
        for container in self.containers or ():
            total = total.plus(Load.of(container.usage))
        return total


async def read_usage(cluster: Cluster, resource: Resource, namespace: str = "") -> dict[Key, Sample]:
    """The latest samples of `PODS` or `NODES`."""
    samples: dict[Key, Sample] = {}

    def take(items: list[Sample]) -> None:
        samples.update({(item.metadata.namespace, item.metadata.name): item for item in items})

    name = f"{resource.plural}.{GROUP}"
    try:
        await cluster.scan(await cluster.discovery.resolve(name), take, Sample, namespace)
    except (UnknownKind, NotFound):
        silent = any(version.startswith(f"{GROUP}/") for version in cluster.discovery.unavailable)
        raise NoMetrics(_SILENT if silent else _ABSENT) from None
    except Forbidden:
        raise NoMetrics(missing_permission("list", name, namespace)) from None
    return samples


class Poll:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.samples: dict[Key, Sample] = {}
        self.problem = ""  # why there are no samples; old ones are never kept in their place
        self.settled = False
        self.subscribers: list[Callable[[], object]] = []

    def publish(self, samples: dict[Key, Sample], problem: str = "") -> None:
        self.samples, self.problem, self.settled = samples, problem, True
        for subscriber in list(self.subscribers):
            subscriber()


class Metrics:
    """One context's polls, each shared by all who look at the same scope."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._off: dict[Scope | None, tuple[str, float]] = {}  # why, and until when; None stands for every scope
        self._polls: Shared[Scope, Poll] = Shared(
            cluster.tasks, Poll, self._run, lambda poll, error: poll.publish({}, explain(error)), WATCH_LINGER
        )

    @contextlib.contextmanager
    def follow(self, resource: Resource, namespace: str, subscriber: Callable[[], object]) -> Iterator[Poll]:
        with self._polls.lease((resource, namespace)) as poll:
            poll.subscribers.append(subscriber)
            try:
                yield poll
            finally:
                poll.subscribers.remove(subscriber)

    async def _run(self, poll: Poll) -> None:
        while True:
            for reason, until in [self._off[key] for key in (None, poll.scope) if key in self._off]:
                if until > trio.current_time():
                    poll.publish({}, reason)
                    await trio.sleep_until(until)
            try:
                poll.publish(await read_usage(self._cluster, *poll.scope))
            except NoMetrics as error:
                until = trio.current_time() + (_SILENT_SECONDS if str(error) == _SILENT else _OFF_SECONDS)
                self._off[None if str(error) == _ABSENT else poll.scope] = str(error), until
                continue
            except KorvidError as error:
                poll.publish({}, str(error))
            await trio.sleep(POLL_SECONDS + len(poll.samples) / 1000)

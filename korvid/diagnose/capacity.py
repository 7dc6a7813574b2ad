"""What pods ask for, what they use, and what namespaces allow."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import attrs
import trio

from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster
from korvid.k8s.details import PodDetail, PodSpec
from korvid.k8s.metrics import Load, Sample, read_usage
from korvid.k8s.resources import PODS, Resource
from korvid.k8s.rows import Key, Narrow, Owner, Row
from korvid.k8s.store import Query
from korvid.k8s.units import quantity, timestamp
from korvid.text.tables import tabulate

QUOTAS = Resource("", "v1", "resourcequotas", "ResourceQuota")
LIMIT_RANGES = Resource("", "v1", "limitranges", "LimitRange")
CPU, MEMORY = 0, 1  # places in a Load
NEAR_LIMIT = 0.9
_IDLE = 0.2
_WORTH_SAYING = Load(0.25, 256 * 2**20)  # requested and unused, over a whole workload
_WARM_UP_SECONDS = 300
_STEP = 200


def amount(value: float, which: int) -> str:
    """`250m`, `64Mi`, `12.5Gi`."""
    if which == CPU:
        return f"{value * 1000:.0f}m"
    return f"{value / 2**20:.0f}Mi" if value < 10 * 2**30 else f"{round(value / 2**30, 1):g}Gi"


@attrs.frozen(cache_hash=True)
class Demand:
    requests: Load  # as the scheduler counts them
    limits: Load  # counted in the same way
    ceiling: Load  # what the running pod cannot pass; 0 where a container has no limit


@functools.lru_cache(maxsize=4096)
def demand_of(spec: PodSpec) -> Demand:
    overhead = Load.of(spec.overhead)
    requests, limits = _effective(spec, "requests"), _effective(spec, "limits")
    running = [*spec.containers, *(each for each in spec.init_containers if each.restart_policy == "Always")]
    own = [Load.of(each.resources.limits) for each in running]
    whole = Load.of(spec.resources.limits)
    return Demand(
        requests.plus(overhead),
        Load(*(limit and limit + extra for limit, extra in zip(limits, overhead, strict=True))),
        Load(*(whole[n] or (sum(c[n] for c in own) if all(c[n] for c in own) else 0) for n in (CPU, MEMORY))),
    )


def _effective(spec: PodSpec, field: str) -> Load:
    """The most that the pod needs at any moment: an init container runs beside the sidecars started before it."""
    running = peak = Load()
    for container in spec.init_containers:
        together = running.plus(Load.of(getattr(container.resources, field)))
        peak = Load(*map(max, peak, together))
        if container.restart_policy == "Always":
            running = together
    for container in spec.containers:
        running = running.plus(Load.of(getattr(container.resources, field)))
    whole = Load.of(getattr(spec.resources, field))
    return Load(*(whole[n] or max(peak[n], running[n]) for n in (CPU, MEMORY)))


def holds_resources(pod: Row) -> bool:
    return pod.detail.status.phase not in ("Succeeded", "Failed")


@attrs.define
class Workload:
    """The unfinished pods of one controller."""

    namespace: str
    owner: Owner
    pods: int = 0
    requests: Load = attrs.Factory(Load)
    measured: int = 0
    usage: Load = attrs.Factory(Load)
    measured_requests: Load = attrs.Factory(Load)  # of the pods that `usage` covers
    _busiest: Load = attrs.Factory(Load)  # the highest share of its request that any pod uses
    _fullest: dict[int, tuple[float, str, float]] = attrs.Factory(dict)  # share of a limit, whose, and the limit
    _warming_up: bool = False

    @property
    def name(self) -> str:
        return f"{self.owner.kind.lower()}/{self.owner.name}"

    def add(self, pod: Row, sample: Sample | None) -> None:
        spec: PodSpec = pod.detail.spec
        requests = demand_of(spec).requests
        self.pods += 1
        self.requests = self.requests.plus(requests)
        if sample is None:
            return
        load = sample.load
        self.measured += 1
        self.usage, self.measured_requests = self.usage.plus(load), self.measured_requests.plus(requests)
        self._busiest = Load(*(max(self._busiest[n], requests[n] and load[n] / requests[n]) for n in (CPU, MEMORY)))
        self._warming_up |= timestamp(sample.timestamp) - pod.created < _WARM_UP_SECONDS
        # A limit binds its own container, however much room the others have.
        limits = _limits_by_container(spec)
        loads = [(each.name, Load.of(each.usage)) for each in sample.containers or () if each.name in limits]
        for name, used in [*loads, ("", load)]:
            for n, limit in enumerate(limits[name]):
                if limit and (share := used[n] / limit) >= self._fullest.get(n, (NEAR_LIMIT,))[0]:
                    self._fullest[n] = share, f"{name} of {pod.name}" if name else pod.name, limit

    @property
    def near_limit(self) -> list[str]:
        return [
            f"{Load._fields[n]} at {share:.0%} of its {amount(limit, n)} limit in {whose}"
            for n, (share, whose, limit) in sorted(self._fullest.items(), reverse=True)
        ]

    @property
    def over_provisioned(self) -> list[str]:
        return [
            f"uses {amount(self.usage[n], n)} of {amount(asked, n)} {Load._fields[n]} requested"
            for n, asked in enumerate(self.measured_requests)
            if not self._warming_up and self._busiest[n] < _IDLE and asked - self.usage[n] >= _WORTH_SAYING[n]
        ]

    @property
    def flag(self) -> str:
        return "near limit" if self._fullest else "over-provisioned" if self.over_provisioned else ""

    @property
    def notes(self) -> str:
        partly = [f"{self.measured} of {self.pods} pods measured"] if 0 < self.measured < self.pods else []
        return "; ".join([*self.near_limit, *self.over_provisioned, *partly])

    @property
    def rank(self) -> tuple[float, ...]:
        """Those near a limit first, then the over-provisioned, then the busiest."""
        fullest = max((share for share, _, _ in self._fullest.values()), default=0)
        unused = self.measured_requests.cpu - self.usage.cpu if self.over_provisioned else 0
        return -fullest, not self.over_provisioned, -unused, -self.usage.cpu, -self.requests.cpu


@functools.lru_cache(maxsize=4096)
def _limits_by_container(spec: PodSpec) -> dict[str, Load]:
    """The pod's own limit is under the empty name."""
    own = {each.name: Load.of(each.resources.limits) for each in (*spec.init_containers, *spec.containers)}
    return own | {"": Load.of(spec.resources.limits)}


def _controller(pod: Row) -> Owner:
    owner = next((each for each in pod.owners if each.controller and each.kind != "Node"), None)
    if owner is None:
        return Owner("v1", "Pod", pod.name, pod.uid)
    # A Deployment names its ReplicaSets by this label, which spares reading them.
    suffix = f"-{pod.labels.get('pod-template-hash')}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return Owner("apps/v1", "Deployment", owner.name.removesuffix(suffix))
    return owner


async def workloads_of(pods: Iterable[Row], samples: Mapping[Key, Sample]) -> list[Workload]:
    """From rows with a `PodDetail`. It lets other tasks run as it goes."""
    found: dict[tuple[str, str, str], Workload] = {}
    for count, pod in enumerate(list(pods)):
        if holds_resources(pod):
            owner = _controller(pod)
            if (key := (pod.namespace, owner.kind, owner.name)) not in found:
                found[key] = Workload(pod.namespace, owner)
            found[key].add(pod, samples.get(pod.key))
        if not count % _STEP:
            await trio.lowlevel.checkpoint()
    return list(found.values())


async def top_pods(cluster: Cluster, namespace: str = "", *, by: str = "cpu", most: int = 20) -> str:
    """The pods that use the most `cpu` or `memory`, as plain text. Without usage, those that request the most."""
    if by not in Load._fields:
        raise KorvidError(f"pods are ranked by cpu or memory, not {by!r}")
    pods, samples, gap = await _gather(cluster, namespace)
    which = Load._fields.index(by)
    loads = {key: sample.load for key, sample in samples.items()}
    pods.sort(key=lambda pod: (-loads.get(pod.key, Load())[which], -demand_of(pod.detail.spec).requests[which]))
    table = [["POD", "CPU use/request/limit", "MEMORY use/request/limit"]]
    for pod in pods[:most]:
        demand = demand_of(pod.detail.spec)
        table.append([f"{pod.namespace}/{pod.name}", *_figures(loads.get(pod.key), demand.requests, demand.ceiling)])
    return "\n".join([*gap, f"{len(table) - 1} of {len(pods)} pods, by {by}", *tabulate(table)])


async def analyze_usage(cluster: Cluster, namespace: str = "", *, most: int = 20) -> str:
    """Workloads near a limit, then over-provisioned ones, then the busiest, as plain text."""
    pods, samples, gap = await _gather(cluster, namespace)
    workloads = sorted(await workloads_of(pods, samples), key=lambda each: each.rank)
    table = [["NAMESPACE", "WORKLOAD", "PODS", "CPU use/request", "MEMORY use/request", "NOTE"]]
    for each in workloads[:most]:
        figures = _figures(each.usage if each.measured else None, each.requests)
        table.append([each.namespace, each.name, str(each.pods), *figures, f"{each.flag}: {each.notes}".strip(": ")])
    flagged = f"; {sum(bool(each.flag) for each in workloads)} flagged, from one sample" if samples else ""
    return "\n".join([*gap, f"{len(table) - 1} of {len(workloads)} workloads{flagged}", *tabulate(table)])


async def _gather(cluster: Cluster, namespace: str) -> tuple[list[Row], dict[Key, Sample], list[str]]:
    store = await cluster.snapshot(Query(PODS, namespace, detail=PodDetail))
    pods = list(filter(holds_resources, store.rows.values()))
    try:
        return pods, await read_usage(cluster, PODS, namespace), []
    except KorvidError as error:
        return pods, {}, [f"usage is unknown: {error}"]


def _figures(usage: Load | None, *bounds: Load) -> list[str]:
    return [
        "/".join([amount(usage[n], n) if usage else "?", *(amount(b[n], n) if b[n] else "none" for b in bounds)])
        for n in (CPU, MEMORY)
    ]


class _QuotaStatus(Narrow):
    hard: dict[str, str] | None = None
    used: dict[str, str] | None = None


class QuotaDetail(Narrow):
    status: _QuotaStatus = _QuotaStatus()


class _RangeSpec(Narrow):
    limits: list[dict[str, str | dict[str, str]]] | None = None


class RangeDetail(Narrow):
    spec: _RangeSpec = _RangeSpec()


@attrs.frozen
class Gauge:
    quota: str
    resource: str
    used: str
    hard: str

    @property
    def share(self) -> float | None:
        """None where the quota is zero and kept to: that forbids a thing, and is not running out of it."""
        used, hard = quantity(self.used) or 0, quantity(self.hard)
        return used / hard if hard else 1 if used else None


def gauges_of(quotas: Iterable[Row]) -> list[Gauge]:
    """From rows with a `QuotaDetail`; the fullest first."""
    gauges = [
        Gauge(quota.name, resource, (quota.detail.status.used or {}).get(resource, "0"), hard)
        for quota in quotas
        for resource, hard in (quota.detail.status.hard or {}).items()
    ]
    return sorted(gauges, key=lambda gauge: -(gauge.share or 0))


_BOUNDS = {
    "min": "min",
    "max": "max",
    "defaultRequest": "default request",
    "default": "default limit",
    "maxLimitRequestRatio": "max limit/request",
}


def ranges_of(limit_ranges: Sequence[Row]) -> list[str]:
    """From rows with a `RangeDetail`: a line for each type and resource."""
    lines = []
    for row in limit_ranges:
        for limit in row.detail.spec.limits or ():
            for resource in sorted({resource for bound in _BOUNDS for resource in limit.get(bound, ())}):
                said = [f"{word} {limit[b][resource]}" for b, word in _BOUNDS.items() if resource in limit.get(b, ())]
                lines.append(f"{limit.get('type')} {resource}: {', '.join(said)} ({row.name})")
    return lines

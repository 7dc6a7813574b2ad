"""The parts of a description that come from other objects."""

import collections
from collections.abc import Awaitable, Callable, Iterable

from korvid.diagnose.describe.kinds import quota
from korvid.diagnose.describe.outline import Grid, Outline, dig, generic
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster, Manifest, escape_field
from korvid.k8s.details import EventDetail
from korvid.k8s.pods import pod_selector
from korvid.k8s.resources import DEPLOYMENTS, NAMESPACES, NODES, PODS, REPLICA_SETS, SERVICES, WORKLOADS, Ref, Resource
from korvid.k8s.rows import Row
from korvid.k8s.units import age, quantity

_SLICES = Resource("discovery.k8s.io", "v1", "endpointslices", "EndpointSlice")
_QUOTAS = Resource("", "v1", "resourcequotas", "ResourceQuota")
_LIMIT_RANGES = Resource("", "v1", "limitranges", "LimitRange")
_AMOUNTS = [(kind, name) for name in ("cpu", "memory") for kind in ("requests", "limits")]


def events(rows: Iterable[Row], now: float) -> Grid:
    ordered: list[EventDetail] = sorted((row.detail for row in rows), key=lambda event: event.last_seen)

    def when(event: EventDetail) -> str:
        repeats = f" (x{event.times} over {age(now - event.first_seen)})" if event.times > 1 else ""
        return age(now - event.last_seen) + repeats

    cells = [[event.type, event.reason, when(event), event.message] for event in ordered]
    return Grid(["Type", "Reason", "Age", "Message"], cells, ["warn" if e.type == "Warning" else "" for e in ordered])


async def related(cluster: Cluster, ref: Ref, manifest: Manifest) -> Outline:
    """A part that cannot be read says so."""
    parts: dict[str, Callable[[Cluster, Manifest], Awaitable[object]]] = {}
    if ref.resource == DEPLOYMENTS:
        parts = {"ReplicaSets": _replica_sets}
    elif ref.resource in WORKLOADS:
        parts = {"Pods Status": _pod_phases}
    elif ref.resource == SERVICES:
        parts = {"Endpoints": _endpoints}
    elif ref.resource == NODES:
        parts = {"Non-terminated Pods": _node_pods}
    elif ref.resource == NAMESPACES:
        parts = {"Resource Quotas": _quotas, "Limit Ranges": _limit_ranges}
    elif ref.resource.name == "persistentvolumeclaims":
        parts = {"Used By": _claim_users}
    outline: Outline = {}
    for name, read in parts.items():
        try:
            outline[name] = await read(cluster, manifest)
        except KorvidError as error:
            outline[name] = f"not read: {error}"
    return outline


async def _selected(cluster: Cluster, resource: Resource, owner: Manifest) -> list[Manifest]:
    metadata = owner["metadata"]
    found = await cluster.objects(resource, metadata["namespace"], labels=str(pod_selector(owner)))
    return [each for each in found if metadata["uid"] in [o["uid"] for o in dig(each, "metadata.ownerReferences", [])]]


async def _replica_sets(cluster: Cluster, deployment: Manifest) -> Grid:
    rows = [
        [
            dig(each, "metadata.annotations", {}).get("deployment.kubernetes.io/revision", "0"),
            each["metadata"]["name"],
            f"{dig(each, 'status.readyReplicas', 0)}/{dig(each, 'spec.replicas', 0)}",
            ",".join(container["image"] for container in dig(each, "spec.template.spec.containers", [])),
        ]
        for each in await _selected(cluster, REPLICA_SETS, deployment)
    ]
    return Grid(["Revision", "Name", "Ready", "Images"], sorted(rows, key=lambda row: row[0].zfill(9), reverse=True))


async def _pod_phases(cluster: Cluster, workload: Manifest) -> str:
    phases = collections.Counter(dig(pod, "status.phase") for pod in await _selected(cluster, PODS, workload))
    return " / ".join(f"{phases[phase]} {phase}" for phase in ("Running", "Pending", "Succeeded", "Failed"))


async def _endpoints(cluster: Cluster, service: Manifest) -> list[str]:
    metadata = service["metadata"]
    slices = await cluster.objects(
        _SLICES, metadata["namespace"], labels=f"kubernetes.io/service-name={metadata['name']}"
    )
    return [
        f"{address}:{port.get('port', '*')}" + ("" if dig(endpoint, "conditions.ready", True) else " (not ready)")
        for each in slices
        for endpoint in each.get("endpoints") or []
        for address in endpoint["addresses"]
        for port in each.get("ports") or [{}]
    ]


async def _node_pods(cluster: Cluster, node: Manifest) -> Grid:
    here = f"spec.nodeName={escape_field(node['metadata']['name'])},status.phase!=Succeeded,status.phase!=Failed"
    pods = await cluster.objects(PODS, fields=here)
    sums = [
        [
            sum(quantity(dig(c, f"resources.{kind}.{name}", "0")) or 0 for c in pod["spec"]["containers"])
            for kind, name in _AMOUNTS
        ]
        for pod in pods
    ]

    def cells(amounts: Iterable[float]) -> list[str]:
        shown = []
        for amount, (_, name) in zip(amounts, _AMOUNTS, strict=False):
            room = quantity(dig(node, f"status.allocatable.{name}", ""))
            share = f" ({int(amount / room * 100)}%)" if room else ""
            shown.append((f"{amount * 1000:.0f}m" if name == "cpu" else f"{amount / 2**20:.0f}Mi") + share)
        return shown

    rows = [[p["metadata"]["namespace"], p["metadata"]["name"], *cells(s)] for p, s in zip(pods, sums, strict=True)]
    total = [["", "in all", *cells(map(sum, zip(*sums, strict=True)))]] if rows else []
    return Grid(["Namespace", "Name", "CPU Requests", "CPU Limits", "Memory Requests", "Memory Limits"], rows + total)


async def _quotas(cluster: Cluster, namespace: Manifest) -> Outline:
    return {
        each["metadata"]["name"]: quota(each) for each in await cluster.objects(_QUOTAS, namespace["metadata"]["name"])
    }


async def _limit_ranges(cluster: Cluster, namespace: Manifest) -> Outline:
    ranges = await cluster.objects(_LIMIT_RANGES, namespace["metadata"]["name"])
    return {each["metadata"]["name"]: generic(each["spec"].get("limits") or []) for each in ranges}


async def _claim_users(cluster: Cluster, claim: Manifest) -> list[str]:
    metadata = claim["metadata"]
    return [
        pod["metadata"]["name"]
        for pod in await cluster.objects(PODS, metadata["namespace"])
        if metadata["name"]
        in [dig(volume, "persistentVolumeClaim.claimName") for volume in dig(pod, "spec.volumes", [])]
    ]

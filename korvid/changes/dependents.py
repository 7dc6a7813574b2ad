"""What else goes when an object is deleted."""

from collections.abc import Sequence

import trio

from korvid.changes.change import counted
from korvid.errors import KorvidError
from korvid.k8s import resources as kinds
from korvid.k8s.api import JSON
from korvid.k8s.cluster import Cluster, escape_field
from korvid.k8s.nested import dig
from korvid.k8s.pods import pod_selector
from korvid.k8s.resources import Ref, Resource

_CLAIMS = Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
_VOLUMES = Resource("", "v1", "persistentvolumes", "PersistentVolume", namespaced=False)
_IN_A_NAMESPACE = (kinds.PODS, kinds.DEPLOYMENTS, kinds.STATEFUL_SETS, kinds.SERVICES, kinds.SECRETS, _CLAIMS)
_METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;v=v1;g=meta.k8s.io,{JSON}"
_MOST_COUNTED = 10
_PAGE = 500
_SECONDS = 3
_GOES_TOO = {
    "namespaces": "everything in it is deleted",
    "nodes": "the pods on it are deleted, with no drain",
    "persistentvolumeclaims": "its volume and the data on it may be deleted",
    "persistentvolumes": "the data on it may be deleted",
    "customresourcedefinitions.apiextensions.k8s.io": "every object of its kind is deleted, in all namespaces",
}
_OWNED = {
    "deployments.apps": "its ReplicaSets and pods",
    "cronjobs.batch": "its jobs and their pods",
    **{kind.name: "its pods" for kind in kinds.WORKLOADS if kind != kinds.DEPLOYMENTS},
}


async def dependents(cluster: Cluster, refs: Sequence[Ref], *, orphan: bool) -> tuple[str, ...]:
    notes: dict[Ref, str] = {}

    async def count(ref: Ref) -> None:
        try:
            amount = await _amount(cluster, ref)
        except KorvidError as error:
            amount = f"not counted: {error}"
        notes[ref] += f" ({amount})" if amount else ""

    with trio.move_on_after(_SECONDS):
        async with trio.open_nursery() as nursery:
            for ref in refs:
                if owned := _OWNED.get(ref.resource.name):
                    notes[ref] = f"{owned} {'are left running' if orphan else 'are deleted too'}"
                elif ref.resource.name in _GOES_TOO:
                    notes[ref] = _GOES_TOO[ref.resource.name]
                elif "." in ref.resource.group and not ref.resource.group.endswith(".k8s.io"):
                    notes[ref] = f"whatever it owns is {'left' if orphan else 'deleted too'}"
                if ref in notes and len(refs) <= _MOST_COUNTED:
                    nursery.start_soon(count, ref)
    if 1 < len(refs) <= _MOST_COUNTED:
        return tuple(f"{ref}: {note}" for ref, note in notes.items())
    return tuple(dict.fromkeys(notes.values()))


async def _amount(cluster: Cluster, ref: Ref) -> str:
    async def count(resource: Resource, namespace: str = "", **selectors: str) -> str:
        page = await cluster.api.get(
            resource.list_path(namespace), {"limit": _PAGE, **selectors}, accept=_METADATA_ONLY
        )
        remaining = page["metadata"].get("remainingItemCount") or 0
        over = "over " if page["metadata"].get("continue") and not remaining else ""
        return over + counted(len(page.get("items") or []) + remaining, resource.kind)

    if ref.resource == kinds.NAMESPACES:
        amounts = [await count(resource, ref.name) for resource in _IN_A_NAMESPACE]
        return ", ".join(amount for amount in amounts if not amount.startswith("0 "))
    if ref.resource == kinds.NODES:
        return await count(kinds.PODS, fieldSelector=f"spec.nodeName={escape_field(ref.name)}")
    live = await cluster.get(ref)
    if ref.resource in kinds.WORKLOADS and (selector := pod_selector(live)):
        return await count(kinds.PODS, ref.namespace, labelSelector=str(selector))
    if ref.resource.kind == "CustomResourceDefinition":
        return await count(await cluster.discovery.resolve(ref.name))
    if ref.resource == _CLAIMS and (volume := dig(live, "spec", "volumeName")):
        live = await cluster.get(Ref(_VOLUMES, "", volume))
    policy = dig(live, "spec", "persistentVolumeReclaimPolicy")
    return f"reclaim policy {policy}" if policy else ""

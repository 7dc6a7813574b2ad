"""The revisions of a Deployment, StatefulSet or DaemonSet."""

import attrs

from korvid.changes.owners import controller_of
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.nested import dig
from korvid.k8s.pods import pod_selector
from korvid.k8s.resources import DAEMON_SETS, DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS, Ref, Resource
from korvid.k8s.units import timestamp

ROLLING = (DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS)
CHANGE_CAUSE = "kubernetes.io/change-cause"
_CONTROLLER_REVISIONS = Resource("apps", "v1", "controllerrevisions", "ControllerRevision")


@attrs.frozen
class Revision:
    number: int
    created: float
    cause: str
    template: Manifest
    hash: str  # a Deployment's pods have it as the label pod-template-hash


async def revisions(cluster: Cluster, ref: Ref, live: Manifest) -> list[Revision]:
    """Oldest first, so the last is the current one."""
    holder = REPLICA_SETS if ref.resource == DEPLOYMENTS else _CONTROLLER_REVISIONS
    found = []
    for each in await cluster.objects(holder, ref.namespace, labels=str(pod_selector(live))):
        annotations = each["metadata"].get("annotations") or {}
        number = str(each.get("revision", annotations.get("deployment.kubernetes.io/revision", "")))
        template = dig(each.get("data", each), "spec", "template")
        if dig(controller_of(each), "uid") == live["metadata"]["uid"] and number.isdecimal() and template:
            template.pop("$patch", None)
            labels = dig(template, "metadata", "labels") or {}
            label = labels.pop("pod-template-hash", "") if holder == REPLICA_SETS else ""
            created = timestamp(each["metadata"].get("creationTimestamp"))
            found.append(Revision(int(number), created, annotations.get(CHANGE_CAUSE, ""), template, label))
    return sorted(found, key=lambda revision: revision.number)

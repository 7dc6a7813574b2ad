"""The kinds that the simulated server has, and the cells that it prints for each."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from korvid.k8s.units import age, timestamp

Manifest = dict[str, Any]


class Kind(NamedTuple):
    api_version: str
    plural: str
    kind: str
    short: str = ""
    namespaced: bool = True
    headings: str = "Name,Age"  # a trailing + marks a wide one
    cells: Callable[[Manifest], list[object]] = lambda each: [each["metadata"]["name"], ""]

    @property
    def path(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}"


def _pod(pod: Manifest) -> list[object]:
    status, containers = pod["status"], pod["status"].get("containerStatuses", [])
    reasons = [reason for each in containers for state in each["state"].values() if (reason := state.get("reason"))]
    restarts = str(sum(each["restartCount"] for each in containers))
    for each in containers:
        if ended := each.get("lastState", {}).get("terminated"):
            restarts += f" ({age(time.time() - timestamp(ended['finishedAt']))} ago)"
    ready = f"{sum(each['ready'] for each in containers)}/{len(pod['spec']['containers'])}"
    place = [status.get("podIP", "<none>"), pod["spec"].get("nodeName", "<none>")]
    return [pod["metadata"]["name"], ready, [*reasons, status["phase"]][0], restarts, "", *place]


def _event(event: Manifest) -> list[object]:
    about = f"{event['involvedObject']['kind'].lower()}/{event['involvedObject']['name']}"
    return ["", event["type"], event["reason"], about, event["message"]]


def _cells(*paths: str) -> Callable[[Manifest], list[object]]:
    """The name, then each template filled from the object, then the age."""
    return lambda each: [each["metadata"]["name"], *(path.format_map(each) for path in paths), ""]


_REPLICAS = "{status[readyReplicas]}/{spec[replicas]}"
KINDS = [
    Kind("v1", "pods", "Pod", "po", True, "Name,Ready,Status,Restarts,Age,IP+,Node+", _pod),
    Kind("v1", "events", "Event", "ev", True, "Last Seen,Type,Reason,Object,Message", _event),
    Kind("v1", "namespaces", "Namespace", "ns", False, "Name,Status,Age", _cells("{status[phase]}")),
    Kind(
        *("v1", "nodes", "Node", "no", False, "Name,Status,Roles,Version,Age"),
        _cells("Ready", "<none>", "{status[nodeInfo][kubeletVersion]}"),
    ),
    Kind(
        *("v1", "services", "Service", "svc", True, "Name,Type,Cluster-IP,Port(s),Age"),
        _cells("{spec[type]}", "{spec[clusterIP]}", "{spec[ports][0][port]}/TCP"),
    ),
    Kind("v1", "configmaps", "ConfigMap", "cm"),
    Kind("v1", "secrets", "Secret", "", True, "Name,Type,Age", _cells("{type}")),
    Kind("v1", "serviceaccounts", "ServiceAccount", "sa"),
    Kind("v1", "persistentvolumeclaims", "PersistentVolumeClaim", "pvc"),
    Kind("v1", "persistentvolumes", "PersistentVolume", "pv", False),
    Kind("v1", "resourcequotas", "ResourceQuota", "quota"),
    Kind("v1", "limitranges", "LimitRange", "limits"),
    Kind(
        *("apps/v1", "deployments", "Deployment", "deploy", True, "Name,Ready,Up-to-date,Available,Age"),
        _cells(_REPLICAS, "{status[updatedReplicas]}", "{status[availableReplicas]}"),
    ),
    Kind(
        *("apps/v1", "replicasets", "ReplicaSet", "rs", True, "Name,Desired,Current,Ready,Age"),
        _cells("{spec[replicas]}", "{status[replicas]}", "{status[readyReplicas]}"),
    ),
    Kind("apps/v1", "statefulsets", "StatefulSet", "sts", True, "Name,Ready,Age", _cells(_REPLICAS)),
    Kind("apps/v1", "daemonsets", "DaemonSet", "ds"),
    Kind(
        *("batch/v1", "jobs", "Job", "", True, "Name,Status,Completions,Age"),
        _cells("{status[conditions][0][type]}", "{status[succeeded]}/1"),
    ),
    Kind("batch/v1", "cronjobs", "CronJob", "cj", True, "Name,Schedule,Age", _cells("{spec[schedule]}")),
    Kind("discovery.k8s.io/v1", "endpointslices", "EndpointSlice"),
    Kind(
        "networking.k8s.io/v1", "ingresses", "Ingress", "ing", True, "Name,Hosts,Age", _cells("{spec[rules][0][host]}")
    ),
    Kind("networking.k8s.io/v1", "ingressclasses", "IngressClass", "", False),
    Kind("autoscaling/v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler", "hpa"),
    Kind("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget", "pdb"),
    Kind("storage.k8s.io/v1", "storageclasses", "StorageClass", "sc", False),
    Kind("metrics.k8s.io/v1beta1", "pods", "PodMetrics"),
    Kind("metrics.k8s.io/v1beta1", "nodes", "NodeMetrics", "", False),
]
BY_KIND = {kind.kind: kind for kind in KINDS}

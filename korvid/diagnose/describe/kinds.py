"""What is told of each common kind, and of any other."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

from korvid.diagnose.describe import pods
from korvid.diagnose.describe.outline import Grid, Outline, conditions, dig, generic, label, pairs, picked
from korvid.k8s.pods import pod_selector
from korvid.text.redact import LAST_APPLIED, hide_secret_values

Manifest = Mapping[str, Any]
_REPLICAS = (
    ("updatedReplicas", "updated"),
    ("replicas", "total"),
    ("readyReplicas", "ready"),
    ("availableReplicas", "available"),
)
_DAEMONS = (
    "desiredNumberScheduled",
    "currentNumberScheduled",
    "updatedNumberScheduled",
    "numberAvailable",
    "numberMisscheduled",
)


def outline_of(manifest: dict[str, Any]) -> Outline:
    metadata = hide_secret_values(manifest)["metadata"]
    annotations = {key: value for key, value in (metadata.get("annotations") or {}).items() if key != LAST_APPLIED}
    group, _, version = manifest.get("apiVersion", "").rpartition("/")
    own = _KINDS.get(manifest.get("kind", "")) if group in _GROUPS and version != "v1beta1" else None
    return {
        **picked(metadata, "name", "namespace"),
        "Created": metadata.get("creationTimestamp"),
        "Deleted": metadata.get("deletionTimestamp"),
        "Labels": pairs(metadata.get("labels")),
        "Annotations": pairs(annotations, ": "),
        "Controlled By": [f"{each['kind']}/{each['name']}" for each in metadata.get("ownerReferences") or []] or None,
        **picked(metadata, "finalizers"),
        **(own or _any)(manifest),
    }


def _any(manifest: Manifest) -> Outline:
    outline: Outline = generic({key: value for key, value in manifest.items() if key != "metadata"})
    if isinstance(status := manifest.get("status"), dict) and (grid := conditions(status)):
        outline["Status"]["Conditions"] = grid
    return outline


def _with_template(facts: Outline, manifest: Manifest, path: str = "spec.template") -> Outline:
    selector = {"Selector": str(pod_selector(manifest)) or None}
    return (
        selector
        | facts
        | {"Pod Template": pods.template(dig(manifest, path)), "Conditions": conditions(manifest.get("status") or {})}
    )


def _workload(manifest: Manifest) -> Outline:
    spec, status = manifest["spec"], manifest.get("status") or {}
    counts = [
        f"{status.get(key, 0)} {word}"
        for key, word in _REPLICAS
        if key != "updatedReplicas" or manifest["kind"] != "ReplicaSet"
    ]
    facts = {"Replicas": " | ".join([f"{spec.get('replicas', 1)} desired", *counts])} if "replicas" in spec else {}
    facts |= {label(key): status.get(key, 0) for key in _DAEMONS if manifest["kind"] == "DaemonSet"}
    facts |= picked(spec, "paused", "strategy", "updateStrategy", "minReadySeconds", "serviceName")
    claims = {
        dig(claim, "metadata.name"): generic(claim.get("spec")) for claim in spec.get("volumeClaimTemplates") or []
    }
    return _with_template(facts | {"Volume Claims": claims or None}, manifest)


def _job(manifest: Manifest) -> Outline:
    spec, status = manifest["spec"], manifest.get("status") or {}
    facts = picked(
        spec, "parallelism", "completions", "completionMode", "suspend", "backoffLimit", "activeDeadlineSeconds"
    )
    facts |= picked(status, "startTime", "completionTime")
    facts["Pods"] = " / ".join(f"{status.get(key, 0)} {label(key)}" for key in ("active", "succeeded", "failed"))
    return _with_template(facts, manifest)


def _cron_job(manifest: Manifest) -> Outline:
    spec, status = manifest["spec"], manifest.get("status") or {}
    facts = picked(spec, *(key for key in spec if key != "jobTemplate")) | picked(
        status, "lastScheduleTime", "lastSuccessfulTime"
    )
    facts["Active Jobs"] = [each.get("name") for each in status.get("active") or []]
    return _with_template(facts, manifest, "spec.jobTemplate.spec.template")


def _addresses(manifest: Manifest) -> list[str]:
    return [each.get("ip") or each.get("hostname") for each in dig(manifest, "status.loadBalancer.ingress", [])]


def _service(manifest: Manifest) -> Outline:
    spec = manifest["spec"]
    ports = [
        [
            port.get("name"),
            f"{port['port']}/{port.get('protocol', 'TCP')}",
            port.get("targetPort"),
            port.get("nodePort"),
        ]
        for port in spec.get("ports") or []
    ]
    return {
        "Selector": str(pod_selector(manifest)),
        **picked(
            spec,
            "type",
            "externalName",
            "externalIPs",
            "sessionAffinity",
            "externalTrafficPolicy",
            "internalTrafficPolicy",
        ),
        "IPs": spec.get("clusterIPs") or spec.get("clusterIP", ""),
        "LoadBalancer Ingress": _addresses(manifest) or None,
        "Ports": Grid(["Name", "Port", "TargetPort", "NodePort"], ports),
    }


def _ingress(manifest: Manifest) -> Outline:
    def backend(each: Manifest) -> str:
        if service := each.get("service"):
            return f"{service['name']}:{dig(service, 'port.number') or dig(service, 'port.name')}"
        return f"{dig(each, 'resource.kind')}/{dig(each, 'resource.name')}"

    spec = manifest["spec"]
    rules = [
        [rule.get("host", "*"), path.get("path"), backend(path["backend"])]
        for rule in spec.get("rules") or []
        for path in dig(rule, "http.paths", [])
    ]
    return {
        "Address": _addresses(manifest),
        "Ingress Class": spec.get("ingressClassName", ""),
        "Default Backend": backend(spec["defaultBackend"]) if "defaultBackend" in spec else None,
        "TLS": [
            f"{each.get('secretName')} terminates {','.join(each.get('hosts') or [])}" for each in spec.get("tls") or []
        ],
        "Rules": Grid(["Host", "Path", "Backend"], rules),
    }


def _node(manifest: Manifest) -> Outline:
    spec, status = manifest.get("spec") or {}, manifest.get("status") or {}
    labels = manifest["metadata"].get("labels") or {}
    room = [
        [name, amount, dig(status, "allocatable", {}).get(name)] for name, amount in dig(status, "capacity", {}).items()
    ]
    return {
        "Roles": [key.partition("/")[2] for key in labels if key.startswith("node-role.kubernetes.io/")],
        "Taints": [pods.taint(each) for each in spec.get("taints") or []],
        "Unschedulable": bool(spec.get("unschedulable")),
        "Conditions": conditions(status),
        "Addresses": [f"{each['type']}: {each['address']}" for each in status.get("addresses") or []],
        "Resources": Grid(["Resource", "Capacity", "Allocatable"], room),
        "System Info": generic(status.get("nodeInfo")),
        **picked(spec, "podCIDRs", "providerID"),
    }


def _sizes(encoded: Mapping[str, str] | None) -> Outline:
    return {key: f"{len(base64.b64decode(value or ''))} bytes" for key, value in (encoded or {}).items()}


def _secret(manifest: Manifest) -> Outline:
    return picked(manifest, "type", "immutable") | {"Data": _sizes(manifest.get("data"))}


def _config_map(manifest: Manifest) -> Outline:
    binary = _sizes(manifest.get("binaryData")) or None
    return picked(manifest, "immutable") | {"Data": dict(manifest.get("data") or {}), "Binary Data": binary}


def _rules(manifest: Manifest) -> Outline:
    keys = ("apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs")
    rules = manifest.get("rules") or []
    used = [key for key in keys if any(rule.get(key) for rule in rules)]
    rows = [[",".join(word or '""' for word in rule.get(key) or []) for key in used] for rule in rules]
    return {"Rules": Grid([label(key) for key in used], rows)} | picked(manifest, "aggregationRule")


def _binding(manifest: Manifest) -> Outline:
    subjects = [[each["kind"], each["name"], each.get("namespace")] for each in manifest.get("subjects") or []]
    role = f"{dig(manifest, 'roleRef.kind')}/{dig(manifest, 'roleRef.name')}"
    return {"Role": role, "Subjects": Grid(["Kind", "Name", "Namespace"], subjects)}


def quota(manifest: Manifest) -> Outline:
    used, hard = dig(manifest, "status.used", {}), dig(manifest, "spec.hard", {})
    rows = [[name, used.get(name), limit] for name, limit in hard.items()]
    return picked(manifest.get("spec") or {}, "scopes") | {"Quota": Grid(["Resource", "Used", "Hard"], rows)}


def _flat(manifest: Manifest) -> Outline:
    """For kinds whose spec and status are a few plain fields. The status wins where both have one."""
    status = manifest.get("status") or {}
    outline: Outline = {"Status": status.get("phase")}
    rest = {key: value for key, value in status.items() if key not in ("phase", "conditions")}
    return outline | dict(generic((manifest.get("spec") or {}) | rest)) | {"Conditions": conditions(status)}


_GROUPS = ("", "apps", "batch", "networking.k8s.io", "rbac.authorization.k8s.io", "autoscaling", "policy")
_KINDS: dict[str, Callable[[Manifest], Outline]] = {
    **dict.fromkeys(["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet"], _workload),
    **dict.fromkeys(
        ["PersistentVolume", "PersistentVolumeClaim", "HorizontalPodAutoscaler", "PodDisruptionBudget", "Namespace"],
        _flat,
    ),
    **dict.fromkeys(["Role", "ClusterRole"], _rules),
    **dict.fromkeys(["RoleBinding", "ClusterRoleBinding"], _binding),
    "Pod": pods.pod,
    "Job": _job,
    "CronJob": _cron_job,
    "Service": _service,
    "Ingress": _ingress,
    "Node": _node,
    "Secret": _secret,
    "ConfigMap": _config_map,
    "ResourceQuota": quota,
}

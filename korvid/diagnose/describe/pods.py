"""Pods, and the templates that make them."""

from collections.abc import Mapping
from typing import Any

from korvid.diagnose.describe.outline import Outline, conditions, dig, generic, label, pairs, picked
from korvid.k8s.pods import PodContainer, containers_of

_SECTIONS = {
    "init": "Init Containers",
    "sidecar": "Init Containers",
    "main": "Containers",
    "ephemeral": "Ephemeral Containers",
}
_PROBE_SETTINGS = (
    ("delay", "initialDelaySeconds", 0, "s"),
    ("timeout", "timeoutSeconds", 1, "s"),
    ("period", "periodSeconds", 10, "s"),
    ("#success", "successThreshold", 1, ""),
    ("#failure", "failureThreshold", 3, ""),
)


def pod(manifest: Mapping[str, Any]) -> Outline:
    spec, status = manifest["spec"], manifest.get("status") or {}
    node = "/".join(filter(None, [spec.get("nodeName"), status.get("hostIP")]))
    terminating = "deletionTimestamp" in manifest["metadata"]
    return {
        "Node": node,
        **picked(status, "nominatedNodeName", "startTime"),
        "Status": "Terminating" if terminating else status.get("phase", ""),
        **picked(status, "reason", "message"),
        "IPs": [each["ip"] for each in status.get("podIPs") or []] or status.get("podIP", ""),
        "QoS Class": status.get("qosClass"),
        **_spec(manifest),
        "Conditions": conditions(status),
    }


def template(manifest: Mapping[str, Any]) -> Outline:
    metadata = manifest.get("metadata") or {}
    annotations = pairs(metadata.get("annotations"), ": ") or None
    return {"Labels": pairs(metadata.get("labels")), "Annotations": annotations, **_spec(manifest)}


def _spec(manifest: Mapping[str, Any]) -> Outline:
    spec = manifest["spec"]
    outline: Outline = {"Service Account": spec.get("serviceAccountName")}
    outline |= picked(spec, "priority", "priorityClassName", "runtimeClassName", "restartPolicy", "hostNetwork")
    for container in containers_of(manifest):
        outline.setdefault(_SECTIONS[container.role], {})[container.name] = _container(container)
    volumes = {each["name"]: _volume(each) for each in spec.get("volumes") or []}
    return outline | {
        "Volumes": volumes,
        "Node-Selectors": pairs(spec.get("nodeSelector")),
        "Tolerations": [_toleration(each) for each in spec.get("tolerations") or []],
        **picked(spec, "affinity", "topologySpreadConstraints", "readinessGates", "schedulingGates"),
    }


def _container(container: PodContainer) -> Outline:
    spec, status = container.spec, container.status
    outline: Outline = {"Image": spec.get("image", ""), "Sidecar": container.role == "sidecar" or None}
    outline |= {"Image ID": status.get("imageID") or None, "Container ID": status.get("containerID")}
    outline["Ports"] = [
        f"{port['containerPort']}/{port.get('protocol', 'TCP')}"
        + "".join(f" ({prefix}{port[key]})" for key, prefix in (("name", ""), ("hostPort", "host ")) if port.get(key))
        for port in spec.get("ports") or []
    ]
    outline |= picked(spec, "command", "args")
    if status:
        outline |= {"State": _state(status.get("state")), "Last State": _state(status.get("lastState"))}
        outline |= {"Ready": bool(status.get("ready")), "Restart Count": container.restarts}
    outline |= {label(key): ", ".join(pairs(dig(spec, f"resources.{key}"))) or None for key in ("limits", "requests")}
    outline |= {label(kind): _probe(spec.get(f"{kind}Probe")) for kind in ("liveness", "readiness", "startup")}
    sources = [
        f"{label(key.removesuffix('Ref')).replace(' ', '')} {source.get('name')}{_optional(source)}"
        for each in spec.get("envFrom") or []
        for key, source in each.items()
        if key != "prefix"
    ]
    return outline | {
        "Environment From": sources or None,
        "Environment": {each["name"]: _variable(each) for each in spec.get("env") or []},
        "Mounts": [
            f"{each['mountPath']} from {each['name']} ({'ro' if each.get('readOnly') else 'rw'}"
            + (f', path="{each["subPath"]}")' if each.get("subPath") else ")")
            for each in spec.get("volumeMounts") or []
        ],
        **picked(spec, "securityContext"),
    }


def _state(state: Mapping[str, Any] | None) -> list[str] | None:
    for name, details in (state or {}).items():
        facts = [
            f"{label(key)}: {value}" for key, value in details.items() if key != "containerID" and value is not None
        ]
        return [label(name), *facts]
    return None


def _probe(probe: Mapping[str, Any] | None) -> str | None:
    if not probe:
        return None
    if http := probe.get("httpGet"):
        scheme = http.get("scheme", "HTTP").lower()
        action = f"http-get {scheme}://{http.get('host', '')}:{http['port']}{http.get('path', '')}"
    elif "exec" in probe:
        action = f"exec [{' '.join(dig(probe, 'exec.command', []))}]"
    else:
        action = (
            f"tcp-socket :{dig(probe, 'tcpSocket.port')}"
            if "tcpSocket" in probe
            else f"grpc :{dig(probe, 'grpc.port')}"
        )
    return " ".join([action, *(f"{name}={probe.get(key, usual)}{unit}" for name, key, usual, unit in _PROBE_SETTINGS)])


def _variable(variable: Mapping[str, Any]) -> str:
    for kind, source in (variable.get("valueFrom") or {}).items():
        if kind in ("secretKeyRef", "configMapKeyRef"):
            holder = "Secret" if kind == "secretKeyRef" else "ConfigMap"
            return f"<key {source.get('key')!r} of {holder} {source.get('name')!r}{_optional(source)}>"
        return f"<{source.get('fieldPath') or source.get('resource') or kind}>"
    return str(variable.get("value", ""))


def _optional(source: Mapping[str, Any]) -> str:
    return " (optional)" if source.get("optional") else ""


def _volume(volume: Mapping[str, Any]) -> Outline:
    kind = next((key for key in volume if key != "name"), "")
    details = volume.get(kind) or {}
    if kind == "projected":
        sources = [
            f"{label(key)} {item.get('name', '')}"
            for each in details.get("sources") or []
            for key, item in each.items()
        ]
        return {"Type": "Projected", "Sources": sources}
    return {"Type": label(kind), **generic({key: value for key, value in details.items() if key != "defaultMode"})}


def _toleration(toleration: Mapping[str, Any]) -> str:
    words = [taint(toleration), "op=Exists" if toleration.get("operator") == "Exists" else ""]
    words.append(f"for {toleration['tolerationSeconds']}s" if "tolerationSeconds" in toleration else "")
    return " ".join(filter(None, words))


def taint(each: Mapping[str, Any]) -> str:
    return "".join(sign + each[key] for sign, key in (("", "key"), ("=", "value"), (":", "effect")) if each.get(key))

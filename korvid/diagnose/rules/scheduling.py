"""Why a pod has no node."""

import re
from collections.abc import Mapping
from typing import Any

import attrs
import msgspec

from korvid.diagnose.capacity import CPU, MEMORY, amount, demand_of
from korvid.diagnose.facts import PATIENCE, field, pairs, ref_of, some, stated
from korvid.diagnose.report import Finding, Remedy
from korvid.diagnose.rules.patient import Patient
from korvid.diagnose.shapes import KEEPERS, condition
from korvid.k8s.details import PodSpec
from korvid.k8s.nested import dig
from korvid.k8s.ownership import CLAIMS, VOLUMES
from korvid.k8s.resources import NODES, Ref
from korvid.k8s.rows import Row
from korvid.k8s.selectors import Selector
from korvid.k8s.units import MINUTE, age, quantity

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_CORDON = "node.kubernetes.io/unschedulable"


def unscheduled(patient: Patient) -> Finding:
    spec, conditions = patient.manifest["spec"], patient.pod.status.conditions
    if gates := [each["name"] for each in spec.get("schedulingGates") or []]:
        cause, gated = (
            f"the pod is held by scheduling gate {some(gates)}",
            field(patient.ref, "spec.schedulingGates", some(gates)),
        )
        # Batch work waits its turn behind a gate, while a replica is wanted now.
        owners = {each["kind"] for each in patient.manifest["metadata"].get("ownerReferences") or []}
        allowed = PATIENCE if owners & {each.kind for each in KEEPERS} else 60 * MINUTE
        return patient.finding(cause, "Check the controller that lifts it.", gated, sure=patient.age > allowed)
    refusal = condition(conditions, "PodScheduled", "False")
    message = (refusal.message or "").partition(" preemption:")[0] if refusal else ""
    finding = _claims(patient, message)
    if finding is None and refusal is None:
        name = spec.get("schedulerName", "default-scheduler")
        cause = f"scheduler {name} has not looked at the pod in {age(patient.age)}"
        fix = "Check that this scheduler runs, or correct schedulerName."
        sure = name != "default-scheduler" or patient.age > PATIENCE
        return patient.finding(cause, fix, field(patient.ref, "spec.schedulerName", name), sure=sure)
    finding = finding or _nodes(patient) or _constraints(patient, message)
    evidence = (stated(patient.ref, refusal), *finding.evidence) if refusal else finding.evidence
    cause = f"cannot be scheduled: {finding.cause}"
    growing = patient.event("TriggeredScaleUp") or patient.event("Nominated")
    if patient.age < 10 * MINUTE and (growing or dig(patient.manifest, "status", "nominatedNodeName")):
        return patient.finding(f"{cause}; room is being made", "Nothing yet.", *evidence, sure=False)
    return attrs.evolve(finding, cause=cause, evidence=evidence)


def _claims(patient: Patient, message: str) -> Finding | None:
    if message and not re.search("persistent ?volume|PreBind|storage", message, re.IGNORECASE):
        return None
    facts, namespace = patient.facts, patient.ref.namespace
    for volume in patient.manifest["spec"].get("volumes") or []:
        own = f"{patient.ref.name}-{volume['name']}" if "ephemeral" in volume else ""
        if not (name := dig(volume, "persistentVolumeClaim", "claimName") or own):
            continue
        mounts = field(patient.ref, f"spec.volumes.{volume['name']}", f"claim {name}")
        if facts.lacks(CLAIMS, namespace, name):
            fix = "Create the claim, or correct claimName."
            return patient.finding(f"PersistentVolumeClaim {name} does not exist", fix, mounts)
        claim = facts.row(CLAIMS, namespace, name)
        if claim and (claim.deleting or claim.detail.status.get("phase") != "Bound"):
            unmatched = "didn't find available" in message
            state = "is being deleted" if claim.deleting else "matches no free volume" if unmatched else "is not bound"
            sure = unmatched or patient.age > PATIENCE
            cause, fix = f"PersistentVolumeClaim {name} {state}", "Provide a volume for the claim."
            return patient.finding(cause, fix, mounts, sure=sure, blames=ref_of(CLAIMS, claim))
        if claim and "affinity" in message and (held := claim.detail.spec.get("volumeName")):
            pinned = dig(facts.whole(Ref(VOLUMES, "", held)), "spec", "nodeAffinity", "required", "nodeSelectorTerms")
            if pinned:
                cause = f"volume {held} of claim {name} has node affinity {_terms(pinned)}, and no usable node matches"
                fix = "Add or free a node where the volume is."
                return patient.finding(cause, fix, field(Ref(VOLUMES, "", held), "spec.nodeAffinity", _terms(pinned)))
    return None


def _terms(terms: list[dict[str, Any]]) -> str:
    def word(each: dict[str, Any]) -> str:
        return f"{each['key']} {each['operator']} {','.join(each.get('values') or [])}".strip()

    return " or ".join(
        " and ".join(map(word, [*term.get("matchExpressions", []), *term.get("matchFields", [])])) for term in terms
    )


def _meets(node: Row, term: dict[str, Any]) -> bool:
    def holds(each: dict[str, Any], labels: Mapping[str, str]) -> bool:
        if each["operator"] not in ("Gt", "Lt"):
            return Selector.of({"matchExpressions": [each]}).matches(labels)
        have, bound = quantity(labels.get(each["key"], "")), quantity(each["values"][0])
        return have is not None and bound is not None and (have > bound if each["operator"] == "Gt" else have < bound)

    return all(holds(each, node.labels) for each in term.get("matchExpressions", [])) and all(
        holds(each, {"metadata.name": node.name}) for each in term.get("matchFields", [])
    )


def _barriers(node: Row, tolerations: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The node's taints that keep the pod off, a cordon included."""
    taints = [each for each in node.detail.spec.get("taints") or [] if each["key"] != _CORDON]
    taints += [{"key": _CORDON, "effect": "NoSchedule"}] if node.detail.spec.get("unschedulable") else []
    return [
        taint
        for taint in taints
        if taint["effect"] != "PreferNoSchedule"
        and not any(
            each.get("key", "") in ("", taint["key"])
            and each.get("effect", "") in ("", taint["effect"])
            and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
            for each in tolerations
        )
    ]


def _wanted(spec: dict[str, Any]) -> tuple[dict[str, str], list[dict[str, Any]]]:
    return spec.get("nodeSelector") or {}, dig(spec, "affinity", "nodeAffinity", _REQUIRED, "nodeSelectorTerms") or []


def _eligible(patient: Patient) -> list[Row]:
    selector, terms = _wanted(patient.manifest["spec"])
    return [
        node
        for node in patient.facts.rows(NODES) or []
        if selector.items() <= node.labels.items() and (not terms or any(_meets(node, term) for term in terms))
    ]


def _asks_for(patient: Patient) -> str:
    selector, terms = _wanted(patient.manifest["spec"])
    asks = [f"nodeSelector {pairs(selector)}"] * bool(selector) + [f"node affinity {_terms(terms)}"] * bool(terms)
    return " and ".join(asks)


def _nodes(patient: Patient) -> Finding | None:
    """The scheduler gives each node's first objection; what matters is that of the nodes that the pod wants."""
    if not (nodes := patient.facts.rows(NODES)):
        return None
    spec = patient.manifest["spec"]
    if not (eligible := _eligible(patient)):
        selector, terms = _wanted(spec)
        keys = [*selector, *(each["key"] for term in terms for each in term.get("matchExpressions", []))]
        have = sorted({f"{key}={node.labels[key]}" for node in nodes for key in keys if key in node.labels})
        cause = f"no node's labels match its {_asks_for(patient)}" + (f" (nodes have {some(have)})" if have else "")
        asked = field(patient.ref, "spec.nodeSelector" if selector else "spec.affinity", _asks_for(patient))
        return patient.finding(cause, "Label a node so, or change what the pod asks for.", asked)
    barred = [(node, _barriers(node, spec.get("tolerations") or [])) for node in eligible]
    if not all(taints for _, taints in barred):
        return None
    # The easiest to open: a cordon is passing, whereas a taint is usually meant.
    node, taints = min(barred, key=lambda pair: (len(pair[1]), pair[1][0]["key"] != _CORDON))
    ref, taint = ref_of(NODES, node), taints[0]
    others = " and no other node will take it" if len(nodes) > 1 else ""
    if taint["key"] == _CORDON:
        cordoned = field(ref, "spec.unschedulable", "true")
        finding = patient.finding(
            f"node {node.name} is cordoned{others}", "Uncordon it if its upkeep is over.", cordoned
        )
        return attrs.evolve(finding, remedy=Remedy("uncordon", ref, f"uncordon {ref}"), blames=ref)
    text = f"{taint['key']}={taint.get('value', '')}".rstrip("=") + f":{taint['effect']}"
    return patient.finding(
        f"it does not tolerate taint {text} of node {node.name}{others}",
        "Add that toleration, or remove the taint.",
        field(ref, "spec.taints", text),
        blames=ref if taint["key"].startswith("node.kubernetes.io/") else None,
    )


def _constraints(patient: Patient, message: str) -> Finding:
    spec, ref = patient.manifest["spec"], patient.ref
    if short := re.findall(r"Insufficient ([\w./-]*\w)", message):
        cause = "; ".join(_shortage(patient, name) for name in short)
        return patient.finding(cause, "Lower the request, or add or free capacity.")
    if "Too many pods" in message:
        return patient.finding("the nodes run as many pods as they may", "Add a node, or raise the kubelet's maxPods.")
    if "free ports" in message:
        ports = [str(p["hostPort"]) for each in spec["containers"] for p in each.get("ports", []) if p.get("hostPort")]
        cause = f"hostPort {some(ports)} is taken on every node that it could use"
        return patient.finding(cause, "Drop the hostPort, or run at most one such pod for each node.")
    for sign, key, text in (
        (
            "anti-affinity rules",
            "podAntiAffinity",
            "its pod anti-affinity allows no {} that has a pod with {}, and all do",
        ),
        ("pod affinity rules", "podAffinity", "its pod affinity needs a {} that has a pod with {}, and none does"),
    ):
        for term in (dig(spec, "affinity", key, _REQUIRED) or [])[:1] if sign in message else []:
            cause = text.format(term["topologyKey"], Selector.of(term.get("labelSelector") or {}))
            fix = "Make the rule preferred, or change the pods or nodes that it depends on."
            return patient.finding(cause, fix, field(ref, f"spec.affinity.{key}", term["topologyKey"]))
    if "topology spread" in message:
        hard = [
            each for each in spec.get("topologySpreadConstraints", []) if each["whenUnsatisfiable"] == "DoNotSchedule"
        ]
        rules = some([f"{each['topologyKey']} (maxSkew {each['maxSkew']})" for each in hard])
        why = "nodes lack that label" if "missing required label" in message else "no node keeps the skew"
        cause, fix = f"it has a topology spread constraint over {rules}, and {why}", "Label or add nodes, or relax it."
        return patient.finding(cause, fix, field(ref, "spec.topologySpreadConstraints", rules))
    asks = f" (it has {_asks_for(patient)})" if "affinity/selector" in message else ""
    return patient.finding(
        (message.rstrip(". ") or "no reason is given") + asks, "Meet or relax what the scheduler names."
    )


def _shortage(patient: Patient, name: str) -> str:
    spec = patient.manifest["spec"]
    which = {"cpu": CPU, "memory": MEMORY}.get(name)
    if which is None:
        each = [quantity(dig(container, "resources", "requests", name) or "") or 0 for container in spec["containers"]]
        wanted = sum(each)
    else:
        wanted = demand_of(msgspec.convert(spec, PodSpec)).requests[which]

    def shown(value: float) -> str:
        if which == MEMORY or "storage" in name or "hugepages" in name:
            return f"{value / 2**30:g}Gi" if value % 2**30 == 0 else amount(value, MEMORY)
        return f"{value:g}" if value == int(value) else amount(value, CPU)

    usable = [node for node in _eligible(patient) if not _barriers(node, spec.get("tolerations") or [])]
    most = max((quantity(node.detail.status.allocatable.get(name, "")) or 0 for node in usable), default=wanted)
    limit = f"the largest node has {shown(most)}" if most < wanted else "no node has that much unrequested"
    return f"insufficient {name}: it requests {shown(wanted)}, and {limit}"

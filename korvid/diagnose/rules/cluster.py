"""What all namespaces share: nodes, API services and webhooks. In a narrower scope, only those that touch it."""

import re
from collections.abc import Iterator

import attrs

from korvid.diagnose.facts import PATIENCE, SETTLE, Facts, field, ref_of, stated
from korvid.diagnose.report import Finding, Severity
from korvid.diagnose.rules.custom import BAD_WHEN_TRUE
from korvid.diagnose.rules.routes import backend
from korvid.diagnose.shapes import API_SERVICES, WEBHOOKS, Condition, condition, conditions_in
from korvid.k8s.resources import NODES, PODS, SERVICES, Ref
from korvid.k8s.rows import Row
from korvid.k8s.units import timestamp

_JOINING = re.compile("network plugin|cni |not (?:yet )?initialized|may not have completed", re.IGNORECASE)


def lost_nodes(facts: Facts) -> dict[str, Condition]:
    """The nodes that are not ready, with what they say."""
    return {
        row.name: each
        for row in facts.each(NODES)
        for each in row.detail.status.conditions
        if each.type == "Ready" and each.status != "True"
    }


def nodes(facts: Facts) -> Iterator[Finding]:
    lost, residents = lost_nodes(facts), dict[str, list[Row]]()
    for pod in facts.each(PODS):
        if not pod.detail.finished:
            residents.setdefault(pod.detail.spec.node_name, []).append(pod)
    for row in facts.each(NODES):
        ref, pods = ref_of(NODES, row), residents.get(row.name, [])
        if facts.namespaces and not pods:
            continue
        if unready := lost.get(row.name):
            joining = facts.now - row.created < 3 * PATIENCE and _JOINING.search(unready.message or "")
            leaving = row.deleting or any("ToBeDeleted" in each["key"] for each in row.detail.spec.get("taints") or [])
            chains = [facts.owners(PODS, pod) for pod in pods]
            yield Finding(
                Severity.INFO if joining or leaving else Severity.CRITICAL,
                ref,
                f"node {row.name} is NotReady: {unready.message or unready.reason or 'no reason is given'}",
                "Check the machine and its kubelet; drain the node if it is gone for good.",
                (stated(ref, unready),),
                tuple(dict.fromkeys(each for chain in chains for each in (chain[-1], chain[0]))),
            )
        for each in row.detail.status.conditions:
            if each.status == "True" and BAD_WHEN_TRUE.search(each.type):
                cause = f"node {row.name} has {each.type}: {each.message or each.reason}"
                fix = "Free that resource on the node." if "Pressure" in each.type else "Check the machine."
                yield Finding(Severity.WARNING, ref, cause, fix, (stated(ref, each),))
    closed = [ref_of(NODES, row) for row in facts.each(NODES) if row.detail.spec.get("unschedulable")]
    if closed and not facts.namespaces:
        yield cordoned(*closed)


def cordoned(node: Ref, *others: Ref) -> Finding:
    cause = f"node {node.name} is cordoned" + (f", as are {len(others)} more" if others else "")
    evidence = (field(node, "spec.unschedulable", "true"),)
    return Finding(Severity.INFO, node, cause, "Uncordon it if its upkeep is over.", evidence, others)


def api_services(facts: Facts) -> Iterator[Finding]:
    for row in facts.each(API_SERVICES):
        ref, service = ref_of(API_SERVICES, row), row.detail.spec.get("service")
        down = condition(conditions_in(row.detail.status.get("conditions")), "Available", "False")
        if not down or not service or not facts.covers(service["namespace"]):
            continue
        if facts.now - timestamp(down.last_transition_time) > SETTLE:
            yield Finding(
                Severity.WARNING,
                ref,
                f"API {row.name} is unavailable: {down.message or down.reason}",
                "Bring its server back, or delete the APIService: it holds up discovery and namespace deletion.",
                (stated(ref, down),),
                blames=Ref(SERVICES, service["namespace"], service["name"]),
            )


def webhooks(facts: Facts) -> Iterator[Finding]:
    for kind in WEBHOOKS:
        for row in facts.each(kind):
            ref = ref_of(kind, row)
            for hook in row.detail.get("webhooks") or [] if facts.now - row.created > SETTLE else []:
                if not (service := hook["clientConfig"].get("service")) or not facts.covers(service["namespace"]):
                    continue
                policy = hook.get("failurePolicy", "Fail")
                where = field(ref, f"webhooks.{hook['name']}", f"webhook {hook['name']} (failurePolicy {policy})")
                for finding in backend(facts, ref, where, service["namespace"], service["name"], service.get("port")):
                    blocks = policy == "Fail" and finding.severity is Severity.WARNING
                    yield attrs.evolve(finding, severity=Severity.CRITICAL) if blocks else finding

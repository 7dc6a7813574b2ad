"""Objects that were deleted and are still there."""

from collections.abc import Iterator

from korvid.diagnose import shapes
from korvid.diagnose.facts import PATIENCE, SETTLE, Facts, field, ref_of, some, stated
from korvid.diagnose.report import Finding, Severity
from korvid.diagnose.rules.cluster import lost_nodes
from korvid.diagnose.rules.storage import users_of
from korvid.k8s.cluster import Manifest
from korvid.k8s.nested import dig
from korvid.k8s.ownership import CLAIMS, INGRESSES, VOLUMES
from korvid.k8s.resources import CONFIG_MAPS, CRON_JOBS, JOBS, NAMESPACES, NODES, PODS, SERVICES, Ref
from korvid.k8s.rows import Row
from korvid.k8s.units import age, timestamp

_KINDS = (
    *(PODS, *shapes.KEEPERS, JOBS, CRON_JOBS, SERVICES, CONFIG_MAPS, NAMESPACES, NODES),
    *(INGRESSES, CLAIMS, VOLUMES),
)


def deletions(facts: Facts) -> Iterator[Finding]:
    for name in facts.namespaces:
        if (manifest := facts.ask(facts.namespace_read(name), needed=False)) and _overdue(facts, manifest) > SETTLE:
            yield _stuck(facts, Ref(NAMESPACES, "", name), Row("", name), manifest)
    groups: dict[object, list[tuple[Ref, Row]]] = {}
    for kind in (*_KINDS, *facts.custom_kinds):
        for row in facts.each(kind) if kind.namespaced or not facts.namespaces else ():
            if row.deleting:
                groups.setdefault((kind, row.owners or row.uid), []).append((ref_of(kind, row), row))
    for group in groups.values():
        ref, row = min(group, key=lambda pair: pair[1].created)
        if (manifest := facts.whole(ref, row.version)) and _overdue(facts, manifest) > SETTLE:
            yield _stuck(facts, ref, row, manifest, *(other for other, _ in group if other != ref))


def _overdue(facts: Facts, manifest: Manifest) -> float:
    """A pod's timestamp is the end of its grace period."""
    due = timestamp(manifest["metadata"].get("deletionTimestamp"))
    return facts.now - due if due else 0


def _stuck(facts: Facts, ref: Ref, row: Row, manifest: Manifest, *affected: Ref) -> Finding:
    overdue, finalizers = _overdue(facts, manifest), manifest["metadata"].get("finalizers") or []
    evidence = [field(ref, "metadata.deletionTimestamp", manifest["metadata"]["deletionTimestamp"])]
    evidence += [field(ref, "metadata.finalizers", some(finalizers))] if finalizers else []
    why = f"finalizer {some(finalizers)} has not been removed"
    fix = "Check the controller that owns the finalizer. Removing it by hand skips that controller's clean-up."
    blames = Ref(NAMESPACES, "", ref.namespace) if ref.namespace else None
    node = dig(manifest, "spec", "nodeName") if ref.resource == PODS else None
    if ref.resource == NAMESPACES:
        conditions = [c for c in shapes.conditions_in(dig(manifest, "status", "conditions")) if c.status == "True"]
        evidence += [stated(ref, each) for each in conditions]
        why = "; ".join(each.message or each.type for each in conditions) or why
    elif ref.resource == CLAIMS and (users := users_of(facts, row)):
        why, fix = f"pod {some([pod.name for pod in users])} still uses it ({why})", "Remove the pods that use it."
        affected = (*affected, *(ref_of(PODS, pod) for pod in users))
    elif node and (not finalizers or node in lost_nodes(facts)):
        why, fix = f"node {node} has not confirmed that it stopped", "Check that node's kubelet and runtime."
        blames = Ref(NODES, "", node) if node in lost_nodes(facts) else blames
    # These have things outside the cluster, or many inside it, to take down.
    slow = ref.resource in (NAMESPACES, NODES, SERVICES, INGRESSES, VOLUMES) or shapes.is_custom(ref.resource)
    severity = Severity.WARNING if overdue > (PATIENCE if slow else 2 * SETTLE) else Severity.INFO
    cause = f"stuck in Terminating for {age(overdue)}: {why}"
    return Finding(severity, ref, cause, fix, tuple(evidence), affected, blames=blames)

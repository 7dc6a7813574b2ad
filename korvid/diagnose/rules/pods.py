"""Troubled pods, gathered by what owns them, so that fifty replicas cost as much as one."""

from collections.abc import Callable, Iterator

import attrs
import msgspec

from korvid.diagnose.facts import PATIENCE, Facts, field, identity, ref_of
from korvid.diagnose.report import Finding, Severity
from korvid.diagnose.rules import containers, probes, scheduling
from korvid.diagnose.rules.cluster import cordoned, lost_nodes
from korvid.diagnose.rules.patient import Patient
from korvid.diagnose.rules.symptoms import Symptom, Trouble, symptom_of
from korvid.diagnose.rules.workloads import is_history, rollback
from korvid.diagnose.shapes import KEEPERS, Pod, condition
from korvid.k8s.resources import JOBS, NODES, PODS, Ref
from korvid.k8s.rows import Row
from korvid.k8s.units import DAY, HOUR, timestamp

_EXPLAIN: dict[Trouble, Callable[[Patient], Finding | None]] = {
    Trouble.CRASH: containers.crash,
    Trouble.PULL: containers.pull,
    Trouble.CREATE: containers.create,
    Trouble.UNSCHEDULED: scheduling.unscheduled,
    Trouble.PREPARING: containers.preparing,
    Trouble.HANG: containers.hang,
    Trouble.UNREADY: probes.unready,
    Trouble.HELD: containers.held,
    Trouble.FAILED: containers.failed,
    Trouble.RESTARTED: containers.restarted,
}
_GROUPS_FOR_EACH_ROOT = 3


@attrs.define
class _Group:
    symptom: Symptom
    pods: list[Row] = attrs.Factory(list)
    between: dict[Ref, None] = attrs.Factory(dict)  # the ReplicaSets or Jobs of all of them


def explain_pod(facts: Facts, ref: Ref, version: str = "", start_up: float = 0) -> Finding | None:
    """What is wrong with one pod as it is now, or None if nothing is or it could not be read."""
    if not (manifest := facts.whole(ref, version)) or manifest["metadata"].get("deletionTimestamp"):
        return None
    pod = msgspec.convert(manifest, Pod)
    if not (symptom := symptom_of(pod, timestamp(manifest["metadata"].get("creationTimestamp")), facts.now)):
        return None
    patient = Patient(facts, ref, manifest, pod, symptom.container)
    patient.start_up = start_up
    return _EXPLAIN[symptom.trouble](patient)


def pods(facts: Facts) -> Iterator[Finding]:
    lost, roots = lost_nodes(facts), dict[Ref, dict[Symptom, _Group]]()
    for row in facts.each(PODS):
        if row.deleting or (row.detail.spec.node_name in lost and not row.detail.finished):
            continue
        if symptom := symptom_of(row.detail, row.created, facts.now):
            chain = facts.owners(PODS, row)
            if len(chain) > 1 and chain[1].resource == JOBS and is_history(facts, chain[1]):
                continue
            group = roots.setdefault(chain[-1], {}).setdefault(symptom, _Group(symptom))
            group.pods.append(row)
            group.between |= dict.fromkeys(chain[1:-1])
    for root in roots:
        groups = sorted(roots[root].values(), key=lambda group: group.symptom)
        explained = [each for group in groups[:_GROUPS_FOR_EACH_ROOT] if (each := _explain(facts, root, group))]
        rest = [ref_of(PODS, row) for group in groups[_GROUPS_FOR_EACH_ROOT:] for row in group.pods]
        for each in explained:
            yield attrs.evolve(each, affected=(*each.affected, *rest))
            if each.remedy and each.remedy.ref.resource == NODES:
                yield cordoned(each.remedy.ref)


def _explain(facts: Facts, root: Ref, group: _Group) -> Finding | None:
    failed = group.symptom.trouble is Trouble.FAILED
    # Of those that have ended, the last says most; of the others, the one that has had longest.
    row = (max if failed else min)(group.pods, key=lambda row: (row.created, row.name))
    row = next((each for each in group.pods if facts.focus and each.name == facts.focus.name), row)
    ref, chain = ref_of(PODS, row), facts.owners(PODS, row)
    owner = facts.row(root.resource, root.namespace, root.name)
    kept = root.resource in KEEPERS
    if failed and kept and facts.now - _ended(row) > DAY:
        return None
    finding = explain_pod(facts, ref, row.version, _start_up(facts, row))
    if finding is None and facts.unreadable(ref, row.version):
        state = field(ref, "status", f"{row.detail.status.phase}, {group.symptom.trouble.name.lower()}")
        cause = f"{ref} shows trouble ({state.text}), and its details could not be read"
        trouble = group.symptom.trouble
        starting = Trouble.UNSCHEDULED <= trouble <= Trouble.HELD and facts.now - row.created < PATIENCE
        judged = Severity.INFO if starting or trouble is Trouble.RESTARTED else Severity.WARNING
        finding = Finding(judged, ref, cause, f"Diagnose {root} alone.", (state,))
    if finding is None:
        return None
    severity = finding.severity
    if failed and not _still_matters(facts, chain, group.pods):
        severity = Severity.INFO
    elif severity is Severity.WARNING and kept and owner and _is_down(owner, group):
        severity = Severity.CRITICAL
    remedy = finding.remedy or (rollback(facts, chain) if severity is not Severity.INFO and not failed else None)
    affected = [*group.between, *(ref_of(PODS, each) for each in group.pods)]
    return attrs.evolve(
        finding,
        ref=root,
        severity=severity,
        remedy=remedy,
        fix=finding.fix + (f" Or {remedy.label}." if remedy and not finding.remedy else ""),
        affected=tuple(each for each in affected if identity(each) != identity(root)),
    )


def _is_down(owner: Row, group: _Group) -> bool:
    """A pod that is ready between two crashes does not count."""
    looping = sum(pod.detail.ready for pod in group.pods) if group.symptom.trouble is Trouble.CRASH else 0
    return bool(owner.detail.ready <= looping)


def _ended(pod: Row) -> float:
    return max([pod.created, *(timestamp(each.last_transition_time) for each in pod.detail.status.conditions)])


def _still_matters(facts: Facts, chain: list[Ref], failed: list[Row]) -> bool:
    """Whether failed pods are more than history, given what their owner has done since."""
    recent = sum(facts.now - _ended(pod) < HOUR for pod in failed)
    if len(chain) == 1:
        return facts.now - _ended(failed[0]) < DAY
    if not (owner := facts.row(chain[1].resource, chain[1].namespace, chain[1].name)):
        return True
    if chain[1].resource != JOBS:
        evicted = any(pod.detail.status.reason == "Evicted" for pod in failed)
        return recent >= 3 and (evicted or owner.detail.ready < owner.detail.wanted)
    if condition(owner.detail.status.conditions, "Failed", "True"):
        return len(chain) > 2 or facts.now - max(map(_ended, failed)) < DAY
    retrying = owner.detail.status.active and facts.now - max(map(_ended, failed)) > PATIENCE
    return len(failed) > 1 and not retrying


def _start_up(facts: Facts, pod: Row) -> float:
    """How long a sibling took to turn ready. One that was unready later says nothing, hence the upper limit."""
    labels = {key: value for key, value in pod.labels.items() if not key.endswith(("-hash", "pod-name", "-index"))}
    took = [
        timestamp(ready.last_transition_time) - sibling.created
        for sibling in ((labels and facts.labelled(PODS, pod.namespace, labels)) or [])[:50]
        if (ready := condition(sibling.detail.status.conditions, "Ready", "True"))
    ]
    return min((seconds for seconds in took if seconds < HOUR / 4), default=0)

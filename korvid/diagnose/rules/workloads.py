"""Controllers: pods that cannot be created, rollouts, Jobs, CronJobs, autoscalers and disruption budgets."""

import re
from collections.abc import Iterator

from korvid.diagnose.facts import PATIENCE, SETTLE, Facts, field, happened, pairs, ref_of, some, stated
from korvid.diagnose.report import Evidence, Finding, Remedy, Severity
from korvid.diagnose.shapes import (
    API_SERVICES,
    AUTOSCALERS,
    BUDGETS,
    KEEPERS,
    OWNERS,
    WEBHOOKS,
    Condition,
    condition,
    conditions_in,
)
from korvid.k8s.details import EventDetail
from korvid.k8s.nested import dig
from korvid.k8s.resources import (
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    EVENTS,
    JOBS,
    PODS,
    REPLICA_SETS,
    SERVICES,
    STATEFUL_SETS,
    Ref,
)
from korvid.k8s.rows import Row
from korvid.k8s.selectors import Selector
from korvid.k8s.store import Query
from korvid.k8s.units import DAY, age, timestamp

_REFUSALS = (
    (
        r"exceeded quota: ([^,]+), requested: (.*), used: (.*), limited: (.*)",
        "ResourceQuota {0} allows {3}, {2} is in use, and one more needs {1}",
        "Raise the quota, or lower the requests or the replicas.",
    ),
    (
        r"failed quota: ([^:]+): (.*)",
        "ResourceQuota {0} says that they {1}",
        "Set those, or add defaults in a LimitRange.",
    ),
    (r"((?:m\w+imum \S+ usage|\S+ max limit to request ratio) per .*)", "a LimitRange says: {0}", "Fit the range."),
    (r'serviceaccount "([^"]+)" not found', "ServiceAccount {0} does not exist", "Create it, or correct its name."),
    (r"no PriorityClass with name (\S+)", "PriorityClass {0} does not exist", "Create it, or correct its name."),
    (r'RuntimeClass "([^"]+)" not found', "RuntimeClass {0} does not exist", "Create it, or correct its name."),
    (r"(violates PodSecurity .*)", "the template {0}", "Meet the namespace's Pod Security level."),
    (r"(failed calling webhook .*)", "{0}", "Bring the webhook's server back, or remove its configuration."),
    (
        r"(?:is forbidden: |Error creating: |error: |^)(?!.*is forbidden: )(.*)",
        "{0}",
        "Change what the server refuses.",
    ),
)
# A CronJob's other warnings, such as that about a Job started by hand, stop nothing.
_NO_RUN = (
    "FailedCreate",
    "MissSchedule",
    "FailedNeedsStart",
    "UnparseableSchedule",
    "InvalidSchedule",
    "UnknownTimeZone",
)
_REVISION = "deployment.kubernetes.io/revision"


def _refused(facts: Facts, chain: list[Ref], message: str, evidence: Evidence, what: str = "pods") -> Finding:
    why, fix = next(
        (text.format(*found.groups()), fix)
        for sign, text, fix in _REFUSALS
        if (found := re.search(sign, message, re.S))
    )
    root = chain[-1]
    owner = facts.row(root.resource, root.namespace, root.name) if root.resource in KEEPERS else None
    count = f" ({owner.detail.ready} of {owner.detail.wanted} are ready)" if owner else ""
    severity = Severity.CRITICAL if owner and not owner.detail.ready else Severity.WARNING
    blames = None
    if called := re.search(r'failed calling webhook "([^"]+)"', message):
        configurations = ((kind, row) for kind in WEBHOOKS for row in facts.each(kind))
        owning = (
            ref_of(k, r)
            for k, r in configurations
            if any(h["name"] == called[1] for h in r.detail.get("webhooks") or [])
        )
        blames = next(owning, None)
    cause = f"cannot create {what}: {why}{count}"
    return Finding(severity, root, cause, fix, (evidence,), tuple(chain[:-1]), blames=blames)


def keepers(facts: Facts) -> Iterator[Finding]:
    for kind in KEEPERS:
        for row in facts.each(kind):
            if row.deleting or facts.now - row.created < SETTLE:
                continue
            ref, status = ref_of(kind, row), row.detail.status
            if kind == DEPLOYMENTS:
                yield from _rollout(facts, row)
            elif failure := condition(status.conditions, "ReplicaFailure", "True"):
                if row.detail.wanted:
                    yield _refused(facts, facts.owners(kind, row), failure.message or "", stated(ref, failure))
            elif kind == DAEMON_SETS and status.desired_number_scheduled == 0:
                yield from _refused_in_events(facts, [ref], row.version)
                if selector := dig(facts.whole(ref, row.version), "spec", "template", "spec", "nodeSelector"):
                    cause = f"it runs nowhere: no usable node matches its nodeSelector {pairs(selector)}"
                    asked = field(ref, "spec.template.spec.nodeSelector", pairs(selector))
                    yield Finding(Severity.INFO, ref, cause, "Label a node, unless it is meant to be idle.", (asked,))
            elif kind != REPLICA_SETS and (status.replicas or status.current_number_scheduled) < row.detail.wanted:
                yield from _refused_in_events(facts, [ref], row.version)
            governing = row.detail.spec.service_name if kind == STATEFUL_SETS and row.detail.wanted else ""
            if governing and facts.lacks(SERVICES, row.namespace, governing):
                cause = f"its serviceName {governing} names no Service, so its pods have no DNS names of their own"
                named = field(ref, "spec.serviceName", governing)
                yield Finding(Severity.INFO, ref, cause, "Create that headless Service if peers need it.", (named,))


def _refused_in_events(facts: Facts, chain: list[Ref], version: str) -> Iterator[Finding]:
    """A FailedCreate that no later creation has made good."""
    ref = chain[0]
    refusal = facts.warning(ref, version, "FailedCreate")
    created = [each.last_seen for each in facts.events(ref, version) if each.reason == "SuccessfulCreate"]
    if refusal and refusal.last_seen >= max(created, default=0):
        yield _refused(facts, chain, refusal.message, happened(ref, refusal))


def _rollout(facts: Facts, row: Row) -> Iterator[Finding]:
    ref, workload = ref_of(DEPLOYMENTS, row), row.detail
    count = f"{workload.ready} of {workload.wanted} are ready"
    if workload.spec.paused:
        if workload.status.updated_replicas < workload.wanted:
            cause = f"its rollout is paused with {workload.status.updated_replicas} of {workload.wanted} pods updated"
            severity = Severity.INFO if workload.ready else Severity.WARNING
            yield Finding(severity, ref, cause, "Resume the rollout.", (field(ref, "spec.paused", "true"),))
    elif workload.wanted and (stalled := condition(workload.status.conditions, "Progressing", "False")):
        late = stalled.reason == "ProgressDeadlineExceeded"
        cause = f"its rollout has passed its progress deadline ({count})" if late else str(stalled.message)
        severity = Severity.WARNING if workload.ready else Severity.CRITICAL
        yield Finding(severity, ref, cause, "Look at its newest ReplicaSet.", (stated(ref, stalled),), vague=True)


def rollback(facts: Facts, chain: list[Ref]) -> Remedy | None:
    """Certain only where the failing pods are the newest revision's, and an older one still has ready pods."""
    if [ref.resource for ref in chain] != [PODS, REPLICA_SETS, DEPLOYMENTS]:
        return None
    _, failing, deployment = chain
    sets = [row for row in facts.owned(REPLICA_SETS, deployment) if row.detail.wanted]
    if len(sets) < 2:
        return None
    revisions = {
        row.name: str(dig(facts.whole(ref_of(REPLICA_SETS, row), row.version), "metadata", "annotations", _REVISION))
        for row in sets
    }
    if not all(revision.isdecimal() for revision in revisions.values()):
        return None
    newest, *older = sorted(sets, key=lambda row: -int(revisions[row.name]))
    good = next((row for row in older if row.detail.ready >= row.detail.wanted), None)
    if newest.name != failing.name or newest.detail.ready or not good:
        return None
    revision = revisions[good.name]
    return Remedy(f"rollback {revision}", deployment, f"roll back to revision {revision}, which still runs")


def is_history(facts: Facts, job: Ref) -> bool:
    """Whether a Job has succeeded, is suspended, or belongs to a CronJob that has succeeded or been suspended since."""
    if not (row := facts.row(JOBS, job.namespace, job.name)):
        return False
    if row.detail.spec.suspend or _ended_as(row, "Complete"):
        return True
    root = facts.owners(JOBS, row)[-1]
    if root.resource != CRON_JOBS or not _ended_as(row, "Failed"):
        return False
    cron = facts.row(CRON_JOBS, root.namespace, root.name)
    if cron and (
        cron.detail.spec.get("suspend") or timestamp(cron.detail.status.get("lastSuccessfulTime")) > row.created
    ):
        return True
    return any(run.created > row.created and _ended_as(run, "Complete") for run in facts.owned(JOBS, root))


def _ended_as(job: Row, outcome: str) -> Condition | None:
    return condition(job.detail.status.conditions, outcome, "True")


def jobs(facts: Facts) -> Iterator[Finding]:
    told: set[Ref] = set()
    for row in sorted(facts.each(JOBS), key=lambda row: -row.created):
        ref, status = ref_of(JOBS, row), row.detail.status
        if row.deleting or is_history(facts, ref) or (chain := facts.owners(JOBS, row))[-1] in told:
            continue
        if failure := _ended_as(row, "Failed"):
            told.add(chain[-1])
            cause = f"Job {row.name} failed: {failure.message or failure.reason}"
            if failure.reason == "BackoffLimitExceeded":
                cause = f"Job {row.name} has used up its retries (BackoffLimitExceeded)"
            elif failure.reason == "DeadlineExceeded":
                limit = dig(facts.whole(ref, row.version), "spec", "activeDeadlineSeconds")
                cause = f"Job {row.name} ran past its activeDeadlineSeconds of {limit} (DeadlineExceeded)"
            old = len(chain) == 1 and facts.now - timestamp(failure.last_transition_time) > DAY
            yield Finding(
                Severity.INFO if old else Severity.WARNING,
                chain[-1],
                cause,
                "Find why it failed, then run it again.",
                (stated(ref, failure),),
                tuple(chain[:-1]),
                vague=failure.reason != "DeadlineExceeded",
            )
        elif not status.active and facts.now - row.created > SETTLE:
            yield from _refused_in_events(facts, chain, row.version)


def cron_jobs(facts: Facts) -> Iterator[Finding]:
    for row in facts.each(CRON_JOBS):
        ref, spec, status = ref_of(CRON_JOBS, row), row.detail.spec, row.detail.status
        if spec.get("suspend") or row.deleting:
            continue
        scope = facts.query(EVENTS, row.namespace).namespace
        warnings = facts.ask(
            Query(EVENTS, scope, fields="type=Warning,involvedObject.kind=CronJob", detail=EventDetail)
        )
        ours = (each.detail for each in (warnings or {}).values() if each.detail.involved_object.uid == row.uid)
        ours = (each for each in ours if each.reason in _NO_RUN)
        event = max(ours, key=lambda each: each.last_seen, default=None)
        if event and event.last_seen > timestamp(status.get("lastScheduleTime")) + SETTLE:
            if event.reason == "FailedCreate":
                yield _refused(facts, [ref], event.message, happened(ref, event), "Jobs")
            elif not status.get("active"):
                fix = "Check its schedule, timeZone and startingDeadlineSeconds."
                yield Finding(Severity.WARNING, ref, f"it starts no Job: {event.message}", fix, (happened(ref, event),))
        if spec.get("concurrencyPolicy") == "Forbid" and status.get("active"):
            runs = facts.owned(JOBS, ref)
            took = [timestamp(end) - run.created for run in runs if (end := run.detail.status.completion_time)]
            for run in runs:
                if run.detail.status.active and (running := facts.now - run.created) > 3 * max([PATIENCE, *took]):
                    skipped = [each for each in facts.events(ref, row.version) if each.reason == "JobAlreadyActive"]
                    cause = f"Job {run.name} has run for {age(running)}, and concurrencyPolicy Forbid skips new runs"
                    fix = "End that Job, and set activeDeadlineSeconds."
                    for each in skipped[:1]:
                        yield Finding(Severity.WARNING, ref, cause, fix, (happened(ref, each),), (ref_of(JOBS, run),))


def autoscalers(facts: Facts) -> Iterator[Finding]:
    for row in facts.each(AUTOSCALERS):
        ref, spec, conditions = (
            ref_of(AUTOSCALERS, row),
            row.detail.spec,
            conditions_in(row.detail.status.get("conditions")),
        )
        kind, name = dig(spec, "scaleTargetRef", "kind"), dig(spec, "scaleTargetRef", "name")
        resource = next((each for each in OWNERS.values() if each.kind == kind), None)
        target = facts.row(resource, row.namespace, name) if resource else None
        affected = (ref_of(resource, target),) if resource and target else ()
        failing = condition(conditions, "AbleToScale", "False") or condition(conditions, "ScalingActive", "False")
        limited = condition(conditions, "ScalingLimited", "True")
        if facts.now - row.created < SETTLE or (target and not target.detail.wanted):
            continue
        if resource and facts.lacks(resource, row.namespace, name):
            named = field(ref, "spec.scaleTargetRef", f"{kind} {name}")
            yield Finding(Severity.WARNING, ref, f"its target, {kind} {name}, does not exist", "Correct it.", (named,))
        elif failing and failing.reason != "ScalingDisabled":
            why, fix, blames = failing.message, "Check the metric that it names, and the API that serves it.", None
            # New pods have no metrics for a minute or so.
            sure = facts.now - timestamp(failing.last_transition_time) > 2 * PATIENCE or "no metrics" not in str(why)
            if affected and (unset := _unrequested(facts, affected[0], spec)):
                why, fix, sure = f"it scales on utilization, but {unset} ({why})", "Set that request.", True
            elif api := re.search(r"(?:custom\.|external\.)?metrics\.k8s\.io", why or ""):
                blames = next(
                    (ref_of(API_SERVICES, r) for r in facts.each(API_SERVICES) if r.detail.spec.get("group") == api[0]),
                    None,
                )
            elif resource and target and not target.detail.ready:
                blames = ref_of(resource, target)
            severity, cause = Severity.WARNING if sure else Severity.INFO, f"cannot scale {kind} {name}: {why}"
            yield Finding(severity, ref, cause, fix, (stated(ref, failing),), affected, blames=blames)
        elif limited and limited.reason == "TooManyReplicas" and spec.get("maxReplicas") != spec.get("minReplicas"):
            cause = f"{kind} {name} needs more pods than maxReplicas {spec.get('maxReplicas')} allows"
            fix = "Raise maxReplicas, or find what drives the load."
            yield Finding(Severity.WARNING, ref, cause, fix, (stated(ref, limited),), affected)


def _unrequested(facts: Facts, target: Ref, autoscaler: dict[str, object]) -> str:
    metrics = autoscaler.get("metrics")
    for metric in metrics if isinstance(metrics, list) else []:
        if dig(metric, "resource", "target", "type") == "Utilization":
            name, template = metric["resource"]["name"], dig(facts.whole(target), "spec", "template", "spec")
            for each in dig(template, "containers") or []:
                if not any(dig(each, "resources", side, name) for side in ("requests", "limits")):
                    return f"container {each['name']} has no {name} request"
    return ""


def budgets(facts: Facts) -> Iterator[Finding]:
    covered: dict[str, Ref] = {}
    for row in facts.each(BUDGETS):
        ref, spec, status = ref_of(BUDGETS, row), row.detail.spec, row.detail.status
        if (labels := spec.get("selector")) is None or facts.now - row.created < SETTLE:
            continue
        exact, selector = labels.get("matchLabels"), Selector.of(labels)
        candidates = facts.labelled(PODS, row.namespace, exact) if exact else facts.rows(PODS, row.namespace)
        pods = [pod for pod in candidates or [] if not pod.detail.finished and selector.matches(pod.labels)]
        owners = tuple(dict.fromkeys(facts.owners(PODS, pod)[-1] for pod in pods[:20]))
        rule = some([f"{key} {spec[key]}" for key in ("minAvailable", "maxUnavailable") if key in spec])
        evidence = (field(ref, "spec", rule), field(ref, "status.disruptionsAllowed", status.get("disruptionsAllowed")))
        # An operator that guards its own pods lifts the guard itself.
        severity = Severity.INFO if row.owners else Severity.WARNING
        healthy = status.get("currentHealthy", 0)
        if pods and not status.get("disruptionsAllowed") and healthy >= max(status.get("expectedPods", 0), len(pods)):
            cause = f"it blocks every eviction, and so every drain: {rule} with all {healthy} pods healthy"
            yield Finding(severity, ref, cause, "Allow one disruption, or add a replica.", evidence, owners)
        elif other := next((covered[pod.uid] for pod in pods if pod.uid in covered), None):
            cause = f"it covers the same pods as {other}, and a pod under two budgets cannot be evicted"
            yield Finding(severity, ref, cause, "Keep one budget for each pod.", evidence[:1], (other, *owners))
        covered |= {pod.uid: ref for pod in pods}

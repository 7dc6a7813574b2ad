"""Following a write to its end: ready, gone, or stalled and why."""

from collections.abc import Callable

import attrs
import trio

from korvid.changes.change import Outcome, Request
from korvid.changes.history import revisions
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.errors import NotFound, Unreachable
from korvid.k8s.nested import dig
from korvid.k8s.pods import containers_of, pod_selector
from korvid.k8s.resources import DAEMON_SETS, DEPLOYMENTS, JOBS, PODS, WORKLOADS, Ref
from korvid.k8s.units import timestamp
from korvid.nursery.supervise import Backoff

_PATIENCE = 5  # seconds with no progress before a pod's trouble counts
_OVERDUE = 30
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing", "Pending")


@attrs.frozen
class Ending:
    ok: bool
    text: str  # `3/3 ready`, `stalled: pod web-1: ImagePullBackOff: ...`


@attrs.frozen
class _Seen:
    text: str
    ended: bool = False
    stalled: str = ""


async def follow(
    cluster: Cluster, outcome: Outcome, report: Callable[[str], object] = lambda _: None, seconds: float = 600
) -> Ending:
    """Wait until the cluster has caught up with a change. `report` gets each state on the way."""
    steps = [step for step in outcome.change.steps if isinstance(step, Request) and step in outcome.results]
    steps = [step for step in steps if step.removes or step.ref.resource in (*WORKLOADS, PODS)]
    # That its pod is ready says nothing of a debug container.
    steps = [step for step in steps if step.subresource != "ephemeralcontainers"]
    if not outcome.ok:
        return Ending(False, outcome.message)
    latest = "done"

    def tell(place: int, text: str) -> None:
        nonlocal latest
        report(latest := text if len(steps) == 1 else f"{place} of {len(steps)} settled; {steps[place].ref}: {text}")

    with trio.move_on_after(seconds):
        try:
            for place, step in enumerate(steps):
                made = {} if step.removes else dig(outcome.results[step], "metadata") or {}
                ref = attrs.evolve(step.ref, name=made.get("name", step.ref.name), uid=made.get("uid", step.ref.uid))
                seen = await _settle(cluster, ref, step.removes, lambda text, place=place: tell(place, text))  # type: ignore[misc]
                if seen.stalled:
                    return Ending(False, f"stalled: {f'{ref}: ' if len(steps) > 1 else ''}{seen.stalled}")
                latest = seen.text
            if outcome.change.verify and (left := await outcome.change.verify()):
                return Ending(False, f"stalled: {left}")
        except KorvidError as error:
            return Ending(False, f"done, but it could not be followed: {error}")
        if len(steps) > 1:
            return Ending(True, f"all {len(steps)} {'gone' if all(step.removes for step in steps) else 'settled'}")
        return Ending(True, latest)
    return Ending(False, f"not finished after {seconds:g} s: {latest}")


async def _settle(cluster: Cluster, ref: Ref, removed: bool, report: Callable[[str], object]) -> _Seen:
    backoff, last, since = Backoff(0.1, 1.5), "", trio.current_time()
    while True:
        try:
            live = await cluster.get(ref)
            seen = _going(live, cluster.api.now()) if removed else _state(ref, live)
            if seen.ended or seen.stalled:
                return seen
            if seen.text != last:
                report(last := seen.text)
                since = trio.current_time()
            elif not removed and trio.current_time() - since > _PATIENCE:
                pods = [live] if ref.resource == PODS else await _current_pods(cluster, ref, live)
                if pod := next(filter(_trouble, pods), None):
                    return _Seen(seen.text, stalled=f"{_way_out(live, pod)}{_trouble(pod)} ({seen.text})")
                backoff = Backoff(3, 3)
        except NotFound:
            return _Seen("gone", ended=True, stalled="" if removed else "it was deleted")
        except Unreachable as error:
            report(last := str(error))
        await backoff.wait()


def _going(live: Manifest, now: float) -> _Seen:
    due = timestamp(dig(live, "metadata", "deletionTimestamp"))
    if not due or now < due + _OVERDUE:
        return _Seen("terminating")
    if finalizers := dig(live, "metadata", "finalizers"):
        return _Seen("terminating", stalled=f"waiting for finalizers {', '.join(finalizers)}")
    if live["kind"] == "Pod":
        return _Seen("terminating", stalled=f"node {dig(live, 'spec', 'nodeName')} has not confirmed that it stopped")
    held = [each.get("message", "") for each in _conditions(live).values() if each["status"] == "True"]
    return _Seen("terminating", stalled="; ".join(held) or "it is still terminating")


def _conditions(live: Manifest) -> dict[str, Manifest]:
    return {each["type"]: each for each in dig(live, "status", "conditions") or []}


def _state(ref: Ref, live: Manifest) -> _Seen:
    spec, status, conditions = live["spec"], live.get("status") or {}, _conditions(live)
    true = {name for name, each in conditions.items() if each["status"] == "True"}
    if ref.resource == PODS:
        failed = status.get("phase") == "Failed"
        ended = "Ready" in true or status.get("phase") == "Succeeded"
        return _Seen("ready" if "Ready" in true else status.get("phase", "").lower(), ended, "it failed" * failed)
    if ref.resource == JOBS:
        if "Failed" in true:
            return _Seen("failed", stalled=f"{ref} failed: {conditions['Failed'].get('message', '')}")
        text = "complete" if "Complete" in true else "suspended" if spec.get("suspend") else "running"
        return _Seen(f"{ref} {text}", text != "running")
    if ref.resource == DAEMON_SETS:
        wanted, ready = status.get("desiredNumberScheduled", 0), status.get("numberReady", 0)
        total, updated = wanted, status.get("updatedNumberScheduled", 0)
    else:
        wanted, ready, total = spec.get("replicas", 1), status.get("readyReplicas", 0), status.get("replicas", 0)
        updated = total if ref.resource.kind == "ReplicaSet" else status.get("updatedReplicas", 0)
    text = f"{ready}/{wanted} ready"
    if status.get("observedGeneration", 0) < live["metadata"].get("generation", 0):
        return _Seen("waiting for its controller")
    # Some strategies leave old pods alone on purpose.
    manual = spec.get("paused") or dig(spec, "updateStrategy", "type") == "OnDelete"
    due = 0 if manual else wanted - (dig(spec, "updateStrategy", "rollingUpdate", "partition") or 0)
    text += f", {updated} up to date" if updated < wanted else f", {total - wanted} to stop" if total > wanted else ""
    if ready == total == wanted and updated >= due:
        return _Seen(text, ended=True)
    if "ReplicaFailure" in true:
        return _Seen(text, stalled=conditions["ReplicaFailure"].get("message", "pods cannot be created"))
    if dig(conditions, "Progressing", "reason") == "ProgressDeadlineExceeded":
        return _Seen(text, stalled=f"its progress deadline passed ({text})")
    return _Seen(text)


async def _current_pods(cluster: Cluster, ref: Ref, live: Manifest) -> list[Manifest]:
    labels = str(pod_selector(live))
    if ref.resource == DEPLOYMENTS and (known := await revisions(cluster, ref, live)):
        labels += f",pod-template-hash={known[-1].hash}"  # the old pods' trouble may be why it was changed
    return await cluster.objects(PODS, ref.namespace, labels=labels) if labels else []


def _way_out(live: Manifest, pod: Manifest) -> str:
    """An ordered StatefulSet waits for a broken pod to be ready before it replaces it, even after a rollback."""
    ordered = dig(live, "spec", "podManagementPolicy") == "OrderedReady"
    outdated = dig(pod, "metadata", "labels", "controller-revision-hash") != dig(live, "status", "updateRevision")
    if ordered and outdated and not dig(live, "spec", "updateStrategy", "rollingUpdate", "partition"):
        return f"delete pod {pod['metadata']['name']}, which is not replaced until it is ready; "
    return ""


def _trouble(pod: Manifest) -> str:
    name, scheduled = pod["metadata"]["name"], _conditions(pod).get("PodScheduled", {})
    if pod["metadata"].get("deletionTimestamp"):
        return ""
    if scheduled.get("reason") == "Unschedulable":
        return f"pod {name} is Unschedulable: {scheduled.get('message', '')}"
    for each in containers_of(pod):
        if each.phase == "waiting" and each.state not in _ON_ITS_WAY:
            return f"pod {name}: {each.state}: {each.details.get('message', '')}".rstrip(": ")
        if each.phase == "terminated" and each.details.get("exitCode") and each.restarts:
            return f"pod {name}: {each.name} keeps exiting with code {each.details['exitCode']}"
    return ""

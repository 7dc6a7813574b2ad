"""The first look at every pod, from its status alone. Only pods that it picks out cost further reads."""

import enum
from typing import NamedTuple

from korvid.diagnose.facts import SETTLE
from korvid.diagnose.shapes import ContainerStatus, Pod, condition
from korvid.k8s.units import HOUR, MINUTE, timestamp

_ON_ITS_WAY = ("", "ContainerCreating", "PodInitializing")
_CRASHED = ("CrashLoopBackOff", "RunContainerError", "PostStartHookError")
_PULL = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")


class Trouble(enum.IntEnum):
    """The most telling first."""

    CRASH = enum.auto()
    PULL = enum.auto()
    CREATE = enum.auto()
    UNSCHEDULED = enum.auto()
    PREPARING = enum.auto()
    HANG = enum.auto()
    UNREADY = enum.auto()
    HELD = enum.auto()
    FAILED = enum.auto()
    RESTARTED = enum.auto()


class Symptom(NamedTuple):
    trouble: Trouble
    container: str = ""


def symptom_of(pod: Pod, created: float, now: float) -> Symptom | None:
    status = pod.status
    containers = (*status.init_container_statuses, *status.container_statuses)
    if status.phase == "Succeeded":
        return None
    if status.phase == "Failed":
        failed = (each.name for each in containers if each.state.terminated and each.state.terminated.exit_code)
        return Symptom(Trouble.FAILED, next(failed, ""))
    if pod.ready and not any(each.restart_count or each.state.waiting for each in containers):
        return None
    once = {each.name for each in pod.spec.init_containers if each.restart_policy != "Always"}
    for each in containers:
        reason = each.state.waiting.reason if each.state.waiting else ""
        if reason in _PULL:
            return Symptom(Trouble.PULL, each.name)
        if reason not in _ON_ITS_WAY + _CRASHED:
            return Symptom(Trouble.CREATE, each.name) if now - created > SETTLE else None
        if reason in _CRASHED or _crashes(each, now, ends=each.name in once or pod.spec.restart_policy != "Always"):
            return Symptom(Trouble.CRASH, each.name)
    if not pod.ready and now - (unready_since(pod) or created) > SETTLE:
        if not pod.spec.node_name:
            return Symptom(Trouble.UNSCHEDULED)
        if waited_for := next((each for each in containers if each.state.running and not each.ready), None):
            return Symptom(Trouble.HANG if waited_for.name in once else Trouble.UNREADY, waited_for.name)
        if status.phase == "Pending":
            return Symptom(Trouble.PREPARING)
        # A Job's pod is not ready once its first container has finished.
        if condition(status.conditions, "Ready", "False") and not any(
            each.state.terminated for each in status.container_statuses
        ):
            return Symptom(Trouble.HELD)
    for each in containers:
        if each.state.running and (last := each.last_state.terminated):
            ago = now - timestamp(last.finished_at)
            if (last.reason == "OOMKilled" and ago < HOUR) or (each.restart_count >= 3 and ago < 10 * MINUTE):
                return Symptom(Trouble.RESTARTED, each.name)
    return None


def unready_since(pod: Pod) -> float:
    unready = condition(pod.status.conditions, "Ready", "False")
    return timestamp(unready.last_transition_time) if unready else 0


def _crashes(container: ContainerStatus, now: float, *, ends: bool) -> bool:
    """Between crashes, a container has recovered only once it has well outlived its last run."""
    if ended := container.state.terminated:
        return bool(ended.exit_code) or (not ends and container.restart_count > 0)
    running, last = container.state.running, container.last_state.terminated
    if not running or not last or container.restart_count < (2 if container.ready else 1):
        return False
    started = timestamp(last.started_at)
    lasted = timestamp(last.finished_at) - started if started > 0 else 0
    if lasted > (HOUR if container.restart_count >= 5 else 10 * MINUTE):
        return False
    return now - timestamp(running.started_at) < 2 * lasted + 10

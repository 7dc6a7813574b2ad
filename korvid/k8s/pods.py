"""Reading pods and what selects them."""

from collections.abc import Mapping
from typing import Any

import attrs

from korvid.k8s.selectors import Selector
from korvid.k8s.units import timestamp

DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


@attrs.frozen
class PodContainer:
    name: str
    role: str  # init, sidecar, main or ephemeral
    spec: dict[str, Any]
    status: dict[str, Any]

    @property
    def phase(self) -> str:
        """waiting, running or terminated."""
        return str(next(iter(self.status.get("state") or {}), "waiting"))

    @property
    def details(self) -> dict[str, Any]:
        return dict((self.status.get("state") or {}).get(self.phase) or {})

    @property
    def state(self) -> str:
        """One word: `Running`, `CrashLoopBackOff`, `Completed`."""
        return str(self.details.get("reason") or {"waiting": "Pending"}.get(self.phase, self.phase.title()))

    @property
    def restarts(self) -> int:
        return int(self.status.get("restartCount", 0))

    @property
    def started(self) -> float:
        return timestamp(self.details.get("startedAt"))


def containers_of(pod: Mapping[str, Any]) -> list[PodContainer]:
    """Every container, in the order in which they start."""
    containers = []
    for role, prefix in (("init", "initC"), ("main", "c"), ("ephemeral", "ephemeralC")):
        statuses = {each["name"]: each for each in (pod.get("status") or {}).get(f"{prefix}ontainerStatuses") or []}
        for spec in pod["spec"].get(f"{prefix}ontainers") or []:
            sidecar = role == "init" and spec.get("restartPolicy") == "Always"
            containers.append(
                PodContainer(spec["name"], "sidecar" if sidecar else role, spec, statuses.get(spec["name"], {}))
            )
    return containers


def pod_selector(manifest: Mapping[str, Any]) -> Selector:
    """Of a workload or a Service. An empty one means that it selects no pods, so check before using it."""
    selector = (manifest.get("spec") or {}).get("selector")
    return Selector.of(selector) if isinstance(selector, dict) else Selector()

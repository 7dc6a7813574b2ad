"""One troubled pod, read in full, that stands for all that fail in the same way."""

from typing import Any

import attrs

from korvid.diagnose.facts import Facts, field
from korvid.diagnose.report import Evidence, Finding, Severity
from korvid.diagnose.rules.logs import errors_in, lines_of
from korvid.diagnose.shapes import ContainerStatus, Pod
from korvid.k8s.cluster import Manifest
from korvid.k8s.details import EventDetail
from korvid.k8s.pods import containers_of
from korvid.k8s.resources import Ref
from korvid.k8s.units import timestamp

# What the kubelet sends, as a success, for a run that it has already cleared away.
_NO_LOG = "unable to retrieve container logs"


class Patient:
    def __init__(self, facts: Facts, ref: Ref, manifest: Manifest, pod: Pod, container: str) -> None:
        self.facts, self.ref, self.manifest, self.pod = facts, ref, manifest, pod
        self.version = manifest["metadata"].get("resourceVersion", "")
        self.age = facts.now - timestamp(manifest["metadata"].get("creationTimestamp"))
        self.start_up = 0.0  # how long its ready siblings took, if it has any
        self.log_unread = False
        chosen = next((each for each in containers_of(manifest) if each.name == container), None)
        self.container: dict[str, Any] = chosen.spec if chosen else {}
        self._init = bool(chosen and chosen.role != "main")
        self.who = f"{chosen.role} container {container}".removeprefix("main ") if chosen else "the pod"
        if chosen and not self._init and len(pod.spec.containers) == 1:
            self.who = "it"  # a row has little room, and better uses for it
        statuses = (*pod.status.init_container_statuses, *pod.status.container_statuses)
        self.status = next((each for each in statuses if each.name == container), ContainerStatus(container))

    def finding(
        self, cause: str, fix: str, *evidence: Evidence, sure: bool = True, blames: Ref | None = None
    ) -> Finding:
        """What may yet pass by itself is only information."""
        return Finding(Severity.WARNING if sure else Severity.INFO, self.ref, cause, fix, evidence, blames=blames)

    def setting(self, path: str, value: object) -> Evidence:
        return field(self.ref, f"spec.{'initC' if self._init else 'c'}ontainers.{self.status.name}.{path}", value)

    def state(self, path: str, value: object) -> Evidence:
        statuses = f"status.{'initC' if self._init else 'c'}ontainerStatuses"
        return field(self.ref, f"{statuses}.{self.status.name}.{path}", value)

    def event(self, reason: str, containing: str = "") -> EventDetail | None:
        """The newest one that is not about another container."""
        for event in self.facts.events(self.ref, self.version):
            path = event.involved_object.field_path
            ours = not path or not self.container or path.endswith(f"{{{self.status.name}}}")
            if ours and event.reason == reason and containing.lower() in event.message.lower():
                return event
        return None

    def log(self, *, previous: bool) -> tuple[list[str], list[Evidence]]:
        """The log's lines, and the telling ones as evidence: errors first, then the last."""
        ref = attrs.evolve(self.ref, container=self.status.name)
        text = self.facts.log(ref, previous=previous, version=self.version)
        if text and text.startswith(_NO_LOG) and self.status.last_state.terminated:
            previous = not previous
            text = self.facts.log(ref, previous=previous, version=self.version)
        self.log_unread = text is None or text.startswith(_NO_LOG)
        lines = [] if self.log_unread else lines_of(text or "")
        telling = dict.fromkeys([*errors_in(lines), *(line.strip() for line in lines[-1:])])
        return lines, [Evidence("log", ref, line, previous=previous) for line in telling]

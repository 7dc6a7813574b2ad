"""Startup, liveness and readiness probes."""

import re
from typing import Any

from korvid.diagnose.facts import PATIENCE, SETTLE, happened, some
from korvid.diagnose.report import Evidence, Finding, quote
from korvid.diagnose.rules.dependencies import with_dependency
from korvid.diagnose.rules.logs import errors_in
from korvid.diagnose.rules.patient import Patient
from korvid.diagnose.rules.symptoms import unready_since
from korvid.diagnose.shapes import State
from korvid.k8s.units import age, timestamp

# Answers that waiting will not change.
_FINAL = re.compile(r"statuscode: 4(?!29)\d\d|executable file not found|errored|HTTP response to HTTPS|unimplemented")
_LISTENING = re.compile(r"(?:listening|serving|started) .{0,60}?(?:port |:)(\d{2,5})\b(?![.:]\d)", re.IGNORECASE)


def action(probe: dict[str, Any]) -> str:
    if http := probe.get("httpGet"):
        return f"GET {http.get('path', '/')} on port {http.get('port')}"
    if command := (probe.get("exec") or {}).get("command"):
        return quote(" ".join(command), 120)
    return f"{'gRPC' if 'grpc' in probe else 'TCP'} port {_port(probe)}"


def _port(probe: dict[str, Any]) -> int | str | None:
    return next((probe[kind].get("port") for kind in ("httpGet", "tcpSocket", "grpc") if kind in probe), None)


def _budget(probe: dict[str, Any]) -> int:
    """The seconds that the kubelet allows before it acts."""
    return int(probe.get("initialDelaySeconds", 0) + probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3))


class _Failure:
    """What one probe asks, and what it gets."""

    def __init__(self, patient: Patient, kind: str, lines: list[str]) -> None:
        self.probe = probe = patient.container.get(f"{kind}Probe") or {}
        event = patient.event("Unhealthy", f"{kind} probe")
        self.evidence = [happened(patient.ref, event)] if event else []
        self.evidence.append(patient.setting(f"{kind}Probe", f"{action(probe)}, {_budget(probe)}s allowed"))
        message = event.message if event else ""
        self.refused = "connection refused" in message
        answer = message.partition(": ")[2].strip()
        if self.refused and _port(probe):
            answer = "connection refused"
        elif re.search("deadline exceeded|timed out|timeout", answer, re.IGNORECASE) and _port(probe):
            answer = f"no answer within timeoutSeconds {probe.get('timeoutSeconds', 1)}"
        ports = patient.container.get("ports") or []
        known = [value for port in ports for value in (port.get("containerPort"), port.get("name"))]
        self.wrong_port = bool(ports and _port(probe) not in (None, *known) and "statuscode" not in message)
        self.final = self.wrong_port or bool(_FINAL.search(message))
        self.text = f"{kind} probe ({action(probe)})"
        self.answer = f": {quote(answer, 200)}" if answer else ""
        if self.wrong_port:
            self.answer += f"; the container declares port {some([str(port['containerPort']) for port in ports])}"
        listening = [found[1] for line in lines if (found := _LISTENING.search(line))]
        if self.refused and listening and not ports and str(_port(probe)) not in listening:
            self.final, self.answer = True, f"{self.answer}; its log says that it listens on {listening[-1]}"
        self.fix = "Point the probe at what the container serves." if self.final else ""


def killed(patient: Patient, ended: State, lines: list[str], *evidence: Evidence) -> Finding | None:
    """If it was the kubelet that ended the last run."""
    for kind in ("startup", "liveness"):
        if f"{kind}Probe" not in patient.container:
            continue
        event = patient.event("Killing", f"failed {kind} probe")
        # Events are rate-limited, so a signal's exit code counts even where the last kill has no event of its own.
        signalled = ended.exit_code in (0, 137, 143) and (event or patient.event("Unhealthy", f"{kind} probe"))
        if signalled or (event and event.last_seen >= timestamp(ended.started_at)):
            failure = _Failure(patient, kind, lines)
            fix = "Find why it stops answering, or loosen the probe."
            if kind == "startup" or failure.refused:
                fix = f"It gets {_budget(failure.probe)}s to start: allow more in a startupProbe, or correct the probe."
            cause = f"{patient.who} is killed by its failing {failure.text}{failure.answer}"
            return patient.finding(cause, failure.fix or fix, *failure.evidence, *evidence)
    return None


def unready(patient: Patient) -> Finding | None:
    now, started = patient.facts.now, timestamp((patient.status.state.running or State()).started_at)
    kind = "startup" if "startupProbe" in patient.container and not patient.status.started else "readiness"
    if f"{kind}Probe" not in patient.container:
        cause, mark = f"{patient.who} runs, but is not marked ready", patient.state("ready", "false")
        return patient.finding(cause, "Check its node's kubelet.", mark) if now - started > PATIENCE else None
    lines, logged = patient.log(previous=False)
    failure = _Failure(patient, kind, lines)
    delay, since = failure.probe.get("initialDelaySeconds", 0), unready_since(patient.pod)
    if now - started < delay + SETTLE:
        return None
    if failure.final or since > started + delay + SETTLE:  # the latter was ready once
        allowed = 0.0
    elif kind == "startup":
        allowed = _budget(failure.probe) + SETTLE
    else:
        allowed = max(delay + PATIENCE, _budget(failure.probe), 2 * patient.start_up)
    sure = now - started > allowed
    state = "is not ready" if sure else f"is still starting after {age(now - started)}"
    cause = f"{patient.who} {state}: its {failure.text} fails{failure.answer}"
    if not failure.final and (errors := errors_in(lines[-10:], 1)):
        cause += f"; it logs {quote(errors[0], 200)!r}"
    fix = failure.fix or ("Find in its log what it lacks." if sure else "Nothing yet.")
    finding = patient.finding(cause, fix, *failure.evidence, *logged, sure=sure)
    command = " ".join((failure.probe.get("exec") or {}).get("command") or [])
    return finding if failure.final else with_dependency(patient, finding, [*lines, failure.answer], command)

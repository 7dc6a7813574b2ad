"""Why a container does not start, or does not stay up."""

import re
import signal

from korvid.diagnose.facts import PATIENCE, field, happened, some, stated
from korvid.diagnose.report import Evidence, Finding, quote
from korvid.diagnose.rules import probes
from korvid.diagnose.rules.dependencies import with_dependency
from korvid.diagnose.rules.logs import errors_in, is_repeating, weight_of
from korvid.diagnose.rules.patient import Patient
from korvid.diagnose.shapes import State, condition
from korvid.errors import did_you_mean
from korvid.k8s.nested import dig
from korvid.k8s.ownership import references
from korvid.k8s.resources import CONFIG_MAPS, NODES, Ref
from korvid.k8s.units import MINUTE, age, timestamp

_LONG_WAIT = 10 * MINUTE  # a migration or a large image may well take minutes
_CODES = {126: "command not executable", 127: "command not found"}
_PULL_FAILURES = (
    (r"no match for platform", "it is not built for the node's platform", "Publish it for that architecture."),
    (r"toomanyrequests|rate limit|429 too", "the registry limits the rate of pulls", "Sign in, or use a mirror."),
    (r"x509|certificate|https client", "TLS to the registry fails", "Make the nodes trust the registry."),
    (r"connection refused", "the registry refuses connections", "Check the registry's host and port."),
    (r"no such host|lookup ", "the registry's name does not resolve", "Check the registry's host name."),
    (r"timeout|deadline|unreachable|no route", "the registry cannot be reached", "Check the node's route to it."),
    (
        r"unauthorized|denied|forbidden|authoriz|no basic auth",
        "the registry denies access, or has no such repository",
        "Check the repository's name and the pod's imagePullSecrets.",
    ),
    (r"not found|manifest unknown", "the registry has no such image or tag", "Correct the tag, or push the image."),
    (r"pull policy of never", "it is not on the node and imagePullPolicy is Never", "Load it, or change the policy."),
    (r"invalid reference|couldn't parse", "that is not a valid image name", "Correct the image's name."),
    (r"no space left", "the node's disk is full", "Free disk space on the node."),
)
_ABSENT = re.compile(r'(secret|configmap)s? "([^"]+)" not found')
_NO_KEY = re.compile(r"couldn't find key (\S+) in (ConfigMap|Secret) [^/\s]+/(\S+)")
_NO_ITEM = re.compile(r'volume "([^"]+)".*non-existent (config|secret) key: (\S+)')


def crash(patient: Patient) -> Finding:
    status, who = patient.status, patient.who
    ended = status.state.terminated or status.last_state.terminated or State()
    waiting = status.state.waiting or State()
    summary = f"{ended.reason or 'ended'}, exit code {ended.exit_code}, {status.restart_count} restarts"
    state = patient.state("state" if status.state.terminated else "lastState", f"{summary} {ended.message}")
    if ended.reason in ("StartError", "ContainerCannotRun") or waiting.reason == "RunContainerError":
        return _start_error(patient, ended.message or waiting.message, state)
    lines, logged = patient.log(previous=bool(status.last_state.terminated and not status.state.terminated))
    if ended.reason == "OOMKilled":
        return _out_of_memory(patient, state, *logged[-1:])
    if hook := patient.event("FailedPostStartHook"):
        handler = probes.action(dig(patient.container, "lifecycle", "postStart") or {})
        cause = f"{who} is killed because its postStart hook ({handler}) fails"
        return patient.finding(cause, "Correct or remove the hook.", happened(patient.ref, hook), state)
    if killed := probes.killed(patient, ended, lines, state, *logged):
        return with_dependency(patient, killed, lines)
    if not ended.exit_code and (status.state.terminated or status.last_state.terminated):
        cause = f"{who} exits with code 0, and restartPolicy Always starts it again and again"
        return patient.finding(cause, "Keep its process in the foreground, or run it as a Job.", state, *logged)
    said = quote(logged[0].text if logged else ended.message, 240)
    if said and logged and not errors_in(lines):
        said = f"its last line is {said!r}"
    elif logged and logged[-1] is not logged[0] and weight_of(lines[-1]) >= 0 and logged[-1].text in lines[-1]:
        said += f"; then: {quote(logged[-1].text, 160)}"
    cause = f"{who} exits with {_code(ended.exit_code)}" + (f": {said}" if said else "")
    fix = "Correct what the log names." if said else "It left no message: check its command and arguments."
    if patient.log_unread and not said:
        cause, fix = f"{cause}; its log could not be read", "Read the log of its last run."
    evidence = [*logged, state]
    if not said and (command := [*patient.container.get("command", []), *patient.container.get("args", [])]):
        evidence.append(patient.setting("command", " ".join(command)))
    context = (patient.manifest["spec"].get("securityContext") or {}) | patient.container.get("securityContext", {})
    for name, sign in (("readOnlyRootFilesystem", "read-only file"), ("runAsUser", "permission denied|not permitted")):
        if context.get(name) and re.search(sign, said, re.IGNORECASE):
            cause += f" (its securityContext has {name}: {str(context[name]).lower()})"
            fix = "Mount a volume that it may write to, or change its securityContext."
    return with_dependency(patient, patient.finding(cause, fix, *evidence), lines)


def _code(code: int) -> str:
    signals = {128 + each: each.name for each in signal.Signals}
    return f"code {code}" + (f" ({meaning})" if (meaning := (_CODES | signals).get(code)) else "")


def _out_of_memory(patient: Patient, *evidence: Evidence) -> Finding:
    if limit := dig(patient.container, "resources", "limits", "memory"):
        cause = f"{patient.who} is OOMKilled at its memory limit of {limit}"
        setting = patient.setting("resources.limits.memory", limit)
        return patient.finding(cause, "Raise the limit, or find what uses the memory.", *evidence, setting)
    cause = f"{patient.who} is OOMKilled with no memory limit of its own: node {patient.pod.spec.node_name} ran out"
    return patient.finding(cause, "Request the memory that it needs, so that it lands where there is room.", *evidence)


def _start_error(patient: Patient, message: str, state: Evidence) -> Finding:
    detail = re.split(r"(?:during container init|start container process): ", message)[-1].removesuffix(": unknown")
    fix = "Correct its command, or use an image that has it." if "exec" in detail else "Correct the container's spec."
    return patient.finding(f"{patient.who} cannot start: {detail}", fix, state)


def restarted(patient: Patient) -> Finding:
    status, last = patient.status, patient.status.last_state.terminated or State()
    ago = age(patient.facts.now - timestamp(last.finished_at))
    state = patient.state("lastState", f"{last.reason}, exit code {last.exit_code}, {status.restart_count} restarts")
    if last.reason == "OOMKilled" and status.restart_count >= 3:
        return _out_of_memory(patient, state)
    cause = f"{patient.who} runs again after restart {status.restart_count}, {ago} ago ({last.reason})"
    return patient.finding(cause, "Nothing, unless it happens again.", state, sure=False)


def failed(patient: Patient) -> Finding:
    status = patient.manifest["status"]
    if not status.get("reason") and patient.container:
        return crash(patient)
    reason, message = status.get("reason") or "Failed", status.get("message") or "no reason is given"
    fixes = {
        "Evicted": "Set requests and limits that cover what it uses, and check the node.",
        "DeadlineExceeded": "Raise activeDeadlineSeconds, or find why it is slow.",
    }
    what = f"was evicted from node {patient.pod.spec.node_name}" if reason == "Evicted" else f"failed ({reason})"
    if reason == "DeadlineExceeded":
        what = f"ran past its activeDeadlineSeconds of {patient.manifest['spec'].get('activeDeadlineSeconds')}"
    return patient.finding(
        f"the pod {what}: {message}",
        fixes.get(reason, "Correct what the kubelet objects to, and create the pod again."),
        field(patient.ref, "status.message", f"{reason}: {message}"),
    )


def pull(patient: Patient) -> Finding:
    waiting, image = patient.status.state.waiting or State(), patient.container.get("image", "")
    event = patient.event("Failed", "failed to pull")
    message = f"{waiting.message} {event.message if event else ''}".replace(image, "").lower()
    why, fix = next(
        ((why, fix) for sign, why, fix in _PULL_FAILURES if re.search(sign, message)),
        ((event.message if event else waiting.message).rpartition(": ")[2], "Check the image's name and registry."),
    )
    evidence = [patient.state("state", f"{waiting.reason}: {waiting.message}"), patient.setting("image", image)]
    evidence += [happened(patient.ref, event)] if event and event.message not in waiting.message else []
    if secret := patient.event("FailedToRetrieveImagePullSecret"):
        names = re.search(r"\((.*?)\)", secret.message)
        why += f", and its image pull Secret {names[1] if names else ''} does not exist"
        evidence.append(happened(patient.ref, secret))
    return patient.finding(f"{patient.who} cannot pull image {image}: {why}", fix, *evidence)


def create(patient: Patient) -> Finding:
    waiting = patient.status.state.waiting or State()
    state = patient.state("state", f"{waiting.reason}: {waiting.message}")
    if missing := _missing(patient, waiting.message):
        return patient.finding(f"{missing}, and {patient.who} reads a variable from it", _SUPPLY, state)
    fix = "Correct the container's spec."
    if "runAsNonRoot" in waiting.message or "non-root" in waiting.message:
        fix = "Set securityContext.runAsUser to a number other than 0, or use an image that has such a user."
    detail = waiting.message.partition(" (pod: ")[0] or waiting.reason
    return patient.finding(f"{patient.who} cannot start: {detail}", fix, state)


_SUPPLY = "Create what is missing, or correct the reference to it."


def _missing(patient: Patient, message: str) -> str:
    """The ConfigMap, Secret or key that the kubelet could not find. No Secret is ever read for this."""
    facts, namespace = patient.facts, patient.ref.namespace
    if absent := _ABSENT.search(message):
        if absent[1] == "secret":
            return f"Secret {absent[2]} does not exist"
        names = [row.name for row in facts.rows(CONFIG_MAPS, namespace) or []]
        return f"ConfigMap {absent[2]} does not exist{_near(absent[2], names)}"
    if keyless := _NO_KEY.search(message):
        key, kind, name = keyless.groups()
    elif item := _NO_ITEM.search(message):
        key, kind = item[3], "Secret" if item[2] == "secret" else "ConfigMap"
        used = (each for each in references(patient.manifest) if each.how == f"volume {item[1]}" and key in each.keys)
        name = next((each.name for each in used), f"of volume {item[1]}")
    else:
        return ""
    held = facts.whole(Ref(CONFIG_MAPS, namespace, name)) if kind == "ConfigMap" and " " not in name else None
    keys = list(dig(held, "data") or {})
    return f"{kind} {name} has no key {key}" + (f" (it has {some(keys)})" if keys else "")


def _near(name: str, names: list[str]) -> str:
    return f" ({hint[2:]})" if (hint := did_you_mean(name, [each for each in names if each != name])) else ""


def preparing(patient: Patient) -> Finding | None:
    """Scheduled, with no container started: volumes, the network or an image are being fetched."""
    facts, node = patient.facts, patient.pod.spec.node_name
    events = [each for each in facts.events(patient.ref, patient.version) if each.reason != "FailedScheduling"]
    pulling = next((each for each in events if each.reason in ("Pulling", "Pulled")), None)
    warnings = [each for each in events if each.type == "Warning" and "DNS" not in each.reason]
    warnings = [each for each in warnings if not pulling or each.last_seen > pulling.last_seen]
    # "Unable to attach or mount volumes: timed out" only sums up an earlier, more exact event.
    if event := min(warnings, key=lambda each: each.message.startswith("Unable to attach"), default=None):
        evidence = happened(patient.ref, event)
        if missing := _missing(patient, event.message):
            return patient.finding(f"{missing}, and the pod mounts it", _SUPPLY, evidence)
        what, fix = "cannot start", f"Check the kubelet of node {node}."
        if "Sandbox" in event.reason or "SandBox" in event.reason or "Network" in event.reason:
            what, fix = "gets no sandbox", f"Check the network plugin and the container runtime of node {node}."
        elif "Mount" in event.reason or "Volume" in event.reason:
            what, fix = "cannot mount a volume", "Check the volume's source and its driver, and who else holds it."
        sure = patient.age > PATIENCE or bool(re.search("hostPath|not found|not exist", event.message))
        return patient.finding(f"the pod {what}: {event.message}", fix, evidence, sure=sure)
    if patient.age < PATIENCE:
        return None
    if pulling and pulling.reason == "Pulling":
        cause = f"the pod has been starting for {age(patient.age)}: {pulling.message}"
        fix = "Check the image's size, and the node's route to the registry."
        return patient.finding(cause, fix, happened(patient.ref, pulling), sure=patient.age > _LONG_WAIT)
    hooks = [hook for each in patient.manifest["spec"]["containers"] if (hook := dig(each, "lifecycle", "postStart"))]
    if hooks and any(each.reason == "Started" for each in events):
        cause = f"its postStart hook ({probes.action(hooks[0])}) has not returned in {age(patient.age)}"
        return patient.finding(
            cause, "Make the hook end.", field(patient.ref, "spec.containers", "has a postStart hook")
        )
    gone = facts.lacks(NODES, "", node)
    cause = f"node {node} {'does not exist' if gone else f'has not started the pod in {age(patient.age)}'}"
    return patient.finding(cause, "Check that node and its kubelet.", field(patient.ref, "spec.nodeName", node))


def hang(patient: Patient) -> Finding | None:
    waited = patient.facts.now - timestamp((patient.status.state.running or State()).started_at)
    lines, logged = patient.log(previous=False)
    cause = f"{patient.who} has not finished after {age(waited)}" + (f": {logged[0].text}" if logged else "")
    command = " ".join([*patient.container.get("command", []), *patient.container.get("args", [])])
    stalled = is_repeating(lines) or bool(errors_in(lines[-3:]))
    finding = patient.finding(
        cause,
        "Supply what it waits for.",
        *logged,
        patient.setting("command", command or "the image's own"),
        sure=waited > (max(PATIENCE, 2 * patient.start_up) if stalled else _LONG_WAIT),
    )
    return with_dependency(patient, finding, lines, command)


def held(patient: Patient) -> Finding | None:
    """Every container is ready, yet the pod is not."""
    if not (unready := condition(patient.pod.status.conditions, "Ready", "False")):
        return None
    gates = [each["conditionType"] for each in patient.manifest["spec"].get("readinessGates") or []]
    if unmet := [gate for gate in gates if not condition(patient.pod.status.conditions, gate, "True")]:
        cause, fix = f"readiness gate {some(unmet)} is not met", "Check the controller that sets that condition."
    else:
        cause, fix = (
            f"the pod is not ready: {unready.message or unready.reason or 'no reason is given'}",
            "Check its node.",
        )
    sure = patient.facts.now - timestamp(unready.last_transition_time) > PATIENCE
    return patient.finding(cause, fix, stated(patient.ref, unready), sure=sure)

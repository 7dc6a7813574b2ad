"""Debug containers, with the specs that `kubectl debug` gives them."""

import copy
import random
import re
import shlex
from collections.abc import Callable

import attrs
import trio

from korvid.changes.change import STRATEGIC, Change, ChangeError, Draft, Request, kubectl
from korvid.changes.plans import expect, pinned
from korvid.config.debug import IMAGE
from korvid.k8s.access import denial
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.errors import ClusterError
from korvid.k8s.pods import PodContainer, containers_of
from korvid.k8s.resources import NODES, PODS, Ref

MODES = ("ephemeral", "copy", "node")
PROFILES = {
    "general": "may trace other processes (SYS_PTRACE)",
    "netadmin": "may capture and change traffic (NET_ADMIN, NET_RAW)",
    "sysadmin": "privileged: may do anything to the node",
    "restricted": "no capabilities; the image must not run as root",
}
NODE_PROFILES = PROFILES | {
    "general": "the node's processes, network, and files in /host",
    "netadmin": "the node's processes and network; NET_ADMIN, NET_RAW",
}
_CAPABILITIES = {"general": ["SYS_PTRACE"], "netadmin": ["NET_ADMIN", "NET_RAW"]}
_RESTRICTED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
_EPHEMERAL_SINCE = (1, 25)
_POLL_SECONDS = 0.3
_PULL_ADVICE = "Check its name, and that the node can reach its registry; debug.images can offer a mirror's."
_HOPELESS = {
    **dict.fromkeys(("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"), _PULL_ADVICE),
    **dict.fromkeys(("CreateContainerConfigError", "CreateContainerError", "RunContainerError", "StartError"), ""),
}


@attrs.frozen
class Debug:
    """What to start, beside or in place of a container of a pod, or on a node."""

    mode: str = "ephemeral"
    image: str = "busybox"  # a copy's container keeps its own if this is empty
    container: str = ""  # ephemeral: whose processes to share. copy: the one to change; with none, a debugger is added
    profile: str = "general"
    command: str = ""  # split as a shell would; with none, the image's own
    namespace: str = ""  # of a node's debug pod; by default the context's


async def debug(cluster: Cluster, ref: Ref, choice: Debug) -> Change:
    """Its one step's `ref` names the pod and the container to attach to."""
    argv = checked(choice)
    ref, live = await pinned(cluster, ref, NODES if choice.mode == "node" else PODS)
    if choice.container and choice.mode != "node":
        names = [each.name for each in containers_of(live) if each.role == "main" or choice.mode == "ephemeral"]
        if choice.container not in names:
            raise ChangeError(f"{ref} has no container {choice.container!r}; it has {', '.join(names)}")
    if choice.mode == "ephemeral":
        await _check_version(cluster)
    container: Manifest = {"name": f"debugger-{_suffix()}", "stdin": True, "tty": True}
    container |= {"image": choice.image} if choice.image else {}
    container |= {"command": argv} if argv else {}
    words = [str(ref), "-it", *[f"--image={choice.image}"] * bool(choice.image), f"--profile={choice.profile}"]

    def line(namespace: str, *flags: str) -> str:
        return kubectl(cluster, namespace, "debug", *words, *flags, *(("--", *argv) if argv else ()))

    change = {"ephemeral": _ephemeral, "copy": _copy, "node": _on_node}[choice.mode](
        cluster, ref, live, choice, container, line
    )
    pod = change.targets[0]
    # Checked now, since a debug container that nobody can reach would be left behind for nothing.
    missing = [await denial(cluster.api, verb, PODS, pod.namespace, pod.name, "attach") for verb in ("create", "get")]
    editable = {"image": choice.image, "profile": choice.profile, "command": choice.command}
    draft = Draft(editable, lambda new: debug(cluster, ref, attrs.evolve(choice, **new)), {"profile": tuple(PROFILES)})
    meaning = (NODE_PROFILES if choice.mode == "node" else PROFILES)[choice.profile]
    notes = (f"Profile {choice.profile}: {meaning}.", *change.notes)
    return attrs.evolve(change, notes=notes, draft=draft, problem=next(filter(None, missing), ""))


def checked(choice: Debug) -> list[str]:
    """Refuse what is wrong on its face, and return the command's words."""
    for name, value in attrs.asdict(choice).items():
        expect(name, value, str)
    for name, value, known in (("mode", choice.mode, MODES), ("profile", choice.profile, PROFILES)):
        if value not in known:
            raise ChangeError(f"{name} must be one of {', '.join(known)}, not {value!r}")
    keeps_its_own = choice.mode == "copy" and choice.container and not choice.image
    if not keeps_its_own and not IMAGE.fullmatch(choice.image):
        raise ChangeError(f"{choice.image!r} is not an image's name" if choice.image else "which image?")
    try:
        return shlex.split(choice.command)
    except ValueError as error:
        raise ChangeError(f"command: {str(error).lower()}") from None


Command = Callable[..., str]


def _ephemeral(cluster: Cluster, ref: Ref, pod: Manifest, choice: Debug, container: Manifest, line: Command) -> Change:
    if pod["status"].get("phase") in ("Succeeded", "Failed") or "deletionTimestamp" in pod["metadata"]:
        raise ChangeError(f"{ref} has ended, so nothing more can start in it; debug a copy")
    if choice.container:
        if next(each for each in containers_of(pod) if each.name == choice.container).phase != "running":
            raise ChangeError(f"container {choice.container} is not running; target none, or debug a copy")
        container["targetContainerName"] = choice.container
    _apply_profile(container, choice.profile)
    step = Request(
        "PATCH",
        attrs.evolve(ref, container=container["name"]),
        line(ref.namespace, *([f"--target={choice.container}"] if choice.container else [])),
        {"spec": {"ephemeralContainers": [container]}},
        "ephemeralcontainers",
        STRATEGIC,
    )
    stays = "An ephemeral container cannot be removed: it stays in the pod's spec until the pod goes."
    return Change(
        cluster.context.name, f"debug {ref}", (step,), warnings=(stays,), irreversible="exiting its shell only stops it"
    )


def _copy(cluster: Cluster, ref: Ref, pod: Manifest, choice: Debug, container: Manifest, line: Command) -> Change:
    spec = copy.deepcopy(pod["spec"]) | {"shareProcessNamespace": True}
    for key in ("ephemeralContainers", "nodeName"):
        spec.pop(key, None)
    for each in spec["containers"]:
        for probe in ("livenessProbe", "readinessProbe", "startupProbe"):
            each.pop(probe, None)
        if each["name"] == choice.container:
            if "command" in container:
                each.pop("args", None)
            each |= container | {"name": choice.container}
            container = each
    if not choice.container:
        spec["containers"].append(container)
    _apply_profile(container, choice.profile)
    made = Ref(PODS, ref.namespace, _name(ref.name, "debug-"), container=container["name"])
    command = line(ref.namespace, f"--copy-to={made.name}", f"--container={made.container}")
    return Change(
        cluster.context.name,
        f"debug a copy of {ref}",
        (_creating(made, spec, command),),
        notes=("The copy has no labels and no owner, so it takes no traffic and no controller adopts it.",),
        warnings=("It has the original's volumes, Secrets and service account, and runs its other containers too.",),
    )


def _on_node(cluster: Cluster, ref: Ref, _: Manifest, choice: Debug, container: Manifest, line: Command) -> Change:
    container["name"] = "debugger"
    spec: Manifest = {"containers": [container], "nodeName": ref.name, "restartPolicy": "Never"}
    spec["tolerations"] = [{"operator": "Exists"}]
    warnings = []
    if choice.profile != "general":
        _apply_profile(container, choice.profile)
    if choice.profile != "restricted":
        spec |= {"hostNetwork": True, "hostPID": True, "hostIPC": True}
    if choice.profile in ("general", "sysadmin"):
        spec["volumes"] = [{"name": "host-root", "hostPath": {"path": "/"}}]
        container["volumeMounts"] = [{"name": "host-root", "mountPath": "/host"}]
        warnings.append("The node's whole file system is under /host, and can be written to.")
    namespace = choice.namespace or cluster.context.namespace
    made = Ref(PODS, namespace, _name(f"node-debugger-{ref.name}"), container="debugger")
    step = _creating(made, spec, line(namespace), labels={"app.kubernetes.io/managed-by": "korvid-debug"})
    return Change(cluster.context.name, f"debug {ref}", (step,), warnings=tuple(warnings))


def _creating(pod: Ref, spec: Manifest, command: str, **metadata: object) -> Request:
    metadata |= {"name": pod.name, "namespace": pod.namespace}
    return Request("POST", pod, command, {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def _apply_profile(container: Manifest, profile: str) -> None:
    security = container.setdefault("securityContext", {})
    if profile == "restricted":
        container["securityContext"] = _RESTRICTED
    elif profile == "sysadmin":
        security["privileged"] = True
    else:
        security.setdefault("capabilities", {}).setdefault("add", []).extend(_CAPABILITIES[profile])


def _suffix() -> str:
    return "".join(random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))


def _name(stem: str, mark: str = "") -> str:
    """Short enough to be a host name."""
    return f"{stem[: 57 - len(mark)].rstrip('-.')}-{mark}{_suffix()}"


async def _check_version(cluster: Cluster) -> None:
    version = str((await cluster.api.get("/version")).get("gitVersion"))
    if (found := re.match(r"v?(\d+)\.(\d+)", version)) and (int(found[1]), int(found[2])) < _EPHEMERAL_SINCE:
        raise ChangeError(f"ephemeral containers need Kubernetes 1.25, and this cluster has {version}; debug a copy")


async def started(cluster: Cluster, ref: Ref, report: Callable[[str], object]) -> PodContainer:
    """Wait until a debug container runs or has run, reporting what it waits for. Raises if it never will."""
    while True:
        pod = await cluster.get(ref)
        containers = containers_of(pod)
        wanted = next(each for each in containers if each.name == ref.container)
        before = [each for each in containers if each.role in ("init", "sidecar") and wanted.role == "main"]
        for each in (wanted, *before):
            if each.state in _HOPELESS:
                raise ClusterError(_why_not(each))
        if wanted.phase != "waiting" or wanted.status.get("lastState"):
            return wanted
        status = pod["status"]
        if status.get("phase") in ("Failed", "Succeeded"):
            raise ClusterError(f"{ref} has ended: {status.get('message') or status.get('reason') or status['phase']}")
        unplaced = [c.get("message") for c in status.get("conditions") or [] if c.get("reason") == "Unschedulable"]
        held = [f"waiting for {c.name} ({c.state})" for c in before if c.role == "init" and c.state != "Completed"]
        report(next(iter([*filter(None, unplaced), *held]), f"pulling {wanted.spec['image']} and starting it"))
        await trio.sleep(_POLL_SECONDS)


def _why_not(container: PodContainer) -> str:
    said, advice = container.details.get("message") or container.state, _HOPELESS[container.state]
    if advice:
        return f"The node cannot pull {container.spec['image']}. {advice}\n\n{said}"
    if "runAsNonRoot" in said:
        advice = " It must not run as root: choose an image with a numeric user of its own."
    return f"Container {container.name} cannot start.{advice}\n\n{said}"

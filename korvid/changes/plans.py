"""From a cluster, an object and plain arguments to a Change. Planning only reads, and never coerces an argument."""

import copy
import json
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import attrs

from korvid.changes import manifests
from korvid.changes.change import (
    JSON_PATCH,
    MERGE,
    STRATEGIC,
    Change,
    ChangeError,
    Draft,
    Request,
    counted,
    kubectl,
    named,
)
from korvid.changes.dependents import dependents
from korvid.changes.fields import clean, merge_patch
from korvid.changes.history import CHANGE_CAUSE, ROLLING, revisions
from korvid.changes.manifests import apply as apply
from korvid.changes.secrets import encoded
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.nested import dig
from korvid.k8s.resources import CRON_JOBS, JOBS, NODES, SECRETS, Ref, Resource
from korvid.text.yamls import dump

CASCADES = ("background", "foreground", "orphan")
PATCH_TYPES = {"merge": MERGE, "strategic": STRATEGIC, "json": JSON_PATCH}
_LARGEST = 2**31 - 1


def expect(name: str, value: object, kind: type) -> None:
    if type(value) is not kind or (isinstance(value, int) and not 0 <= value <= _LARGEST):
        wanted = {int: f"a whole number from 0 to {_LARGEST}", bool: "true or false", str: "text"}[kind]
        raise ChangeError(f"{name} must be {wanted}, not {value!r}")


def expect_object(ref: Ref, *resources: Resource) -> None:
    """One named object, of one of these kinds if any are given."""
    expect("the name", ref.name, str)
    expect("the namespace", ref.namespace, str)
    ref.path()
    if resources and ref.resource.name not in [resource.name for resource in resources]:
        raise ChangeError(f"that is for {', '.join(each.plural for each in resources)}, not {ref.resource.plural}")


async def pinned(cluster: Cluster, ref: Ref, *resources: Resource) -> tuple[Ref, Manifest]:
    """The object, and a reference with its UID."""
    expect_object(ref, *resources)
    live = await cluster.get(ref)
    return _ref_of(ref, live), live


def _ref_of(ref: Ref, live: Manifest) -> Ref:
    return Ref(ref.resource, ref.namespace if ref.resource.namespaced else "", ref.name, live["metadata"]["uid"])


def _draft(plan: Callable[..., Awaitable[Change]], cluster: Cluster, target: Any, **values: Any) -> Draft:
    return Draft(values, lambda edited: plan(cluster, target, **edited))


def _patching(cluster: Cluster, ref: Ref, title: str, words: list[str], body: Any, **more: Any) -> Change:
    return Change(
        cluster.context.name, title, (Request("PATCH", ref, kubectl(cluster, ref.namespace, *words), body),), **more
    )


def rewriting(cluster: Cluster, ref: Ref, live: Manifest, new: Manifest, *words: str) -> Request:
    """The request that takes an object from how it is to how it should be."""
    body = merge_patch(clean(live), clean(new))
    return Request("PATCH", ref, kubectl(cluster, ref.namespace, *words), body, base=live)


async def delete(
    cluster: Cluster, refs: Ref | Sequence[Ref], grace: int | None = None, cascade: str = "background"
) -> Change:
    """`grace` is in seconds; 0 does not wait for a pod's containers to stop."""
    refs = [refs] if isinstance(refs, Ref) else list(refs)
    if not refs:
        raise ChangeError("nothing is selected")
    if cascade not in CASCADES:
        raise ChangeError(f"cascade must be one of {', '.join(CASCADES)}, not {cascade!r}")
    options: Manifest = {"propagationPolicy": cascade.title()}
    flags = [] if cascade == "background" else [f"--cascade={cascade}"]
    if grace is not None:
        expect("grace", grace, int)
        options["gracePeriodSeconds"] = grace
        flags += [f"--grace-period={grace}", *(["--force"] if grace == 0 else [])]
    for ref in refs:
        expect_object(ref)
    refs = list(dict.fromkeys([ref if ref.uid else (await pinned(cluster, ref))[0] for ref in refs]))
    steps = tuple(
        Request("DELETE", ref, kubectl(cluster, ref.namespace, "delete", named(ref), *flags), options, alongside=True)
        for ref in refs
    )
    return Change(
        cluster.context.name,
        f"delete {refs[0] if len(refs) == 1 else counted(len(refs), 'object')}",
        steps,
        notes=await dependents(cluster, refs, orphan=cascade == "orphan"),
        warnings=("with no grace period, containers may go on running after their pod is gone",) * (grace == 0),
        draft=attrs.evolve(_draft(delete, cluster, refs, grace=grace, cascade=cascade), choices={"cascade": CASCADES}),
    )


async def scale(cluster: Cluster, ref: Ref, replicas: int) -> Change:
    expect("replicas", replicas, int)
    expect_object(ref)
    if "scale" not in (await cluster.discovery.for_kind(ref.resource.api_version, ref.resource.kind)).subresources:
        raise ChangeError(f"{ref.resource.plural} cannot be scaled")
    ref, _ = await pinned(cluster, ref)
    command = kubectl(cluster, ref.namespace, "scale", named(ref), f"--replicas={replicas}")
    return Change(
        cluster.context.name,
        f"scale {ref} to {replicas}",
        (Request("PATCH", ref, command, {"spec": {"replicas": replicas}}, "scale"),),
        warnings=("all of its pods stop",) * (replicas == 0),
        draft=_draft(scale, cluster, ref, replicas=replicas),
    )


def _rollout_notes(live: Manifest) -> tuple[str, ...]:
    spec = live["spec"]
    strategy = dig(spec, "strategy", "type") or dig(spec, "updateStrategy", "type")
    if spec.get("paused"):
        return ("it is paused: no pod changes until it is resumed",)
    return {
        "Recreate": ("every pod stops before the new ones start (Recreate)",),
        "OnDelete": ("no pod changes until it is deleted (OnDelete)",),
        "RollingUpdate": ("its pods are replaced, a few at a time",),
    }.get(strategy, ())


async def _rolling(cluster: Cluster, ref: Ref) -> tuple[Ref, Manifest]:
    ref, live = await pinned(cluster, ref, *ROLLING)
    if live["spec"].get("paused"):
        raise ChangeError(f"{ref} is paused; resume it first")
    return ref, live


async def restart(cluster: Cluster, ref: Ref) -> Change:
    ref, live = await _rolling(cluster, ref)
    stamp = {"kubectl.kubernetes.io/restartedAt": datetime.now(UTC).isoformat(timespec="milliseconds")}
    return _patching(
        cluster,
        ref,
        f"restart {ref}",
        ["rollout", "restart", named(ref)],
        {"spec": {"template": {"metadata": {"annotations": stamp}}}},
        notes=_rollout_notes(live),
        irreversible="the old pods are gone",
    )


def containers_in(manifest: Manifest) -> dict[str, Manifest]:
    """Of a pod or of anything with a pod template, by name; init containers last."""
    spec = dig(manifest, "spec", "jobTemplate", "spec") or manifest.get("spec")
    spec = dig(spec, "template", "spec") or spec
    return {each["name"]: each for key in ("containers", "initContainers") for each in dig(spec, key) or []}


async def set_image(cluster: Cluster, ref: Ref, image: str, container: str = "") -> Change:
    """`container` may be left out where there is only one."""
    expect("container", container, str)
    return await set_images(cluster, ref, {container or ref.container: image})


async def set_images(cluster: Cluster, ref: Ref, images: Mapping[str, str]) -> Change:
    """By container."""
    for image in images.values():
        expect("image", image, str)
        if not re.fullmatch(r"[A-Za-z0-9\[][\w.:/@+\[\]-]*", image, re.ASCII):
            raise ChangeError(f"{image!r} is not an image's name")
    ref, live = await pinned(cluster, ref)
    new = copy.deepcopy(live)
    containers = containers_in(new)
    images = {name or (next(iter(containers)) if len(containers) == 1 else ""): image for name, image in images.items()}
    for name in images.keys() - containers.keys():
        problem = f"has no container {name!r}" if name else "needs a container's name"
        raise ChangeError(f"{ref} {problem}; it has {', '.join(containers) or 'none'}")
    changed = {name: image for name, image in images.items() if containers[name].get("image") != image} or images
    for name, image in changed.items():
        containers[name]["image"] = image
    pairs = [f"{name}={image}" for name, image in changed.items()]
    return Change(
        cluster.context.name,
        f"set the image of {ref} to {', '.join(changed.values())}",
        (rewriting(cluster, ref, live, new, "set", "image", named(ref), *pairs),),
        notes=_rollout_notes(live),
        draft=Draft(images, lambda edited: set_images(cluster, ref, edited)),
    )


async def rollback(cluster: Cluster, ref: Ref, revision: int = 0) -> Change:
    """Revision 0 is the one before the current."""
    expect("revision", revision, int)
    ref, live = await _rolling(cluster, ref)
    known = {each.number: each for each in await revisions(cluster, ref, live)}
    if not revision and len(known) < 2:
        raise ChangeError(f"{ref} has no earlier revision")
    revision = revision or sorted(known)[-2]
    if revision not in known:
        raise ChangeError(f"{ref} has no revision {revision}; it has {', '.join(map(str, known))}")
    new = copy.deepcopy(live)
    new["spec"]["template"] = known[revision].template
    annotations = new["metadata"].setdefault("annotations", {})
    annotations.pop(CHANGE_CAUSE, None)
    annotations |= {CHANGE_CAUSE: cause} if (cause := known[revision].cause) else {}
    return Change(
        cluster.context.name,
        f"roll {ref} back to revision {revision}",
        (rewriting(cluster, ref, live, new, "rollout", "undo", named(ref), f"--to-revision={revision}"),),
        notes=_rollout_notes(live),
        draft=_draft(rollback, cluster, ref, revision=revision),
    )


async def patch(cluster: Cluster, ref: Ref, body: Any, patch_type: str = "merge") -> Change:
    """`patch_type` is merge (a list is replaced whole), strategic (built-in kinds only) or json."""
    expect("the patch type", patch_type, str)
    if patch_type not in PATCH_TYPES:
        raise ChangeError(f"the patch type must be one of {', '.join(PATCH_TYPES)}, not {patch_type!r}")
    parts = body if patch_type == "json" else [body]
    if not body or not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise ChangeError(f"a {patch_type} patch is {'a list of operations' if patch_type == 'json' else 'a mapping'}")
    if not isinstance(dig(body, "metadata") or {}, dict):
        raise ChangeError("metadata must be a mapping")
    manifests.check_json(body)
    ref, _ = await pinned(cluster, ref)
    if secret := ref.resource == SECRETS:
        for section in ("data", "stringData"):
            values = dig(body, section)
            encoded({section: {k: v for k, v in values.items() if v is not None} if type(values) is dict else values})
    shown = "(not shown: a Secret)" if secret else json.dumps(body, ensure_ascii=False, separators=(",", ":"))
    command = kubectl(cluster, ref.namespace, "patch", named(ref), f"--type={patch_type}", "-p", shown)

    async def again(text: str) -> Change:
        return await patch(cluster, ref, await manifests.read_one(text), patch_type)

    step = Request("PATCH", ref, command, body, patch_type=PATCH_TYPES[patch_type])
    return Change(cluster.context.name, f"patch {ref}", (step,), draft=Draft(dump(body), again, secret=secret))


async def cordon(cluster: Cluster, ref: Ref, cordoned: bool = True) -> Change:
    expect("cordoned", cordoned, bool)
    ref, _ = await pinned(cluster, ref, NODES)
    verb = "cordon" if cordoned else "uncordon"
    notes = ("no new pod is scheduled on it; those that are there stay",) * cordoned
    body = {"spec": {"unschedulable": cordoned or None}}
    return _patching(cluster, ref, f"{verb} {ref}", [verb, ref.name], body, notes=notes)


async def suspend(cluster: Cluster, ref: Ref, suspended: bool = True) -> Change:
    expect("suspended", suspended, bool)
    ref, _ = await pinned(cluster, ref, CRON_JOBS, JOBS)
    body = {"spec": {"suspend": suspended}}
    words = ["patch", named(ref), "-p", json.dumps(body, separators=(",", ":"))]
    if ref.resource.kind == "Job":
        notes = ("its running pods are deleted",) * suspended
    else:
        notes = ("jobs that are running go on" if suspended else "a run that was missed may start at once",)
    return _patching(cluster, ref, f"{'suspend' if suspended else 'resume'} {ref}", words, body, notes=notes)


async def trigger(cluster: Cluster, ref: Ref) -> Change:
    """Run a CronJob now."""
    ref, live = await pinned(cluster, ref, CRON_JOBS)
    template = live["spec"]["jobTemplate"]
    job = Ref(JOBS, ref.namespace, f"{ref.name[:50].rstrip('.-')}-manual-{secrets.token_hex(3)[:5]}")
    owner = {"apiVersion": live["apiVersion"], "kind": "CronJob", "name": ref.name, "uid": ref.uid, "controller": True}
    metadata = {
        "name": job.name,
        "labels": dig(template, "metadata", "labels") or {},
        "annotations": {"cronjob.kubernetes.io/instantiate": "manual"}
        | (dig(template, "metadata", "annotations") or {}),
        "ownerReferences": [owner],
    }
    body = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template["spec"]}
    command = kubectl(cluster, ref.namespace, "create", "job", job.name, f"--from=cronjob/{ref.name}")
    active = len(dig(live, "status", "active") or [])
    return Change(
        cluster.context.name,
        f"trigger {ref}",
        (Request("POST", job, command, body),),
        warnings=(f"it has {counted(active, 'job')} running; this one starts regardless",) * bool(active),
        irreversible=f"what the job did stays done; delete {job} to stop it",
    )


def combined(title: str, changes: Sequence[Change]) -> Change:
    """Several changes to separate objects, under one approval."""
    if len(changes) == 1:
        return changes[0]
    return Change(
        changes[0].context,
        title,
        tuple(attrs.evolve(step, alongside=True) for change in changes for step in change.steps),
        notes=tuple(dict.fromkeys(note for change in changes for note in change.notes)),
        warnings=tuple(f"{change.targets[0]}: {text}" for change in changes for text in change.warnings),
        irreversible=changes[0].irreversible,
    )

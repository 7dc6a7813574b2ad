"""The inverse of a change that was made."""

import copy
import json

import attrs

from korvid.changes.change import Change, ChangeError, Effect, Outcome, Request, Step, kubectl, named
from korvid.changes.fields import clean, merge, merge_patch
from korvid.k8s.cluster import Cluster, Manifest
from korvid.k8s.errors import NotFound
from korvid.k8s.nested import dig
from korvid.k8s.resources import JOBS, PODS, SECRETS

_LOST = {
    "Namespace": "what was in it is gone",
    "CustomResourceDefinition": "the objects of its kind are gone",
    "PersistentVolumeClaim": "its volume was released, and the data may be gone",
    "PersistentVolume": "its data may be gone",
    "Node": "only its kubelet can register it again",
}


class CannotUndo(ChangeError):
    pass


async def undo(cluster: Cluster, outcome: Outcome) -> Change:
    """As much as can be taken back, with the rest in its warnings. Refused if those fields have changed since."""
    title = outcome.change.title
    done = [step for step in reversed(outcome.change.steps) if step in outcome.results]
    effects = outcome.proposal.effects
    obstacles = {step: outcome.change.irreversible or _obstacle(step, effects[step]) for step in done}
    lost = tuple(dict.fromkeys(filter(None, obstacles.values())))
    try:
        steps = [await _inverse(cluster, s, effects[s]) for s in done if isinstance(s, Request) and not obstacles[s]]
    except (CannotUndo, NotFound) as error:
        raise CannotUndo(f"cannot undo {title!r}: {error}") from None
    if not steps:
        raise CannotUndo(f"cannot undo {title!r}: {'; '.join(lost[:3]) or 'it is not known to have changed anything'}")
    notes = ("it is a new object, with a new UID and none of the old one's state",) * any(s.creates for s in steps)
    warnings = tuple(f"not undone: {reason}" for reason in lost)
    return Change(outcome.change.context, f"undo: {title}", tuple(steps), notes, warnings)


def _obstacle(step: Step, effect: Effect) -> str:
    if not isinstance(step, Request):
        return "korvid cannot take back what a program did"
    if step.subresource == "eviction":
        return "evicted pods do not return"
    if step.subresource == "ephemeralcontainers":
        return "an ephemeral container stays until its pod is deleted"
    if effect.before is None:
        return f"it created {step.ref}, or could not read it first; delete it if it should go"
    if not step.removes:
        return "" if effect.diff and step.dry_run else f"{step.ref} has no change on record"
    if owners := dig(effect.before, "metadata", "ownerReferences"):
        return f"{step.ref} belonged to {owners[0]['kind']} {owners[0]['name']}, which decides whether it returns"
    return f"{step.ref}: {_LOST[kind]}" if (kind := step.ref.resource.kind) in _LOST else ""


async def _inverse(cluster: Cluster, step: Request, effect: Effect) -> Request:
    assert effect.before and effect.live
    ref = attrs.evolve(step.ref, uid=effect.live["metadata"]["uid"])
    if step.removes:
        ref = attrs.evolve(ref, uid="")
        return Request("POST", ref, kubectl(cluster, ref.namespace, "create", "-f", "-"), _anew(step, effect.before))
    live = await cluster.get(ref)
    live = await cluster.get(ref, step.subresource) if step.subresource else live
    conflicts: dict[str, object] = {}
    restored = merge(clean(effect.after or {}), clean(effect.before), clean(live), conflicts)
    if conflicts:
        raise CannotUndo(f"{', '.join(conflicts)} of {ref} changed since")
    body = merge_patch(clean(live), restored)
    if step.subresource == "scale":  # zero is left out of a Scale, and a null would mean the default
        body = {"spec": {"replicas": dig(restored, "spec", "replicas") or 0}}
        words = ["scale", named(ref), f"--replicas={body['spec']['replicas']}"]
    else:
        shown = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        inline = ref.resource != SECRETS and len(shown) < 200
        words = ["patch", named(ref), "--type=merge", *(["-p", shown] if inline else ["--patch-file=/dev/stdin"])]
    return Request("PATCH", ref, kubectl(cluster, ref.namespace, *words), body, step.subresource, base=live)


def _anew(step: Request, before: Manifest) -> Manifest:
    """Without what the cluster gave the old object and must give the new one itself."""
    manifest = copy.deepcopy(clean(before))
    manifest["metadata"].pop("finalizers", None)
    if annotations := before["metadata"].get("annotations"):
        manifest["metadata"]["annotations"] = annotations
    spec = manifest.get("spec") or {}
    if step.ref.resource == PODS:
        for key in ("nodeName", "ephemeralContainers"):
            spec.pop(key, None)
    if step.ref.resource == JOBS and not spec.get("manualSelector"):
        spec.pop("selector", None)
        for labels in (dig(manifest, "metadata", "labels"), dig(spec, "template", "metadata", "labels")):
            for key in ("controller-uid", "batch.kubernetes.io/controller-uid"):
                (labels or {}).pop(key, None)
    return manifest

"""Claims and volumes."""

from collections.abc import Iterator

from korvid.diagnose.facts import PATIENCE, SETTLE, Facts, field, happened, ref_of, some, stated
from korvid.diagnose.report import Finding, Severity
from korvid.diagnose.shapes import STORAGE_CLASSES, conditions_in
from korvid.k8s.nested import dig
from korvid.k8s.ownership import CLAIMS, VOLUMES
from korvid.k8s.resources import PODS
from korvid.k8s.rows import Row
from korvid.k8s.units import age, quantity


def users_of(facts: Facts, claim: Row) -> list[Row]:
    return [
        pod
        for pod in facts.rows(PODS, claim.namespace) or []
        for volume in pod.detail.spec.volumes
        if volume.persistent_volume_claim and volume.persistent_volume_claim.claim_name == claim.name
    ]


def storage(facts: Facts) -> Iterator[Finding]:
    for row in facts.each(CLAIMS):
        ref, status = ref_of(CLAIMS, row), row.detail.status
        if row.deleting:
            continue
        if status.get("phase") == "Lost":
            cause = f"claim {row.name} has lost its volume {row.detail.spec.get('volumeName')}"
            fix = "Create that PersistentVolume again, or restore the data into a new claim."
            users = tuple(ref_of(PODS, pod) for pod in users_of(facts, row))
            yield Finding(Severity.CRITICAL, ref, cause, fix, (field(ref, "status.phase", "Lost"),), users)
        elif status.get("phase") == "Pending" and facts.now - row.created > SETTLE:
            yield from _pending(facts, row)
        for each in conditions_in(status.get("conditions")):
            if each.type.endswith("Error") and each.status == "True":
                cause = f"claim {row.name} cannot be changed: {each.message or each.type}"
                yield Finding(Severity.WARNING, ref, cause, "Check the storage driver.", (stated(ref, each),))
    for row in facts.each(VOLUMES) if not facts.namespaces else ():
        if row.detail.status.get("phase") == "Failed":
            ref, message = ref_of(VOLUMES, row), row.detail.status.get("message", "no reason is given")
            cause, fix = f"the volume could not be reclaimed: {message}", "Clean up its storage, then delete it."
            yield Finding(Severity.WARNING, ref, cause, fix, (field(ref, "status.message", message),))


def _pending(facts: Facts, claim: Row) -> Iterator[Finding]:
    ref, name = ref_of(CLAIMS, claim), claim.detail.spec.get("storageClassName")
    storage_class = facts.row(STORAGE_CLASSES, "", name) if name else None
    lazy = storage_class and storage_class.detail.get("volumeBindingMode") == "WaitForFirstConsumer"
    if lazy and not users_of(facts, claim) and not claim.owners:
        return
    newest = next(iter(facts.events(ref, claim.version)), None)
    evidence = (happened(ref, newest) if newest else field(ref, "status.phase", "Pending"),)
    provisioner = storage_class.detail.get("provisioner") if storage_class else ""
    severity, fix = Severity.WARNING, "Create a volume that fits, or name a StorageClass that provisions one."
    if name and facts.lacks(STORAGE_CLASSES, "", name) and not _candidates(facts, claim):
        names = [row.name for row in facts.rows(STORAGE_CLASSES) or []]
        cause = f"asks for StorageClass {name}, which does not exist" + (f" (there is {some(names)})" if names else "")
        fix = "Create that class, or create the claim again with one that exists."
    elif failure := facts.warning(ref, claim.version) if provisioner != "kubernetes.io/no-provisioner" else None:
        cause, evidence = f"gets no volume: {failure.message}", (happened(ref, failure),)
        if "not found" in failure.message and (unfit := _unfit(facts, claim)):
            cause = f"gets no volume: {unfit}"
    elif newest and newest.reason == "ExternalProvisioning":
        waited = facts.now - newest.first_seen
        cause, fix = f"has waited {age(waited)} for provisioner {provisioner}", "Check that this provisioner runs."
        severity = Severity.WARNING if waited > PATIENCE else Severity.INFO
    elif provisioner in ("", "kubernetes.io/no-provisioner") and (not name or storage_class):
        classed = f"StorageClass {name} provisions nothing" if name else "it has no StorageClass"
        cause = f"gets no volume: {classed}, and {_unfit(facts, claim) or 'no free PersistentVolume matches'}"
        # One that binds on first use may be waiting for a pod that has some other trouble.
        severity = Severity.INFO if newest and newest.reason.startswith("WaitFor") else Severity.WARNING
    else:
        return
    yield Finding(severity, ref, f"claim {claim.name} {cause}", fix, evidence)


def _candidates(facts: Facts, claim: Row) -> list[Row]:
    spec = claim.detail.spec
    return [
        row
        for row in facts.rows(VOLUMES) or []
        if (
            row.name == spec["volumeName"]
            if spec.get("volumeName")
            else row.detail.spec.get("storageClassName", "") == spec.get("storageClassName", "")
        )
    ]


def _unfit(facts: Facts, claim: Row) -> str:
    """Why the nearest volume will not do."""
    spec = claim.detail.spec
    wanted = dig(spec, "resources", "requests", "storage") or "0"
    volumes = sorted(_candidates(facts, claim), key=lambda row: row.detail.status.get("phase") != "Available")
    if not volumes and spec.get("volumeName"):
        return f"PersistentVolume {spec['volumeName']} does not exist"
    for volume in volumes[:1]:
        phase, offer = volume.detail.status.get("phase"), volume.detail.spec
        size, modes = dig(offer, "capacity", "storage") or "0", offer.get("accessModes", [])
        if phase != "Available":
            return f"volume {volume.name} is {phase}, for claim {dig(offer, 'claimRef', 'name')}"
        if (quantity(size) or 0) < (quantity(wanted) or 0):
            return f"volume {volume.name} holds {size}, less than the {wanted} asked for"
        if lacking := [mode for mode in spec.get("accessModes", []) if mode not in modes]:
            return f"volume {volume.name} has access mode {some(modes)}, not {some(lacking)}"
    return ""

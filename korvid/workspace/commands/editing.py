"""Editing an object, applying a file, and revealing a Secret."""

import os
import stat
from pathlib import Path

from korvid.changes import manifests
from korvid.changes.change import Change, ChangeError, Draft, kubectl, named
from korvid.k8s.access import denial
from korvid.k8s.resources import SECRETS
from korvid.nursery.commands import ANYONE, CommandError, Origin, Words, command
from korvid.nursery.threads import in_thread
from korvid.text.yamls import MOST_BYTES
from korvid.workspace.approvals import Job, begin, permit, unapplied
from korvid.workspace.views.changes import SecretView
from korvid.workspace.workspace import Call


@command("edit", keys=["e"], on=["object"], hint="edit", targets=True, needs="patch")
def edit(call: Call) -> Job:
    """Edit the object in $KUBE_EDITOR or $EDITOR, then see the diff."""
    ref, cluster = call.target, call.session.cluster

    async def plan() -> Draft:
        if denied := await denial(cluster.api, "patch", ref.resource, ref.namespace, ref.name):
            raise ChangeError(denied)  # before the user has typed anything
        draft = await manifests.edit(cluster, ref)
        if ref.resource == SECRETS:
            await job.permit(ref, kubectl(cluster, ref.namespace, "get", named(ref), "-o", "yaml"))
        return draft

    job = begin(call.session, f"edit {ref}", plan, call.origin)
    return job


@command("reopen")
def reopen(call: Call) -> Job:
    """Reopen the last edit that was not applied."""
    if not (kept := call.session.part(unapplied)):
        raise CommandError("no edit was left unapplied in this context")
    title, draft = kept.pop()
    job = begin(call.session, title, draft, call.origin)
    job.resumed = True
    return job


def _read(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ChangeError(f"{path} is not a file")
        with path.open("rb") as file:
            return file.read(MOST_BYTES + 1)
    except (OSError, ValueError) as error:
        raise ChangeError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


@command("apply", origins=ANYONE - {Origin.AGENT})
def apply(call: Call, file: Words) -> Job:
    """Apply a YAML or JSON file. Objects that name no namespace go to the pane's."""
    path = Path(os.path.expanduser(file.removeprefix("-f ").strip().strip("'\"")))
    namespace = call.pane.namespaces[0] if len(call.pane.namespaces) == 1 else ""

    async def plan() -> Change:
        return await manifests.apply(call.session.cluster, await in_thread(_read, path), namespace, str(path))

    return begin(call.session, f"apply {path.name}", plan, call.origin)


@command("reveal", keys=["x"], on=["secrets"], hint="reveal", targets=True, needs="get")
async def reveal(call: Call) -> None:
    """Show a Secret's values. The audit log records it."""
    ref, cluster = call.target, call.session.cluster
    command = kubectl(cluster, ref.namespace, "get", named(ref), "-o", "yaml")
    await permit(call.session, f"reveal {ref}", ref, command, call.origin, reads_only=True)
    secret = await cluster.get(ref)
    if call.pane.view is call.view:
        call.pane.show(SecretView(call.session, ref, secret))

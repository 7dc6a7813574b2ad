"""Copying files to and from a container."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from korvid.changes.change import Action, Change, Right, counted, kubectl
from korvid.errors import KorvidError
from korvid.k8s.resources import PODS, Ref
from korvid.nursery.commands import command
from korvid.nursery.threads import in_thread
from korvid.text.lines import Line
from korvid.workspace.approvals import begin, permit
from korvid.workspace.dialogs import Choice, Field, Form, Picker
from korvid.workspace.inside import with_container
from korvid.workspace.progress import Notice, Progress
from korvid.workspace.views.forwards import byte_size
from korvid.workspace.workspace import Call, Workspace

if TYPE_CHECKING:
    from korvid.k8s.copy import Transfer

_ON = ("pods", "containers")


class Copies:
    """Those under way."""

    def __init__(self, workspace: Workspace) -> None:
        self.shown: list[Progress] = []
        self._workspace = workspace

    def badge(self) -> Line:
        hidden = [progress.text() for progress in self.shown if progress.closed]
        return [("name", f":copies {hidden[-1]}")] if hidden else []

    async def run(self, title: str, transfer: "Transfer", copy: Callable[[], Awaitable[None]]) -> None:
        began = trio.current_time()

        def text() -> str:
            done, total = transfer.done, transfer.total
            share = f" of {byte_size(total)} ({min(100 * done // total, 100)}%)" if total else ""
            return f"{byte_size(done)}{share}, {byte_size(int(done / max(trio.current_time() - began, 0.1)))}/s"

        self.shown.append(progress := Progress(self._workspace, title, text, can_hide=True))
        try:
            async with progress.during():
                await copy()
        finally:
            self.shown.remove(progress)
        if progress.scope.cancelled_caught:
            raise KorvidError("the copy was cancelled")


def install(workspace: Workspace) -> None:
    workspace.hooks.badges.append(workspace.part(Copies).badge)


@command("copies")
def copies(call: Call) -> None:
    """Bring back the progress of the copies that are under way, to watch or cancel them."""
    if not (shown := call.workspace.part(Copies).shown):
        raise KorvidError("nothing is being copied")
    for progress in shown:
        progress.closed = False
        call.workspace.open(progress)


@command("download", on=_ON, targets=True, needs="create pods/exec")
def download(call: Call, source: str = "", destination: str = "", container: str = "") -> None:
    """Copy a file or a folder out of a container, by default into the current folder."""
    from korvid.k8s import copy

    session, workspace = call.session, call.workspace

    async def fetch(ref: Ref, source: str, path: Path, replace: bool) -> None:
        title, transfer = f"download {source} from {ref}", copy.Transfer()
        line = kubectl(session.cluster, ref.namespace, "cp", "-c", ref.container, f"{ref.name}:{source}", str(path))
        with session.hold():
            await permit(session, title, ref, line, call.origin, reads_only=True)
            work = partial(copy.download, session.cluster.api, ref, source, path, transfer, replace=replace)
            await workspace.part(Copies).run(title, transfer, work)
        workspace.flash(f"saved {path}", "ok")
        if transfer.notes:
            workspace.open(Notice(f"Saved, apart from {len(transfer.notes)}", "\n".join(transfer.notes[:200]), "warn"))

    def start(ref: Ref, source: str, destination: str) -> None:
        name, path = copy.remote_name(source), _local(destination)
        path = path / name if os.path.isdir(path) or destination.endswith("/") else path
        if not os.path.isdir(path.parent):
            raise KorvidError(f"{path.parent} is not a folder")
        if os.path.isdir(path):
            raise KorvidError(f"{path} exists, and a download never replaces a folder; choose another name")
        if os.path.lexists(path):
            replace = Choice("replace it", lambda: session.start(partial(fetch, ref, source, path, True)))
            workspace.open(Picker(f"{path.name} exists", [Choice("keep it", lambda: None, str(path)), replace]))
        else:
            session.start(partial(fetch, ref, source, path, False))

    _ask(call, "Download from", container, start, source, destination or ".", ready=bool(source))


@command("upload", on=_ON, targets=True, needs="create pods/exec")
def upload(call: Call, source: str = "", destination: str = "", container: str = "") -> None:
    """Copy a local file or folder into a container."""
    from korvid.k8s import copy

    session, cluster = call.session, call.session.cluster

    async def plan(ref: Ref, title: str, path: Path, destination: str) -> Change:
        files, size = await in_thread(copy.measure, path)
        transfer = copy.Transfer(total=size)

        async def send() -> None:
            await cluster.get(ref)  # still the pod that was approved, since exec goes by name
            await copy.upload(cluster.api, ref, path, destination, transfer)

        step = Action(
            kubectl(cluster, ref.namespace, "cp", "-c", ref.container, str(path), f"{ref.name}:{destination}"),
            partial(call.workspace.part(Copies).run, title, transfer, send),
            ref,
            tuple(Right(verb, PODS, ref.namespace, ref.name, "exec") for verb in ("create", "get")),
        )
        replaces = "Files of the same name in the container are replaced."
        notes = (f"{counted(files, 'file')}, {byte_size(size)}, to {destination} in container {ref.container}.",)
        return Change(session.name, title, (step,), notes, (replaces,), irreversible=replaces)

    def start(ref: Ref, source: str, destination: str) -> None:
        if not source or not destination:
            raise KorvidError("name what to copy, and where to")
        if not os.path.exists(path := _local(source)):
            raise KorvidError(f"there is no {path}")
        title = f"upload {path.name} to {ref}"
        begin(session, title, partial(plan, ref, title, path, destination), call.origin)

    _ask(call, "Upload to", container, start, source, destination or "/tmp", ready=bool(destination))


def _ask(
    call: Call, title: str, container: str, start: Callable[[Ref, str, str], None], *paths: str, ready: bool
) -> None:
    def chosen(ref: Ref, _: object) -> None:
        if ready:
            start(ref, *paths)
            return
        fields = [Field(name, path) for name, path in zip(("From", "To"), paths, strict=True)]
        call.workspace.open(Form(f"{title} {ref} ({ref.container})", fields, lambda v: start(ref, v["From"], v["To"])))

    with_container(call, container, chosen)


def _local(text: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(text)))

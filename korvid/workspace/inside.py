"""What shells, debugging and copying share: choosing a container, and sitting the user at a console."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial

import attrs

from korvid.changes.change import Outcome, Request
from korvid.changes.debug import Debug, debug, started
from korvid.changes.plans import delete
from korvid.errors import KorvidError
from korvid.k8s.cluster import Manifest
from korvid.k8s.logs import read_log
from korvid.k8s.pods import DEFAULT_CONTAINER, PodContainer, containers_of
from korvid.k8s.resources import PODS, Ref
from korvid.nursery.commands import Origin
from korvid.workspace.approvals import propose
from korvid.workspace.console import Console, run_full_screen
from korvid.workspace.dialogs import Choice, Picker
from korvid.workspace.progress import Notice, Progress, read_then
from korvid.workspace.session import Session
from korvid.workspace.splitting import close_pane, open_pane
from korvid.workspace.views.terminal import TerminalView
from korvid.workspace.workspace import Call

_SHELLS = ("sh", "ash", "bash", "zsh")
_MOST_SUGGESTIONS = 12


def default_container(pod: Manifest) -> str:
    return str((pod["metadata"].get("annotations") or {}).get(DEFAULT_CONTAINER, ""))


def with_container(call: Call, name: str, then: Callable[[Ref, PodContainer], object]) -> None:
    """A running container of the call's pod: the named one, the cursor's, the annotated default, or the user's pick."""
    session, target = call.session, call.target
    if target.resource != PODS:
        raise KorvidError(f"that takes one pod, not {target}")

    def chosen(container: PodContainer) -> None:
        then(attrs.evolve(target, container=container.name), container)

    def choose(pod: Manifest) -> None:
        containers = {each.name: each for each in containers_of(pod)}
        running = {each.name: each for each in containers.values() if each.phase == "running"}
        wanted = name or target.container
        if wanted and wanted not in containers:
            raise KorvidError(f"{target} has no container {wanted!r}; it has {', '.join(containers)}")
        if not running or (wanted and wanted not in running):
            states = [f"{each.name} is {each.state}" for each in containers.values() if wanted in ("", each.name)]
            raise KorvidError(f"not running in {target}: {', '.join(states)}; D can debug a copy")
        alone = sum(each.role == "main" for each in containers.values()) == len(running) == 1
        if pick := running.get(wanted or default_container(pod)) or (alone and next(iter(running.values()))):
            chosen(pick)
            return
        ordered = sorted(running.values(), key=lambda each: each.role != "main")
        choices = [Choice(each.name, partial(chosen, each), each.spec.get("image", "")) for each in ordered]
        call.workspace.open(Picker(f"Which container of {target}?", choices))

    read_then(session, str(target), partial(session.cluster.get, target), choose)


async def sit_at(session: Session, console: Console, *, in_pane: bool, focus: bool = True, keep: bool = False) -> None:
    """Until the program ends or the user leaves. A pane closes with its program, unless it is to be kept."""
    workspace = session.workspace
    with session.hold():
        if not in_pane:
            await run_full_screen(workspace.terminal, session.cluster.api, console, pause=keep)
        else:
            view = TerminalView(session, console)
            beside = next((p for p in (workspace.pane, *workspace.layout.panes) if p.session is session), None)
            if beside is None:
                raise KorvidError(f"no pane shows context {session.name} any more")
            pane = open_pane(beside, view, below=True, focus=focus)
            try:
                await view.converse()
            finally:
                # What was on the screen when a connection dropped may still be wanted.
                keep = keep or view.cut_off
                if not keep and pane in workspace.layout.panes and pane.view is view:
                    with contextlib.suppress(KorvidError):  # it is the only one
                        close_pane(pane)
        workspace.flash(f"{console.title}: {console.ending}")


async def propose_debug(
    session: Session,
    target: Ref,
    choice: Debug,
    origin: Origin,
    *,
    asker: str = "",
    reason: str = "",
    suggestions: Sequence[str] = (),
) -> Outcome:
    """Take a debug container through the gate, and once it is approved open its shell in a pane.

    It returns without waiting for the shell. The suggested commands are shown there, and never typed.
    """
    outcome = await propose(session, await debug(session.cluster, target, choice), origin, asker=asker, reason=reason)
    notes = [f"  {each[:500]}" for each in suggestions[:_MOST_SUGGESTIONS]]
    notes = ["Suggested commands; none has been run:", *notes] if notes else []
    # Where nobody was asked, nobody expects the keys to go elsewhere.
    asked = session.protected or not session.workspace.config.skip_approvals
    session.start(partial(enter_debug, session, outcome, in_pane=True, focus=asked, notes=notes))
    return outcome


async def enter_debug(
    session: Session, outcome: Outcome, *, in_pane: bool, focus: bool = True, notes: Sequence[str] = ()
) -> None:
    """If the change was made: wait for its container, attach, and afterwards offer to delete a pod made for it."""
    if not outcome.ok:
        return
    workspace, cluster, [step] = session.workspace, session.cluster, outcome.change.steps
    assert isinstance(step, Request)
    ref, title = attrs.evolve(step.ref, uid=outcome.response["metadata"]["uid"]), outcome.change.title
    progress, since, notice = Progress(workspace, title, lambda: "starting…"), cluster.api.now(), None

    def report(state: str) -> None:
        progress.text = lambda: f"{ref.container}: {state} ({cluster.api.now() - since:.0f}s)"

    with session.hold():
        try:
            async with progress.during():
                container = await started(cluster, ref, report)
                command = container.spec.get("command") or []
                is_shell = not command or (len(command) == 1 and command[0].rpartition("/")[2] in _SHELLS)
                # Attaching shows only what comes after it.
                running = container.phase == "running"
                earlier = "" if is_shell and running else await read_log(cluster.api, ref)
            if progress.scope.cancel_called:
                workspace.flash(f"stopped waiting for {ref.container}; `a` on {ref} attaches once it runs")
            elif running:
                console = Console(ref, title, notes=(*notes, *earlier.splitlines()))
                console.type(b"\r" * is_shell)  # its first prompt came before we did
                await sit_at(session, console, in_pane=in_pane, focus=focus, keep=not is_shell)
            else:
                notice = Notice(f"{title}: it has ended already", earlier.strip() or "It printed nothing.")
        except KorvidError as error:
            notice = Notice(title, str(error), "error")
        if notice:
            workspace.open(notice)
            await notice.seen.wait()
        if step.creates:
            await propose(session, await delete(cluster, ref, grace=1), Origin.USER)

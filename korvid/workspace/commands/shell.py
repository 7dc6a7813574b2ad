"""A shell in a container, and attaching to its main process."""

from functools import partial

from korvid.changes.change import kubectl
from korvid.k8s.pods import PodContainer
from korvid.k8s.resources import Ref
from korvid.nursery.commands import command
from korvid.workspace.approvals import permit
from korvid.workspace.commands.debug import open_form
from korvid.workspace.console import Console
from korvid.workspace.inside import sit_at, with_container
from korvid.workspace.workspace import Call

_ON = ("pods", "containers")


@command("shell", keys=["s"], on=_ON, hint="shell", aliases=["exec"], targets=True, needs="create pods/exec")
def shell(call: Call, container: str = "", pane: bool | None = None) -> None:
    """Open a shell in a container: bash, else sh."""
    _open_shell(call, container, _in_pane(call, pane))


@command("terminal", keys=["ctrl t"], on=[*_ON, "logs"], targets=True, needs="create pods/exec")
def terminal(call: Call, container: str = "") -> None:
    """Open a shell in a pane below."""
    _open_shell(call, container, True)


@command("attach", keys=["a"], on=_ON, targets=True, needs="create pods/attach")
def attach(call: Call, container: str = "", pane: bool | None = None) -> None:
    """Attach to a container's main process."""

    def start(ref: Ref, found: PodContainer) -> None:
        stdin, tty = bool(found.spec.get("stdin")), bool(found.spec.get("tty"))
        note = "Ctrl-C goes to the container's main process." if stdin and tty else "Ctrl-C detaches."
        notes = (f"Only new output shows. {'' if stdin else 'It takes no input. '}{note}",)
        console = Console(ref, f"attach to {ref} ({ref.container})", stdin=stdin, tty=tty, notes=notes)
        words = ["attach", *["-i"] * stdin, *["-t"] * tty, ref.name, "-c", ref.container]
        call.session.start(partial(_sit, call, console, words, _in_pane(call, pane)))

    with_container(call, container, start)


def _in_pane(call: Call, pane: bool | None) -> bool:
    return call.session.settings.debug.pane if pane is None else pane


def _open_shell(call: Call, container: str, in_pane: bool) -> None:
    async def run(ref: Ref) -> None:
        from korvid.k8s.exec import NoProgram

        console = Console.shell(ref, "" if in_pane else call.workspace.terminal.hardware_type)
        try:
            await _sit(call, console, ["exec", "-it", ref.name, "-c", ref.container, "--", *console.command], in_pane)
        except NoProgram:
            open_form(call, ref, in_pane, f"Container {ref.container} has no shell. A debug container brings its own.")

    with_container(call, container, lambda ref, _: call.session.start(partial(run, ref)))


async def _sit(call: Call, console: Console, words: list[str], in_pane: bool) -> None:
    session, ref = call.session, console.container
    await permit(session, console.title, ref, kubectl(session.cluster, ref.namespace, *words), call.origin)
    with session.hold():
        try:
            await sit_at(session, console, in_pane=in_pane)
        finally:
            await console.hang_up(session.cluster.api)

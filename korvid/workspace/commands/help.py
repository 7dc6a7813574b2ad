"""Finding commands."""

from korvid.nursery.commands import command
from korvid.workspace.help import Help, Palette
from korvid.workspace.rights import denial_of
from korvid.workspace.workspace import Call, Workspace


def install(workspace: Workspace) -> None:
    workspace.hooks.denial = denial_of


@command("help", keys=["?"], aliases=["h", "?"], hint="help")
def show_help(call: Call) -> None:
    """List the keys and commands of this view."""
    call.workspace.open(Help(call.workspace, call.view))


@command("palette", keys=["ctrl p"])
def palette(call: Call) -> None:
    """Search the commands, and run one."""
    call.workspace.open(Palette(call.workspace, call.view))

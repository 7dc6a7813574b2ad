"""Opening and closing panes, and running a line in one."""

import inspect
from collections.abc import Callable
from functools import partial

import trio

from korvid.errors import KorvidError
from korvid.nursery.commands import ANYONE, CommandError, Origin, Spec
from korvid.workspace.address import Address
from korvid.workspace.pane import Following, Pane
from korvid.workspace.view import View
from korvid.workspace.views.resources import ResourceView, view_of
from korvid.workspace.workspace import Call, Workspace, applies

_FOLLOW_SECONDS = 0.08


def open_pane(beside: Pane, view: View | None = None, *, below: bool = False, focus: bool = True) -> Pane:
    """A new pane on the same context, showing a view or else a copy of the nearest table."""
    workspace = beside.session.workspace
    pane = workspace.new_pane(beside.session.name, beside.namespaces)
    pane.show(view or _copy_of_table(beside))
    workspace.layout.add(pane, beside, side_by_side=not below)
    if focus:
        workspace.layout.focus, workspace.panel_focused = pane, False
    return pane


def close_pane(pane: Pane) -> None:
    layout = pane.session.workspace.layout
    if layout.panes == [pane]:
        raise KorvidError("this is the only pane; :q leaves korvid")
    layout.remove(pane)
    pane.close()


def _copy_of_table(pane: Pane) -> View:
    table = next((view for view in reversed(pane.history) if isinstance(view, ResourceView)), None)
    copy = view_of(pane.session, Address.parse(table.address) if table else Address("pods", pane.namespaces))
    if table and isinstance(copy, ResourceView):
        copy.wide, copy.sort_name, copy.descending = table.wide, table.sort_name, table.descending
        if not table.stays_at_top and (row := table.row):
            copy.select(row.key)
    return copy


def only_looks(workspace: Workspace, line: str) -> bool:
    """Whether a line may be run with nobody asking for it: anyone may send it, and it needs no right but to read."""
    spec = spec_of(workspace, line)
    return spec.origins == ANYONE and spec.needs.partition(" ")[0] in ("", "get", "list", "watch")


def spec_of(workspace: Workspace, line: str) -> Spec:
    return workspace.commands[workspace.parse(line).name]


def run_in(pane: Pane, line: str, origin: Origin, chooser: View | None = None) -> None:
    """Run a line as part of the command at hand. One that takes objects gets those chosen in `chooser`."""
    workspace = pane.session.workspace
    spec, arguments = spec_of(workspace, line), workspace.parse(line).arguments
    if origin not in spec.origins:
        raise CommandError(f"{spec.name} cannot be sent by the {origin}")
    spec.check(arguments)
    view = chooser if chooser and spec.targets else pane.view
    if not applies(spec, view):
        raise CommandError(f"{spec.name} does not apply to {view.title}")
    call = Call(workspace, pane, pane.session, view, view.targets() if spec.targets else (), origin)
    run: Callable[[], object] = partial(spec.handler, call, **arguments)
    if inspect.iscoroutinefunction(run):
        pane.session.start(run)
    else:
        run()


def follow(pane: Pane, leader: Pane, line: str, origin: Origin) -> None:
    """Run a line in a pane again whenever another pane's cursor comes to rest on a new object."""
    workspace = pane.session.workspace
    if not only_looks(workspace, line) or not spec_of(workspace, line).targets:
        raise KorvidError(f"{line} cannot follow a cursor; logs, describe, yaml, events-of and tree can")
    pane.following = following = Following(leader, line)
    shown = leader.view.current()

    async def keep_up() -> None:
        nonlocal shown
        before = shown
        while pane.following is following and leader in workspace.layout.panes and leader.session is pane.session:
            here = leader.view.current()
            if here and here == before != shown and applies(spec_of(workspace, line), leader.view):
                shown = here
                try:
                    run_in(pane, line, origin, leader.view)
                    del pane.history[1:-1]
                except KorvidError as error:
                    workspace.report(error)
            before = here
            await trio.sleep(_FOLLOW_SECONDS)
        if pane.following is following:
            pane.following = None
            workspace.redraw.fire()

    workspace.tasks.start(keep_up, workspace.report)

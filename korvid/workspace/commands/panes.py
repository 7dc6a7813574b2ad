"""Splitting the screen, and moving between its panes."""

import contextlib
from collections.abc import Iterator

from korvid.errors import KorvidError
from korvid.nursery.commands import ANYONE, Origin, Words, command
from korvid.workspace.pane import Pane
from korvid.workspace.splitting import close_pane, follow, only_looks, open_pane, run_in
from korvid.workspace.views.resources import ResourceView
from korvid.workspace.workspace import Call

# Moving the focus decides which cluster the user's next key reaches.
_NOT_THE_AGENT = ANYONE - {Origin.AGENT}


@contextlib.contextmanager
def _new_pane(call: Call, *, below: bool, focus: bool) -> Iterator[Pane]:
    """If the block fails, the screen is as it was."""
    workspace, layout = call.workspace, call.workspace.layout
    before = layout.focus, layout.zoomed, workspace.panel_focused
    pane = open_pane(call.pane, below=below, focus=focus)
    try:
        yield pane
    except Exception:
        close_pane(pane)
        layout.focus, layout.zoomed, workspace.panel_focused = before
        raise


def _split(call: Call, line: str, *, below: bool) -> int:
    view = call.pane.view
    if not line and view.address and not isinstance(view, ResourceView) and only_looks(call.workspace, view.address):
        line = view.address
    with _new_pane(call, below=below, focus=call.origin is Origin.USER) as pane:
        if line:
            run_in(pane, line, call.origin, view)
    return pane.number


@command("split", keys=["|"], origins=ANYONE, aliases=["vsplit"])
def split(call: Call, line: Words = Words("")) -> int:
    """Open a pane to the right, and run LINE there: `split logs`, `split pods @staging`."""
    return _split(call, line, below=False)


@command("split-below", keys=["-"], origins=ANYONE)
def split_below(call: Call, line: Words = Words("")) -> int:
    """Open a pane below, and run LINE there."""
    return _split(call, line, below=True)


@command("follow-cursor", on=["object"], origins=ANYONE)
def follow_cursor(call: Call, line: Words = Words("describe")) -> int:
    """Open a pane that shows `logs`, `describe` or `yaml` of whatever the cursor is on."""
    with _new_pane(call, below=True, focus=False) as pane:
        follow(pane, call.pane, line, call.origin)
        if call.pane.view.current():
            run_in(pane, line, call.origin, call.pane.view)
    return pane.number


@command("unfollow-cursor", origins=ANYONE)
def unfollow_cursor(call: Call) -> None:
    """Stop this pane following a cursor, and others following this one's."""
    for pane in call.workspace.layout.panes:
        if pane.following and call.pane in (pane, pane.following.leader):
            pane.following = None


def _step_focus(call: Call, step: int) -> None:
    workspace, panes = call.workspace, call.workspace.layout.panes
    place = len(panes) if workspace.panel and workspace.panel_focused else panes.index(workspace.pane)
    place = (place + step) % (len(panes) + bool(workspace.panel))
    workspace.panel_focused = place == len(panes)
    if place < len(panes):
        workspace.layout.focus = panes[place]


@command("next-pane", keys=["tab"], origins=_NOT_THE_AGENT)
def next_pane(call: Call) -> None:
    """Go to the next pane, or to the side panel."""
    _step_focus(call, 1)


@command("previous-pane", keys=["shift tab"], origins=_NOT_THE_AGENT)
def previous_pane(call: Call) -> None:
    """Go to the previous pane."""
    _step_focus(call, -1)


@command("focus", origins=_NOT_THE_AGENT)
def focus(call: Call, number: int) -> None:
    """Go to the pane that has this number in its title."""
    workspace = call.workspace
    if not (pane := next((each for each in workspace.layout.panes if each.number == number), None)):
        raise KorvidError(f"there is no pane {number}")
    workspace.layout.focus, workspace.panel_focused = pane, False


@command("zoom", keys=["z"], origins=_NOT_THE_AGENT)
def zoom(call: Call) -> None:
    """Give this pane the whole screen, or give it back."""
    layout = call.workspace.layout
    layout.focus, layout.zoomed = call.pane, not layout.zoomed and len(layout.panes) > 1


@command("resize", keys={">": "1", "<": "-1"}, origins=ANYONE)
def resize(call: Call, steps: int, dimension: str = "") -> None:
    """Make this pane larger, or with negative STEPS smaller, in `width` or `height`."""
    if dimension not in ("", "width", "height"):
        raise KorvidError("the dimension is width or height")
    if not call.workspace.layout.resize(call.pane, steps, dimension == "width" if dimension else None):
        raise KorvidError(f"no other pane shares the {dimension or 'screen'}")


@command("close-pane", keys=["ctrl x"], origins=_NOT_THE_AGENT, aliases=["close"])
def close(call: Call) -> None:
    """Close this pane."""
    if call.view is call.workspace.panel:
        raise KorvidError("the side panel has the focus; go to the pane to close")
    close_pane(call.pane)


@command("only-pane", origins=_NOT_THE_AGENT, aliases=["only"])
def only(call: Call) -> None:
    """Close every other pane."""
    for pane in call.workspace.layout.panes:
        if pane is not call.pane:
            close_pane(pane)

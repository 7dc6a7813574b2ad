"""The screen as text, with no terminal."""

import trio
from urwid.util import set_encoding

from korvid.ui.frame import Frame
from korvid.workspace.workspace import Workspace


def capture(workspace: Workspace, width: int, height: int) -> list[str]:
    """One frame. A dialog in it counts as painted."""
    set_encoding("utf-8")
    frame = Frame(workspace, width, height)
    if frame.dialog and frame.dialog.painted_at is None:
        frame.dialog.painted_at = trio.current_time()
    return [line.decode().rstrip() for line in frame.canvas.text]

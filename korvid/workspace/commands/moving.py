"""Moving about within a view, filtering it, and leaving it."""

from korvid.nursery.commands import ANYONE, Origin, Words, command
from korvid.workspace.dialogs import Prompt
from korvid.workspace.views.text import TextView
from korvid.workspace.workspace import Call


@command("down", keys=["j", "down"], origins=ANYONE)
def down(call: Call, lines: int = 1) -> None:
    """Move down."""
    call.view.move(lines)


@command("up", keys=["k", "up"], origins=ANYONE)
def up(call: Call, lines: int = 1) -> None:
    """Move up."""
    call.view.move(-lines)


@command("page-down", keys=["page down", "ctrl f"], origins=ANYONE)
def page_down(call: Call) -> None:
    """Move down a page."""
    call.view.page(1)


@command("page-up", keys=["page up", "ctrl b"], origins=ANYONE)
def page_up(call: Call) -> None:
    """Move up a page."""
    call.view.page(-1)


@command("first", keys=["g", "home"], origins=ANYONE)
def first(call: Call) -> None:
    """Go to the top."""
    call.view.jump(end=False)


@command("last", keys=["G", "end"], origins=ANYONE)
def last(call: Call) -> None:
    """Go to the bottom."""
    call.view.jump(end=True)


@command("left", keys=["left"], origins=ANYONE)
def left(call: Call) -> None:
    """Scroll left."""
    call.view.pan(-1)


@command("right", keys=["right"], origins=ANYONE)
def right(call: Call) -> None:
    """Scroll right, to columns or text that do not fit."""
    call.view.pan(1)


@command("open", keys=["enter"])
def open_row(call: Call) -> None:
    """Drill down into the row."""
    if view := call.view.enter():
        call.pane.show(view)


@command("back", keys=["esc", "q"], origins=ANYONE)
def back(call: Call) -> None:
    """Go back: clear the marks, then the filter, then leave the view."""
    moved = call.view.escape() or call.view is not call.pane.view or call.pane.back()
    if not moved and call.origin is Origin.USER and not call.workspace.shown_message[1]:
        call.workspace.flash("nothing to go back to; :q quits", "dim")


@command("filter", origins=ANYONE)
def set_filter(call: Call, text: Words = Words("")) -> None:
    """Filter a table, or search a text."""
    call.view.set_filter(text)


@command("search", keys=["/"])
def search(call: Call) -> None:
    """Filter a table or search a text, as you type."""
    workspace = call.workspace

    def apply(text: str) -> None:
        workspace.send("filter", text=text)

    workspace.open(Prompt("/", apply, workspace.typed["/"], restore=call.view.filter_text, typed=apply))


@command("next-match", keys=["n"], on=["searchable"], origins=ANYONE)
def next_match(call: Call) -> None:
    """Go to the next match."""
    call.view.find(1)


@command("previous-match", keys=["N"], on=["searchable"], origins=ANYONE)
def previous_match(call: Call) -> None:
    """Go to the previous match."""
    call.view.find(-1)


@command("wrap-text", keys=["ctrl w"], on=["text"], origins=ANYONE)
def wrap_text(call: Call) -> None:
    """Wrap long lines, or cut them."""
    assert isinstance(call.view, TextView)
    call.view.toggle_wrap()


@command("copy-text", keys=["c"], on=["text"])
def copy_text(call: Call) -> None:
    """Copy the whole text."""
    lines = call.view.export()
    call.workspace.terminal.copy("\n".join(lines) + "\n")
    call.workspace.flash(f"copied {len(lines)} lines")


@command("refresh", keys=["ctrl r"], origins=ANYONE, aliases=["retry"])
def refresh(call: Call) -> None:
    """Load the view again, and retry whatever failed."""
    call.session.cluster.retry_now()
    call.pane.restart()


@command("quit", keys=["ctrl c"], aliases=["q", "q!", "qa", "Q", "exit"])
def quit_korvid(call: Call) -> None:
    """Leave korvid; so does `:q`."""
    call.workspace.quitting.set()

"""Sorting, marking and reading the rows of a table."""

from functools import partial

from korvid.errors import KorvidError
from korvid.nursery.commands import ANYONE, command
from korvid.workspace.dialogs import Choice, Picker
from korvid.workspace.views.describe import DescribeView
from korvid.workspace.views.manifest import ManifestView
from korvid.workspace.views.table import TableView
from korvid.workspace.workspace import Call

_SORT_KEYS = {"O": "", "N": "name", "A": "age", "S": "status", "P": "namespace", "T": "restarts"}


def _table(call: Call) -> TableView:
    assert isinstance(call.view, TableView)
    return call.view


@command("sort", keys=_SORT_KEYS, on=["table"], origins=ANYONE)
def sort(call: Call, column: str = "", direction: str = "") -> None:
    """Sort on a column, `asc` or `desc`; again turns it round."""
    table = _table(call)
    if direction not in ("", "asc", "desc"):
        raise KorvidError("the direction is asc or desc")
    if column:
        table.sort(column, direction == "desc" if direction else None)
    elif not table.columns:
        raise KorvidError("there are no columns to sort on" + " yet" * (not table.error))
    elif call.origin == "user":
        send = partial(call.workspace.send, "sort")
        call.workspace.open(Picker("Sort on", [Choice(c.name, partial(send, column=c.name)) for c in table.columns]))


@command("wide", keys=["ctrl w"], on=["table"], origins=ANYONE)
def wide(call: Call) -> None:
    """Show or hide the extra columns."""
    _table(call).toggle_wide()


@command("mark", keys=["space"], on=["table"])
def mark(call: Call) -> None:
    """Mark the row, so that a command acts on several."""
    _table(call).toggle_mark()


@command("copy-name", keys=["c"], on=["table"], targets=True)
def copy_name(call: Call) -> None:
    """Copy the names of the chosen rows."""
    names = " ".join([ref.container or ref.name for ref in call.targets] or [row.name for row in _table(call).chosen()])
    call.workspace.terminal.copy(names)
    call.workspace.flash(f"copied {names}")


@command("yaml", keys=["y"], on=["object"], origins=ANYONE, hint="yaml", targets=True, needs="get")
def show_yaml(call: Call) -> None:
    """Show the object as YAML."""
    call.pane.show(ManifestView(call.session, call.target))


@command("managed-fields", keys=["m"], on=["yaml"], origins=ANYONE)
def managed_fields(call: Call) -> None:
    """Show or hide managedFields."""
    assert isinstance(call.view, ManifestView)
    call.view.managed_fields = not call.view.managed_fields
    call.view.live.again.fire()


@command("describe", keys=["d"], on=["object"], origins=ANYONE, hint="describe", targets=True, needs="get")
def describe(call: Call) -> None:
    """Describe the object, with its events."""
    call.pane.show(DescribeView(call.session, call.target))

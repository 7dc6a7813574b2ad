"""An object's events, owners and users."""

from korvid.errors import KorvidError
from korvid.k8s.cluster import escape_field, events_about
from korvid.k8s.ownership import USERS
from korvid.k8s.resources import Ref, Resource
from korvid.nursery.commands import ANYONE, command
from korvid.workspace.address import Address, parse_namespaces
from korvid.workspace.views.events import EventsView
from korvid.workspace.views.tree import TreeView
from korvid.workspace.workspace import Call, Workspace


def install(workspace: Workspace) -> None:
    # Before discovery has run, a name is looked up as it was typed.
    workspace.hooks.views |= dict.fromkeys(("events", "event", "ev"), EventsView)


def _subject(call: Call) -> Ref:
    return call.view.involved() if isinstance(call.view, EventsView) else call.target


@command("events-of", keys=["E"], on=["object"], origins=ANYONE, targets=True, needs="list events")
def events_of(call: Call) -> None:
    """Show the events of the object."""
    ref = _subject(call)
    terms = [*events_about(ref).fields.split(","), f"involvedObject.name={escape_field(ref.name)}"]
    namespaces = (ref.namespace,) if ref.namespace else ()
    call.pane.show(EventsView(call.session, Address("events", namespaces, fields=",".join(dict.fromkeys(terms)))))


@command("only-warnings", keys=["W"], on=["events"], origins=ANYONE, hint="warnings")
def only_warnings(call: Call) -> None:
    """Show only the Warnings, or all events again."""
    if not isinstance(call.view, EventsView):
        raise KorvidError("that works in the list of events")
    call.view.toggle_warnings()


@command("tree", keys=["o"], origins=ANYONE, aliases=["owners", "xray"], targets=True)
def tree(call: Call, target: str = "", namespace: str = "") -> None:
    """Show the owners, dependants and references of the object, or of KIND/NAME."""
    if not target:
        call.pane.show(TreeView(call.session, _subject(call)))
        return
    kind, _, name = target.partition("/")
    if not kind or not name:
        raise KorvidError("name the object as KIND/NAME, such as: tree deploy/web")
    namespaces = parse_namespaces(namespace) if namespace else call.pane.namespaces
    home = namespaces[0] if namespaces else call.session.cluster.context.namespace
    call.pane.show(TreeView(call.session, Ref(Resource("", "", "", kind), home, name)))


@command("used-by", keys=["U"], on=[kind.name for kind in USERS], origins=ANYONE, hint="used by", targets=True)
def used_by(call: Call) -> None:
    """Show the workloads and pods that use the object."""
    call.pane.show(TreeView(call.session, call.target, users_only=True))


@command("unfold", keys=["space"], on=["tree"], origins=ANYONE, hint="unfold")
def unfold(call: Call) -> None:
    """Show or hide what the object refers to and owns."""
    assert isinstance(call.view, TreeView)
    call.view.open()

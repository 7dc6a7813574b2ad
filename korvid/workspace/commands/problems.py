"""What is broken, and why."""

import attrs

from korvid.k8s.resources import PODS
from korvid.nursery.commands import ANYONE, command
from korvid.workspace.address import parse_namespaces
from korvid.workspace.views.problems import PodCause, ProblemsView
from korvid.workspace.views.why import WhyView
from korvid.workspace.workspace import Call, Workspace


def install(workspace: Workspace) -> None:
    workspace.hooks.extensions.append(lambda view: PodCause(view) if view.resource == PODS else None)


@command("problems", keys=["!"], origins=ANYONE, hint="problems", hint_on=["pods"])
def problems(call: Call, namespaces: str = "") -> None:
    """List what is broken, worst first, here or in NAMESPACES (`a,b`) or `all`."""
    scope = () if namespaces in ("all", "-A") else parse_namespaces(namespaces) if namespaces else call.pane.namespaces
    call.session.favorite(scope)
    call.pane.show(ProblemsView(call.session, scope), replace=isinstance(call.pane.view, ProblemsView))


@command("why", keys=["w"], on=["object"], origins=ANYONE, hint="why", targets=True)
def why(call: Call) -> None:
    """Explain what is wrong with the object, with evidence."""
    listed = call.view.enter() if isinstance(call.view, ProblemsView) else None
    view = listed or WhyView(call.session, attrs.evolve(call.target, container=""))
    call.pane.show(view, replace=isinstance(call.view, WhyView))

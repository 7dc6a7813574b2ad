"""Usage, requests, limits and quotas."""

from korvid.errors import KorvidError
from korvid.k8s.resources import NAMESPACES
from korvid.nursery.commands import ANYONE, command
from korvid.workspace.address import parse_namespaces
from korvid.workspace.views.quotas import QuotasView, quota_extension
from korvid.workspace.views.resources import ResourceView
from korvid.workspace.views.table import TableView
from korvid.workspace.views.top import TopView
from korvid.workspace.views.usage import NodeUsage, Usage, usage_extension
from korvid.workspace.workspace import Call, Workspace


def install(workspace: Workspace) -> None:
    workspace.hooks.extensions += [usage_extension, quota_extension]


def scope_of(call: Call, names: str) -> tuple[str, ...]:
    """`a,b` or `all`; by default the pane's."""
    return call.pane.namespaces if not names else () if names in ("all", "-A") else parse_namespaces(names)


@command("busiest", keys={"C": "cpu", "M": "memory"}, on=["pods", "nodes", "top"], origins=ANYONE)
def busiest(call: Call, by: str = "cpu") -> None:
    """Sort on `cpu` or `memory`, highest first; again turns it round."""
    view = call.view
    if by not in ("cpu", "memory", "mem"):
        raise KorvidError("sort on cpu or memory")
    if not isinstance(view, TableView) or "containers" in view.tags:
        raise KorvidError(f"{view.title} shows no usage")
    column = by[:3].upper()
    for usage in view.extensions if isinstance(view, ResourceView) else [view]:
        if isinstance(usage, Usage | TopView) and usage.off:
            column = f"%{column} REQ" if isinstance(usage, NodeUsage) else f"{column} REQ"
            call.workspace.flash(f"sorted on requests: {usage.off}")
    view.sort(column, view.sort_name != column or not view.descending)


@command("top", origins=ANYONE)
def top(call: Call, namespaces: str = "") -> None:
    """List workloads by usage, flagging those near a limit and the over-provisioned."""
    call.pane.show(TopView(call.session, scope_of(call, namespaces)), replace=isinstance(call.view, TopView))


@command("quotas", origins=ANYONE)
def quotas(call: Call, namespaces: str = "") -> None:
    """Show how full the quotas are, and the limit ranges."""
    if not namespaces and (ref := call.view.current()) and ref.resource == NAMESPACES:
        namespaces = ref.name
    call.pane.show(QuotasView(call.session, scope_of(call, namespaces)), replace=isinstance(call.view, QuotasView))

"""What I may do, whether someone may, and who may."""

from korvid.diagnose import rbac
from korvid.diagnose.rbac import AccessError, Answer, Identity
from korvid.nursery.commands import ANYONE, Origin, command
from korvid.workspace.commands.capacity import scope_of
from korvid.workspace.dialogs import Field, Form
from korvid.workspace.views.access import AccessView
from korvid.workspace.workspace import Call

_SUBJECTS = "me, USER, group:NAME or sa:NAMESPACE/NAME"


def _namespace(call: Call, name: str) -> str:
    """One, or none for all. Of a pane's several, the first."""
    scope = scope_of(call, name)
    if name and len(scope) > 1:
        raise AccessError("ask about one namespace, or all")
    return scope[0] if scope else ""


def _identity(subject: str, namespace: str, groups: str) -> Identity | None:
    if subject.lower() not in ("me", "i"):
        return Identity.parse(subject, namespace, [group.strip() for group in groups.split(",") if group.strip()])
    if groups:
        raise AccessError("groups go with another subject; yours are known")
    return None


@command("access", origins=ANYONE)
def access(call: Call, namespace: str = "", subject: str = "me", groups: str = "") -> None:
    """List my permissions in a namespace, or a subject's."""
    cluster, scope = call.session.cluster, _namespace(call, namespace)
    who = _identity(subject, scope, groups)

    async def ask() -> Answer:
        if who:
            return await rbac.permissions_of(cluster, who, scope)
        return await rbac.my_permissions(cluster, scope or cluster.context.namespace)  # the server needs one

    view = AccessView(call.session, "access", ask)
    if not who:
        view.namespaces, view.address = (scope,) if scope else (), f"access {scope or 'all'}"
    call.pane.show(view, replace=call.view.address.startswith("access ") and not who)


@command("can", origins=ANYONE)
def can(
    call: Call, subject: str = "", verb: str = "", resource: str = "", name: str = "", ns: str = "", groups: str = ""
) -> None:
    """Whether a subject may do something, and through which binding."""
    if not resource and call.origin is Origin.USER:
        _open_form(call, subject or "me", verb)
        return
    cluster, scope = call.session.cluster, _namespace(call, ns)
    who = _identity(subject, scope, groups)

    async def ask() -> Answer:
        return await rbac.check_access(cluster, await rbac.action_of(cluster, verb, resource, name, scope), who)

    call.pane.show(AccessView(call.session, "can", ask))


@command("can-i", origins=ANYONE)
def can_i(call: Call, verb: str = "", resource: str = "", name: str = "", ns: str = "") -> None:
    """Whether I may do something, and through which binding."""
    can.handler(call, "me", verb, resource, name, ns)


@command("who-can", origins=ANYONE)
def who_can(call: Call, verb: str = "", resource: str = "", name: str = "", ns: str = "") -> None:
    """List who may do something, and through which bindings."""
    if not resource and call.origin is Origin.USER:
        _open_form(call, "", verb)
        return
    cluster, scope = call.session.cluster, _namespace(call, ns)

    async def ask() -> Answer:
        return await rbac.who_can(cluster, await rbac.action_of(cluster, verb, resource, name, scope))

    call.pane.show(AccessView(call.session, "who-can", ask))


@command("check-access", keys=["C"], on=["access"], hint="can / who can")
def check_access(call: Call) -> None:
    """Ask whether a subject may do something, or who may."""
    _open_form(call, "", "")


def _open_form(call: Call, subject: str, verb: str) -> None:
    def submit(values: dict[str, str]) -> None:
        values = {label: value.strip() for label, value in values.items()}
        if not values["Verb"] or not values["Resource"]:
            raise AccessError("give a verb and a resource")
        question = (values["Verb"], values["Resource"], values["Name"], values["Namespace"] or "all")
        if values["Subject"]:
            can.handler(call, values["Subject"], *question)
        else:
            who_can.handler(call, *question)

    fields = [
        Field("Subject", subject),
        Field("Verb", verb or "get", rbac.VERBS, free=True),
        Field("Resource"),
        Field("Name"),
        Field("Namespace", _namespace(call, "") or "all"),
    ]
    call.workspace.open(Form("Check access", fields, submit, f"The subject is {_SUBJECTS}; none asks who can."))

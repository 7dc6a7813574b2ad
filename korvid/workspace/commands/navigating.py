"""Going to another kind, namespace or context."""

import contextlib

import attrs

from korvid.errors import KorvidError, explain
from korvid.k8s.errors import ApiError
from korvid.k8s.kubeconfig import load_kubeconfig
from korvid.k8s.resources import NAMESPACES
from korvid.k8s.rows import Row
from korvid.k8s.store import Query
from korvid.nursery.commands import ANYONE, Origin, Words, command
from korvid.text.lines import paragraph
from korvid.workspace.address import Address, parse_namespaces
from korvid.workspace.columns import cell_column
from korvid.workspace.dialogs import Prompt
from korvid.workspace.pane import Pane
from korvid.workspace.session import Session
from korvid.workspace.views.resources import ResourceView, view_of
from korvid.workspace.views.table import TableView
from korvid.workspace.views.text import TextView
from korvid.workspace.views.vanished import VanishedNamespace
from korvid.workspace.workspace import Call, Workspace, applies


class _Completer:
    """Finishes the word being typed after `:`, from what is already known."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._namespaces: set[str] | None = None

    def __call__(self, line: str) -> list[str]:
        workspace = self._session.workspace
        first, space, _ = line.partition(" ")
        word = line[max(line.rfind(" "), line.rfind(",")) + 1 :]
        if not space:
            kinds = [kind for kind in self._session.cluster.discovery.known if "list" in kind.verbs]
            words = ["pods", *(kind.plural for kind in kinds), *workspace.hooks.aliases]
            words += [spec.name for spec in workspace.commands if applies(spec, workspace.view)]
            words += [kind.name for kind in kinds] if "." in word else []
        elif first in ("ctx", "context") or word.startswith("@"):
            words = [("@" if word.startswith("@") else "") + name for name in workspace.kubeconfig.contexts]
        elif first == "sort" and isinstance(workspace.view, TableView):
            words = [column.name.lower().replace(" ", "-") for column in workspace.view.columns]
        elif first == "ns" or first not in workspace.commands:
            if self._namespaces is None:
                self._namespaces = set()
                self._session.start(self._learn_namespaces)
            words = [*self._session.favorites, "all", *sorted(self._namespaces)]
        else:
            words = []
        return [line + each.removeprefix(word) for each in dict.fromkeys(words) if each.startswith(word)]

    async def learn_kinds(self) -> None:
        with contextlib.suppress(KorvidError):  # the view in front already says what is wrong
            await self._session.cluster.discovery.all()
            self._session.workspace.redraw.fire()

    async def _learn_namespaces(self) -> None:
        with contextlib.suppress(KorvidError):  # many users may not list them
            store = await self._session.cluster.snapshot(Query(NAMESPACES))
            self._namespaces = {name for _, name in store.rows}
            self._session.workspace.redraw.fire()


@command("prompt", keys=[":"], hint="command")
def prompt(call: Call) -> None:
    """Type a kind (`:deploy`) or a command; Tab completes it."""
    workspace, completer = call.workspace, _Completer(call.session)
    call.session.start(completer.learn_kinds)
    line = Prompt(":", workspace.send_line, workspace.typed[":"], complete=completer)
    line.hints = (("Tab", "complete"), *Prompt.hints)
    workspace.open(line)


@command("view", origins=ANYONE)
def view(call: Call, address: Words) -> None:
    """Show a kind: KIND [NAMESPACE,... | all] [SELECTOR] [/FILTER] [@CONTEXT]."""
    where = Address.parse(address)
    if where.context and where.context != call.session.name:
        if call.origin is Origin.AGENT:
            raise KorvidError("the agent cannot change the context")
        switch_context(call.pane, where.context, where, prompt=call.origin is Origin.USER)
    else:
        show(call.pane, where)


def show(pane: Pane, where: Address, *, replace: bool = False) -> None:
    """Open a kind in a pane, in the pane's namespaces unless the address has its own."""
    namespaces = pane.namespaces if where.namespaces is None else where.namespaces
    pane.session.favorite(namespaces)
    new = view_of(pane.session, attrs.evolve(where, namespaces=namespaces, context=""))
    old = pane.view if pane.history else None
    if replace and isinstance(old, ResourceView) and isinstance(new, ResourceView):
        new.wide, new.sort_name, new.descending = old.wide, old.sort_name, old.descending
    pane.show(new, replace=replace or bool(old and (old.error or old.address == new.address)))


def _last_kind(pane: Pane) -> str:
    tables = [view for view in pane.history if isinstance(view, ResourceView)]
    return next((v.where.kind for v in reversed(tables) if v.resource and v.resource.namespaced), "pods")


@command("ns", origins=ANYONE, aliases=["namespace"])
def namespace(call: Call, names: str = "") -> None:
    """List the namespaces, or switch to NAMES (`a,b`) or `all`."""
    if not names:
        show(call.pane, Address("namespaces"))
        return
    scope = () if names == "all" else parse_namespaces(names)
    here = call.pane.view
    if isinstance(here, ResourceView) and here.resource and here.resource.namespaced:
        show(call.pane, attrs.evolve(here.where, namespaces=scope, filter=here.filter_text), replace=True)
    elif here.namespaces is not None and not isinstance(here, ResourceView) and here.address:
        # A feature's own list, such as the problems: its command takes the scope.
        call.workspace.bus.issue(
            call.workspace.parse(f"{here.address.split()[0]} {names}", call.origin, call.pane.number),
            call.workspace.report,
        )
    else:
        show(call.pane, Address(_last_kind(call.pane), scope))


@command("favorite", keys={str(number): str(number) for number in range(10)}, on=["table"], origins=ANYONE)
def favorite(call: Call, number: int) -> None:
    """0 shows all namespaces; 1 to 9 a favourite one."""
    names = ["all", *call.session.favorites]
    if not 0 <= number < len(names):
        raise KorvidError(f"no favourite {number} yet: namespaces get a number as you visit them")
    namespace.handler(call, names[number])


class ContextsView(TableView):
    title = "contexts"
    address = "ctx"

    def __init__(self, session: Session) -> None:
        names = ("NAME", "CLUSTER", "USER", "NAMESPACE")
        super().__init__(session, [cell_column(name, place, priority=place * 2) for place, name in enumerate(names)])
        self.publish(
            Row("", name, (name, *(str(entry.get(key, "")) for key in ("cluster", "user", "namespace"))))
            for name, entry in session.workspace.kubeconfig.contexts.items()
        )
        self.select(("", session.name))

    def row_style(self, row: Row) -> str:
        return "ok" if row.name == self.session.name else ""

    def enter(self) -> None:
        for row in self.chosen()[:1]:
            self.session.workspace.send("ctx", name=row.name)


@command("ctx", aliases=["context", "contexts"], origins=ANYONE - {Origin.AGENT})
def context(call: Call, name: Words = Words("")) -> None:
    """List the contexts, or move this pane to one."""
    if name not in call.workspace.kubeconfig.contexts:
        name = Words(name.strip("'\""))
    if name:
        switch_context(call.pane, name, Address(_last_kind(call.pane)), prompt=call.origin is Origin.USER)
    else:
        call.pane.show(ContextsView(call.session))


def switch_context(pane: Pane, name: str, where: Address, *, prompt: bool) -> None:
    """The pane moves at once, so that keys typed ahead never reach the old cluster; it returns if sign-in fails."""
    workspace = pane.session.workspace
    lease = workspace.sessions.lease(name)
    session, history, scope = lease.value, pane.history, pane.namespaces
    api = session.cluster.api

    async def verify() -> None:
        try:
            if prompt and api.credentials.may_prompt and not api.credentials.signed_in:
                await api.credentials.sign_in(workspace.terminal.lend())
            with contextlib.suppress(ApiError):  # any answer but 401 shows that we are in
                await api.get("/version", timeout=10)
        except KorvidError as error:
            if pane.session is session and pane in workspace.layout.panes:
                pane.namespaces = scope
                pane.rebind(old.value.hold(), history).release()
            workspace.flash(f"cannot switch to {name}: {explain(error)}", "error")
        finally:
            old.release()

    workspace.tasks.start(verify, workspace.report)
    namespaces = (session.cluster.context.namespace,) if where.namespaces is None else where.namespaces
    session.favorite(namespaces)
    old = pane.rebind(lease, [view_of(session, attrs.evolve(where, namespaces=namespaces, context=""))])


@command("login")
async def login(call: Call) -> None:
    """Sign in again: reread the kubeconfig, and give its credential plugin the terminal."""
    workspace, cluster = call.workspace, call.session.cluster
    fresh = None
    if workspace.kubeconfig.files:
        fresh = load_kubeconfig(*workspace.kubeconfig.files).context(call.session.name)
        if (fresh.cluster, fresh.user_name) != (cluster.context.cluster, cluster.context.user_name):
            raise KorvidError(f"context {fresh.name} now names another cluster or user; start korvid again")
    await cluster.api.credentials.sign_in(workspace.terminal.lend(), fresh)
    cluster.retry_now()
    if call.pane.view.error:
        call.pane.restart()
    workspace.flash(f"signed in to {call.session.name}", "ok")


@command("warnings")
def warnings(call: Call) -> None:
    """List the settings that were ignored, and why."""
    lines = [line for text in call.workspace.warnings or ["none"] for line in paragraph(text, 1 << 20)]
    call.pane.show(TextView(call.session, "warnings", lines))


class KindsView(TableView):
    title = address = "api-resources"
    settled = False

    def __init__(self, session: Session) -> None:
        names = ("NAME", "SHORT NAMES", "API VERSION", "KIND", "NAMESPACED")
        super().__init__(session, [cell_column(name, place) for place, name in enumerate(names)])

    async def run(self) -> None:
        await self.session.cluster.discovery.refresh()
        self.publish(
            Row(r.group, r.name, (r.plural, ",".join(r.short_names), r.api_version, r.kind, str(r.namespaced).lower()))
            for r in self.session.cluster.discovery.known
            if "list" in r.verbs
        )
        self.settled = True

    def enter(self) -> None:
        for row in self.chosen()[:1]:
            self.session.workspace.send("view", address=row.name)


@command("api-resources", origins=ANYONE, aliases=["a", "alias"])
def api_resources(call: Call) -> None:
    """List every kind that the cluster has."""
    call.pane.show(KindsView(call.session))


def install(workspace: Workspace) -> None:
    workspace.hooks.extensions.append(VanishedNamespace)

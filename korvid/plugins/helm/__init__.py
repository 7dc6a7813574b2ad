"""Helm releases, read from their Secrets. It uses korvid.plugins.api and nothing else of korvid."""

from typing import TYPE_CHECKING

from korvid.plugins.api import ANYONE, Call, KorvidError, Plugin, parse_namespaces

if TYPE_CHECKING:
    from korvid.plugins.helm.releases import Revision

plugin = Plugin("helm", api=1, provides=["commands"], description="Helm releases, their history and their objects")
_BOTH = ["helm", "helm-history"]


def _chosen(call: Call) -> list["Revision"]:
    from korvid.plugins.helm.views import RevisionsView

    assert isinstance(call.view, RevisionsView)
    if not (rows := call.view.chosen()):
        raise KorvidError("nothing is selected")
    return [row.detail for row in rows]


def _one(call: Call) -> "Revision":
    first, *others = _chosen(call)
    if others:
        raise KorvidError("that takes one release; Esc clears the marks")
    return first


@plugin.command("helm", aliases=["hm", "charts"], origins=ANYONE)
def releases(call: Call, namespaces: str = "") -> None:
    """List the Helm releases."""
    from korvid.plugins.helm.views import RevisionsView

    scope = () if namespaces in ("all", "-A") else parse_namespaces(namespaces) if namespaces else call.pane.namespaces
    call.pane.show(RevisionsView(call.session, scope), replace="helm" in call.view.tags)


@plugin.command("helm-history", keys=["h", "r"], on=["helm"], hint="history")
def history(call: Call) -> None:
    """List the release's revisions."""
    from korvid.plugins.helm.views import RevisionsView

    revision = _one(call)
    call.pane.show(RevisionsView(call.session, (revision.namespace,), revision.name))


@plugin.command("helm-values", keys={"v": "", "V": "--all"}, on=_BOTH, hint="values")
def values(call: Call, all: bool = False) -> None:
    """Show the values that were given, or with --all the chart's too. Credentials are masked."""
    from korvid.plugins.helm.views import ValuesView

    call.pane.show(ValuesView(call.session, _one(call), defaults=all))


@plugin.command("helm-diff", keys=["d"], on=_BOTH, hint="diff")
def diff(call: Call) -> None:
    """Show what a revision changed, or what differs between two marked ones."""
    from korvid.plugins.helm.views import DiffView

    *older, newer = sorted(_chosen(call), key=lambda revision: revision.number)
    if len(older) > 1:
        raise KorvidError("mark two revisions, or none")
    call.pane.show(DiffView(call.session, next(iter(older), None), newer))


@plugin.command("helm-rollback", keys=["r"], on=["helm-history"], hint="roll back", requires="helm")
async def rollback(call: Call) -> None:
    """Roll the release back to this revision, with helm."""
    from korvid.plugins.helm.changes import plan_rollback

    revision = _one(call)
    await plugin.propose(call, lambda: plan_rollback(call.session, revision), f"roll back {revision.name}")


@plugin.command("helm-uninstall", keys=["ctrl d"], on=["helm"], hint="uninstall", requires="helm")
async def uninstall(call: Call) -> None:
    """Uninstall the release, with helm."""
    from korvid.plugins.helm.changes import plan_uninstall

    revision = _one(call)
    await plugin.propose(call, lambda: plan_uninstall(call.session, revision), f"uninstall {revision.name}")

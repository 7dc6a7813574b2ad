"""Saving the layout on leaving, and bringing it back at the next start."""

import contextlib
from functools import partial
from pathlib import Path
from typing import Annotated

import attrs
import msgspec

from korvid.errors import KorvidError
from korvid.files import file_name, state_dir, write_private
from korvid.k8s.kubeconfig import Context
from korvid.nursery.commands import Origin
from korvid.workspace.address import Address, parse_namespaces
from korvid.workspace.layout import Split
from korvid.workspace.pane import Pane
from korvid.workspace.splitting import follow, only_looks, run_in
from korvid.workspace.views.resources import ResourceView, view_of
from korvid.workspace.views.table import TableView
from korvid.workspace.workspace import Workspace

FORMAT = 1


class SavedPane(msgspec.Struct, tag="pane", omit_defaults=True):
    number: int
    context: str
    namespaces: list[str]
    table: str = "pods"  # the nearest table in its history
    view: str = ""  # what was open on top of that
    sort: str = ""
    descending: bool = False
    wide: bool = False
    follows: tuple[int, str] | None = None


class SavedSplit(msgspec.Struct, tag="split"):
    side_by_side: bool
    children: list[tuple[Annotated[float, msgspec.Meta(gt=0, le=1e6)], "SavedPane | SavedSplit"]]


class _Versioned(msgspec.Struct):
    version: int


class Saved(_Versioned):
    namespace: str  # the context's own, at the time
    focus: int
    layout: SavedSplit


def install(workspace: Workspace) -> None:
    started_on = workspace.pane.session.name
    workspace.hooks.on_start.append(partial(restore, workspace))
    workspace.hooks.on_quit.append(partial(save, workspace, started_on))


def _path(context: Context) -> Path:
    return state_dir() / "layouts" / f"{file_name(context.name)}.json"


def save(workspace: Workspace, started_on: str) -> None:
    """Under the context that korvid started on, if a pane is still there; else under the focused pane's."""
    sessions = {pane.session.name: pane.session for pane in workspace.layout.panes}
    session = sessions.get(started_on, workspace.pane.session)
    if session.settings.restore:
        context = session.cluster.context
        saved = Saved(FORMAT, context.namespace, workspace.pane.number, _saved_split(workspace.layout.root))
        with contextlib.suppress(OSError):  # a home that cannot be written to is no reason to fail on leaving
            write_private(_path(context), msgspec.json.encode(saved))


def _saved_split(split: Split) -> SavedSplit:
    children = [_saved_pane(child) if isinstance(child, Pane) else _saved_split(child) for child in split.children]
    return SavedSplit(split.side_by_side, list(zip(split.weights, children, strict=True)))


def _saved_pane(pane: Pane) -> SavedPane:
    saved = SavedPane(pane.number, pane.session.name, list(pane.namespaces))
    if following := pane.following:
        saved.follows = following.leader.number, following.line
    for view in pane.history:
        if isinstance(view, ResourceView) and view.resource:
            saved.table, saved.view = view.address, ""
            saved.sort, saved.descending, saved.wide = view.sort_name, view.descending, view.wide
        elif view.address and not isinstance(view, ResourceView):
            saved.view = view.address
    return saved


def restore(workspace: Workspace) -> None:
    first, layout = workspace.pane, workspace.layout
    context = first.session.cluster.context
    if not first.session.settings.restore:
        return
    try:
        text = _path(context).read_bytes()
        if (version := msgspec.json.decode(text, type=_Versioned).version) != FORMAT:
            raise ValueError(f"it has format {version}, not {FORMAT}")
        saved = msgspec.json.decode(text, type=Saved)
    except (FileNotFoundError, NotADirectoryError):
        return
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        workspace.flash(f"the last layout was not restored: {error}", "warn")
        return
    if saved.namespace != context.namespace:
        return  # the user has since chosen another namespace in the kubeconfig, and expects to see it
    made = _Restoring(workspace, first)
    root = made.split(saved.layout)
    if root is None or first not in made.panes.values():
        for pane in made.panes.values():
            pane.close()
        return
    layout.root = root if isinstance(root, Split) else Split(True, [root], [1])
    # The first key must reach the context that was asked for.
    focus = made.panes.get(saved.focus, first)
    layout.focus = focus if focus.session is first.session else first
    made.finish()


@attrs.define
class _Restoring:
    workspace: Workspace
    first: Pane  # already open; it becomes the first pane that was saved on its context
    panes: dict[int, Pane] = attrs.Factory(dict)  # by their saved numbers
    _saved: list[SavedPane] = attrs.Factory(list)
    _dropped: list[str] = attrs.Factory(list)

    def split(self, saved: SavedSplit) -> Pane | Split | None:
        made = [(weight, self.pane(c) if isinstance(c, SavedPane) else self.split(c)) for weight, c in saved.children]
        children, weights = [child for _, child in made if child], [weight for weight, child in made if child]
        return Split(saved.side_by_side, children, weights) if len(children) > 1 else next(iter(children), None)

    def pane(self, saved: SavedPane) -> Pane | None:
        first = self.first
        try:
            if saved.number in self.panes:
                raise KorvidError("it is there twice")
            if saved.context not in self.workspace.kubeconfig.contexts:
                raise KorvidError(f"context {saved.context} is gone")
            scope = parse_namespaces(",".join(saved.namespaces)) if saved.namespaces else ()
            where = Address.parse(saved.table)
            reused = saved.context == first.session.name and first not in self.panes.values()
            pane = first if reused else self.workspace.new_pane(saved.context)
        except KorvidError as error:
            self._dropped.append(str(error))
            return None
        namespaces = scope if where.namespaces is None else where.namespaces
        pane.session.favorite(namespaces)
        table = view_of(pane.session, attrs.evolve(where, namespaces=namespaces, context=""))
        if isinstance(table, TableView):
            table.sort_name, table.descending, table.wide = saved.sort, saved.descending, saved.wide
            table.rearrange()
        pane.show(table, replace=True)
        self.panes[saved.number] = pane
        self._saved.append(saved)
        return pane

    def finish(self) -> None:
        """Open what lay on the tables, and say what differs from a plain start."""
        workspace = self.workspace
        for saved in self._saved:
            pane = self.panes[saved.number]
            try:
                if saved.follows and (leader := self.panes.get(saved.follows[0])):
                    follow(pane, leader, saved.follows[1], Origin.HOST)
                elif saved.view and only_looks(workspace, saved.view):
                    run_in(pane, saved.view, Origin.HOST)
            except KorvidError as error:
                self._dropped.append(str(error))
        others = sorted({pane.session.name for pane in self.panes.values()} - {self.first.session.name})
        notes = [f"also on {', '.join(others)}"] if others else []
        notes += [f"left out: {'; '.join(dict.fromkeys(self._dropped))}"] if self._dropped else []
        if notes:
            workspace.flash("; ".join(["restored the last layout", *notes]), "warn")

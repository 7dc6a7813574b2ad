"""An object among its owners, what they own, and what it refers to."""

import heapq
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

import attrs
import trio

from korvid.k8s import ownership
from korvid.k8s.cluster import escape_field
from korvid.k8s.pods import pod_selector
from korvid.k8s.resources import CONFIG_MAPS, NODES, PODS, SECRETS, SERVICES, Ref
from korvid.k8s.rows import Row
from korvid.nursery.supervise import Signal
from korvid.text.lines import Line, paragraph
from korvid.text.patterns import Pattern
from korvid.workspace.columns import age_column, cell_column
from korvid.workspace.relations import USUALLY_OWNS, Node, Owners, Relations, Users, Watched
from korvid.workspace.session import Session
from korvid.workspace.view import View
from korvid.workspace.views.events import table_of
from korvid.workspace.views.resources import freshness_status
from korvid.workspace.views.table import TableView

SIBLINGS = 20  # of one kind, until more are asked for
MOST_ROWS = 1000
_MOST_OPENED = 8  # references that open by themselves, since each may take a watch
_WORST_FIRST = {"error": 0, "warn": 1, "": 2, "dim": 3}
_MARKS = {"error": "✗", "warn": "●", "": "✓", "dim": "○"}
_TELLING = ("STATUS", "PHASE", "STATE", "HEALTH", "COMPLETIONS", "SCHEDULE")
_NOT_READ_WHOLE = (SECRETS, CONFIG_MAPS, NODES, ownership.VOLUMES)  # they refer to nothing


@attrs.frozen
class _Branch:
    """A line to be: a node, or a remark in its place."""

    key: str
    node: Node | None = None
    via: str = ""
    remark: str = ""
    style: str = ""
    owned: bool = False  # part of the tree of owners, not something that it refers to
    opens: bool = False  # shows its references without being asked
    more: bool = False


class TreeView(TableView):
    """With `users_only`, it starts at the object and shows just what uses it."""

    settled = False
    empty_text = "loading…"

    def __init__(self, session: Session, subject: Ref, *, users_only: bool = False) -> None:
        columns = [cell_column("NAME", 0, least=42), cell_column("STATUS", 1, least=22), cell_column("VIA", 2, least=9)]
        age = age_column("AGE", lambda row: row.created, session.cluster.api.now)
        super().__init__(
            session, [*columns, attrs.evolve(age, text=lambda r: age.text(r) if r.created else "", priority=6)]
        )
        self.subject, self._users_only = attrs.evolve(subject, container=""), users_only
        self._relations: Relations | None = None
        self._searched: Owners | None = None
        self._stale = Signal()
        self._owners: dict[str, Ref | None] = {}  # as last seen, so that a deleted object keeps its place
        self._path: dict[str, Node] = {}  # from each owner above the subject to the next one down
        self._opened: dict[str, bool] = {}
        self._shown: dict[str, int] = defaultdict(lambda: SIBLINGS)
        self._pattern: Pattern | None = None
        self._rows: dict[str, Row] = {}
        self.select(("", _key(subject)))

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"{'users of' if self._users_only else 'tree of'} {self.subject}"

    @property
    def tags(self) -> tuple[str, ...]:  # type: ignore[override]
        if not (ref := self.current()):
            return ("tree",)
        kind = self.session.cluster.discovery.lookup(ref.resource.name) or ref.resource
        return ("tree", kind.name, *(("scalable",) if "scale" in kind.subresources else ()), "object")

    @property
    def address(self) -> str:  # type: ignore[override]
        ref = self.subject
        kind = ref.resource.name if ref.resource.plural else ref.resource.kind
        return shlex.join(["tree", f"{kind}/{ref.name}", *filter(None, [ref.namespace])])

    async def run(self) -> None:
        discovery = self.session.cluster.discovery
        await discovery.all()
        if not self.subject.resource.plural:  # it was typed
            kind = await discovery.resolve(self.subject.resource.kind)
            self.subject = Ref(kind, self.subject.namespace if kind.namespaced else "", self.subject.name)
            self.select(("", _key(self.subject)))
        async with trio.open_nursery() as nursery:
            self._relations = relations = Relations(self.session, nursery, self._stale.fire)
            while True:
                started = trio.current_time()
                with relations.walk():
                    self._grow(relations)
                await trio.sleep(max(0.03, (trio.current_time() - started) * 10))
                await self._stale.wait()

    def natural_order(self, row: Row) -> Any:
        return row.detail[0]

    def row_style(self, row: Row) -> str:
        style: str = row.detail[1].style or (row.detail[1].node and row.detail[1].node.health) or ""
        return style or ("bold" if row.name == _key(self.subject) else "")

    def ref(self, row: Row) -> Ref | None:
        node: Node | None = row.detail[1].node
        return node.ref if node and node.ref.resource.plural else None

    def enter(self) -> View | None:
        if (row := self.row) and row.detail[1].more:
            self._shown[row.name] *= 3
            self._stale.fire()
        return table_of(self.session, ref) if (ref := self.current()) else None

    def pan(self, steps: int) -> None:
        self.open(steps > 0)

    def open(self, opened: bool | None = None) -> None:
        """Show or hide all that is under the cursor's object; by default the opposite of now."""
        if row := self.row:
            self._opened[row.name] = not self._opened.get(row.name, row.detail[1].opens) if opened is None else opened
            self._stale.fire()

    def set_filter(self, text: str) -> None:
        """It is applied while the tree grows, so that it finds what is beyond the siblings shown."""
        self.filter_text, self._pattern = text, Pattern(text) if text else None
        self._stale.fire()

    def escape(self) -> bool:
        return View.escape(self)

    def status(self) -> Line:
        readings = list(self._relations.readings.values()) if self._relations else []
        stores = [each.store for each in readings if isinstance(each, Watched) and each.store]
        line = freshness_status(stores, self.session.cluster.api.now()) if stores else []
        line += [] if self.settled else [("dim", "  searching…")]
        return line + ([("warn", f"  {count} not read")] if (count := len(self._unread())) else [])

    def below(self, width: int) -> list[Line]:
        reasons = defaultdict(list)
        for kind, why in self._unread().items():
            reasons["missing permission" if why.startswith("missing permission") else why].append(kind)
        texts = [f"Not read ({why}): {', '.join(kinds)}" for why, kinds in reasons.items()]
        return [line for text in texts for line in paragraph(text, width, "warn")][:4]

    def export(self) -> list[str]:
        return super().export() + [f"not read: {kind}: {why}" for kind, why in self._unread().items()]

    def tick(self) -> bool:
        return super().tick() or any(style == "error" for style, _ in self.status())

    def _unread(self) -> dict[str, str]:
        """What the tree points to comes before what was only searched."""
        readings = (
            sorted(self._relations.readings.values(), key=lambda r: isinstance(r, Owners)) if self._relations else []
        )
        return {kind: why for reading in readings for kind, why in reading.unread.items()}

    # Growing the tree.

    def _grow(self, relations: Relations) -> None:
        root = self._climb(relations)
        self._searched = None if self._users_only else relations.read(Owners, root.ref.namespace)
        self._rows = {}
        self._add(relations, self._owned(root), "", "")
        if len(self._rows) >= MOST_ROWS:
            self._put(_Branch("cut", remark=f"… cut at {MOST_ROWS} lines; / narrows", style="warn"), "")
        self.publish(self._rows.values())
        self.settled = all(reading.loaded for reading in relations.readings.values())
        self.changed()

    def _climb(self, relations: Relations) -> Node:
        """To the topmost owner."""
        cluster, node, self._path = self.session.cluster, relations.node(self.subject), {}
        while not self._users_only and len(self._path) < ownership.LONGEST_CHAIN:
            if node.row:
                owner = ownership.main_owner(node.row.owners)
                self._owners[_key(node.ref)] = ownership.ref_to(cluster, owner, node.ref.namespace) if owner else None
            above = self._owners.get(_key(node.ref))
            if above is None or _key(above) in (*self._path, _key(self.subject)):
                break
            self._path[_key(above)], node = node, relations.node(above)
        return node

    def _owned(self, node: Node) -> _Branch:
        return _Branch(_key(node.ref), node, owned=True, opens=_key(node.ref) == _key(self.subject))

    def _add(self, relations: Relations, branch: _Branch, twig: str, indent: str) -> None:
        if len(self._rows) >= MOST_ROWS:
            return
        opened = self._opened.get(branch.key)
        self._put(branch, twig, " ▸" if opened is False else "")
        if not (node := branch.node) or opened is False:
            return
        children: list[_Branch] = []
        if branch.opens or opened:
            children += self._related(relations, branch.key, node)
        if branch.owned:
            children += self._children(relations, branch.key, node)
        for place, child in enumerate(children, 1):
            last = place == len(children)
            if child.key in self._rows:  # it has several owners, or owns one of them
                child = attrs.evolve(child, key=f"{branch.key} {child.key}", via="as above", owned=False, opens=False)
            self._add(relations, child, indent + ("└─" if last else "├─"), indent + ("  " if last else "│ "))

    def _put(self, branch: _Branch, twig: str, end: str = "") -> None:
        node = branch.node
        if node and node.state == "missing" and not branch.style:
            branch = attrs.evolve(branch, style="error")
        cells = (
            (f"{twig}{node.ref}{end}", _status(node), branch.via) if node else (twig + branch.remark, "", branch.via)
        )
        uid, created = (node.row.uid, node.row.created) if node and node.row else ("", 0)
        self._rows[branch.key] = Row("", branch.key, cells, uid, created=created, detail=(len(self._rows), branch))

    def _children(self, relations: Relations, key: str, owner: Node) -> Iterator[_Branch]:
        if towards_subject := self._path.get(key):
            yield self._owned(towards_subject)
        for nodes in relations.owned(owner.ref, self._searched) if self._searched else ():
            yield from self._some(key, [node for node in nodes if node is not towards_subject], self._owned)

    def _related(self, relations: Relations, key: str, node: Node) -> Iterator[_Branch]:
        ref = node.ref

        def branch(node: Node, via: str, **options: Any) -> _Branch:
            return _Branch(f"{key} {_key(node.ref)}", node, via, **options)

        if ref.resource in ownership.USERS and key == _key(self.subject):
            yield from self._users(relations, key, ref)
        if not node.row or (self._users_only and key == _key(self.subject)):
            return
        main = ownership.main_owner(node.row.owners)
        for owner in node.row.owners:
            if owner is not main:
                yield branch(
                    relations.node(ownership.ref_to(self.session.cluster, owner, ref.namespace)), "also owns it"
                )
        manifest = {} if ref.resource in _NOT_READ_WHOLE else relations.manifest(node)
        uses = defaultdict(list)
        for use in ownership.references(manifest):
            uses[use.ref(ref.namespace)].append(use)
        for place, (target, ways) in enumerate(uses.items()):
            via, optional = ", ".join(dict.fromkeys(way.how for way in ways)), all(way.optional for way in ways)
            opens = target.resource in (SERVICES, ownership.CLAIMS) and place < _MOST_OPENED
            used = relations.node(target)
            style = "dim" if optional and not used.row else ""
            yield branch(used, f"optional {via}" if optional else via, opens=opens, style=style)
        selector = str(pod_selector(manifest)) if ref.resource == SERVICES else ""
        if selector or ref.resource == NODES:
            fields = "" if selector else f"spec.nodeName={escape_field(ref.name)}"
            pods = relations.watched(PODS, ref.namespace, selector, fields)
            yield from self._some(f"{key} pods", pods.nodes.values(), lambda n: branch(n, selector or n.ref.namespace))
            if selector and pods.whole and not pods.nodes:
                yield _Branch(f"{key} none", remark=f"no pod matches {selector}", style="error")

    def _users(self, relations: Relations, key: str, used: Ref) -> Iterator[_Branch]:
        users = relations.read(Users, attrs.evolve(used, uid=""))

        def branch(node: Node) -> _Branch:
            how = users.found[node.ref.resource][used.namespace, node.ref.name]
            return _Branch(f"{key} {_key(node.ref)}", node, how)

        for kind, found in users.found.items():
            live = relations.watched(kind, used.namespace).nodes if found else {}
            yield from self._some(f"{key} users", [live[name] for name in found if name in live], branch)
        if users.loaded and not any(users.found.values()):
            remark = "no user among what could be read" if users.unread else "no pod or built-in workload uses it"
            yield _Branch(f"{key} unused", remark=remark, style="dim")

    def _some(self, key: str, nodes: Collection[Node], branch: Callable[[Node], _Branch]) -> Iterator[_Branch]:
        """The least healthy few of one kind, and a line for the rest."""
        if pattern := self._pattern:
            nodes = [node for node in nodes if self._leads_on(node) or _matches(pattern, node)]
        if not nodes:
            return
        kind = next(iter(nodes)).ref.resource
        key = f"{key} more {kind.name}"
        shown = heapq.nsmallest(self._shown[key], nodes, lambda node: (_WORST_FIRST[node.health], node.ref.name))
        yield from map(branch, shown)
        if rest := len(nodes) - len(shown):
            unwell = sum(_WORST_FIRST[n.health] < 2 for n in nodes) - sum(_WORST_FIRST[n.health] < 2 for n in shown)
            remark = f"… {rest} more {kind.plural}" + (f", {unwell} unhealthy" if unwell else "")
            yield _Branch(key, remark=remark, style="warn" if unwell else "dim", more=True)

    def _leads_on(self, node: Node) -> bool:
        """What owns others stays, whatever the filter."""
        owners = self._searched
        return node.ref.resource in USUALLY_OWNS or bool(owners and node.ref.uid in owners.places)


def _matches(pattern: Pattern, node: Node) -> bool:
    return pattern.matches(" ".join(node.row.cells) if node.row else node.ref.name)


def _key(ref: Ref) -> str:
    return f"{ref.resource.kind}.{ref.resource.group}/{ref.namespace}/{ref.name}"


def _status(node: Node) -> str:
    """The cells that tell most about its health."""
    if not node.row:
        return f"{'✗' if node.state == 'missing' else '?'} {node.state}"
    cells = {heading.name.upper(): cell for heading, cell in zip(node.headings, node.row.cells, strict=False)}
    ready = cells.get("READY", "")
    if ready and "/" not in ready:
        ready = f"{ready}/{cells['DESIRED']}" if "DESIRED" in cells else f"Ready={ready}"
    words = [_MARKS[node.health], ready, *(cells.get(name, "") for name in _TELLING)]
    if (restarts := cells.get("RESTARTS", "0").partition(" ")[0]) != "0":
        words.append(f"×{restarts}")
    if node.row.deleting and "Terminating" not in words:
        words.append("Terminating")
    return " ".join(filter(None, words))

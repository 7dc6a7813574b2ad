"""Releases and their history, values, differences and live objects."""

import collections
import contextlib

import trio

from korvid.plugins import api
from korvid.plugins.api import KorvidError, Line, Query, Ref, Row, Session, Signal, Store, TableView, TextView
from korvid.plugins.helm.releases import Release, Revision, merged, read, records, revision_of, revisions

_AT_ONCE = 4
_STYLES = {"failed": "error", "missing": "error", "unread": "warn", "waiting": "warn", "superseded": "dim"}


class _Watching(TableView):
    settled = False

    def __init__(self, session: Session, headings: tuple[str, ...], clock: str) -> None:
        columns = [api.cell_column(name, place) for place, name in enumerate(headings)]
        age = api.age_column(clock, lambda row: row.created, session.cluster.api.now, priority=4)
        super().__init__(session, [*columns[:-1], age, columns[-1]])
        self.stores: dict[Query, Store] = {}
        self.wake = Signal()

    def watch(self, watches: contextlib.ExitStack, queries: list[Query]) -> None:
        watch = self.session.cluster.watch
        self.stores = {query: watches.enter_context(watch(query, lambda _: self.wake.fire())) for query in queries}

    def status(self) -> Line:
        stores = list(self.stores.values())
        return super().status() + (api.freshness_status(stores, self.session.cluster.api.now()) if stores else [])

    def missing(self) -> list[str]:
        return list(dict.fromkeys(api.explain(store.error) for store in self.stores.values() if store.error))

    def above(self, width: int) -> list[Line]:
        return [[("warn", f" {reason}")] for reason in self.missing()[:3]]


class RevisionsView(_Watching):
    """Each release's latest revision, or all of one release's. Rows come from labels; charts fill in after."""

    def __init__(self, session: Session, namespaces: tuple[str, ...], release: str = "") -> None:
        headings = ("NAMESPACE", "NAME", "REVISION", "STATUS", "CHART", "APP VERSION", "DESCRIPTION")
        super().__init__(session, headings, "UPDATED")
        self.columns = self.columns[len(namespaces) == 1 :]
        self._scope, self._release = namespaces, release
        self._details: dict[Revision, tuple[str, str, str, float]] = {}
        self.tags = ("helm-history" if release else "helm", "table")
        self.title = f"history of {release}" if release else f"helm({','.join(namespaces) or 'all'})"
        self.empty_text, self.stays_at_top = "no releases", bool(release)
        if not release:
            self.namespaces, self.address = namespaces, f"helm {','.join(namespaces) or 'all'}"

    def natural_order(self, row: Row) -> int:
        return -row.detail.number if self._release else 0

    def row_style(self, row: Row) -> str:
        status = row.detail.status
        return "warn" if status.startswith(("pending", "uninstalling")) else _STYLES.get(status, "")

    def enter(self) -> "ObjectsView | DiffView | None":
        if not (row := self.row):
            return None
        return DiffView(self.session, None, row.detail) if self._release else ObjectsView(self.session, row.detail)

    async def run(self) -> None:
        with contextlib.ExitStack() as watches:
            self.watch(watches, [records(namespace, self._release) for namespace in self._scope or ("",)])
            asked, at_once = set(self._details), trio.Semaphore(_AT_ONCE)
            async with trio.open_nursery() as nursery:
                while True:
                    stores, shown = self.stores.values(), self._shown()
                    self.publish(self._row(name, revision) for name, revision in shown)
                    for _, revision in shown:
                        if revision not in asked:
                            asked.add(revision)
                            nursery.start_soon(self._read, revision, at_once)
                    whole = all(store.complete or store.error for store in stores)
                    self.settled |= whole and all(revision in self._details for _, revision in shown)
                    unread = [store.error for store in stores if not store.complete and store.error]
                    self.error = unread[0] if len(unread) == len(stores) else None
                    self.changed()
                    await trio.sleep(0.1)
                    await self.wake.wait()

    def _shown(self) -> list[tuple[str, Revision]]:
        found = [each for store in self.stores.values() for row in store.rows.values() if (each := revision_of(row))]
        if self._release:
            return [(f"{each.name}:{each.number}", each) for each in found]
        latest = {(each.namespace, each.name): each for each in sorted(found, key=lambda each: each.number)}
        return [(name, each) for (_, name), each in sorted(latest.items())]

    def _row(self, name: str, revision: Revision) -> Row:
        *details, updated = self._details.get(revision, ("…", "", "", 0))
        cells = (revision.namespace, revision.name, str(revision.number), revision.status, *map(str, details))
        return Row(revision.namespace, name, cells, revision.secret.uid, created=updated, detail=revision)

    async def _read(self, revision: Revision, at_once: trio.Semaphore) -> None:
        try:
            async with at_once:
                release = await read(self.session.cluster, revision)
            chart, info = release.chart.metadata, release.info
            # A failure's description may quote what the server refused.
            description = api.redact(info.description)[:500]
            self._details[revision] = str(chart), chart.app_version, description, api.timestamp(info.last_deployed)
        except KorvidError as error:
            self._details[revision] = "<unreadable>", "", str(error), 0
        self.wake.fire()


class ValuesView(TextView):
    def __init__(self, session: Session, revision: Revision, *, defaults: bool) -> None:
        super().__init__(session, f"{'all ' * defaults}values of {revision}")
        self._revision, self._defaults = revision, defaults

    async def run(self) -> None:
        release = await read(self.session.cluster, self._revision)
        values = merged(release.chart.values or {} if self._defaults else {}, release.config or {})
        self.publish(await api.in_thread(api.masked_yaml, values))


class DiffView(TextView):
    """With no older revision given, against the one before."""

    def __init__(self, session: Session, older: Revision | None, newer: Revision) -> None:
        super().__init__(session, f"diff of {newer}")
        self._older, self._newer = older, newer

    async def run(self) -> None:
        cluster, newer = self.session.cluster, self._newer
        before = [each for each in await revisions(cluster, newer) if each.number < newer.number]
        if not (older := self._older or next(reversed(before), None)):
            raise KorvidError(f"{newer} is the first that is kept, so there is nothing to compare it with")
        self.title = f"diff {older} to {newer.number if older.name == newer.name else newer}"
        self.publish(await api.in_thread(_differences, await read(cluster, older), await read(cluster, newer)))


def _differences(old: Release, new: Release) -> list[Line]:
    before, after = old.objects(), new.objects()
    sections = {
        "chart": api.masked_diff({"chart": str(old.chart.metadata)}, {"chart": str(new.chart.metadata)})[1:],
        "values": api.masked_diff(old.config or {}, new.config or {}) if old.config != new.config else [],
    }
    for key in before | after:
        name = f"{key[0].lower()}/{key[2]}" + (f" in {key[1]}" if key[1] else "")
        if key not in after:
            sections[name] = [[("removed", "  - removed")]]
        elif before.get(key) != after[key]:
            sections[name] = api.masked_diff(before.get(key, {}), after[key])
    lines = [line for name, part in sections.items() if part for line in ([("title", f"== {name}")], *part, [])]
    return lines or [[("dim", "nothing differs")]]


class ObjectsView(_Watching):
    """What a release's manifest names, as it is now."""

    tags = ("helm-objects", "object", "table")

    def __init__(self, session: Session, revision: Revision) -> None:
        super().__init__(session, ("KIND", "NAME", "HEALTH", "DETAIL"), "AGE")
        self.title, self._revision = f"objects of {revision}", revision

    def ref(self, row: Row) -> Ref | None:
        ref: Ref | None = row.detail
        return ref

    def row_style(self, row: Row) -> str:
        return _STYLES.get(row.cells[2], "")

    def enter(self) -> None:
        self.session.workspace.send("describe")

    async def run(self) -> None:
        cluster = self.session.cluster
        release = await read(cluster, self._revision)
        named: dict[Query, list[str]] = collections.defaultdict(list)
        unknown = []
        for (kind, namespace, name), manifest in (await api.in_thread(release.objects)).items():
            try:
                resource = await cluster.discovery.for_kind(str(manifest.get("apiVersion")), kind)
            except KorvidError as error:
                unknown.append(Row(f"{kind} {namespace}", name, (kind, name, "unread", str(error))))
                continue
            named[Query(resource, (namespace or self._revision.namespace) * resource.namespaced)].append(name)
        with contextlib.ExitStack() as watches:
            self.watch(watches, list(named))
            while True:
                self.publish(unknown + [_live(self.stores[query], name) for query in named for name in named[query]])
                self.settled = all(store.complete or store.error for store in self.stores.values())
                self.changed()
                await trio.sleep(0.1)
                await self.wake.wait()


def _live(store: Store, name: str) -> Row:
    resource, namespace = store.query.resource, store.query.namespace
    place = f"{resource.kind} {resource.group} {namespace}"
    if not (row := store.rows.get((namespace, name))):
        health = "missing" if store.complete else "unread" if store.error else "…"
        return Row(place, name, (resource.kind, name, health, ""))
    health = {"error": "failed", "warn": "waiting"}.get(api.health_of(store.headings)(row), "ok")
    detail = ", ".join(
        f"{heading.name.lower()} {cell}"
        for heading, cell in zip(store.headings, row.cells, strict=False)
        if heading.name not in ("Name", "Age") and not heading.priority and cell not in ("", "<none>")
    )
    ref = Ref(resource, namespace, name, row.uid)
    return Row(place, name, (resource.kind, name, health, detail), row.uid, created=row.created, detail=ref)

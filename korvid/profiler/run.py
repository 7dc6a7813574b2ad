"""One run: list, watch under load while keys are pressed, then compare the table with the server."""

import bisect
import contextlib
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import attrs
import trio

from korvid.app import Options, run_screen
from korvid.errors import KorvidError
from korvid.k8s.cluster import Cluster
from korvid.k8s.rows import Key, Metadata, Narrow
from korvid.k8s.store import Store
from korvid.nursery.supervise import plain_errors
from korvid.profiler.noise import Noise
from korvid.profiler.probes import Stages, megabytes, peak_megabytes
from korvid.profiler.report import Report, spread_of
from korvid.profiler.terminal import PseudoTerminal
from korvid.ui.screen import Screen
from korvid.workspace.address import Address
from korvid.workspace.views.resources import ResourceView
from korvid.workspace.workspace import Workspace

_SETTLE_SECONDS = 10


@attrs.define
class Run:
    options: Options
    kinds: Sequence[str]  # the first is on the screen
    seconds: float
    live: bool
    progress: Callable[[str], object]
    _stages: Stages = attrs.Factory(Stages)
    _tables: list[ResourceView] = attrs.Factory(list)

    async def measure(self) -> Report:
        with contextlib.closing(PseudoTerminal()) as terminal, self._stages.installed(), plain_errors():
            async with trio.open_nursery() as nursery:
                began, cpu = time.perf_counter(), time.process_time()
                workspace, screen = await nursery.start(run_screen, self.options, terminal.device)
                workspace.hooks.on_quit.clear()  # the user's saved layout stays as it is
                await self._list(workspace)
                rows = sum(len(table.index) for table in self._tables)
                listed = {"rows": rows, "seconds": time.perf_counter() - began} | self._cpu(cpu)
                report = {"list": listed} | await self._watch(workspace, screen, terminal)
                self.progress("comparing with the server")
                report["check"] = await self._check()
                nursery.cancel_scope.cancel()
        return report

    @property
    def _stores(self) -> list[Store]:
        return [store for table in self._tables for store in table.stores]

    @property
    def _cluster(self) -> Cluster:
        return self._tables[0].session.cluster

    async def _list(self, workspace: Workspace) -> None:
        pane = workspace.pane
        if not isinstance(pane.view, ResourceView):
            raise KorvidError(f"{self.kinds[0]} is not a plain table of a kind; name another kind first")
        self._tables = [pane.view]
        for kind in self.kinds[1:]:
            resource = await self._cluster.discovery.resolve(kind)
            if all(table.resource != resource for table in self._tables):
                self._tables.append(ResourceView(pane.session, Address(kind, pane.namespaces)))
                pane.session.start(self._tables[-1].run)
        while True:
            for error in filter(None, [each.error for each in self._tables] + [each.error for each in self._stores]):
                raise error
            if all(table.settled for table in self._tables):
                return
            self.progress(f"listing: {sum(len(table.index) for table in self._tables):,} rows")
            await trio.sleep(0.02)

    async def _watch(self, workspace: Workspace, screen: Screen, terminal: PseudoTerminal) -> Report:
        stages, noise, api = self._stages, Noise(), self._cluster.api
        memory: list[tuple[float, float]] = []
        with contextlib.ExitStack() as stack:
            stack.enter_context(terminal.timing(workspace, screen, self._tables[0]))
            stages.reset()
            began, cpu = time.perf_counter(), time.process_time()
            if self.live:
                stack.enter_context(noise.counting({store.query.resource for store in self._stores}))
            else:
                await api.get("/load/start")
            while (elapsed := time.perf_counter() - began) < self.seconds:
                memory.append((elapsed / 60, megabytes()))
                self.progress(f"watching: {elapsed:.0f} of {self.seconds:g} s, {stages.events:,} events")
                await trio.sleep(min(0.25, self.seconds - elapsed))
            watched = {
                "seconds": elapsed,
                "events_per_second": stages.events / elapsed,
                "bytes_per_second": stages.bytes / elapsed,
                "frames_per_second": terminal.frames / elapsed,
                "terminal_bytes_per_second": terminal.written / elapsed,
            } | self._cpu(cpu)
        later = memory[len(memory) // 2 :]  # caches fill in the first half
        slope = statistics.linear_regression(*zip(*later, strict=True)).slope if len(later) > 1 else None
        report: Report = {"watch": watched, "memory": {"peak_mb": peak_megabytes(), "slope_mb_per_minute": slope}}
        if self.live:
            delays = [drawn - decoded for _, decoded, drawn in terminal.shown]
            report["loudest"] = noise.loudest(elapsed)
        else:
            sent = await api.get("/load/stop")
            versions = [version for version, _ in sent["times"]]
            delays = [at - sent["times"][bisect.bisect_left(versions, int(v))][1] for v, _, at in terminal.shown]
            await self._catch_up(versions[-1] if versions else 0)
            watched |= {"events_sent": sent["events"]}
        watched |= {"events_received": stages.events}
        return report | {"event_to_screen": spread_of(delays), "key_to_screen": spread_of(terminal.key_seconds)}

    def _cpu(self, since: float) -> dict[str, Any]:
        total, stages = time.process_time() - since, dict(self._stages.seconds)
        return {"cpu_seconds": total, "stages": stages | {"other": max(total - sum(stages.values()), 0)}}

    async def _catch_up(self, version: int) -> None:
        """Wait for as long as the table still gains on the stopped server."""
        (store,), reached = self._stores, 0
        with trio.move_on_after(_SETTLE_SECONDS) as patience:
            while reached < version:
                if reached != (reached := int(store.version or 0)):
                    patience.relative_deadline = _SETTLE_SECONDS
                await trio.sleep(0.05)

    async def _check(self) -> dict[str, Any]:
        moving: set[tuple[Store, Key]] = set()
        wrong: list[tuple[Store, Key]] = []
        with contextlib.ExitStack() as stack:
            for store in self._stores:
                stack.enter_context(store.subscribed(partial(_note, moving, store)))
            compared = 0
            for table in self._tables:
                for store in table.stores:
                    theirs = await _versions(self._cluster, store)
                    rows = (table.index[place] for place in range(len(table.index)))
                    ours = {row.key: row.version for row in rows if store.query.namespace in ("", row.namespace)}
                    wrong += [(store, key) for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key)]
                    compared += len(theirs)
            # A real cluster does not stop: an object that changes meanwhile cannot be compared.
            with trio.move_on_after(_SETTLE_SECONDS if self.live else 0):
                while not moving.issuperset(wrong):
                    await trio.sleep(0.05)
        differing = sorted("/".join(key) for store, key in wrong if not self.live or (store, key) not in moving)
        return {
            "equal": not differing,
            "objects": compared,
            "changed_meanwhile": len(wrong) - len(differing),
            "differing": len(differing),
            "examples": differing[:5],
        }


def _note(moving: set[tuple[Store, Key]], store: Store, keys: list[Key]) -> None:
    moving.update((store, key) for key in keys)


class _Listed(Narrow):
    metadata: Metadata


async def _versions(cluster: Cluster, store: Store) -> dict[Key, str]:
    """By a plain list, which shares neither the table format nor the watch with what it checks."""
    query, found = store.query, {}

    def take(items: list[_Listed]) -> None:
        found.update({(each.metadata.namespace, each.metadata.name): each.metadata.resource_version for each in items})

    await cluster.scan(query.resource, take, _Listed, query.namespace, labels=query.labels, fields=query.fields)
    return found

"""Usage, requests and limits as columns of the pod and node tables."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import trio

from korvid.diagnose.capacity import CPU, MEMORY, NEAR_LIMIT, Demand, amount, demand_of, holds_resources
from korvid.k8s.details import PodDetail
from korvid.k8s.errors import Forbidden
from korvid.k8s.metrics import Load, Metrics, Poll
from korvid.k8s.resources import NODES, PODS
from korvid.k8s.rows import Key, Row
from korvid.k8s.store import Freshness, Query, Store
from korvid.nursery.supervise import Signal
from korvid.text.lines import Line
from korvid.workspace.columns import Column, Value
from korvid.workspace.session import Session
from korvid.workspace.views.resources import Extension, ResourceView

Measure = Callable[[Row], Load | None]  # None where it is not known
LABELS = {CPU: "CPU", MEMORY: "MEM"}
_BAR = 5
_HIGH = 0.75
_STEP = 1000


def metrics_of(session: Session) -> Metrics:
    return Metrics(session.cluster)


def gauge(share: float | None, cells: int = _BAR) -> str:
    if share is None:
        return "-"
    filled = min(round(share * cells), cells)
    return f"{share:.0%} {'█' * filled}{'░' * (cells - filled)}"


def fullness(share: float | None) -> str:
    return "" if share is None or share < _HIGH else "warn" if share < NEAR_LIMIT else "error"


def _number_column(
    name: str, number: Callable[[Row], float | None], text: Callable[[float], str], **options: Any
) -> Column:
    def value(row: Row) -> Value:
        # Below every number, so that the highest come first when the order is turned round.
        return (-1, 0, 0) if (found := number(row)) is None else (0, found, 0)

    def cell(row: Row) -> str:
        return "-" if (found := number(row)) is None else text(found)

    return Column(name, cell, value, right=True, searched=False, **options)


def amount_column(name: str, measure: Measure, which: int, *, zero: bool = False, **options: Any) -> Column:
    """`name` has a place for CPU or MEM. Without `zero`, nothing means that none is set."""

    def number(row: Row) -> float | None:
        return load[which] if (load := measure(row)) and (zero or load[which]) else None

    return _number_column(name.format(LABELS[which]), number, partial(amount, which=which), **options)


def share_column(name: str, part: Measure, whole: Measure, which: int, *, alarm: bool, **options: Any) -> Column:
    def share(row: Row) -> float | None:
        return some[which] / every[which] if (every := whole(row)) and every[which] and (some := part(row)) else None

    return gauge_column(name.format(LABELS[which]), share, alarm=alarm, **options)


def gauge_column(name: str, share: Callable[[Row], float | None], *, alarm: bool, **options: Any) -> Column:
    """With `alarm`, it is coloured as it fills."""

    def percent(row: Row) -> float | None:  # the unit that a filter is typed in
        return (found := share(row)) and found * 100

    style = (lambda row: fullness(share(row))) if alarm else None
    return _number_column(name, percent, lambda value: gauge(value / 100), style=style, **options)


def why_off(polls: Sequence[Poll]) -> str:
    """The reason, if there is no usage at all."""
    return polls[0].problem if polls and all(poll.problem for poll in polls) else ""


def usage_status(polls: Sequence[Poll]) -> Line:
    """Why usage is missing, in few words."""
    for problem in filter(None, (poll.problem for poll in polls)):
        if len(problem) > 30:
            problem = "metrics forbidden" if problem.startswith("missing permission") else "metrics unreadable"
        return [("dim", f"  usage {'partial' if any(poll.samples for poll in polls) else 'off'}: {problem}")]
    return []


class Usage(Extension):
    def __init__(self, view: ResourceView) -> None:
        self.view = view
        self.polls: dict[str, Poll] = {}  # by namespace
        self._measured = False  # once usage has come its columns stay, so that a hiccup does not shake the table

    @property
    def off(self) -> str:
        return why_off(list(self.polls.values()))

    def used(self, row: Row) -> Load | None:
        poll = self.polls.get(row.namespace) or self.polls.get("")
        return sample.load if poll and (sample := poll.samples.get(row.key)) else None

    def columns(self, columns: list[Column]) -> list[Column]:
        usage = [] if self.off and not self._measured else self.usage_columns(hidden=not self._measured)
        place = next((place + 1 for place, column in enumerate(columns) if column.name == "AGE"), len(columns))
        return [*columns[:place], *usage, *self.spec_columns(), *columns[place:]]

    def usage_columns(self, *, hidden: bool) -> list[Column]:
        raise NotImplementedError

    def spec_columns(self) -> list[Column]:
        raise NotImplementedError

    def status(self) -> Line:
        return usage_status(list(self.polls.values()))

    async def run(self) -> None:
        view, polled = self.view, Signal()
        assert view.resource
        metrics = view.session.part(metrics_of)
        with contextlib.ExitStack() as stack:
            self.polls = {
                query.namespace: stack.enter_context(metrics.follow(view.resource, query.namespace, polled.fire))
                for query in view.queries(view.resource)
            }
            shape = None
            while True:
                self._measured |= any(poll.samples for poll in self.polls.values())
                if shape != (shape := (self._measured, bool(self.off))):
                    view.rebuild_columns()
                self.refresh()
                await polled.wait()

    def refresh(self) -> None:
        """Only a table that is sorted or filtered on these figures has to be arranged anew."""
        asked = f"{self.view.sort_name} {self.view.filter_text}".upper()
        if any(label in asked for label in LABELS.values()):
            self.view.rearrange()
        self.view.changed()


def _requests(pod: Row) -> Load:
    return demand_of(pod.detail.spec).requests


def _ceiling(pod: Row) -> Load:
    return demand_of(pod.detail.spec).ceiling


class PodUsage(Usage):
    def used(self, row: Row) -> Load | None:
        return super().used(row) if holds_resources(row) else None

    def usage_columns(self, *, hidden: bool) -> list[Column]:
        return [
            amount_column("{}", self.used, CPU, zero=True, priority=6, wide=hidden),
            share_column("%{}/R", self.used, _requests, CPU, alarm=False, priority=8, wide=hidden),
            share_column("%{}/L", self.used, _ceiling, CPU, alarm=True, priority=9, wide=True),
            amount_column("{}", self.used, MEMORY, zero=True, priority=6, wide=hidden),
            share_column("%{}/R", self.used, _requests, MEMORY, alarm=False, priority=9, wide=True),
            share_column("%{}/L", self.used, _ceiling, MEMORY, alarm=True, priority=7, wide=hidden),
        ]

    def spec_columns(self) -> list[Column]:
        return [
            *(amount_column("{} REQ", _requests, which, priority=9) for which in LABELS),
            *(amount_column("{} LIM", _ceiling, which, priority=9, wide=True) for which in LABELS),
        ]


def _allocatable(node: Row) -> Load:
    return Load.of(node.detail.status.allocatable)


class NodeUsage(Usage):
    """The sums over each node's pods fill in once the pods have arrived; the table does not wait for them."""

    def __init__(self, view: ResourceView) -> None:
        super().__init__(view)
        self._sums: dict[str, tuple[Load, Load]] | None = None  # requests and limits
        self._note = ""

    def usage_columns(self, *, hidden: bool) -> list[Column]:
        return [
            column
            for which in LABELS
            for column in (
                amount_column("{}", self.used, which, zero=True, priority=7, wide=hidden),
                share_column("%{}", self.used, _allocatable, which, alarm=True, priority=4, wide=hidden),
            )
        ]

    def spec_columns(self) -> list[Column]:
        requests, limits = partial(self._sum, 0), partial(self._sum, 1)
        return [
            *(share_column("%{} REQ", requests, _allocatable, n, alarm=True, priority=6) for n in LABELS),
            *(share_column("%{} LIM", limits, _allocatable, n, alarm=False, priority=8, wide=True) for n in LABELS),
            *(amount_column("{} REQ", requests, n, zero=True, priority=9, wide=True) for n in LABELS),
            *(amount_column("{} LIM", limits, n, zero=True, priority=9, wide=True) for n in LABELS),
            *(amount_column("{} ALLOC", _allocatable, n, priority=9, wide=True) for n in LABELS),
        ]

    def status(self) -> Line:
        return super().status() + ([("dim", f"  requests {self._note}")] if self._note else [])

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(super().run)
            while not self.view.settled:  # the nodes come first
                await trio.sleep(0.05)
            if not self.view.error:
                await self._follow_pods()

    def _sum(self, place: int, node: Row) -> Load | None:
        return None if self._sums is None else self._sums.get(node.name, (Load(), Load()))[place]

    async def _follow_pods(self) -> None:
        changed, pending, ledger = Signal(), set[Key](), _Ledger()

        def notified(keys: list[Key]) -> None:
            pending.update(keys)
            changed.fire()

        # The pod table's own query, so that going from one table to the other loads nothing again.
        with self.view.session.cluster.watch(Query(PODS, detail=PodDetail), notified) as store:
            pending.update(store.rows)
            while not isinstance(store.error, Forbidden) or store.freshness is Freshness.POLLING:
                while pending:
                    ledger.update(store, [pending.pop() for _ in range(min(len(pending), _STEP))])
                    await trio.lowlevel.checkpoint()
                fresh = store.freshness in (Freshness.LIVE, Freshness.POLLING)
                self._show(ledger.sums() if store.complete else None, "" if fresh else str(store.freshness))
                await trio.sleep(1 if store.complete else 0.05)
                await changed.wait()
        self._show(None, "off: pods forbidden")

    def _show(self, sums: dict[str, tuple[Load, Load]] | None, note: str) -> None:
        if (sums, note) != (self._sums, self._note):
            self._sums, self._note = sums, note
            self.refresh()


class _Ledger:
    """What each node's pods hold, kept at a cost that follows the changes."""

    def __init__(self) -> None:
        self._held: dict[Key, tuple[str, Demand]] = {}
        self._counts: dict[str, Counter[Demand]] = defaultdict(Counter)
        self._sums: dict[str, tuple[Load, Load]] = {}
        self._touched: set[str] = set()

    def update(self, pods: Store, keys: list[Key]) -> None:
        place = next((place for place, heading in enumerate(pods.headings) if heading.name == "Node"), None)
        for key in keys:
            if old := self._held.pop(key, None):
                self._counts[old[0]][old[1]] -= 1
                self._touched.add(old[0])
            if place is not None and (pod := pods.rows.get(key)) and holds_resources(pod):
                node, demand = self._held[key] = pod.cells[place], demand_of(pod.detail.spec)
                self._counts[node][demand] += 1
                self._touched.add(node)

    def sums(self) -> dict[str, tuple[Load, Load]]:
        for node in self._touched:
            requests = limits = Load()
            self._counts[node] = +self._counts[node]
            for demand, count in self._counts[node].items():
                requests, limits = requests.plus(demand.requests, count), limits.plus(demand.limits, count)
            self._sums[node] = requests, limits
        self._touched.clear()
        return dict(self._sums)


def usage_extension(view: ResourceView) -> Usage | None:
    return PodUsage(view) if view.resource == PODS else NodeUsage(view) if view.resource == NODES else None

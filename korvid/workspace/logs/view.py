"""The log of one container, or of many merged by time."""

import bisect
from collections.abc import Iterable, Sequence

import trio

from korvid.errors import explain
from korvid.k8s.logs import LogLine
from korvid.k8s.resources import PODS, Ref
from korvid.k8s.tail import Tail, Target
from korvid.nursery.supervise import Signal
from korvid.text.lines import Line, paragraph
from korvid.text.patterns import Pattern
from korvid.workspace.keymap import key_label
from korvid.workspace.logs import render
from korvid.workspace.logs.buffer import Ring, Sieve
from korvid.workspace.logs.filters import LogFilter
from korvid.workspace.logs.request import Named, Request
from korvid.workspace.session import Session
from korvid.workspace.view import View

Position = tuple[int, int]  # a place among the shown lines, and a row of that line
_PAN = 20
_SLICE_SECONDS = 0.006
_MERGE_EVERY = 0.02
_MOST_WAITING = 5000
_MOST_CACHED = 1000


class LogView(View):
    tags = ("logs", "searchable")

    def __init__(
        self,
        session: Session,
        targets: Sequence[Target | Named],
        *,
        previous: bool = False,
        since: str = "",
        until: str = "",
    ) -> None:
        super().__init__(session)
        self._settings = settings = session.settings.logs
        self.request = Request(tuple(targets), previous, since, until)
        self.title, self.address = self.request.title, self.request.address
        self.look = render.Look(settings.wrap, settings.timestamps, settings.raw, settings.fields)
        self.ring = Ring(settings.max_lines, settings.max_megabytes << 20)
        self.tail: Tail | None = None
        self.filter: LogFilter | None = None
        self.only = ""  # the one container that is shown
        self._window = self.request.window(session.cluster.api.now(), settings.tail)
        self._waiting: list[LogLine] = []
        self._wake, self._merged = Signal(), trio.Event()
        self._passing: Sieve | None = None
        self._hits: Sieve | None = None
        self._pattern: Pattern | None = None
        self._hit: LogLine | None = None
        self._seeking = False  # a new search has yet to go to its first match
        self._top: tuple[LogLine, int] | None = None  # None while following
        self._before_search: tuple[LogLine, int] | None = None
        self._left = 0
        self._size = (80, 20)
        self._rows: dict[int, list[Line]] = {}
        self._pods: set[tuple[str, str]] = set()
        self._containers: set[str] = set()
        self._label_widths = (0, 0)

    def reopened(self, request: Request) -> "LogView":
        """Another range or run, looked at in the same way."""
        view = LogView(
            self.session, request.targets, previous=request.previous, since=request.since, until=request.until
        )
        view.look, view.filter = self.look, self.filter
        view.set_filter(self.filter_text)
        view.narrow(view.filter, "")
        return view

    # Taking lines in

    async def run(self) -> None:
        if self.tail is None:
            targets = [await self._resolve(target) for target in self.request.targets]
            limits = {"max_pods": self._settings.max_pods, "max_lines": self._settings.max_lines}
            self.tail = Tail(self.session.cluster, targets, self._window, self._receive, self._wake.fire, **limits)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.tail.run)
            while True:
                self._digest(self.tail)
                self.changed()
                await trio.sleep(0.001 if self._sifting or len(self._waiting) >= _MOST_WAITING else _MERGE_EVERY)
                if not self._sifting:
                    await self._wake.wait()

    async def _resolve(self, target: Target | Named) -> Target:
        if not isinstance(target, Named):
            return target
        resource = await self.session.cluster.discovery.resolve(target.kind)
        return Ref(resource, target.namespace if resource.namespaced else "", target.name, container=target.container)

    async def _receive(self, lines: list[LogLine]) -> None:
        while len(self._waiting) >= _MOST_WAITING:
            await self._merged.wait()
        self._waiting += lines
        self._wake.fire()

    def _digest(self, tail: Tail) -> None:
        self.error = tail.error
        self._learn_sources(tail)
        new, self._waiting = sorted(self._waiting), []
        self._merged.set()
        self._merged = trio.Event()
        if new:
            self.ring.add(new)
        for sieve in filter(None, (self._passing, self._hits)):
            if new:
                sieve.add(new)
            sieve.work(_SLICE_SECONDS)
        if self._seeking and self._hits and tail.loaded and not self._hits.untested:
            self._seeking, hits = False, self._hits.lines
            if hits:  # the nearest above where the search began, or else the first below
                self._top = self._before_search
                self._go_to(hits[max(bisect.bisect(hits, self._bottom()) - 1, 0)])

    def _learn_sources(self, tail: Tail) -> None:
        followers = tail.followers
        if not self._containers and len(tail.pods) == 1 < len(followers):
            failing = [each.source.container for each in followers if each.state.failing]
            if len(failing) == 1 and not self._pattern and isinstance(self.current(), Ref):
                self.narrow(self.filter, failing[0])
        self._pods.update((each.source.namespace, each.source.name) for each in followers)
        self._containers.update(each.source.container for each in followers)
        ref = self.current()
        several = not (ref and ref.resource == PODS)
        widths = (
            max((len(name) for _, name in self._pods), default=0) if several else 0,
            max(map(len, self._containers)) if len(self._containers) > 1 else 0,
        )
        if widths != self._label_widths:
            self._label_widths, self._rows = widths, {}

    @property
    def _sifting(self) -> bool:
        return any(sieve.untested for sieve in (self._passing, self._hits) if sieve)

    @property
    def settled(self) -> bool:  # type: ignore[override]
        return bool(self.tail and self.tail.loaded) and not (self._waiting or self._sifting or self._seeking)

    # What is shown

    @property
    def shown(self) -> list[LogLine]:
        return (self._passing or self.ring).lines

    def current(self) -> Ref | None:
        first, *others = self.request.targets
        return first if isinstance(first, Ref) and not others else None

    def restyle(self, look: render.Look) -> None:
        self.look, self._rows, self._left = look, {}, 0

    def narrow(self, log_filter: LogFilter | None, only: str) -> None:
        """Hide the lines that do not pass a filter, or that are not of one container."""
        self.filter, self.only = log_filter, only
        self._passing = Sieve(self.ring, self._passes) if log_filter or only else None
        self._search()

    def _passes(self, line: LogLine) -> bool:
        wanted = not self.only or line.source.container in ("", self.only)
        return wanted and (self.filter is None or self.filter(line))

    def set_filter(self, text: str) -> None:
        """`/` searches: the lines around a match stay."""
        if not self.filter_text:
            self._before_search = self._top
        if not text:
            self._top = self._before_search
        self.filter_text, self._pattern = text, Pattern(text) if text else None
        self._search()

    def _search(self) -> None:
        self._hits, self._hit, self._rows, self._seeking = None, None, {}, bool(self._pattern)
        if pattern := self._pattern:
            self._hits = Sieve(self.ring, lambda line: render.matches(line, pattern) and self._passes(line))
        self._wake.fire()

    def find(self, direction: int) -> None:
        if self._hits and (hits := self._hits.lines):
            origin = self._hit or self._bottom()
            place = bisect.bisect_right(hits, origin) if direction > 0 else bisect.bisect_left(hits, origin) - 1
            self._seeking = False
            self._go_to(hits[place % len(hits)])

    def escape(self) -> bool:
        if super().escape():
            return True
        if self.filter:
            self.narrow(None, self.only)
            return True
        return False

    # Scrolling

    def move(self, lines: int) -> None:
        if self.shown:
            place = self._step(self._position(), lines)
            # Scrolling down to the end follows again.
            self._top = None if lines > 0 and place >= self._end() else (self.shown[place[0]], place[1])
            self._before_search = self._top

    def page(self, pages: int) -> None:
        self.move(pages * max(self._size[1] - 1, 1))

    def jump(self, *, end: bool) -> None:
        self._top = self._before_search = None if end or not self.shown else (self.shown[0], 0)

    def toggle_pause(self) -> None:
        if self._top:
            self.jump(end=True)
        else:
            self.move(0)

    def pan(self, steps: int) -> None:
        if not self.look.wrap:
            self._left, self._rows = max(self._left + steps * _PAN, 0), {}

    def _go_to(self, line: LogLine) -> None:
        self._hit, self._rows = line, {}
        place = min(bisect.bisect_left(self.shown, line), len(self.shown) - 1)
        if place >= 0:
            row = next((y for y, row in enumerate(self._drawn(place)) if any("match" in s for s, _ in row)), 0)
            top = min(self._step((place, row), -(self._size[1] // 2)), self._end())
            self._top = self.shown[top[0]], top[1]

    def _position(self) -> Position:
        """Of the top row. It holds on to a line, since places shift as lines come and go."""
        if self._top is None:
            return self._end()
        place = bisect.bisect_left(self.shown, self._top[0])
        return min((place, self._top[1]), self._end())

    def _end(self) -> Position:
        last = len(self.shown) - 1
        return self._step((last, len(self._drawn(last)) - 1), 1 - self._size[1])

    def _bottom(self) -> LogLine:
        """The last line on the screen."""
        lines = self.shown or self.ring.lines
        return lines[self._step(self._position(), self._size[1] - 1)[0] if self.shown else -1]

    def _step(self, position: Position, rows: int) -> Position:
        place, row = position[0], position[1] + rows
        if abs(rows) > _MOST_CACHED:  # too far to count rows
            return min(max(place + rows, 0), len(self.shown) - 1), 0
        while row < 0 < place:
            place -= 1
            row += len(self._drawn(place))
        while place < len(self.shown) - 1 and row >= len(self._drawn(place)):
            row -= len(self._drawn(place))
            place += 1
        return place, min(max(row, 0), len(self._drawn(place)) - 1)

    # Drawing

    def lines(self, width: int, height: int) -> list[Line]:
        rows = [row for style, text in self.notices() for row in paragraph(f" {text}", width, style)[:2]][: height // 2]
        if width != self._size[0] or len(self._rows) > _MOST_CACHED:
            self._rows = {}
        self._size = width, max(height - len(rows), 1)
        if not self.shown:
            return rows + [row for text in self._why_empty() for row in paragraph(f" {text}", width, "dim")]
        place, skipped = self._step(self._position(), 0)
        while len(rows) < height and place < len(self.shown):
            rows += self._drawn(place)[skipped:]
            place, skipped = place + 1, 0
        return rows[:height]

    def _drawn(self, place: int) -> list[Line]:
        line, width = self.shown[place], self._size[0]
        if line.number not in self._rows:
            gutter = self._gutter(line.source, width)
            here = line is self._hit
            self._rows[line.number] = render.rows(line, gutter, self.look, width, self._left, self._pattern, here)
        return self._rows[line.number]

    def _gutter(self, source: Ref, width: int) -> Line:
        """Names lose their start where room is short: it is their ends that tell replicas apart."""
        room = max(width // 4, 12)
        container = min(self._label_widths[1], room // 2 if self._label_widths[0] else room)
        sizes = min(self._label_widths[0], room - container), container
        names = zip((source.name, source.container), sizes, strict=True)
        label = " ".join(
            name.ljust(size) if len(name) <= size else "…" + name[1 - size :] for name, size in names if size
        )
        return [(render.source_style(source), label), ("dim", " │ ")] if label else []

    def status(self) -> Line:
        if not (tail := self.tail):
            return [("dim", "loading…")]
        total = f"{len(self.ring.lines):,} lines"
        line: Line = [("", f"{len(self.shown):,} of {total}" if self._passing else total)]
        if self._label_widths[0]:
            line.append(("", f"  {len(tail.pods)} pod{'s' * (len(tail.pods) != 1)}"))
        if any(each and each.too_slow for each in (self._pattern, self.filter)):
            line.append(("error", "  that pattern is too slow"))
        elif self._hits:
            hits = self._hits.lines
            place = bisect.bisect_right(hits, self._hit) if self._hit else 0
            found = f"match {place:,} of {len(hits):,}" if place else f"{len(hits):,} matches" if hits else "no match"
            line.append(("warn", "  searching…" if self._seeking else f"  {found}"))
        followers = tail.followers
        if tail.watch_problem or any(each.problem for each in followers):
            state = ("error", "reconnecting")
        elif not tail.loaded:
            state = ("dim", "loading…")
        elif not tail.window.follows:
            state = ("dim", "ended")
        elif all(each.idle for each in followers):
            state = ("warn", "nothing running")
        else:
            state = ("ok", "live")
        return [*line, *([("warn", "  paused")] if self._top else []), (state[0], f"  {state[1]}")]

    def notices(self, *, whole: bool = False) -> list[tuple[str, str]]:
        """Everything that is missing, with its style. `whole`: for all of the buffer, and not for the screen."""
        if not (tail := self.tail):
            return []
        notices = []
        followers = tail.followers
        if problem := tail.watch_problem:
            notices.append(("error", explain(problem)))
        elif unread := [each for each in followers if each.problem]:
            names = _some(f"{each.source.name}/{each.source.container}" for each in unread)
            notices.append(("error", f"cannot read {names}: {unread[0].problem}"))
        if left_out := tail.left_out:
            names = _some((name for _, name in left_out), len(left_out) if whole else 3)
            notices.append(
                ("warn", f"{len(left_out):,} left out, past logs.max_pods ({self._settings.max_pods}): {names}")
            )
        if self.ring.dropped:
            notices.append(("warn", f"{self.ring.dropped:,} older lines fell out of the buffer"))
        at_top = bool(self.shown) and self._position()[0] == 0
        if (whole or at_top or self._pattern or self.filter) and any(each.clipped for each in followers):
            more = "since=all" if whole else self._key("log-range", "all")
            notices.append(
                ("warn", f"only each container's last {tail.window.tail:,} lines were read; {more} reads all")
            )
        if self.only and not whole:
            failing = any(each.state.failing for each in followers if each.source.container == self.only)
            key = self._key("log-container", "")
            notices.append(("warn", f"only {self.only}{', which is failing' * failing}; {key} shows all containers"))
        if self.filter and not whole:
            notices.append(("warn", f"filter: {self.filter.text}"))
        return notices

    def _key(self, name: str, arguments: str) -> str:
        bindings = self.session.workspace.keymap.bindings(self.tags)
        keys = (key_label(each.key) for each in bindings if (each.spec.name, each.arguments) == (name, arguments))
        return next(keys, f":{name} {arguments}".strip())

    def _why_empty(self) -> list[str]:
        if not (self.tail and self.settled):
            return []
        if self.ring.lines and self.filter:
            return ["no line passes the filter"]
        if not self.tail.pods:
            return ["no pods" + ("; they are followed as they come" if self.tail.window.follows else "")]
        waiting = [each for each in self.tail.followers if not each.state.id]
        states = [
            f"{each.source.name}/{each.source.container} has not started: {each.state.container.state}"
            for each in waiting
        ]
        return ["no lines" + (" yet" if self.tail.window.follows else ""), *states[:10]]

    # As plain text

    def plain(self, lines: Iterable[LogLine], *, stamps: bool) -> Iterable[str]:
        namespaces = len({namespace for namespace, _ in self._pods}) > 1
        labelled = any(self._label_widths)
        for line in lines:
            source = line.source
            label = "/".join(filter(None, [source.namespace * namespaces, source.name, source.container]))
            stamp = f"{line.stamp.decode(errors='replace')} " if stamps else ""
            yield f"{stamp}[{label}] {render.plain_text(line)}" if labelled else stamp + render.plain_text(line)

    def export(self) -> list[str]:
        lines = filter(self.filter, self.ring.lines) if self.only else self.shown
        notices = [f"--- {text}" for _, text in self.notices(whole=True)]
        return [*notices, *self.plain(lines, stamps=self.look.timestamps)]

    def up_to_screen(self) -> list[LogLine]:
        return self.shown[: bisect.bisect(self.shown, self._bottom())] if self.shown else []


def _some(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")

"""The log of one container, or of many merged by time."""

import bisect
from collections.abc import Iterable, Iterator, Sequence

import trio

from korvid.k8s.logs import LogLine
from korvid.k8s.resources import PODS, Ref
from korvid.k8s.tail import Tail, Target
from korvid.nursery.supervise import Signal
from korvid.text.lines import Line, Span, paragraph, printable
from korvid.text.patterns import Pattern
from korvid.workspace.keymap import key_label
from korvid.workspace.logs import render, status
from korvid.workspace.logs.buffer import Ring, Sieve
from korvid.workspace.logs.filters import LogFilter
from korvid.workspace.logs.request import Named, Request
from korvid.workspace.logs.scroll import Scroll
from korvid.workspace.session import Session
from korvid.workspace.view import View

_PAN = 20
_SLICE_SECONDS = 0.006
_MERGE_EVERY = 0.01
_FLOOD_FRAME, _FLOOD_PAUSE = 1, 0.035
_MOST_WAITING = 50_000
_MOST_CACHED = 1000
_NAMES_SHOWN = 3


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
        self._loaded = False
        self._wake, self._merged = Signal(), trio.Event()
        self._passing: Sieve | None = None
        self._hits: Sieve | None = None
        self._pattern: Pattern | None = None
        self._hit: LogLine | None = None
        self._seeking = False  # a new search has yet to go to its first match
        self._scroll = Scroll(lambda: self.shown, self._drawn)
        self._before_search = self._scroll.top
        self._left, self._width = 0, 80
        self._rows: dict[int, list[Line]] = {}
        self._labels = render.Labels(names_pods=not ((ref := self.current()) and ref.resource == PODS))

    def reopened(self, request: Request) -> "LogView":
        """Another range or run, looked at in the same way."""
        view = LogView(
            self.session, request.targets, previous=request.previous, since=request.since, until=request.until
        )
        view.look = self.look
        view.set_filter(self.filter_text)
        view.narrow(self.filter, "")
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
                await trio.sleep(0.001)
                if not self._sifting:
                    await self._wake.wait()
                    await self._gather()

    async def _gather(self) -> None:
        """Nobody can read a flood, and drawing it would cost more than taking it in: wait until it pauses."""
        await trio.sleep(_MERGE_EVERY)
        with trio.move_on_after(_FLOOD_FRAME):
            while self._scroll.height < len(self._waiting) < _MOST_WAITING and not self._sifting:
                with trio.move_on_after(_FLOOD_PAUSE) as paused:
                    await self._wake.wait()
                if paused.cancelled_caught:
                    return

    async def _resolve(self, target: Target | Named) -> Target:
        if not isinstance(target, Named):
            return target
        return await target.find(self.session.cluster)

    async def _receive(self, lines: list[LogLine]) -> None:
        while len(self._waiting) >= _MOST_WAITING:
            await self._merged.wait()
        self._waiting += lines
        self._wake.fire()

    def _digest(self, tail: Tail) -> None:
        self.error, self._loaded = tail.error, tail.loaded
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
        if self._seeking and self._hits and self._loaded and not self._hits.untested:
            self._seeking, hits = False, self._hits.lines
            if hits:  # the nearest above where the search began, or else the first below
                self._scroll.top = self._before_search
                self._go_to(hits[max(bisect.bisect(hits, self._bottom()) - 1, 0)])

    def _learn_sources(self, tail: Tail) -> None:
        followers = tail.followers
        if not self._labels.containers and not self._labels.names_pods and len(followers) > 1:
            failing = [each.source.container for each in followers if each.state.failing]
            if len(failing) == 1 and not self._pattern:
                self.narrow(self.filter, failing[0])
        if self._labels.learn(each.source for each in followers):
            self._rows = {}

    @property
    def _sifting(self) -> bool:
        return any(sieve.untested for sieve in (self._passing, self._hits) if sieve)

    @property
    def settled(self) -> bool:  # type: ignore[override]
        return self._loaded and not (self._waiting or self._sifting or self._seeking)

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
            self._before_search = self._scroll.top
        if not text:
            self._scroll.top = self._before_search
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
        self._scroll.move(lines)
        self._before_search = self._scroll.top

    def page(self, pages: int) -> None:
        self.move(pages * max(self._scroll.height - 1, 1))

    def jump(self, *, end: bool) -> None:
        self._scroll.top = self._before_search = None if end or not self.shown else (self.shown[0], 0)

    def toggle_pause(self) -> None:
        if self._scroll.top:
            self.jump(end=True)
        else:
            self.move(0)

    def pan(self, steps: int) -> None:
        if not self.look.wrap:
            self._left, self._rows = max(self._left + steps * _PAN, 0), {}

    def _go_to(self, line: LogLine) -> None:
        self._hit, self._rows = line, {}
        marked = (y for y, row in enumerate(self._drawn(line)) if any("match" in style for style, _ in row))
        self._scroll.centre(line, next(marked, 0))

    def _bottom(self) -> LogLine:
        return (self.shown or self.ring.lines)[self._scroll.last_visible()]

    # Drawing

    def lines(self, width: int, height: int) -> list[Line]:
        if width != self._width or len(self._rows) > _MOST_CACHED:
            self._width, self._rows = width, {}
        rows = [row for style, text in self._banners() for row in paragraph(f" {text}", width, style)[:2]][
            : height // 2
        ]
        self._scroll.height = max(height - len(rows), 1)
        if self.shown:
            return rows + self._scroll.visible()
        if not (self.tail and self.settled):
            return rows
        reasons = ["no line passes the filter"] if self.ring.lines and self.filter else status.why_empty(self.tail)
        return rows + [row for text in reasons for row in paragraph(f" {text}", width, "dim")]

    def _drawn(self, line: LogLine) -> list[Line]:
        if line.number not in self._rows:
            gutter, here = self._labels.gutter(line.source, self._width), line is self._hit
            self._rows[line.number] = render.rows(line, gutter, self.look, self._width, self._left, self._pattern, here)
        return self._rows[line.number]

    def status(self) -> Line:
        if not (tail := self.tail):
            return [("dim", "loading…")]
        total = f"{len(self.ring.lines):,} line{'s' * (len(self.ring.lines) != 1)}"
        line: Line = [("", f"{len(self.shown):,} of {total}" if self._passing else total)]
        if self._labels.names_pods:
            line.append(("", f"  {len(tail.pods)} pod{'s' * (len(tail.pods) != 1)}"))
        if any(each and each.too_slow for each in (self._pattern, self.filter)):
            line.append(("error", "  that pattern is too slow"))
        elif self._hits:
            hits = self._hits.lines
            place = bisect.bisect_right(hits, self._hit) if self._hit else 0
            found = f"match {place:,} of {len(hits):,}" if place else f"{len(hits):,} matches" if hits else "no match"
            line.append(("warn", "  searching…" if self._seeking else f"  {found}"))
        style, state = status.state(tail)
        return [*line, *([("warn", "  paused")] if self._scroll.top else []), (style, f"  {state}")]

    def missing(self) -> list[str]:
        if not self.tail:
            return []
        return [text for _, text in [*status.unread(self.tail, None), *self._dropped(), *self._earlier("since=all")]]

    def _banners(self) -> list[Span]:
        if not self.tail:
            return []
        banners = status.unread(self.tail, _NAMES_SHOWN) + self._dropped()
        if self._scroll.at_start or self._pattern or self.filter:
            banners += self._earlier(self._key("log-range", "all"))
        if self.only:
            failing = any(each.state.failing for each in self.tail.followers if each.source.container == self.only)
            key = self._key("log-container", "")
            banners.append(("warn", f"only {self.only}{', which is failing' * failing}; {key} shows all containers"))
        return banners + ([("warn", f"filter: {self.filter.text}")] if self.filter else [])

    def _dropped(self) -> list[Span]:
        return [("warn", f"{self.ring.dropped:,} older lines fell out of the buffer")] if self.ring.dropped else []

    def _earlier(self, remedy: str) -> list[Span]:
        if not self.tail or not any(each.clipped for each in self.tail.followers):
            return []
        return [("warn", f"only the last {self.tail.window.tail:,} lines of a container were read; {remedy} reads all")]

    def _key(self, name: str, arguments: str) -> str:
        bindings = self.session.workspace.keymap.bindings(self.tags)
        keys = (key_label(each.key) for each in bindings if (each.spec.name, each.arguments) == (name, arguments))
        return next(keys, f":{name} {arguments}".strip())

    # As plain text

    def plain(self, lines: Iterable[LogLine], *, stamps: bool) -> Iterator[str]:
        for line in lines:
            stamp = f"{printable(line.stamp.decode(errors='replace'))} " if stamps else ""
            yield stamp + self._labels.prefix(line.source) + render.plain_text(line)

    def export(self) -> list[str]:
        lines = filter(self.filter, self.ring.lines) if self.only else self.shown
        return list(self.plain(lines, stamps=self.look.timestamps))

    def up_to_screen(self) -> list[LogLine]:
        return self.shown[: self._scroll.last_visible() + 1]

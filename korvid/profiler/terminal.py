"""The real screen on a pseudo-terminal of our own, with a typist at it."""

import contextlib
import itertools
import os
import random
import termios
import threading
import time
from collections.abc import Iterator
from typing import Any

from korvid.k8s.rows import Key
from korvid.profiler.probes import wrapped
from korvid.ui.screen import Screen
from korvid.workspace.keys import KeyPress
from korvid.workspace.terminal import Tty
from korvid.workspace.views.table import TableView
from korvid.workspace.workspace import Workspace

SIZE = (200, 50)
_PAUSE_SECONDS = (0.03, 0.07)


class PseudoTerminal:
    def __init__(self) -> None:
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, SIZE[::-1])
        self.device = Tty(slave, slave)
        self.written = self.frames = 0
        self.key_seconds: list[float] = []
        self.shown: list[tuple[str, float, float]] = []  # a visible row's new version, when decoded, when drawn
        threading.Thread(target=self._drain, daemon=True).start()

    def close(self) -> None:
        os.close(self.device.input)

    def _drain(self) -> None:
        with contextlib.suppress(OSError), open(self._master, "rb", buffering=0) as master:
            while data := master.read(1 << 16):
                self.written += len(data)

    @contextlib.contextmanager
    def timing(self, workspace: Workspace, screen: Screen, view: TableView) -> Iterator[None]:
        """Press Down and Up, and note when each key and each change to a visible row has been written out."""
        real_press, real_draw, now = workspace.press, screen.display.draw, view.session.cluster.api.now
        typed: list[float] = []
        handled: list[float] = []
        visible: dict[Key, str] = {}
        done = threading.Event()

        def typist() -> None:  # a thread, so that a key can arrive while the loop is held
            for key in itertools.cycle([b"\x1b[B", b"\x1b[A"]):
                if done.wait(random.uniform(*_PAUSE_SECONDS)):
                    return
                typed.append(time.perf_counter())
                os.write(self._master, key)

        async def press(key: KeyPress) -> None:
            await real_press(key)
            handled.append(typed.pop(0))

        async def draw(canvas: Any) -> None:
            nonlocal visible
            keys, handled[:] = handled[:], []
            rows = view.visible.values()
            changed = [row for row in rows if visible.get(row.key, row.version) != row.version]
            visible = {row.key: row.version for row in rows}
            await real_draw(canvas)
            self.frames += 1
            self.key_seconds += [time.perf_counter() - pressed for pressed in keys]
            self.shown += [(row.version, row.received, now()) for row in changed]

        self.written = 0
        with wrapped(workspace, "press", lambda _: press), wrapped(screen.display, "draw", lambda _: draw):
            threading.Thread(target=typist, daemon=True).start()
            try:
                yield
            finally:
                done.set()

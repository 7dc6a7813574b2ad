"""urwid on trio: one task reads keys and one draws.

urwid's own trio loop redraws whenever any task goes idle, a host's included. Here a frame is drawn only when the
workspace asks for one.
"""

import termios
from collections.abc import Awaitable, Callable

import trio
from urwid.util import set_encoding

from korvid.ui.abilities import Abilities
from korvid.ui.display import Display
from korvid.ui.frame import Frame
from korvid.ui.keyboard import Keyboard, Mouse
from korvid.ui.palette import Palette, theme_problems
from korvid.workspace.keys import KeyPress
from korvid.workspace.terminal import Tty
from korvid.workspace.workspace import Workspace

_FRAME_SECONDS = 1 / 60
# Drawing for data gets at most this share of the time. A key is always answered at once.
_DRAWING_SHARE = 0.2
_WHEEL = {4: "up", 5: "down"}


class Screen:
    def __init__(self, workspace: Workspace, device: Tty, abilities: Abilities) -> None:
        settings = workspace.config.settings
        set_encoding("utf-8")  # the painter falls back to ASCII, keeping the columns
        palette = Palette(abilities.colors, settings.theme)
        self.display = Display(device, abilities, palette, mouse=settings.mouse, changed=workspace.redraw.fire)
        self.has_content = trio.Event()  # set once a frame has shown more than a loading view
        self._workspace = workspace
        self._frame: Frame | None = None
        self._resting = trio.CancelScope()
        workspace.terminal = self.display
        workspace.warnings += theme_problems(settings.theme)

    async def run(self, before_keys: Callable[[], Awaitable[object]]) -> None:
        """Draws until cancelled. Keys wait for `before_keys`; none is lost."""
        self.display.take()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._draw)
                nursery.start_soon(self._tick)
                await before_keys()
                await self._read()
        finally:
            self.display.give_back()

    async def _read(self) -> None:
        keyboard, display = Keyboard(self.display.device.input), self.display
        while True:
            async with display.lock:  # waits while the terminal is lent
                display.reading = trio.CancelScope()
            with display.reading:
                await keyboard.run(self._deliver)
                self._workspace.quitting.set()
                return

    async def _deliver(self, event: KeyPress | Mouse) -> None:
        workspace = self._workspace
        if isinstance(event, KeyPress):
            await workspace.press(event)
        elif self._frame and not workspace.dialog:
            for pane, columns, lines in self._frame.places:
                if event.x in columns and event.y in lines:
                    workspace.layout.focus, workspace.panel_focused = pane, False
                    if event.button in _WHEEL:
                        workspace.send(_WHEEL[event.button], lines=3)
                    else:
                        pane.view.click(event.y - lines.start - 1)
            workspace.redraw.fire()
        self._resting.cancel()

    async def _draw(self) -> None:
        workspace = self._workspace
        while True:
            await workspace.redraw.wait()
            self._resting = trio.CancelScope()
            async with self.display.lock:
                started = trio.current_time()
                self._frame = frame = Frame(workspace, *self.display.size())
                spent = trio.current_time() - started
                try:
                    await self.display.draw(frame.canvas)
                except (OSError, termios.error):  # the terminal has hung up
                    workspace.quitting.set()
                    return
            if (dialog := workspace.dialog) and frame.dialog is not dialog:
                dialog.painted_at = None
            elif dialog and (dialog.painted_at is None or dialog.painted_at < self.display.returned_at):
                dialog.painted_at = trio.current_time()
            view = workspace.pane.view
            if view.settled or view.error or view.current():
                self.has_content.set()
            with self._resting:
                await trio.sleep_until(started + max(_FRAME_SECONDS, spent / _DRAWING_SHARE))

    async def _tick(self) -> None:
        workspace, size = self._workspace, self.display.size()
        while True:
            await trio.sleep(1)
            views = [pane.view for pane, _, _ in self._frame.places] if self._frame else []
            try:
                ticked = [view.tick() for view in (*views, workspace.panel) if view and not view.error]
            except Exception as error:
                ticked = [True]
                workspace.report(error)
            expired = 0 < workspace.message_until < trio.current_time()
            if expired:
                workspace.message_until = 0
            # An embedding program need not pass on SIGWINCH.
            size, before = self.display.size(), size
            if any(ticked) or expired or size != before:
                workspace.redraw.fire()

"""The whole product in this process: keys go in, and frames come out as text."""

import contextlib

import trio
import urwid

from korvid.app import Options, install_features, open_workspace
from korvid.nursery.commands import Origin
from korvid.ui.frame import Frame
from tests.harness.driver import press


class Desk:
    def __init__(self, workspace, size):
        self.workspace, self.size = workspace, size

    @property
    def panes(self):
        return self.workspace.layout.panes

    @property
    def text(self):
        urwid.set_encoding("utf-8")
        return "\n".join(row.decode().rstrip() for row in Frame(self.workspace, *self.size).canvas.text)

    def line(self, text):
        """The first line that holds a text."""
        return next((line for line in self.text.splitlines() if text in line), "")

    async def press(self, *names):
        await press(self.workspace, *names)

    async def run(self, line, origin=Origin.USER):
        return await self.workspace.bus.call(self.workspace.parse(line, origin))

    async def until(self, condition):
        with trio.move_on_after(60):
            while not condition():
                await trio.sleep(0.03)
            return
        raise AssertionError(f"timed out on this screen:\n{self.text}")

    async def see(self, *texts):
        await self.until(lambda: all(map(self.text.__contains__, texts)))

    async def settled(self):
        await self.until(lambda: all(pane.view.settled or pane.view.error for pane in self.panes))


@contextlib.asynccontextmanager
async def desk(size=(120, 40), **options):
    """As a run of the program, it restores the last layout and saves its own."""
    options = Options(**options)
    async with open_workspace(options) as workspace:
        await install_features(workspace, options)
        for hook in workspace.hooks.on_start if not options.view and options.namespaces is None else []:
            hook()
        yield Desk(workspace, size)
        for hook in workspace.hooks.on_quit:
            hook()

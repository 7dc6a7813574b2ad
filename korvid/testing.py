"""For the tests of hosts and plugins: the simulated cluster, and the whole TUI with no terminal."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, TypeVar

import trio

from korvid.app import Options, install_features, open_workspace
from korvid.plugins.api import Plugin
from korvid.sim.launch import simulated as simulated_cluster
from korvid.ui.capture import capture
from korvid.workspace.approval_dialog import QUIET, ApprovalDialog
from korvid.workspace.keymap import key_name
from korvid.workspace.keys import KeyPress
from korvid.workspace.workspace import Workspace

__all__ = ["Driver", "drive", "simulated_cluster"]

T = TypeVar("T")
PATIENCE = 60


class Driver:
    """Presses keys and reads the screen. Each wait that runs out raises an AssertionError that shows the screen."""

    def __init__(self, workspace: Workspace, size: tuple[int, int] = (100, 30)) -> None:
        self.workspace, self.size = workspace, size

    @property
    def lines(self) -> list[str]:
        return capture(self.workspace, *self.size)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    async def press(self, *keys: str) -> None:
        """Keys as config.yaml names them: `j`, `Enter`, `Ctrl-D`."""
        for key in keys:
            await self.workspace.press(KeyPress(key_name(key), trio.current_time()))

    async def type(self, text: str) -> None:
        await self.press(*text)

    async def command(self, line: str) -> None:
        """Type a line after `:`."""
        await self.press(":", *line, "enter")

    async def until(self, condition: Callable[[], T], seconds: float = PATIENCE) -> T:
        with trio.move_on_after(seconds):
            while not (result := condition()):
                await trio.sleep(0.02)
            return result
        raise AssertionError(f"still waiting after {seconds} s, on this screen:\n{self.text}")

    async def see(self, *wanted: str | re.Pattern[str], seconds: float = PATIENCE) -> None:
        """Wait until all of these show at once."""
        patterns = [re.compile(re.escape(each)) if isinstance(each, str) else each for each in wanted]
        await self.until(lambda: (text := self.text) and all(each.search(text) for each in patterns), seconds)

    async def see_no(self, text: str, seconds: float = PATIENCE) -> None:
        await self.until(lambda: text not in self.text, seconds)

    async def approve(self, name: str = "") -> None:
        """Answer the approval dialog as a person would: with the name that it asks for, if any, and `y`."""
        await self.until(lambda: self.lines and isinstance(self.workspace.dialog, ApprovalDialog))
        dialog = self.workspace.dialog
        await trio.sleep(QUIET * 1.2)
        if name:
            await self.type(name)
            await self.see("y approve")
            await trio.sleep(QUIET * 1.2)
        await self.press("y")
        await self.until(lambda: self.workspace.dialog is not dialog)


@contextlib.asynccontextmanager
async def drive(
    view: str = "", *, plugins: Sequence[Plugin] = (), size: tuple[int, int] = (100, 30), **options: Any
) -> AsyncIterator[Driver]:
    """The TUI, once its first view has loaded. It runs on the simulated cluster unless `kubeconfig` names a file.

    The other options are `context`, `namespaces`, `config`, `as_user` and `readonly`.
    """
    options.setdefault("demo", "kubeconfig" not in options)
    chosen = Options(view, **options)
    async with open_workspace(chosen) as workspace:
        await install_features(workspace, chosen, plugins)
        driver = Driver(workspace, size)
        await driver.until(lambda: workspace.view.settled or workspace.view.error)
        yield driver

"""The whole product with no terminal."""

import contextlib

import trio

from korvid.app import Options, install_features, open_workspace
from korvid.workspace.keys import KeyPress


async def until(condition, seconds=60):
    with trio.fail_after(seconds):
        while not (result := condition()):
            await trio.sleep(0.01)
    return result


async def press(workspace, *keys):
    for key in keys:
        await workspace.press(KeyPress("space" if key == " " else key, trio.current_time()))


@contextlib.asynccontextmanager
async def driven(**options):
    async with open_workspace(Options(**options)) as workspace:
        await install_features(workspace, Options(**options))
        await until(lambda: workspace.view.settled or workspace.view.error)
        yield workspace

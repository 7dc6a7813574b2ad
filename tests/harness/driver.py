"""The whole product with no terminal."""

import contextlib

import trio

from korvid.testing import drive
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
    """On the cluster of KUBECONFIG, unless the options say otherwise."""
    async with drive(**{"demo": False} | options) as driver:
        yield driver.workspace

"""`python -m tests.test_keys_page` writes docs/keys.md."""

import os
import tempfile
from pathlib import Path
from unittest import mock

import trio

from korvid.app import Options, install_features, open_workspace
from korvid.workspace.help import keys_page

PAGE = Path(__file__).parent.parent / "docs/keys.md"


async def page_and_problems():
    options = Options(demo=True)
    async with open_workspace(options, idle=True) as workspace:
        with mock.patch.dict(os.environ, PATH=""):  # some commands appear only where helm is installed
            await install_features(workspace, options)
        return keys_page(workspace), workspace.keymap.problems


async def test_the_page_is_current():
    page, _ = await page_and_problems()
    assert PAGE.read_text() == page, __doc__


async def test_no_default_bindings_clash():
    _, problems = await page_and_problems()
    assert problems == []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:  # so that none of the user's plugins is listed
        os.environ |= {"HOME": home, "XDG_CONFIG_HOME": home, "XDG_CACHE_HOME": home}
        PAGE.write_text(trio.run(page_and_problems)[0])

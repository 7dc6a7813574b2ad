"""No keys, at any size, may crash the screen or reach a bug."""

import random

import pytest
import trio

from korvid.errors import KorvidError
from korvid.ui.frame import Frame
from korvid.ui.painter import Painter
from korvid.ui.palette import Palette
from tests.harness.driver import driven, press

VIEWS = ["pods all", "deploy", "nodes", "svc", "events", "secrets", "ns", "problems", "top", "access", "audit", "ctx"]
TYPING = [*":/ajkqyn019 -=<(\\日", "enter", "enter", "esc", "esc", "tab", "backspace", "up", "down", "left", "right"]


@pytest.mark.parametrize("seed", range(4))
async def test_random_keys_and_sizes(seed):
    chance, painter, bugs = random.Random(seed), Painter(Palette(8, {}), unicode=False, cursor_shows=True), []
    async with driven(demo=True) as workspace:
        workspace.report = lambda error: isinstance(error, KorvidError) or bugs.append(error)
        for _ in range(700):
            bound = [binding.key for binding in workspace.keymap.bindings(workspace.view.tags)]
            if chance.random() < 0.03:
                await press(workspace, "esc", "esc", *f":{chance.choice(VIEWS)}", "enter")
            await press(workspace, chance.choice(TYPING if workspace.dialog or chance.random() < 0.2 else bound))
            await trio.sleep(0.003)
            size = chance.choice([(80, 24), (200, 50), (chance.randint(1, 130), chance.randint(1, 30))])
            canvas = Frame(workspace, *size).canvas
            assert (canvas.cols(), canvas.rows()) == size
            assert painter.paint(canvas).isascii()
            assert b"internal error" not in b"".join(canvas.text), b"\n".join(canvas.text).decode()
            if bugs:
                raise bugs[0]

"""The manual's first walk, played from its own table."""

import re
from pathlib import Path

from tests.harness.terminal import ENTER, ESC, ctrl

PAGE = Path(__file__).parent.parent / "docs/getting-started.md"
KEYS = {"Enter": ENTER, "Esc": ESC, "Ctrl-D": ctrl("d")}


def test_the_demo_goes_as_the_page_says(tui):
    demo = PAGE.read_text().partition("## On the demo")[2].partition("\n## ")[0]
    steps = re.findall(r"^\|(.*?)\| `(.+?)` \|", demo, re.MULTILINE)
    assert len(steps) == demo.count("\n|") - 2 > 0
    screen = tui("--demo", size=(80, 24), env={"TERM": "vt100"})
    screen.see("CrashLoopBackOff")
    for keys, seen in steps:
        screen.type(*(KEYS.get(key, key) for key in re.findall(r"`(.+?)`", keys)))
        screen.see(seen)
        screen.see_no("loading")
    screen.type(":q", ENTER)
    assert screen.wait_exit() == 0

import os

from korvid.ui.abilities import Abilities
from korvid.ui.display import Display
from korvid.ui.palette import Palette
from korvid.workspace.terminal import Tty


def test_resuming_on_a_terminal_that_has_hung_up_asks_for_the_frame_that_will_quit():
    master, device = os.openpty()
    frames = []
    abilities = Abilities("xterm", 8, unicode=True, hardware=False, emulator=True)
    display = Display(Tty(device, device), abilities, Palette(8, {}), mouse=False, changed=lambda: frames.append(1))
    display.take()
    os.close(master)
    display.take()
    display.give_back()
    os.close(device)
    assert len(frames) == 2

"""The real program on a pseudo-terminal."""

import os
import re
import signal
import termios

import psutil
import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st

from korvid.text.lines import fit_line, plain
from korvid.ui.frame import canvas_of
from korvid.ui.painter import Painter
from korvid.ui.palette import Palette
from tests.harness.kube import eventually
from tests.harness.server import serve, write_kubeconfig
from tests.harness.terminal import DOWN, ENTER, ESC, KORVID, Terminal, ctrl

VT100 = re.compile(rb"\x1b(\[[\d;]*[HJKCr]|\[[0147;]*m|\[\?7[hl]|[DM])|[ -~]")


@pytest.fixture
def listing(tmp_path, monkeypatch):
    """A server with 500 pods whose cells are as awkward as cells get."""
    notes = ["plain", "日本語🙂", "\x1b[2J\x1b]52;c;aGk=\x07\u202e"]
    headings = [{"name": name} for name in ("Name", "Note", "Ready", "Status", "Restarts", "Age", "Something Long")]
    rows = [
        {
            "cells": [f"pod-{n:03}-7d9f8c6b5-x2x4z", notes[n] if n < 3 else "", "1/1", "Running", "0", "", "x" * 40],
            "object": {
                "metadata": {"name": f"pod-{n:03}", "namespace": "default", "creationTimestamp": "2020-01-01T00:00:00Z"}
            },
        }
        for n in range(500)
    ]
    table = {"kind": "Table", "columnDefinitions": headings, "rows": rows}
    with serve(lambda request: (200, table) if request.route.endswith("/pods") else (404, {})) as url:
        monkeypatch.setenv("KUBECONFIG", str(write_kubeconfig(tmp_path / "k", {"server": url})))
        yield


@pytest.mark.parametrize("size", [(80, 24), (0, 0)])
def test_a_vt100_gets_only_what_it_understands(tui, size):
    screen = tui("--demo", "-A", size=size, env={"TERM": "vt100"})
    screen.see("CrashLoopBackOff", ": command")
    screen.type("jjjjjjjd")
    screen.see("Controlled By")
    screen.type("G", "k", ESC, ":nonsense", ENTER)
    screen.see("no kind 'nonsense'")
    screen.type(":q", ENTER)
    assert screen.wait_exit() == 0
    assert VT100.sub(b"", screen.output) == b""


@pytest.mark.parametrize(
    ("env", "colour"),
    [({}, "red"), ({"TERM": "linux"}, "red"), ({"TERM": "xterm-unheard-of"}, "red"), ({"NO_COLOR": "1"}, "default")],
)
def test_health_shows_in_the_terminals_own_colours(tui, env, colour):
    screen = tui("--demo", env=env)
    screen.see("!checkout")
    assert (screen.cell("CrashLoopBackOff").fg, screen.cell("CrashLoopBackOff").bg) == (colour, "default")
    assert b"\x1b[?1000h" not in screen.output


@pytest.mark.parametrize("env", [{}, {"LANG": "C"}, {"LC_ALL": "C"}, {"LANG": "en_US.ISO-8859-1"}])
def test_awkward_cells_stay_aligned_and_stay_text(listing, tui, env):
    screen = tui(env=env)
    screen.see("pod-002", ": command")
    starts = {[screen.screen.buffer[y][x].data for x in range(100)].index("/") for y in range(3, 9)}
    assert len(starts) == 1
    assert b"]52;c;aGk=\x07" not in screen.output and "\u202e".encode() not in screen.output
    assert screen.output.isascii() == bool(env)


@pytest.mark.parametrize("term", ["vt100", "xterm-256color"])
def test_at_80x24_rows_and_hints_stay_and_a_key_costs_under_200_bytes(listing, tui, term):
    screen = tui(size=(80, 24), env={"TERM": term})
    screen.see("pod-017", "STATUS", ": command")
    assert "SOMETHING" not in screen.text
    before = len(screen.output)
    for number in range(1, 101):
        screen.type(DOWN)
        screen.until(lambda: f"pod-{number:03}" in screen.cursor_row)  # noqa: B023
    assert (len(screen.output) - before) / 100 <= 200
    shown = re.findall(r"pod-(\d+)", screen.text)
    assert list(map(int, shown)) == list(range(101 - len(shown), 101))


def test_a_dumb_terminal_and_a_pipe_get_one_plain_table(tui, korvid):
    screen = tui("--demo", "deploy", env={"TERM": "dumb"})
    assert screen.wait_exit() == 0
    assert b"\x1b" not in screen.output and "storefront" in screen.text
    assert korvid("--demo", "deploy", "/cart").stdout.split()[5:7] == ["cart", "2/2"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, None])
def test_the_terminal_is_restored_however_it_ends(tui, number):
    screen = tui("--demo")
    screen.see(": command")
    children = psutil.Process(screen.process.pid).children()
    screen.process.send_signal(number) if number else screen.type(ctrl("c"))
    assert screen.wait_exit() == (128 + number if number in (signal.SIGTERM, signal.SIGHUP) else 0)
    assert termios.tcgetattr(screen.device) == screen.initial_modes
    assert screen.output.endswith(b"\x1b[?1049l")
    assert children and not any(child.is_running() for child in children)


def test_a_closed_terminal_ends_it_without_a_crash(tui, home):
    screen = tui("--demo")
    screen.see(": command")
    os.close(screen.master)
    screen.master = -1
    assert screen.process.wait(30) in (0, 128 + signal.SIGHUP)
    assert not list(home.rglob("crashes"))


def test_ctrl_z_returns_to_the_shell_and_fg_redraws():
    shell = Terminal(["bash", "--norc", "--noediting", "-i"])
    try:
        shell.type(" ".join([*KORVID, "--demo"]), ENTER)
        shell.see("storefront", ": command")
        shell.type(ctrl("z"))
        shell.see("Stopped")
        assert termios.tcgetattr(shell.device) == shell.initial_modes
        shell.type("fg", ENTER)
        shell.see("storefront", ": command")
        shell.type(":svc", ENTER)
        shell.see("ClusterIP")
        shell.type(ctrl("c"))
        eventually(lambda: not psutil.Process(shell.process.pid).children())
    finally:
        shell.close()


def test_a_window_shrunk_to_one_cell_comes_back(tui):
    screen = tui("--demo")
    screen.see(": command")
    screen.type("O")
    for size in [(1, 1), (3, 2), (21, 6), (1, 40)]:
        screen.resize(*size)
        screen.pump(0.2)
    screen.resize(100, 30)
    screen.see("Sort on", "storefro")


def test_pasted_text_fires_no_keys(tui):
    screen = tui("--demo")
    screen.see(": command")
    screen.type("\x1b[200~:q\r\x1b[201~")
    screen.see("pasted text was ignored")
    screen.type("/\x1b[200~cart\n\x1b[201~")
    screen.see("2 of 14")


def test_the_mouse_selects_once_configured(tui, write_config):
    write_config("mouse: true\ntheme: {error: '#ff8800'}")
    screen = tui("--demo", env={"COLORTERM": "truecolor"})
    screen.see("orders-db-0", ": command")
    assert screen.cell("CrashLoopBackOff").fg == "ff8800"
    line = next(y for y, text in enumerate(screen.lines, 1) if "orders-db-0" in text)
    screen.type(f"\x1b[<0;5;{line}M")
    screen.until(lambda: "orders-db-0" in screen.cursor_row)


def test_a_bug_restores_the_terminal_and_leaves_a_report_without_credentials(home):
    program = (
        "import sys, korvid.cli, korvid.ui.chrome as chrome\n"
        "token = 'hunter2' * 3\n"
        "def broken(*_): raise ValueError('Authorization: Bearer ' + token)\n"
        "chrome.hints = broken; sys.argv[1:] = ['--demo']; korvid.cli.main()"
    )
    screen = Terminal([KORVID[0], "-c", program])
    try:
        assert screen.wait_exit() == 70
        assert termios.tcgetattr(screen.device) == screen.initial_modes
    finally:
        screen.close()
    (report,) = (home / ".local/state/korvid/crashes").iterdir()
    assert report.stat().st_mode & 0o777 == 0o600
    assert "ValueError" in report.read_text() and "hunter2" not in report.read_text() + screen.text


spans = st.tuples(st.sampled_from(["", "cursor", "error"]), st.text(st.sampled_from("ab  日─"), max_size=8))


@given(st.lists(st.lists(spans, max_size=3), min_size=14, max_size=14), st.lists(st.integers(0, 6), max_size=5))
def test_painting_differences_gives_the_same_screen_as_painting_afresh(lines, tops):
    painter, screen = Painter(Palette(256, {}), unicode=True, cursor_shows=False), pyte.Screen(13, 8)
    for top in tops:
        shown = [fit_line(line, 12) for line in lines[top : top + 8]]
        pyte.Stream(screen).feed(painter.paint(canvas_of(shown, 13, 8)))
        for y, line in enumerate(shown):
            cells = [screen.buffer[y][x] for x in range(12)]
            assert "".join(cell.data for cell in cells) == plain(line)
            assert "".join(cell.data for cell in cells if cell.reverse) == plain(s for s in line if s[0] == "cursor")

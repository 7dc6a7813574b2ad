"""Draws docs/screenshot.svg from the real program on the demo cluster: `python -m docs.screenshot`."""

import contextlib
import html
import itertools
import tempfile
from pathlib import Path

from tests.harness.terminal import ENTER, KORVID, TAB, Terminal

COLUMNS, LINES, CELL_WIDTH, CELL_HEIGHT = 120, 30, 8.4, 18
PAPER = "#16181d"
INKS = {
    "red": "#ff7b72",
    "green": "#7ee787",
    "brown": "#e3b341",
    "cyan": "#79c0ff",
    "magenta": "#d2a8ff",
    "blue": "#a5b4fc",
}


def capture():
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "XDG_CONFIG_HOME": None, "XDG_STATE_HOME": None, "NO_COLOR": None}
        with contextlib.closing(Terminal([*KORVID, "--demo"], (COLUMNS, LINES), environment)) as terminal:
            terminal.see("? help", "%MEM/L")
            terminal.type(":split-below logs deploy/storefront", ENTER, TAB, "jjjj")
            terminal.see("PAYMENT_GATEWAY_URL", "POST /checkout")
            terminal.see_no("needs a model")
            return terminal.screen


def shapes(screen):
    for y in range(LINES):
        cells = [(x, screen.buffer[y][x]) for x in range(COLUMNS)]
        for (colour, bold, reverse), run in itertools.groupby(
            cells, lambda each: (each[1].fg, each[1].bold, each[1].reverse)
        ):
            run = list(run)
            text, ink = "".join(cell.data for _, cell in run), INKS.get(colour.removeprefix("bright"), "#d0d7de")
            left, width = f"{run[0][0] * CELL_WIDTH:.1f}", f"{len(run) * CELL_WIDTH:.1f}"
            if reverse:
                yield f'<rect x="{left}" y="{y * CELL_HEIGHT}" width="{width}" height="{CELL_HEIGHT}" fill="{ink}"/>'
            if text.strip():
                style = f'fill="{PAPER if reverse else ink}"' + ' font-weight="bold"' * bold
                place = f'x="{left}" y="{y * CELL_HEIGHT + 14}" textLength="{width}"'
                yield f"<text {place} {style}>{html.escape(text)}</text>"


def main():
    box = f"-10 -10 {COLUMNS * CELL_WIDTH + 20:.0f} {LINES * CELL_HEIGHT + 20}"
    font = 'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14" style="white-space:pre"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}" xml:space="preserve" {font}>'
    paper = f'<rect x="-10" y="-10" width="100%" height="100%" rx="6" fill="{PAPER}"/>'
    Path(__file__).with_suffix(".svg").write_text(
        "\n".join([opening, paper, *shapes(capture()), "</svg>\n"]), encoding="utf-8"
    )


if __name__ == "__main__":
    main()

"""Tables as plain text."""

from collections.abc import Iterable, Sequence

from korvid.text.lines import fit, printable, width_of


def tabulate(rows: Iterable[Sequence[str]], gap: int = 2) -> list[str]:
    """A line for each row, with the cells aligned."""
    table = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width_of, cells)) for cells in zip(*table, strict=True)]
    return [(" " * gap).join(map(fit, cells, widths)).rstrip() for cells in table]

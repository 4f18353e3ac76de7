"""Formats Markdown tables that are aligned for a terminal."""

from collections.abc import Sequence

# A last column that is wider than this is not padded.
_MAX_PADDED_WIDTH = 60


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [[cell.replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    if widths[-1] > _MAX_PADDED_WIDTH:
        widths[-1], cells[1][-1] = 0, "---"
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)

"""Tables as plain text."""

import textwrap

from mnar.reports.naming import heading
from mnar.reports.schema import ResultTable
from mnar.reports.tables.findings import problems, who_leads
from mnar.reports.tables.grids import Entry, Grid, grids_of

_LEGEND = "* best, + second best, ≈ cannot be told from the best, † trains on unbiased rows."


def as_text(table: ResultTable) -> str:
    paragraphs = [*who_leads(table), _LEGEND, table.wording, table.dataset.caveat]
    wrapped = [textwrap.fill(paragraph, 110) for paragraph in paragraphs if paragraph]
    beneath = "\n".join([*wrapped, *problems(table)])  # unwrapped, so that a command in them can be copied
    return "\n\n".join(["", heading(table), *map(_grid, grids_of(table)), beneath])[1:]


def _grid(grid: Grid) -> str:
    rows = [[header.text for header in grid.headers]]
    rows += [[_entry(entry) for entry in row] for block in (*grid.blocks, grid.footer) for row in block]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([grid.caption, *lines]).strip()


def _entry(entry: Entry) -> str:
    text = f"{entry.text} ± {entry.sd}" if entry.sd else entry.text
    marks = {1: "*", 2: "+"}.get(entry.place, "") + ("≈" if entry.level else "")
    return f"{text} {marks}".strip()

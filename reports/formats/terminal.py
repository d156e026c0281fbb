"""Tables as plain text."""

import textwrap

from mnar.reports.formats import views
from mnar.reports.naming import AGAINST_YARDSTICK, heading, random_rows_name
from mnar.reports.results import Results, ResultTable
from mnar.reports.statistics.gains import Summary
from mnar.reports.tables.grids import Entry, Grid
from mnar.reports.tables.slices import grids_of_slices
from mnar.reports.tables.summary import grids_of_summary
from mnar.reports.text.findings import (
    borrowed_parameters,
    caveat,
    data_warnings,
    leader_in_words,
    leading_tables,
    marks_in_words,
    no_verdict,
)
from mnar.reports.text.opening import headline
from mnar.reports.text.problems import problems_of
from mnar.reports.text.slices import notes_on_slices
from mnar.reports.text.summary import answer, notes_on, title_of, warnings_on
from mnar.reports.text.weights import effective_rows_in_words
from mnar.reports.variants import variants_in_words


def as_text(table: ResultTable) -> str:
    """With its marks and its warnings. The rest is on the page."""
    dagger = f", † trains on {random_rows_name([table.dataset])} rows" * any(cell.needs_sample for cell in table.cells)
    legend = f"* best, + second best{dagger}{'.' if no_verdict(table) else ';'} {marks_in_words(table)}"
    notes = _wrapped([legend, *effective_rows_in_words(table), *borrowed_parameters(table.cells), caveat(table)])
    warnings = [f"warning: {warning}" for warning in data_warnings(table)]
    # Problems stay unwrapped, so that a command in them can be copied.
    beneath = [*warnings, *notes, *variants_in_words(table), *problems_of(table)]
    slices = [*map(_grid, grids_of_slices(table)), "\n".join(_wrapped(notes_on_slices(table)))]
    return "\n\n".join(filter(None, [_section(heading(table), views.grids_for(table), beneath), *slices]))


def summary_as_text(summary: Summary) -> str:
    warnings = [f"warning: {warning}" for warning in warnings_on(summary)]
    notes = _wrapped([note for note in notes_on(summary) if note not in answer(summary)])
    return _section(title_of(summary), grids_of_summary(summary), [*warnings, *notes])


def answer_as_text(results: Results) -> str:
    leaders = [f"{heading(table)}. {leader_in_words(table)}" for table in leading_tables(results)]
    return "\n".join(["", *_wrapped([f"The answer: {headline(results) or ' '.join(leaders)}"])])


def _section(title: str, grids: list[Grid], beneath: list[str]) -> str:
    return "\n\n".join([f"\n{title}", *map(_grid, grids), "\n".join(beneath)])


def _wrapped(paragraphs: list[str]) -> list[str]:
    return [textwrap.fill(paragraph, 110) for paragraph in paragraphs if paragraph]


def _grid(grid: Grid) -> str:
    rows = [[header.text for header in grid.headers]]
    if any(header.beneath for header in grid.headers):
        rows.append([header.beneath for header in grid.headers])
    header_lines = len(rows)
    rows += [[_entry(entry) for entry in row] for block in (*grid.blocks, grid.footer) for row in block]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    rows.insert(header_lines, ["-" * width for width in widths])
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([grid.caption, *lines]).strip()


def _entry(entry: Entry) -> str:
    text = f"{entry.text} ± {entry.sd}" if entry.sd else entry.text
    marks = (
        {1: "*", 2: "+"}.get(entry.place, "")
        + ("≈" if entry.level else "")
        + AGAINST_YARDSTICK[entry.against_yardstick]
    )
    return " ".join(filter(None, [text, entry.interval, marks]))

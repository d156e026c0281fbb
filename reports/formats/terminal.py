"""These functions write tables and the answer as plain text, for the terminal."""

import itertools
import textwrap

from mnar.reports.findings.problems import problems_of
from mnar.reports.formats.sheets import Sheet, sheet_of, sheet_of_slices
from mnar.reports.grids.layout import Entry, Grid
from mnar.reports.naming import variants_in_words
from mnar.reports.results import Results, ResultTable
from mnar.reports.topics.answer import answer_of

_WIDTH = 110


def table_as_text(table: ResultTable) -> str:
    """Format a results table for the terminal, with its legend, warnings and slices.

    How it was made is left to the page.
    """
    sheet = sheet_of(table)
    warnings = [f"warning: {warning}" for warning in sheet.warnings]
    # Problems stay unwrapped, so that a command in them can be copied.
    beneath = [*warnings, *variants_in_words(table), *problems_of(table)]
    parts = [f"\n{sheet.caption}", _sheet_as_text(sheet), "\n".join(beneath), _sheet_as_text(sheet_of_slices(table))]
    return "\n\n".join(filter(None, parts))


def answer_as_text(results: Results) -> str:
    """Format the report's conclusion on which method is best, with any command that trains it, for the terminal."""
    answer = answer_of(results)
    lines = [
        " ".join(answer.cautions),
        *(f"{line.label}: {line.text}" if line.label else line.text for line in answer.lines),
    ]
    command = [f"To train it on all your rows, run:\n  {answer.command}"] if answer.command else []
    return "\n".join(["", *map(_wrapped, filter(None, lines)), *command])


def _sheet_as_text(sheet: Sheet) -> str:
    """Format a sheet's tables as plain text, followed by the legend on how to read them."""
    return "\n\n".join(filter(None, [*map(_grid_as_text, sheet.grids), _wrapped(" ".join(sheet.key))]))


def _wrapped(paragraph: str) -> str:
    """Wrap a paragraph to a fixed width for the terminal, without breaking at hyphens."""
    return textwrap.fill(paragraph, _WIDTH, break_on_hyphens=False)


def _grid_as_text(grid: Grid) -> str:
    """Format a table as plain text in aligned columns, beneath its caption."""
    headers = [[header.text + ["", " ↑", " ↓"][header.direction], header.beneath] for header in grid.headers]
    head = _printed_lines(headers)
    body = [line for row in grid.rows for line in _printed_lines(list(map(_entry_lines, row)))]
    widths = [max(map(len, texts)) for texts in zip(*head, *body, strict=True)]
    rule = ["-" * width for width in widths]
    lines = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in (*head, rule, *body)]
    return "\n".join([grid.caption, *lines]).strip()


def _printed_lines(cells: list[list[str]]) -> list[tuple[str, ...]]:
    """Transpose a table's row, whose cells have one or two lines of text each, into the lines that are printed."""
    return [line for line in itertools.zip_longest(*cells, fillvalue="") if any(line)]


def _entry_lines(entry: Entry) -> list[str]:
    """Return the lines of text of a table's cell: its value with any sd and interval, and any verdict beneath."""
    text = " ".join(filter(None, [entry.text + entry.remarks(), entry.sd and f"± {entry.sd}", entry.interval]))
    return list(filter(None, [text, entry.verdict]))

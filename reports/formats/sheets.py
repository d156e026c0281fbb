"""A table with all that must travel with it, as LaTeX, Markdown or CSV."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mnar.reports import naming
from mnar.reports.formats import views
from mnar.reports.formats.citations import Citation, citations_of
from mnar.reports.formats.templating import environment
from mnar.reports.results import ResultTable
from mnar.reports.statistics.gains import Summary
from mnar.reports.statistics.panels import PaperColumn
from mnar.reports.tables import worth
from mnar.reports.tables.grids import Entry, Grid, full_grids
from mnar.reports.tables.slices import grids_of_slices
from mnar.reports.tables.summary import STEM, at_a_glance, grids_of_summary
from mnar.reports.text import findings, paper
from mnar.reports.text import summary as summarising
from mnar.reports.text.slices import notes_on_slices

_PLACES = {1: "best", 2: "second best"}
_AGAINST_YARDSTICK = {1: "beats the baseline", -1: "loses to the baseline"}
_PARTS_OF_AN_ENTRY = ("", " title", " sd", " interval", " marks")
_FORMULA = re.compile(r"\s*[=+\-@](?!\d+\.?\d*(e-?\d+|%)?$)")


@dataclass(frozen=True)
class Sheet:
    stem: str
    heading: str
    grids: list[Grid]
    warnings: list[str]
    notes: list[str]
    citations: list[Citation] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)  # in its source alone

    def grid_by_grid(self) -> list["Sheet"]:
        if len(self.grids) == 1:
            return [self]
        return [replace(self, stem=f"{self.stem}-{at}", grids=[grid]) for at, grid in enumerate(self.grids, 1)]

    def as_latex(self) -> str:
        return environment().get_template("table.tex.jinja").render(vars(self))

    def as_markdown(self) -> str:
        return environment().get_template("table.md.jinja").render(sheet=self, naming=naming)

    def as_csv(self) -> str:
        """Of a single grid, rounded as it is shown. An entry's sd, interval and marks get columns of their own."""
        (grid,) = self.grids
        names = [
            f"{each.text} ({each.beneath})" if each.beneath else each.full_text or each.text for each in grid.headers
        ]
        header = [name + part for name in names for part in _PARTS_OF_AN_ENTRY]
        entries = [row for block in (*grid.blocks, grid.footer) for row in block]
        rows = [[text for entry in row for text in _parts(entry)] for row in entries]
        columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
        about = ". ".join(filter(None, [self.heading, grid.caption, *(f"Warning: {each}" for each in self.warnings)]))
        columns.append(("Table", *[about] * len(rows)))
        file = io.StringIO()
        csv.writer(file, lineterminator="\n").writerows(
            map(_for_a_spreadsheet, row) for row in zip(*columns, strict=True)
        )
        return file.getvalue()


def sheet_of(table: ResultTable) -> Sheet:
    notes = [*findings.notes_beneath(table), *views.notes_on(table)]
    stem, heading, grids = naming.file_stem(table), naming.heading(table), views.grids_for(table)
    return Sheet(stem, heading, grids, findings.data_warnings(table), notes, citations_of([table]))


def with_all_metrics(sheet: Sheet, table: ResultTable) -> Sheet:
    return replace(sheet, stem=f"{sheet.stem}-all-metrics", grids=full_grids(table))


def sheet_of_worth(table: ResultTable) -> Sheet:
    return Sheet(
        f"{naming.file_stem(table)}-worth",
        naming.heading(table),
        worth.grids_of_worth(table),
        [],
        [worth.note_on(table)],
    )


def sheet_of_slices(table: ResultTable) -> Sheet:
    stem, warnings = f"{naming.file_stem(table)}-slices", findings.data_warnings(table)
    return Sheet(stem, naming.heading(table), grids_of_slices(table), warnings, notes_on_slices(table))


def sheet_of_gains(summary: Summary) -> Sheet:
    title, grids = summarising.title_of(summary), grids_of_summary(summary)
    return Sheet(STEM, title, grids, summarising.warnings_on(summary), summarising.notes_on(summary))


def sheet_at_a_glance(summary: Summary) -> Sheet:
    grids, notes = at_a_glance(summary), summarising.notes_on_glance(summary)
    return Sheet("at-a-glance", "At a glance", grids, summarising.warnings_on(summary), notes)


def sheet_for_a_paper(columns: list[PaperColumn], grid: Grid, names: Mapping[str, str]) -> Sheet:
    table, marks = columns[0].panel.table, " ".join(paper.marks_in_words(columns, names))
    return Sheet(
        stem=naming.slug(f"{table.study}-{table.protocol}"),
        heading=paper.caption(columns, names),
        grids=[grid],
        warnings=list(paper.warnings_on(columns, names)),
        notes=[marks] if marks else [],
        comments=paper.background(columns),
    )


def _parts(entry: Entry) -> tuple[str, ...]:
    marks = [
        _PLACES.get(entry.place),
        entry.level and "might be the best",
        _AGAINST_YARDSTICK.get(entry.against_yardstick),
    ]
    return entry.text, entry.title, entry.sd, entry.interval, "; ".join(mark for mark in marks if mark)


def _for_a_spreadsheet(text: str) -> str:
    """Numbers stay numbers, and a name that would run as a formula gets a leading apostrophe."""
    text = text.replace("−", "-")
    return f"'{text}" if _FORMULA.match(text) else text

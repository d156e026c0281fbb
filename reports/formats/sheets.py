"""A `Sheet` is a table's grids with their caption, key and notes. Every output format is written from one.

The functions here choose the grids and notes that suit a study.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from mnar.reports import naming
from mnar.reports.findings import notes
from mnar.reports.formats.citations import Citation, citations_of
from mnar.reports.formats.spreadsheets import SIGNED_NUMBER, escape_formula
from mnar.reports.formats.templating import environment
from mnar.reports.grids.layout import Entry, Grid
from mnar.reports.grids.leaderboard import full_grids, grids_of
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.statistics.overall import Overall
from mnar.reports.statistics.verdicts import Verdict
from mnar.reports.topics import across_datasets, agreement, known_truth, paper_table, summary, variance_shares
from mnar.reports.topics.paper_table import PaperColumn
from mnar.reports.topics.slices import grids_of_slices, notes_on_slices
from mnar.reports.topics.summary import STEM, Summary, grids_of_summary


@dataclass(frozen=True)
class Sheet:
    """One or more formatted tables with their caption, warnings, legend, notes and citations, ready for any format."""

    stem: str  # the name of its files, without a suffix
    caption: str
    grids: list[Grid]
    warnings: list[str] = field(default_factory=list)
    key: list[str] = field(default_factory=list)  # how to read it
    notes: list[str] = field(default_factory=list)  # how it was made
    citations: list[Citation] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)  # these appear only as comments in its source

    def one_sheet_per_grid(self) -> list["Sheet"]:
        """Split this sheet of formatted tables into one sheet for each table. Several get numbered file names."""
        if len(self.grids) == 1:
            return [self]
        return [replace(self, stem=f"{self.stem}-{number}", grids=[grid]) for number, grid in enumerate(self.grids, 1)]

    def as_latex(self, label: str = "") -> str:
        """Return LaTeX source with a float for each of the sheet's tables, whose width LaTeX chooses."""
        grids = [part for grid in self.grids for part in grid.for_latex()]
        template = environment().get_template("table.tex.jinja")
        return template.render(vars(self), grids=grids, label=label or f"tab:{self.stem}")

    def as_plain_latex(self, label: str = "", *, with_caption: bool = False) -> str:
        """Return the sheet's only table as a bare LaTeX tabular, or inside a float if it has a caption or a label."""
        return environment().get_template("plain.tex.jinja").render(vars(self), label=label, with_caption=with_caption)

    def as_markdown(self) -> str:
        return environment().get_template("table.md.jinja").render(sheet=self)

    def as_csv(self) -> str:
        """Return the sheet's only table as CSV, rounded as shown, with separate columns for sds and intervals."""
        (grid,) = self.grids
        columns = []
        for header, entries in zip(grid.headers, zip(*grid.rows, strict=True), strict=True):
            name = header.text if header.beneath.startswith("[") else f"{header.text} {header.beneath}".strip()
            parts = [_csv_parts(entry) for entry in entries]
            for ending in parts[0]:
                texts = [of_row[ending] for of_row in parts]
                if any(texts):
                    columns.append([name + ending, *texts])
        about = ". ".join(filter(None, [self.caption, grid.caption, *(f"Warning: {text}" for text in self.warnings)]))
        columns.append(["Table", *[about] * len(grid.rows)])
        file = io.StringIO()
        csv.writer(file, lineterminator="\n").writerows(
            map(_for_a_spreadsheet, row) for row in zip(*columns, strict=True)
        )
        return file.getvalue()


def sheet_of(table: ResultTable) -> Sheet:
    """Format a results table for display, with the layout that suits its study and its caption, legend and notes."""
    grids = _without_repeated_descriptions(grids_for(table))
    return Sheet(
        stem=naming.file_stem(table),
        caption=naming.heading(table),
        grids=grids,
        warnings=notes.data_warnings(table),
        key=[*notes.key_to(table), *_key_to_marks(grids), *_key_of_topics(table)],
        notes=notes.how_it_was_made(table),
        citations=citations_of([table]),
    )


def grids_for(table: ResultTable) -> list[Grid]:
    """Lay out a results table as text tables: its study's special layout if there is one, or else a leaderboard."""
    return agreement.grids_for(table) or known_truth.grids_for(table) or grids_of(table)


def with_all_metrics(sheet: Sheet, table: ResultTable) -> Sheet:
    """Return a copy of a formatted results table that shows every metric, and not just the main ones."""
    return replace(
        sheet,
        stem=f"{sheet.stem}-all-metrics",
        grids=_without_repeated_descriptions(full_grids(table), already=table.cells),
    )


def sheet_of_variance_shares(table: ResultTable) -> Sheet:
    """Format the table of how much each part of a model contributes to the variance of its scores."""
    stem = f"{naming.file_stem(table)}-worth"
    return Sheet(
        stem, naming.heading(table), variance_shares.grids_of_variance_shares(table), key=[variance_shares.NOTE]
    )


def sheet_of_slices(table: ResultTable) -> Sheet:
    """Format the tables that compare the best method with the baseline in each slice of the test rows."""
    stem = f"{naming.file_stem(table)}-slices"
    warnings = notes.data_warnings(table)
    return Sheet(stem, naming.heading(table), grids_of_slices(table), warnings, notes_on_slices(table))


def sheet_of_gains(gains: Summary) -> Sheet:
    """Format the report's summary table, of each method's gain over the baseline across datasets."""
    grids = _without_repeated_descriptions(grids_of_summary(gains))
    key = [*summary.key_to(gains), *_key_to_marks(grids)]
    return Sheet(STEM, summary.TITLE, grids, summary.warnings_on(gains), key, summary.notes_on(gains))


def sheet_of_overall_gains(overalls: list[Overall]) -> Sheet:
    """Format the tables of each method's overall gain across datasets, with notes on whatever they leave out."""
    answers = [overall for overall in overalls if overall.has_answer]
    has_studies = len({overall.table.study for overall in answers}) > 1
    grids = [across_datasets.grid_of(overall, with_study=has_studies) for overall in answers]
    return Sheet(
        stem=across_datasets.STEM,
        caption=across_datasets.TITLE,
        grids=_without_repeated_descriptions(grids),
        warnings=across_datasets.warnings_on(answers),
        key=[*across_datasets.key_to(answers), *_key_to_marks(grids)] if answers else [],
        notes=across_datasets.notes_on(overalls),
    )


def sheet_for_a_paper(columns: list[PaperColumn], grid: Grid, names: Mapping[str, str]) -> Sheet:
    """Add the caption, warnings and legend to the table that `bench table` prints. `names` comes from --rename."""
    table = columns[0].panel.table
    return Sheet(
        stem=naming.slug(f"{table.study}-{table.protocol}"),
        caption=paper_table.caption(columns, names),
        grids=[grid],
        warnings=list(paper_table.warnings_on(columns, names)),
        key=list(paper_table.key_to(columns, names)),
        comments=paper_table.background(columns),
    )


def _without_repeated_descriptions(grids: list[Grid], already: Iterable[ResultCell] = ()) -> list[Grid]:
    """Keep each method's description only in the first of these tables that shows the method.

    The methods in `already` keep it in none.
    """
    described = {cell.title for cell in already}
    shortened = []
    for grid in grids:
        blocks = [
            [[replace(name, title="") if name.title in described else name, *rest] for name, *rest in block]
            for block in grid.blocks
        ]
        shortened.append(replace(grid, blocks=blocks))
        described.update(row[0].title for row in grid.rows)
    return shortened


def _key_to_marks(grids: list[Grid]) -> Iterator[str]:
    """Yield the legend's notes on the verdict "likely" and on the sign †, for whichever of them the tables show."""
    entries = [entry for grid in grids for row in grid.rows for entry in row]
    if any(entry.verdict in (Verdict.LIKELY_BETTER, Verdict.LIKELY_WORSE) for entry in entries):
        yield notes.LIKELY
    if any(entry.text.endswith("†") for entry in entries):
        yield notes.DAGGER


def _csv_parts(entry: Entry) -> dict[str, str]:
    """Split a table's cell into its text, sd, interval and so on, keyed by the suffix of each part's CSV column."""
    return {
        "": entry.text + entry.remarks(with_slug=False) or entry.verdict or "",
        " slug": entry.slug,
        " title": entry.title,
        " sd": entry.sd,
        " interval": entry.interval,
        " verdict": entry.verdict if entry.text and entry.verdict else "",
    }


def _for_a_spreadsheet(text: str) -> str:
    """Make a CSV field safe for a spreadsheet: use ASCII minus signs, and escape text that would run as a formula."""
    return escape_formula(text.replace("−", "-"), unless=SIGNED_NUMBER)


def _key_of_topics(table: ResultTable) -> list[str]:
    """Return the legend's extra notes for a study of how far a log can be trusted, or of known propensities."""
    return [*agreement.key_to(table), *known_truth.key_to(table)]

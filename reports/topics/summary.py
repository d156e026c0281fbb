"""The summary is a table of each method's gain over the baseline, with a column for each dataset."""

from collections import defaultdict
from dataclasses import dataclass

from mnar.reports.findings.notes import biased_test_caveat, data_warnings, effective_rows_in_words, why_no_verdict
from mnar.reports.grids.layout import NOTHING, Entry, Grid, Header, gain_entry, in_pages, name_entry
from mnar.reports.naming import (
    average_of,
    capitalised,
    data_of,
    feedback_of,
    listed,
    protocol_stem,
    short_name,
    table_name,
)
from mnar.reports.numbers import number
from mnar.reports.results import Results, ResultTable
from mnar.reports.statistics.gains import MethodGains, methods_in
from mnar.reports.statistics.overall import reliability
from mnar.reports.statistics.ranking import Ranking, gain_column

TITLE = "Gains on each dataset"
STEM = "summary"
_MOST_COLUMNS = 4


# Statistics


@dataclass(frozen=True)
class Summary:
    """The rankings, one for each dataset and protocol, whose gains over the baseline are shown side by side."""

    columns: list[Ranking]  # one for each dataset and protocol, and each has a baseline
    left_out: list[ResultTable]  # the tables that have no baseline

    @property
    def by_protocol(self) -> dict[str, list[Ranking]]:
        """The datasets' rankings, grouped by their protocol and size of average, under a name for their files."""
        columns = defaultdict(list)
        for column in self.columns:
            columns[protocol_stem(column.table)].append(column)
        return columns


def summary_of(results: Results) -> Summary | None:
    """Select the rankings for the overview of gains across datasets, or None if fewer than two datasets have one."""
    tables = _one_per_dataset_and_protocol(
        [table for table in results.plain_tables if not table.ablation or gain_column(table).baseline]
    )
    columns = [column for column in map(gain_column, tables) if column.baseline]
    if len({column.table.dataset.unique_name for column in columns}) < 2:
        return None
    return Summary(columns, [table for table in tables if not gain_column(table).baseline])


def _one_per_dataset_and_protocol(tables: list[ResultTable]) -> list[ResultTable]:
    """Keep the most reliable results table for each dataset and protocol, so that no result counts twice.

    Among equals it is the latest.
    """

    def merits(table: ResultTable) -> tuple[int, ...]:
        """Return the reasons to prefer a table, the weightiest first."""
        n_datasets = len({other.dataset.unique_name for other in tables if other.study == table.study})
        return *reliability(table), not table.ablation, n_datasets, table.n_fits

    alike: dict[tuple[str, str], list[ResultTable]] = defaultdict(list)
    for table in tables:
        alike[data_of(table), protocol_stem(table)].insert(0, table)
    chosen = [max(group, key=lambda table: (*merits(table), table.ran_at)) for group in alike.values()]
    protocols = list(map(protocol_stem, chosen))
    return sorted(chosen, key=lambda table: protocols.index(protocol_stem(table)))


# Sentences


def key_to(summary: Summary) -> list[str]:
    """Return the legend of the overview of gains across datasets: sentences on how to read its values."""
    has_intervals = any(column.tested for column in summary.columns)
    intervals = ", with its 95% interval" if has_intervals else ""
    sentences = [
        f"Each value is a method's gain over the baseline{intervals}. A gain above 0 is better, for errors too."
    ]
    tables = [column.table for column in summary.columns]
    return sentences + list(
        dict.fromkeys(filter(None, [*map(why_no_verdict, tables), *map(biased_test_caveat, tables)]))
    )


def notes_on(summary: Summary) -> list[str]:
    """Return footnotes for the overview of gains across datasets: its sources, weights, features and omissions."""
    tables = [column.table for column in summary.columns]
    notes = []
    if len({table.study for table in tables}) > 1 or any(table.has_other_variants for table in tables):
        notes.append(
            f"The columns come from the tables {listed([f'{table.study} {table.variant}' for table in tables])}."
        )
    for table in tables:
        if table.main_subset in table.effective_rows:
            notes += [f"{table_name(table)}: {sentence}" for sentence in effective_rows_in_words(table)]
    featured = dict.fromkeys(data_of(table) for table in tables if any(cell.had_features for cell in table.cells))
    if featured:
        notes.append(f"Rows with features were given them on {listed(list(featured))}.")
    if summary.left_out:
        names = "; ".join(map(table_name, summary.left_out))
        notes.append(f"These tables are left out, since they have no finished baseline: {names}.")
    return notes


def warnings_on(summary: Summary) -> list[str]:
    """Return the warnings of each table behind the overview of gains across datasets, after its dataset's name."""
    tables = [column.table for column in summary.columns]
    warnings = [
        f"{data_of(table)}: {warning}" for table in tables for warning in data_warnings(table, [table.ranked_by])
    ]
    return list(dict.fromkeys(warnings))


# Tables


def grids_of_summary(summary: Summary) -> list[Grid]:
    """Lay out the gains over the baseline as tables of methods by datasets, separately for each protocol."""
    grids = []
    for columns in summary.by_protocol.values():
        if methods := methods_in(columns):
            grids += [_grid(page, methods) for page in in_pages(columns, _MOST_COLUMNS)]
    return grids


def _grid(columns: list[Ranking], methods: list[MethodGains]) -> Grid:
    """Lay out each method's gain over the baseline in each ranking, with the baselines' own scores in the footer."""
    headers = [Header("Method")]
    for column in columns:
        gain = f"{column.metric.title} over {short_name(column.table, column.reference)}"
        headers.append(Header(data_of(column.table), beneath=gain))
    rows = [
        [name_entry(method.name, list(method.cells.values())), *(_gain_or_status(method, column) for column in columns)]
        for method in methods
    ]
    own_scores = [Entry(number(column.means[column.reference], like=column.size), aside=True) for column in columns]
    footer = [[Entry("The baseline's own score"), *own_scores]]
    return Grid(capitalised(feedback_of(columns[0].table) + average_of(columns[0].table)), headers, 1, [rows], footer)


def _gain_or_status(method: MethodGains, column: Ranking) -> Entry:
    """Build the table cell with a method's gain over the baseline, or else a status such as "failed", or a dash."""
    cell = method.cells.get(column)
    if cell is None or not column.has_enough_rows:
        return NOTHING
    return gain_entry(column, cell, column.reference) if cell.status == "done" else Entry(cell.status, aside=True)

"""This topic is the table of `bench table`: datasets side by side, with one row compared with the best other row.

Throughout, `ours` is the row of --ours, and `names` holds the new names of --rename, by the names that commands take.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mnar.reports.findings.notes import DAGGER, caveat, data_warnings, effective_rows_in_words, reused_parameters
from mnar.reports.grids.layout import Entry, Grid, Header, name_entry, relative_gain, score_entry
from mnar.reports.naming import dataset_caveat, feedback_of, listed, method_name, row_name, runs_in_words, subset_name
from mnar.reports.numbers import signed_percent
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import NO_BACKBONE, MetricInfo, RowName
from mnar.reports.statistics.ranking import Ranking, column_of
from mnar.reports.statistics.verdicts import Verdict

# Statistics


@dataclass(frozen=True, eq=False)
class Panel:
    """The group of columns in a table for a paper that shows one dataset under one condition of the data."""

    table: ResultTable
    setting: str
    subset: str
    cells: dict[RowName, ResultCell]  # the cells of the rows that are shown

    @staticmethod
    def of(table: ResultTable, setting: str, subset: str | None, rows: list[RowName]) -> "Panel":
        """Select the results of the methods in `rows`, under one data condition, as one dataset's group of columns.

        Methods that the table lacks are skipped. Without a `subset` of the test rows, it shows the main one.
        """
        cells = {cell.row: cell for cell in table.cells if cell.data_setting == setting}
        return Panel(table, setting, subset or table.main_subset, {row: cells[row] for row in rows if row in cells})


class PaperColumn:
    """One column of a table for a paper: one metric on one dataset, with the author's method and its rival.

    The rival is `best_other`: `baseline` if it is given, and else the best other method. It is None unless every
    method of the panel is ranked.
    """

    def __init__(self, panel: Panel, metric: str, ours: RowName | None, baseline: RowName | None = None) -> None:
        self.panel = panel
        self._ours = ours
        self.baseline = baseline
        self.metric: MetricInfo = panel.table.metrics[metric]
        self.shown = Ranking(panel.table, list(panel.cells.values()), panel.subset, metric)
        self.ours = panel.cells.get(ours) if ours else None
        others = [cell for cell in self.shown.cells if cell is not self.ours and baseline in (None, cell.row)]
        is_complete = len(self.shown.cells) == len(panel.cells)  # a row that failed or is stale might be the best
        self.best_other = others[0] if self.ours and others and is_complete and self.metric.direction else None

    @property
    def verdict(self) -> Verdict | None:
        """The outcome of the significance test of the author's method against its rival, or None if untested.

        The whole results table decides, so leaving methods out changes no verdict.
        """
        whole = column_of(self.panel.table, self.panel.setting, self.panel.subset, self.metric.name)
        return whole.verdict(self.ours, self.best_other) if self.ours and self.best_other else None

    @property
    def verdict_changes_on_unseen(self) -> bool:
        """Whether the significance verdict changes once the test pairs that are in the training log are left out."""
        if self.panel.subset != "all" or not self.panel.table.also_shows_unseen:
            return False
        on_unseen = PaperColumn(replace(self.panel, subset="unseen"), self.metric.name, self._ours, self.baseline)
        return on_unseen.verdict != self.verdict


# Sentences


def caption(columns: list[PaperColumn], names: Mapping[str, str]) -> str:
    """Return the table's caption: its study, what was scored, and how often the methods were tuned and trained."""
    panels = [column.panel for column in columns]
    first = panels[0].table
    details = "; ".join(_caption_details(panels, names))
    runs = {
        name: runs_in_words(table.trials, table.seeds, table.splits, table.average)
        for name, table in _named_tables(panels, names)
    }
    effort = "; ".join(f"{words} on {name}" for name, words in runs.items())
    distinct = set(runs.values())
    if len(distinct) == 1:
        effort = distinct.pop()
    what = f"test scores on {feedback_of(first)}" + (f" ({details})" if details else "")
    return f"{first.title.rstrip('.')}: {what}, from {effort}."


def key_to(columns: list[PaperColumn], names: Mapping[str, str]) -> Iterator[str]:
    """Yield the legend of a table for a paper: sentences on its bold type, underlines, stars and other notes."""
    tables = list(dict.fromkeys(column.panel.table for column in columns))
    cells = list(dict.fromkeys(cell for column in columns for cell in column.panel.cells.values()))
    if all(table.seeds * table.splits > 1 for table in tables):
        yield "Scores are the mean ± sd."
    yield "The best is in bold, and the second best is underlined."
    yield from _key_to_stars(columns, names)
    if any(cell.needs_sample for cell in cells):
        yield DAGGER
    panels = [column.panel for column in columns]
    weighted = [panel.table for panel in panels if panel.subset in panel.table.effective_rows]
    for table in dict.fromkeys(weighted):
        yield from (f"{_name_of_data(table, names)}: {sentence}" for sentence in effective_rows_in_words(table))
    featured = [table for table in tables if any(cell.had_features for cell in table.cells if cell in cells)]
    if 0 < len(featured) < len(tables):
        yield f"Features were given only on {listed([_name_of_data(table, names) for table in featured])}."
    renamed = [
        replace(cell, method=names[cell.method], users_own=()) if cell.method in names else cell for cell in cells
    ]
    yield from reused_parameters(renamed)


def warnings_on(columns: list[PaperColumn], names: Mapping[str, str]) -> Iterator[str]:
    """Yield the warnings of each results table that the paper's table draws on, after the name of its dataset."""
    metrics = list(dict.fromkeys(column.metric.name for column in columns))
    for table in dict.fromkeys(column.panel.table for column in columns):
        yield from (f"{_name_of_data(table, names)}: {warning}" for warning in data_warnings(table, metrics))


def background(columns: list[PaperColumn]) -> list[str]:
    """Return the full description of each shown dataset's protocol and caveats, for an author to use in a paper."""
    tables = [column.panel.table for column in columns]
    texts = (text for table in tables for text in (f"{table.dataset.display_name}: {table.wording}", caveat(table)))
    return list(dict.fromkeys(filter(None, texts)))


def _key_to_stars(columns: list[PaperColumn], names: Mapping[str, str]) -> Iterator[str]:
    """Yield sentences that explain the significance stars, and say where the author's method is worse or untested."""
    compared = [column for column in columns if column.ours and column.best_other]
    if not compared:
        return
    cell = compared[0].ours
    assert cell
    ours = names.get(cell.method) or method_name(cell)
    if not any(column.verdict for column in compared):
        yield f"The gain is that of {ours}, and is not tested."
        return
    yield (
        f"The gain is that of {ours}. One star is “likely better”: the 95% interval of the paired difference "
        "excludes 0. Two are “better”: p < 0.05 after Holm's correction."
    )
    for verdict in (Verdict.LIKELY_WORSE, Verdict.WORSE):
        if behind := [_name_of_column(column, names) for column in compared if column.verdict is verdict]:
            yield f"The verdict is “{verdict}” for {listed(behind)}."
    if untested := [_name_of_column(column, names) for column in compared if not column.verdict]:
        yield f"There is no test of {listed(untested, 'or')}."
    if changed := [_name_of_column(column, names) for column in compared if column.verdict_changes_on_unseen]:
        yield f"Without the test pairs that are in the log, the verdict changes for {listed(changed)}."


def _name_of_data(table: ResultTable, names: Mapping[str, str]) -> str:
    """Return the display name of a table's dataset, or its new name in `names` if the user renamed it."""
    return names.get(table.dataset.unique_name, table.dataset.display_name)


def _name_of_column(column: PaperColumn, names: Mapping[str, str]) -> str:
    """Name a column in a sentence, as in "NDCG@5 on Coat"."""
    name = f"{names.get(column.metric.name, column.metric.title)} on {_name_of_data(column.panel.table, names)}"
    setting = column.panel.setting
    return f"{name} at {names.get(setting, setting)}" if setting else name


def _named_tables(panels: list[Panel], names: Mapping[str, str]) -> list[tuple[str, ResultTable]]:
    """Return a (display name, results table) pair for each distinct dataset that the panels show."""
    return list({_name_of_data(panel.table, names): panel.table for panel in panels}.items())


def _caption_details(panels: list[Panel], names: Mapping[str, str]) -> Iterator[str]:
    """Yield a phrase for the table's caption on each departure from the usual way of tuning and testing."""
    tables = _named_tables(panels, names)
    first = panels[0].table
    for name, table in tables:
        if table.changed_threshold is not None:
            yield f"positive above {table.changed_threshold:g} on {name}"
    if len({table.use_of_rows for _, table in tables}) > 1:
        yield from (f"{name} {table.use_of_rows or 'tuned on randomly shown rows'}" for name, table in tables)
    elif first.use_of_rows:
        yield first.use_of_rows
    backbones = {cell.backbone: cell.backbone_title for panel in panels for cell in panel.cells.values()}
    backbones.pop(NO_BACKBONE, None)
    if len(backbones) == 1 and "mf" not in backbones:  # several are named in their rows
        yield f"on the {backbones.popitem()[1]} backbone"
    yield from (
        f"the test rows of {name} are not a random sample" for name, table in tables if table.dataset.has_biased_test
    )
    if first.is_slice(panels[0].subset):
        yield f"on the slice {panels[0].subset}"
    elif len(first.subsets) > 1:
        yield f"on the {subset_name(first, panels[0].subset)}"
    unseen_panels = [panel for panel in panels if panel.subset == "unseen"]
    if unseen := [name for name, _ in _named_tables(unseen_panels, names)]:
        yield "on pairs that are not in the log" + (f" of {listed(unseen)}" if len(unseen) < len(tables) else "")
    if whole := [name for name, table in tables if table.in_catalogue]:
        yield "ranking the whole catalogue" + (f" of {listed(whole)}" if len(whole) < len(tables) else "")


# Table


def paper_grid(
    columns: list[PaperColumn], rows: list[RowName], ours: RowName | None, names: Mapping[str, str], *, in_words: bool
) -> Grid:
    """Lay out a table for a paper: methods by datasets and metrics, with the gain of method `ours` in the footer.

    `names` renames methods, datasets, data settings, swept parameters and metrics. The verdicts are stars, and with
    `in_words` they get a line of their own too.
    """
    has_backbones = len({row.backbone for row in rows} - {NO_BACKBONE}) > 1

    def name_of(cell: ResultCell) -> str:
        swept = {names.get(parameter, parameter): value for parameter, value in cell.swept_values.items()}
        return row_name(replace(cell, swept_values=swept), with_backbone=has_backbones, name=names.get(cell.method, ""))

    body = []
    for row in rows:
        shown = [column.panel for column in columns if row in column.panel.cells]
        cells = [panel.cells[row] for panel in shown]
        planned = shown[0].table.planned_splits or shown[0].table.splits
        body.append(
            [_row_label(name_of(cells[0]), cells, planned), *(_starred_score(column, row) for column in columns)]
        )
    headers = [Header("Method"), *(_header(column, names) for column in columns)]
    if not ours:
        return Grid("", headers, 1, [body], [])
    footer = _gain_lines(columns, [name_of(column.best_other) if column.best_other else "" for column in columns])
    if in_words and any(column.verdict for column in columns):
        footer.append([Entry("Verdict"), *(Entry(column.verdict or "–") for column in columns)])
    if rows[-1] == ours:
        return Grid("", headers, 1, [body[:-1]], [body[-1], *footer])
    return Grid("", headers, 1, [body], footer)


def _header(column: PaperColumn, names: Mapping[str, str]) -> Header:
    """Build a column's header: its metric, beneath a spanning title with its dataset and any condition of the data."""
    table, setting, metric = column.panel.table, column.panel.setting, column.metric
    title = [
        names.get(table.dataset.unique_name, table.dataset.display_name) + dataset_caveat(table),
        names.get(setting, setting),
    ]
    return Header(names.get(metric.name, metric.title), metric.direction, group=", ".join(filter(None, title)))


def _row_label(name: str, cells: Sequence[ResultCell], planned_splits: int) -> Entry:
    """Build the table cell with a method's name, without the description and command-line name that a report adds."""
    return replace(name_entry(name, cells, planned_splits), title="", slug="")


def _starred_score(column: PaperColumn, row: RowName) -> Entry:
    """Build the table cell with a method's score, with significance stars if it is the author's method.

    One star is "likely better", and two are "better".
    """
    cell = column.panel.cells.get(row)
    if cell is None:
        return Entry("–")
    stars = max(column.verdict.level, 0) if cell is column.ours and column.verdict else 0
    return replace(score_entry(column.shown, cell), stars=stars, aside=False)


def _gain_lines(columns: list[PaperColumn], other_names: list[str]) -> list[list[Entry]]:
    """Build the footer with the gain of the author's method over its rival in each column.

    If the columns have different rivals, a further line names each.
    """
    gains = [_relative_gain_entry(column) for column in columns]
    distinct = set(filter(None, other_names))
    if len(distinct) == 1:
        return [[Entry(f"Gain over {distinct.pop()}"), *gains]]
    return [[Entry("Best other row"), *(Entry(name or "–") for name in other_names)], [Entry("Gain over it"), *gains]]


def _relative_gain_entry(column: PaperColumn) -> Entry:
    """Build the table cell with the percentage gain of the author's method over its rival, or a dash without one."""
    means = column.shown.means
    if not (column.ours and column.best_other and means[column.best_other]):
        return Entry("–")
    return Entry(
        signed_percent(relative_gain(means[column.ours], means[column.best_other], column.metric.direction), 1)
    )

"""These are the grids of an ordinary table: a row for each method, with its scores, its gain and its verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from mnar.reports.grids.layout import (
    MOST_COLUMNS,
    NOTHING,
    VERDICT,
    Entry,
    Grid,
    Header,
    gain_entry,
    in_pages,
    in_two_columns,
    name_entry,
    relative_gain,
    score_entry,
)
from mnar.reports.naming import capitalised, method_name, short_name, subset_name
from mnar.reports.numbers import number, signed_percent
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import MetricInfo, RowName, numbers_of
from mnar.reports.statistics.ranking import Ranking, across_settings, column_of, gain_column

_SUBSETS = {
    "all": "All test rows",
    "unseen": "Test rows that are not in the log",
    "weighted": "All test rows, weighted",
}
_Row = Mapping[str, ResultCell]  # a row's cells, by their data setting


@dataclass(frozen=True)
class _Column:
    """One column of a displayed table: its header, and a function that turns a method's result into a cell."""

    header: Header
    entry_of: Callable[[ResultCell], Entry]
    setting: str  # the data setting of the cells that it shows
    metric: MetricInfo | None = None  # the metric of `score_of`, if the footer compares this column's scores
    score_of: Callable[[ResultCell], float | None] = lambda _: None
    is_published: bool = False  # its scores are a paper's


def grids_of(table: ResultTable) -> list[Grid]:
    """Lay out a results table's main metrics for display, split into text tables that each fit the page's width."""
    grids = []
    for subset in sorted(table.shown_subsets, key=lambda name: name != table.main_subset):
        metrics = [table.metrics[name] for name in table.columns]
        if subset not in table.subsets:  # a probe has no score of its own there
            metrics = [metric for metric in metrics if not metric.is_probe]
        caption = subset_name(table, subset) if table.subsets != [subset] else ""
        if len(table.data_settings) > 1:
            grids += _grids_by_setting(table, subset, metrics, caption)
        else:
            grids += _grids_by_metric(table, subset, metrics, caption)
    return grids


def full_grids(table: ResultTable) -> list[Grid]:
    """Lay out every scored metric for display, not only the main ones, on each subset of the test rows.

    Probes, which inspect the model itself, are left out. A table with data settings gets no such grids.
    """
    if table.data_settings != [""]:
        return []
    metrics = [metric for metric in table.metrics.values() if not metric.is_probe]
    subsets = table.subsets if table.dataset.is_log_alone else dict.fromkeys([table.judged_on, "all", "unseen"])
    return [
        _grid(
            table, _SUBSETS[subset], subset, [_score_column(table, "", subset, metric, metric.title) for metric in page]
        )
        for subset in subsets
        for page in in_pages(metrics)
    ]


def grid_of_subsets(table: ResultTable, caption: str, columns: list[tuple[str, str, str]], name: str = "") -> Grid:
    """Lay out one metric's scores for display, with a column for each (data setting, test subset, header) given.

    `name` is the metric, by default the one that ranks the table.
    """
    metric = table.metrics[name or table.ranked_by]
    scores = [_score_column(table, setting, subset, metric, header) for setting, subset, header in columns]
    return _grid(table, caption, columns[0][1], scores)


def _grids_by_metric(table: ResultTable, subset: str, metrics: list[MetricInfo], caption: str) -> list[Grid]:
    """Lay out results for display with a column for each metric, for a study that does not vary its data."""
    (setting,) = table.data_settings
    is_main = subset in table.subsets
    groups = {capitalised(caption): metrics}
    if len(metrics) > MOST_COLUMNS:
        groups = {capitalised(caption): [metric for metric in metrics if not metric.is_probe]}
        groups["Probes"] = [metric for metric in metrics if metric.is_probe]
    gains = gain_column(table, setting, subset)
    grids = []
    pages = [(title, page) for title, group in groups.items() for page in in_pages(group)]
    for title, page in pages:
        columns = []
        for metric in page:
            columns.append(_score_column(table, setting, subset, metric, metric.title))
            if metric == gains.metric and gains.has_order and gains.has_enough_rows:
                columns += _gain_and_verdict(gains, setting)
        if is_main and table.published:
            columns += [_published_column(table, setting, metric) for metric in page]
        grids.append(_grid(table, title, subset, columns, with_improvement=is_main and table.is_plain))
    return grids


def _grids_by_setting(table: ResultTable, subset: str, metrics: list[MetricInfo], caption: str) -> list[Grid]:
    """Lay out a study that varies its data: its gains over the baseline, and then its scores in each metric.

    Each grid has a column for each setting of the data. Two settings also get a column for their difference.
    """
    grids = []
    for metric in metrics:
        title = f"{metric.title}, {caption}" if caption else metric.title
        columns = [_score_column(table, setting, subset, metric, setting) for setting in table.data_settings]
        if len(columns) == 2 and metric.name == table.ranked_by:
            columns.append(_between_two_settings(table, subset, metric))
        if metric.name == table.ranked_by and subset == table.main_subset:
            grids += _gains_by_setting(table, metric, caption)
        grids += [_grid(table, title, subset, page) for page in in_pages(columns)]
    return grids


def _gains_by_setting(table: ResultTable, metric: MetricInfo, test_rows: str) -> list[Grid]:
    """Lay out each method's gain over the baseline for display, with a column for each condition of the data."""
    columns, baselines = [], []
    for setting in table.data_settings:
        ranking = column_of(table, setting, table.main_subset, metric.name)
        if ranking.baseline and ranking.has_enough_rows:
            baselines.append(short_name(table, ranking.baseline, marked=False))
            columns.append(_Column(Header(setting), partial(gain_entry, ranking, over=ranking.baseline), setting))
    caption = f"Gain in {metric.title} over {' or '.join(dict.fromkeys(baselines))}"
    if test_rows:
        caption += f", {test_rows}"
    return [_grid(table, caption, table.main_subset, page) for page in in_pages(columns)]


def _score_column(table: ResultTable, setting: str, subset: str, metric: MetricInfo, header: str) -> _Column:
    """Build the displayed column of one metric's scores, for one condition of the data and one subset of test rows."""
    ranking = column_of(table, setting, subset, metric.name)
    means = {cell: ranking.means[cell] for cell in ranking.cells}
    return _Column(Header(header, metric.direction), partial(score_entry, ranking), setting, metric, means.get)


def _gain_and_verdict(ranking: Ranking, setting: str) -> list[_Column]:
    """Build the column of gains over the baseline (or the best method), and one of verdicts if they are tested."""

    def gain(cell: ResultCell) -> Entry:
        return gain_entry(ranking, cell, ranking.reference)

    header = f"Gain over {short_name(ranking.table, ranking.reference, marked=False)}"
    if not ranking.tested:
        return [_Column(Header(header), gain, setting)]
    return [
        _Column(Header(header, beneath="[95% interval]"), lambda cell: in_two_columns(gain(cell))[0], setting),
        _Column(Header(VERDICT), lambda cell: in_two_columns(gain(cell))[1], setting),
    ]


def _published_column(table: ResultTable, setting: str, metric: MetricInfo) -> _Column:
    """Build the displayed column of the scores that the original paper printed for one metric."""

    def entry(cell: ResultCell) -> Entry:
        value = table.published_value(cell, metric.name)
        return Entry("" if value is None else number(value), value=value, aside=True)

    header = Header(metric.title, beneath="in the paper")
    return _Column(
        header, entry, setting, metric, partial(table.published_value, metric=metric.name), is_published=True
    )


def _between_two_settings(table: ResultTable, subset: str, metric: MetricInfo) -> _Column:
    """Build the column of how much better each method does under the first of two data conditions than the second."""
    first, second = table.data_settings

    def entry(cell: ResultCell) -> Entry:
        ranking = across_settings(table, cell, subset, metric.name)
        other = next((ranked for ranked in ranking.cells if ranked.data_setting == second), None)
        return gain_entry(ranking, cell, other) if other else NOTHING

    return _Column(Header(f"Gain of {first}", beneath=f"over {second}"), entry, first)


def _grid(
    table: ResultTable, caption: str, subset: str, columns: list[_Column], *, with_improvement: bool = False
) -> Grid:
    """Assemble columns into a displayed table, with a line for each method that starts with its name.

    `with_improvement` adds a footer with the gain of the paper's method over the best other method.
    """
    rows: dict[RowName, dict[str, ResultCell]] = {}
    for cell in _ordered_cells(table, columns[0].setting, subset):
        rows.setdefault(cell.row, {})[cell.data_setting] = cell
    blocks: dict[str, list[list[Entry]]] = {}
    for row in rows.values():
        cells = [row[column.setting] for column in columns if column.setting in row] or list(row.values())
        entries = [*_labels(table, cells).values(), *(_entry(column, row) for column in columns)]
        blocks.setdefault(_block_name(cells[0]) if _keeps_its_order(table) else "", []).append(entries)
    labels = list(_labels(table, table.cells[:1]))
    improved = [cell for cell in table.cells if cell.method == table.improvement and with_improvement]
    footer = [line for cell in improved for line in _improvement_lines(table, cell, columns)]
    headers = [*map(Header, labels), *(column.header for column in columns)]
    return Grid(caption, headers, len(labels), list(blocks.values()), footer)


def _entry(column: _Column, row: _Row) -> Entry:
    """Return the cell that one method shows in a column, or "not run" if it lacks the column's data condition."""
    return column.entry_of(row[column.setting]) if column.setting in row else Entry("not run", aside=True)


def _labels(table: ResultTable, cells: Sequence[ResultCell]) -> dict[str, Entry]:
    """Return the cells that start a method's line (its name, any backbone and any swept value), keyed by header."""
    first = cells[0]
    labels = {"Method": name_entry(method_name(first), cells, table.planned_splits or table.splits)}
    if len(table.backbones) > 1:
        labels["Backbone"] = Entry(first.backbone_title or "–")
    if any(cell.swept for cell in table.cells):
        labels["Setting"] = Entry(first.swept, value=_sweep_order(table)[first.swept])
    return labels


def _keeps_its_order(table: ResultTable) -> bool:
    """Whether the methods stay in the study's order, as in a paper's table or an ablation, and are not sorted."""
    return bool(table.published or table.improvement or table.ablation)


def _ordered_cells(table: ResultTable, setting: str, subset: str) -> list[ResultCell]:
    """Return a table's results in display order: the best first and the unranked last, unless the study fixes it."""
    if _keeps_its_order(table):
        rows = list(dict.fromkeys((cell.method, cell.backbone) for cell in table.cells))
        sweeps = _sweep_order(table)
        return sorted(table.cells, key=lambda cell: (rows.index((cell.method, cell.backbone)), sweeps[cell.swept]))
    return list(dict.fromkeys([*column_of(table, setting, subset, table.ranked_by).cells, *table.cells]))


def _sweep_order(table: ResultTable) -> dict[str, int]:
    """Map each swept value, such as "beta=0.1", to its position when sorted by parameter and then by value."""
    sweeps = list({cell.swept: cell.swept_values for cell in table.cells}.items())
    parameters = [list(values) for _, values in sweeps]
    sweeps.sort(key=lambda sweep: (parameters.index(list(sweep[1])), numbers_of(sweep[1])))
    return {setting: place for place, (setting, _) in enumerate(sweeps)}


def _block_name(cell: ResultCell) -> str:
    """Return the key that groups a method's line with others in a displayed table, which is normally its backbone.

    Simple references, such as popularity, share a block. The strong baseline, which the papers lack, has its own.
    """
    return {"chance": "", "reference": "", "strong-baseline": cell.method}.get(cell.role, cell.backbone)


def _improvement_lines(table: ResultTable, ours: ResultCell, columns: list[_Column]) -> list[list[Entry]]:
    """Build a table's two footer lines: the best rival method in each column, and the gain of `ours` over it."""
    _, *more_labels = _labels(table, [ours]).values()
    best_others = [Entry("Best other method"), *more_labels]
    gains = [Entry(f"{method_name(ours)}'s gain over it", tags=("stale",) if ours.stale else ()), *more_labels]
    others = [cell for cell in table.cells if _is_other_method(cell, ours)]
    for column in columns:
        scores = {cell: score for cell in others if (score := column.score_of(cell))}
        our_score = column.score_of(ours)
        direction = column.metric.direction if column.metric else 0
        if our_score is None or not scores or not direction:
            best_others.append(Entry(""))
            gains.append(Entry(""))
            continue
        best = max(scores, key=lambda cell: direction * scores[cell])
        gain = relative_gain(our_score, scores[best], direction)
        best_others.append(Entry(method_name(best), aside=column.is_published))
        gains.append(Entry(signed_percent(gain, 1), aside=column.is_published))
    return [best_others, gains]


def _is_other_method(cell: ResultCell, ours: ResultCell) -> bool:
    """Whether a result counts as a rival of `ours`: another method on the same backbone, but not its ablation.

    The strong baseline does not count either, since the papers lack it.
    """
    is_own = ours.method in (cell.method, cell.ablation_of)
    return cell.backbone == ours.backbone and not is_own and cell.role != "strong-baseline"

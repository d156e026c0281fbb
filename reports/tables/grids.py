"""A table laid out as rows of text with marks, ready for any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from mnar.reports.naming import FEATURES, STALE, method_name, number, subset_name
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import MetricInfo, numbers_of
from mnar.reports.statistics.ranking import Ranking, across_settings, column

_MOST_COLUMNS = 6
_SUBSETS = {
    "all": "All test rows",
    "unseen": "Test rows that are not in the log",
    "weighted": "All test rows, weighted",
}
Column = TypeVar("Column")


@dataclass(frozen=True)
class Entry:
    text: str
    sd: str = ""
    interval: str = ""
    title: str = ""  # of a method, beside its name
    value: float | None = None  # to sort by
    place: int = 0  # 1 for the best, 2 for the second best
    level: bool = False  # might be the best
    against_yardstick: int = 0  # 1 if it beats the yardstick, −1 if it loses to it
    aside: bool = False  # not our measurement, or not ranked
    starred: bool = False  # beats the best of the other rows


@dataclass(frozen=True)
class Header:
    text: str
    direction: int = 0
    beneath: str = ""  # a second line
    group: str = ""  # a title above it, which neighbours share
    full_text: str = ""  # where its neighbours cannot say what it is about


@dataclass(frozen=True)
class Grid:
    caption: str
    headers: list[Header]
    n_labels: int  # columns of text at the left
    blocks: list[list[list[Entry]]]  # rows, grouped by backbone
    footer: list[list[Entry]]

    @property
    def groups(self) -> list[tuple[str, int, int]]:
        """Each title above the headers, with its first and its last column, counted from 1."""
        titles = [header.group for header in self.headers]
        firsts = {title: titles.index(title) + 1 for title in titles if title}
        return [(title, first, first + titles.count(title) - 1) for title, first in firsts.items()]


@dataclass(frozen=True)
class _Column:
    setting: str
    subset: str
    metric: MetricInfo
    header: str


def grids_of(table: ResultTable) -> list[Grid]:
    """The table's own columns, split into grids that fit a page."""
    metrics = [table.metrics[name] for name in table.columns]
    grids = [grid for subset in table.subsets for grid in _on_subset(table, subset, metrics)]
    if table.has_unseen_beside:
        grids += _on_subset(table, "unseen", [metric for metric in metrics if not metric.is_probe])
    return grids


def _on_subset(table: ResultTable, subset: str, metrics: list[MetricInfo]) -> list[Grid]:
    name = subset_name(table, subset) if table.subsets != [subset] else ""
    if len(table.data_settings) > 1:
        return [grid for metric in metrics for grid in _by_setting(table, subset, metric, name)]
    groups = {"": metrics}
    if len(metrics) > _MOST_COLUMNS:
        groups[""] = [metric for metric in metrics if not metric.is_probe]
        groups["Probes"] = [metric for metric in metrics if metric.is_probe]
    return [
        _grid(table, name.capitalize() or caption, columns, bare=subset not in table.subsets)
        for caption, group in groups.items()
        for columns in _by_metric(table, subset, group)
    ]


def full_grids(table: ResultTable) -> list[Grid]:
    """Every metric but the probes on both subsets, for a table without data settings."""
    if table.data_settings != [""]:
        return []
    metrics = [metric for metric in table.metrics.values() if not metric.is_probe]
    return [
        _grid(table, _SUBSETS[subset], columns, bare=True)
        for subset in (
            table.subsets if table.dataset.is_log_alone else dict.fromkeys([table.judged_on, "all", "unseen"])
        )
        for columns in _by_metric(table, subset, metrics)
    ]


def grid_of_subsets(table: ResultTable, caption: str, columns: list[tuple[str, str, str]], name: str = "") -> Grid:
    """One metric, by default the ranking one, for each of these data settings, subsets and headers."""
    metric = table.metrics[name or table.ranked_by]
    return _grid(
        table, caption, [_Column(setting, subset, metric, text) for setting, subset, text in columns], bare=True
    )


def _by_metric(table: ResultTable, subset: str, metrics: Sequence[MetricInfo]) -> list[list[_Column]]:
    return in_pages([_Column(table.data_settings[0], subset, metric, metric.title) for metric in metrics])


def _by_setting(table: ResultTable, subset: str, metric: MetricInfo, name: str) -> list[Grid]:
    caption = f"{metric.title}, {name}" if name else metric.title
    columns = [_Column(setting, subset, metric, setting) for setting in table.data_settings]
    return [_grid(table, caption, page) for page in in_pages(columns)]


def in_pages(columns: list[Column], most: int = _MOST_COLUMNS) -> list[list[Column]]:
    return [columns[at : at + most] for at in range(0, len(columns), most)]


def _grid(table: ResultTable, caption: str, columns: list[_Column], *, bare: bool = False) -> Grid:
    """A bare one has our own figures and nothing else."""
    published, not_run = (False, {}) if bare else (bool(table.published), table.not_run)
    contrasted = not bare and len({each.setting for each in columns}) == 2
    headers = [Header(label) for label in _labels(table, table.cells[0])]
    n_labels = len(headers)
    for each in columns:
        headers.append(Header(each.header, each.metric.direction))
        if published:
            headers.append(Header("paper", full_text=f"{each.header} in the paper"))
    if contrasted:
        headers.append(Header("first − second"))
    headers += [Header(name) for name in not_run]

    rows: dict[tuple[str, str, str], dict[str, ResultCell]] = {}
    for cell in _in_order(table, columns[0]):
        rows.setdefault((cell.method, cell.backbone, cell.swept), {})[cell.data_setting] = cell
    blocks: dict[str, list[list[Entry]]] = {}
    for by_setting in rows.values():
        cells = [by_setting.get(each.setting) for each in columns]
        # If any of the row's cells is stale, that one names it.
        first = next(
            (cell for cell in cells if cell and cell.stale), next(filter(None, [*cells, *by_setting.values()]))
        )
        entries = _label_entries(table, first)
        for each, its_cell in zip(columns, cells, strict=True):
            entries.append(_entry(_ranking(table, each), its_cell))
            if published:
                entries.append(_published(table.published_value(first, each.metric.name)))
        if contrasted:
            entries.append(_contrast(table, cells, columns[0]))
        entries += [Entry("not run", aside=True) for _ in not_run]
        blocks.setdefault(_block(first) if _keeps_its_order(table) else "", []).append(entries)

    leaders = [] if bare or not table.is_plain else [cell for cell in table.cells if cell.method == table.improvement]
    footer = [_improvements(table, leader, columns) + [Entry("") for _ in not_run] for leader in leaders]
    return Grid(caption, headers, n_labels, list(blocks.values()), footer)


def _keeps_its_order(table: ResultTable) -> bool:
    """A paper's order is the point of its table, and of an ablation. A sweep goes by its values."""
    return bool(table.published or table.improvement or table.ablation)


def _in_order(table: ResultTable, first: _Column) -> list[ResultCell]:
    """Unless it keeps its order: the best first, and those that are not ranked last."""
    if _keeps_its_order(table):
        rows = list(dict.fromkeys((cell.method, cell.backbone) for cell in table.cells))
        sweeps = _sweeps(table)
        return sorted(table.cells, key=lambda cell: (rows.index((cell.method, cell.backbone)), sweeps[cell.swept]))
    ranked = column(table, first.setting, first.subset, table.ranked_by).cells
    return list(dict.fromkeys([*ranked, *table.cells]))


def _sweeps(table: ResultTable) -> dict[str, int]:
    """The place of each swept setting: by its parameter, and then by its value."""
    sweeps = list({cell.swept: cell.swept_values for cell in table.cells}.items())
    parameters = [list(values) for _, values in sweeps]
    sweeps.sort(key=lambda sweep: (parameters.index(list(sweep[1])), numbers_of(sweep[1])))
    return {setting: place for place, (setting, _) in enumerate(sweeps)}


def _label_entries(table: ResultTable, cell: ResultCell) -> list[Entry]:
    entries = {header: Entry(text) for header, text in _labels(table, cell).items()}
    entries["Method"] = replace(entries["Method"], title=cell.title)
    if "Setting" in entries:
        entries["Setting"] = replace(entries["Setting"], value=_sweeps(table)[cell.swept])
    return list(entries.values())


def _block(cell: ResultCell) -> str:
    """The references stand together, and the row that the papers lack stands apart."""
    return {"chance": "", "reference": "", "strong-baseline": cell.method}.get(cell.role, cell.backbone)


def _labels(table: ResultTable, cell: ResultCell) -> dict[str, str]:
    """The columns of text that start a row, by their headers."""
    marks = {"†": cell.needs_sample, "‡": cell.tuned_by, FEATURES: cell.had_features}
    marks |= {"(reconstructed)": cell.reconstructed, STALE: bool(cell.stale)}
    labels = {"Method": " ".join([method_name(cell), *(mark for mark, applies in marks.items() if applies)])}
    if len(table.backbones) > 1:
        labels["Backbone"] = cell.backbone_title or "–"
    if any(each.swept for each in table.cells):
        labels["Setting"] = cell.swept
    return labels


def _ranking(table: ResultTable, each: _Column) -> Ranking:
    return column(table, each.setting, each.subset, each.metric.name)


def _entry(ranking: Ranking, cell: ResultCell | None) -> Entry:
    if cell is None:
        return Entry("not run", aside=True)
    entry = entry_of(ranking, cell)
    return replace(entry, level=cell in ranking.top_group[1:], against_yardstick=ranking.against_yardstick.get(cell, 0))


def entry_of(ranking: Ranking, cell: ResultCell) -> Entry:
    """Its mean, sd and place, without the marks of any test."""
    if cell not in ranking.means:
        return Entry("–" if cell.status == "done" else cell.status, aside=True)
    values, mean = cell.values(ranking.subset, ranking.metric.name), ranking.means[cell]
    like = ranking.means[ranking.cells[0]] if ranking.direction else max(map(abs, ranking.means.values()))
    is_ranked = cell in ranking.cells
    has_place = is_ranked and ranking.direction and len(ranking.cells) > 1 and ranking.has_enough_rows
    return Entry(
        number(mean, like=like),
        sd=number(float(values.std(ddof=1)), like=like) if len(values) > 1 else "",
        value=mean,
        place=ranking.place(cell) if has_place else 0,
        aside=not is_ranked,
    )


def _published(value: float | None) -> Entry:
    return Entry("" if value is None else number(value), value=value, aside=True)


def _contrast(table: ResultTable, cells: list[ResultCell | None], like: _Column) -> Entry:
    first, second = cells
    if first and second:
        ranking = across_settings(table, first, like.subset, like.metric.name)
        if ranking.tested and {first, second} <= set(ranking.cells):
            difference = ranking.difference(first, second)
            return Entry(str(difference), value=difference.estimate)
    return Entry("–", aside=True)


def _improvements(table: ResultTable, leader: ResultCell, columns: list[_Column]) -> list[Entry]:
    labels = _labels(table, leader) | {"Method": f"Improvement {STALE}" if leader.stale else "Improvement"}
    entries = [Entry(text) for text in labels.values()]
    for each in columns:
        ranking = _ranking(table, each)
        entries.append(_improvement(leader, {cell: ranking.means[cell] for cell in ranking.cells}, each.metric))
        if table.published:
            theirs = {cell: table.published_value(cell, each.metric.name) for cell in table.cells}
            entries.append(replace(_improvement(leader, theirs, each.metric), aside=True))
    return entries


def _improvement(leader: ResultCell, scores: Mapping[ResultCell, float | None], metric: MetricInfo) -> Entry:
    """Over the best baseline."""
    direction, own = metric.direction, scores.get(leader)
    baselines = [score for cell, score in scores.items() if score and _is_baseline(cell, leader)]
    if own is None or not baselines or not direction:
        return Entry("")
    best = max(baselines, key=lambda score: direction * score)
    return Entry(relative_gain(own, best, direction))


def relative_gain(own: float, other: float, direction: int) -> str:
    return f"{direction * (own - other) / abs(other):+.1%}".replace("-", "−")


def _is_baseline(cell: ResultCell, leader: ResultCell) -> bool:
    """On the same backbone, and neither one of the leader's ablations nor a row that the papers lack."""
    is_own = cell.method == leader.method or cell.ablation_of == leader.method
    return cell.backbone == leader.backbone and not is_own and cell.role != "strong-baseline"

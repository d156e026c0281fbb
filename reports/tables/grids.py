"""A table laid out as rows of text with marks, ready for any format."""

from collections.abc import Sequence
from dataclasses import dataclass

from mnar.reports.naming import DIRECTION, METRIC_NAMES, SPARSITY_SUBSETS, has_several_backbones, number
from mnar.reports.schema import ResultCell, ResultTable
from mnar.reports.statistics.ranking import Ranking, across_settings, column

SIX_METRICS = ("ndcg@5", "precision@5", "recall@5", "auc", "mse", "mae")
_MOST_COLUMNS = 6


@dataclass(frozen=True)
class Entry:
    text: str
    sd: str = ""
    value: float | None = None  # to sort by
    place: int = 0  # 1 for the best, 2 for the second best
    level: bool = False  # cannot be told from the best
    aside: bool = False  # not our measurement


@dataclass(frozen=True)
class Header:
    text: str
    direction: int = 0


@dataclass(frozen=True)
class Grid:
    caption: str
    headers: list[Header]
    n_labels: int  # columns of text at the left
    blocks: list[list[list[Entry]]]  # rows, grouped by backbone
    footer: list[list[Entry]]


@dataclass(frozen=True)
class _Column:
    setting: str
    subset: str
    metric: str
    header: str


def grids_of(table: ResultTable) -> list[Grid]:
    """The study's own metrics, split into grids that fit a page."""
    settings, subsets = table.data_settings, table.subsets
    if len(settings) > 1:
        return [
            _grid(
                table,
                f"{METRIC_NAMES[metric]}{f', {SPARSITY_SUBSETS[subset]}' * (len(subsets) > 1)}",
                [_Column(setting, subset, metric, setting) for setting in settings[at : at + _MOST_COLUMNS]],
            )
            for subset in subsets
            for metric in table.metrics
            for at in range(0, len(settings), _MOST_COLUMNS)
        ]
    groups = {"": table.metrics}
    if len(table.metrics) > _MOST_COLUMNS:
        groups = {"": [each for each in table.metrics if each in SIX_METRICS]}
        groups["Probes"] = [each for each in table.metrics if each not in SIX_METRICS]
    return [
        _grid(table, caption if len(subsets) == 1 else SPARSITY_SUBSETS[subset], _by_metric(table, subset, metrics))
        for subset in subsets
        for caption, metrics in groups.items()
    ]


def full_grids(table: ResultTable) -> list[Grid]:
    """All six metrics on both subsets, for a table without data settings."""
    subsets = ("all", "unseen") if table.data_settings == [""] else ()
    return [_grid(table, f"Subset {each}", _by_metric(table, each, SIX_METRICS), bare=True) for each in subsets]


def _by_metric(table: ResultTable, subset: str, metrics: Sequence[str]) -> list[_Column]:
    return [_Column(table.data_settings[0], subset, metric, METRIC_NAMES[metric]) for metric in metrics]


def _grid(table: ResultTable, caption: str, columns: list[_Column], *, bare: bool = False) -> Grid:
    several, swept = has_several_backbones(table), any(cell.swept for cell in table.cells)
    labels = ["Method", *["Backbone"] * several, *["Setting"] * swept]
    published, not_run = (False, {}) if bare else (bool(table.published), table.not_run)
    contrasted = len({each.setting for each in columns}) == 2
    headers = [Header(label) for label in labels]
    for each in columns:
        headers += [Header(each.header, DIRECTION.get(each.metric, 0)), *[Header("paper")] * published]
    headers += [Header("first − second")] * contrasted + [Header(name) for name in not_run]

    rows: dict[tuple[str, str, str], dict[str, ResultCell]] = {}
    for cell in table.cells:
        rows.setdefault((cell.method, cell.backbone, cell.swept), {})[cell.data_setting] = cell
    blocks: dict[str, list[list[Entry]]] = {}
    for by_setting in rows.values():
        cell = next(iter(by_setting.values()))
        entries = [Entry(cell.method + " †" * cell.needs_sample + " (reconstructed)" * cell.reconstructed)]
        entries += [Entry(cell.backbone.upper().replace("NONE", "–"))] * several + [Entry(cell.swept)] * swept
        for each in columns:
            entries.append(_entry(_ranking(table, each), by_setting.get(each.setting)))
            entries += [_published(table.published_value(cell, each.metric))] * published
        if contrasted:
            entries.append(_contrast(table, [by_setting.get(each.setting) for each in columns], columns[0]))
        entries += [Entry("not run", aside=True)] * len(not_run)
        blocks.setdefault("reference" if cell.reference else cell.backbone, []).append(entries)

    footer = []
    for leader in (cell for cell in table.cells if cell.method == table.improvement and table.is_plain and not bare):
        entries = [Entry("Improvement"), *[Entry(leader.backbone.upper())] * several]
        for each in columns:
            theirs = {cell: table.published_value(cell, each.metric) for cell in table.cells}
            entries.append(_improvement(leader, dict(_ranking(table, each).means), each.metric, aside=False))
            entries += [_improvement(leader, theirs, each.metric, aside=True)] * published
        footer.append(entries + [Entry("")] * len(not_run))
    return Grid(caption, headers, len(labels), list(blocks.values()), footer)


def _ranking(table: ResultTable, each: _Column) -> Ranking:
    return column(table, each.setting, each.subset, each.metric)


def _entry(ranking: Ranking, cell: ResultCell | None) -> Entry:
    if cell is None or cell not in ranking.means:
        return Entry("not run" if cell is None else "–" if cell.status == "done" else cell.status, aside=True)
    values, mean = cell.values(ranking.subset, ranking.metric), ranking.means[cell]
    like = ranking.means[ranking.cells[0]] if ranking.direction else max(map(abs, ranking.means.values()))
    return Entry(
        number(mean, like=like),
        sd=number(float(values.std(ddof=1)), like=like) if len(values) > 1 else "",
        value=mean,
        place=ranking.place(cell) if ranking.direction and len(ranking.cells) > 1 else 0,
        level=ranking.is_level_with_best(cell),
    )


def _published(value: float | None) -> Entry:
    return Entry("" if value is None else number(value), value=value, aside=True)


def _contrast(table: ResultTable, cells: list[ResultCell | None], like: _Column) -> Entry:
    first, second = cells
    if first and second:
        ranking = across_settings(table, first, like.subset, like.metric)
        if ranking.tested and {first, second} <= set(ranking.cells):
            gap = ranking.gap(first, second)
            return Entry(str(gap), value=gap.estimate)
    return Entry("–", aside=True)


def _improvement(leader: ResultCell, scores: dict[ResultCell, float | None], metric: str, *, aside: bool) -> Entry:
    """Over the best baseline on the same backbone. The leader's own variants are no baselines."""
    direction, own = DIRECTION.get(metric, 0), scores.get(leader)
    baselines = [
        score
        for cell, score in scores.items()
        if score and cell.backbone == leader.backbone and not f"{cell.method}-".startswith(f"{leader.method}-")
    ]
    if own is None or not baselines or not direction:
        return Entry("")
    best = max(baselines, key=lambda score: direction * score)
    return Entry(f"{direction * (own - best) / best:+.1%}".replace("-", "−"), aside=aside)

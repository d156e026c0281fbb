"""Each row's gain over the baseline as the exposure's bias grows, and how much of it rests on true propensities."""

import math
import textwrap
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from mnar.reports.figures.style import PALETTE, Chart, legend_handle, panels, plain
from mnar.reports.findings.notes import no_verdict
from mnar.reports.grids.layout import NOTHING, Entry, Grid, Header, in_pages, name_entry
from mnar.reports.grids.leaderboard import grid_of_subsets
from mnar.reports.naming import capitalised, data_of, dataset_caveat, listed, short_name
from mnar.reports.numbers import percent, signed_percent
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import PropensityKind, setting_in_words
from mnar.reports.statistics.ranking import Ranking, column_of
from mnar.reports.statistics.verdicts import Verdict
from mnar.reports.topics.estimators import Accuracy, accuracies

if TYPE_CHECKING:
    from matplotlib.axes import Axes
_KINDS: dict[PropensityKind, str] = {
    "true": "true propensities",
    "noisy": "noisy ones",
    "from the log": "estimates from the log alone",
    "from random rows": "estimates from random rows",
}
_COLOURS = dict(zip(("true", "from the log", "from random rows", "noisy"), PALETTE, strict=False))
_STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"))


@dataclass(frozen=True)
class Gain:
    """As a share of the baseline's score, and above 0 where the row is the better."""

    estimate: float
    half_width: float | None  # of its 95% interval, if the column is tested
    verdict: Verdict | None


@dataclass(frozen=True, eq=False)
class Curve:
    cause: str  # the rest of its setting, in words
    cell: ResultCell  # at one of the strengths
    baseline: ResultCell
    gains: dict[float, Gain]  # by strength, the weakest first
    over_informed: dict[float, Gain]  # its gains over the row that has the true propensities

    @property
    def is_tested(self) -> bool:
        return all(gain.half_width is not None for gain in self.gains.values())

    @property
    def wins(self) -> list[float]:
        """The strengths at which it is better than the baseline."""
        return [strength for strength, gain in self.gains.items() if gain.verdict is Verdict.BETTER]


def settings_by_strength(table: ResultTable) -> dict[str, dict[float, str]]:
    """Its data settings, by their cause and then their strength. Empty unless the propensities are known."""
    found: dict[str, dict[float, str]] = defaultdict(dict)
    for cell in (cell for cell in table.cells if "strength" in cell.data_values):
        rest = dict(cell.data_values)
        strength, cause = rest.pop("strength"), rest.pop("rises_with")
        cause = "label and popularity" if cause == "both" else cause
        found[f"{cause} ({setting_in_words(rest)})" if rest else cause][strength] = cell.data_setting
    return {cause: dict(sorted(settings.items())) for cause, settings in found.items()}


def compared_by(table: ResultTable) -> list[str]:
    """The columns that have curves."""
    return [metric for metric in table.columns if not table.metrics[metric].is_probe and curves(table, metric)]


@lru_cache(maxsize=32)
def curves(table: ResultTable, metric: str) -> list[Curve]:
    found: dict[tuple[str, ...], Curve] = {}
    for cause, settings in settings_by_strength(table).items():
        for strength, setting in settings.items():
            ranking = column_of(table, setting, table.main_subset, metric)
            if not (baseline := ranking.baseline) or not ranking.means[baseline]:
                continue
            for cell in (cell for cell in table.cells if cell in ranking.cells):
                if cell is not baseline and cell.role not in ("chance", "reference"):
                    row = cause, cell.method, cell.backbone, cell.swept
                    curve = found.setdefault(row, Curve(cause, cell, baseline, {}, {}))
                    curve.gains[strength] = _gain(ranking, cell, baseline)
                    for other in (each for each in ranking.cells if each is not cell and _informs(each, cell)):
                        curve.over_informed[strength] = _gain(ranking, cell, other)
    return list(found.values())


def share_kept(curve: Curve, among: list[Curve]) -> float | None:
    """Of the gain with true propensities, summed over the strengths at which those pay. None if they never do."""
    for informed in (each for each in among if each.cause == curve.cause and _informs(each.cell, curve.cell)):
        if strengths := [each for each in informed.wins if each in curve.gains]:
            own, whole = (sum(each.gains[at].estimate for at in strengths) for each in (curve, informed))
            return own / whole
    return None


def _informs(row: ResultCell, other: ResultCell) -> bool:
    return (row.method, row.backbone, row.swept) == (other.informed_row, other.backbone, other.swept)


def _gain(ranking: Ranking, cell: ResultCell, over: ResultCell) -> Gain:
    size, comparison = abs(ranking.means[ranking.reference]), ranking.compare(cell, over)
    return Gain(
        estimate=ranking.gain(cell, over) / size,
        half_width=comparison.half_width / size if comparison else None,
        verdict=comparison.verdict if comparison else None,
    )


def sentences_on(table: ResultTable) -> list[str]:
    """Say where reweighting pays, and how good the estimators are. It is empty unless propensities are known."""
    sentences = [sentence for metric in compared_by(table) for sentence in _on_reweighting(table, metric)]
    for cause, settings in settings_by_strength(table).items():
        strength, setting = max(settings.items())
        if found := accuracies(table, setting):
            sentences += _on_estimators(found, f"Under a bias by {cause} of strength {strength:g}")
    return sentences


def key_to(table: ResultTable) -> list[str]:
    notes = []
    if any(curve.cell.propensities for metric in compared_by(table) for curve in curves(table, metric)):
        notes.append(
            "Gains are shares of the baseline's score, with 95% intervals. Noisy propensities are the true ones times "
            "a random factor. Those from the log use its counts, and those from random rows compare the labels' "
            "shares. The share kept is a row's gain divided by the gain with true propensities, over the strengths "
            "at which those are better. It is rough, and too low where that result was partly luck."
        )
    if found := [each for setting in table.data_settings for each in accuracies(table, setting)]:
        notes.append(
            f"Each predictor is trained on a log of its own, and then held fixed while {found[0].estimates.shape[2]} "
            "fresh logs are drawn in each split. Its column has each estimator's bias ± spread (the sd over those "
            "logs), as shares of the true MSE over all cells. The RMSE is over all the predictors. The last column is "
            "how often one log puts two of them in their true order. The imputed loss is user and item offsets, "
            f"learned from one more log with the row's own propensities. "
            f"{capitalised(dataset_caveat(table).strip(' ()'))}."
        )
    return notes


def strengths_in_words(strengths: list[float]) -> str:
    return listed([f"{each:g}" for each in strengths]) if strengths else "none"


def _on_reweighting(table: ResultTable, metric: str) -> list[str]:
    """Return no sentence without verdicts, or without a row that has the true propensities."""
    found = curves(table, metric)
    if no_verdict(table) or not (informed := [curve for curve in found if _is_informed(curve)]):
        return []
    subject = f"In {table.metrics[metric].title}, weighting by true propensities"
    baseline = short_name(table, informed[0].baseline, marked=False)
    by_cause = ([curve for curve in informed if curve.cause == cause] for cause in settings_by_strength(table))
    if not (wins := [where for of_cause in by_cause if (where := _where_it_pays(of_cause))]):
        return [f"{subject} is not shown to be better than {baseline}."]
    kept: dict[PropensityKind, list[float]] = defaultdict(list)
    for curve in found:
        if not _is_informed(curve) and (share := share_kept(curve, found)) is not None:
            kept[curve.cell.propensities].append(share)
    sentences = [f"{subject} is better than {baseline} {listed(wins)}."]
    if shares := [f"{_KINDS[kind]} keep {_span(kept[kind])}" for kind in _KINDS if kept[kind]]:
        sentences.append(f"Of that gain, {listed(shares)}.")
    return sentences


def _is_informed(curve: Curve) -> bool:
    return curve.cell.propensities == "true" and curve.is_tested


def _where_it_pays(informed: list[Curve]) -> str:
    tried = sorted({strength for each in informed for strength in each.gains})
    if not (wins := sorted({strength for each in informed for strength in each.wins})):
        return ""
    strengths = (
        f"from strength {wins[0]:g}" if wins == tried[-len(wins) :] else f"at strength {strengths_in_words(wins)}"
    )
    return f"{strengths} of a bias by {informed[0].cause}"


def _on_estimators(found: list[Accuracy], where: str) -> list[str]:
    """Give the RMSE of the best estimator with each kind of propensity."""
    names: dict[PropensityKind, str] = {"": "no weights", **_KINDS}
    errors = {name: [each.rmse for each in found if each.of.propensities == kind] for kind, name in names.items()}
    parts = [f"{percent(min(of_kind))} with {name}" for name, of_kind in errors.items() if of_kind]
    sentences = [f"{where}, the best estimate of a loss is off by {listed(parts[:2])}."]
    return [*sentences, f"It is off by {listed(parts[2:])}."] if parts[2:] else sentences


def _span(shares: list[float]) -> str:
    low, high = (percent(each, decimals=0) for each in (min(shares), max(shares)))
    return low if low == high else f"{low} to {high}"


def grids_for(table: ResultTable) -> list[Grid]:
    """The conclusions, and then the scores that they rest on."""
    by_cause = settings_by_strength(table)
    grids = [grid for metric in compared_by(table) for cause in by_cause if (grid := _of_gains(table, metric, cause))]
    for cause, settings in by_cause.items():
        for strength, setting in settings.items():
            caption = (
                f"Bias ± spread of each predictor's loss, at strength {strength:g} by {cause}{dataset_caveat(table)}"
            )
            grids += _of_estimators(table, caption, accuracies(table, setting))
    for metric in table.columns:
        for cause, settings in by_cause.items():
            caption = f"{table.metrics[metric].title}, as exposure rises with {cause}{dataset_caveat(table)}"
            columns = [(setting, table.main_subset, f"strength {at:g}") for at, setting in settings.items()]
            grids += [grid_of_subsets(table, caption, page, metric) for page in in_pages(columns)]
    return grids


def _of_gains(table: ResultTable, metric: str, cause: str) -> Grid | None:
    found = curves(table, metric)
    if not (weighted := [curve for curve in found if curve.cell.propensities and curve.cause == cause]):
        return None
    strongest = max(strength for curve in weighted for strength in curve.gains)
    blocks: dict[str, list[list[Entry]]] = defaultdict(list)  # by loss
    for curve in sorted(weighted, key=lambda each: get_args(PropensityKind).index(each.cell.propensities)):
        blocks[curve.cell.informed_row].append(
            [
                replace(name_entry(short_name(table, curve.cell, marked=False), [curve.cell]), title=""),
                Entry(curve.cell.propensities),
                Entry(strengths_in_words(curve.wins)) if curve.is_tested else Entry("no verdict", aside=True),
                _gain_entry(curve.gains.get(strongest)),
                _gain_entry(curve.over_informed.get(strongest)),
                _share(share_kept(curve, found), decimals=0),
            ]
        )
    against, at_strongest = short_name(table, weighted[0].baseline, marked=False), f"at strength {strongest:g}"
    headers = [
        Header("Method"),
        Header("Propensities"),
        Header(f"Better than {against}", beneath="at strength"),
        Header(f"Gain over {against}", beneath=at_strongest),
        Header("Gain over true", beneath=f"propensities, at {strongest:g}"),
        Header("Share kept"),
    ]
    caption = f"{table.metrics[metric].title} against {against}, as exposure rises with {cause}{dataset_caveat(table)}"
    return Grid(caption, headers, 2, list(blocks.values()), [])


def _gain_entry(gain: Gain | None) -> Entry:
    if gain is None:
        return NOTHING
    interval = ""
    if gain.half_width is not None:
        low, high = (signed_percent(gain.estimate + side * gain.half_width, 1) for side in (-1, 1))
        interval = f"[{low}, {high}]"
    return Entry(signed_percent(gain.estimate, 1), interval=interval, value=gain.estimate, verdict=gain.verdict)


def _of_estimators(table: ResultTable, caption: str, found: list[Accuracy]) -> list[Grid]:
    grids = []
    for page in in_pages(list(enumerate(found[0].predictors)), 4) if found else []:
        blocks: dict[str, list[list[Entry]]] = defaultdict(list)
        for each in found:
            errors = [
                Entry(signed_percent(each.bias[at]), sd=percent(each.spread[at]), value=each.bias[at]) for at, _ in page
            ]
            labels = Entry(each.of.estimator), Entry(each.of.propensities or "–")
            blocks[each.of.propensities].append([*labels, *errors, _share(each.rmse), _share(each.picks, decimals=0)])
        headers = [
            *map(Header, ("Estimator", "Propensities")),
            *(Header(short_name(table, cell)) for _, cell in page),
            Header("RMSE", -1),
            Header("Picks", 1, beneath="the better"),
        ]
        grids.append(Grid(caption, headers, 2, list(blocks.values()), []))
    return grids


def _share(share: float | None, decimals: int | None = None) -> Entry:
    return NOTHING if share is None else Entry(percent(share, decimals=decimals), value=share)


def gains_by_strength(table: ResultTable) -> Chart | None:
    """A colour for each kind of propensity, and a style for each loss."""
    from matplotlib.ticker import PercentFormatter

    metrics, causes = compared_by(table), settings_by_strength(table)
    if not metrics or all(len(settings) < 2 for settings in causes.values()):
        return None
    everything = [curve for metric in metrics for curve in curves(table, metric)]
    cells = {short_name(table, curve.cell): curve.cell for curve in everything}
    looks: dict[str, dict[str, Any]] = {}
    for kind in dict.fromkeys([*_COLOURS, ""]):
        alike = sorted(
            (name for name in cells if cells[name].propensities == kind), key=lambda name: _turn(cells, name)
        )
        for at, name in enumerate(alike):
            line, marker = _STYLES[at % len(_STYLES)]
            looks[name] = {"color": _COLOURS.get(kind, "#6b6b6b"), "linestyle": line, "marker": marker}

    shifts = dict(zip(looks, np.linspace(-0.06, 0.06, len(looks) + 2)[1:-1], strict=True))  # keeps intervals apart
    height = 0.6 + 1.3 * len(metrics) + 0.14 * math.ceil(len(looks) / 2)
    figure, grid = panels(len(metrics), len(causes), height, sharex=True)
    for row, metric in zip(grid, metrics, strict=True):
        for axes, cause in zip(row, causes, strict=True):
            axes.axhline(0, color="black", linewidth=0.6)
            for curve in (curve for curve in curves(table, metric) if curve.cause == cause):
                name = short_name(table, curve.cell)
                _draw(axes, curve, looks[name], shifts[name] * np.ptp(list(causes[cause])))
            axes.set_xticks(list(causes[cause]), [f"{each:g}" for each in causes[cause]])
            axes.locator_params(axis="y", nbins=5)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        row[0].set_ylabel(f"Gain in {plain(table.metrics[metric].title)}")
    for axes, cause in zip(grid[-1], causes, strict=True):
        axes.set_xlabel(textwrap.fill(f"Strength of the bias by {cause}", 56 // len(causes)))
    figure.suptitle(textwrap.fill(data_of(table), 56).replace("$", r"\$"), fontsize=7)
    labels = [plain(f"{name} ({kind})" if (kind := cells[name].propensities) else name) for name in looks]
    figure.legend([legend_handle(**look) for look in looks.values()], labels, loc="outside lower center", ncols=2)
    caption = f"The gain over {short_name(table, everything[0].baseline)} as the bias grows. Up is better."
    return Chart("strength", f"{caption} Upright lines are 95% intervals." if table.splits > 1 else caption, figure)


def _turn(cells: dict[str, ResultCell], name: str) -> tuple[int, str]:
    """The loss that has the most rows comes first in each colour, and so keeps its style."""
    loss = cells[name].informed_row
    return -sum(cell.informed_row == loss for cell in cells.values()), loss


def _draw(axes: "Axes", curve: Curve, look: dict[str, Any], shift: float) -> None:
    x, gains = np.array(list(curve.gains)) + shift, curve.gains.values()
    y, reach = np.array([[each.estimate, each.half_width or 0] for each in gains]).T
    axes.vlines(x, y - reach, y + reach, color=look["color"], alpha=0.6, linewidth=0.6)
    axes.plot(x, y, markeredgewidth=0, **look)

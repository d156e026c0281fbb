"""Where the true propensities are known, this topic says when reweighting pays.

It shows each row's gain over the baseline as the log's bias grows, and how much of that gain depends on having the
true propensities. Such a table may compare estimators of a loss too, which `estimators.py` reports on.
"""

import math
import textwrap
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from mnar.reports.figures.style import PALETTE, Chart, label_text, legend_handle, panels
from mnar.reports.findings.notes import why_no_verdict
from mnar.reports.grids.layout import NOTHING, Entry, Grid, Header, in_pages, name_entry, percent_entry
from mnar.reports.grids.leaderboard import grid_of_subsets
from mnar.reports.naming import PROPENSITY_KINDS, data_of, dataset_caveat, listed, short_name
from mnar.reports.numbers import percent, signed_percent
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import PropensityKind
from mnar.reports.statistics.by_strength import (
    Curve,
    Gain,
    curves_of,
    metrics_with_curves,
    settings_by_strength,
    share_kept,
)
from mnar.reports.topics import estimators

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = dict(zip(("true", "from the log", "from random rows", "noisy"), PALETTE, strict=False))
_STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"))  # line styles and markers


# Sentences


def sentences_on(table: ResultTable) -> list[str]:
    """Say under which simulated biases propensity weighting helps, and how accurate the loss estimators are.

    It is empty unless the true propensities are known.
    """
    sentences = [sentence for metric in metrics_with_curves(table) for sentence in _on_reweighting(table, metric)]
    for cause, settings in settings_by_strength(table).items():
        strength, setting = max(settings.items())
        sentences += estimators.sentences_on(table, setting, f"Under a bias by {cause} of strength {strength:g}")
    return sentences


def key_to(table: ResultTable) -> list[str]:
    """Return the legends of a simulation study's tables: those on propensity weighting and on loss estimators."""
    notes = []
    if any(curve.cell.propensities for metric in metrics_with_curves(table) for curve in curves_of(table, metric)):
        notes.append(
            "Gains are shares of the baseline's score, with 95% intervals. Noisy propensities are the true ones times "
            "a random factor. Those from the log use its counts, and those from random rows compare the labels' "
            "shares. The share kept is a row's gain divided by the gain with true propensities, over the strengths "
            "at which those are better. It is rough, and too low where that result was partly luck."
        )
    return [*notes, *estimators.key_to(table)]


def _on_reweighting(table: ResultTable, metric: str) -> list[str]:
    """Say at which biases true propensities beat the baseline, and how much of that gain inexact propensities keep.

    There is no sentence without verdicts, or without a row that has the true propensities.
    """
    curves = curves_of(table, metric)
    informed = [curve for curve in curves if _is_informed_and_tested(curve)]
    if why_no_verdict(table) or not informed:
        return []
    subject = f"In {table.metrics[metric].title}, weighting by true propensities"
    baseline = short_name(table, informed[0].baseline, marked=False)
    wins = []
    for cause in settings_by_strength(table):
        if where := _where_it_pays([curve for curve in informed if curve.cause == cause]):
            wins.append(where)
    if not wins:
        return [f"{subject} is not shown to be better than {baseline}."]
    kept: dict[PropensityKind, list[float]] = defaultdict(list)
    for curve in curves:
        share = share_kept(curve, curves) if not _is_informed_and_tested(curve) else None
        if share is not None:
            kept[curve.cell.propensities].append(share)
    sentences = [f"{subject} is better than {baseline} {listed(wins)}."]
    if shares := [
        f"{name} keep {_range_in_words(kept[kind])}" for kind, name in PROPENSITY_KINDS.items() if kept[kind]
    ]:
        sentences.append(f"Of that gain, {listed(shares)}.")
    return sentences


def _is_informed_and_tested(curve: Curve) -> bool:
    """Whether the curve's method uses the true propensities, and has an interval at every strength of the bias."""
    return curve.cell.propensities == "true" and curve.is_tested


def _where_it_pays(informed: list[Curve]) -> str:
    """Name the bias strengths at which true propensities beat the baseline: "from strength 1 of a bias by label".

    The curves share one cause of bias, and a win by any of them counts. It is empty if none wins.
    """
    tried = sorted({strength for curve in informed for strength in curve.gains})
    wins = sorted({strength for curve in informed for strength in curve.wins})
    if not wins:
        return ""
    if wins == tried[-len(wins) :]:
        return f"from strength {wins[0]:g} of a bias by {informed[0].cause}"
    return f"at strength {_strengths_in_words(wins)} of a bias by {informed[0].cause}"


def _strengths_in_words(strengths: list[float]) -> str:
    """Join the strengths of a simulated bias into a phrase, such as "1 and 2", or "none"."""
    return listed([f"{strength:g}" for strength in strengths]) if strengths else "none"


def _range_in_words(shares: list[float]) -> str:
    """Write the range of some fractions in percent, as in "20% to 45%"."""
    low, high = percent(min(shares), decimals=0), percent(max(shares), decimals=0)
    return low if low == high else f"{low} to {high}"


# Tables


def grids_for(table: ResultTable) -> list[Grid]:
    """Lay out a study of simulated bias: the gains from propensity weighting, the estimators' errors, and scores.

    It is empty if the table's data settings have no strength of bias.
    """
    by_cause = settings_by_strength(table)
    grids = []
    for metric in metrics_with_curves(table):
        for cause in by_cause:
            if grid := _grid_of_gains(table, metric, cause):
                grids.append(grid)
    for cause, settings in by_cause.items():
        for strength, setting in settings.items():
            grids += estimators.grids_for(table, setting, f"at strength {strength:g} by {cause}")
    for metric in table.columns:
        for cause, settings in by_cause.items():
            caption = f"{table.metrics[metric].title}, as exposure rises with {cause}{dataset_caveat(table)}"
            columns = [(setting, table.main_subset, f"strength {strength:g}") for strength, setting in settings.items()]
            grids += [grid_of_subsets(table, caption, page, metric) for page in in_pages(columns)]
    return grids


def _grid_of_gains(table: ResultTable, metric: str, cause: str) -> Grid | None:
    """Lay out the propensity-weighted methods' gains over the baseline under one cause of bias, or None if none."""
    curves = curves_of(table, metric)
    weighted = [curve for curve in curves if curve.cell.propensities and curve.cause == cause]
    if not weighted:
        return None
    strongest = max(strength for curve in weighted for strength in curve.gains)
    blocks: dict[str, list[list[Entry]]] = defaultdict(list)  # by loss
    for curve in sorted(weighted, key=lambda curve: get_args(PropensityKind).index(curve.cell.propensities)):
        blocks[curve.cell.informed_row].append(
            [
                replace(name_entry(short_name(table, curve.cell, marked=False), [curve.cell]), title=""),
                Entry(curve.cell.propensities),
                Entry(_strengths_in_words(curve.wins)) if curve.is_tested else Entry("no verdict", aside=True),
                _gain_entry(curve.gains.get(strongest)),
                _gain_entry(curve.over_informed.get(strongest)),
                percent_entry(share_kept(curve, curves), decimals=0),
            ]
        )
    baseline = short_name(table, weighted[0].baseline, marked=False)
    headers = [
        Header("Method"),
        Header("Propensities"),
        Header(f"Better than {baseline}", beneath="at strength"),
        Header(f"Gain over {baseline}", beneath=f"at strength {strongest:g}"),
        Header("Gain over true", beneath=f"propensities, at {strongest:g}"),
        Header("Share kept"),
    ]
    caption = f"{table.metrics[metric].title} against {baseline}, as exposure rises with {cause}{dataset_caveat(table)}"
    return Grid(caption, headers, 2, list(blocks.values()), [])


def _gain_entry(gain: Gain | None) -> Entry:
    """Build the table cell with a relative gain in percent, its interval and its verdict, or a dash for None."""
    if gain is None:
        return NOTHING
    interval = ""
    if gain.half_width is not None:
        low = signed_percent(gain.estimate - gain.half_width, 1)
        high = signed_percent(gain.estimate + gain.half_width, 1)
        interval = f"[{low}, {high}]"
    return Entry(signed_percent(gain.estimate, 1), interval=interval, value=gain.estimate, verdict=gain.verdict)


# Figure


def gains_by_strength(table: ResultTable) -> Chart | None:
    """Plot each method's gain over the baseline against the simulated bias's strength, by metric and cause of bias.

    It is None if there is only one strength.
    """
    metrics = metrics_with_curves(table)
    causes = settings_by_strength(table)
    if not metrics or all(len(settings) < 2 for settings in causes.values()):
        return None
    all_curves = [curve for metric in metrics for curve in curves_of(table, metric)]
    cells = {short_name(table, curve.cell): curve.cell for curve in all_curves}
    styles = _line_styles(cells)

    height = 0.6 + 1.3 * len(metrics) + 0.14 * math.ceil(len(styles) / 2)
    figure, grid = panels(len(metrics), len(causes), height, sharex=True)
    for row, metric in zip(grid, metrics, strict=True):
        for axes, cause in zip(row, causes, strict=True):
            curves = [curve for curve in curves_of(table, metric) if curve.cause == cause]
            _draw_panel(axes, table, curves, list(causes[cause]), styles)
        row[0].set_ylabel(f"Gain in {label_text(table.metrics[metric].title)}")
    for axes, cause in zip(grid[-1], causes, strict=True):
        axes.set_xlabel(textwrap.fill(f"Strength of the bias by {cause}", 56 // len(causes)))
    figure.suptitle(textwrap.fill(data_of(table), 56).replace("$", r"\$"), fontsize=7)

    labels = []
    for name in styles:
        kind = cells[name].propensities
        labels.append(label_text(f"{name} ({kind})" if kind else name))
    figure.legend([legend_handle(**style) for style in styles.values()], labels, loc="outside lower center", ncols=2)
    caption = f"The gain over {short_name(table, all_curves[0].baseline)} as the bias grows. Up is better."
    return Chart("strength", f"{caption} Upright lines are 95% intervals." if table.splits > 1 else caption, figure)


def _line_styles(cells: dict[str, ResultCell]) -> dict[str, dict[str, Any]]:
    """Map each method's name to its plot style: a colour for its kind of propensity, and a line style for its loss."""

    def commonest_loss_first(name: str) -> tuple[int, str]:
        """Order the methods of a colour, so that the commonest loss has the same line style in every colour."""
        loss = cells[name].informed_row
        return -sum(cell.informed_row == loss for cell in cells.values()), loss

    styles: dict[str, dict[str, Any]] = {}
    for kind in [*_COLOURS, ""]:
        names = [name for name, cell in cells.items() if cell.propensities == kind]
        for place, name in enumerate(sorted(names, key=commonest_loss_first)):
            line, marker = _STYLES[place % len(_STYLES)]
            styles[name] = {"color": _COLOURS.get(kind, "#6b6b6b"), "linestyle": line, "marker": marker}
    return styles


def _draw_panel(
    axes: "Axes", table: ResultTable, curves: list[Curve], strengths: list[float], styles: dict[str, dict[str, Any]]
) -> None:
    """Plot the methods' gains against the strength of the bias on `axes`, for one metric and one cause of bias.

    Each curve is shifted sideways a little, to keep the intervals apart.
    """
    from matplotlib.ticker import PercentFormatter

    shifts = dict(zip(styles, np.linspace(-0.06, 0.06, len(styles) + 2)[1:-1], strict=True))
    axes.axhline(0, color="black", linewidth=0.6)
    for curve in curves:
        name = short_name(table, curve.cell)
        x = np.array(list(curve.gains)) + shifts[name] * np.ptp(strengths)
        y, half_width = np.array([[gain.estimate, gain.half_width or 0] for gain in curve.gains.values()]).T
        axes.vlines(x, y - half_width, y + half_width, color=styles[name]["color"], alpha=0.6, linewidth=0.6)
        axes.plot(x, y, markeredgewidth=0, **styles[name])
    axes.set_xticks(strengths, [f"{strength:g}" for strength in strengths])
    axes.locator_params(axis="y", nbins=5)
    axes.yaxis.set_major_formatter(PercentFormatter(1))

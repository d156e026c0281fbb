"""Computes each method's gain over the baseline at each strength of a simulated bias. `curves_of` is the entry point.

It also finds how much of a gain is kept when the propensities are estimated, instead of being the true ones.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import setting_in_words
from mnar.reports.statistics.ranking import Ranking, column_of
from mnar.reports.statistics.verdicts import Verdict


@dataclass(frozen=True)
class Gain:
    """How much better one method scores than another, as a fraction of the baseline's score, with its interval."""

    estimate: float
    half_width: float | None  # of its 95% interval, if the column is tested
    verdict: Verdict | None


@dataclass(frozen=True, eq=False)
class Curve:
    """One method's gains over the baseline as one kind of simulated exposure bias grows stronger."""

    cause: str  # what exposure rises with, and the rest of the data setting, in words
    cell: ResultCell  # the row's cell at one of the strengths
    baseline: ResultCell
    gains: dict[float, Gain]  # over the baseline, by strength, the weakest first
    over_informed: dict[float, Gain]  # over the row that has the same loss and the true propensities, by strength

    @property
    def is_tested(self) -> bool:
        """Whether the gain over the baseline has a confidence interval at every strength of the bias."""
        return all(gain.half_width is not None for gain in self.gains.values())

    @property
    def wins(self) -> list[float]:
        """The strengths of the simulated bias at which the method is significantly better than the baseline."""
        return [strength for strength, gain in self.gains.items() if gain.verdict is Verdict.BETTER]


def settings_by_strength(table: ResultTable) -> dict[str, dict[float, str]]:
    """Index a table's simulated data conditions by the cause of exposure bias, and then by the bias's strength.

    It is empty if the table's data settings have no strength.
    """
    by_cause: dict[str, dict[float, str]] = defaultdict(dict)
    for cell in table.cells:
        if "strength" not in cell.data_values:
            continue
        rest = dict(cell.data_values)
        strength = rest.pop("strength")
        cause = rest.pop("rises_with")
        if cause == "both":
            cause = "label and popularity"
        if rest:
            cause = f"{cause} ({setting_in_words(rest)})"
        by_cause[cause][strength] = cell.data_setting
    return {cause: dict(sorted(settings.items())) for cause, settings in by_cause.items()}


def metrics_with_curves(table: ResultTable) -> list[str]:
    """Return the shown metrics in which gains over the baseline can be traced across the strengths of a bias."""
    return [metric for metric in table.columns if not table.metrics[metric].is_probe and curves_of(table, metric)]


@lru_cache(maxsize=32)
def curves_of(table: ResultTable, metric: str) -> list[Curve]:
    """Trace each method's gain over the baseline across the strengths of each cause of simulated bias.

    Only ranked methods get a curve, and random, constant and simple reference models get none.
    """
    curves: dict[tuple[str, ...], Curve] = {}
    for cause, settings in settings_by_strength(table).items():
        for strength, setting in settings.items():
            ranking = column_of(table, setting, table.main_subset, metric)
            baseline = ranking.baseline
            if not baseline or not ranking.means[baseline]:
                continue
            for cell in table.cells:
                if cell not in ranking.cells or cell is baseline or cell.role in ("chance", "reference"):
                    continue
                row = cause, cell.method, cell.backbone, cell.swept
                curve = curves.setdefault(row, Curve(cause, cell, baseline, {}, {}))
                curve.gains[strength] = _gain(ranking, cell, baseline)
                for other in ranking.cells:
                    if other is not cell and _is_informed_row_of(other, cell):
                        curve.over_informed[strength] = _gain(ranking, cell, other)
    return list(curves.values())


def share_kept(curve: Curve, curves: list[Curve]) -> float | None:
    """Return the fraction that a method keeps of the gain which the same loss achieves with true propensities.

    Both gains are summed over the strengths at which true propensities pay. It is None if they never do.
    """
    for informed in curves:
        if informed.cause != curve.cause or not _is_informed_row_of(informed.cell, curve.cell):
            continue
        if strengths := [strength for strength in informed.wins if strength in curve.gains]:
            gain = sum(curve.gains[strength].estimate for strength in strengths)
            informed_gain = sum(informed.gains[strength].estimate for strength in strengths)
            return gain / informed_gain
    return None


def _is_informed_row_of(row: ResultCell, other: ResultCell) -> bool:
    """Whether `row` is the counterpart of method `other` that has the same loss and backbone but true propensities."""
    return (row.method, row.backbone, row.swept) == (other.informed_row, other.backbone, other.swept)


def _gain(ranking: Ranking, cell: ResultCell, over: ResultCell) -> Gain:
    """Return one method's gain over another, with its interval, as fractions of the baseline's score."""
    baseline_score = abs(ranking.means[ranking.reference])
    comparison = ranking.compare(cell, over)
    return Gain(
        estimate=ranking.gain(cell, over) / baseline_score,
        half_width=comparison.half_width / baseline_score if comparison else None,
        verdict=comparison.verdict if comparison else None,
    )

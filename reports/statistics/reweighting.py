"""Each row's gain over the baseline as the exposure's bias grows, and how much of it rests on true propensities."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import setting_in_words
from mnar.reports.statistics.ranking import Ranking, column
from mnar.reports.statistics.verdicts import Verdict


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
            ranking = column(table, setting, table.main_subset, metric)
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

"""Each row's gain over the yardstick as the exposure's bias grows, and how much of it rests on true propensities."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import setting_in_words
from mnar.reports.statistics.ranking import Ranking, column


@dataclass(frozen=True)
class Gain:
    """As a share of the yardstick's score, and above 0 where the row is the better."""

    estimate: float
    half_width: float | None  # of its 95% interval, if the column is tested
    verdict: int  # only against the yardstick


@dataclass(frozen=True, eq=False)
class Curve:
    cause: str  # the rest of its setting, in words
    cell: ResultCell  # at one of the strengths
    yardstick: ResultCell
    gains: dict[float, Gain]  # by strength, the weakest first
    losses: dict[float, Gain]  # the gains over it of the row that has the true propensities

    @property
    def is_tested(self) -> bool:
        return all(gain.half_width is not None for gain in self.gains.values())

    @property
    def wins(self) -> list[float]:
        return [strength for strength, gain in self.gains.items() if gain.verdict > 0]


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
            if not (yardstick := ranking.yardstick) or not ranking.means[yardstick]:
                continue
            for cell in (cell for cell in table.cells if cell in ranking.cells):
                if cell is not yardstick and cell.role not in ("chance", "reference"):
                    row = cause, cell.method, cell.backbone, cell.swept
                    curve = found.setdefault(row, Curve(cause, cell, yardstick, {}, {}))
                    curve.gains[strength] = _gain(ranking, cell, yardstick)
                    for other in (each for each in ranking.cells if each is not cell and _informs(each, cell)):
                        curve.losses[strength] = _gain(ranking, other, cell)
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
    assert ranking.yardstick
    size = abs(ranking.means[ranking.yardstick])
    return Gain(
        estimate=ranking.direction * (ranking.means[cell] - ranking.means[over]) / size,
        half_width=ranking.difference(cell, over).half_width / size if ranking.tested else None,
        verdict=ranking.against_yardstick.get(cell, 0) if over is ranking.yardstick else 0,
    )

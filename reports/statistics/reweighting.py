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
    verdict: int


@dataclass(frozen=True, eq=False)
class Curve:
    cause: str  # the rest of its setting, in words
    cell: ResultCell  # at one of the strengths
    yardstick: ResultCell
    gains: dict[float, Gain]  # by strength, the weakest first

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
                    curve = found.setdefault(row, Curve(cause, cell, yardstick, {}))
                    curve.gains[strength] = _gain(ranking, cell, yardstick)
    return list(found.values())


def share_kept(curve: Curve, among: list[Curve]) -> float | None:
    """Of the gain with true propensities, summed over the strengths at which those pay. None if they never do."""
    wanted = curve.cause, curve.cell.informed_row, curve.cell.backbone, curve.cell.swept
    for informed in among:
        if (informed.cause, informed.cell.method, informed.cell.backbone, informed.cell.swept) == wanted and (
            strengths := [each for each in informed.wins if each in curve.gains]
        ):
            own, whole = (sum(each.gains[at].estimate for at in strengths) for each in (curve, informed))
            return own / whole
    return None


def _gain(ranking: Ranking, cell: ResultCell, yardstick: ResultCell) -> Gain:
    size = abs(ranking.means[yardstick])
    return Gain(
        estimate=ranking.direction * (ranking.means[cell] - ranking.means[yardstick]) / size,
        half_width=ranking.difference(cell, yardstick).half_width / size if ranking.tested else None,
        verdict=ranking.against_yardstick.get(cell, 0),
    )

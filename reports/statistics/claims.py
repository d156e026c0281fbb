"""Whether the papers' claims hold, judged by the verdicts that the tables show."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import NO_BACKBONE, Claim, numbers_of
from mnar.reports.statistics.ranking import Ranking, across_settings, column
from mnar.reports.statistics.verdicts import Comparison, Verdict


@dataclass(frozen=True)
class ClaimedPair:
    """Two rows of which a claim says that the first is better."""

    ranking: Ranking
    first: ResultCell
    second: ResultCell
    comparison: Comparison
    needed: bool  # otherwise it can contradict the claim, but need not support it


@dataclass(frozen=True)
class Judgement:
    outcome: str  # holds, contradicted, in doubt, cannot tell, not comparable, no verdict or not run
    pairs: list[ClaimedPair]
    lacking: int  # pairs that were not run, or have a stale side

    @property
    def weakest(self) -> ClaimedPair:
        """The pair that is least favourable to the claim."""
        deciding = [pair for pair in self.pairs if pair.needed or pair.comparison.verdict is Verdict.WORSE]
        return min(
            deciding,
            key=lambda pair: (pair.comparison.verdict.level, pair.comparison.gain / pair.comparison.half_width),
        )


def judge(claim: Claim, table: ResultTable, subset: str = "") -> Judgement:
    """Judge a claim by its weakest pair. `subset` asks what other test rows than the claim's would say.

    "Likely better" in every pair is enough, since needing all of them calls for no correction (Berger, 1982).
    A single pair can contradict a claim, so that takes the corrected verdict "worse".
    """
    if table.splits == 1:
        return Judgement("no verdict", [], 0)
    asked = replace(claim, subset=subset or (table.judged_on if claim.subset == "all" else claim.subset))
    wanted = list(_trend(asked, table) if claim.trend else _pairs(asked, table))
    found = Judgement("not run", [pair for pair in wanted if pair], wanted.count(None))
    if not found.pairs:
        return found
    if not stands_in(claim, table) and (claim.paper not in table.comparable_with or claim.subset != "all"):
        return replace(found, outcome="not comparable")
    weakest = found.weakest.comparison.verdict
    if weakest.level > 0 and not found.lacking:
        return replace(found, outcome="holds")
    outcomes = {Verdict.WORSE: "contradicted", Verdict.LIKELY_WORSE: "in doubt"}
    return replace(found, outcome=outcomes.get(weakest, "cannot tell"))


def stands_in(claim: Claim, table: ResultTable) -> bool:
    """Whether the table's dataset judges the claim, although the paper used another."""
    return table.as_in_papers and table.dataset.name in claim.stand_ins


def _pairs(claim: Claim, table: ResultTable) -> Iterator[ClaimedPair | None]:
    """Yield the claim's pairs, with None for each that the table cannot compare."""
    pairs = claim.pairs or list(itertools.product(claim.better, claim.worse))
    backbones = dict.fromkeys(cell.backbone for cell in table.cells if cell.role != "strong-baseline")
    backbones.pop(NO_BACKBONE, None)
    for setting, metric, backbone in itertools.product(table.data_settings, claim.metrics, backbones):
        ranking = column(table, setting, claim.subset, metric)
        cells = {cell.method: cell for cell in ranking.cells if cell.backbone == backbone and not cell.users_own}
        for better, worse in pairs:
            yield _pair(ranking, cells[better], cells[worse]) if {better, worse} <= set(cells) else None


def _trend(claim: Claim, table: ResultTable) -> Iterator[ClaimedPair | None]:
    """Yield the pairs of a trend: the highest ratio must beat the lowest, and no step on the way may be worse."""
    for method, metric in itertools.product(claim.trend, claim.metrics):
        rows = {cell.backbone: cell for cell in table.cells if cell.method == method and not cell.users_own}
        if not rows:
            yield None
        for like in rows.values():
            ranking = across_settings(table, like, claim.subset, metric)
            steps = sorted(ranking.cells, key=lambda cell: numbers_of(cell.data_values))
            yield _pair(ranking, steps[-1], steps[0]) if ranking.tested else None
            if ranking.tested and len(steps) > 2:
                yield from (_pair(ranking, high, low, needed=False) for low, high in itertools.pairwise(steps))


def _pair(ranking: Ranking, first: ResultCell, second: ResultCell, *, needed: bool = True) -> ClaimedPair | None:
    comparison = ranking.compare(first, second)
    return ClaimedPair(ranking, first, second, comparison, needed) if comparison else None

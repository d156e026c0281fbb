"""Verdicts on the papers' claims, from the same differences as the tables' marks."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import NO_BACKBONE, Claim, numbers_of
from mnar.reports.statistics.corrections import holm
from mnar.reports.statistics.ranking import PairedDifference, Ranking, across_settings, column


@dataclass(frozen=True)
class Comparison:
    ranking: Ranking
    better: ResultCell
    worse: ResultCell
    needed: bool = True  # otherwise it can contradict the claim, but need not support it

    @property
    def difference(self) -> PairedDifference:
        return self.ranking.difference(self.better, self.worse)

    @property
    def verdict(self) -> int:
        """Had this been the only comparison: what its interval shows."""
        return self.difference.verdict(self.difference.p)

    @property
    def strength(self) -> float:
        return self.difference.gain / self.difference.half_width


@dataclass(frozen=True)
class Judgement:
    verdict: str  # holds, contradicted, cannot tell, not comparable, no verdict or not run
    made: list[Comparison]
    against: list[Comparison]  # those that contradict the claim, after correction
    lacking: int  # comparisons that were not run, or have a stale side

    @property
    def weakest(self) -> Comparison:
        return min(self.against or [each for each in self.made if each.needed], key=lambda each: each.strength)


def judge(claim: Claim, table: ResultTable, subset: str = "") -> Judgement:
    """It holds only if every comparison does, which needs no correction (Berger, 1982).

    Any one can contradict it, which does need one. `subset` asks what other test rows than the claim's would say.
    """
    if table.splits == 1:
        return Judgement("no verdict", [], [], 0)
    asked = replace(claim, subset=subset or (table.judged_on if claim.subset == "all" else claim.subset))
    wanted = list(_trend(asked, table) if claim.trend else _pairs(asked, table))
    made = [each for each in wanted if each]
    if not made:
        return Judgement("not run", [], [], len(wanted))
    corrected = holm(np.array([each.difference.p for each in made]))
    against = [each for each, p in zip(made, corrected, strict=True) if each.difference.verdict(p) < 0]
    if not stands_in(claim, table) and (claim.paper not in table.comparable_with or claim.subset != "all"):
        verdict = "not comparable"
    elif against:
        verdict = "contradicted"
    else:
        verdict = "holds" if all(wanted) and all(each.verdict > 0 for each in made if each.needed) else "cannot tell"
    return Judgement(verdict, made, against, wanted.count(None))


def stands_in(claim: Claim, table: ResultTable) -> bool:
    """Its dataset judges the claim, although the paper used another."""
    return table.as_in_papers and table.dataset.name in claim.stand_ins


def _pairs(claim: Claim, table: ResultTable) -> Iterator[Comparison | None]:
    """None stands for a comparison that the table lacks a side of."""
    pairs = claim.pairs or list(itertools.product(claim.better, claim.worse))
    backbones = dict.fromkeys(cell.backbone for cell in table.cells if cell.role != "strong-baseline")
    backbones.pop(NO_BACKBONE, None)
    for setting, metric, backbone in itertools.product(table.data_settings, claim.metrics, backbones):
        ranking = column(table, setting, claim.subset, metric)
        cells = {cell.method: cell for cell in ranking.cells if cell.backbone == backbone and not cell.users_own}
        for better, worse in pairs:
            yield Comparison(ranking, cells[better], cells[worse]) if {better, worse} <= set(cells) else None


def _trend(claim: Claim, table: ResultTable) -> Iterator[Comparison | None]:
    """The highest ratio must beat the lowest, and no step on the way may be a loss."""
    for method, metric in itertools.product(claim.trend, claim.metrics):
        rows = {cell.backbone: cell for cell in table.cells if cell.method == method and not cell.users_own}
        if not rows:
            yield None
        for like in rows.values():
            ranking = across_settings(table, like, claim.subset, metric)
            steps = sorted(ranking.cells, key=lambda cell: numbers_of(cell.data_values))
            yield Comparison(ranking, steps[-1], steps[0]) if ranking.tested else None
            if ranking.tested and len(steps) > 2:
                yield from (Comparison(ranking, high, low, needed=False) for low, high in itertools.pairwise(steps))

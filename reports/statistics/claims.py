"""Verdicts on the papers' claims, from the same differences as the tables' marks."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mnar.reports.naming import STALE, bound_in_words, data_of, number, short_name
from mnar.reports.schema import NO_BACKBONE, Claim, ResultCell, Results, ResultTable
from mnar.reports.statistics.corrections import holm
from mnar.reports.statistics.ranking import PairedDifference, Ranking, across_settings, column


@dataclass(frozen=True)
class Verdict:
    paper: str
    claim: str
    dataset: str
    verdict: str  # holds, contradicted, cannot tell, not comparable or not run; marked if it rests on stale rows
    ours: str = ""
    published: str = ""


@dataclass(frozen=True)
class _Comparison:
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


def verdicts(results: Results) -> list[Verdict]:
    """On the claims of the studies that were asked for."""
    found = []
    for claim in results.papers.claims:
        tables = [table for table in results.tables if table.study == claim.study]
        found += [Verdict(claim.paper, claim.text, _label(table), *_judge(claim, table)) for table in tables]
        missing = [each.dataset for each in results.missing if each.study == claim.study]
        if missing:
            found.append(Verdict(claim.paper, claim.text, ", ".join(missing), "not run"))
    return found


def _label(table: ResultTable) -> str:
    parts = [data_of(table)]
    if table.protocol != table.base_protocol:
        parts.append(f"{table.protocol} protocol")
    if table.has_namesake:
        parts.append(f"variant {table.variant}")
    return ", ".join(parts)


def _judge(claim: Claim, table: ResultTable) -> tuple[str, str, str]:
    """The verdict, our figures and the paper's. Those are of the weakest comparison.

    It holds only if every comparison does, which needs no correction (Berger, 1982). Any one can contradict it,
    which does.
    """
    wanted = list(_trend(claim, table) if claim.trend else _pairs(claim, table))
    made = [each for each in wanted if each]
    if not made:
        return "not run", "", ""
    corrected = holm(np.array([each.difference.p for each in made]))
    against = [each for each, p in zip(made, corrected, strict=True) if each.difference.verdict(p) < 0]
    needed = [each for each in made if each.needed]
    weakest = min(against or needed, key=lambda each: each.strength)

    ours, published = _figures(weakest, table)
    if claim.paper not in table.comparable_with or claim.subset != "all":
        verdict = "not comparable"
    elif against:
        verdict = "contradicted"
    else:
        verdict = "holds" if all(wanted) and all(each.verdict > 0 for each in needed) else "cannot tell"
    if verdict == "cannot tell" and not weakest.verdict:
        ours += f" They are within {bound_in_words(weakest.difference.bound)} of each other."
    if len(made) > 1 and verdict != "not comparable":
        ours += f" {_tally([each.verdict for each in made], len(against))}"
    if None in wanted:
        ours += f" {wanted.count(None)} more were not run, or are stale."
    is_stale = any(each.better.stale or each.worse.stale for each in made)
    return f"{verdict} {STALE}" if is_stale else verdict, ours, published


def _figures(shown: _Comparison, table: ResultTable) -> tuple[str, str]:
    cells, metric = (shown.better, shown.worse), shown.ranking.metric
    scores = " against ".join(
        " ".join(filter(None, [short_name(table, cell), cell.data_setting, number(shown.ranking.means[cell])]))
        for cell in cells
    )
    first, second = (table.published_value(cell, metric.name) for cell in cells)
    published = f"{number(first)} against {number(second)}" if first and second else "none in a table"
    return f"{metric.title}: {scores}, {shown.difference}.", published


def _tally(verdicts: list[int], against_after_holm: int) -> str:
    counts = Counter(verdicts)
    after = "" if against_after_holm == counts[-1] else f" ({against_after_holm} after Holm's correction)"
    return f"Of {len(verdicts)} comparisons, {counts[1]} for and {counts[-1]} against{after}."


def _pairs(claim: Claim, table: ResultTable) -> Iterator[_Comparison | None]:
    """None stands for a comparison that the table lacks a side of."""
    pairs = claim.pairs or list(itertools.product(claim.better, claim.worse))
    backbones = dict.fromkeys(cell.backbone for cell in table.cells if not cell.is_offset_mf)
    backbones.pop(NO_BACKBONE, None)
    for setting, metric, backbone in itertools.product(table.data_settings, claim.metrics, backbones):
        ranking = column(table, setting, claim.subset, metric)
        cells = {cell.method: cell for cell in ranking.cells if cell.backbone == backbone}
        for better, worse in pairs:
            yield _Comparison(ranking, cells[better], cells[worse]) if {better, worse} <= set(cells) else None


def _trend(claim: Claim, table: ResultTable) -> Iterator[_Comparison | None]:
    """The highest ratio must beat the lowest, and no step on the way may be a loss."""
    for method, metric in itertools.product(claim.trend, claim.metrics):
        rows = {cell.backbone: cell for cell in table.cells if cell.method == method}
        if not rows:
            yield None
        for like in rows.values():
            ranking = across_settings(table, like, claim.subset, metric)
            steps = sorted(ranking.cells, key=lambda cell: cell.data_setting)
            yield _Comparison(ranking, steps[-1], steps[0]) if ranking.tested else None
            if ranking.tested and len(steps) > 2:
                yield from (_Comparison(ranking, high, low, needed=False) for low, high in itertools.pairwise(steps))

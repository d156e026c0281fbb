"""Verdicts on the papers' claims, from the same tests as the tables' marks."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from mnar.reports.naming import STALE, data_of, number, short_name
from mnar.reports.schema import Claim, ResultCell, Results, ResultTable
from mnar.reports.statistics.ranking import PairedDifference, Ranking, across_settings, column


@dataclass(frozen=True)
class Verdict:
    paper: str
    claim: str
    dataset: str
    verdict: str  # holds, contradicted, cannot tell, or not run; marked if it rests on stale rows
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
    def strength(self) -> tuple[int, float]:
        return (
            self.difference.verdict,
            self.difference.direction * self.difference.estimate / self.difference.half_width,
        )


def verdicts(results: Results) -> list[Verdict]:
    found = []
    for claim in results.papers.claims:
        tables = [table for table in results.tables if table.study == claim.study]
        found += [Verdict(claim.paper, claim.text, _label(table), *_judge(claim, table)) for table in tables]
        missing = [each.dataset for each in results.missing if each.study == claim.study]
        if missing or not tables:
            found.append(Verdict(claim.paper, claim.text, ", ".join(missing) or "any", "not run"))
    return found


def _label(table: ResultTable) -> str:
    parts = [data_of(table)]
    if table.protocol != table.base_protocol:
        parts.append(f"{table.protocol} protocol")
    if table.has_namesake:
        parts.append(f"variant {table.variant}")
    return ", ".join(parts)


def _judge(claim: Claim, table: ResultTable) -> tuple[str, str, str]:
    """It holds if every comparison does, and is contradicted if any is. The weakest one is shown."""
    wanted = list(_trend(claim, table) if claim.trend else _pairs(claim, table))
    made = [each for each in wanted if each and (each.needed or each.difference.verdict < 0)]
    if not made:
        return "not run", "", ""
    weakest = min(made, key=lambda each: each.strength)
    holds = weakest.difference.verdict > 0 and all(wanted)
    verdict = "contradicted" if weakest.difference.verdict < 0 else "holds" if holds else "cannot tell"

    cells, metric = (weakest.better, weakest.worse), weakest.ranking.metric
    scores = " against ".join(
        " ".join(filter(None, [short_name(table, cell), cell.data_setting, number(weakest.ranking.means[cell])]))
        for cell in cells
    )
    ours = f"{metric.title}: {scores}, {weakest.difference}."
    if len(wanted) > 1:
        ours += f" {_tally([each.difference for each in wanted if each])}"
        if None in wanted:
            ours += f" {wanted.count(None)} more were not run, or are stale."
    first, second = (table.published_value(cell, metric.name) for cell in cells)
    published = f"{number(first)} against {number(second)}" if first and second else "none in a table"
    is_stale = any(each.better.stale or each.worse.stale for each in made)
    return f"{verdict} {STALE}" if is_stale else verdict, ours, published


def _tally(differences: list[PairedDifference]) -> str:
    corrected = Counter(each.verdict for each in differences)
    alone = Counter(each.uncorrected_verdict for each in differences)
    before = "" if alone == corrected else f" ({alone[1]} and {alone[-1]} before Holm's correction)"
    return f"Of {len(differences)} comparisons, {corrected[1]} for and {corrected[-1]} against{before}."


def _pairs(claim: Claim, table: ResultTable) -> Iterator[_Comparison | None]:
    """None stands for a comparison that the table lacks a side of."""
    pairs = claim.pairs or list(itertools.product(claim.better, claim.worse))
    for setting, metric, backbone in itertools.product(table.data_settings, claim.metrics, table.backbones):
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
            if len(steps) > 2:
                yield from (_Comparison(ranking, high, low, needed=False) for low, high in itertools.pairwise(steps))

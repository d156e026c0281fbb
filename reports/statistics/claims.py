"""Verdicts on the papers' claims, from the same tests as the tables' marks."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mnar.reports.naming import METRIC_NAMES, dataset_name, number, short_name
from mnar.reports.schema import ResultCell, Results, ResultTable
from mnar.reports.statistics.ranking import PairedDifference, Ranking, across_settings, column


@dataclass(frozen=True)
class Verdict:
    paper: str
    claim: str
    dataset: str
    verdict: str  # holds, contradicted, cannot tell, or not run
    ours: str = ""
    published: str = ""


@dataclass(frozen=True)
class _Comparison:
    ranking: Ranking
    better: ResultCell
    worse: ResultCell
    needed: bool = True  # otherwise it can contradict the claim, but need not support it

    @property
    def gap(self) -> PairedDifference:
        return self.ranking.gap(self.better, self.worse)

    @property
    def strength(self) -> tuple[int, float]:
        return self.gap.verdict, self.gap.direction * self.gap.estimate / self.gap.half_width


def verdicts(results: Results) -> list[Verdict]:
    found = []
    for claim in results.claims.get("claim", []):
        paper, text = claim["paper"], claim["text"]
        tables = [table for table in results.tables if table.study == claim["study"]]
        for table in tables:
            label = dataset_name(table.dataset) + f", variant {table.variant}" * table.has_namesake
            found.append(Verdict(paper, text, label, *_judge(claim, table)))
        missing = [each["dataset"] for each in results.missing if each["study"] == claim["study"]]
        if missing or not tables:
            found.append(Verdict(paper, text, ", ".join(missing) or "any", "not run"))
    return found


def _judge(claim: dict[str, Any], table: ResultTable) -> tuple[str, str, str]:
    """It holds if every comparison does, and is contradicted if any is. The weakest one is shown."""
    wanted = list(_trend(claim, table) if "trend" in claim else _pairs(claim, table))
    made = [each for each in wanted if each and (each.needed or each.gap.verdict < 0)]
    if not made:
        return "not run", "", ""
    weakest = min(made, key=lambda each: each.strength)
    holds = weakest.gap.verdict > 0 and all(wanted)
    verdict = "contradicted" if weakest.gap.verdict < 0 else "holds" if holds else "cannot tell"

    cells, metric = (weakest.better, weakest.worse), weakest.ranking.metric
    scores = " against ".join(
        " ".join(filter(None, [short_name(table, cell), cell.data_setting, number(weakest.ranking.means[cell])]))
        for cell in cells
    )
    ours = f"{METRIC_NAMES[metric]}: {scores}, {weakest.gap}."
    if len(wanted) > 1:
        ours += f" {_tally([each.gap for each in wanted if each])}"
        ours += f" {wanted.count(None)} more were not run." * (None in wanted)
    first, second = (table.published_value(cell, metric) for cell in cells)
    return verdict, ours, f"{number(first)} against {number(second)}" if first and second else "none in a table"


def _tally(gaps: list[PairedDifference]) -> str:
    corrected, alone = Counter(gap.verdict for gap in gaps), Counter(gap.uncorrected_verdict for gap in gaps)
    before = f" ({alone[1]} and {alone[-1]} before Holm's correction)" * (alone != corrected)
    return f"Of {len(gaps)} comparisons, {corrected[1]} for and {corrected[-1]} against{before}."


def _pairs(claim: dict[str, Any], table: ResultTable) -> Iterator[_Comparison | None]:
    """None stands for a comparison that the table lacks a side of."""
    pairs = claim.get("pairs") or list(itertools.product(claim["better"], claim["worse"]))
    backbones = dict.fromkeys(cell.backbone for cell in table.cells if cell.backbone != "none")
    for setting, metric, backbone in itertools.product(table.data_settings, claim["metrics"], backbones):
        ranking = column(table, setting, claim.get("subset", "all"), metric)
        cells = {cell.method: cell for cell in ranking.cells if cell.backbone == backbone}
        for better, worse in pairs:
            yield _Comparison(ranking, cells[better], cells[worse]) if {better, worse} <= set(cells) else None


def _trend(claim: dict[str, Any], table: ResultTable) -> Iterator[_Comparison | None]:
    """The highest ratio must beat the lowest, and no step on the way may be a loss."""
    for method, metric in itertools.product(claim["trend"], claim["metrics"]):
        rows = {cell.backbone: cell for cell in table.cells if cell.method == method}
        yield from [None] * (not rows)
        for like in rows.values():
            ranking = across_settings(table, like, claim.get("subset", "all"), metric)
            steps = sorted(ranking.cells, key=lambda cell: cell.data_setting)
            yield _Comparison(ranking, steps[-1], steps[0]) if ranking.tested else None
            if len(steps) > 2:
                yield from (_Comparison(ranking, high, low, needed=False) for low, high in itertools.pairwise(steps))

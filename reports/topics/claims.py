"""Whether the papers' claims hold, judged by the verdicts that the tables show."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mnar.reports.findings.notes import no_verdict
from mnar.reports.naming import STALE, data_of, file_stem, label_of, listed, short_name
from mnar.reports.numbers import counted, number
from mnar.reports.results import ResultCell, Results, ResultTable
from mnar.reports.schema import NO_BACKBONE, Claim, numbers_of
from mnar.reports.statistics.ranking import Ranking, across_settings, column_of
from mnar.reports.statistics.verdicts import Comparison, Verdict

HOW_CLAIMS_ARE_JUDGED = (
    "A claim compares one or more pairs of rows, and its least favourable pair decides. It holds if that pair's "
    "verdict is “better”, or “likely better”, which is enough for a claim made in advance. "
    "It is in doubt at “likely worse”, and contradicted at “worse”."
)
_TALLIED = {
    "holds": ("holds", "hold"),
    "contradicted": ("is contradicted", "are contradicted"),
    "in doubt": ("is in doubt", "are in doubt"),
    "cannot tell": ("cannot be decided", "cannot be decided"),
}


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
        ranking = column_of(table, setting, claim.subset, metric)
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


@dataclass(frozen=True)
class JudgedClaim:
    paper: str
    claim: str
    dataset: str
    outcome: str
    reason: str
    table: str = ""  # its anchor in the page
    is_stale: bool = False
    is_stand_in: bool = False  # its dataset is not the paper's

    @property
    def marked_outcome(self) -> str:
        return f"{self.outcome} {STALE}" if self.is_stale else self.outcome


def judged_claims(results: Results) -> list[JudgedClaim]:
    """Judge the claims of the studies that were asked for, on each of their tables."""
    found = []
    for claim in results.papers.claims:
        has_twins = sum(other.text == claim.text for other in results.papers.claims) > 1  # in other studies
        for table in (table for table in results.tables if table.study == claim.study):
            found.append(_judged(claim, table, f"{_label(table)}: {table.title}" if has_twins else _label(table)))
    return found


def tally_of_claims(results: Results) -> list[str]:
    """Return a sentence that counts the outcomes, or none if no claim could be judged."""
    judged = [claim for claim in judged_claims(results) if claim.outcome in _TALLIED]
    if not judged:
        return []
    counts = Counter(claim.outcome for claim in judged)
    parts = [f"{counts[name]} {verbs[counts[name] > 1]}" for name, verbs in _TALLIED.items() if counts[name]]
    where = ", judged on other data than the paper's" if any(claim.is_stand_in for claim in judged) else ""
    return [f"Of the papers' claims about these tables{where}, {listed(parts)}."]


def _judged(claim: Claim, table: ResultTable, label: str) -> JudgedClaim:
    found = judge(claim, table)
    about = claim.paper, claim.text, label, found.outcome
    if not found.pairs:
        return JudgedClaim(*about, no_verdict(table) or "The table lacks the rows that it compares.", file_stem(table))
    sentences = []
    if found.outcome == "not comparable":
        sentences.append("These are not the paper's own data, labels or test rows, so they cannot settle it.")
    elif stands_in(claim, table):
        sentences.append("This dataset is not the paper's.")
    sentences += [_pair_in_words(found.weakest, table), *_other_pairs(found)]
    if table.has_unseen_beside and (on_unseen := judge(claim, table, "unseen").outcome) != found.outcome:
        sentences.append(f"Without the test pairs that are in the log, the outcome is “{on_unseen}”.")
    is_stale = any(pair.first.stale or pair.second.stale for pair in found.pairs)
    return JudgedClaim(*about, " ".join(sentences), file_stem(table), is_stale, stands_in(claim, table))


def _label(table: ResultTable) -> str:
    parts = [data_of(table)]
    if table.protocol != table.base_protocol:
        parts.append(f"{table.protocol} protocol")
    if table.has_namesake:
        parts.append(label_of(table))
    return ", ".join(parts)


def _pair_in_words(pair: ClaimedPair, table: ResultTable) -> str:
    ranking, cells = pair.ranking, (pair.first, pair.second)
    first, second = (_name(table, cell) for cell in cells)
    ours = " against ".join(number(ranking.means[cell], like=ranking.size) for cell in cells)
    words = (
        f"{first} {pair.comparison.verdict.against(second)} in {ranking.metric.title}: {ours}, "
        f"a difference of {pair.comparison.difference_in_words()}."
    )
    theirs = [value for cell in cells if (value := table.published_value(cell, ranking.metric.name))]
    return f"{words} The paper has {' against '.join(map(number, theirs))}." if len(theirs) == 2 else words


def _other_pairs(found: Judgement) -> list[str]:
    sentences = []
    counts = Counter(pair.comparison.verdict for pair in found.pairs)
    if len(counts) > 1:
        tally = listed([f"“{verdict}” for {counts[verdict]}" for verdict in Verdict if verdict in counts])
        sentences.append(f"Of its {len(found.pairs)} pairs, the verdict is {tally}.")
    elif len(found.pairs) > 1:
        sentences.append(f"The verdict is the same for the claim's other {counted(len(found.pairs) - 1, 'pair')}.")
    if found.lacking:
        sentences.append(f"{found.lacking} more could not be compared, since a row is missing or stale.")
    return sentences


def _name(table: ResultTable, cell: ResultCell) -> str:
    return short_name(table, cell) + (f" at {cell.data_setting}" if cell.data_setting else "")

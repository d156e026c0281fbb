"""This topic says whether the papers' claims hold, going by the verdicts that the tables show.

`judged_claims` is the entry point. It calls `judge` for each claim and table, and puts the outcome into words.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from mnar.reports.findings.notes import why_no_verdict
from mnar.reports.naming import STALE, average_of, data_of, file_stem, listed, short_name, variant_label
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
_TALLIED = {  # the outcomes that the answer counts, with their verbs in the singular and the plural
    "holds": ("holds", "hold"),
    "contradicted": ("is contradicted", "are contradicted"),
    "in doubt": ("is in doubt", "are in doubt"),
    "cannot tell": ("cannot be decided", "cannot be decided"),
}


# Statistics


@dataclass(frozen=True)
class ClaimedPair:
    """Two results of which a paper claims that the first is better, with the test of their difference."""

    ranking: Ranking
    first: ResultCell
    second: ResultCell
    comparison: Comparison
    needed: bool  # whether it must support the claim. If not, it can still contradict the claim


@dataclass(frozen=True)
class Judgement:
    """Whether a paper's claim holds on one results table, with the comparisons of methods that decide it."""

    outcome: str  # holds, contradicted, in doubt, cannot tell, not comparable, no verdict or not run
    pairs: list[ClaimedPair]
    lacking: int  # how many pairs were not run, or have a stale side

    @property
    def weakest(self) -> ClaimedPair:
        """The comparison of two methods that is least favourable to the paper's claim."""
        deciding = [pair for pair in self.pairs if pair.needed or pair.comparison.verdict is Verdict.WORSE]
        return min(
            deciding,
            key=lambda pair: (pair.comparison.verdict.level, pair.comparison.gain / pair.comparison.half_width),
        )


def judge(claim: Claim, table: ResultTable, subset: str = "") -> Judgement:
    """Decide whether a paper's claim holds on a table, going by the comparison that is least favourable to it.

    `subset` judges it on other test rows than the claim's own. "Likely better" in every pair is enough, since needing
    all of them calls for no correction (Berger, 1982). A single pair can contradict a claim, so that takes the
    corrected verdict "worse".
    """
    if table.splits == 1:
        return Judgement("no verdict", [], 0)
    if not subset:
        subset = table.judged_on if claim.subset == "all" else claim.subset
    asked = replace(claim, subset=subset)
    wanted = list(_trend_pairs(asked, table) if claim.trend else _claimed_pairs(asked, table))
    judgement = Judgement("not run", [pair for pair in wanted if pair], wanted.count(None))
    if not judgement.pairs:
        return judgement
    if not stands_in(claim, table) and (claim.paper not in table.comparable_with or claim.subset != "all"):
        return replace(judgement, outcome="not comparable")
    weakest = judgement.weakest.comparison.verdict
    if weakest.level > 0 and not judgement.lacking:
        return replace(judgement, outcome="holds")
    outcomes = {Verdict.WORSE: "contradicted", Verdict.LIKELY_WORSE: "in doubt"}
    return replace(judgement, outcome=outcomes.get(weakest, "cannot tell"))


def stands_in(claim: Claim, table: ResultTable) -> bool:
    """Whether the table's dataset is an accepted substitute for the paper's own when judging the paper's claim."""
    return table.as_in_papers and table.dataset.name in claim.stand_ins


def _claimed_pairs(claim: Claim, table: ResultTable) -> Iterator[ClaimedPair | None]:
    """Yield a comparison for each two methods of which a paper claims one is better, or None if it can't be tested."""
    pairs = claim.pairs or list(itertools.product(claim.better, claim.worse))
    backbones = dict.fromkeys(cell.backbone for cell in table.cells if cell.role != "strong-baseline")
    backbones.pop(NO_BACKBONE, None)
    for setting, metric, backbone in itertools.product(table.data_settings, claim.metrics, backbones):
        ranking = column_of(table, setting, claim.subset, metric)
        cells = {cell.method: cell for cell in ranking.cells if cell.backbone == backbone and not cell.users_own}
        for better, worse in pairs:
            yield _pair(ranking, cells[better], cells[worse]) if {better, worse} <= set(cells) else None


def _trend_pairs(claim: Claim, table: ResultTable) -> Iterator[ClaimedPair | None]:
    """Yield the comparisons that test a claim that methods improve as a setting of the data, such as ratio, grows.

    The highest value must beat the lowest, and no step on the way may be worse.
    """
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
    """Test two results of which a paper claims that the first is better. Return None if they have no test."""
    comparison = ranking.compare(first, second)
    return ClaimedPair(ranking, first, second, comparison, needed) if comparison else None


# Sentences


@dataclass(frozen=True)
class JudgedClaim:
    """Whether a paper's claim holds on one table, and why, in the words that a report shows."""

    paper: str
    claim: str
    dataset: str
    outcome: str
    reason: str
    table: str = ""  # the table's anchor in the page
    is_stale: bool = False
    is_stand_in: bool = False  # its dataset is not the paper's

    @property
    def marked_outcome(self) -> str:
        """The claim's outcome, followed by "(stale)" if the code of a compared method has changed since it ran."""
        return f"{self.outcome} {STALE}" if self.is_stale else self.outcome


def judged_claims(results: Results) -> list[JudgedClaim]:
    """Judge each paper's claim on every results table of the study that it concerns, and explain the outcome."""
    judged = []
    for claim in results.papers.claims:
        is_in_other_studies = sum(other.text == claim.text for other in results.papers.claims) > 1
        for table in results.tables:
            if table.study == claim.study:
                label = f"{_table_label(table)}: {table.title}" if is_in_other_studies else _table_label(table)
                judged.append(_judge_and_explain(claim, table, label))
    return judged


def tally_of_claims(results: Results) -> list[str]:
    """Return one sentence that counts the papers' claims that hold or fail. The list is empty if none was judged."""
    judged = [claim for claim in judged_claims(results) if claim.outcome in _TALLIED]
    if not judged:
        return []
    counts = Counter(claim.outcome for claim in judged)
    parts = []
    for outcome, (singular, plural) in _TALLIED.items():
        if count := counts[outcome]:
            parts.append(f"{count} {plural if count > 1 else singular}")
    where = ", judged on other data than the paper's" if any(claim.is_stand_in for claim in judged) else ""
    return [f"Of the papers' claims about these tables{where}, {listed(parts)}."]


def _judge_and_explain(claim: Claim, table: ResultTable, label: str) -> JudgedClaim:
    """Decide whether a paper's claim holds on a table, and give the reason in words. `label` names the table."""
    judgement = judge(claim, table)
    first_fields = claim.paper, claim.text, label, judgement.outcome
    if not judgement.pairs:
        return JudgedClaim(
            *first_fields, why_no_verdict(table) or "The table lacks the rows that it compares.", file_stem(table)
        )
    sentences = []
    if judgement.outcome == "not comparable":
        sentences.append("These are not the paper's own data, labels or test rows, so they cannot settle it.")
    elif stands_in(claim, table):
        sentences.append("This dataset is not the paper's.")
    sentences += [_pair_in_words(judgement.weakest, table), *_other_pairs_in_words(judgement)]
    if table.also_shows_unseen:
        on_unseen = judge(claim, table, "unseen").outcome
        if on_unseen != judgement.outcome:
            sentences.append(f"Without the test pairs that are in the log, the outcome is “{on_unseen}”.")
    is_stale = any(pair.first.stale or pair.second.stale for pair in judgement.pairs)
    return JudgedClaim(*first_fields, " ".join(sentences), file_stem(table), is_stale, stands_in(claim, table))


def _table_label(table: ResultTable) -> str:
    """Name a table by its dataset, adding any non-basic protocol, and its version if it was run in several."""
    parts = [data_of(table) + average_of(table)]
    if table.protocol != table.base_protocol:
        parts.append(f"{table.protocol} protocol")
    if table.has_other_variants:
        parts.append(variant_label(table))
    return ", ".join(parts)


def _pair_in_words(pair: ClaimedPair, table: ResultTable) -> str:
    """Say how two methods compare, with their scores and difference, and the paper's scores if it printed both."""
    ranking = pair.ranking
    cells = pair.first, pair.second
    first, second = _name_with_setting(table, pair.first), _name_with_setting(table, pair.second)
    ours = " against ".join(number(ranking.means[cell], like=ranking.size) for cell in cells)
    words = (
        f"{first} {pair.comparison.verdict.against(second)} in {ranking.metric.title}: {ours}, "
        f"a difference of {pair.comparison.difference_in_words()}."
    )
    theirs = [value for cell in cells if (value := table.published_value(cell, ranking.metric.name))]
    return f"{words} The paper has {' against '.join(map(number, theirs))}." if len(theirs) == 2 else words


def _other_pairs_in_words(judgement: Judgement) -> list[str]:
    """Sum up a claim's comparisons besides the least favourable: their verdicts, and how many could not be made."""
    sentences = []
    counts = Counter(pair.comparison.verdict for pair in judgement.pairs)
    if len(counts) > 1:
        tally = listed([f"“{verdict}” for {counts[verdict]}" for verdict in Verdict if verdict in counts])
        sentences.append(f"Of its {len(judgement.pairs)} pairs, the verdict is {tally}.")
    elif len(judgement.pairs) > 1:
        sentences.append(f"The verdict is the same for the claim's other {counted(len(judgement.pairs) - 1, 'pair')}.")
    if judgement.lacking:
        sentences.append(f"{judgement.lacking} more could not be compared, since a row is missing or stale.")
    return sentences


def _name_with_setting(table: ResultTable, cell: ResultCell) -> str:
    """Name a method with any condition of the data that it ran under, as in "IPS at ratio=0.3"."""
    return short_name(table, cell) + (f" at {cell.data_setting}" if cell.data_setting else "")

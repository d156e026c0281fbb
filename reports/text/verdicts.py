"""The verdicts on the papers' claims, in plain sentences."""

from collections import Counter
from dataclasses import dataclass

from mnar.reports.naming import STALE, bound_in_words, data_of, file_stem, number, short_name
from mnar.reports.results import ResultCell, Results, ResultTable
from mnar.reports.schema import Claim
from mnar.reports.statistics.claims import Comparison, Judgement, judge, stands_in
from mnar.reports.text.findings import no_verdict
from mnar.reports.variants import label_of

HOW_CLAIMS_ARE_JUDGED = (
    "A claim is one or more comparisons between rows of a table. It holds if each favours it by more than chance would "
    "explain. It is contradicted if one goes against it, by more than chance would explain among that many "
    "comparisons. Otherwise we cannot tell. The figures are those of the comparison that is least favourable to it."
)


@dataclass(frozen=True)
class Verdict:
    paper: str
    claim: str
    dataset: str
    verdict: str  # marked if it rests on stale rows
    sentence: str
    table: str = ""  # its anchor in the page
    ours: str = ""
    published: str = ""


def verdicts(results: Results) -> list[Verdict]:
    """On the claims of the studies that were asked for."""
    found = []
    for claim in results.papers.claims:
        has_twins = sum(each.text == claim.text for each in results.papers.claims) > 1  # in other studies
        tables = [table for table in results.tables if table.study == claim.study]
        found += [
            _verdict(claim, table, f"{_label(table)}: {table.title}" if has_twins else _label(table))
            for table in tables
        ]
        if missing := [each.dataset for each in results.missing if each.study == claim.study]:
            found.append(Verdict(claim.paper, claim.text, ", ".join(missing), "not run", "The data were not at hand."))
    return found


def tally_of_claims(results: Results) -> str:
    """Empty where none could be judged."""
    counts = Counter(each.verdict.removesuffix(f" {STALE}") for each in verdicts(results))
    holds, contradicted, open_ = (counts[verdict] for verdict in ("holds", "contradicted", "cannot tell"))
    if not holds + contradicted + open_:
        return ""
    tally = f"Of the papers' claims, {holds} held, {contradicted} failed, and {open_} could not be told either way."
    pairs = ((claim, table) for claim in results.papers.claims for table in results.tables)
    others = {
        table.dataset.shown_as for claim, table in pairs if claim.study == table.study and stands_in(claim, table)
    }
    return tally + f" That counts each table on {', '.join(sorted(others))}, which the paper did not use." * bool(
        others
    )


def _verdict(claim: Claim, table: ResultTable, label: str) -> Verdict:
    found = judge(claim, table)
    about = claim.paper, claim.text, label
    if not found.made:
        why = no_verdict(table) or "The table lacks the rows that it compares."
        return Verdict(*about, found.verdict, why, file_stem(table))
    is_stale = any(each.better.stale or each.worse.stale for each in found.made)
    verdict = f"{found.verdict} {STALE}" if is_stale else found.verdict
    aside = "This dataset is not the paper's." * stands_in(claim, table)
    sentence = " ".join(filter(None, [aside, _reason(found, table), _tally(found), _on_unseen(claim, found, table)]))
    return Verdict(*about, verdict, sentence, file_stem(table), *_figures(found.weakest, table))


def _on_unseen(claim: Claim, found: Judgement, table: ResultTable) -> str:
    other = judge(claim, table, "unseen").verdict if table.has_unseen_beside else found.verdict
    changed = f"Without the test pairs that are in the log, the verdict changes to “{other}”."
    return "" if other == found.verdict else changed


def _label(table: ResultTable) -> str:
    parts = [data_of(table)]
    if table.protocol != table.base_protocol:
        parts.append(f"{table.protocol} protocol")
    if table.has_namesake:
        parts.append(label_of(table))
    return ", ".join(parts)


def _reason(found: Judgement, table: ResultTable) -> str:
    weakest = found.weakest
    better, worse, metric = _name(table, weakest.better), _name(table, weakest.worse), weakest.ranking.metric.title
    if found.verdict == "not comparable":
        return "These are not the paper's own data, labels or test rows, so they cannot settle it."
    if found.verdict == "holds":
        even = "Even in the closest comparison, " if len(found.made) > 1 else ""
        return f"{even}{better} beats {worse} by more than chance would explain."
    if found.verdict == "contradicted":
        return f"The reverse is true: {worse} beats {better} on {metric}, by more than chance would explain."
    if weakest.verdict < 0:
        return (
            f"{worse} looks better than {better} on {metric}, and that interval excludes 0. But among "
            f"{len(found.made)} comparisons, chance could give one like it, so the claim is not refuted."
        )
    if weakest.verdict == 0:
        bound = bound_in_words(weakest.difference.bound)
        return f"{better} and {worse} are too close to call on {metric}: either may be better, by at most {bound}."
    return "The comparisons that could be made favour it."


def _tally(found: Judgement) -> str:
    counts, sentences = Counter(each.verdict for each in found.made), []
    if len(found.made) > 1:
        sentences.append(
            f"Of {len(found.made)} comparisons, each taken alone: {counts[1]} for, {counts[-1]} against "
            f"and {counts[0]} too close to call."
        )
    if found.lacking:
        sentences.append(f"{found.lacking} more could not be made, since a row is missing or stale.")
    return " ".join(sentences)


def _figures(shown: Comparison, table: ResultTable) -> tuple[str, str]:
    """Ours and the paper's."""
    cells, metric = (shown.better, shown.worse), shown.ranking.metric
    scores = " against ".join(f"{_name(table, cell)} {number(shown.ranking.means[cell])}" for cell in cells)
    ours = f"{metric.title}{' (lower is better)' if metric.direction < 0 else ''}: {scores}"
    first, second = (table.published_value(cell, metric.name) for cell in cells)
    published = f"{number(first)} against {number(second)}" if first and second else ""
    return f"{ours}, a difference of {shown.difference}.", published


def _name(table: ResultTable, cell: ResultCell) -> str:
    return short_name(table, cell) + (f" at {cell.data_setting}" if cell.data_setting else "")

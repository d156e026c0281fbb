"""The sentences around a table: who leads, how to read it, and what is missing."""

import numpy as np

from mnar.reports.naming import METRIC_NAMES, number, short_name
from mnar.reports.schema import ResultCell, Results, ResultTable
from mnar.reports.statistics.ranking import Ranking, column

_VERBS = {1: "beats", 0: "cannot be told from", -1: "loses to"}


def leading_tables(results: Results) -> list[ResultTable]:
    return [table for table in results.tables if table.is_plain and not table.ablation] or results.tables


def who_leads(table: ResultTable) -> list[str]:
    """A short paragraph for each data setting, on the study's first metric."""
    rankings = {setting: column(table, setting, table.subsets[-1], table.metrics[0]) for setting in table.data_settings}
    return [
        f"{f'At {setting}, ' * bool(setting)}{_lead(table, ranking)}"
        for setting, ranking in rankings.items()
        if ranking.cells
    ]


def _lead(table: ResultTable, ranking: Ranking) -> str:
    best = ranking.cells[0]
    text = f"{short_name(table, best)} leads on {METRIC_NAMES[ranking.metric]} with {number(ranking.means[best])}."
    if not ranking.tested:
        return text
    rivals = {ranking.cells[1]: "the runner-up, "}
    for name, role in (("naive", "tuned "), ("bias", "")):
        if (rival := next((cell for cell in ranking.cells if cell.method == name), best)) is not best:
            rivals.setdefault(rival, role)
    for rival, role in rivals.items():
        gap = ranking.gap(best, rival)
        corrected = " after Holm's correction" * (gap.verdict != gap.uncorrected_verdict)
        text += f" It {_VERBS[gap.verdict]} {role}{short_name(table, rival)}{corrected}: {gap}."
    return text


def notes_beneath(table: ResultTable) -> list[str]:
    fits = table.seeds * table.splits
    legend = [f"Mean ± sd over {fits} final fits." if fits > 1 else "One final fit."]
    legend += ["Best in bold, second best underlined; ≈ cannot be told from the best (paired bootstrap, Holm, 5%)."]
    if table.splits == 1:
        legend += ["One split does not show how much the choice of validation rows moves a score."]
    if any(cell.needs_sample for cell in table.cells):
        legend += ["† trains on half of the unbiased budget and validates on the other half."]
    if table.published:
        legend += [f"Paper: {table.published[0]['source']}, under its own protocol."]
    if table.is_plain and any(cell.method == table.improvement for cell in table.cells):
        legend += [f"Improvement: {table.improvement} over the best baseline on its backbone."]
    notes = [" ".join(legend), f"{table.wording} {_left_out(table)}".strip(), table.dataset["caveat"]]
    return [note for note in notes if note]


def problems(table: ResultTable) -> list[str]:
    unfinished = sum(cell.status == "unfinished" for cell in table.cells)
    return [
        *(f"Failed: {_full_name(table, cell)}: {cell.cause}" for cell in table.cells if cell.status == "failed"),
        *[f"Unfinished: {unfinished} cells. Run the same command again to finish them."] * bool(unfinished),
        *(f"Not run: {cause}" for cause in table.not_run.values()),
    ]


def _full_name(table: ResultTable, cell: ResultCell) -> str:
    return f"{short_name(table, cell)} {cell.data_setting}".strip()


def _left_out(table: ResultTable) -> str:
    cell = next((cell for cell in table.cells if cell.finals), None)
    if cell is None:
        return ""
    subset = table.subsets[-1]
    users, ranked, with_positive = (
        round(np.mean([np.isfinite(run.finals[0].by_user(subset, metric)).sum() for run in cell.splits]))
        for metric in ("rows", "ndcg@5", "recall@5")
    )
    return (
        f"Of {users:,} test users, {users - ranked:,} have no gain and are left out of NDCG, and "
        f"{users - with_positive:,} have no positive and are left out of precision and recall"
        f"{' (means over splits)' * (table.splits > 1)}."
    )

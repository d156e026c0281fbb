"""Scores stored predictions with any metric that they have no score for yet. Nothing is trained."""

import traceback
from dataclasses import dataclass
from functools import lru_cache, partial

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import files_of, watched
from mnar.bench.fitting.evaluate import Evaluation
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.request import Scorer
from mnar.bench.fitting.result import Scores
from mnar.bench.store.database import Store
from mnar.bench.store.records import CellRecord, TableRecord, sliced_scorer_key
from mnar.reports.naming import cell_in_words
from mnar.reports.score import Score
from mnar.studies.slices import Slices


@dataclass(frozen=True)
class ScoringFault:
    """An error that a metric raised on one fit's stored predictions."""

    table: str  # the table's key
    metric: str
    message: str
    traceback: str


def score_stored_predictions(
    store: Store, scorers: dict[str, list[Scorer]], slices: dict[str, Slices]
) -> list[ScoringFault]:
    """Compute and store missing metric scores from stored test predictions, and return the errors that metrics raised.

    `scorers` and `slices` are keyed by table. Every cell of those tables is scored, whether or not this run named it.
    """
    tables = {table.key: table for table in store.all(TableRecord)}
    held_out = lru_cache(maxsize=16)(lambda key: HeldOut.from_arrays(store.arrays(key)))
    faults = []
    for cell in store.all(CellRecord):
        if cell.table not in scorers or cell.status == "failed":
            continue
        table = tables[cell.table]
        where = cell_in_words(table.name, cell.method, cell.backbone, cell.setting)
        wanted = _wanted_scores(scorers[cell.table], table, slices.get(cell.table))
        with_predictions = [(fit, outcome) for outcome in cell.outcomes if outcome.test_rows for fit in outcome.finals]
        new_scores: dict[str, Scores] = {}
        for fit, outcome in with_predictions:
            scored = store.scorer_keys(fit)
            missing_keys = [key for key in wanted if key not in scored]
            if not missing_keys:
                continue
            evaluation = Evaluation(held_out(outcome.test_rows), store.arrays(fit))
            for key in missing_keys:
                scorer, its_slices = wanted[key]
                try:
                    with watched([scorer.packed]):
                        new_scores.setdefault(fit, {})[key] = scores_of(evaluation, scorer, its_slices, outcome.split)
                except (Exception, SystemExit) as error:
                    message = f"{where}: {scorer.name} cannot score it: {explain(error, files_of([scorer.packed]))}"
                    faults.append(ScoringFault(cell.table, scorer.name, message, traceback.format_exc()))
        store.put_scores(new_scores)
    return faults


def _wanted_scores(
    scorers: list[Scorer], table: TableRecord, slices: Slices | None
) -> dict[str, tuple[Scorer, Slices | None]]:
    """List the scores to compute from a fit's stored predictions, as storage key → (metric, test-row slices or None).

    A scorer that needs the model is left out, and only the metrics that are the table's columns are sliced.
    """
    usable = [scorer for scorer in scorers if not scorer.needs_model]
    wanted: dict[str, tuple[Scorer, Slices | None]] = {scorer.key: (scorer, None) for scorer in usable}
    if slices and slices.sizes:
        for scorer in usable:
            if scorer.name in table.columns:
                wanted[sliced_scorer_key(scorer.key, slices.key)] = (scorer, slices)
    return wanted


def scores_of(evaluation: Evaluation, scorer: Scorer, slices: Slices | None, split: int) -> dict[str, Score]:
    """Compute one metric for one fit, on each subset of the test rows, or on each slice if `slices` is given."""
    if slices is None:
        return evaluation.score(scorer.metric(), scorer.conventions)
    parts = {part.name: partial(part.of_rows, split) for part in slices.sizes}
    return evaluation.score_parts(scorer.metric(), scorer.conventions, slices.subset, parts)

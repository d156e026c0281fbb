"""Scoring stored predictions by the metrics that they lack, which trains nothing."""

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
from mnar.bench.store.records import CellRecord, TableRecord, sliced
from mnar.reports.naming import cell_in_words
from mnar.reports.score import Score
from mnar.studies.slices import Slices


@dataclass(frozen=True)
class ScoringFault:
    table: str  # its key
    metric: str
    message: str
    traceback: str


def score_stored_predictions(
    store: Store, scorers: dict[str, list[Scorer]], slices: dict[str, Slices]
) -> list[ScoringFault]:
    """For every cell of the tables with these keys, whether or not this run named it."""
    tables = {table.key: table for table in store.all(TableRecord)}
    held_out = lru_cache(maxsize=16)(lambda key: HeldOut.from_arrays(store.arrays(key)))
    faults = []
    for cell in (cell for cell in store.all(CellRecord) if cell.table in scorers and cell.status != "failed"):
        table, found = tables[cell.table], dict[str, Scores]()
        where = cell_in_words(table.name, cell.method, cell.backbone, cell.setting)
        wanted = _wanted(scorers[cell.table], table, slices.get(cell.table))
        for fit, outcome in ((fit, each) for each in cell.outcomes if each.test_rows for fit in each.finals):
            scored = store.scorer_keys(fit)
            if not (lacking := {key: each for key, each in wanted.items() if key not in scored}):
                continue
            evaluation = Evaluation(held_out(outcome.test_rows), store.arrays(fit))
            for key, (scorer, its_slices) in lacking.items():
                try:
                    with watched([scorer.packed]):
                        found.setdefault(fit, {})[key] = scores_of(evaluation, scorer, its_slices, outcome.split)
                except (Exception, SystemExit) as error:
                    message = f"{where}: {scorer.name} cannot score it: {explain(error, files_of([scorer.packed]))}"
                    faults.append(ScoringFault(cell.table, scorer.name, message, traceback.format_exc()))
        store.put_scores(found)
    return faults


def _wanted(
    scorers: list[Scorer], table: TableRecord, slices: Slices | None
) -> dict[str, tuple[Scorer, Slices | None]]:
    """By the key of their scores. Only a table's columns are sliced."""
    able = [each for each in scorers if not each.needs_model]
    wanted: dict[str, tuple[Scorer, Slices | None]] = {each.key: (each, None) for each in able}
    if slices and slices.sizes:
        wanted |= {sliced(each.key, slices.key): (each, slices) for each in able if each.name in table.columns}
    return wanted


def scores_of(evaluation: Evaluation, scorer: Scorer, slices: Slices | None, split: int) -> dict[str, Score]:
    if slices is None:
        return evaluation.score(scorer.metric(), scorer.conventions)
    parts = {each.name: partial(each.of_rows, split) for each in slices.sizes}
    return evaluation.score_parts(scorer.metric(), scorer.conventions, slices.subset, parts)

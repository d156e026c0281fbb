"""Scoring stored predictions by the metrics that they lack, which trains nothing."""

import traceback
from dataclasses import dataclass
from functools import lru_cache

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import files_of, watched
from mnar.bench.fitting.evaluate import Evaluation
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.request import Scorer
from mnar.bench.fitting.result import Scores
from mnar.bench.store.database import Store
from mnar.bench.store.records import CellRecord, TableRecord
from mnar.reports.naming import cell_in_words


@dataclass(frozen=True)
class ScoringFault:
    table: str  # its key
    metric: str
    message: str
    traceback: str


def score_stored_predictions(store: Store, scorers: dict[str, list[Scorer]]) -> list[ScoringFault]:
    """For every cell of the tables with these keys, whether or not this run named it."""
    tables = {table.key: table for table in store.all(TableRecord)}
    held_out = lru_cache(maxsize=16)(lambda key: HeldOut.from_arrays(store.arrays(key)))
    faults = []
    for cell in (cell for cell in store.all(CellRecord) if cell.table in scorers and cell.status != "failed"):
        table, found = tables[cell.table], dict[str, Scores]()
        where = cell_in_words(table.name, cell.method, cell.backbone, cell.setting)
        for fit, test_rows in _fits_with_predictions(cell).items():
            scored = store.scorer_keys(fit)
            lacking = [each for each in scorers[cell.table] if each.key not in scored and not each.needs_model]
            if not lacking:
                continue
            evaluation = Evaluation(held_out(test_rows), store.arrays(fit))
            for scorer in lacking:
                try:
                    with watched([scorer.packed]):
                        found.setdefault(fit, {})[scorer.key] = evaluation.score(scorer.metric(), scorer.conventions)
                except (Exception, SystemExit) as error:
                    message = f"{where}: {scorer.name} cannot score it: {explain(error, files_of([scorer.packed]))}"
                    faults.append(ScoringFault(cell.table, scorer.name, message, traceback.format_exc()))
        store.put_scores(found)
    return faults


def _fits_with_predictions(cell: CellRecord) -> dict[str, str]:
    """The keys of its final fits, with those of their test rows."""
    return {fit: outcome.test_rows for outcome in cell.outcomes if outcome.test_rows for fit in outcome.finals}

"""Scoring stored predictions by the metrics that they lack, which trains nothing."""

import traceback
from functools import lru_cache

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import files_of, running
from mnar.bench.execution.error_log import ErrorLog
from mnar.bench.fitting.evaluate import Evaluation
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.request import Scorer
from mnar.bench.fitting.result import Scores
from mnar.bench.store.database import Store
from mnar.bench.store.records import CellRecord, TableRecord
from mnar.reports.naming import cell_in_words


def score_stored_predictions(store: Store, scorers: dict[str, list[Scorer]], log: ErrorLog) -> list[str]:
    """For every cell of these tables, whether or not this run named it. Returns the failures."""
    tables = {table.key: table for table in store.all(TableRecord)}
    held_out = lru_cache(maxsize=16)(lambda key: HeldOut.from_arrays(store.arrays(key)))
    failures: dict[str, None] = {}
    for cell in (cell for cell in store.all(CellRecord) if cell.table in scorers and cell.status == "done"):
        table, found = tables[cell.table], dict[str, Scores]()
        where = cell_in_words(table.study, table.dataset.name, table.protocol, cell.method, cell.backbone, cell.setting)
        for test_rows, fit in (
            (each.test_rows, fit) for each in cell.outcomes if each.test_rows for fit in each.finals
        ):
            scored = store.scorer_keys(fit)
            lacking = [each for each in scorers[cell.table] if each.key not in scored and not each.needs_model]
            if not lacking:
                continue
            evaluation = Evaluation(held_out(test_rows), store.arrays(fit))
            for scorer in lacking:
                try:
                    with running([scorer.packed]):
                        found.setdefault(fit, {})[scorer.key] = evaluation.score(scorer.metric(), scorer.conventions)
                except Exception as error:
                    log.add(f"{where}, {scorer.name}", traceback.format_exc())
                    failures[f"{where}: {scorer.name} cannot score it: {explain(error, files_of([scorer.packed]))}"] = (
                        None
                    )
        store.put_scores(found)
    return list(failures)

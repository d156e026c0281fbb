"""Measures how much training is saved by pruning trials and by their shorter patience, and how much score is lost.

Run it as `python tests/measure/short_trials.py OUT`. It keeps its runs in the folder OUT, and resumes there.
It makes the same searches three times: with neither rule, with pruning alone, and with both. It measures training by
the number of validations, since those come at a fixed interval of steps. It uses no test score.
"""

import contextlib
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from mnar.bench import run
from mnar.bench.store.opening import reading
from mnar.bench.store.reading import read_results

DATASETS, METHODS = ["coat", "cm100k", "kuairand-subset"], ["naive", "ips", "dr-jl", "dirl"]
WITHOUT_PRUNING = patch("mnar.studies.pruning.Pruner.of", return_value=None)
WITH_FULL_PATIENCE = patch("mnar.studies.parameters.TRIALS_SHARE_OF_PATIENCE", 1.0)
RULES = {"neither": [WITHOUT_PRUNING, WITH_FULL_PATIENCE], "pruning": [WITH_FULL_PATIENCE], "both": []}


def searches(rules, out):
    """Make the searches under these rules. For each, yield its table, its number of validations and its best score."""
    with contextlib.ExitStack() as patches:
        for change in RULES[rules]:
            patches.enter_context(change)
        run(datasets=DATASETS, methods=METHODS, splits=3, out=out)
    with reading(out) as store:
        tables = read_results(store, out).tables
    for table in tables:
        for search in (split for cell in table.cells if cell.method in METHODS for split in cell.splits):
            validations = sum(len(trial.curve) for trial in search.trials)
            yield rules, table.dataset.name, table.protocol, validations, search.trials[search.chosen].score


if __name__ == "__main__":
    rows = [row for rules in RULES for row in searches(rules, Path(sys.argv[1], rules))]
    found = pd.DataFrame(rows, columns=["rules", "dataset", "protocol", "validations", "score"])
    totals = found.groupby(["rules", "dataset", "protocol"]).sum()
    change = 100 * (totals - totals.loc["neither"]) / totals.loc["neither"].abs()
    print(f"The change in percent, over {len(found) // len(RULES)} searches. A higher score is better.")
    print(change.unstack("rules").drop(columns="neither", level="rules").round(2))

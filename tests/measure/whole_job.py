"""Seconds for a user's whole job on kuairand-subset, here and in Cornac: `python tests/measure/whole_job.py OUT`.

Needs `pip install cornac`. The job is MF with 30 trials, five seeds and NDCG@5, each side with its own tools and one
core. Cornac selects by RMSE, which is its cheapest way, and ranks the whole catalogue, which is its only way.
Ours also starts a worker, tunes the reference rows and writes its report. Neither side's imports are timed.
"""

import sys
import time
from pathlib import Path

import cornac
from cornac.hyperopt import Continuous, Discrete, RandomSearch

import mnar.bench.runner  # noqa: F401  `run` would import it when it is first called
from mnar.bench import run
from mnar.datasets.catalog import Catalog
from mnar.studies.protocols.base import BINARY
from mnar.studies.splitters.split import make_split

SPACE = [
    Discrete("k", [5, 10, 20, 30, 40, 64]),
    Discrete("use_bias", [False, True]),
    Discrete("max_iter", [10, 20, 50, 100]),
    Continuous("learning_rate", 0.001, 0.03),
    Continuous("lambda_reg", 0.001, 0.3),
]


def theirs():
    """Seconds in all, and of those for ranking."""
    started = time.perf_counter()
    split = make_split(Catalog.at(None, offline=True).load("kuairand-subset"), BINARY.usual_split())
    log, validation, test = (
        list(zip(rows.users.tolist(), rows.items.tolist(), rows.labels.tolist(), strict=True))
        for rows in (split.log, split.validation.rows, split.test)
    )
    data = cornac.eval_methods.BaseMethod.from_splits(log, test, validation, rating_threshold=0.5, seed=1)
    search = RandomSearch(cornac.models.MF(seed=1), SPACE, cornac.metrics.RMSE(), data, n_trails=30)
    search.fit(data.train_set, data.val_set)
    ranking = 0.0
    for seed in range(1, 6):
        model = cornac.models.MF(**search.best_params, seed=seed)
        result, _ = data.evaluate(model, [cornac.metrics.NDCG(k=5)], user_based=True, show_validation=False)
        ranking += result.metric_avg_results["Test (s)"]
    return time.perf_counter() - started, ranking


def ours(out):
    """Seconds in all."""
    started = time.perf_counter()
    run(datasets="kuairand-subset", methods="naive", splits=1, trials=30, jobs=1, out=out)
    return time.perf_counter() - started


if __name__ == "__main__":
    in_cornac, of_ranking = theirs()
    here = ours(Path(sys.argv[1]))
    print(f"Cornac: {in_cornac:.1f} s, of which {of_ranking:.1f} s rank. mnar-bench: {here:.1f} s.")

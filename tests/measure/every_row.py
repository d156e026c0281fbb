"""`fit` against the run's own fits, on random rows that neither has met: half of each dataset's are kept back.

Takes the names of datasets. The run is the shortlist's, with `ips` and `pooled` beside it.
"""

import contextlib
import io
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from mnar.bench import fit, refit, run
from mnar.datasets.catalog import Catalog

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import frame_of, value_of

METHODS = ["naive", "ips", "pooled", "blend"]


def measured(dataset, out):
    is_fresh = np.random.default_rng(1).random(len(dataset.unbiased)) < 0.5
    log, given, fresh = dataset.log, dataset.unbiased.where(~is_fresh), dataset.unbiased.where(is_fresh)
    is_known = np.isin(fresh.users, [*log.users, *given.users]) & np.isin(fresh.items, [*log.items, *given.items])
    fresh = fresh.where(is_known & ~fresh.also_in(log)).binarised(dataset.positive_above)
    frames = {
        "train": frame_of(log.binarised(dataset.positive_above)),
        "test": frame_of(given.binarised(dataset.positive_above)),
    }
    run("shortlist", **frames, methods=METHODS, out=out)
    for method in METHODS:
        models = [fit(method, out=out), *(refit(method, out=out, split=split) for split in range(5))]
        on_all, *of_run = (value_of("ndcg@5", fresh, each.predict(fresh.users, fresh.items)) for each in models)
        yield method, np.mean(of_run), max(of_run), on_all


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(io.StringIO()):
            lines = list(measured(Catalog.at(None).load(name), out))
        print(name, pd.DataFrame(lines, columns=["NDCG@5", "the run's mean", "its best", "fit"]).round(3), sep="\n")

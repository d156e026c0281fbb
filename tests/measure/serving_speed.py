"""Fitting ALS, and every user's top ten, beside the package `implicit`: one thread, 64 dimensions, in turns.

Needs `pip install implicit`. Takes the names of datasets, of which it uses the log's clicks.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from mnar.bench.serving.live import LiveMethod
from mnar.bench.serving.model import Fitted, pair_matrix
from mnar.bench.serving.model_file import Facts
from mnar.datasets.catalog import Catalog
from mnar.methods import View
from mnar.methods.builtin.ials import Ials
from mnar.methods.builtin.naive import Naive
from mnar.studies.scale import Scale

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import task_of, value_of

DIM, TURNS = 64, 5


def side_by_side(what, ours, theirs):
    seconds = np.empty((TURNS, 2))
    for turn, side in np.ndindex(seconds.shape):
        started = time.perf_counter()
        (ours, theirs)[side]()
        seconds[turn, side] = time.perf_counter() - started
    own, other = np.median(seconds, axis=0)
    print(f"  {what}: ours {own:.2f} s, implicit {other:.2f} s, {other / own:.2f} times as fast")


def compare(dataset):
    shape = dataset.n_users, dataset.n_items
    log = dataset.log.where(dataset.log.labels > dataset.positive_above).binarised(dataset.positive_above)
    task, clicks = task_of(log, shape, "implicit"), csr_matrix((log.labels, (log.users, log.items)), shape, np.float32)
    ours, theirs = Ials(dim=DIM), []

    def fit_theirs():  # their alpha is a click's whole weight
        theirs[:] = [AlternatingLeastSquares(DIM, ours.penalty, 1 + ours.alpha, num_threads=1, random_state=1)]
        theirs[0].fit(clicks, show_progress=False)

    side_by_side("ALS", lambda: ours.fit(task), fit_theirs)
    test = dataset.unbiased.where(~dataset.unbiased.also_in(log)).binarised(dataset.positive_above)
    for side, predict in {
        "ours": ours.predict,
        "implicit": View("", theirs[0].user_factors, theirs[0].item_factors).at,
    }.items():
        print(f"    NDCG@5 of {side}: {value_of('ndcg@5', test, predict(test.users, test.items)):.4f}")

    ids, has_trained = map(pd.Index, (dataset.user_ids, dataset.item_ids)), np.ones(dataset.n_users, bool)
    facts = Facts("", {}, *ids, pair_matrix([log], shape), has_trained, Scale())
    for name, method in {
        "MF": Naive(dim=DIM, patience=0),
        "MF with bias terms": Naive(dim=DIM, biases=True, patience=0),
    }.items():
        method.fit(task)
        model = Fitted(facts, LiveMethod(method, [], *shape))
        side_by_side(f"top ten by {name}", model.recommend, lambda: theirs[0].recommend(np.arange(shape[0]), clicks))


if __name__ == "__main__":
    torch.set_num_threads(1)
    threadpool_limits(1)
    for name in sys.argv[1:] or ("kuairand-subset", "kuairec-likes"):
        print(name)
        compare(Catalog.at(None).load(name))

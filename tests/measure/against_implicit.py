"""Our `ials` and `bpr` beside those of the package `implicit`, on the same splits of Coat or of the dataset named.

Needs `pip install implicit`. iALS has the same objective on both sides, so it gets the same parameters. BPR's
optimisers differ, so each side takes the best of a small grid on the validation rows.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import torch
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from mnar.bench.fitting.predict import predict_for_metric
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator
from mnar.datasets.catalog import Catalog
from mnar.methods.builtin.bpr import Bpr
from mnar.methods.builtin.ials import Ials
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.splitters.split import make_split

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import BUILT_IN, spec_of

torch.set_num_threads(1)
threadpool_limits(1)
dataset, ndcg = Catalog.at(None).load(sys.argv[1] if sys.argv[1:] else "coat"), BUILT_IN.metric("ndcg@5")


def ours(method, task):
    method.fit(task)
    return method.predict


def theirs(model, task):
    shape = task.n_users, task.n_items
    model.fit(csr_matrix((task.log.labels, (task.log.users, task.log.items)), shape), show_progress=False)
    return lambda users, items: (model.user_factors[users] * model.item_factors[items]).sum(1)


def their_als(task):
    """Their alpha is a click's whole weight, which is 1 + α."""
    return AlternatingLeastSquares(30, regularization=30.0, alpha=11.0, use_cg=False, random_state=task.seed)


def their_bprs(task):
    for rate, penalty, epochs in itertools.product((0.01, 0.05), (0.001, 0.01, 0.1), (30, 150)):
        yield BayesianPersonalizedRanking(30, rate, penalty, iterations=epochs, num_threads=1, random_state=task.seed)


def our_bprs():
    for lr, decay in itertools.product((0.01, 0.03, 0.1), (0.003, 0.03, 0.1, 0.3)):
        yield Bpr(lr=lr, decay=decay, biases=True)  # theirs has items' offsets


scores = {}
for number in range(5):
    split = make_split(dataset, spec_of("implicit", number=number))
    task = Recipe(Bpr, None, {}, number, "implicit").task(
        Validator(ValidationScorer(split, ndcg, Conventions())), "cpu"
    )
    predictors = {
        "ials, ours": ours(Ials(), task),
        "ials, theirs": theirs(their_als(task), task),
        "bpr, ours": max((ours(each, task) for each in our_bprs()), key=task.validate),
        "bpr, theirs": max((theirs(each, task) for each in their_bprs(task)), key=task.validate),
    }
    tested = {
        name: predict_for_metric(ndcg, each, split, split.subsets["all"], Conventions())
        for name, each in predictors.items()
    }
    for name, rows in tested.items():
        scores.setdefault(f"NDCG@5 of {name}", []).append(ndcg.value(rows))
    both = (tested[f"ials, {side}"].predictions for side in ("ours", "theirs"))
    scores.setdefault("correlation of the two ials", []).append(np.corrcoef(*both)[0, 1])
for name, values in scores.items():
    print(f"{name}: {np.mean(values):.4f} ± {np.std(values, ddof=1):.4f}")

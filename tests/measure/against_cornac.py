"""Seconds for our MF and Cornac's to come within 1% of Cornac's best validation MSE.

Needs `pip install cornac`. The ratings are simulated, in Yahoo!R3's shape.
Each side tries twelve settings at d = 64 on one thread, and its fastest counts.
Indexing the log is left out on both sides, and so is Cornac's validation.
"""

import itertools
import sys
import time
from dataclasses import replace
from pathlib import Path

import cornac
import numpy as np
import torch

from mnar.datasets.sources.simulator import simulate
from mnar.methods.builtin.naive import Naive

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import task_on

BATCH_SIZE = 2**14
torch.set_num_threads(1)
task = task_on(simulate(15_400, 1000, 311_704, 54_000).dataset, Naive, "rating")
order = np.random.default_rng(0).permutation(len(task.log))  # Cornac's SGD takes the rows as they come
pairs = tuple(column[order] for column in (task.log.users, task.log.items, task.log.labels))
users, items = ({index: index for index in range(count)} for count in (task.n_users, task.n_items))
log = cornac.data.Dataset(task.n_users, task.n_items, users, items, pairs)


def ours(lr, count_penalty, embedding_sd):
    curve, started = [], time.perf_counter()

    def validate(predict):
        score = task.validate(predict)
        curve.append((time.perf_counter() - started, -score))
        return score

    settings = {"lr": lr, "count_penalty": count_penalty, "embedding_sd": embedding_sd, "batch_size": BATCH_SIZE}
    Naive(dim=64, decay=0, max_steps=3000, **settings).fit(replace(task, validate=validate))
    return curve


def theirs(lr, penalty):
    """Two epochs at a time, each call going on from the last one's factors."""
    curve, seconds, factors = [], 0.0, None
    for _ in range(40):
        model = cornac.models.MF(
            k=64, max_iter=2, learning_rate=lr, lambda_reg=penalty, use_bias=False, seed=1, init_params=factors
        )
        started = time.perf_counter()
        model.fit(log)
        seconds += time.perf_counter() - started
        factors = {"U": model.u_factors, "V": model.i_factors}
        curve.append((seconds, -task.validate(lambda u, i, f=factors: (f["U"][u] * f["V"][i]).sum(1))))
    return curve


Naive(max_steps=1).fit(task)
curves = {
    "mnar-bench": [ours(*each) for each in itertools.product((0.002, 0.003, 0.005), (0.07, 0.1), (0.003, 0.01))],
    "Cornac": [theirs(*each) for each in itertools.product((0.003, 0.01, 0.03), (0.01, 0.02, 0.05, 0.1))],
}
bests = {name: min(error for curve in each for _, error in curve) for name, each in curves.items()}
target = 1.01 * bests["Cornac"]
for name, each in curves.items():
    seconds = min((seconds for curve in each for seconds, error in curve if error <= target), default=np.inf)
    print(f"{name}: best MSE {bests[name]:.4f}; reaches {target:.4f} in {seconds:.2f} s")

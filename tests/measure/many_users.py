"""What ten times the users and rows cost `naive`: for a step, and to reach its best validation score. Simulated."""

import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mnar.datasets.dataset import Dataset, Interactions, numbered_ids
from mnar.datasets.sources.simulator import World
from mnar.methods.builtin.naive import Naive
from mnar.methods.training.duration import step_limits

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import task_on

ITEMS, BATCH = 2000, 60_000


def dataset_of(n_users):
    """Three logged rows for each user, and a random one for every other user."""
    world, rng = World(n_users, ITEMS, seed=0), np.random.default_rng(0)

    def rows(count, shares):
        cells = np.unique(rng.integers(n_users, size=count) * ITEMS + rng.choice(ITEMS, count, p=shares))
        users, items = np.divmod(cells, ITEMS)
        taste = (world.tastes[users] * world.traits[items]).sum(1) + world.leniency[users, 0] + world.quality[items]
        return Interactions(users, items, (3 + taste + 0.4 * rng.normal(size=len(cells))).round().clip(1, 5))

    log, tested = rows(3 * n_users, world.popularity / world.popularity.sum()), rows(n_users // 2, None)
    return Dataset(
        name="simulated", log=log, unbiased=tested, user_ids=numbered_ids(n_users), item_ids=numbered_ids(ITEMS),
        label_range=(1.0, 5.0), positive_above=3.0, simulated=True,
    )  # fmt: skip


def seconds_a_step(task, **params):
    method = Naive(batch_size=BATCH, **params)
    method._prepare(task)
    times = []
    for batch in (method.batches * 6)[:30]:
        started = time.perf_counter()
        method.step(batch)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def to_its_best(task, **params):
    curve, started = [], time.perf_counter()

    def validate(predict):
        score = task.validate(predict)
        curve.append((-score, time.perf_counter() - started))
        return score

    Naive(batch_size=BATCH, **step_limits(len(task.log), BATCH), **params).fit(replace(task, validate=validate))
    return min(curve)


if __name__ == "__main__":
    torch.set_num_threads(1)
    tasks = [task_on(dataset_of(n_users), Naive, "rating") for n_users in (100_000, 1_000_000)]
    for params in ({}, {"biases": True}, {"biases": True, "decay": 0.7, "lr": 0.01}, {"backbone": "ncf"}):
        small, large = (seconds_a_step(task, **params) for task in tasks)
        print(f"{params}\n  a step: {1000 * small:.0f} ms, then {1000 * large:.0f} ms ({large / small:.1f}×)")
        (error, small), (its_error, large) = (to_its_best(task, **params) for task in tasks)
        print(f"  MSE {error:.4f} in {small:.1f} s, then {its_error:.4f} in {large:.1f} s ({large / small:.1f}×)")

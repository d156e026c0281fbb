"""Renews the costs behind a run's expected time: `python tests/measure/step_costs.py`, on an idle machine.

It times a step of each gradient method on MF, and of `naive` on each backbone, on two sizes of simulated log.
"""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from mnar.bench.execution.progress import STEP_COSTS
from mnar.bench.execution.worker import keep_freed_memory
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator
from mnar.bench.plugins.loading import LoadedCode
from mnar.datasets.sources.simulator import simulate
from mnar.methods import GradientMethod
from mnar.studies.protocols.base import PROTOCOLS
from mnar.studies.splitters.split import make_split

BUILT_IN, STEPS = LoadedCode().components, 12
DATASETS = [
    replace(each.dataset, user_features=np.tile(each.user_features, 10), item_features=np.tile(each.item_features, 10))
    for each in (simulate(300, 300, 7_000, 5_000), simulate(12_000, 4_000, 60_000, 50_000))
]


def rows_and_seconds(method, backbone, dataset):
    """Of the median step."""
    protocol = PROTOCOLS[method.protocols[0]]
    spec = protocol.usual_split(with_sample=method.needs_sample)
    validation_scorer = ValidationScorer(make_split(dataset, spec), BUILT_IN.metric("mse"), protocol.conventions)
    recipe = Recipe(
        method, backbone, {"backbone": backbone.name, "max_steps": STEPS, "patience": 0}, 1, protocol.base, True
    )
    model, seconds = recipe.build(), []

    def timed(batch, step=model.step):
        started = time.perf_counter()
        step(batch)
        seconds.append(time.perf_counter() - started)

    model.step = timed
    model.fit(recipe.task(Validator(validation_scorer), "cpu"))
    return min(len(validation_scorer.split.log), backbone.batch_size), pd.Series(seconds).median()


def cost(method, backbone):
    (few, short), (many, long) = (rows_and_seconds(method, backbone, each) for each in DATASETS)
    by_row = max(long - short, 0) / (many - few)
    return round(max(short - few * by_row, 0) * 1e3, 2), round(by_row * 1e9)


if __name__ == "__main__":
    torch.set_num_threads(1)
    keep_freed_memory()
    methods = {name: each for name, each in BUILT_IN.methods.items() if issubclass(each, GradientMethod)}
    lines = [(name, *cost(method, BUILT_IN.backbones["mf"])) for name, method in sorted(methods.items())]
    lines += [(name, *cost(methods["naive"], backbone)) for name, backbone in BUILT_IN.backbones.items()]
    pd.DataFrame(lines, columns=["name", "ms", "ns_per_row"]).to_csv(STEP_COSTS, index=False)

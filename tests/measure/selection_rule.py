"""Test NDCG@5 on unseen pairs of what each rule selects: `python tests/measure/selection_rule.py simulated|jester`.

All rules choose a trial and a checkpoint among the same 20 random trials, each with its own early stopping. That is
repeated for 4 sets of trials, with 5 draws of the validation rows each. Each simulated set has data of its own.
"""

import contextlib
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from mnar.bench.fitting.predict import BadPredictions, predict_for_metric
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator
from mnar.bench.planning.search import Search
from mnar.bench.plugins.loading import LoadedCode
from mnar.datasets.catalog import Catalog
from mnar.datasets.sources.simulator import simulate
from mnar.methods.space import ON_REQUEST
from mnar.methods.training.duration import validation_interval
from mnar.studies.parameters import MethodSetup
from mnar.studies.protocols.base import BINARY
from mnar.studies.splitters.split import make_split

RULES, METHODS, SETS, DRAWS, TRIALS = ("auc", "ndcg@5", "discount@5"), ("naive", "ips", "cvib"), 4, 5, 20
BUILT_IN = LoadedCode().components


class AllHaveStopped(Exception):
    pass


@dataclass
class Chooser:
    """One rule on one draw."""

    validation_scorer: ValidationScorer
    best: float = -np.inf
    chosen: object = None

    def start_trial(self, patience):
        self.best_of_trial, self.patience, self.left = -np.inf, patience, patience

    def see(self, predict):
        score, self.left = self.validation_scorer.score(predict), self.left - 1
        if score > self.best_of_trial:
            self.best_of_trial, self.left = score, self.patience
        if score > self.best:
            self.best, self.chosen = score, predict

    def test_score(self):
        ndcg, split = BUILT_IN.metric("ndcg@5"), self.validation_scorer.split
        return ndcg.value(
            predict_for_metric(ndcg, self.chosen, split, split.subsets_with_unseen["unseen"], BINARY.conventions)
        )


def run_trial(recipe, choosers):
    method, task = recipe.build(), recipe.task(Validator(choosers[0].validation_scorer), "cpu")

    def validate(_):
        matrix = method.predict_catalogue(np.arange(task.n_users), task.n_items)
        for chooser in (each for each in choosers if each.left):
            chooser.see(lambda users, items: matrix[users, items])
        if not any(each.left for each in choosers):
            raise AllHaveStopped
        return len(task.curves.get("validation", ()))  # it always rises, so that only the choosers stop the fit

    batches = -(-len(task.log) // recipe.backbone.batch_size)
    for chooser in choosers:
        chooser.start_trial(method.patience // validation_interval(batches, method.patience))
    with contextlib.suppress(AllHaveStopped, BadPredictions):
        method.fit(replace(task, validate=validate))


def measure(dataset, name, number):
    splits = [make_split(dataset, replace(BINARY.usual_split(), number=number * DRAWS + at)) for at in range(DRAWS)]
    choosers = {
        (draw, rule): Chooser(ValidationScorer(split, BUILT_IN.metric(rule), BINARY.conventions))
        for draw, split in enumerate(splits)
        for rule in RULES
    }
    setup = MethodSetup.of(BUILT_IN.methods[name], BUILT_IN.backbones["mf"])
    setup = setup.narrowed(dict.fromkeys(ON_REQUEST, "tune"), "")
    search = Search(setup.space, setup.start, TRIALS, number, {})
    trials = [params for batch in iter(search.ask, []) for params in batch]  # told no score, it draws at random
    for seed, params in enumerate(trials, number * TRIALS):
        run_trial(Recipe(setup.method, setup.backbone, params, seed, "binary"), list(choosers.values()))
    return [(name, number, *key, chooser.test_score()) for key, chooser in choosers.items()]


if __name__ == "__main__":
    torch.set_num_threads(1)
    rows = []
    for number in range(SETS):
        data = simulate(seed=number).dataset if sys.argv[1] == "simulated" else Catalog.at(None).load(sys.argv[1])
        rows += [row for name in METHODS for row in measure(data, name, number)]
    scores = pd.DataFrame(rows, columns=["method", "set", "draw", "rule", "ndcg"])
    by_set = scores.pivot_table("ndcg", ["method", "set"], "rule")
    print(by_set.groupby("method").mean().round(4))
    leads = by_set.rsub(by_set["discount@5"], axis=0).groupby("set").mean()
    print(
        "The lead of discount@5, with its standard error over the sets:", leads.agg(["mean", "sem"]).round(4), sep="\n"
    )

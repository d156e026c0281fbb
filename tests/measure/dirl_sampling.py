"""What sampling costs DIRL: on Coat at the comparison setting and at its defaults, and at Yahoo!R3's shape."""

import sys
from pathlib import Path

import numpy as np
import torch

from mnar.bench.speed.plain_torch import PlainDirl
from mnar.datasets.catalog import Catalog
from mnar.datasets.sources.simulator import simulate
from mnar.methods.builtin.dirl import Dirl
from mnar.methods.training.decay import collapse_point

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import task_on, value_of

torch.set_num_threads(1)
coat = Catalog.at(None).load("coat")
test = coat.unbiased.binarised(3)
for exact in (True, False):
    found = []
    for seed in (1, 2, 3):
        task = task_on(coat, Dirl, "binary", seed)
        method = Dirl(dim=64, lr=0.01, decay=1e-4 / collapse_point(task), patience=0, exact=exact)
        method.fit(task)
        found.append(value_of("ndcg@5", test, method.predict(test.users, test.items)))
    print(f"Coat, exact={exact}: NDCG@5 {np.mean(found):.3f} ± {np.std(found, ddof=1):.3f}", flush=True)

for name in ("sampled", "plain PyTorch"):
    found = []
    for seed in range(1, 26):
        curve, method = [], Dirl(dim=64)
        task = task_on(coat, Dirl, "binary", seed, curve=curve)
        if name == "sampled":
            method.fit(task)
        else:
            PlainDirl(task, method).fit()
        found.append(max(curve))
    print(f"Coat, 25 seeds, {name}: validation score {np.mean(found):.3f} ± {np.std(found, ddof=1):.3f}", flush=True)

large = simulate(15_400, 1000, 311_704, 54_000).dataset
for exact in (False, True):
    curve = []
    Dirl(dim=64, exact=exact).fit(task_on(large, Dirl, "binary", curve=curve))
    print(f"simulated at Yahoo!R3's shape, exact={exact}: validation score {max(curve):.4f}", flush=True)

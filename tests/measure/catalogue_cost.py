"""Seconds and peak memory to rank the whole catalogue with MF for the test users of kuairand-subset, on one thread."""

import resource
import sys
import time
from pathlib import Path

import numpy as np
import torch

from mnar.bench.fitting.predict import predict_for_metric
from mnar.datasets.catalog import Catalog
from mnar.methods.builtin.naive import Naive
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.splitters.split import make_split

sys.path.insert(0, str(Path(__file__).parents[1]))
from helpers import BUILT_IN, spec_of, task_on

torch.set_num_threads(1)
dataset, method, ndcg = (
    Catalog.at(None).load("kuairand-subset"),
    Naive(dim=64, max_steps=25),
    BUILT_IN.metric("ndcg@20"),
)
method.fit(task_on(dataset, method, "implicit"))
split = make_split(dataset, spec_of("implicit", catalogue=True))
started = time.perf_counter()
rows = predict_for_metric(ndcg, method.predict, split, split.subsets["all"], Conventions())
ndcg.measure(rows)
print(f"{len(np.unique(rows.users)):,} users × {dataset.n_items:,} items: {time.perf_counter() - started:.1f} s")
print(f"peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024:,} MB")

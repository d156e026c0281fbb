"""One fit: train a method on a split, and score it. A pure function of its arguments."""

import platform
import random
import time
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np
import torch

from mnar.bench.fitting.result import FitResult
from mnar.datasets.dataset import Dataset, Floats, Indices
from mnar.methods import Method, Task
from mnar.methods.method import Predictor
from mnar.studies.metrics.probes import probe
from mnar.studies.metrics.ranking import auc, mse, score
from mnar.studies.protocols.splits import Split, SplitSpec, make_split

split_of = lru_cache(maxsize=2)(make_split)


class BadPredictions(ValueError):
    """Predictions that cannot be scored."""


@dataclass(frozen=True)
class FitSpec:
    view: SplitSpec
    params: dict[str, Any]
    seed: int
    kind: Literal["trial", "final", "probed"]  # a trial never meets a test row


def perform(fit: FitSpec, method_type: type[Method], dataset: Dataset, device: str) -> FitResult:
    split = split_of(dataset, fit.view)
    versions = {"python": platform.python_version(), "torch": str(torch.__version__), "numpy": np.__version__}
    curve: list[float] = []
    record = FitResult("ok", fit.params, fit.seed, curve=curve, versions=versions)
    # A method should draw from task.seed. One that uses a global generator still repeats.
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(fit.seed)
    try:
        started = time.perf_counter()
        method = method_type(**fit.params)
        method.fit(task_for(method, split, fit, device, curve))
        record = replace(record, seconds=time.perf_counter() - started)
        record = replace(record, score=validation_score(method.predict, split, fit.view.protocol))
        return record if fit.kind == "trial" else _tested(record, method, split, fit.kind == "probed")
    except BadPredictions as error:
        return replace(record, status="diverged", score=None, cause=str(error))


def task_for(method: Method, split: Split, fit: FitSpec, device: str, curve: list[float]) -> Task:
    def validate(predict: Predictor) -> float:
        curve.append(validation_score(predict, split, fit.view.protocol))
        return curve[-1]

    return Task(
        log=split.log,
        n_users=len(split.users),
        n_items=len(split.items),
        protocol=fit.view.protocol,
        label_range=split.label_range,
        seed=fit.seed,
        device=device,
        sample=split.sample if method.needs_sample else None,
        validate=validate,
    )


def validation_score(predict: Predictor, split: Split, protocol: str) -> float:
    rows = split.validation
    predictions = checked(predict, rows.users, rows.items)
    if protocol == "binary":
        return auc(rows.labels > split.positive_above, predictions)
    return -mse(rows.labels, predictions, split.label_range)


def checked(predict: Predictor, users: Indices, items: Indices) -> Floats:
    predictions = np.asarray(predict(users, items), dtype=np.float64)
    if predictions.shape != users.shape:
        raise BadPredictions(f"predict returned the wrong shape: {predictions.shape} instead of {users.shape}")
    if bad := np.count_nonzero(~np.isfinite(predictions)):
        raise BadPredictions(f"predict returned NaN or infinity for {bad:,} of {len(users):,} pairs")
    return predictions


def _tested(record: FitResult, method: Method, split: Split, probed: bool) -> FitResult:
    predict = partial(checked, method.predict)
    scored = partial(
        score, n_users=len(split.users), label_range=split.label_range, positive_above=split.positive_above
    )
    predictions = predict(split.test.users, split.test.items)
    subsets = {"all": scored(split.test, predictions)}
    unseen = ~split.test.also_in(split.log)
    if unseen.any():
        subsets["unseen"] = subsets["all"] if unseen.all() else scored(split.test.where(unseen), predictions[unseen])
    if split.uniform:
        subsets["uniform"] = scored(split.uniform, predict(split.uniform.users, split.uniform.items))
    metrics = {name: dict(scores.overall) for name, scores in subsets.items()}
    if probed:
        metrics["all"] |= probe(method, predict, split, predictions)
    per_user = np.array([scores.per_user for scores in subsets.values()], dtype="<f4")
    return replace(record, metrics=metrics, per_user=zlib.compress(per_user.tobytes()))

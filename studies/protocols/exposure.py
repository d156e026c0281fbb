"""KuaiRec's rules for exposing part of a fully observed matrix (Gao et al., CIKM 2022)."""

from collections.abc import Callable

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices


def exposure_keys(dataset: Dataset, rule: str, items: Indices, cells: Indices, rng: np.random.Generator) -> Floats:
    """A key per cell, given as its position in `items`. The smallest keys are a weighted draw."""
    keys: Floats = rng.standard_exponential(len(cells)) / EXPOSURE_RULES[rule](dataset, items)[cells]
    return keys


def _positive(dataset: Dataset, items: Indices) -> Floats:
    """An item's positives in the log, and at least 1."""
    liked = dataset.log.items[dataset.log.labels > dataset.positive_above]
    return np.bincount(liked, minlength=dataset.n_items)[items].clip(1).astype(np.float64)


def _popularity(dataset: Dataset, items: Indices) -> Floats:
    """An item's rank by rows in the log, to the power −½."""
    counts = np.bincount(dataset.log.items, minlength=dataset.n_items)[items]
    weights: Floats = (1.0 + np.argsort(np.argsort(-counts, kind="stable"))) ** -0.5
    return weights


def _uniform(dataset: Dataset, items: Indices) -> Floats:
    return np.ones(len(items))


EXPOSURE_RULES: dict[str, Callable[[Dataset, Indices], Floats]] = {
    "positive": _positive,
    "popularity": _popularity,
    "uniform": _uniform,
}

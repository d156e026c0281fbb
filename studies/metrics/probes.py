"""DIRL's probes. They run after selection, and never feed back into a model."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Interactions, Mask
from mnar.methods.method import Method, Predictor
from mnar.studies.protocols.splits import Split

_MOST_ROWS = 50_000


def probe(method: Method, predict: Predictor, split: Split, on_test: Floats) -> dict[str, float]:
    """Every draw is the same for all methods and seeds."""
    rng = np.random.default_rng(0)
    log, test = (rows.where(rng.permutation(len(rows)) < _MOST_ROWS) for rows in (split.log, split.test))
    anywhere = predict(*(rng.integers(len(each), size=_MOST_ROWS) for each in (split.users, split.items)))
    above = split.positive_above
    probes = {
        "prediction-gap": predict(log.users, log.items).mean() - anywhere.mean(),
        "label-gap": split.log.labels.mean() - split.test.labels.mean(),
        "zero-one": ((on_test > above) != (split.test.labels > above)).mean(),
    }
    sources = [_represented(method, rows, above, rng) for rows in (log, test)]
    if sources[0] and sources[1]:
        probes |= discriminability(sources[0], sources[1])
    return {name: float(value) for name, value in probes.items()}


Source = tuple[NDArray[Any], Mask]  # representations and labels, in random order


def discriminability(log: Source, test: Source) -> dict[str, float]:
    """1 − λ*/2, where λ* is one classifier's 0-1 error on the log plus that on the test rows."""
    from sklearn.linear_model import LogisticRegression  # a second to import, and few workers need it
    from sklearn.preprocessing import StandardScaler

    fitted = [(vectors[::2], labels[::2]) for vectors, labels in (log, test)]
    held_out = [(vectors[1::2], labels[1::2]) for vectors, labels in (log, test)]
    vectors, labels = map(np.concatenate, zip(*fitted, strict=True))
    weights = np.concatenate([np.full(len(each), len(labels) / 2 / len(each)) for _, each in fitted])
    scaler = StandardScaler().fit(vectors)
    with warnings.catch_warnings(action="ignore"):  # a fit that stops short is still a classifier
        classifier = LogisticRegression(max_iter=300).fit(scaler.transform(vectors), labels, sample_weight=weights)
    majority = np.average(labels, weights=weights) > 0.5
    return {
        "discriminability": float(np.mean([classifier.score(scaler.transform(x), y) for x, y in held_out])),
        "majority": float(np.mean([(y == majority).mean() for _, y in held_out])),
    }


def _represented(method: Method, rows: Interactions, above: float, rng: np.random.Generator) -> Source | None:
    order = rng.permutation(len(rows))
    vectors = method.representations(rows.users[order], rows.items[order])
    return None if vectors is None else (np.asarray(vectors, dtype=np.float64), rows.labels[order] > above)

"""Whether rows that are said to be shown at random look as if users or a recommender had chosen them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtr

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions

_BY_CHANCE = 1e-3
# How closely rows follow the log's popularity, where its own do so at 1. Good items get clicks, however shown.
_CLOSELY, _CLOSELY_FOR_CLICKS = 0.3, 0.9
_UNEVEN = 0.05


def with_selected_test_rows_marked(dataset: Dataset) -> Dataset:
    """Mark a test file as biased if its rows do not look randomly shown, so that no score is called unbiased.

    Clicks alone cannot show that, since good items get more of them however they are shown.
    """
    rows = dataset.unbiased
    if not rows or dataset.unbiased_propensities is not None or dataset.has_only_positives(rows):
        return dataset
    if not (signs := list(signs_of_selection(dataset, rows, "test"))):
        return dataset
    warning = (
        f"{signs[0]} This run treats the test rows as biased, as --biased-test does, so no method trains on them. If "
        "they really were shown at random, add --random-test."
    )
    return replace(dataset, biased_test=True, warnings=(*dataset.warnings, warning))


def signs_of_selection(dataset: Dataset, rows: Interactions, kind: str) -> Iterator[str]:
    """Only the items that occur among `rows` count, since they may be drawn from a part of the catalogue."""
    log = dataset.log.where(~dataset.log.also_in(rows)) or dataset.log  # shared pairs would fake a likeness
    logged, shown = (np.bincount(each.items, minlength=dataset.n_items) for each in (log, rows))
    are_clicks = dataset.has_only_positives(rows)
    if _follow_popularity(logged[shown > 0], shown[shown > 0], _CLOSELY_FOR_CLICKS if are_clicks else _CLOSELY):
        yield (
            f"The {kind} rows do not look randomly shown: their items follow the log's popularity far more closely "
            "than chance would explain. If they are just more of the log, add --biased-test, "
            "or give all the rows as one log with --split time."
        )
    elif not are_clicks and _are_less_even(logged[logged > 0], shown[shown > 0]):
        yield (
            f"The {kind} rows do not look randomly shown: they are concentrated on fewer items than the log is. Are "
            f"the log and the {kind} rows swapped? If a column marks the random rows with 0, "
            "use --random-column NAME=0."
        )


def _follow_popularity(logged: Indices, shown: Indices, closely: float) -> bool:
    popularity: Floats = np.log1p(logged)
    if not np.ptp(popularity):
        return False
    lean = np.average(popularity, weights=shown) - popularity.mean()
    own_lean = np.average(np.log(logged.clip(1)), weights=logged) - popularity.mean()  # a row does not count itself
    return bool(lean > closely * own_lean and ndtr(-lean / popularity.std() * np.sqrt(shown.sum())) < _BY_CHANCE)


def _are_less_even(logged: Indices, shown: Indices) -> bool:
    chi_squared = ((shown - shown.mean()) ** 2).sum() / shown.mean()
    is_no_chance = len(shown) > 1 and chdtrc(len(shown) - 1, chi_squared) < _BY_CHANCE
    return bool(is_no_chance and _unevenness(shown) > max(2 * _unevenness(logged), _UNEVEN))


def _unevenness(counts: Indices) -> float:
    """How much likelier two rows are to share their item than among even counts, less 1."""
    return float(len(counts) * (counts * (counts - 1.0)).sum() / max(counts.sum() * (counts.sum() - 1.0), 1) - 1)

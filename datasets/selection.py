"""Checks whether rows that are said to be shown at random look as if users or a recommender had chosen them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtr

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions

_BY_CHANCE = 1e-3  # a sign with a higher p-value than this is put down to chance
# Rows look selected if they lean towards the log's popular items by more than this share of the log's own lean.
_MOST_LEAN = 0.3
_MOST_LEAN_OF_CLICKS = 0.9  # good items get more clicks, however they are shown
_UNEVEN = 0.05  # rows whose `_item_concentration` is below this never count as concentrated


def with_biased_test_detected(dataset: Dataset) -> Dataset:
    """Return the dataset with `biased_test` set, and a warning, if its test rows do not look randomly shown.

    No score is then called unbiased. Clicks alone cannot show such a bias, since good items get more of them however
    they are shown.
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
    """Yield a warning if held-out `rows` that should be randomly shown have signs of selection bias.

    The signs are that their items follow the log's popularity, or are more concentrated than the log's. `kind` is
    "test" or "validation". Only the items that occur among `rows` count, since they may be drawn from a part of the
    catalogue.
    """
    log = dataset.log.where(~dataset.log.also_in(rows)) or dataset.log  # shared pairs would fake a likeness
    logged = np.bincount(log.items, minlength=dataset.n_items)
    shown = np.bincount(rows.items, minlength=dataset.n_items)
    are_clicks = dataset.has_only_positives(rows)
    if _follow_popularity(logged[shown > 0], shown[shown > 0], _MOST_LEAN_OF_CLICKS if are_clicks else _MOST_LEAN):
        yield (
            f"The {kind} rows do not look randomly shown: their items follow the log's popularity far more closely "
            "than chance would explain. If they are just more of the log, add --biased-test, "
            "or give all the rows as one log with --split time."
        )
    elif not are_clicks and _are_more_concentrated(logged[logged > 0], shown[shown > 0]):
        yield (
            f"The {kind} rows do not look randomly shown: they are concentrated on fewer items than the log is. Are "
            f"the log and the {kind} rows swapped? If a column marks the random rows with 0, "
            "use --random-column NAME=0."
        )


def _follow_popularity(logged: Indices, shown: Indices, most_lean: float) -> bool:
    """Whether supposedly randomly shown rows significantly favour the items that are popular in the log.

    Their lean must exceed both chance and `most_lean`. `logged` and `shown` count each item's rows. `most_lean` is a
    share of the lean of the log's own rows.
    """
    popularity: Floats = np.log1p(logged)
    if not np.ptp(popularity):
        return False
    lean = np.average(popularity, weights=shown) - popularity.mean()
    own_lean = np.average(np.log(logged.clip(1)), weights=logged) - popularity.mean()  # a row does not count itself
    p_value = ndtr(-lean / popularity.std() * np.sqrt(shown.sum()))
    return bool(lean > most_lean * own_lean and p_value < _BY_CHANCE)


def _are_more_concentrated(logged: Indices, shown: Indices) -> bool:
    """Whether supposedly randomly shown rows are over twice as concentrated on a few items as the log is.

    Their items' counts must also be significantly uneven.
    """
    chi_squared = ((shown - shown.mean()) ** 2).sum() / shown.mean()
    is_significant = len(shown) > 1 and chdtrc(len(shown) - 1, chi_squared) < _BY_CHANCE
    return bool(is_significant and _item_concentration(shown) > max(2 * _item_concentration(logged), _UNEVEN))


def _item_concentration(counts: Indices) -> float:
    """Measure how concentrated rows are on a few items, from each item's count of rows: 0 means uniform.

    It is how much likelier two rows are to share their item than if all items were equally likely.
    """
    return float(len(counts) * (counts * (counts - 1.0)).sum() / max(counts.sum() * (counts.sum() - 1.0), 1) - 1)

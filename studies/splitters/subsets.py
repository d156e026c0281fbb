"""Subsets of held-out rows, and how each is scored: in users' own lists or in the whole catalogue, weighted or not."""

from dataclasses import dataclass, replace

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask

# A click's propensity is its item's number of clicks to this power: (γ + 1) / 2 for γ = 2 (Yang et al., RecSys 2018).
_CLICK_POWER = 1.5
_FEWEST_USERS = 1_000  # a sample of users is never cut below this


@dataclass(frozen=True, eq=False)
class Subset:
    """A validation or test set: rows that are scored together, with their weights and the items to rank them among.

    If `unranked` is None, each user's rows are ranked among themselves. Otherwise the rows are all positives, and each
    is ranked in the catalogue: among the candidate items, without those that `unranked` pairs with its user.
    """

    rows: Interactions
    weights: Floats | None = None  # each row's inverse propensity; None if all rows count alike
    unranked: Interactions | None = None  # the pairs that are left out of the catalogue, such as the training rows
    is_candidate: Mask | None = None  # for each item, whether the catalogue ranks it

    def where(self, keep: Mask) -> "Subset":
        """Return the subset with only the rows that `keep` marks, and their weights."""
        return replace(self, rows=self.rows.where(keep), weights=None if self.weights is None else self.weights[keep])


def catalogue_subset(rows: Interactions, unranked: Interactions, is_candidate: Mask, positive_above: float) -> Subset:
    """Return the positives among `rows` as a held-out set that is scored by ranking all the candidate items.

    A positive is dropped if its item is no candidate, or if its pair is in `unranked`.
    """
    positives = rows.where((rows.labels > positive_above) & is_candidate[rows.items] & ~rows.also_in(unranked))
    return Subset(positives, unranked=unranked, is_candidate=is_candidate)


def limit_ranked_users(subset: Subset, user_order: Indices, most_pairs: int) -> Subset:
    """Drop users from a held-out set until ranking the catalogue for the rest takes about `most_pairs` predictions.

    Those who come first in `user_order` are kept. A subset that is not ranked in the catalogue stays whole.
    """
    if subset.is_candidate is None:
        return subset
    most_users = max(most_pairs // len(subset.is_candidate), _FEWEST_USERS)
    users_with_rows = user_order[np.isin(user_order, subset.rows.users)]
    return subset.where(np.isin(subset.rows.users, users_with_rows[:most_users]))


def weight_log_rows(subset: Subset, dataset: Dataset, *, clicks_only: bool) -> Subset:
    """Give held-out logged rows inverse-propensity weights, from the log's own propensities or else item popularity."""
    log, rows = dataset.log, subset.rows
    if dataset.propensities is not None:
        return weight_file_rows(subset, log, dataset.propensities)
    if clicks_only:
        clicks = np.bincount(log.items[log.labels > dataset.positive_above])
        return replace(subset, weights=1 / np.power(clicks[rows.items], _CLICK_POWER, dtype=np.float64))
    return replace(subset, weights=1 / np.bincount(log.items)[rows.items])


def weight_file_rows(subset: Subset, file_rows: Interactions, propensities: Floats | None) -> Subset:
    """Weight the held-out rows by their inverse propensities, or leave them unchanged if `propensities` is None.

    The rows are among `file_rows`, and `propensities` has an entry for each of those.
    """
    if propensities is None:
        return subset
    return replace(subset, weights=1 / propensities[file_rows.also_in(subset.rows)])

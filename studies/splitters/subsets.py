"""Held-out rows with the way that they judge a model: among themselves or in the whole catalogue, weighted or not."""

from dataclasses import dataclass, replace

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask

_CLICK_POWER = 1.5  # (γ + 1) / 2 for γ = 2 (Yang et al., RecSys 2018)
_FEWEST_USERS = 1_000  # of a sample


@dataclass(frozen=True, eq=False)
class Subset:
    rows: Interactions
    weights: Floats | None = None  # inverse propensities
    # If given, the rows are positives, and each is ranked among the candidates but those that these pair with its user.
    unranked: Interactions | None = None
    is_candidate: Mask | None = None  # for each item

    def where(self, keep: Mask) -> "Subset":
        return replace(self, rows=self.rows.where(keep), weights=None if self.weights is None else self.weights[keep])


def in_catalogue(rows: Interactions, known: Interactions, is_candidate: Mask, positive_above: float) -> Subset:
    """The positives among `rows`, to be found among the candidates that are not `known` to their user already."""
    wanted = rows.where((rows.labels > positive_above) & is_candidate[rows.items] & ~rows.also_in(known))
    return Subset(wanted, unranked=known, is_candidate=is_candidate)


def for_few_users(subset: Subset, in_turn: Indices, most_pairs: int) -> Subset:
    """A large catalogue is ranked for the first users of `in_turn` only."""
    if subset.is_candidate is None:
        return subset
    most_users = max(most_pairs // len(subset.is_candidate), _FEWEST_USERS)
    return subset.where(np.isin(subset.rows.users, in_turn[np.isin(in_turn, subset.rows.users)][:most_users]))


def weighted_as_logged(subset: Subset, dataset: Dataset, *, clicks_only: bool) -> Subset:
    """Rows of the log, with its own propensities or else with their items' popularity in it."""
    log, rows = dataset.log, subset.rows
    if dataset.propensities is not None:
        return weighted(subset, log, dataset.propensities)
    if clicks_only:
        clicks = np.bincount(log.items[log.labels > dataset.positive_above])
        return replace(subset, weights=1 / np.power(clicks[rows.items], _CLICK_POWER, dtype=np.float64))
    return replace(subset, weights=1 / np.bincount(log.items)[rows.items])


def weighted(subset: Subset, file: Interactions, propensities: Floats | None) -> Subset:
    """Some of a file's rows, by its propensities if it has any."""
    return subset if propensities is None else replace(subset, weights=1 / propensities[file.also_in(subset.rows)])

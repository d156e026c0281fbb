"""Held-out rows with the way that they judge a model: among themselves or in the whole catalogue, weighted or not."""

from dataclasses import dataclass

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Interactions, Mask

_CLICK_POWER = 1.5  # (γ + 1) / 2 for γ = 2 (Yang et al., RecSys 2018)
_VALIDATION_PAIRS = 20_000_000  # a model is validated many times, so a large catalogue is ranked for some users only
_FEWEST_VALIDATION_USERS = 1_000


@dataclass(frozen=True, eq=False)
class Subset:
    rows: Interactions
    weights: Floats | None = None  # inverse propensities
    # If given, the rows are positives, and each is ranked among all the items but those that these pair with its user.
    unranked: Interactions | None = None

    def where(self, keep: Mask) -> "Subset":
        return Subset(self.rows.where(keep), None if self.weights is None else self.weights[keep], self.unranked)


def in_catalogue(rows: Interactions, known: Interactions, positive_above: float) -> Subset:
    """The positives among `rows`, to be found among the items that are not `known` to their user already."""
    return Subset(rows.where((rows.labels > positive_above) & ~rows.also_in(known)), unranked=known)


def for_few_users(subset: Subset, n_items: int, rng: np.random.Generator) -> Subset:
    most_users = max(_VALIDATION_PAIRS // n_items, _FEWEST_VALIDATION_USERS)
    users = rng.permutation(np.unique(subset.rows.users))[:most_users]
    return subset.where(np.isin(subset.rows.users, users))


def weighted(subset: Subset, dataset: Dataset, *, clicks_only: bool) -> Subset:
    """Rows of the log, with its own propensities or else with their items' popularity in it."""
    log, rows = dataset.log, subset.rows
    if dataset.propensities is not None:
        propensities = dataset.propensities[log.also_in(rows)]
    elif clicks_only:
        clicks = np.bincount(log.items[log.labels > dataset.positive_above])
        propensities = np.power(clicks[rows.items], _CLICK_POWER, dtype=np.float64)
    else:
        propensities = np.bincount(log.items)[rows.items].astype(np.float64)
    return Subset(rows, 1 / propensities, subset.unranked)

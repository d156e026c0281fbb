"""A fixed sample of items, among which each validation row is ranked as a test row will be in its user's list.

The tuning metric discount@K reads those ranks.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnar.datasets.dataset import Indices, Interactions, Mask
from mnar.studies.splitters.subsets import Subset

# A model is validated many times. With these limits, that takes under a quarter of the time of a fit of plain MF.
_FEWEST_ITEMS = 32
_MOST_ITEMS = 127
_MOST_COMPARISONS = 1_600_000  # validation rows × sampled items


@dataclass(frozen=True, eq=False)
class SampledItems:
    """A fixed sample of items that each validation row is ranked against, for a cheap ranking metric in tuning."""

    subset: Subset  # the validation rows, or those of a sample of users if there are many
    users: Indices  # the distinct users of `subset`, sorted
    items: Indices
    is_logged: Mask  # users × items. A logged pair is left out of the ranking, since no list would show it
    list_length: int  # the mean number of test rows of a test user

    @cached_property
    def user_of_row(self) -> Indices:
        """For each validation row, the index of its user in the array `users`."""
        return np.searchsorted(self.users, self.subset.rows.users)

    @cached_property
    def counts(self) -> Indices:
        """For each validation row, how many sampled items it is ranked against: those not logged for its user."""
        counts: Indices = np.count_nonzero(~self.is_logged, axis=1)[self.user_of_row]
        return counts


def sample_items(validation: Subset, test: Interactions, log: Interactions, rng: np.random.Generator) -> SampledItems:
    """Draw the items to rank the validation rows against, and a sample of users if the rows are too many.

    An item's chance follows its count in the validation rows, which need not cover the catalogue evenly.
    """
    rows = validation.rows
    list_length = max(round(len(test) / len(np.unique(test.users))), 2)
    # A sample that is shorter than a test list could not tell the list's top ranks apart.
    n_items = min(max(list_length, _FEWEST_ITEMS), _MOST_ITEMS)

    users = rng.permutation(np.unique(rows.users))
    most_rows = _MOST_COMPARISONS // n_items
    most_users = max(len(users) * most_rows // len(rows), 1)
    users = np.sort(users[:most_users])

    shown = np.unique(rows.items)
    counts = np.bincount(rows.items, validation.weights)[shown]
    items = np.sort(rng.choice(shown, min(n_items, len(shown)), replace=False, p=counts / counts.sum()))
    pairs = Interactions(users.repeat(len(items)), np.tile(items, len(users)), np.empty(len(users) * len(items)))
    return SampledItems(
        subset=validation.where(np.isin(rows.users, users)),
        users=users,
        items=items,
        is_logged=pairs.also_in(log).reshape(len(users), len(items)),
        list_length=list_length,
    )

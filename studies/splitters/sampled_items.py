"""A fixed sample of items, against which each validation row is placed as a test row will be in its list."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnar.datasets.dataset import Indices, Interactions, Mask
from mnar.studies.splitters.subsets import Subset

# A model is validated many times. With these, that takes under a quarter of a fit of plain MF.
_FEWEST_ITEMS, _MOST_ITEMS, _MOST_COMPARISONS = 32, 127, 1_600_000


@dataclass(frozen=True, eq=False)
class SampledItems:
    subset: Subset  # the validation rows: of some users only, if they are many
    users: Indices  # of those rows, each once
    items: Indices
    is_logged: Mask  # users × items. Such a pair is no rival, since no list would show it
    list_length: int  # of a test user, on average

    @cached_property
    def user_of_row(self) -> Indices:
        return np.searchsorted(self.users, self.subset.rows.users)

    @cached_property
    def counts(self) -> Indices:
        """How many rivals each row has."""
        counts: Indices = np.count_nonzero(~self.is_logged, axis=1)[self.user_of_row]
        return counts


def sample_items(validation: Subset, test: Interactions, log: Interactions, rng: np.random.Generator) -> SampledItems:
    """Items are drawn as often as the validation rows show them, which need not be the whole catalogue evenly."""
    rows, list_length = validation.rows, max(round(len(test) / len(np.unique(test.users))), 2)
    n_items = min(max(list_length, _FEWEST_ITEMS), _MOST_ITEMS)  # fewer than a list has could not tell its top apart
    users = rng.permutation(np.unique(rows.users))
    users = np.sort(users[: max(len(users) * (_MOST_COMPARISONS // n_items) // len(rows), 1)])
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

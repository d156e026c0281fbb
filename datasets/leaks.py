"""Removes leaks: pairs that are in two of a user's files, and so would show a method the labels it is scored on.

Each public function takes such pairs out of one file, and adds a warning that says how many.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import bdtrc

from mnar.datasets.dataset import Dataset, Interactions, Mask
from mnar.datasets.errors import InputError

Part = Literal["log", "test", "validation"]
_BY_CHANCE = 1e-6  # an overlap with a higher p-value than this is put down to chance
_NEARLY_ALL = 0.9  # as a share of a file's pairs
# The fields of a dataset that hold each part's rows, and their propensities.
_FIELDS: dict[Part, tuple[str, str]] = {
    "log": ("log", "propensities"),
    "test": ("unbiased", "unbiased_propensities"),
    "validation": ("validation", "validation_propensities"),
}


@dataclass(frozen=True)
class Overlap:
    """The held-out rows whose pairs are in the log too."""

    is_shared: Mask  # for each held-out row, whether its pair is in the log
    chance: float  # the share to expect if each user's items were drawn uniformly from the held-out items

    @staticmethod
    def of(rows: Interactions, dataset: Dataset) -> "Overlap":
        """Measure the overlap between the held-out `rows` and the dataset's log."""
        log = dataset.log
        is_shown = np.bincount(rows.items, minlength=dataset.n_items) > 0
        logged_by_user = np.bincount(log.users[is_shown[log.items]], minlength=dataset.n_users)
        return Overlap(rows.also_in(log), float(logged_by_user[rows.users].mean() / is_shown.sum()))

    @property
    def share(self) -> float:
        """The share of the held-out rows whose user-item pair is also in the log."""
        return float(self.is_shared.mean())

    @property
    def is_far_above_chance(self) -> bool:
        """Whether far more held-out pairs are in the log than chance would give, significantly by a binomial test."""
        share, chance = self.share, self.chance
        is_large = share - chance >= 0.01 and (share >= 1.5 * chance or 1 - share <= 0.75 * (1 - chance))
        return is_large and bool(bdtrc(self.is_shared.sum() - 1, len(self.is_shared), chance) <= _BY_CHANCE)

    def in_words(self, part: str) -> str:
        """Say what share of the test or validation pairs are also in the log, and what share chance would give."""
        return (
            f"{self.share:.1%} of the {part} pairs are also in the log, "
            f"where {self.chance:.1%} would be expected by chance"
        )


def without_copies_of_the_log(dataset: Dataset) -> Dataset:
    """Remove the logged user-item pairs from any test or validation file that contains nearly the whole log."""
    for part, rows in _held_out_parts(dataset).items():
        if dataset.log.also_in(rows).mean() >= _NEARLY_ALL and not dataset.fully_observed:
            overlap = Overlap.of(rows, dataset)
            if overlap.is_far_above_chance:
                cause = f"{overlap.in_words(part)}, so the {part} file seems to contain the log"
                dataset = _without_rows(dataset, part, overlap.is_shared, cause)
    return dataset


def without_held_out_pairs_in_the_log(dataset: Dataset) -> Dataset:
    """Remove the test and validation pairs from the log, if it holds far more of them than chance would explain.

    That happens if the log is a full export. Biased rows and clicks overlap the log more than uniform draws do, so they
    leak only if nearly all are in it.
    """
    for part, rows in _held_out_parts(dataset).items():
        overlap = Overlap.of(rows, dataset)
        are_uniform_draws = not (dataset.biased_test or dataset.has_only_positives(rows))
        if overlap.is_far_above_chance and (are_uniform_draws or overlap.share >= _NEARLY_ALL):
            dataset = _without_rows(dataset, "log", dataset.log.also_in(rows), overlap.in_words(part))
    return dataset


def without_test_pairs_in_validation(dataset: Dataset) -> Dataset:
    """Remove the validation rows whose user-item pair is also a test pair.

    In a dataset without test rows, any logged pair may become a test pair, and so counts as one.
    """
    if not dataset.validation:
        return dataset
    is_tested = dataset.validation.also_in(dataset.unbiased or dataset.log)
    cause = f"Some validation pairs are also {'in the log' if dataset.is_log_alone else 'test pairs'}"
    return _without_rows(dataset, "validation", is_tested, cause) if is_tested.any() else dataset


def _held_out_parts(dataset: Dataset) -> dict[Part, Interactions]:
    """Return the dataset's "test" rows and any "validation" rows by those keys, or {} if it has no test rows."""
    parts: dict[Part, Interactions | None] = {"test": dataset.unbiased, "validation": dataset.validation}
    return {} if dataset.is_log_alone else {part: rows for part, rows in parts.items() if rows}


def _without_rows(dataset: Dataset, part: Part, is_removed: Mask, cause: str) -> Dataset:
    """Remove the masked rows from the log, test or validation rows, and add a warning that gives `cause`.

    Removing them all is refused.
    """
    rows_field, propensities_field = _FIELDS[part]
    file = dataset.files[list(_FIELDS).index(part)]
    if is_removed.all():
        raise InputError(
            f"{dataset.name}: {cause}. Without those pairs, {file} has no row left. "
            "Give files that hold different rows."
        )
    propensities = getattr(dataset, propensities_field)
    changes: dict[str, Any] = {
        rows_field: getattr(dataset, rows_field).where(~is_removed),
        propensities_field: None if propensities is None else propensities[~is_removed],
    }
    warning = f"{cause}. Those {is_removed.sum():,} pairs are removed from {file}."
    return replace(dataset, **changes, warnings=(*dataset.warnings, warning))

"""Removing leaks: pairs that are in two of a user's files, and so would show a method the labels it is judged on.

Each function takes such pairs out of one file, and adds a warning that says how many.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import bdtrc

from mnar.datasets.dataset import Dataset, Interactions, Mask
from mnar.datasets.errors import InputError

Part = Literal["log", "test", "validation"]
_BY_CHANCE = 1e-6
_NEARLY_ALL = 0.9
# The fields of a dataset that hold each part's rows, and their propensities.
_FIELDS: dict[Part, tuple[str, str]] = {
    "log": ("log", "propensities"),
    "test": ("unbiased", "unbiased_propensities"),
    "validation": ("validation", "validation_propensities"),
}


@dataclass(frozen=True)
class Overlap:
    """The held-out rows whose pairs are in the log too."""

    is_shared: Mask  # for each held-out row
    chance: float  # the share to expect if each user's items were drawn uniformly from the held-out items

    @staticmethod
    def of(rows: Interactions, dataset: Dataset) -> "Overlap":
        log, is_shown = dataset.log, np.bincount(rows.items, minlength=dataset.n_items) > 0
        logged_by_user = np.bincount(log.users[is_shown[log.items]], minlength=dataset.n_users)
        return Overlap(rows.also_in(log), float(logged_by_user[rows.users].mean() / is_shown.sum()))

    @property
    def share(self) -> float:
        return float(self.is_shared.mean())

    @property
    def is_far_above_chance(self) -> bool:
        share, chance = self.share, self.chance
        is_large = share - chance >= 0.01 and (share >= 1.5 * chance or 1 - share <= 0.75 * (1 - chance))
        return is_large and bool(bdtrc(self.is_shared.sum() - 1, len(self.is_shared), chance) <= _BY_CHANCE)

    def in_words(self, part: str) -> str:
        return (
            f"{self.share:.1%} of the {part} pairs are also in the log, "
            f"where {self.chance:.1%} would be expected by chance"
        )


def without_copies_of_the_log(dataset: Dataset) -> Dataset:
    """Take the log's pairs out of a test or validation file that holds nearly all of them."""
    for part, rows in _held_out(dataset).items():
        if dataset.log.also_in(rows).mean() >= _NEARLY_ALL and not dataset.fully_observed:
            overlap = Overlap.of(rows, dataset)
            if overlap.is_far_above_chance:
                dataset = _without(
                    dataset,
                    part,
                    overlap.is_shared,
                    f"{overlap.in_words(part)}, so the {part} file seems to contain the log",
                )
    return dataset


def without_held_out_pairs_in_the_log(dataset: Dataset) -> Dataset:
    """Take the held-out pairs out of a log that has far more of them than chance gives, as a full export does.

    Biased rows and clicks overlap the log more than uniform draws do, so they leak only if nearly all are in it.
    """
    for part, rows in _held_out(dataset).items():
        overlap, are_even_draws = (
            Overlap.of(rows, dataset),
            not (dataset.biased_test or dataset.has_only_positives(rows)),
        )
        if overlap.is_far_above_chance and (are_even_draws or overlap.share >= _NEARLY_ALL):
            dataset = _without(dataset, "log", dataset.log.also_in(rows), overlap.in_words(part))
    return dataset


def without_test_pairs_in_validation(dataset: Dataset) -> Dataset:
    """Take the test pairs out of the validation rows. Of a log alone, any pair may become a test pair."""
    if not dataset.validation:
        return dataset
    is_tested = dataset.validation.also_in(dataset.unbiased or dataset.log)
    cause = f"Some validation pairs are also {'in the log' if dataset.is_log_alone else 'test pairs'}"
    return _without(dataset, "validation", is_tested, cause) if is_tested.any() else dataset


def _held_out(dataset: Dataset) -> dict[Part, Interactions]:
    parts: dict[Part, Interactions | None] = {"test": dataset.unbiased, "validation": dataset.validation}
    return {} if dataset.is_log_alone else {part: rows for part, rows in parts.items() if rows}


def _without(dataset: Dataset, part: Part, leaving: Mask, cause: str) -> Dataset:
    of_rows, of_propensities = _FIELDS[part]
    file = dataset.files[list(_FIELDS).index(part)]
    if leaving.all():
        raise InputError(
            f"{dataset.name}: {cause}. Without those pairs, {file} has no row left. "
            "Give files that hold different rows."
        )
    propensities = getattr(dataset, of_propensities)
    changes: dict[str, Any] = {
        of_rows: getattr(dataset, of_rows).where(~leaving),
        of_propensities: None if propensities is None else propensities[~leaving],
    }
    warning = f"{cause}. Those {leaving.sum():,} pairs are removed from {file}."
    return replace(dataset, **changes, warnings=(*dataset.warnings, warning))

"""One split of a dataset: the rows that a fit trains on, is validated on and is tested on.

`make_split` is the entry point. It has a splitter divide the rows, and then labels and weights them as a protocol says.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask
from mnar.studies.scale import Scale
from mnar.studies.splitters.base import Draws, KnownData, Parts, Purpose, Source, Splitter, TrainingRows, Truth
from mnar.studies.splitters.sampled_items import SampledItems, sample_items
from mnar.studies.splitters.subsets import (
    Subset,
    catalogue_subset,
    limit_ranked_users,
    weight_file_rows,
    weight_log_rows,
)

# Above so many user-item pairs, the catalogue is ranked only for a sample of users.
MOST_TESTED_PAIRS = 250_000_000
_MOST_VALIDATED_PAIRS = 20_000_000  # this is lower, since a model is validated many times


@dataclass(frozen=True)
class SplitSpec:
    """The recipe for one train/validation/test split: everything that decides it, apart from the dataset."""

    splitter: Splitter
    training: TrainingRows
    binarised: bool  # labels become 1 above the dataset's threshold, and 0 otherwise
    catalogue: bool = False  # held-out rows are ranked in the whole catalogue, even if they have negatives
    log_share: float = 1.0  # the share of the training rows that is kept
    number: int = 0  # which of the study's splits this is. It seeds the random draws

    def tests_in_catalogue(self, dataset: Dataset) -> dict[str, bool]:
        """Return, for each test set by name, whether it is scored by ranking the whole item catalogue for each user."""
        sources = self.splitter.test_sources
        return {subset: self._in_catalogue(dataset, source, dataset.unbiased) for subset, source in sources.items()}

    def validates_in_catalogue(self, dataset: Dataset) -> bool:
        """Whether validation ranks the whole item catalogue for each user, and not just the user's validation items."""
        return self._in_catalogue(dataset, self.training.validation, dataset.validation or dataset.unbiased)

    def judged_on(self, dataset: Dataset) -> str:
        """Return the name of the test set that methods are ranked on: "all", or "unseen" for the pairs not in the log.

        Only lists that were shown at random can hold pairs that are also in the log.
        """
        has_random_lists = (
            self.splitter.test_sources["all"] == "unbiased"
            and not self.tests_in_catalogue(dataset)["all"]
            and not self.splitter.draws_its_log
        )
        return "unseen" if self.training.unseen_only and has_random_lists else "all"

    def log_size(self, dataset: Dataset) -> int:
        """Return the rough number of training rows, without making the split."""
        return round(self.log_share * self.splitter.log_size(dataset, self.training))

    def _in_catalogue(self, dataset: Dataset, source: Source, random_rows: Interactions) -> bool:
        """Whether held-out rows from `source` are ranked against all items, and not just their user's held-out items.

        They are if the study asks for it, or if they are all clicks, which have nothing else to be ranked against.
        """
        if self.catalogue:
            return True
        if not self.training.clicks_only:
            return False
        return source != "unbiased" or dataset.has_only_positives(random_rows)


@dataclass(frozen=True, eq=False)
class Side:
    """The users or the items of a split: the ids and features that a method may be given."""

    ids: NDArray[np.str_]
    features: Floats | None  # a row for each id
    feature_names: tuple[str, ...]  # a name for each column of `features`


@dataclass(frozen=True, eq=False)
class Split:
    """The training, validation and test rows of one split.

    Labels are 0 and 1 if the protocol binarises them. Otherwise they are in the dataset's own unit, not yet rescaled.
    """

    log: Interactions  # the training rows
    sample: Interactions | None  # the random rows that a method may train on
    all_validation_rows: Interactions | None  # the sample of a method that validates itself
    validation: Subset
    subsets: dict[str, Subset]  # the test rows, by the name of their subset
    held_out: Interactions  # the rows of the subset `all`, and any test rows that ranking the catalogue drops from it
    users: Indices  # the dataset's index of each user of this split
    items: Indices  # the dataset's index of each item of this split
    scale: Scale
    positive_above: float
    user_side: Side
    item_side: Side
    propensities: Floats | None  # one for each row of `log`
    draws: Draws
    truth: Truth | None = None  # the full matrix behind a drawn log. No method is given it

    @property
    def label_range(self) -> tuple[float, float]:
        return self.scale.own

    @property
    def test(self) -> Interactions:
        """The rows of the main test set, which is named `all`."""
        return self.subsets["all"].rows

    @cached_property
    def subsets_with_unseen(self) -> dict[str, Subset]:
        """The test sets by name, plus `unseen`: the main test rows whose user-item pairs are not in the log."""
        is_seen = self.test.also_in(self.log)
        unseen = self.subsets["all"].where(~is_seen) if is_seen.any() else self.subsets["all"]
        return self.subsets | {"unseen": unseen}

    @cached_property
    def sampled_items(self) -> SampledItems:
        """The items that the tuning metric discount@K ranks the validation rows against."""
        tested = self.subsets_with_unseen["unseen"].rows or self.test
        return sample_items(self.validation, tested, self.log, self.draws.stream(Purpose.SAMPLED_ITEMS))

    @cached_property
    def standard_log(self) -> Interactions:
        """The log with its labels on the standard scale. All fits get this one object, and so share its batches."""
        return self.scale.standardised(self.log)

    @cached_property
    def item_counts(self) -> Indices:
        """Each item's number of training rows."""
        return np.bincount(self.log.items, minlength=len(self.items))


def make_split(dataset: Dataset, spec: SplitSpec) -> Split:
    """Divide the dataset as `spec` says. The same arguments always give the same split."""
    draws = Draws(spec.number)
    parts = spec.splitter.divide(dataset, spec.training, draws)
    if spec.log_share < 1:
        smaller_log, _ = draws.divide(parts.log, round(spec.log_share * len(parts.log)), Purpose.LOG_SHARE)
        parts = replace(parts, log=smaller_log)
    return _SplitBuilder(dataset, spec, parts, draws).build()


class _SplitBuilder:
    """The steps that finish a split once its rows are divided: binarising, choosing what is ranked, and weighting."""

    def __init__(self, dataset: Dataset, spec: SplitSpec, parts: Parts, draws: Draws) -> None:
        self.dataset = dataset
        self.spec = spec
        self.parts = parts
        self.draws = draws
        self.users, self.items = parts.renumbered or (np.arange(dataset.n_users), np.arange(dataset.n_items))
        self.known = parts.known or KnownData(dataset, dataset, dataset)
        self.positive_above = 0.5 if spec.binarised else dataset.positive_above

    def build(self) -> Split:
        """Assemble the `Split` from the divided rows, with their final labels, weights, features and propensities."""
        dataset, parts = self.dataset, self.parts
        subsets = self._test_subsets()
        is_in_catalogue = subsets["all"].unranked is not None
        return Split(
            log=self._with_protocol_labels(parts.log),
            sample=self._with_protocol_labels_if_any(parts.sample),
            all_validation_rows=self._with_protocol_labels_if_any(parts.all_validation_rows),
            validation=self._validation_subset(),
            subsets=subsets,
            held_out=self._with_protocol_labels(parts.tests["all"]) if is_in_catalogue else subsets["all"].rows,
            users=self.users,
            items=self.items,
            scale=Scale() if self.spec.binarised else Scale.of(dataset, parts.log),
            positive_above=self.positive_above,
            user_side=_make_side(dataset.user_ids, dataset.user_features, dataset.user_feature_names, self.users),
            item_side=_make_side(dataset.item_ids, dataset.item_features, dataset.item_feature_names, self.items),
            propensities=_training_propensities(parts.log, self.known.in_training),
            draws=self.draws,
            truth=Truth(self._with_protocol_labels(parts.truth.pairs), parts.truth.chances) if parts.truth else None,
        )

    def _with_protocol_labels(self, rows: Interactions) -> Interactions:
        """Return the rows with the protocol's labels: 0 and 1 if it binarises, and otherwise the dataset's own."""
        return rows.binarised(self.dataset.positive_above) if self.spec.binarised else rows

    def _with_protocol_labels_if_any(self, rows: Interactions | None) -> Interactions | None:
        """Binarise the rows' labels if the protocol asks for it. None, or no rows, is returned as it is."""
        return self._with_protocol_labels(rows) if rows else rows

    def _validation_subset(self) -> Subset:
        """Return the validation set ready for scoring, with the protocol's labels and any inverse-propensity weights.

        A large catalogue is ranked for only some users.
        """
        source = self.spec.training.validation
        if self.spec.validates_in_catalogue(self.dataset):
            subset = self._catalogue_subset(self.parts.validation, source, [self.parts.sample])
            user_order = self.draws.stream(Purpose.VALIDATED_USERS).permutation(np.unique(subset.rows.users))
            subset = limit_ranked_users(subset, user_order, _MOST_VALIDATED_PAIRS)
        else:
            subset = Subset(self._with_protocol_labels(self.parts.validation))
        return self._add_weights(subset, source, self.known.in_validation, is_validation=True)

    def _test_subsets(self) -> dict[str, Subset]:
        """Return each test set by name, with the protocol's labels and any inverse-propensity weights."""
        subsets = {}
        # Subsets that differ only in their weights get the same object as their rows, so they share their predictions.
        unweighted: dict[tuple[Interactions, Source, bool], Subset] = {}
        for name, in_catalogue in self.spec.tests_in_catalogue(self.dataset).items():
            source = self.spec.splitter.test_sources[name]
            unweighted_source: Source = "log" if source == "weighted-log" else source
            key = self.parts.tests[name], unweighted_source, in_catalogue
            if key not in unweighted:
                unweighted[key] = self._unweighted_test_subset(*key)
            subsets[name] = self._add_weights(unweighted[key], source, self.known.in_testing)
        return subsets

    def _unweighted_test_subset(self, rows: Interactions, source: Source, in_catalogue: bool) -> Subset:
        """Return `rows` as a test set with the protocol's labels, set up to rank all items if `in_catalogue` is true.

        A large catalogue is ranked for only some users.
        """
        if not in_catalogue:
            return Subset(self._with_protocol_labels(rows))
        subset = self._catalogue_subset(rows, source, [self.parts.sample, self.parts.validation])
        # The stream is always that of split 0, so that every split takes its users in the same order.
        user_order = Draws(0).stream(Purpose.TESTED_USERS).random(self.dataset.n_users)[self.users].argsort()
        return limit_ranked_users(subset, user_order, MOST_TESTED_PAIRS)

    def _catalogue_subset(self, rows: Interactions, source: Source, also_known: list[Interactions | None]) -> Subset:
        """Return the positives of `rows` as a held-out set that is scored by ranking the whole item catalogue.

        A user's ranking leaves out their training rows, and their positives in `also_known`.
        """
        unranked = self.parts.log
        for known_rows in also_known:
            if known_rows:
                unranked = unranked.joined(known_rows.where(known_rows.labels > self.dataset.positive_above))
        return catalogue_subset(
            self._with_protocol_labels(rows), unranked, self._candidate_items(source), self.positive_above
        )

    def _candidate_items(self, source: Source) -> Mask:
        """Return a mask of the items that are candidates when the whole catalogue is ranked for rows from `source`.

        An item that occurs only in held-out rows is no candidate, since ranking it would give those rows away.
        """
        if self.spec.splitter.draws_its_log:
            return np.ones(len(self.items), bool)
        are_random_rows = source == "unbiased" and not self.dataset.is_log_alone
        log = self.dataset.log if are_random_rows else self.parts.log
        return np.bincount(log.items, minlength=len(self.items)) > 0

    def _add_weights(self, subset: Subset, source: Source, known: Dataset, *, is_validation: bool = False) -> Subset:
        """Return the held-out rows with inverse-propensity weights, or unchanged if rows from `source` get no weights.

        The propensities come from `known`.
        """
        if source == "weighted-log":
            return weight_log_rows(subset, known, clicks_only=self.spec.training.clicks_only)
        if source == "log" or self.spec.splitter.draws_its_log:
            return subset
        if is_validation and known.validation:
            return weight_file_rows(subset, known.validation, known.validation_propensities)
        return weight_file_rows(subset, known.unbiased, known.unbiased_propensities)


def _training_propensities(log: Interactions, dataset: Dataset) -> Floats | None:
    """Return each training row's chance of being logged and then kept for training, or None if it is unknown."""
    if dataset.propensities is None or not log:
        return None
    is_kept = dataset.log.also_in(log)
    propensities: Floats = dataset.propensities[is_kept] * is_kept.mean()
    propensities.flags.writeable = False
    return propensities


def _make_side(ids: NDArray[np.str_], features: Floats | None, names: tuple[str, ...], kept: Indices) -> Side:
    """Return the ids and features of the users or items whose indices are `kept`, as read-only arrays."""

    def kept_rows(array: NDArray[Any]) -> NDArray[Any]:
        rows = array[kept] if len(kept) < len(array) else array.view()
        rows.flags.writeable = False
        return rows

    return Side(kept_rows(ids), None if features is None else kept_rows(features), names)

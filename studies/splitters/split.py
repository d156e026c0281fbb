"""One split of a dataset, labelled and ranked as a protocol says."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions
from mnar.studies.scale import Scale
from mnar.studies.splitters.base import Draws, Known, Purpose, Source, Splitter, TrainingRows, Truth
from mnar.studies.splitters.sampled_items import SampledItems, sample_items
from mnar.studies.splitters.subsets import Subset, for_few_users, in_catalogue, weighted, weighted_as_logged

# Past these, a catalogue is ranked for a sample of users. A model is validated many times.
MOST_TESTED_PAIRS, _MOST_VALIDATED_PAIRS = 250_000_000, 20_000_000


@dataclass(frozen=True)
class SplitSpec:
    """Everything that decides a split, given the dataset."""

    splitter: Splitter
    training: TrainingRows
    binarised: bool  # labels become 1 above the dataset's threshold, and 0 otherwise
    catalogue: bool = False  # even rows with labels are ranked in the whole catalogue
    log_share: float = 1.0
    number: int = 0

    def tests_in_catalogue(self, dataset: Dataset) -> dict[str, bool]:
        """By subset: whether its rows are ranked among all items."""
        sources = self.splitter.test_sources
        return {subset: self._in_catalogue(dataset, source, dataset.unbiased) for subset, source in sources.items()}

    def validates_in_catalogue(self, dataset: Dataset) -> bool:
        return self._in_catalogue(dataset, self.training.validation, dataset.validation or dataset.unbiased)

    def judged_on(self, dataset: Dataset) -> str:
        """The subset that ranks. Only randomly shown lists can hold a pair of the log."""
        is_random_lists = (
            self.splitter.test_sources["all"] == "unbiased" and not self.tests_in_catalogue(dataset)["all"]
        )
        return "unseen" if self.training.unseen_only and is_random_lists and not self.splitter.draws_its_log else "all"

    def log_size(self, dataset: Dataset) -> int:
        return round(self.log_share * self.splitter.log_size(dataset, self.training))

    def _in_catalogue(self, dataset: Dataset, source: Source, unbiased: Interactions) -> bool:
        """Positives alone have nothing else to be ranked against."""
        if self.catalogue or not self.training.clicks_only:
            return self.catalogue
        return source != "unbiased" or dataset.has_only_positives(unbiased)


@dataclass(frozen=True, eq=False)
class Side:
    """The users or the items of a split, as a method may know them."""

    ids: NDArray[np.str_]
    features: Floats | None
    feature_names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Split:
    """Its labels are in the dataset's own unit."""

    log: Interactions
    sample: Interactions | None
    all_validation_rows: Interactions | None  # the sample of a method that validates itself
    validation: Subset  # the validation rows
    subsets: dict[str, Subset]  # the test rows
    held_out: Interactions  # those of the subset `all`, with any that a catalogue leaves out
    users: Indices  # the dataset's index for each of this split's
    items: Indices
    scale: Scale
    positive_above: float
    user_side: Side
    item_side: Side
    propensities: Floats | None  # for each row of `log`
    draws: Draws
    truth: Truth | None = None  # no method is given it

    @property
    def label_range(self) -> tuple[float, float]:
        return self.scale.own

    @property
    def test(self) -> Interactions:
        return self.subsets["all"].rows

    @cached_property
    def with_unseen(self) -> dict[str, Subset]:
        """`subsets`, and the test rows that are not in the log."""
        is_seen = self.test.also_in(self.log)
        return self.subsets | {"unseen": self.subsets["all"].where(~is_seen) if is_seen.any() else self.subsets["all"]}

    @cached_property
    def sampled_items(self) -> SampledItems:
        tested = self.with_unseen["unseen"].rows or self.test
        return sample_items(self.validation, tested, self.log, self.draws.stream(Purpose.SAMPLED_ITEMS))

    @cached_property
    def item_counts(self) -> Indices:
        return np.bincount(self.log.items, minlength=len(self.items))


def make_split(dataset: Dataset, spec: SplitSpec) -> Split:
    draws, training = Draws(spec.number), spec.training
    parts = spec.splitter.divide(dataset, training, draws)
    log = parts.log
    if spec.log_share < 1:
        log, _ = draws.divide(log, round(spec.log_share * len(log)), Purpose.LOG_SHARE)
    users, items = parts.renumbered or (np.arange(dataset.n_users), np.arange(dataset.n_items))
    scale, above = (Scale(), 0.5) if spec.binarised else (Scale.of(dataset, log), dataset.positive_above)
    known, is_drawn = parts.known or Known(dataset, dataset, dataset), spec.splitter.draws_its_log

    def labelled(rows: Interactions) -> Interactions:
        return rows.binarised(dataset.positive_above) if spec.binarised else rows

    def ranked(rows: Interactions, source: Source, *also_known: Interactions | None) -> Subset:
        """An item that only held-out rows bring is no candidate, or its being one would give it away."""
        logged = dataset.log if source == "unbiased" and not dataset.is_log_alone else log
        is_candidate = np.ones(len(items), bool) if is_drawn else np.bincount(logged.items, minlength=len(items)) > 0
        unranked = log
        for each in filter(None, also_known):
            unranked = unranked.joined(each.where(each.labels > dataset.positive_above))
        return in_catalogue(labelled(rows), unranked, is_candidate, above)

    @cache  # subsets of the same rows then share their predictions
    def tested(rows: Interactions, source: Source, among_all_items: bool) -> Subset:
        if not among_all_items:
            return Subset(labelled(rows))
        in_turn = Draws(0).stream(Purpose.TESTED_USERS).random(dataset.n_users)[users].argsort()  # in every split
        return for_few_users(ranked(rows, source, parts.sample, parts.validation), in_turn, MOST_TESTED_PAIRS)

    def with_weights(subset: Subset, source: Source, data: Dataset, *, validates: bool = False) -> Subset:
        if source == "weighted-log":
            return weighted_as_logged(subset, data, clicks_only=training.clicks_only)
        if source == "log" or is_drawn:
            return subset
        if validates and data.validation:
            return weighted(subset, data.validation, data.validation_propensities)
        return weighted(subset, data.unbiased, data.unbiased_propensities)

    validation = Subset(labelled(parts.validation))
    if spec.validates_in_catalogue(dataset):
        validation = ranked(parts.validation, training.validation, parts.sample)
        in_turn = draws.stream(Purpose.FEW_USERS).permutation(np.unique(validation.rows.users))
        validation = for_few_users(validation, in_turn, _MOST_VALIDATED_PAIRS)
    subsets = {}
    for name, among_all_items in spec.tests_in_catalogue(dataset).items():
        source = spec.splitter.test_sources[name]
        subset = tested(parts.tests[name], "log" if source == "weighted-log" else source, among_all_items)
        subsets[name] = with_weights(subset, source, known.in_testing)
    return Split(
        log=labelled(log),
        sample=parts.sample and labelled(parts.sample),
        all_validation_rows=parts.all_validation_rows and labelled(parts.all_validation_rows),
        validation=with_weights(validation, training.validation, known.in_validation, validates=True),
        subsets=subsets,
        held_out=labelled(parts.tests["all"]) if subsets["all"].unranked is not None else subsets["all"].rows,
        users=users,
        items=items,
        scale=scale,
        positive_above=above,
        user_side=_side(dataset.user_ids, dataset.user_features, dataset.user_feature_names, users),
        item_side=_side(dataset.item_ids, dataset.item_features, dataset.item_feature_names, items),
        propensities=_propensities_of(log, known.in_training),
        draws=draws,
        truth=parts.truth and parts.truth._replace(cells=labelled(parts.truth.cells)),
    )


def _propensities_of(log: Interactions, dataset: Dataset) -> Floats | None:
    if dataset.propensities is None or not log:
        return None
    kept = dataset.log.also_in(log)
    propensities: Floats = dataset.propensities[kept] * kept.mean()  # a row must be logged, and then kept
    propensities.flags.writeable = False
    return propensities


def _side(ids: NDArray[np.str_], features: Floats | None, names: tuple[str, ...], kept: Indices) -> Side:
    def read_only(array: NDArray[Any]) -> NDArray[Any]:
        rows = array[kept] if len(kept) < len(array) else array.view()
        rows.flags.writeable = False
        return rows

    return Side(read_only(ids), None if features is None else read_only(features), names)

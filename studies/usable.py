"""Checks that a split has enough rows and different labels to train, tune and score a method on."""

import numpy as np

from mnar.datasets.checks import zeros_for_unseen_pairs
from mnar.datasets.dataset import Dataset, Interactions
from mnar.datasets.errors import InputError
from mnar.studies.protocols.base import Protocol
from mnar.studies.splitters.split import Split, SplitSpec
from mnar.studies.suite import FEWEST_VALIDATION_ROWS

_FEWEST_VALIDATION_POSITIVES = 5  # fewer will do in a catalogue, since each is ranked against all its items


def require_usable(dataset: Dataset, protocol: Protocol, spec: SplitSpec, split: Split) -> None:
    """Refuse a split whose training, validation or test rows cannot be used, and say why."""
    threshold_note = f" (positive if above {dataset.positive_above:g})" if spec.binarised else ""
    problem = (
        why_log_is_unusable(dataset, spec, split, threshold_note)
        or _why_validation_is_unusable(dataset, spec, split, threshold_note)
        or _why_tests_are_unusable(dataset, spec, split, threshold_note)
    )
    if problem:
        problem = " ".join([problem + spec.splitter.advice_in_words(), *zeros_for_unseen_pairs(dataset)])
        raise InputError(f"{dataset.name}, {protocol.name} protocol: {problem}")


def why_log_is_unusable(dataset: Dataset, spec: SplitSpec, split: Split, threshold_note: str) -> str:
    """Return why nothing can be learned from the training rows, or "" if something can.

    `threshold_note` is put into the message to say which labels are positive, as in " (positive if above 3)".
    """
    if spec.training.clicks_only:
        if split.log:
            return ""
        return f"{dataset.files[0]} has no positive row{threshold_note}, so there is no click to learn from."
    if _labels_are_all_equal(split.log):
        problem = f"{dataset.files[0]} has only one label value{threshold_note}, so there is nothing to learn from."
        return problem + _advice_for_clicks(dataset, dataset.log)
    return ""


def _why_validation_is_unusable(dataset: Dataset, spec: SplitSpec, split: Split, threshold_note: str) -> str:
    """Return why the validation rows are too few or too uniform to tune on, or "" if they are usable."""
    on_log = spec.training.validation != "unbiased"
    if on_log:
        source, source_rows = dataset.files[0], dataset.log
    elif dataset.validation:
        source, source_rows = dataset.files[2], dataset.validation
    else:
        source, source_rows = dataset.files[1], dataset.unbiased
    rows = split.validation.rows
    if split.validation.unranked is not None:
        if len(rows) < _FEWEST_VALIDATION_POSITIVES:
            return (
                f"{source} leaves {len(rows)} validation positives whose item is in the training log but whose "
                "user-item pair is not. That is too few to choose the best trial. At least "
                f"{_FEWEST_VALIDATION_POSITIVES} are needed."
            )
    elif len(rows) < FEWEST_VALIDATION_ROWS:
        unseen = " that are not in the log" if spec.training.unseen_only and not on_log else ""
        return (
            f"{source} leaves {len(rows)} validation rows{unseen}, which is too few to choose the best trial. At "
            f"least {FEWEST_VALIDATION_ROWS} are needed, and twice that for a method that trains on half of them."
        )
    elif spec.binarised and _labels_are_all_equal(rows):
        problem = (
            f"the validation rows from {source} have only one label value{threshold_note}, "
            "so no metric can choose the best trial on them."
        )
        return problem + _advice_for_clicks(dataset, source_rows)
    return ""


def _why_tests_are_unusable(dataset: Dataset, spec: SplitSpec, split: Split, threshold_note: str) -> str:
    """Return why the test rows cannot tell good methods from bad ones, or "" if they can."""
    items_are_all_new = split.held_out and not np.isin(split.held_out.items, split.log.items).any()
    if dataset.is_log_alone and items_are_all_new and dataset.item_features is None:
        return f"no test item of {dataset.files[0]} has a training row, so every ranking would be a guess."
    unseen = split.subsets_with_unseen["unseen"].rows
    if spec.judged_on(dataset) == "unseen" and _labels_are_all_equal(unseen) and not _labels_are_all_equal(split.test):
        return (
            f"only {len(unseen)} test rows of {dataset.files[1]} are not also in the log, "
            "and those all have the same label."
        )
    for name, subset in split.subsets.items():
        source = dataset.files[1 if spec.splitter.test_sources[name] == "unbiased" else 0]
        if subset.unranked is not None:
            if not subset.rows:
                return (
                    f"the test rows of {source} have no positive{threshold_note} whose item is in the training log "
                    "but whose user-item pair is not."
                )
        elif _labels_are_all_equal(subset.rows):
            problem = (
                f"the test rows of {source} have only one label value{threshold_note}, "
                "so no ranking is better than another."
            )
            return problem + _advice_for_clicks(dataset, dataset.unbiased)
    return ""


def _advice_for_clicks(dataset: Dataset, rows: Interactions) -> str:
    """Return a sentence that suggests `--protocol implicit` if the rows are all positives, and otherwise ""."""
    return " For data that holds only positives, use --protocol implicit." if dataset.has_only_positives(rows) else ""


def _labels_are_all_equal(rows: Interactions) -> bool:
    """Whether the rows have only one label value, or there are no rows."""
    return not len(rows) or bool(rows.labels.min() == rows.labels.max())

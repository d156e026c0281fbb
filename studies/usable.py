"""Whether a split can be trained on, selected on and scored."""

import numpy as np

from mnar.datasets.checks import zeros_for_unseen_pairs
from mnar.datasets.dataset import Dataset, Interactions
from mnar.datasets.errors import InputError
from mnar.studies.protocols.base import Protocol
from mnar.studies.splitters.split import Split, SplitSpec

FEWEST_VALIDATION_ROWS = 20
_FEWEST_VALIDATION_POSITIVES = 5  # each is ranked against a whole catalogue, so fewer will do


def require_usable(dataset: Dataset, protocol: Protocol, spec: SplitSpec, split: Split) -> None:
    rule = f" (positive if above {dataset.positive_above:g})" if spec.binarised else ""
    problem = (
        problem_of_log(dataset, spec, split, rule)
        or _problem_of_validation(dataset, spec, split, rule)
        or _problem_of_tests(dataset, spec, split, rule)
    )
    if problem:
        problem = " ".join([problem + spec.splitter.way_out_in_words(), *zeros_for_unseen_pairs(dataset)])
        raise InputError(f"{dataset.name}, {protocol.name} protocol: {problem}")


def problem_of_log(dataset: Dataset, spec: SplitSpec, split: Split, rule: str) -> str:
    if spec.training.clicks_only:
        return "" if split.log else f"{dataset.files[0]} has no positive row{rule}, so there is no click to learn from."
    if _has_one_value(split.log):
        problem = f"{dataset.files[0]} has only one label value{rule}, so there is nothing to learn from."
        return problem + _about_clicks(dataset, dataset.log)
    return ""


def _problem_of_validation(dataset: Dataset, spec: SplitSpec, split: Split, rule: str) -> str:
    on_log = spec.training.validation != "unbiased"
    source, rows = dataset.files[0 if on_log else 2 if dataset.validation else 1], split.validation.rows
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
    elif spec.binarised and _has_one_value(rows):
        problem = (
            f"the validation rows from {source} have only one label value{rule}, "
            "so no metric can choose the best trial on them."
        )
        return problem + _about_clicks(dataset, dataset.log if on_log else dataset.validation or dataset.unbiased)
    return ""


def _problem_of_tests(dataset: Dataset, spec: SplitSpec, split: Split, rule: str) -> str:
    are_all_new = split.held_out and not np.isin(split.held_out.items, split.log.items).any()
    if dataset.is_log_alone and are_all_new and dataset.item_features is None:
        return f"no test item of {dataset.files[0]} has a training row, so every ranking would be a guess."
    unseen = split.with_unseen["unseen"].rows
    if spec.judged_on(dataset) == "unseen" and _has_one_value(unseen) and not _has_one_value(split.test):
        return (
            f"only {len(unseen)} test rows of {dataset.files[1]} are not also in the log, "
            "and those all have the same label."
        )
    for name, subset in split.subsets.items():
        source = dataset.files[1 if spec.splitter.test_sources[name] == "unbiased" else 0]
        if subset.unranked is not None:
            if not subset.rows:
                return (
                    f"the test rows of {source} have no positive{rule} whose item is in the training log but whose "
                    "user-item pair is not."
                )
        elif _has_one_value(subset.rows):
            problem = (
                f"the test rows of {source} have only one label value{rule}, so no ranking is better than another."
            )
            return problem + _about_clicks(dataset, dataset.unbiased)
    return ""


def _about_clicks(dataset: Dataset, rows: Interactions) -> str:
    return " For data that holds only positives, use --protocol implicit." if dataset.has_only_positives(rows) else ""


def _has_one_value(rows: Interactions) -> bool:
    return not len(rows) or bool(rows.labels.min() == rows.labels.max())

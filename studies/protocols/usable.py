"""Whether a split can be trained on, selected on and scored."""

import numpy as np

from mnar.datasets.dataset import Dataset, Interactions
from mnar.datasets.errors import InputError
from mnar.studies.protocols.base import Protocol
from mnar.studies.protocols.splits import Split, SplitSpec

FEWEST_VALIDATION_ROWS = 20
_LARGEST_EXPONENT = 100


def require_usable(dataset: Dataset, protocol: Protocol, spec: SplitSpec, split: Split) -> None:
    if problem := _problem(dataset, protocol, spec, split):
        raise InputError(f"{dataset.name}, {protocol.name} protocol: {problem}")


def _problem(dataset: Dataset, protocol: Protocol, spec: SplitSpec, split: Split) -> str | None:
    train, test, validation = dataset.files
    rule = f" (positive if above {dataset.positive_above:g})" if spec.binarised else ""
    if _has_one_value(split.log):
        return f"{train} has only one label value{rule}, so there is nothing to learn from."
    source = validation if dataset.validation else test
    if spec.validation == "log":
        source = train
    if len(split.validation) < FEWEST_VALIDATION_ROWS:
        return (
            f"{source} leaves {len(split.validation)} validation rows, too few to select on. "
            f"At least {FEWEST_VALIDATION_ROWS} are needed, and twice that for a method that trains on half of them."
        )
    if spec.binarised and _has_one_value(split.validation):
        return f"the validation rows from {source} have only one label value{rule}, so no metric can select on them."
    if _has_one_value(split.test):
        return f"the test rows of {test} have only one label value{rule}, so no ranking is better than another."
    if protocol.conventions.gain == "exponential" and np.abs(split.label_range).max() > _LARGEST_EXPONENT:
        return f"an exponential gain needs labels within ±{_LARGEST_EXPONENT}."
    return None


def _has_one_value(rows: Interactions) -> bool:
    return not len(rows) or bool(rows.labels.min() == rows.labels.max())

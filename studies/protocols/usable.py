"""Whether a split can be trained on, selected on and scored."""

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.studies.protocols.splits import Split, SplitSpec

FEWEST_VALIDATION_ROWS = 20


def require_usable(dataset: Dataset, view: SplitSpec, split: Split) -> None:
    if problem := _problem(dataset, view, split):
        raise InputError(f"{dataset.name}, {view.protocol} protocol: {problem}")


def _problem(dataset: Dataset, view: SplitSpec, split: Split) -> str | None:
    train, test, validation = dataset.files
    rule = f" (positive if above {dataset.positive_above:g})" * (view.protocol == "binary")
    if not len(split.log) or split.log.labels.min() == split.log.labels.max():
        return f"{train} has only one label value{rule}, so there is nothing to learn from."
    source = train if view.validation == "log" else validation if dataset.validation else test
    if len(split.validation) < FEWEST_VALIDATION_ROWS:
        return (
            f"{source} leaves {len(split.validation)} validation rows, too few to select on. "
            f"At least {FEWEST_VALIDATION_ROWS} are needed, and twice that for a method that trains on half of them."
        )
    if view.protocol == "binary" and split.validation.labels.min() == split.validation.labels.max():
        return f"the validation rows from {source} have only one label value{rule}, so AUC cannot select on them."
    if not len(split.test) or split.test.labels.min() == split.test.labels.max():
        return f"the test rows of {test} have only one label value{rule}, so no ranking is better than another."
    return None

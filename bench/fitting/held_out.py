"""Keeps a split's test rows in a form that can be stored, so that predictions can be scored without the dataset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask
from mnar.studies.splitters.split import Split

_COLUMNS = ("users", "items", "labels")


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A split's test rows, with everything else that a metric needs in order to score predictions for them."""

    rows: dict[str, Interactions]  # by subset
    weights: dict[str, Floats]  # the rows' inverse propensities, for the subsets that are weighted
    unseen: Mask  # for each row of the subset "all", whether its pair is absent from the training log
    label_range: tuple[float, float]  # in the dataset's own unit
    standard_range: tuple[float, float]  # the labels' range on the standard scale, on which methods train
    positive_above: float
    item_counts: Indices  # each item's number of rows in the training log
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]

    @staticmethod
    def of(split: Split, dataset: Dataset) -> "HeldOut":
        """Extract a split's test rows, and all else that metrics need, in a form that can be stored."""
        return HeldOut(
            rows={name: subset.rows for name, subset in split.subsets.items()},
            weights={name: subset.weights for name, subset in split.subsets.items() if subset.weights is not None},
            unseen=~split.subsets["all"].rows.also_in(split.log),
            label_range=split.label_range,
            standard_range=split.scale.standard,
            positive_above=split.positive_above,
            item_counts=split.item_counts,
            user_ids=dataset.user_ids[split.users],
            item_ids=dataset.item_ids[split.items],
        )

    def as_arrays(self) -> dict[str, NDArray[Any]]:
        """Flatten the test rows and the other fields into named arrays, for storing.

        Stores hold these, so the names must not change.
        """
        arrays = {name: np.asarray(value) for name, value in vars(self).items() if not isinstance(value, dict)}
        arrays |= {f"{subset}_weights": weights for subset, weights in self.weights.items()}
        for subset, rows in self.rows.items():
            arrays |= {f"{subset}_{column}": getattr(rows, column) for column in _COLUMNS}
        return arrays

    @staticmethod
    def from_arrays(arrays: dict[str, NDArray[Any]]) -> "HeldOut":
        """Rebuild the test rows from the arrays that `as_arrays` returned."""
        subsets = [name.removesuffix("_labels") for name in arrays if name.endswith("_labels")]
        low, high = arrays["label_range"].tolist()
        lowest, highest = arrays.get("standard_range", arrays["label_range"]).tolist()  # stores of format 2 lack it
        return HeldOut(
            rows={subset: Interactions(*(arrays[f"{subset}_{column}"] for column in _COLUMNS)) for subset in subsets},
            weights={subset: arrays[f"{subset}_weights"] for subset in subsets if f"{subset}_weights" in arrays},
            unseen=arrays["unseen"],
            label_range=(low, high),
            standard_range=(lowest, highest),
            positive_above=float(arrays["positive_above"]),
            item_counts=arrays["item_counts"],
            user_ids=arrays["user_ids"],
            item_ids=arrays["item_ids"],
        )

"""A split's test rows, with all that it takes to score predictions for them later, without the dataset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask
from mnar.studies.splitters.split import Split

_COLUMNS = ("users", "items", "labels")


@dataclass(frozen=True, eq=False)
class HeldOut:
    rows: dict[str, Interactions]  # by subset
    weights: dict[str, Floats]  # of the subsets that have any
    unseen: Mask  # which of all the rows are not in the log
    label_range: tuple[float, float]
    standard_range: tuple[float, float]
    positive_above: float
    item_counts: Indices
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]

    @staticmethod
    def of(split: Split, dataset: Dataset) -> "HeldOut":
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

    # Stores hold these arrays.

    def as_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {name: np.asarray(value) for name, value in vars(self).items() if not isinstance(value, dict)}
        arrays |= {f"{subset}_weights": weights for subset, weights in self.weights.items()}
        for subset, rows in self.rows.items():
            arrays |= {f"{subset}_{column}": getattr(rows, column) for column in _COLUMNS}
        return arrays

    @staticmethod
    def from_arrays(arrays: dict[str, NDArray[Any]]) -> "HeldOut":
        subsets = [name.removesuffix("_labels") for name in arrays if name.endswith("_labels")]
        low, high = arrays["label_range"].tolist()
        lowest, highest = arrays.get("standard_range", arrays["label_range"]).tolist()  # format 2 has none
        return HeldOut(
            rows={each: Interactions(*(arrays[f"{each}_{column}"] for column in _COLUMNS)) for each in subsets},
            weights={each: arrays[f"{each}_weights"] for each in subsets if f"{each}_weights" in arrays},
            unseen=arrays["unseen"],
            label_range=(low, high),
            standard_range=(lowest, highest),
            positive_above=float(arrays["positive_above"]),
            item_counts=arrays["item_counts"],
            user_ids=arrays["user_ids"],
            item_ids=arrays["item_ids"],
        )

"""Keeps a trained method as a Python object, with its plugins' code, and pickles it so that it loads anywhere.

Released model files name `unpickled` in this module, so neither may be renamed.
"""

import io
import pickle
import re
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import torch
from numpy.typing import NDArray

from mnar.bench.code.packing import PackedClass, pickled, running
from mnar.bench.fitting.predict import checked_predictions, scores_of_every_item
from mnar.bench.serving.formula import Formula
from mnar.bench.serving.tracing import formula_of
from mnar.datasets.dataset import Floats, Indices
from mnar.methods import Method

_PAIRS_AT_ONCE = 2**20
_NAME_OF_A_GPU = re.compile(r"cuda:\d+")  # the form in which `task.device` names one


@dataclass(frozen=True)
class LiveMethod:
    """A wrapper that gives a trained method object the same scoring interface as a `Formula` of plain arrays."""

    method: Method
    classes: list[PackedClass[Any]]  # the classes whose code must be active while the method runs
    n_users: int
    n_items: int

    def formula(self) -> Formula | None:
        """Return the method's prediction as a `Formula` of plain arrays, or None if it cannot be written as one."""
        with running(self.classes):
            return formula_of(self.method, self.n_users, self.n_items)

    def predict(self, users: Indices, items: Indices) -> Floats:
        with running(self.classes):
            return checked_predictions(self.method.predict, users, items)

    def users_at_once(self, n_items: int) -> int:
        """Return how many users to score in one batch of `keys`, so that memory is bounded.

        `n_items` is ignored, since `keys` predicts all items whichever are asked for.
        """
        return max(_PAIRS_AT_ONCE // self.n_items, 1)

    def keys(self, users: Indices, items: Indices) -> NDArray[Any]:
        """Return a users × items matrix of scores to rank by, which here are the predictions themselves."""
        with running(self.classes):
            rows = [row[items] for row in scores_of_every_item(self.method.predict, users, self.n_items)]
        return np.reshape(rows, (len(users), len(items)))

    def predictions_from_keys(self, keys: NDArray[Any]) -> Floats:
        """Return the scores from `keys` unchanged, since unlike a `Formula`'s they are already predictions."""
        return keys

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the method with its plugins' code and with its tensors on the CPU, so that it loads anywhere."""
        with running(self.classes):
            method = pickled(self.method, [packed.load() for packed in self.classes], CpuPickler)
        return unpickled, (method, self.classes, self.n_users, self.n_items)


def unpickled(method: bytes, classes: list[PackedClass[Any]], n_users: int, n_items: int) -> LiveMethod:
    """Rebuild a `LiveMethod` from a pickled method and the packed code of its classes, as `__reduce__` saved them."""
    with running(classes):
        return LiveMethod(from_cpu_pickle(method), classes, n_users, n_items)


class CpuPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that moves tensors, generators and devices to the CPU. The original object is not changed."""

    def reducer_override(self, value: Any) -> Any:
        """Pickle a torch device, generator or tensor as if it were on the CPU, and any other object as usual."""
        if isinstance(value, torch.device):
            return torch.device, ("cpu",)
        if isinstance(value, torch.Generator) and value.device.type != "cpu":
            return torch.Generator().manual_seed(value.initial_seed()).__reduce__()
        if isinstance(value, torch.Tensor) and value.device.type != "cpu":
            moved = value.detach().cpu()
            if isinstance(value, torch.nn.Parameter):
                moved = torch.nn.Parameter(moved, value.requires_grad)
            return moved.__reduce_ex__(self.proto)
        return super().reducer_override(value)

    def persistent_id(self, value: Any) -> str | None:
        """Pickle a GPU's name, such as "cuda:0", as "cpu". This hook is the only one that pickle calls for a string."""
        return "cpu" if type(value) is str and _NAME_OF_A_GPU.fullmatch(value) else None


class _CpuUnpickler(pickle.Unpickler):
    """An unpickler that reads back the device names that `CpuPickler.persistent_id` replaced."""

    def persistent_load(self, device: str) -> str:
        """Return the device name that `CpuPickler.persistent_id` stored in place of a GPU's name."""
        return device


def from_cpu_pickle(content: bytes) -> Any:
    """Load what a `CpuPickler` wrote."""
    return _CpuUnpickler(io.BytesIO(content)).load()

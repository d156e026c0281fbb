"""Pickling a method for the CPU, so that a model that was trained on a GPU opens on any machine."""

import io
import pickle
import re
from typing import Any

import cloudpickle
import torch

_NAME_OF_A_GPU = re.compile(r"cuda:\d+")  # as `task.device` has it


class CpuPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that moves tensors, generators and devices to the CPU. The original object is not changed."""

    def reducer_override(self, value: Any) -> Any:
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
        """Replace the name of a GPU with "cpu". This hook is the only one that pickle calls for a string."""
        return "cpu" if type(value) is str and _NAME_OF_A_GPU.fullmatch(value) else None


class _CpuUnpickler(pickle.Unpickler):
    def persistent_load(self, device: str) -> str:
        return device


def from_cpu_pickle(content: bytes) -> Any:
    return _CpuUnpickler(io.BytesIO(content)).load()

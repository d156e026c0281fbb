"""LightGCN (He et al., SIGIR 2020)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from mnar.methods.backbones.mf import MF
from mnar.methods.method import Task
from mnar.methods.space import tune
from mnar.methods.training.kernels import bag_sums


@dataclass
class LightGCN(MF):
    """MF on embeddings that are smoothed over the graph of the log.

    The smoothed table is the mean of ÂˡE over l = 0 … `layers`, where E stacks the users' and the items' embeddings.
    """

    name = "lightgcn"
    title = "LightGCN"
    layers: NonNegativeInt = tune(2, choices=(1, 2, 3))

    def setup(self, task: Task) -> None:
        """Build the normalised adjacency matrix of the graph of logged user-item pairs."""
        self.adjacency = Adjacency(task)

    def embed(self) -> tuple[Tensor, Tensor]:
        """Propagate the user and item embeddings over the log's graph, and return their mean over the layers."""
        layer = total = torch.cat([self.users, self.items])
        for _ in range(self.layers):
            layer = self.adjacency(layer)
            total = total + layer
        users, items = (total / (self.layers + 1)).split([len(self.users), len(self.items)])
        return users, items


class Adjacency(nn.Module):
    """The log's normalised adjacency matrix Â, over the users and then the items. Calling it multiplies by Â.

    It links each logged pair, whatever its label, with the weight 1/√(n_u·n_i), where n counts a node's links.
    """

    neighbours: Tensor
    starts: Tensor
    weights: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        users, items = task.log.users, task.n_users + task.log.items
        by_item = np.argsort(items, kind="stable")
        nodes = np.concatenate([users, items[by_item]])  # each link in both directions, sorted by its first node
        neighbours = np.concatenate([items, users[by_item]])
        degrees = np.bincount(nodes, minlength=task.n_users + task.n_items)
        weights = (degrees[nodes] * degrees[neighbours]) ** -0.5
        buffers = {
            "neighbours": torch.tensor(neighbours, dtype=torch.int32),
            "starts": torch.tensor(np.append(0, degrees.cumsum()), dtype=torch.int32),
            "weights": torch.tensor(weights, dtype=torch.get_default_dtype()),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)  # fixed, so checkpoints need not copy it

    def forward(self, table: Tensor) -> Tensor:
        """Multiply the stacked user and item embeddings by the normalised adjacency matrix."""
        product: Tensor = _SymmetricProduct.apply(table, self.neighbours, self.starts, self.weights)  # type: ignore[no-untyped-call]
        return product


class _SymmetricProduct(torch.autograd.Function):
    """The product Â·E of the adjacency matrix and a table. Since Â is symmetric, its gradient is the same product."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, *graph: Tensor) -> Tensor:
        """Multiply an embedding table by the sparse adjacency matrix `graph` (neighbours, starts, weights)."""
        ctx.graph = graph
        return bag_sums(table, *graph)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        """Return the embedding table's gradient, which is the symmetric adjacency matrix times `grad`."""
        return bag_sums(grad.contiguous(), *ctx.graph), None, None, None

"""The models that turn a pair into a representation z and a raw score s = head · z + offsets."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from mnar.methods.training.pairs import Pairs


class Offsets(nn.Module):
    """β_u + β_i + β_0."""

    def __init__(self, n_users: int, n_items: int, base: float) -> None:
        super().__init__()
        self.users = nn.Parameter(torch.zeros(n_users))
        self.items = nn.Parameter(torch.zeros(n_items))
        self.base = nn.Parameter(torch.tensor(base))

    def forward(self, pairs: Pairs) -> Tensor:
        return pairs.sums(self.users + self.base, self.items)


class Backbone(nn.Module, ABC):
    batch_size: ClassVar[int]  # keeps a step's tensors in a CPU's cache
    head: Tensor

    def __init__(self, n_users: int, n_items: int, dim: int, offsets: Offsets | None) -> None:
        super().__init__()
        self.users = nn.Parameter(0.1 * torch.randn(n_users, dim))
        self.items = nn.Parameter(0.1 * torch.randn(n_items, dim))
        self.offsets = offsets

    @abstractmethod
    def represent(self, pairs: Pairs) -> Tensor:
        """z, a row per pair."""

    @abstractmethod
    def project(self, pairs: Pairs, *heads: Tensor) -> list[Tensor]:
        """head · z for each head, without bias terms. Cheaper than going through `represent`."""

    def forward(self, pairs: Pairs) -> Tensor:
        return self.add_biases(pairs, self.project(pairs, self.head)[0])

    def add_biases(self, pairs: Pairs, scores: Tensor) -> Tensor:
        return scores if self.offsets is None else scores + self.offsets.forward(pairs)

    def mean_score(self, uniform: Pairs) -> Tensor:
        """The mean score over all pairs: estimated from `uniform`, unless it has a closed form."""
        return self.forward(uniform).mean()


class MF(Backbone):
    """z = a_u ⊙ b_i and s = Σ z."""

    batch_size = 2**16

    def __init__(self, n_users: int, n_items: int, dim: int, offsets: Offsets | None) -> None:
        super().__init__(n_users, n_items, dim, offsets)
        self.register_buffer("head", torch.ones(dim))

    def represent(self, pairs: Pairs) -> Tensor:
        return pairs.products(self.users, self.items)

    def project(self, pairs: Pairs, *heads: Tensor) -> list[Tensor]:
        if len(self.users) < len(self.items):  # scale the smaller table
            return [pairs.dots(self.users * head, self.items) for head in heads]
        return [pairs.dots(self.users, self.items * head) for head in heads]

    def forward(self, pairs: Pairs) -> Tensor:
        return self.add_biases(pairs, pairs.dots(self.users, self.items))

    def mean_score(self, uniform: Pairs) -> Tensor:
        mean = self.users.mean(0) @ self.items.mean(0)
        if self.offsets is None:
            return mean
        return mean + self.offsets.users.mean() + self.offsets.items.mean() + self.offsets.base


class NCF(Backbone):
    """z = ReLU(W·[a_u ; b_i] + c) and s = v · z."""

    batch_size = 2**14

    def __init__(self, n_users: int, n_items: int, dim: int, offsets: Offsets | None) -> None:
        super().__init__(n_users, n_items, dim, offsets)
        bound = (2 * dim) ** -0.5
        self.user_weights = nn.Parameter(torch.empty(dim, dim).uniform_(-bound, bound))
        self.item_weights = nn.Parameter(torch.empty(dim, dim).uniform_(-bound, bound))
        # Every unit starts active, and half of them vote each way: a narrow layer can otherwise start dead.
        self.shift = nn.Parameter(torch.full((dim,), 0.1))
        self.head = nn.Parameter((1 - 2 * (torch.arange(dim) % 2)) * dim**-0.5)

    def represent(self, pairs: Pairs) -> Tensor:
        # W is applied to the two tables, not to every pair.
        from_users = self.users @ self.user_weights
        from_items = torch.addmm(self.shift, self.items, self.item_weights)
        return pairs.sums(from_users, from_items).relu()

    def project(self, pairs: Pairs, *heads: Tensor) -> list[Tensor]:
        hidden = self.represent(pairs)
        if len(heads) == 1:
            return [hidden @ heads[0]]
        return list(torch.stack(heads) @ hidden.T)


BACKBONES: dict[str, type[Backbone]] = {"mf": MF, "ncf": NCF}

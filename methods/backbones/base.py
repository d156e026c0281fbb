"""A backbone turns a pair into a representation z and a raw score s = head · z + offsets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from mnar.methods.method import Task
from mnar.methods.training.pairs import Pairs


class Offsets(nn.Module):
    """β_u + β_i + β_0."""

    def __init__(self, n_users: int, n_items: int, base: float) -> None:
        super().__init__()
        self.users = nn.Parameter(torch.zeros(n_users))
        self.items = nn.Parameter(torch.zeros(n_items))
        self.base = nn.Parameter(torch.tensor(base))

    def forward(self, pairs: Pairs) -> Tensor:
        return pairs.sums(self.users, self.items) + self.base


@dataclass(eq=False)
class Backbone(nn.Module):
    """A dataclass whose fields are its own parameters. Those declared with `tune` are searched with the method's.

    As it stands it is matrix factorisation: z is the product of a user's and an item's row, and the head is all ones.
    """

    name: ClassVar[str]
    title: ClassVar[str] = ""  # in tables; by default the name
    batch_size: ClassVar[int] = 2**14  # keeps a step's tensors in a CPU's cache
    needs_features: ClassVar[bool] = False

    # What a backbone overrides

    def setup(self, task: Task) -> None:
        """Build whatever is needed beside the tables `users` and `items`. It may replace `head`."""

    def embed(self) -> tuple[Tensor, Tensor]:
        """A row of width `dim` for each user, and one for each item."""
        return self.users, self.items

    def represent(self, pairs: Pairs) -> Tensor:
        """z, a row of width `dim` for each pair."""
        return pairs.products(*self.embeddings())

    def check_task(self, task: Task) -> None:
        """Raise a ValueError if this backbone cannot be built on this task. Called before any training."""

    def admit_items(self, features: Tensor) -> None:
        """After training: take in the features of further items, for which `items` then gains rows of zeros."""
        raise NotImplementedError

    # What a method calls

    def forward(self, pairs: Pairs) -> Tensor:
        return self.add_biases(pairs, self.project(pairs, self.head)[0])

    def embeddings(self) -> tuple[Tensor, Tensor]:
        """What `embed` gives."""
        return self._embedded or self.embed()

    def project(self, pairs: Pairs, *heads: Tensor) -> list[Tensor]:
        """head · z for each head, without bias terms."""
        z = self.represent(pairs)
        if len(heads) == 1:
            return [z @ heads[0]]
        return list(torch.stack(heads) @ z.T)

    def add_biases(self, pairs: Pairs, scores: Tensor) -> Tensor:
        if self.offsets is not None:
            return scores + self.offsets.forward(pairs)
        return scores + self._resting_score if self._resting_score else scores

    def mean_score(self, uniform: Pairs) -> Tensor:
        """The mean score over all pairs: estimated from `uniform`, unless it has a closed form."""
        return self.forward(uniform).mean()

    def initialise(self, fill: Callable[[Tensor], object]) -> None:
        """Start the two tables afresh, with a function of `torch.nn.init`."""
        fill(self.users)
        fill(self.items)

    # What the training loop calls

    def build(self, task: Task, dim: int, offsets: Offsets | None, resting_score: float = 0.0, sd: float = 0.1) -> None:
        """With bias terms, a resting score takes the place of β_0, which would otherwise learn to cancel it."""
        if offsets is not None and resting_score:
            offsets.base.requires_grad_(False).fill_(resting_score)
        self._resting_score = resting_score
        self.dim = dim
        self.users = nn.Parameter(sd * torch.randn(task.n_users, dim))
        self.items = nn.Parameter(sd * torch.randn(task.n_items, dim))
        self.offsets = offsets
        self.head: Tensor
        self.register_buffer("head", torch.ones(dim))
        self.setup(task)

    def grow(self, features: Tensor) -> None:
        """By items that have these features and no history."""
        self.admit_items(features)
        self.items = nn.Parameter(torch.cat([self.items, self.items.new_zeros(len(features), self.dim)]))
        if self.offsets is not None:
            self.offsets.items = nn.Parameter(torch.cat([self.offsets.items, self.items.new_zeros(len(features))]))

    @contextmanager
    def embedding_once(self) -> Iterator[None]:
        """While no weight moves, many chunks of pairs can share one call of `embed`."""
        self._embedded: tuple[Tensor, Tensor] | None = self.embed()
        try:
            yield
        finally:
            self._embedded = None

    def __post_init__(self) -> None:
        super().__init__()
        self._embedded = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # A plain @dataclass would compare by value, and so leave the class unhashable, which torch cannot use.
        for name in ("__eq__", "__hash__"):
            setattr(cls, name, getattr(object, name))

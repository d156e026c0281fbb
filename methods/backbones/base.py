"""The base class of backbones, which turn a pair into a representation z and a raw score head · z + biases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from mnar.methods.method import Task
from mnar.methods.training.pairs import Pairs


class Offsets(nn.Module):
    """A module of bias terms. Called on pairs, it returns the user's bias plus the item's bias plus a global bias.

    The global bias starts at `base`, and the others at 0.
    """

    def __init__(self, n_users: int, n_items: int, base: float) -> None:
        super().__init__()
        self.users = nn.Parameter(torch.zeros(n_users))
        self.items = nn.Parameter(torch.zeros(n_items))
        self.base = nn.Parameter(torch.tensor(base))

    def forward(self, pairs: Pairs) -> Tensor:
        return pairs.sums(self.users, self.items) + self.base


@dataclass(eq=False)
class Backbone(nn.Module):
    """The base class of the models that gradient methods train. Called on `Pairs`, it returns their raw scores.

    A backbone turns a pair into a representation z of width `dim`. The raw score is `head` · z, plus any bias terms.
    This class is matrix factorisation: z is the element-wise product of the pair's rows in the tables `users` and
    `items`, and the head is all ones. A subclass sets `name`, and overrides `embed` or `represent`.

    It is a dataclass whose fields are its own hyperparameters. Those declared with `tune` are searched with the
    method's.
    """

    name: ClassVar[str]  # its name in commands and in CSV files
    title: ClassVar[str] = ""  # its name in tables; by default `name`
    batch_size: ClassVar[int] = 2**14  # the rows in a batch; this many keep a step's tensors in a CPU's cache
    needs_features: ClassVar[bool] = False

    # What a backbone overrides

    def setup(self, task: Task) -> None:
        """Build any layers that a subclass needs beside the user and item embedding tables, on the CPU.

        It may replace `head`.
        """

    def embed(self) -> tuple[Tensor, Tensor]:
        """Return the embeddings of all users and of all items, by default the learned tables as they are.

        Each embedding is a row of width `dim`.
        """
        return self.users, self.items

    def represent(self, pairs: Pairs) -> Tensor:
        """Return the vector that each pair is scored from, by default its embeddings' element-wise product.

        This is the pair's representation z, a row of width `dim`.
        """
        return pairs.products(*self.embeddings())

    def check_task(self, task: Task) -> None:
        """Raise a ValueError if this backbone cannot be built on this task. It is called before any training."""

    def admit_items(self, features: Tensor) -> None:
        """Store the features of items that are added after training, in a backbone that supports new items.

        The table `items` then gains a row of zeros for each.
        """
        raise NotImplementedError

    # What a method calls

    def forward(self, pairs: Pairs) -> Tensor:
        """Return each pair's raw score: its representation dotted with the output weights, plus any biases.

        That is head · z, plus any bias terms or resting score.
        """
        return self.add_biases(pairs, self.project(pairs, self.head)[0])

    def embeddings(self) -> tuple[Tensor, Tensor]:
        """Return the embeddings of all users and of all items, from the cache if inside `embedding_once`."""
        return self._embedded or self.embed()

    def project(self, pairs: Pairs, *heads: Tensor) -> list[Tensor]:
        """Return the dot product of every pair's representation with each of the weight vectors `heads`.

        No bias terms are added. It can be cheaper than computing z.
        """
        z = self.represent(pairs)
        if len(heads) == 1:
            return [z @ heads[0]]
        return list(torch.stack(heads) @ z.T)

    def add_biases(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """Return the scores plus whichever biases the model has: the user's, the item's and a constant.

        The constant is the global bias or the resting score.
        """
        if self.offsets is not None:
            return scores + self.offsets.forward(pairs)
        return scores + self._resting_score if self._resting_score else scores

    def mean_score(self, uniform: Pairs) -> Tensor:
        """Return the mean raw score over all user-item pairs, estimated from a uniform sample of pairs.

        A backbone that has a closed form for it uses that instead.
        """
        return self.forward(uniform).mean()

    def initialise(self, fill: Callable[[Tensor], object]) -> None:
        """Reinitialise the user and item embedding tables with a function from `torch.nn.init`."""
        fill(self.users)
        fill(self.items)

    # What the training loop calls

    def build(self, task: Task, dim: int, offsets: Offsets | None, resting_score: float = 0.0, sd: float = 0.1) -> None:
        """Create the model's weights: random user and item embeddings, output weights, and any further layers.

        The embeddings are drawn with the standard deviation `sd`, and `setup` builds the further layers.
        With bias terms, a resting score is held as a frozen global bias. A free one would learn to cancel it.
        """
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
        """Extend the trained model with new items that have these features, and zero embeddings and biases.

        They have no rows in the log.
        """
        self.admit_items(features)
        self.items = nn.Parameter(torch.cat([self.items, self.items.new_zeros(len(features), self.dim)]))
        if self.offsets is not None:
            self.offsets.items = nn.Parameter(torch.cat([self.offsets.items, self.items.new_zeros(len(features))]))

    @contextmanager
    def embedding_once(self) -> Iterator[None]:
        """Cache the user and item embeddings until the `with` block ends. No weight may change inside it."""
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

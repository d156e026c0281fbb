"""Matrix factorisation (Koren et al., 2009)."""

import torch
from torch import Tensor

from mnar.methods.backbones.base import Backbone
from mnar.methods.training.pairs import Pairs


class MF(Backbone):
    """The dot product of a user's and an item's embedding."""

    name = "mf"
    title = "MF"
    batch_size = 2**16

    # These give the same results as the base class, but faster, since they build no row of z for each pair.

    def forward(self, pairs: Pairs) -> Tensor:
        return self.add_biases(pairs, pairs.dots(*self.embeddings()))

    def project(self, pairs: Pairs, *heads: Tensor) -> list[Tensor]:
        """Return every pair's user-item dot product, once for each weighting of the dimensions in `heads`."""
        if len(heads) > 2 and not torch.is_grad_enabled():  # then one pass for all heads is the cheaper way
            return list(pairs.weighted_dots(*self.embeddings(), torch.stack(heads)))
        pairs, users, items = pairs.narrowed(*self.embeddings())
        if len(users) < len(items):  # scale the smaller table
            return [pairs.dots(users * head, items) for head in heads]
        return [pairs.dots(users, items * head) for head in heads]

    def mean_score(self, uniform: Pairs) -> Tensor:
        """Return the exact mean raw score over all user-item pairs. The sample `uniform` is not needed."""
        users, items = self.embeddings()
        mean = users.mean(0) @ items.mean(0)
        if self.offsets is None:
            return mean + self._resting_score
        return mean + self.offsets.users.mean() + self.offsets.items.mean() + self.offsets.base

"""Neural collaborative filtering (He et al., 2017)."""

import torch
from torch import Tensor, nn

from mnar.methods.backbones.base import Backbone
from mnar.methods.method import Task
from mnar.methods.training.pairs import Pairs


class NCF(Backbone):
    """Neural collaborative filtering, with one hidden layer on both embeddings.

    With the embeddings a_u and b_i, the representation is z = ReLU(W·[a_u ; b_i] + c), and the score is head · z.
    """

    name = "ncf"
    title = "NCF"

    def setup(self, task: Task) -> None:
        """Create the weights of the hidden layer and of the output layer."""
        dim = self.dim
        bound = (2 * dim) ** -0.5
        self.user_weights = nn.Parameter(torch.empty(dim, dim).uniform_(-bound, bound))
        self.item_weights = nn.Parameter(torch.empty(dim, dim).uniform_(-bound, bound))
        # Every unit starts active, and half of them vote each way: a narrow layer can otherwise start dead.
        self.shift = nn.Parameter(torch.full((dim,), 0.1))
        self.head = nn.Parameter((1 - 2 * (torch.arange(dim) % 2)) * dim**-0.5)

    def represent(self, pairs: Pairs) -> Tensor:
        """Return each pair's hidden-layer activations, computed from its user's and its item's embeddings."""
        pairs, users, items = pairs.narrowed(*self.embeddings())
        # W is applied to the two tables, not to every pair.
        from_users = users @ self.user_weights
        from_items = torch.addmm(self.shift, items, self.item_weights)
        return pairs.sums(from_users, from_items).relu()

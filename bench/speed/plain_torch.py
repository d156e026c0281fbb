"""Holds the baselines of `bench speed`: MF and DIRL as one would first write them in PyTorch.

They use embedding look-ups, autograd, default Adam, and the whole log as one batch, as in DIRL's Algorithm 1.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import logsigmoid

from mnar.datasets.dataset import Floats, Indices
from mnar.methods import Task
from mnar.methods.builtin.dirl import Dirl
from mnar.methods.training.decay import collapse_point
from mnar.methods.training.loop import GradientMethod


class PlainMF:
    """Matrix factorisation in plain PyTorch. It takes its size, learning rate and decay from the method `like`."""

    def __init__(self, task: Task, like: GradientMethod) -> None:
        torch.manual_seed(task.seed)
        self.task = task
        self.tables = nn.ModuleList(nn.Embedding(count, like.dim) for count in (task.n_users, task.n_items))
        for weights in self.tables.to(task.device).parameters():
            nn.init.xavier_normal_(weights)
        self.adam = torch.optim.Adam(self.tables.parameters(), like.lr, weight_decay=like.decay * collapse_point(task))
        self.pairs = [torch.tensor(column, device=task.device) for column in (task.log.users, task.log.items)]
        self.y = torch.tensor(task.log.labels, dtype=torch.float32, device=task.device)

    def represent(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the element-wise product of each pair's user and item embeddings. Its sum is the pair's logit."""
        g: Tensor = self.tables[0](users) * self.tables[1](items)
        return g

    def step(self) -> None:
        """Take one step of Adam on the whole log."""
        _take_step(self.adam, cross_entropy(self.represent(*self.pairs).sum(1), self.y))

    @torch.no_grad()
    def predict(self, users: Indices, items: Indices) -> Floats:
        pairs = (torch.tensor(column, device=self.task.device) for column in (users, items))
        return self.represent(*pairs).sum(1).double().sigmoid().cpu().numpy()


class PlainDirl(PlainMF):
    """DIRL in plain PyTorch, with every term computed on the whole log. Its settings are those of the method `like`."""

    def __init__(self, task: Task, like: Dirl) -> None:
        super().__init__(task, like)
        self.like = like
        layers = [nn.Linear(like.dim, width) for width in (like.dim, like.dim, 1)]
        for layer in layers:
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.classifier = nn.Sequential(layers[0], nn.Softplus(), layers[1], nn.Softplus(), layers[2]).to(task.device)
        self.classifier_adam = torch.optim.Adam(self.classifier.parameters(), 0.05, weight_decay=1e-4)

    def step(self) -> None:
        """Take one adversarial step: update the classifier of logged against uniform pairs, and then the embeddings.

        As in the paper, b marks the logged pairs and q as many uniform ones; g is a representation and s a logit.
        """
        uniform = (torch.randint_like(self.pairs[0], count) for count in (self.task.n_users, self.task.n_items))
        g_b = self.represent(*self.pairs)
        g_q = self.represent(*uniform)
        _take_step(self.classifier_adam, (self._source_loss(g_b.detach(), 1) + self._source_loss(g_q.detach(), 0)) / 2)
        s_b, s_q = g_b.sum(1), g_q.sum(1)
        alignment = (self._source_loss(g_b, 0.5) + self._source_loss(g_q, 0.5)) / 2
        clustering = _clustering_loss(g_b, self.y > 0) + _clustering_loss(g_q, s_q > 0)
        contrasting = -logsigmoid(s_b.mean().detach() - s_q.mean())
        like = self.like
        terms = like.beta * alignment + like.alpha1 * clustering + like.alpha2 * contrasting
        _take_step(self.adam, cross_entropy(s_b, self.y) + terms)

    def fit(self) -> None:
        """Train with early stopping, under the same step limit, validation interval and patience as mnar-bench's DIRL.

        So early stopping favours neither side of the comparison.
        """
        best, best_step = 0.0, 0
        for step in range(1, self.like.max_steps + 1):
            self.step()
            if step % 5 == 0:
                score = self.task.validate(self.predict)
                if score > best:
                    best, best_step = score, step
            if step - best_step >= self.like.patience:
                return

    def _source_loss(self, g: Tensor, target: float) -> Tensor:
        """Return the cross-entropy of the logged-or-uniform classifier on the representations `g`, against `target`.

        A target of 1 stands for a logged pair.
        """
        logits = self.classifier(g)
        return cross_entropy(logits, torch.full_like(logits, target))


def _clustering_loss(g: Tensor, positive: Tensor) -> Tensor:
    """Return the within-class variance of the representations `g`, less the squared distance between class centres.

    It is 0 if only one label occurs.
    """
    groups = [g[~positive], g[positive]]
    if not all(map(len, groups)):
        return g.new_zeros(())
    centres = [group.mean(0) for group in groups]
    within = (groups[0] - centres[0].detach()).square().sum() + (groups[1] - centres[1].detach()).square().sum()
    return within / len(g) - (centres[0] - centres[1].detach()).square().sum()


def _take_step(adam: torch.optim.Adam, loss: Tensor) -> None:
    adam.zero_grad()
    torch.autograd.backward(loss)
    adam.step()

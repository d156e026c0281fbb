"""InvPref (Wang et al., 2022) divides the log into learned environments, and keeps the preferences that they share.

    mean_B ω·ℓ(r̂, y) + c_var·mean_B ω·ℓ(r̂_k, y) + c_env·mean_B π_k·CE(C(z), k) + c₂·R₂ + c₁·R₁

    B, y, ℓ   a batch of the log, a row's label, and the protocol's loss
    k, π_k    a row's environment, and that environment's share of the log: `self.k`, `self.shares`
    ω         a row's weight, which is π_k on ratings and 1 on likes: `w`
    z, s, r̂   the invariant model's representation, raw score and prediction. Only that model, `self.model`, predicts
    v_k       the score of `self.variant` in the environment k, whose embedding in `self.c` is its head: `v`
    r̂_k       the prediction in the environment k: s + v_k on ratings, and σ(s)·σ(v_k) on likes
    C         a classifier of environments. Its gradient reaches z times −α, so that z learns to hide k
    R_p       mean_B of the sum of ‖·‖ₚᵖ over a row's four embeddings, divided by 2·dim: `penalty`

Rows start in random environments, and `reassign` moves each to the one that fits it best. Unlike the authors' code, we
fix the first term's weight at 1, keep α constant, train C on a sample of the batch, and apply the shared `decay` too.
"""

from dataclasses import dataclass
from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid

from mnar.methods import Batch, GradientMethod, sample_size, tune, tune_decay, tune_lr

_SHORT_LOG = 16_384  # the most rows of a log that gets the authors' small batches


def reverse_gradient(z: Tensor, alpha: float) -> Tensor:
    """Return `z` unchanged, but multiply the gradient that flows back through it by −`alpha`."""
    return z.detach() - alpha * (z - z.detach())


@dataclass
class InvPref(GradientMethod):
    """An invariant and a variant model, with a classifier that must not find the environment in the first."""

    name = "invpref"
    title = "Invariant preference learning"
    citation = """@inproceedings{wang2022invpref,
      author = {Wang, Z. and He, Y. and Liu, J. and Zou, W. and Yu, P. S. and Cui, P.},
      title = {Invariant Preference Learning for General Debiasing in Recommendation},
      booktitle = {KDD}, year = {2022}}"""
    lr: float = tune_lr(0.01)  # the learning rate. The first trial is the authors' for Coat
    decay: float = tune_decay(0.001)  # the weight decay. It starts at its lowest, since R₂ and R₁ regularise too
    environments: PositiveInt = tune(4, low=2, high=6)  # the number of environments
    reassign_every: PositiveInt = tune(5, choices=(5, 10, 20, 30))  # the epochs between reassignments
    c_var: float = tune(0.1, low=0.01, high=10.0, log=True)  # weighs the error of r̂_k
    c_env: float = tune(0.2, low=0.01, high=10.0, log=True)  # weighs the classifier's loss
    c_2: float = tune(8.0, low=0.3, high=20.0, log=True)  # weighs the L2 penalty R₂
    c_1: float = tune(0.003, low=1e-4, high=1.0, log=True)  # weighs the L1 penalty R₁
    alpha: float = tune(1.0, low=0.01, high=2.0)  # α scales the classifier's reversed gradient

    @classmethod
    def defaults_on(cls, protocol: str, log_size: int) -> dict[str, Any]:
        """Return the authors' Coat hyperparameters as the defaults on ratings, and no overrides otherwise.

        A long log skips their small batches, which would be slow.
        """
        if protocol != "rating":
            return {}
        setting = {"c_var": 4.2, "c_env": 9.9, "c_2": 15.1, "c_1": 0.003, "alpha": 1.74, "reassign_every": 30}
        small_batches = {"batch_size": 1024, "max_steps": 2100}  # on Coat, ten times 30 epochs
        setting |= {"embedding_sd": 0.01}
        return setting | small_batches if log_size <= _SHORT_LOG else setting

    def setup(self) -> None:
        """Build the environment-specific model and the environment classifier, and assign logged rows at random."""
        self.variant = self.new_model(biases=False)
        self.c = self.add(nn.Embedding(self.environments, self.dim))
        self.classifier = self.add(nn.Linear(self.dim, self.environments))
        nn.init.normal_(self.c.weight, std=0.1)
        nn.init.xavier_uniform_(self.classifier.weight)
        self.k = torch.randint(self.environments, (len(self.task.log),), device=self.device)
        self.count_environments()
        # The steps between reassignments. A long log gets only a few epochs, so this is at most a tenth of all steps.
        self.wait = min(self.reassign_every * len(self.batches), max(self.max_steps // 10, 1))
        self.steps_taken = 0

    def step(self, batch: Batch) -> None:
        """Take a gradient step, first reassigning the logged rows to environments if that is due."""
        if self.steps_taken and self.steps_taken % self.wait == 0:
            self.reassign()
        self.steps_taken += 1
        super().step(batch)

    @torch.no_grad()
    def reassign(self) -> None:
        """Move each logged row to the latent environment that predicts it best. Ties are broken at random."""
        for batch in self.batches:
            errors = self.variant_error(self.model(batch), self.variant_scores(batch), batch.labels)
            tie_break = (errors == errors.amin(0)) * (1 + torch.rand_like(errors))
            self.k.index_copy_(0, batch.rows.long(), tie_break.max(0).indices)
        self.count_environments()

    def count_environments(self) -> None:
        """Update `self.shares`, the smoothed share of the logged rows that each latent environment holds."""
        counts = torch.stack([(self.k == k).sum() for k in range(self.environments)])
        self.shares = (counts + 1).clamp_max(len(self.k) - 1) / len(self.k)

    def loss(self, batch: Batch) -> Tensor:
        """Sum the invariant and per-environment errors, an adversarial classifier's loss and a norm penalty."""
        s = self.model(batch)
        k = batch.take(self.k)
        v = self.variant_scores(batch).gather(0, k[None])[0]
        w = 1.0 if self.task.binary_labels else self.shares[k]  # as in the authors' settings for likes and ratings
        return (
            (w * self.error(s, batch.labels)).mean()
            + self.c_var * (w * self.variant_error(s, v, batch.labels)).mean()
            + self.c_env * self.environment_loss(batch.sample(sample_size(batch)))
            + self.penalty(batch)
        )

    def variant_scores(self, batch: Batch) -> Tensor:
        """Return the environment-specific score of every row in every environment: environments × rows."""
        return torch.stack(self.variant.project(batch, *self.c.weight))

    def variant_error(self, s: Tensor, v: Tensor, y: Tensor) -> Tensor:
        """Return the error against `y` of the invariant score `s` combined with the environment's score `v`.

        That is ℓ(r̂_k, y), where r̂_k is s + v on ratings, and σ(s)·σ(v) on likes.
        """
        if not self.task.binary_labels:
            return (s + v - y).square()
        log_r = logsigmoid(s) + logsigmoid(v)
        return -y * log_r - (1 - y) * (1 - log_r.exp()).clamp_min(1e-7).log()

    def environment_loss(self, batch: Batch) -> Tensor:
        """Return the adversarial loss of the classifier that guesses a row's environment from its embeddings.

        It is a weighted cross-entropy, with the gradient to the representation z reversed.
        """
        k = batch.take(self.k)
        logits = self.classifier(reverse_gradient(self.model.represent(batch), self.alpha))
        return (self.shares[k] * cross_entropy(logits, k, reduction="none")).mean()

    def penalty(self, batch: Batch) -> Tensor:
        """Return the L2 and L1 penalty on the batch's embeddings, both invariant and environment-specific.

        That is c₂·R₂ + c₁·R₁.
        """
        users, items = self.model.embeddings()
        variant_users, variant_items = self.variant.embeddings()
        by_user = self.norms(users) + self.norms(variant_users)
        by_item = self.norms(items) + self.norms(variant_items)
        return batch.sums(by_user, by_item).mean() / (2 * self.dim)

    def norms(self, table: Tensor) -> Tensor:
        """Return the elastic-net penalty of each embedding in the table: c₂·‖row‖₂² + c₁·‖row‖₁."""
        norms: Tensor = _ElasticNorms.apply(table, self.c_2, self.c_1)  # type: ignore[no-untyped-call]
        return norms


class _ElasticNorms(torch.autograd.Function):
    """The elastic-net penalty of each embedding, in fewer passes over the table than autograd would make."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, c_2: float, c_1: float) -> Tensor:
        """Return each embedding's squared L2 norm times `c_2`, plus its L1 norm times `c_1`."""
        slopes = table.sign().mul_(c_1).add_(table, alpha=c_2)  # c₁·sign(x) + c₂·x
        norms = (slopes * table).sum(1)
        ctx.save_for_backward(slopes.add_(table, alpha=c_2))  # the derivative, c₁·sign(x) + 2·c₂·x
        return norms

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        """Return the elastic-net penalty's gradient with respect to the embedding table."""
        return ctx.saved_tensors[0] * grad[:, None], None, None

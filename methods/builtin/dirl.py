"""DIRL: representations that are invariant between logged and uniform pairs, and still discriminative."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from mnar.methods import Batch, GradientMethod, Pairs, clustering, contrasting, sample_size, tune, tune_decay, tune_lr


@dataclass
class Dirl(GradientMethod):
    """Cross-entropy + β·A + α₁·L + α₂·P: adversarial alignment, clustering and prior-guided contrasting."""

    name = "dirl"
    title = "Discriminative-invariant representations"
    protocols = ("binary",)
    citation = """@inproceedings{pan2023dirl,
      author = {Pan, H. and Chen, J. and Feng, F. and Shi, W. and Wu, J. and He, X.},
      title = {Discriminative-Invariant Representation Learning for Unbiased Recommendation},
      booktitle = {IJCAI}, year = {2023}}"""
    lr: float = tune_lr(0.1)
    decay: float = tune_decay(0.008)
    beta: float = tune(0.1, low=0.01, high=10.0, log=True)
    alpha1: float = tune(0.01, low=0.001, high=1.0, log=True)
    alpha2: float = tune(1.0, low=0.001, high=1.0, log=True)
    exact: bool = False  # use the whole batch, and as many uniform pairs, in every term

    def setup(self) -> None:
        layers = [nn.Linear(self.dim, width) for width in (self.dim, self.dim, 1)]
        self.model.initialise(nn.init.xavier_normal_)
        for layer in layers:
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
        classifier = nn.Sequential(layers[0], nn.Softplus(), layers[1], nn.Softplus(), layers[2], nn.Flatten(0))
        self.classifier = self.add(classifier, lr=0.05, weight_decay=1e-4)

    def step(self, batch: Batch) -> None:
        logged, uniform = self.draw(batch)
        g_b, g_q = self.model.represent(logged), self.model.represent(uniform)
        self.minimise(self.source_loss(g_b.detach(), g_q.detach(), 1.0, 0.0), self.classifier)

        scores = self.model(batch)
        loss = self.error(scores, batch.labels).mean() + self.beta * self.source_loss(g_b, g_q, 0.5, 0.5)
        if self.alpha1:
            uniform_scores = self.model.add_biases(uniform, g_q @ self.model.head)
            loss = loss + self.alpha1 * clustering(g_b, logged.labels, g_q, uniform_scores)
        if self.alpha2:
            uniform_mean = self.model(uniform).mean() if self.exact else self.model.mean_score(uniform)
            loss = loss + self.alpha2 * contrasting(scores.mean(), uniform_mean)
        self.minimise(loss, self.model)

    def draw(self, batch: Batch) -> tuple[Batch, Pairs]:
        """B and Q for the terms on representations."""
        logged = batch if self.exact else batch.sample(sample_size(batch))
        shape = (self.task.n_users, self.task.n_items)
        return logged, Pairs(*(torch.randint(count, (len(logged),), device=self.device) for count in shape))

    def source_loss(self, g_b: Tensor, g_q: Tensor, target_b: float, target_q: float) -> Tensor:
        """½·[mean_B CE(C(g), target_b) + mean_Q CE(C(g), target_q)], with |B| = |Q|."""
        targets = torch.cat([g_b.new_full((len(g_b),), target_b), g_q.new_full((len(g_q),), target_q)])
        return cross_entropy(self.classifier(torch.cat([g_b, g_q])), targets)


@dataclass
class DirlWithoutP(Dirl):
    """DIRL without prior-guided contrasting."""

    name = "dirl-wo-p"
    title = "DIRL without its contrastive loss"
    ablation_of = "dirl"
    alpha2: float = 0.0


@dataclass
class DirlWithoutL(Dirl):
    """DIRL without label-conditional clustering."""

    name = "dirl-wo-l"
    title = "DIRL without its clustering loss"
    ablation_of = "dirl"
    alpha1: float = 0.0


@dataclass
class DirlWithoutPL(Dirl):
    """Adversarial alignment alone, which DIRL's paper also calls OM."""

    name = "dirl-wo-pl"
    title = "DIRL with only its alignment loss"
    ablation_of = "dirl"
    alpha1: float = 0.0
    alpha2: float = 0.0


@dataclass
class DirlResampled(DirlWithoutPL):
    """ReM: alignment alone, on a log whose positives are undersampled to the unbiased rate."""

    name = "dirl-rem"
    title = "DIRL's alignment loss on a resampled log"
    ablation_of = "dirl"
    needs_sample = True

    def setup(self) -> None:
        super().setup()
        assert self.task.sample is not None
        logged, unbiased = self.task.log.labels.mean(), self.task.sample.labels.mean()
        self.keep_positive = float(unbiased * (1 - logged) / (logged * (1 - unbiased)) if unbiased < logged else 1)

    def draw(self, batch: Batch) -> tuple[Batch, Pairs]:
        logged, uniform = super().draw(batch)
        return batch.sample(len(logged), weights=1 + (self.keep_positive - 1) * batch.labels), uniform

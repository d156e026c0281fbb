"""DIRL (Pan et al., 2023) makes logged and uniform pairs' representations alike, but keeps likes and dislikes apart.

A classifier learns to tell the two kinds of pair apart, and the model learns to fool it. Each step trains both:

    the classifier on   ½·[mean_B CE(C(g), 1) + mean_Q CE(C(g), 0)]   Eq. 8, negated and halved
    the model on        mean_B CE(σ(s), y) + β·A + α₁·L + α₂·P        Eq. 16

    B, Q   the paper's D_B and D_U, which are logged pairs and pairs drawn uniformly: `logged`, `uniform`
    g      a pair's representation, e_u ⊙ e_i on MF: `g_b` on B, and `g_q` on Q
    s, y   a pair's raw score, which is a logit, and its label: `scores`, `batch.labels`
    C      the classifier, which gives the chance that a representation is a logged pair's: `self.classifier`
    A      adversarial alignment, half of L_ada in Eq. 9: `source_loss` with both targets at ½
    L      label-conditional clustering, L_clu in Eqs. 10 to 12: `clustering`
    P      prior-guided contrasting, L_con in Eq. 13: `contrasting`

The paper does not give the classifier's shape, the initialisation or the stopped gradients, so these follow the
authors' code. Unless `exact` is set, the classifier, A and L use only a sample of the batch, and on MF the term P uses
the exact mean score of all pairs.
"""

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
    lr: float = tune_lr(0.1)  # the learning rate. The first trial is the authors' setting for Yahoo!R3
    decay: float = tune_decay(0.008)  # the weight decay, with a weaker first trial than most methods have
    beta: float = tune(0.1, low=0.01, high=10.0, log=True)  # β weighs the alignment A
    alpha1: float = tune(0.01, low=0.001, high=1.0, log=True)  # α₁ weighs the clustering L
    alpha2: float = tune(1.0, low=0.001, high=1.0, log=True)  # α₂ weighs the contrasting P
    exact: bool = False  # use the whole batch, and as many uniform pairs, in every term

    def setup(self) -> None:
        """Build the three-layer classifier that tells logged pairs from uniformly drawn pairs.

        It and the embeddings get Xavier's initialisation.
        """
        layers = [nn.Linear(self.dim, width) for width in (self.dim, self.dim, 1)]
        self.model.initialise(nn.init.xavier_normal_)
        for layer in layers:
            nn.init.xavier_normal_(layer.weight)
            nn.init.zeros_(layer.bias)
        classifier = nn.Sequential(layers[0], nn.Softplus(), layers[1], nn.Softplus(), layers[2], nn.Flatten(0))
        self.classifier = self.add(classifier, lr=0.05, weight_decay=1e-4)

    def step(self, batch: Batch) -> None:
        """Train the classifier to tell logged from uniform pairs, then the model to fit labels and fool it.

        Each takes one step, as in the paper's Algorithm 1. The model's loss also has the terms L and P.
        """
        logged, uniform = self.draw(batch)
        g_b, g_q = self.model.represent(logged), self.model.represent(uniform)
        classifier_loss = self.source_loss(g_b.detach(), g_q.detach(), 1.0, 0.0)  # Eq. 8
        self.minimise(classifier_loss, self.classifier)

        scores = self.model(batch)
        error = self.error(scores, batch.labels).mean()  # Eq. 2
        alignment = self.source_loss(g_b, g_q, 0.5, 0.5)  # Eq. 9
        loss = error + self.beta * alignment
        if self.alpha1:
            uniform_scores = self.model.add_biases(uniform, g_q @ self.model.head)
            loss = loss + self.alpha1 * clustering(g_b, logged.labels, g_q, uniform_scores)  # Eq. 12
        if self.alpha2:
            uniform_mean = self.model(uniform).mean() if self.exact else self.model.mean_score(uniform)
            loss = loss + self.alpha2 * contrasting(scores.mean(), uniform_mean)  # Eq. 13
        self.minimise(loss, self.model)  # Eq. 16

    def draw(self, batch: Batch) -> tuple[Batch, Pairs]:
        """Sample the logged rows, and as many uniformly drawn pairs, whose representations a step compares."""
        logged = batch if self.exact else batch.sample(sample_size(batch))
        users = torch.randint(self.task.n_users, (len(logged),), device=self.device)
        items = torch.randint(self.task.n_items, (len(logged),), device=self.device)
        return logged, Pairs(users, items)

    def source_loss(self, g_b: Tensor, g_q: Tensor, target_b: float, target_q: float) -> Tensor:
        """Return the cross-entropy of the classifier that tells logged from uniform pairs' representations.

        `g_b` and `target_b` are the logged pairs' representations and target, and the `_q` ones the uniform pairs'.
        That is ½·[mean_B CE(C(g), target_b) + mean_Q CE(C(g), target_q)], since B and Q are equally long.
        """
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
    """ReM: alignment alone, on a log whose positives are undersampled to the unbiased rate.

    The paper defines it in Section 2.3. Only the classifier and the alignment see the resampled rows.
    """

    name = "dirl-rem"
    title = "DIRL's alignment loss on a resampled log"
    ablation_of = "dirl"
    needs_sample = True

    def setup(self) -> None:
        """Build DIRL's classifier, and find the share of logged positives to keep to match the unbiased rate."""
        super().setup()
        assert self.task.sample is not None
        log_rate, random_rate = self.task.log.labels.mean(), self.task.sample.labels.mean()
        # Keeping this share of the log's positives gives it the random rows' rate of positives.
        self.keep_positive = 1.0
        if random_rate < log_rate:
            self.keep_positive = float(random_rate * (1 - log_rate) / (log_rate * (1 - random_rate)))

    def draw(self, batch: Batch) -> tuple[Batch, Pairs]:
        """Sample logged rows with the positives undersampled, and as many uniformly drawn pairs.

        The rows are drawn with the weight `keep_positive` on positives and 1 on negatives.
        """
        logged, uniform = super().draw(batch)
        return batch.sample(len(logged), weights=1 + (self.keep_positive - 1) * batch.labels), uniform

"""RDC, rating distribution calibration (Liu et al., 2022), pulls biased users' predictions towards unbiased users'.

    mean_B e + α·mean_u mean_k (f_k(u) − sg(mean_v f_k(v)))²

    B, e     a batch of the log, and a row's error against its label
    u        a biased user, of a few that each step draws: `users`
    v        one of the unbiased users whose embeddings are most like u's: `neighbours`
    f_k(u)   the smoothed share of u's predictions that lie below the k-th threshold of `self.t`: `distribution`
    sg       stops the gradient

A user counts as unbiased if their logged labels are distributed much like those of the random rows. We found no code,
so this is a reconstruction from the paper's abstract and from the description in CounterCLR's paper, whose Eq. 3 is f.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from mnar.methods import Batch, GradientMethod, smooth_distribution, some_of, thresholds, tune

_THRESHOLDS = 10
_NEIGHBOURS = 5
_USERS_PER_STEP = 32
_ITEMS_PER_STEP = 128


@dataclass
class Rdc(GradientMethod):
    """Moves each biased user's predicted distribution towards those of similar unbiased users."""

    name = "rdc"
    title = "Rating distribution calibration"
    needs_sample = True
    reconstructed = True
    citation = """@inproceedings{liu2022rdc,
      author = {Liu, H. and Tang, D. and Yang, J. and Zhao, X. and Liu, H. and Tang, J. and Cheng, Y.},
      title = {Rating Distribution Calibration for Selection Bias Mitigation in Recommendations},
      booktitle = {WWW}, year = {2022}}"""
    alpha: float = tune(1.0, low=0.01, high=10.0, log=True)  # α weighs the calibration
    # The share of the log's users who count as unbiased.
    unbiased_share: Annotated[float, Field(ge=0, lt=1)] = tune(0.2, choices=(0.1, 0.2, 0.5))

    def setup(self) -> None:
        """Take as unbiased the share of users whose labels best match the random sample's, and the rest as biased."""
        self.t = thresholds(self.task.label_range, _THRESHOLDS, self.device)
        self.tau = 4.0 if self.task.binary_labels else 1.0  # the steepness of the sigmoid that smooths f
        ranked = torch.tensor(self.users_by_bias(), device=self.device)
        cut = max(round(self.unbiased_share * len(ranked)), 1)
        self.unbiased, self.biased = ranked[:cut], ranked[cut:]

    def users_by_bias(self) -> list[int]:
        """Return the log's users, sorted by how far their label distribution is from the unbiased sample's."""
        log, sample = self.task.log, self.task.sample
        assert sample is not None
        counts = np.bincount(log.users)
        distance = np.zeros(len(counts))
        for t in np.linspace(*self.task.label_range, _THRESHOLDS + 1)[1:]:
            shares = np.bincount(log.users, log.labels <= t) / counts.clip(1)
            distance += (shares - (sample.labels <= t).mean()) ** 2
        return [int(user) for user in np.argsort(distance, kind="stable") if counts[user]]

    def loss(self, batch: Batch) -> Tensor:
        """Return the mean error, plus the gap between biased and similar unbiased users' rating distributions."""
        users = self.biased[some_of(len(self.biased), _USERS_PER_STEP, self.device)]
        items = some_of(self.task.n_items, _ITEMS_PER_STEP, self.device)
        with torch.no_grad():
            neighbours = self.neighbours(users)
            target = self.distribution(neighbours.flatten(), items).unflatten(0, neighbours.shape).mean(1)
        calibration = (self.distribution(users, items) - target).square().mean()
        return super().loss(batch) + self.alpha * calibration  # type: ignore[no-any-return]

    def neighbours(self, users: Tensor) -> Tensor:
        """Return each user's nearest neighbours among the least biased users, by cosine of their embeddings."""
        embeddings, _ = self.model.embeddings()
        similarity = embeddings[users] @ normalize(embeddings[self.unbiased]).T
        nearest: Tensor = similarity.topk(min(_NEIGHBOURS, len(self.unbiased))).indices
        return self.unbiased[nearest]

    def distribution(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the smoothed CDF of each user's predictions for these items: users × thresholds."""
        predictions = self.prediction(self.model(self.grid(users, items)))
        return smooth_distribution(predictions.view(len(users), len(items)), self.t, self.tau)

"""DR-V2 (Li et al., 2023): doubly robust, with propensities that balance the predictions on logged and missing pairs.

Three backbones take their steps together, on one loss. Each term has the name that it has in `loss`:

      mean_D (p̂ − o)²                                   exposure
    + mean_D (p̂·r̂ − o·y)²                               entire_space
    + ι·mean_D o·(e − ê)²/sg(p̂)                         misfit
    + β·mean_D [ê + o·(e − ê)/sg(p̂)], with sg(m) in ê   doubly_robust
    + γ·(mean_D [o/p̂ − (1 − o)/(1 − p̂)]·r̂)²             imbalance, or V

    D, o, y   all pairs; 1 if a pair is in the log, and otherwise 0; its label
    r̂, m, p̂   the prediction, the imputed label and the propensity: `r`, `m`, `p` on the batch, and `r_q`, `m_q`, `p_q`
              on pairs drawn uniformly from D. They come from `self.model`, `self.imputation` and `self.exposure`
    e, ê      the squared errors (r̂ − y)² and (r̂ − m)²
    sg        stops the gradient

The authors' code stops no gradients, and leaves o out of the ι term.
"""

from dataclasses import dataclass

from pydantic import FiniteFloat, NonNegativeFloat
from scipy.special import logit
from torch import Tensor, nn

from mnar.methods import Batch, GradientMethod, Pairs, tune, tune_decay

_HIGHEST_PROPENSITY = 0.99


@dataclass
class DrV2(GradientMethod):
    """mean_D [(p̂ − o)² + (p̂·r̂ − o·y)² + ι·o·(e − ê)²/p̂] + β·DR + γ·V, with squared errors of probabilities."""

    name = "dr-v2"
    title = "Doubly robust, balanced propensities"
    protocols = ("binary",)
    citation = """@inproceedings{li2023propensity,
      author = {Li, H. and Xiao, Y. and Zheng, C. and Wu, P. and Cui, P.},
      title = {Propensity Matters: Measuring and Enhancing Balancing for Recommendation},
      booktitle = {ICML}, year = {2023}}"""
    beta: NonNegativeFloat = tune(2.0, choices=(1.0, 2.0, 10.0))  # β weighs the doubly robust term
    gamma: NonNegativeFloat = tune(0.1, low=0.01, high=1.0, log=True)  # γ weighs the imbalance V
    iota: NonNegativeFloat = tune(0.001, low=0.001, high=1.0, log=True)  # ι weighs the imputer's misfit
    # The least p̂ in the last three terms, as a multiple of the log's density.
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))
    imputer_decay: NonNegativeFloat = tune_decay(0.1)  # the weight decay of the model of m
    exposure_decay: NonNegativeFloat = tune_decay(0.1)  # the weight decay of the model of p̂
    # The resting score is never searched: at a probability near 0, a squared error has no gradient to start from.
    resting_score: FiniteFloat = 0.0

    def setup(self) -> None:
        """Build two more backbones, one to impute labels and one to predict propensities."""
        self.imputation = self.new_model(decay=self.imputer_decay)
        self.exposure = self.new_model(decay=self.exposure_decay, biases=True, centred=True)
        assert self.exposure.offsets is not None
        # p̂ starts near the log's density.
        nn.init.constant_(self.exposure.offsets.base, logit(min(self.density, _HIGHEST_PROPENSITY)))

    def outputs(self, pairs: Pairs) -> tuple[Tensor, Tensor, Tensor]:
        """Return each pair's prediction, imputed label and propensity, all as probabilities."""
        r = self.model.forward(pairs).sigmoid()
        m = self.imputation.forward(pairs).sigmoid()
        p = self.exposure.forward(pairs).sigmoid()
        return r, m, p

    def loss(self, batch: Batch) -> Tensor:
        """Return the joint loss: doubly robust, plus terms that fit the imputer and balanced propensities.

        The module's docstring lists the five terms. A mean over D takes uniform pairs as missing, and the batch
        corrects it.
        """
        rho, y = self.density, batch.labels
        r, m, p = self.outputs(batch)
        r_q, m_q, p_q = self.outputs(self.uniform(len(batch)))

        exposure = p_q.square().mean() + rho * (1 - 2 * p).mean()
        entire_space = (p_q * r_q).square().mean() + rho * (y * (y - 2 * p * r)).mean()

        p = p.clamp(self.floor * rho, _HIGHEST_PROPENSITY)
        p_q = p_q.clamp(self.floor * rho, _HIGHEST_PROPENSITY)
        e = (r - y).square()
        w = rho / p.detach()
        misfit = (w * (e - (r - m).square()).square()).mean()
        doubly_robust = (r_q - m_q.detach()).square().mean() + (w * (e - (r - m.detach()).square())).mean()
        imbalance = (rho * (r / p + r / (1 - p)).mean() - (r_q / (1 - p_q)).mean()).square()

        self.log_terms(exposure=exposure, misfit=misfit, doubly_robust=doubly_robust, imbalance=imbalance)
        return exposure + entire_space + self.iota * misfit + self.beta * doubly_robust + self.gamma * imbalance

"""DR-V2: the propensities also learn to balance the predictions between logged and missing pairs."""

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
    beta: NonNegativeFloat = tune(2.0, choices=(1.0, 2.0, 10.0))
    gamma: NonNegativeFloat = tune(0.1, low=0.01, high=1.0, log=True)
    iota: NonNegativeFloat = tune(0.001, low=0.001, high=1.0, log=True)
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))
    imputer_decay: NonNegativeFloat = tune_decay(0.1)
    exposure_decay: NonNegativeFloat = tune_decay(0.1)
    # Never searched: at a probability near 0, a squared error has no gradient to start from.
    resting_score: FiniteFloat = 0.0

    def setup(self) -> None:
        self.imputation = self.new_model(decay=self.imputer_decay)
        self.exposure = self.new_model(decay=self.exposure_decay, biases=True, centred=True)
        assert self.exposure.offsets is not None
        nn.init.constant_(self.exposure.offsets.base, logit(min(self.density, _HIGHEST_PROPENSITY)))

    def outputs(self, pairs: Pairs) -> tuple[Tensor, Tensor, Tensor]:
        """r̂, m and p̂."""
        r, m, p = (model.forward(pairs).sigmoid() for model in (self.model, self.imputation, self.exposure))
        return r, m, p

    def loss(self, batch: Batch) -> Tensor:
        """Each mean over D takes Q as missing pairs, and B corrects it for those that were logged."""
        rho, y = self.density, batch.labels
        r, m, p = self.outputs(batch)
        r_q, m_q, p_q = self.outputs(self.uniform(len(batch)))

        exposure = p_q.square().mean() + rho * (1 - 2 * p).mean()
        entire_space = (p_q * r_q).square().mean() + rho * (y * (y - 2 * p * r)).mean()

        p, p_q = (each.clamp(self.floor * rho, _HIGHEST_PROPENSITY) for each in (p, p_q))
        e, w = (r - y).square(), rho / p.detach()
        misfit = (w * (e - (r - m).square()).square()).mean()
        doubly_robust = (r_q - m_q.detach()).square().mean() + (w * (e - (r - m.detach()).square())).mean()
        imbalance = (rho * (r / p + r / (1 - p)).mean() - (r_q / (1 - p_q)).mean()).square()

        self.log_terms(exposure=exposure, misfit=misfit, doubly_robust=doubly_robust, imbalance=imbalance)
        return exposure + entire_space + self.iota * misfit + self.beta * doubly_robust + self.gamma * imbalance

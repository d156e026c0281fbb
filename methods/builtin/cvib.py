"""CVIB, the counterfactual variational information bottleneck (Wang et al., 2020).

It pulls the mean predictions on logged and on uniform pairs together, and penalises confident predictions:

    mean_B e + α·[−m_B·ln m_Q − (1 − m_B)·ln(1 − m_Q)] + γ·mean_B q·ln q

    B, Q       a batch of the log, and as many pairs drawn uniformly from all pairs
    e          a row's error against its label: `self.error`
    q          a prediction as a share of the label range, which on likes is its probability: `q`
    m_B, m_Q   the mean of q over B and over Q: `m_b`, `m_q`

The first two terms follow Eq. 4 of DIRL's paper. In the code of CVIB's authors, Q has no effect.
"""

from dataclasses import dataclass

from torch import Tensor

from mnar.methods import Batch, GradientMethod, tune


@dataclass
class Cvib(GradientMethod):
    """Pulls the mean predictions on logged and on uniform pairs together, and penalises confidence."""

    name = "cvib"
    title = "Counterfactual information bottleneck"
    citation = """@inproceedings{wang2020cvib,
      author = {Wang, Z. and Chen, X. and Wen, R. and Huang, S.-L. and Kuruoglu, E. and Zheng, Y.},
      title = {Information Theoretic Counterfactual Learning from Missing-Not-At-Random Feedback},
      booktitle = {NeurIPS}, year = {2020}}"""
    alpha: float = tune(0.3, low=0.1, high=2.0, log=True)  # α weighs the balance between the two means
    gamma: float = tune(0.01, low=1e-5, high=1.0, log=True)  # γ weighs the penalty on confidence

    def loss(self, batch: Batch) -> Tensor:
        """Return the mean error, plus penalties on confidence and on unequal logged and overall predictions."""
        scores = self.model(batch)
        q = self.share_of_range(scores)
        m_b = _clip_for_log(q.mean())
        m_q = _clip_for_log(self.share_of_range(self.model(self.uniform(len(batch)))).mean())
        balance = -m_b * m_q.log() - (1 - m_b) * (1 - m_q).log()
        q = _clip_for_log(q)
        confidence = (q * q.log()).mean()
        return self.error(scores, batch.labels).mean() + self.alpha * balance + self.gamma * confidence

    def share_of_range(self, scores: Tensor) -> Tensor:
        """Return each raw score's prediction, rescaled so that the label range runs from 0 to 1."""
        low, high = self.task.label_range
        return (self.prediction(scores) - low) / (high - low)


def _clip_for_log(share: Tensor) -> Tensor:
    """Keep a share away from 0 and 1, where a logarithm of it or of its complement would be infinite."""
    return share.clamp(1e-4, 1 - 1e-4)

"""The counterfactual variational information bottleneck."""

from dataclasses import dataclass

from torch import Tensor

from mnar.methods import Batch, GradientMethod, tune


def _inside(share: Tensor) -> Tensor:
    return share.clamp(1e-4, 1 - 1e-4)


@dataclass
class Cvib(GradientMethod):
    """Pulls the mean predictions on logged and on uniform pairs together, and penalises confidence."""

    name = "cvib"
    title = "Counterfactual information bottleneck"
    citation = """@inproceedings{wang2020cvib,
      author = {Wang, Z. and Chen, X. and Wen, R. and Huang, S.-L. and Kuruoglu, E. and Zheng, Y.},
      title = {Information Theoretic Counterfactual Learning from Missing-Not-At-Random Feedback},
      booktitle = {NeurIPS}, year = {2020}}"""
    alpha: float = tune(0.3, low=0.1, high=2.0, log=True)
    gamma: float = tune(0.01, low=1e-5, high=1.0, log=True)

    def loss(self, batch: Batch) -> Tensor:
        scores = self.model(batch)
        q = self.share_of_range(scores)
        m_b = _inside(q.mean())
        m_q = _inside(self.share_of_range(self.model(self.uniform(len(batch)))).mean())
        balance = -m_b * m_q.log() - (1 - m_b) * (1 - m_q).log()
        q = _inside(q)
        confidence = (q * q.log()).mean()
        return self.error(scores, batch.labels).mean() + self.alpha * balance + self.gamma * confidence

    def share_of_range(self, scores: Tensor) -> Tensor:
        low, high = self.task.label_range
        return (self.prediction(scores) - low) / (high - low)

"""A logistic mixed model: groups of weights, each with a prior variance that the rows themselves estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, logit

from mnar.datasets.dataset import Floats

_ROUNDS = 12
_PRIOR_WEIGHTS = 2  # a group's first sd counts as so many weights of that size, which steadies small samples
_LONGEST_STEP = 3.0  # in any row's score


@dataclass(frozen=True)
class Effects:
    """Weights w ~ N(mean, sd²). `design` has a column for each; or else it has each row's id, out of `n_ids`."""

    design: NDArray[Any]
    sd: float  # a first guess
    mean: float = 0.0
    n_ids: int = 0


def fit_mixed_model(groups: Sequence[Effects], y: Floats) -> tuple[float, list[Floats]]:
    """The constant c and each group's weights in E[y] = σ(c + Σ x·w), for labels from 0 to 1.

    Newton steps alternate with MacKay's update, sd² = ‖w − mean‖² / (how many of the weights the rows determine).
    Labels between 0 and 1 vary less than a coin does, so their dispersion φ is estimated too.
    """
    groups = [Effects(np.ones((len(y), 1)), sd=10.0, mean=logit((y.sum() + 0.5) / (len(y) + 1))), *groups]
    x = _Design(groups)
    prior_mean, first_variance = np.array([(each.mean, each.sd**2) for each in groups]).T
    is_graded = not np.isin(y, (0, 1)).all()
    w, variance = prior_mean[x.group_of], first_variance
    phi = y.var() / (y.mean() * (1 - y.mean())) if is_graded else 1.0
    for round_ in range(_ROUNDS):
        p, precision = expit(x.times(w)), 1 / variance[x.group_of]
        gradient = x.transposed_times((y - p) / phi) - precision * (w - prior_mean[x.group_of])
        step, uncertainty = x.newton_step(gradient, p * (1 - p) / phi, precision)
        w = w + step * _LONGEST_STEP / max(np.abs(x.times(step)).max(), _LONGEST_STEP)
        if round_:  # the first step is too far from the mode to judge by
            determined = np.bincount(x.group_of, 1 - precision * uncertainty, len(groups))
            squares = np.bincount(x.group_of, (w - prior_mean[x.group_of]) ** 2, len(groups))
            variance = (squares + _PRIOR_WEIGHTS * first_variance) / (determined + _PRIOR_WEIGHTS)
            if is_graded:
                p, free_share = expit(x.times(w)), max(1 - determined.sum() / len(y), 0.1)
                phi = max(((y - p) ** 2).sum() / (p * (1 - p)).sum() / free_share, phi / 2)
    constant, *weights = (w[x.group_of == number] for number in range(len(groups)))
    return float(constant[0]), weights


class _Design:
    """X: the groups of columns first, as one dense matrix, and then those of ids, as a sparse one."""

    def __init__(self, groups: Sequence[Effects]) -> None:
        of_ids = [each for each in groups if each.n_ids]
        self.dense = np.hstack([each.design for each in groups if not each.n_ids], dtype=np.float64)
        n_rows, self.width = self.dense.shape
        starts = np.cumsum([0, *(each.n_ids for each in of_ids)])
        columns = (np.array([each.design for each in of_ids], np.int64).reshape(-1, n_rows).T + starts[:-1]).ravel()
        self.sparse: Any = csr_array(
            (np.ones(len(columns)), columns, len(of_ids) * np.arange(n_rows + 1)), (n_rows, starts[-1])
        )
        order = sorted(range(len(groups)), key=lambda number: bool(groups[number].n_ids))
        self.group_of = np.repeat(order, [groups[at].n_ids or groups[at].design.shape[1] for at in order])

    def times(self, w: Floats) -> Floats:
        scores: Floats = self.dense @ w[: self.width] + self.sparse @ w[self.width :]
        return scores

    def transposed_times(self, by_row: Floats) -> Floats:
        return np.append(by_row @ self.dense, by_row @ self.sparse)

    def newton_step(self, gradient: Floats, curvature: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """H⁻¹·gradient by conjugate gradients, where H = Xᵀ·diag(curvature)·X + diag(precision); and H⁻¹'s diagonal.

        That diagonal, and the preconditioner, treat each id as if it were alone.
        """
        k, shape = self.width, (len(gradient), len(gradient))
        scaled = self.dense * np.sqrt(curvature)[:, None]
        of_columns = np.linalg.inv(scaled.T @ scaled + np.diag(precision[:k]))
        of_ids = 1 / (curvature @ self.sparse + precision[k:])

        def hessian(v: Any) -> Floats:
            return self.transposed_times(curvature * self.times(v)) + precision * np.asarray(v, np.float64)

        def rough_inverse(v: Any) -> Floats:
            return np.append(of_columns @ v[:k], of_ids * v[k:])

        exact, rough = (LinearOperator(shape, matvec=each, dtype=np.float64) for each in (hessian, rough_inverse))
        step, _ = cg(exact, gradient, rtol=0.03, maxiter=20, M=rough)
        return step, np.append(of_columns.diagonal(), of_ids)

"""A logistic mixed model, in which each group of weights has a normal prior whose variance is estimated from the rows.

`blend` fits it to the random rows. Estimating the variances takes the place of tuning a penalty for each group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, logit

from mnar.datasets.dataset import Floats

_ROUNDS = 12  # the number of Newton steps
_PRIOR_WEIGHTS = 2  # a group's first sd counts as this many weights of that size, which steadies small samples
_LONGEST_STEP = 3.0  # the most that one step may change any row's logit


@dataclass(frozen=True)
class Effects:
    """A group of a mixed model's regressors, whose weights share the normal prior N(mean, sd²)."""

    design: NDArray[Any]  # a column for each weight; or, if `n_ids` is set, the id of each row
    sd: float  # a first guess at the prior's standard deviation
    mean: float = 0.0
    n_ids: int = 0  # if set, the group is an offset for each of this many ids


def fit_mixed_model(groups: Sequence[Effects], y: Floats) -> tuple[float, list[Floats]]:
    """Fit a logistic mixed model to labels from 0 to 1, and return the intercept and each group's weights.

    The model is E[y] = σ(c + Σ x·w).
    Newton steps alternate with MacKay's update, sd² = ‖w − mean‖² / (how many of the weights the rows determine).
    Labels between 0 and 1 vary less than a coin does, so their dispersion φ is estimated too.
    """
    intercept = Effects(np.ones((len(y), 1)), sd=10.0, mean=logit((y.sum() + 0.5) / (len(y) + 1)))
    groups = [intercept, *groups]
    x = _Design(groups)
    prior_mean = np.array([group.mean for group in groups])
    first_variance = np.array([group.sd**2 for group in groups])
    is_graded = not np.isin(y, (0, 1)).all()
    w = prior_mean[x.group_of]
    variance = first_variance
    phi = y.var() / (y.mean() * (1 - y.mean())) if is_graded else 1.0
    for round_ in range(_ROUNDS):
        p = expit(x.times(w))
        precision = 1 / variance[x.group_of]
        gradient = x.transposed_times((y - p) / phi) - precision * (w - prior_mean[x.group_of])
        step, uncertainty = x.newton_step(gradient, p * (1 - p) / phi, precision)
        w = w + step * _LONGEST_STEP / max(np.abs(x.times(step)).max(), _LONGEST_STEP)
        if round_ > 0:  # after the first step, w is still too far from the mode to estimate the variances from
            determined = np.bincount(x.group_of, 1 - precision * uncertainty, len(groups))
            squares = np.bincount(x.group_of, (w - prior_mean[x.group_of]) ** 2, len(groups))
            variance = (squares + _PRIOR_WEIGHTS * first_variance) / (determined + _PRIOR_WEIGHTS)
            if is_graded:
                p = expit(x.times(w))
                free_share = max(1 - determined.sum() / len(y), 0.1)  # the degrees of freedom left, per row
                phi = max(((y - p) ** 2).sum() / (p * (1 - p)).sum() / free_share, phi / 2)
    constant, *weights = (w[x.group_of == number] for number in range(len(groups)))
    return float(constant[0]), weights


class _Design:
    """The design matrix X of all groups: first the groups of columns, which are dense, and then the groups of ids.

    Those are one-hot and sparse. `width` counts the dense columns, and `group_of` holds each column's group.
    """

    def __init__(self, groups: Sequence[Effects]) -> None:
        id_groups = [group for group in groups if group.n_ids]
        self.dense = np.hstack([group.design for group in groups if not group.n_ids], dtype=np.float64)
        n_rows, self.width = self.dense.shape
        starts = np.cumsum([0, *(group.n_ids for group in id_groups)])  # each group's first sparse column
        ids = np.array([group.design for group in id_groups], np.int64).reshape(-1, n_rows).T
        columns = (ids + starts[:-1]).ravel()
        self.sparse: Any = csr_array(
            (np.ones(len(columns)), columns, len(id_groups) * np.arange(n_rows + 1)), (n_rows, starts[-1])
        )
        order = sorted(range(len(groups)), key=lambda number: bool(groups[number].n_ids))
        widths = [groups[number].n_ids or groups[number].design.shape[1] for number in order]
        self.group_of = np.repeat(order, widths)

    def times(self, w: Floats) -> Floats:
        """Multiply the design matrix by the weights `w`, which gives a logit for each observation."""
        scores: Floats = self.dense @ w[: self.width] + self.sparse @ w[self.width :]
        return scores

    def transposed_times(self, by_row: Floats) -> Floats:
        """Multiply the transposed design matrix by a value for each observation, giving one for each weight."""
        return np.append(by_row @ self.dense, by_row @ self.sparse)

    def newton_step(self, gradient: Floats, curvature: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """Return the Newton step for the mixed model's weights, and an estimate of their posterior variances.

        They are H⁻¹·gradient and H⁻¹'s diagonal.
        H is Xᵀ·diag(curvature)·X + diag(precision), and conjugate gradients find the step. The diagonal and the
        preconditioner treat each id as if it were alone.
        """
        n_dense = self.width
        scaled = self.dense * np.sqrt(curvature)[:, None]
        dense_inverse = np.linalg.inv(scaled.T @ scaled + np.diag(precision[:n_dense]))
        id_inverses = 1 / (curvature @ self.sparse + precision[n_dense:])

        def hessian(v: Any) -> Floats:
            return self.transposed_times(curvature * self.times(v)) + precision * np.asarray(v, np.float64)

        def rough_inverse(v: Any) -> Floats:
            return np.append(dense_inverse @ v[:n_dense], id_inverses * v[n_dense:])

        shape = (len(gradient), len(gradient))
        exact = LinearOperator(shape, matvec=hessian, dtype=np.float64)
        preconditioner = LinearOperator(shape, matvec=rough_inverse, dtype=np.float64)
        step, _ = cg(exact, gradient, rtol=0.03, maxiter=20, M=preconditioner)
        return step, np.append(dense_inverse.diagonal(), id_inverses)

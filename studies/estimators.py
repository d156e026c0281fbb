"""Estimators of the mean loss over all pairs D, from the losses e of the observed pairs O.

p is a pair's chance of being observed, and ê is its imputed loss. `estimate_loss` is the entry point for users.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError, unknown

PropensityKind = Literal["", "true", "noisy", "from the log", "from random rows"]
# The kind of propensities that each value of a method's `propensity` gives. Any other value is estimated from the log.
PROPENSITY_KINDS: dict[str, PropensityKind] = {
    "logged": "true",
    "noisy": "noisy",
    "user-item": "from the log",
    "naive-bayes": "from random rows",
    "uniform": "",
}


def estimate_loss(
    estimator: str,
    losses: ArrayLike,
    observed: ArrayLike,
    propensities: ArrayLike | None,
    imputed: ArrayLike | None = None,
) -> float:
    """Estimate the mean loss over all user-item pairs, from the losses of the pairs that were observed.

    `estimator` is "naive", "ips", "snips", "eib", "dr", "sdr", "tdr" or "mr". The arrays have the same shape, with an
    entry for each pair. `losses` is read only where `observed` is true, so it may be NaN elsewhere.

    `propensities` are the pairs' chances of being observed. "naive" and "eib" need none, and "tdr" and "mr" need them
    for the unobserved pairs too. `imputed` holds imputed losses, and not imputed labels. All estimators but "naive",
    "ips" and "snips" need it. Each of these two arguments may also be one number for all pairs.
    """
    chosen = ESTIMATORS.get(str(estimator).lower())
    if chosen is None:
        raise unknown("estimator", str(estimator), ESTIMATORS)
    marks = np.asarray(observed)
    if not marks.size or not np.isin(marks, (0, 1)).all():
        raise InputError("observed must hold True or False, or 1 or 0, for each pair.")
    is_observed: Mask = marks.astype(bool)
    if chosen.needs_rows and not is_observed.any():
        raise InputError(f"No pair is observed, so {estimator} has no value.")

    e = _one_per_pair("losses", losses, is_observed, estimator)[is_observed]
    p = _one_per_pair("propensities", propensities if chosen.weighs else 1, is_observed, estimator)
    e_hat = _one_per_pair("imputed", imputed if chosen.imputes else 0, is_observed, estimator)
    if not np.isfinite(e).all():
        raise InputError("losses must be finite for each observed pair.")
    if not np.isfinite(e_hat).all():
        raise InputError("imputed must be finite for each pair.")
    needed_p = p if chosen.weighs_all else p[is_observed]
    if not ((needed_p > 0) & (needed_p <= 1)).all():
        pairs = f"each pair, since {estimator} reads them all" if chosen.weighs_all else "each observed pair"
        raise InputError(f"propensities must be above 0 and at most 1 for {pairs}.")

    mean_inverse = float(np.mean(1 / p)) if chosen.weighs_all else np.nan
    inputs = Observed(e, p[is_observed], e_hat[is_observed], is_observed.size, float(e_hat.mean()), mean_inverse)
    return chosen.of(inputs)


def _one_per_pair(name: str, argument: ArrayLike | None, is_observed: Mask, estimator: str) -> Floats:
    """Return the argument called `name` as an array with an entry for each pair. Refuse None, or another shape."""
    if argument is None:
        raise InputError(f"{estimator} needs {name}.")
    values = np.asarray(argument, dtype=np.float64)
    if values.ndim and values.shape != is_observed.shape:
        raise InputError(
            f"{name} has the shape {values.shape}, but observed has {is_observed.shape}. Give an entry for each pair."
        )
    return np.broadcast_to(values, is_observed.shape)


@dataclass(frozen=True, eq=False)
class Observed:
    """The inputs of a loss estimator: the observed pairs' losses, propensities and imputed losses, and some totals.

    The arrays have an entry for each observed pair, and the numbers describe all pairs.
    """

    e: Floats  # the losses
    p: Floats  # the propensities
    imputed: Floats  # the imputed losses ê
    n_pairs: int  # |D|, the number of all pairs
    mean_imputed: float  # mean_D ê, the mean imputed loss over all pairs
    mean_inverse: float  # mean_D 1/p, the mean inverse propensity over all pairs


def naive(o: Observed) -> float:
    """Return the unweighted mean of the observed losses."""
    return float(o.e.mean())


def ips(o: Observed) -> float:
    """Return the inverse propensity scoring (IPS) estimate of the mean loss over all user-item pairs.

    It is Σ_O (e/p) / |D|.
    """
    return float((o.e / o.p).sum() / o.n_pairs)


def snips(o: Observed) -> float:
    """Return the self-normalised IPS estimate of the mean loss over all user-item pairs.

    It is Σ_O (e/p) / Σ_O (1/p).
    """
    return float(np.average(o.e, weights=1 / o.p))


def eib(o: Observed) -> float:
    """Return the error-imputation estimate: the mean loss over all pairs, with imputed losses for unobserved pairs."""
    return float(o.mean_imputed + (o.e - o.imputed).sum() / o.n_pairs)


def dr(o: Observed) -> float:
    """Return the doubly robust (DR) estimate of the mean loss over all user-item pairs.

    It is mean_D ê + Σ_O ((e − ê)/p) / |D|.
    """
    return float(o.mean_imputed + ((o.e - o.imputed) / o.p).sum() / o.n_pairs)


def sdr(o: Observed) -> float:
    """Return the stabilised doubly robust estimate of the mean loss, whose correction term is self-normalised.

    It equals SNIPS once p balances ê, which StableDR trains p to do.
    """
    return float(o.mean_imputed + np.average(o.e - o.imputed, weights=1 / o.p))


def tdr(o: Observed) -> float:
    """Return the targeted doubly robust estimate of the mean loss, which first corrects the imputed losses' bias.

    It is DR with ê + η·h in place of ê, where h = 1/p − 1 and η = Σ_O h·(e − ê) / Σ_O h². With that imputation DR
    equals EIB, so the code computes EIB.
    """
    h = 1 / o.p - 1
    residuals = o.e - o.imputed
    eta = h @ residuals / (h @ h) if h.any() else 0.0
    return float(o.mean_imputed + eta * (o.mean_inverse - 1) + (residuals - eta * h).sum() / o.n_pairs)


def mr(o: Observed) -> float:
    """Return the multiply robust estimate of the mean loss, by regressing it on inverse propensity and imputed loss.

    It is mean_D xᵀη, where η is the regression of e on x = (1/p, ê) over O.
    """
    x = np.stack([1 / o.p, o.imputed])
    # Both regressors are scaled to length 1, so that losses in a small unit are not mistaken for rounding error.
    lengths = np.linalg.norm(x, axis=1).clip(min=1e-300)
    x /= lengths[:, None]
    eta = np.linalg.lstsq(x @ x.T, x @ o.e, rcond=1e-12)[0] / lengths
    return float(eta @ (o.mean_inverse, o.mean_imputed))


@dataclass(frozen=True)
class Estimator:
    """A formula that estimates the mean loss from the observed pairs, with flags for the inputs that it needs."""

    of: Callable[[Observed], float]  # the formula
    weighs: bool = False  # it reads the propensities of the observed pairs
    weighs_all: bool = False  # it reads the propensities of the unobserved pairs too
    imputes: bool = False  # it reads the imputed losses
    needs_rows: bool = False  # it is undefined if no pair is observed


ESTIMATORS = {
    "naive": Estimator(naive, needs_rows=True),
    "ips": Estimator(ips, weighs=True),
    "snips": Estimator(snips, weighs=True, needs_rows=True),
    "eib": Estimator(eib, imputes=True),
    "dr": Estimator(dr, weighs=True, imputes=True),
    "sdr": Estimator(sdr, weighs=True, imputes=True, needs_rows=True),
    "tdr": Estimator(tdr, weighs=True, weighs_all=True, imputes=True),
    "mr": Estimator(mr, weighs=True, weighs_all=True, imputes=True, needs_rows=True),
}

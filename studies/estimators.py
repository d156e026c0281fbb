"""Estimators of the mean loss over all pairs D, from the losses e of the observed ones O.

p is a pair's chance of being observed, and ê its imputed loss.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError, unknown

PropensityKind = Literal["", "true", "noisy", "from the log", "from random rows"]
# By the value of a row's `propensity`. Any other is estimated from the log.
PROPENSITY_KINDS: dict[str, PropensityKind] = {
    "logged": "true",
    "noisy": "noisy",
    "user-item": "from the log",
    "naive-bayes": "from random rows",
    "uniform": "",
}


@dataclass(frozen=True, eq=False)
class Observed:
    """All that an estimator reads. The arrays have an entry for each pair of O."""

    e: Floats
    p: Floats
    imputed: Floats
    n_pairs: int  # |D|
    mean_imputed: float  # mean_D ê
    mean_inverse: float  # mean_D 1/p


def naive(o: Observed) -> float:
    """mean_O e."""
    return float(o.e.mean())


def ips(o: Observed) -> float:
    """Σ_O (e/p) / |D|."""
    return float((o.e / o.p).sum() / o.n_pairs)


def snips(o: Observed) -> float:
    """Σ_O (e/p) / Σ_O (1/p)."""
    return float(np.average(o.e, weights=1 / o.p))


def eib(o: Observed) -> float:
    """The mean of e where it is observed, and of ê elsewhere."""
    return float(o.mean_imputed + (o.e - o.imputed).sum() / o.n_pairs)


def dr(o: Observed) -> float:
    """mean_D ê + Σ_O ((e − ê)/p) / |D|."""
    return float(o.mean_imputed + ((o.e - o.imputed) / o.p).sum() / o.n_pairs)


def sdr(o: Observed) -> float:
    """DR with a self-normalised correction. It is SNIPS once p balances ê, which StableDR trains p to do."""
    return float(o.mean_imputed + np.average(o.e - o.imputed, weights=1 / o.p))


def tdr(o: Observed) -> float:
    """DR with ê + η·h for ê, where h = 1/p − 1 and η = Σ_O h·(e − ê) / Σ_O h². That equals EIB with it."""
    h, residuals = 1 / o.p - 1, o.e - o.imputed
    eta = h @ residuals / (h @ h) if h.any() else 0.0
    return float(o.mean_imputed + eta * (o.mean_inverse - 1) + (residuals - eta * h).sum() / o.n_pairs)


def mr(o: Observed) -> float:
    """mean_D xᵀη, where η is the regression of e on x = (1/p, ê) over O."""
    x = np.stack([1 / o.p, o.imputed])
    lengths = np.linalg.norm(x, axis=1).clip(min=1e-300)  # so that the losses' unit cannot make ê look like rounding
    x /= lengths[:, None]
    eta = np.linalg.lstsq(x @ x.T, x @ o.e, rcond=1e-12)[0] / lengths
    return float(eta @ (o.mean_inverse, o.mean_imputed))


@dataclass(frozen=True)
class Estimator:
    of: Callable[[Observed], float]
    weighs: bool = False  # it reads p on O,
    weighs_all: bool = False  # or on all of D
    imputes: bool = False
    needs_rows: bool = False  # it is undefined if O is empty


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


def estimate_loss(
    estimator: str,
    losses: ArrayLike,
    observed: ArrayLike,
    propensities: ArrayLike | None,
    imputed: ArrayLike | None = None,
) -> float:
    """The mean loss over all pairs, from arrays of one shape. `losses` is read only where `observed`.

    `imputed` holds losses, not labels. It and `propensities` may each be one number for all pairs.
    """
    if (found := ESTIMATORS.get(str(estimator).lower())) is None:
        raise unknown("estimator", str(estimator), ESTIMATORS)
    marks = np.asarray(observed)
    if not marks.size or not np.isin(marks, (0, 1)).all():
        raise InputError("observed must hold True or False, or 1 or 0, for each pair.")
    seen: Mask = marks.astype(bool)
    if found.needs_rows and not seen.any():
        raise InputError(f"No pair is observed, so {estimator} has no value.")

    e = _for_each_pair("losses", losses, seen, estimator)[seen]
    p = _for_each_pair("propensities", propensities if found.weighs else 1, seen, estimator)
    guesses = _for_each_pair("imputed", imputed if found.imputes else 0, seen, estimator)
    read = p if found.weighs_all else p[seen]
    if not np.isfinite(e).all():
        raise InputError("losses must be finite for each observed pair.")
    if not np.isfinite(guesses).all():
        raise InputError("imputed must be finite for each pair.")
    if not ((read > 0) & (read <= 1)).all():
        pairs = f"each pair, since {estimator} reads them all" if found.weighs_all else "each observed pair"
        raise InputError(f"propensities must be above 0 and at most 1 for {pairs}.")
    mean_inverse = float(np.mean(1 / p)) if found.weighs_all else np.nan
    return found.of(Observed(e, p[seen], guesses[seen], seen.size, float(guesses.mean()), mean_inverse))


def _for_each_pair(name: str, given: ArrayLike | None, seen: Mask, estimator: str) -> Floats:
    if given is None:
        raise InputError(f"{estimator} needs {name}.")
    values = np.asarray(given, dtype=np.float64)
    if values.ndim and values.shape != seen.shape:
        raise InputError(
            f"{name} has the shape {values.shape}, but observed has {seen.shape}. Give an entry for each pair."
        )
    return np.broadcast_to(values, seen.shape)

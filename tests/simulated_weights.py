"""Weighted test rows whose true difference is known, and how often its 95% interval holds that."""

import numpy as np
from simulated_scores import compared

from mnar.reports.results import FEWEST_EFFECTIVE_ROWS, HEAVIEST_TAIL
from mnar.studies.weights import effective_sample_size, tail_index

SPLITS, ROWS_OF_A_USER = 5, 5
WEIGHTS = {
    "Log-normal, σ = 1": lambda rng, size: rng.lognormal(0, 1, size),
    "Log-normal, σ = 2": lambda rng, size: rng.lognormal(0, 2, size),
    "Pareto, α = 2": lambda rng, size: 1 + rng.pareto(2, size),
    "Pareto, α = 1.5": lambda rng, size: 1 + rng.pareto(1.5, size),
    "Pareto, α = 1.2": lambda rng, size: 1 + rng.pareto(1.2, size),
    "Pareto, α = 1.2, clipped at 20": lambda rng, size: (1 + rng.pareto(1.2, size)).clip(max=20),
    "One row in 100 weighs 100,000": lambda rng, size: np.where(rng.random(size) < 0.01, 1e5, 1),
}


def trial(rng, draw, rows, share, lean):
    """A file of so many rows, of which each split tests a share. One method's error exceeds the other's by a skewed
    amount, which rises by up to `lean` of its sd with the row's weight. Gives the interval, and whether it is shown."""
    weights = draw(rng, rows)
    gaps = rng.exponential(size=rows) - 1 + lean * _tilt(weights)
    tested = weights * (rng.random((SPLITS, rows)) < share)
    of_users, sums = (each.reshape(SPLITS, -1, ROWS_OF_A_USER).sum(2) for each in (tested, tested * gaps))
    values = np.divide(sums, of_users, out=np.zeros_like(sums), where=of_users > 0)
    found = compared(np.array([1 + values, 1 + 0 * values])[:, :, None], of_users)
    of_splits = [split[split > 0] for split in tested]
    has_enough_rows = min(map(effective_sample_size, of_splits)) >= FEWEST_EFFECTIVE_ROWS
    is_shown = has_enough_rows and np.mean(list(map(tail_index, of_splits))) <= HEAVIEST_TAIL
    return found.estimate[0, 1], found.half_width[0, 1], is_shown


def misses(weights, rows, share, lean, repeats):
    """For each repeat: whether the interval misses the truth, and whether a table would show it."""
    rng, draw = np.random.default_rng(1), WEIGHTS[weights]
    everyone = draw(rng, 2_000_000)
    truth = lean * np.average(_tilt(everyone), weights=everyone)
    estimate, half_width, is_shown = np.array([trial(rng, draw, rows, share, lean) for _ in range(repeats)]).T
    return np.abs(estimate - truth) > half_width, is_shown > 0


def _tilt(weights):
    return weights / (weights + 5)

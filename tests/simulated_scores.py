"""Columns of simulated scores whose truth is known, and how often each question is then answered wrongly."""

from dataclasses import dataclass

import numpy as np

from mnar.reports.statistics.differences import (
    SIGNIFICANCE_LEVEL,
    Differences,
    Sample,
    compare,
    holm_against_baseline,
    holm_over_all_pairs,
    mean_of_independent,
)

USERS, GAIN = 230, 0.05


@dataclass(frozen=True)
class Design:
    """The sds are those of a method's own effects. Users, splits and seeds also move all methods together."""

    methods: int
    splits: int
    seeds: int
    by_user: float = 0.05
    by_split: float = 0.0
    by_seed: float = 0.005
    spread: float = 1  # the last method's runs vary this many times as much as the first's
    splits_share_seeds: bool = False
    reuse: bool = True


DESIGNS = {
    "3 methods, 5 splits, fourfold": Design(3, 5, 1, by_split=0.015, spread=4),
    "4 methods, 5 splits, users dominate": Design(4, 5, 1, by_user=0.12, by_seed=0.002),
    "12 methods, 5 splits, like Coat": Design(12, 5, 1, by_user=0.1, by_split=0.01, spread=2),
    "12 methods, 5 splits, splits dominate": Design(12, 5, 1, by_user=0.02, by_split=0.02),
    "30 methods, 5 splits, fourfold": Design(30, 5, 1, by_user=0.02, by_split=0.015, spread=4),
    "6 methods, 2 splits": Design(6, 2, 3, by_split=0.015),
    "30 methods, 3 splits, fourfold": Design(30, 3, 2, by_split=0.015, spread=4),
    "30 methods, 10 splits, fourfold": Design(30, 10, 1, by_split=0.025, spread=4),
    "12 methods, 5 splits that share 5 seeds": Design(12, 5, 5, by_user=0.02, by_seed=0.025, splits_share_seeds=True),
}
# Each of these lists has a design for each of several datasets.
ACROSS_DATASETS = {
    "3 datasets like Coat": [Design(12, 5, 1, by_user=0.1, by_split=0.01, spread=2)] * 3,
    "3 datasets, of which one is far noisier": [
        Design(12, 5, 1, by_user=0.02, by_split=0.04),
        Design(12, 5, 1, by_user=0.02, by_split=0.003),
        Design(12, 5, 1, by_user=0.05),
    ],
    "2 datasets, 3 methods, 3 splits": [Design(3, 3, 2, by_split=0.015, spread=4), Design(3, 3, 2, by_user=0.12)],
    "6 datasets, splits dominate": [Design(6, 5, 1, by_user=0.02, by_split=0.02)] * 6,
}


def scores(rng, design, gains):
    """Methods × splits × seeds × users, and each user's weight in each split."""
    m, splits, seeds = design.methods, design.splits, design.seeds
    scale = np.geomspace(1, design.spread, m)
    scale = (scale / np.sqrt(np.mean(scale**2)))[:, None, None, None]
    shared = rng.normal(0.5, 0.25, USERS) + rng.normal(0, 0.03, (splits, 1, 1)) + rng.normal(0, 0.03, (seeds, 1))
    of_runs = rng.normal(0, design.by_split, (m, splits, 1, 1))
    of_runs = of_runs + rng.normal(0, design.by_seed, (m, 1 if design.splits_share_seeds else splits, seeds, 1))
    of_users = rng.normal(0, design.by_user, (m, 1, 1, USERS)) + rng.uniform(-0.1, 0.1, (m, splits, seeds, USERS))
    values = shared + np.reshape(gains, (-1, 1, 1, 1)) + scale * of_runs + of_users
    return values, (rng.random((splits, USERS)) < 0.9).astype(float)


def compared(values, weights, reuse=True, **options):
    """`values` is methods × splits × seeds × users, and `weights` splits × users."""
    splits = (
        [Sample.of(at, each[split][:, at], weights[split, at]) for each in values]
        for split, at in enumerate(map(np.flatnonzero, weights))
    )
    return compare(splits, np.full(len(values), reuse), **options)


def answers(rng, design, gains):
    """Which pairs have an interval without 0, and which survive the correction over all pairs.

    Then which rows are better or worse than the baseline, if that is the first row and if it is the last.
    """
    values, weights = scores(rng, design, gains)
    found = compared(values, weights, design.reuse, splits_share_seeds=design.splits_share_seeds)
    against_baseline = [
        holm_against_baseline(found.p, baseline) < SIGNIFICANCE_LEVEL for baseline in (0, design.methods - 1)
    ]
    return found.p < SIGNIFICANCE_LEVEL, holm_over_all_pairs(found.p) < SIGNIFICANCE_LEVEL, *against_baseline


def repeated(design, gains, repeats):
    rng = np.random.default_rng(1)
    return map(np.array, zip(*(answers(rng, design, gains) for _ in range(repeats)), strict=True))


def false_alarms(design, repeats):
    """All methods are equal. The baseline is the steadiest or the most erratic, and the worse rate counts."""
    differ, firmly, from_first, from_last = repeated(design, 0, repeats)
    return {
        "pairs that are at least likely": differ[:, *np.triu_indices(design.methods, 1)].mean(),
        "the most erratic pair": differ[:, -1, -2].mean(),
        "tables with a likely against the baseline": max(differ[:, row].any(1).mean() for row in (0, -1)),
        "tables with a better or worse against the baseline": max(from_first.any(1).mean(), from_last.any(1).mean()),
        "tables with a better or worse among other pairs": firmly[:, 1:, 1:].any((1, 2)).mean(),
    }


def power(design, repeats):
    """The middle method is better than all others. How often it is found to be better than the first."""
    best = design.methods // 2
    differ, _, from_first, _ = repeated(design, GAIN * (np.arange(design.methods) == best), repeats)
    return {"found at least likely better": differ[:, best, 0].mean(), "found better": from_first[:, best].mean()}


def overall_coverage(designs, repeats):
    """How often the 95% interval holds a method's true overall gain. Gains differ by dataset, from −6% to +12%."""
    rng, is_covered = np.random.default_rng(1), []
    for _ in range(repeats):
        gains = rng.uniform(-0.03, 0.06, (len(designs), designs[0].methods))
        gains[:, 0] = 0  # the baseline, whose true score is 0.5
        parts = []
        for design, of_dataset in zip(designs, gains, strict=True):
            values, weights = scores(rng, design, of_dataset)
            found, baseline = compared(values, weights), values[0].mean()
            parts.append(Differences(found.estimate[1:, 0] / baseline, found.error[1:, 0] / baseline, found.df[1:, 0]))
        overall = mean_of_independent(parts)
        is_covered.append(np.abs(overall.estimate - gains[:, 1:].mean(0) / 0.5) <= overall.half_width)
    return np.mean(is_covered)

"""Measures how a log differs from its random rows, and how small a gain those rows can detect."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from mnar.bench.fitting.predict import predict_for_metric
from mnar.bench.fitting.train import Validator
from mnar.bench.recording.dataset_summary import summarise_dataset
from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask
from mnar.methods import LogSummary, Task
from mnar.methods.propensities import estimate
from mnar.reports.audit.facts import (
    Audit,
    Concentration,
    Exposure,
    Group,
    ItemAgreement,
    Labels,
    Power,
    Share,
    Weighting,
)
from mnar.reports.results import FEWEST_EFFECTIVE_ROWS
from mnar.reports.statistics.differences import SIGNIFICANCE_LEVEL
from mnar.studies.bands import bands_of_counts
from mnar.studies.metrics.ranking import Ndcg
from mnar.studies.protocols.base import BINARY, IMPLICIT
from mnar.studies.splitters.split import make_split
from mnar.studies.splitters.subsets import limit_ranked_users
from mnar.studies.weights import effective_sample_size

_Z = 1.96  # a 95% interval reaches this many standard errors to each side
_FEWEST_ROWS_OF_AN_ITEM = 5  # an item with fewer has no mean label
_FEWEST_ITEMS = 10  # with fewer, no correlation between the items' values is given
_MOST_SHOWN_PROPENSITIES = 50_000
_CHANCE_OF_DETECTION = 0.8
_SPECTRAL_RANK = 8  # the number of components of the ranker that is compared with popularity
_MOST_RANKED_PAIRS = 10_000_000


@dataclass(frozen=True)
class _WeightedRows:
    """Logged or randomly shown (user, item, label) rows, each with a weight and a flag for a positive label.

    The weights are inverse propensities if the rows were shown at random with unequal chances, and otherwise all 1.
    """

    rows: Interactions
    weights: Floats
    is_positive: Mask

    @staticmethod
    def of(dataset: Dataset, rows: Interactions, propensities: Floats | None = None) -> "_WeightedRows":
        """Weight the rows by inverse propensity, or else equally, scaled to a mean of 1, and flag the positives."""
        weights = np.ones(len(rows)) if propensities is None else 1 / propensities
        return _WeightedRows(rows, weights / weights.mean(), rows.labels > dataset.positive_above)

    @property
    def are_clicks(self) -> bool:
        """Whether every row's label is positive, as in a log of clicks."""
        return bool(self.is_positive.all())

    def where(self, keep: Mask) -> "_WeightedRows":
        """Return only the rows that `keep` marks, with their weights."""
        return _WeightedRows(self.rows.where(keep), self.weights[keep], self.is_positive[keep])

    def user_influences(self, n_users: int) -> Floats:
        """Return each user's contribution to the sampling error of the weighted share of positive labels.

        Their norm is that share's standard error. It is taken over users, since a user's rows are not independent.
        The array has at least `n_users` entries.
        """
        deviations = self.is_positive - np.average(self.is_positive, weights=self.weights)
        return np.bincount(self.rows.users, self.weights * deviations / self.weights.sum(), n_users).astype(np.float64)

    def positive_share(self) -> Share | None:
        """Return the weighted share of positives with its 95% interval, or None if there are no rows."""
        if not self.rows:
            return None
        value = float(np.average(self.is_positive, weights=self.weights))
        return Share(value, _Z * float(np.linalg.norm(self.user_influences(0))), len(self.rows))

    def sum_by_item(self, n_items: int, values: Floats | float = 1.0) -> Floats:
        """Return each item's weighted sum of `values`. By default, that is its weighted number of rows."""
        return np.bincount(self.rows.items, self.weights * values, n_items).astype(np.float64)


def audit_of(dataset: Dataset) -> Audit:
    """Measure how biased a dataset's log is, in its labels and its exposure of items, for the `bench audit` page."""
    log = _WeightedRows.of(dataset, dataset.log)
    random = (
        _WeightedRows.of(dataset, dataset.unbiased, dataset.unbiased_propensities) if dataset.has_random_rows else None
    )
    # These are the items' counts in a log of the same size, had each row gone to an item at random.
    even = np.random.default_rng(0).multinomial(len(dataset.log), np.full(dataset.n_items, 1 / dataset.n_items))
    return Audit(
        dataset=summarise_dataset(dataset),
        random_users=len(np.unique(dataset.unbiased.users)),
        labels=_compare_labels(dataset, log, random),
        exposure=Exposure(
            _concentration(log.sum_by_item(dataset.n_items)),
            _concentration(even),
            _concentration(random.sum_by_item(dataset.n_items)) if random else None,
        ),
        items=_item_agreement(log, random, dataset.n_items) if random else None,
        weightings=_weighting_effects(dataset, log),
        power=_detectable_gain(dataset) if random else None,
    )


def _compare_labels(dataset: Dataset, whole_log: _WeightedRows, all_random: _WeightedRows | None) -> Labels:
    """Compare the share of positives in logged and in randomly shown rows, overall and by popularity and activity.

    Rows that are only clicks have no such share, and are treated as absent.
    """
    log = None if whole_log.are_clicks else whole_log
    random = None if all_random is None or all_random.are_clicks else all_random
    groupings = {
        "popularity": _groups_by_count(dataset, "items", log, random),
        "activity": _groups_by_count(dataset, "users", log, random),
    }
    groupings = {name: groups for name, groups in groupings.items() if len(groups) > 1}
    log_share = log.positive_share() if log else None
    random_share = random.positive_share() if random else None
    labels = Labels(log_share, random_share, None, None, groupings)
    if not (log and random and log_share and random_share):
        return labels
    influences_on_gap = log.user_influences(dataset.n_users) - random.user_influences(dataset.n_users)
    half_width = _Z * float(np.linalg.norm(influences_on_gap))
    means = float(log.rows.labels.mean()), float(np.average(random.rows.labels, weights=random.weights))
    gap = Share(log_share.value - random_share.value, half_width, random_share.rows)
    return replace(labels, gap=gap, means=None if dataset.binary_labels else means)


def _groups_by_count(
    dataset: Dataset, side: str, log: _WeightedRows | None, random: _WeightedRows | None
) -> list[Group]:
    """Bin users or items by their number of logged rows, and return each bin's share of positive labels.

    A bin has one share for the logged rows and one for the randomly shown rows. `side` is "users" or "items".
    """
    size = dataset.n_users if side == "users" else dataset.n_items
    counts = np.bincount(getattr(dataset.log, side), minlength=size)
    groups = []
    for band in bands_of_counts(counts):
        in_band = band.holds(counts)
        log_share = log.where(in_band[getattr(log.rows, side)]).positive_share() if log else None
        random_share = random.where(in_band[getattr(random.rows, side)]).positive_share() if random else None
        if log_share or random_share:
            groups.append(Group(band.name, f"{side} with {band.in_words('logged row')}", log_share, random_share))
    return groups


def _concentration(counts: Floats | Indices) -> Concentration:
    """Return the concentration of interactions on items (curve, Gini, share of unseen items), from per-item counts."""
    share_of_rows = np.append(0, np.sort(counts)[::-1].cumsum() / counts.sum())
    share_of_items = np.linspace(0, 1, len(share_of_rows))
    curve = np.interp(np.linspace(0, 1, 101), share_of_items, share_of_rows)
    gini = float(2 * np.trapezoid(share_of_rows, share_of_items) - 1)
    return Concentration(curve, gini, float(np.mean(counts == 0)))


def _item_agreement(log: _WeightedRows, random: _WeightedRows, n_items: int) -> ItemAgreement | None:
    """Correlate, across items, the mean label in the log with the mean label in the randomly shown rows.

    Return None if too few items have a value in both, or if either's values are all equal.
    For clicks, the square root of an item's count takes the place of its mean label.
    """
    x, x_noise = _item_values(log, n_items)
    y, y_noise = _item_values(random, n_items)
    kept = ~np.isnan(x + y)
    if kept.sum() < _FEWEST_ITEMS or not (np.ptp(x[kept]) and np.ptp(y[kept])):
        return None
    correlation = float(np.corrcoef(x[kept], y[kept])[0, 1])
    fisher_z = np.arctanh(np.clip(correlation, -0.9999, 0.9999))
    low, high = np.tanh(fisher_z + np.array([-_Z, _Z]) / (kept.sum() - 3) ** 0.5)
    # A reliability is the share of the values' variance that is not sampling noise.
    reliabilities = [
        max(1 - noise[kept].mean() / values[kept].var(ddof=1), 0) for values, noise in ((x, x_noise), (y, y_noise))
    ]
    ceiling = float(np.prod(reliabilities) ** 0.5)
    called = _name_of_item_values(log), _name_of_item_values(random)
    return ItemAgreement(x[kept], y[kept], called, correlation, (low, high), ceiling)


def _name_of_item_values(rows: _WeightedRows) -> str:
    """Return the name of the per-item statistic that the audit compares: mean label, or square root of clicks."""
    return "square root of clicks" if rows.are_clicks else "mean label"


def _item_values(rows: _WeightedRows, n_items: int) -> tuple[Floats, Floats]:
    """Return each item's mean label (for clicks, the square root of its count), and that value's sampling variance.

    The mean label is NaN for an item with few rows.
    """
    total = rows.sum_by_item(n_items)
    if rows.are_clicks:
        return np.sqrt(total), np.full(n_items, 0.25)  # the root of a Poisson count has about this variance
    counts = np.bincount(rows.rows.items, minlength=n_items)
    total = np.where(counts >= _FEWEST_ROWS_OF_AN_ITEM, total, np.nan)
    means = rows.sum_by_item(n_items, rows.rows.labels) / total
    squares = rows.sum_by_item(n_items, rows.weights * (rows.rows.labels - means[rows.rows.items]) ** 2)
    return means, squares / total**2 * counts / (counts - 1).clip(min=1)


def _weighting_effects(dataset: Dataset, log: _WeightedRows) -> list[Weighting]:
    """Measure the effect of inverse propensity weighting on the log, for each available source of propensities."""
    has_labels = not log.are_clicks and not dataset.has_only_positives(dataset.unbiased)
    sources = {}  # the page's words for each estimator
    if dataset.propensities is not None:
        sources["logged"] = "given with the data"
    sources["user-item"] = "estimated from activity and popularity"
    sources["item"] = "estimated from popularity"
    if has_labels and dataset.has_random_rows and dataset.unbiased_propensities is None:
        sources["naive-bayes"] = "estimated from the label"
    task = replace(_bare_task(dataset.log, dataset), sample=dataset.unbiased, propensities=dataset.propensities)
    shown = np.random.default_rng(0).permutation(len(dataset.log))[:_MOST_SHOWN_PROPENSITIES]
    weightings = []
    for estimator, source in sources.items():
        propensities = estimate(task, estimator, floor=0)
        weights = 1 / propensities
        low, high = np.quantile(propensities, [0.05, 0.95])
        positive = float(np.average(log.is_positive, weights=weights))
        weightings.append(Weighting(source, (low, high), effective_sample_size(weights), positive, propensities[shown]))
    return weightings


def _detectable_gain(dataset: Dataset) -> Power | None:
    """Estimate the smallest NDCG difference between two methods that the dataset's test rows can reliably detect.

    Return None if too few users have anything to rank. Two cheap rankers stand for any two methods: all that is used
    is how much the difference between them varies from user to user.
    The test rows are those of a run's first split.
    """
    are_clicks = dataset.has_only_positives(dataset.log) or dataset.has_only_positives(dataset.unbiased)
    protocol = IMPLICIT if are_clicks else BINARY
    spec = protocol.usual_split()
    split = make_split(dataset, spec)
    tested = split.subsets_with_unseen[spec.judged_on(dataset)]
    users = np.random.default_rng(0).permutation(np.unique(tested.rows.users))
    if not len(users) or not split.log.labels.any():
        return None
    ranked = limit_ranked_users(tested, users, _MOST_RANKED_PAIRS)
    metric = Ndcg(5 if tested.unranked is None else 20)

    log = LogSummary(_bare_task(split.log, dataset), split.log.labels, damping=1)
    spectral_ranker = log.spectrum("likes", log.liked, _SPECTRAL_RANK)
    popularity_ranker = log.of_item("most liked", log.items.sum(log.y))
    first = metric.measure(predict_for_metric(metric, spectral_ranker.at, split, ranked, protocol.conventions))
    second = metric.measure(predict_for_metric(metric, popularity_ranker.at, split, ranked, protocol.conventions))
    assert first.by_user is not None and second.by_user is not None and first.weights is not None
    differences = (first.by_user - second.by_user)[first.weights > 0]
    if np.count_nonzero(differences.round(9)) < FEWEST_EFFECTIVE_ROWS:
        return None
    # Only a sample of the users may have been ranked, so the number who count is scaled up to all of them.
    n_counted = round(len(differences) * len(users) / len(first.weights))
    standard_error = differences.std(ddof=1) / np.sqrt(n_counted)
    smallest_gain = float((ndtri(1 - SIGNIFICANCE_LEVEL / 2) + ndtri(_CHANCE_OF_DETECTION)) * standard_error)
    return Power(metric.full_title, n_counted, len(dataset.unbiased), smallest_gain)


def _bare_task(log: Interactions, dataset: Dataset) -> Task:
    """Wrap the log in a minimal training `Task` without validation rows, for helper functions that require a task."""
    return Task(log, dataset.n_users, dataset.n_items, BINARY.name, (0.0, 1.0), 0, "cpu", None, Validator(None))

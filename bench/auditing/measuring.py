"""Measuring how a log differs from its random rows, and how small a gain those rows can detect."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from mnar.bench.fitting.predict import rows_for
from mnar.bench.fitting.train import Validator
from mnar.bench.recording.dataset_summary import summarise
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
from mnar.reports.statistics.differences import LEVEL
from mnar.studies.bands import bands_of
from mnar.studies.metrics.ranking import Ndcg
from mnar.studies.protocols.base import BINARY, IMPLICIT
from mnar.studies.splitters.split import make_split
from mnar.studies.splitters.subsets import for_few_users
from mnar.studies.weights import effective_sample_size

_Z = 1.96
_FEWEST_ROWS_OF_AN_ITEM, _FEWEST_ITEMS = 5, 10
_MOST_SHOWN = 50_000  # propensities
_CHANCE_OF_DETECTION = 0.8
_RANK = 8
_MOST_RANKED_PAIRS = 10_000_000


@dataclass(frozen=True)
class _Rows:
    """Weighted by their inverse propensities, if they were shown at random with unequal chances."""

    rows: Interactions
    weights: Floats
    is_positive: Mask

    @staticmethod
    def of(dataset: Dataset, rows: Interactions, propensities: Floats | None = None) -> "_Rows":
        weights = np.ones(len(rows)) if propensities is None else 1 / propensities
        return _Rows(rows, weights / weights.mean(), rows.labels > dataset.positive_above)

    @property
    def are_clicks(self) -> bool:
        return bool(self.is_positive.all())

    def where(self, keep: Mask) -> "_Rows":
        return _Rows(self.rows.where(keep), self.weights[keep], self.is_positive[keep])

    def pulls(self, n_users: int) -> Floats:
        """How far each user pulls the share of positives. A user's rows are not independent."""
        deviations = self.is_positive - np.average(self.is_positive, weights=self.weights)
        return np.bincount(self.rows.users, self.weights * deviations / self.weights.sum(), n_users).astype(np.float64)

    def share(self) -> Share | None:
        if not self.rows:
            return None
        value = float(np.average(self.is_positive, weights=self.weights))
        return Share(value, _Z * float(np.linalg.norm(self.pulls(0))), len(self.rows))

    def by_item(self, n_items: int, values: Floats | float = 1.0) -> Floats:
        return np.bincount(self.rows.items, self.weights * values, n_items).astype(np.float64)


def audit_of(dataset: Dataset) -> Audit:
    log = _Rows.of(dataset, dataset.log)
    random = _Rows.of(dataset, dataset.unbiased, dataset.unbiased_propensities) if dataset.has_random_rows else None
    even = np.random.default_rng(0).multinomial(len(dataset.log), np.full(dataset.n_items, 1 / dataset.n_items))
    return Audit(
        dataset=summarise(dataset),
        random_users=len(np.unique(dataset.unbiased.users)),
        labels=_labels(dataset, log, random),
        exposure=Exposure(
            _concentration(log.by_item(dataset.n_items)),
            _concentration(even),
            _concentration(random.by_item(dataset.n_items)) if random else None,
        ),
        items=_item_agreement(log, random, dataset.n_items) if random else None,
        weightings=_weightings(dataset, log),
        power=power_of(dataset) if random else None,
    )


def _labels(dataset: Dataset, whole_log: _Rows, all_random: _Rows | None) -> Labels:
    log, random = (None if each is None or each.are_clicks else each for each in (whole_log, all_random))
    groups = {}
    for way, side, size in (("popularity", "items", dataset.n_items), ("activity", "users", dataset.n_users)):
        counts, found = np.bincount(getattr(dataset.log, side), minlength=size), []
        for band in bands_of(counts):
            of_log, of_random = (
                each.where(band.holds(counts)[getattr(each.rows, side)]).share() if each else None
                for each in (log, random)
            )
            if of_log or of_random:
                found.append(Group(band.name, f"{side} with {band.in_words('logged row')}", of_log, of_random))
        groups[way] = found
    of_log, of_random = (each.share() if each else None for each in (log, random))
    labels = Labels(of_log, of_random, None, None, {way: found for way, found in groups.items() if len(found) > 1})
    if not (log and random and of_log and of_random):
        return labels
    half_width = _Z * float(np.linalg.norm(log.pulls(dataset.n_users) - random.pulls(dataset.n_users)))
    means = float(log.rows.labels.mean()), float(np.average(random.rows.labels, weights=random.weights))
    gap = Share(of_log.value - of_random.value, half_width, of_random.rows)
    return replace(labels, gap=gap, means=None if dataset.binary_labels else means)


def _concentration(counts: Floats | Indices) -> Concentration:
    held = np.append(0, np.sort(counts)[::-1].cumsum() / counts.sum())
    top = np.linspace(0, 1, len(held))
    curve = np.interp(np.linspace(0, 1, 101), top, held)
    return Concentration(curve, float(2 * np.trapezoid(held, top) - 1), float(np.mean(counts == 0)))


def _item_agreement(log: _Rows, random: _Rows, n_items: int) -> ItemAgreement | None:
    (x, x_noise), (y, y_noise) = (_item_values(each, n_items) for each in (log, random))
    kept = ~np.isnan(x + y)
    if kept.sum() < _FEWEST_ITEMS or not (np.ptp(x[kept]) and np.ptp(y[kept])):
        return None
    correlation = float(np.corrcoef(x[kept], y[kept])[0, 1])
    low, high = np.tanh(
        np.arctanh(np.clip(correlation, -0.9999, 0.9999)) + np.array([-_Z, _Z]) / (kept.sum() - 3) ** 0.5
    )
    reliabilities = [
        max(1 - noise[kept].mean() / each[kept].var(ddof=1), 0) for each, noise in ((x, x_noise), (y, y_noise))
    ]
    first, second = ("square root of clicks" if each.are_clicks else "mean label" for each in (log, random))
    return ItemAgreement(
        x[kept], y[kept], (first, second), correlation, (low, high), float(np.prod(reliabilities) ** 0.5)
    )


def _item_values(rows: _Rows, n_items: int) -> tuple[Floats, Floats]:
    """Each item's mean label, or NaN if it has few rows, and that mean's variance. Of clicks, their count's root."""
    total = rows.by_item(n_items)
    if rows.are_clicks:
        return np.sqrt(total), np.full(n_items, 0.25)
    counts = np.bincount(rows.rows.items, minlength=n_items)
    total = np.where(counts >= _FEWEST_ROWS_OF_AN_ITEM, total, np.nan)
    means = rows.by_item(n_items, rows.rows.labels) / total
    squares = rows.by_item(n_items, rows.weights * (rows.rows.labels - means[rows.rows.items]) ** 2)
    return means, squares / total**2 * counts / (counts - 1).clip(min=1)


def _weightings(dataset: Dataset, log: _Rows) -> list[Weighting]:
    has_labels = not log.are_clicks and not dataset.has_only_positives(dataset.unbiased)
    sources = {
        "logged": "given with the data" * (dataset.propensities is not None),
        "user-item": "estimated from activity and popularity",
        "item": "estimated from popularity",
        "naive-bayes": "estimated from the label"
        * (has_labels and dataset.has_random_rows and dataset.unbiased_propensities is None),
    }
    task = replace(task_on(dataset.log, dataset), sample=dataset.unbiased, propensities=dataset.propensities)
    shown, found = np.random.default_rng(0).permutation(len(dataset.log))[:_MOST_SHOWN], []
    for estimator in filter(sources.get, sources):
        p = estimate(task, estimator, floor=0)
        low, high = np.quantile(p, [0.05, 0.95])
        positive = float(np.average(log.is_positive, weights=1 / p))
        found.append(Weighting(sources[estimator], (low, high), effective_sample_size(1 / p), positive, p[shown]))
    return found


def power_of(dataset: Dataset) -> Power | None:
    """On the test rows of a run's first split. None if too few users have anything to rank.

    Two cheap rankers stand for any two methods: how much their difference varies between users is all that is used.
    """
    are_clicks = dataset.has_only_positives(dataset.log) or dataset.has_only_positives(dataset.unbiased)
    protocol = IMPLICIT if are_clicks else BINARY
    spec = protocol.usual_split()
    split = make_split(dataset, spec)
    tested = split.with_unseen[spec.judged_on(dataset)]
    users = np.random.default_rng(0).permutation(np.unique(tested.rows.users))
    if not len(users) or not split.log.labels.any():
        return None
    some, metric = for_few_users(tested, users, _MOST_RANKED_PAIRS), Ndcg(5 if tested.unranked is None else 20)

    log = LogSummary(task_on(split.log, dataset), split.log.labels, damping=1)
    rankers = log.spectrum("likes", log.liked, _RANK), log.of_item("most liked", log.items.sum(log.y))
    first, second = (metric.measure(rows_for(metric, each.at, split, some, protocol.conventions)) for each in rankers)
    assert first.by_user is not None and second.by_user is not None and first.weights is not None
    differences = (first.by_user - second.by_user)[first.weights > 0]
    if np.count_nonzero(differences.round(9)) < FEWEST_EFFECTIVE_ROWS:
        return None
    counted = round(len(differences) * len(users) / len(first.weights))
    error = differences.std(ddof=1) / np.sqrt(counted)
    smallest = float((ndtri(1 - LEVEL / 2) + ndtri(_CHANCE_OF_DETECTION)) * error)
    return Power(metric.full_title, counted, len(dataset.unbiased), smallest)


def task_on(log: Interactions, dataset: Dataset) -> Task:
    return Task(log, dataset.n_users, dataset.n_items, BINARY.name, (0.0, 1.0), 0, "cpu", None, Validator(None))

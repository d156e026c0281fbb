"""A floor for the gain that a dataset's random rows can detect. The luck of searches is not in it."""

import numpy as np
from scipy.special import ndtri

from mnar.bench.fitting.predict import rows_for
from mnar.bench.fitting.train import Validator
from mnar.datasets.dataset import Dataset, Interactions
from mnar.methods import LogSummary, Task
from mnar.reports.audit.facts import Power
from mnar.reports.results import FEWEST_EFFECTIVE_ROWS
from mnar.reports.statistics.differences import LEVEL
from mnar.studies.metrics.ranking import Ndcg
from mnar.studies.protocols.base import BINARY, IMPLICIT
from mnar.studies.splitters.split import make_split
from mnar.studies.splitters.subsets import for_few_users

_CHANCE_OF_DETECTION = 0.8
_RANK = 8
_MOST_RANKED_PAIRS = 10_000_000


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

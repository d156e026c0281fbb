"""The lists that a trained method would recommend, for the metrics that describe them."""

import numpy as np

from mnar.bench.fitting.predict import MOST_LISTED_ROWS, in_blocks_of_users, predicted
from mnar.bench.fitting.top import top_of_rows
from mnar.datasets.dataset import Indices, Interactions
from mnar.datasets.errors import InputError
from mnar.methods.method import Predictor
from mnar.studies.metrics.predicted import Conventions, Predicted
from mnar.studies.splitters.split import MOST_TESTED_PAIRS, Split


def top_lists(predict: Predictor, split: Split, k: int) -> Predicted:
    """Each user's `k` best items among those that are not in the user's training rows. Their labels are NaN."""
    log, parts = split.log, []
    for users, scores in in_blocks_of_users(predict, listed_users(split, k), len(split.items)):
        rows = slice(*np.searchsorted(log.users, [users[0], users[-1] + 1]))
        is_listed = np.isin(log.users[rows], users)
        scores[np.searchsorted(users, log.users[rows][is_listed]), log.items[rows][is_listed]] = -np.inf
        places, items = top_of_rows(scores, min(k, len(split.items)))
        parts.append((users[places], items, scores[places, items]))
    users, items, scores = map(np.concatenate, zip(*parts, strict=True))
    unlabelled = Interactions(users, items, np.full(len(users), np.nan))
    return predicted(split, unlabelled, split.scale.to_own(scores), Conventions())


def listed_users(split: Split, k: int) -> Indices:
    """The users who have training rows; or a fixed sample of them, where ranking for all would take too long."""
    users, n_items = np.unique(split.log.users), len(split.items)
    users = np.sort(np.random.default_rng(0).permutation(users)[: max(MOST_TESTED_PAIRS // n_items, 1000)])
    if (count := len(users) * min(k, n_items)) > MOST_LISTED_ROWS:
        raise InputError(f"it would list {count:,} pairs, and the limit is {MOST_LISTED_ROWS:,}. Take a smaller K.")
    return users

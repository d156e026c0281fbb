"""Simulated ratings, logged with known propensities."""

import math
from dataclasses import dataclass

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, numbered_ids

_RANK = 4  # the number of latent factors
_RATING_CUTS = (-0.5, 0.2, 0.9, 1.6)  # the thresholds that turn a user's liking into a rating from 1 to 5
_EXPOSURE_BY_RATING = np.array([1.0, 1.3, 1.8, 2.8, 4.5])  # each rating's relative chance of being logged
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Simulation:
    """A simulated dataset, with the true values behind it that the dataset itself does not hold."""

    dataset: Dataset
    propensities: Floats  # the true chance that each row of the log had of being logged
    user_features: Floats  # the true tastes and leniency
    item_features: Floats  # the true traits and quality


def simulate(
    n_users: int = 300, n_items: int = 200, log_rows: int = 9000, test_rows: int = 6000, seed: int = 0
) -> Simulation:
    """Simulate low-rank ratings from 1 to 5, with a log that favours high ratings and popular items.

    The test rows are uniform. `log_rows` and `test_rows` are expected counts, since each pair is drawn for the log, and
    for the test rows, independently.
    """
    world = World(n_users, n_items, seed)
    blocks = np.array_split(np.arange(n_users), math.ceil(n_users * n_items / _CELLS_AT_ONCE))
    scale = log_rows / sum(world.exposure(world.ratings(users)).sum() for users in blocks)
    rng = np.random.default_rng([seed, 1])
    log, test = [], []  # the columns of each block's rows
    for users in blocks:
        ratings = world.ratings(users)
        propensity = np.minimum(scale * world.exposure(ratings), 1)
        rows, items = np.nonzero(rng.random(ratings.shape) < propensity)
        log.append((users[rows], items, ratings[rows, items].astype(np.float64), propensity[rows, items]))
        rows, items = np.nonzero(rng.random(ratings.shape) < test_rows / (n_users * n_items))
        test.append((users[rows], items, ratings[rows, items].astype(np.float64)))
    *log_columns, propensities = map(np.concatenate, zip(*log, strict=True))
    every_cell = None
    if len(blocks) == 1:
        every_cell = Interactions(*np.divmod(np.arange(ratings.size), n_items), ratings.ravel().astype(np.float64))
    dataset = Dataset(
        name="simulated",
        log=Interactions(*log_columns),
        unbiased=Interactions(*map(np.concatenate, zip(*test, strict=True))),
        user_ids=numbered_ids(n_users),
        item_ids=numbered_ids(n_items),
        label_range=(1.0, 5.0),
        positive_above=3.0,
        every_cell=every_cell,
        simulated=True,
    )
    user_features = np.column_stack([world.tastes, world.leniency])
    item_features = np.column_stack([world.traits, world.quality])
    return Simulation(dataset, propensities, user_features, item_features)


class World:
    """The hidden factors that decide every user's rating of every item. Ratings are computed a block at a time."""

    def __init__(self, n_users: int, n_items: int, seed: int) -> None:
        rng = np.random.default_rng([seed, 0])
        self.seed = seed
        self.tastes = rng.normal(size=(n_users, _RANK))
        self.traits = rng.normal(size=(n_items, _RANK)) * 0.35
        self.leniency = rng.normal(size=(n_users, 1)) * 0.35
        self.quality = rng.normal(size=n_items) * 0.5
        self.popularity: Floats = np.exp(0.5 * self.quality + 0.5 * rng.normal(size=n_items))

    def ratings(self, users: Indices) -> Indices:
        """Simulate these users' ratings of every item, from 1 to 5, as a user-by-item matrix.

        The first user's index seeds the noise.
        """
        taste = self.tastes[users] @ self.traits.T + self.leniency[users] + self.quality
        noise = np.random.default_rng([self.seed, 2, users[0]]).normal(size=taste.shape)
        return 1 + np.digitize(taste + 0.4 * noise, _RATING_CUTS)

    def exposure(self, ratings: Indices) -> Floats:
        """Return each pair's relative chance of being logged, from its rating and its item's popularity."""
        weights: Floats = _EXPOSURE_BY_RATING[ratings - 1] * self.popularity
        return weights

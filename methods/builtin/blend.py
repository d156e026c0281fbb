"""Blend, our own method, computes cheap scores from the log and lets the random rows decide how to combine them.

A few hundred random rows cannot train embeddings, but they can fit a few dozen weights. This is stacking (Wolpert,
1992), with a logistic mixed model on top. On labels that are rescaled to run from 0 to 1, it predicts

    r̂ = σ(c + Σ_k w_k·x_k(u, i) + γ·f_u + δ·f_i + a_u + b_i)

    c          a constant: `c`
    x_k        a view, which is a cheap score of every pair from the log: `affinities`, `levels`, `context`. Two more
               x_k are 0 outside the log, namely whether the pair itself is logged, and its residual there: `on_logged`
    w_k        a view's weight: `w_affinities`, `w_levels`, `w_context`, `w_logged`
    f_u, f_i   the user's and the item's features, whose weights are γ and δ: `gamma`, `delta`
    a_u, b_i   the user's and the item's offset: `a`, `b`

All weights and offsets are fitted to the random rows alone. Each group of them has a normal prior, whose variance is
estimated from those rows too.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt
from scipy.special import expit

from mnar.methods import Effects, LogSummary, Method, Task, View, fit_mixed_model

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
_FEWEST_ROWS = 20  # the fewest random rows that it trains on
_LEADING_COMPONENTS = 4  # this many leading components of a spectrum are weighted apart from the rest
_UNIFORM_PAIRS = 1000  # the random pairs that help to estimate each view's standard deviation


@dataclass
class Blend(Method):
    """r̂ = σ(c + Σ_k w_k·x_k(u, i) + γ·f_u + δ·f_i + a_u + b_i), over views x of the log, features f and offsets."""

    name = "blend"
    title = "Simple scores from the log, mixed to fit the random rows"
    protocols = ("binary", "rating", "implicit")
    needs_sample = validates_itself = uses_features = True
    citation = """@article{wolpert1992stacking,
      author = {Wolpert, D. H.},
      title = {Stacked Generalization},
      journal = {Neural Networks}, year = {1992}}"""
    components: PositiveInt = 64  # the rank of each matrix's SVD
    factors: PositiveInt = 8  # the rank of the factorisation of the label residuals
    factor_penalty: PositiveFloat = 5.0  # the ridge penalty of that factorisation
    damping: PositiveFloat = 5.0  # the rows of 0 that are added to a user's or an item's mean, to shrink it

    def affinities(self, log: LogSummary) -> Iterator[View]:
        """Yield cheap scorers of how well an item suits a user, from the log's factorisations and from features."""
        matrices = {"logged pairs": log.logged}
        if np.ptp(log.y):  # the labels of clicks are all 1, so these matrices would add nothing
            matrices |= {"likes": log.liked, "likes and dislikes": log.centred, "label residuals": log.residual}
            yield log.factors(
                "Pair: matrix factorisation of label residuals", log.residual, self.factors, self.factor_penalty
            )
        for name, matrix in matrices.items():
            whole = log.spectrum(f"Pair: similar users and items, by {name}", matrix, self.components)
            for band in (slice(_LEADING_COMPONENTS), slice(_LEADING_COMPONENTS, None)):
                yield View(whole.name, whole.users[:, band], whole.items[:, band])
            yield log.taste("Pair: item's features match the user's logged items", matrix)
            yield log.audience("Pair: user's features match the item's logged users", matrix)

    def levels(self, log: LogSummary) -> Iterator[View]:
        """Yield cheap scorers of how much a user likes items in general, and of how much an item is liked."""
        yield log.of_user("User: mean label", log.users.offsets)
        yield log.of_item("Item: mean label", log.items.offsets)
        yield log.of_item("Item: numbers of rows, likes and dislikes", np.log1p(log.items.sum(log.y)))

    def context(self, log: LogSummary) -> Iterator[View]:
        """Yield cheap scorers of user activity and item popularity, which may raise or lower a prediction.

        Only the random rows can tell their signs.
        """
        yield log.of_user("User: numbers of rows, likes and dislikes", np.log1p(log.users.sum(log.y)))
        for who, make_view, side, other, partners in (
            ("User", log.of_user, log.users, log.items, "popularity and mean label of their logged items"),
            ("Item", log.of_item, log.items, log.users, "activity and mean label of its logged users"),
        ):
            yield make_view(f"{who}: numbers of rows, likes and dislikes", np.log1p(side.counts))
            yield make_view(f"{who}: numbers of rows, likes and dislikes", np.log1p(side.sum(1 - log.y)))
            for partner_values in (np.log1p(other.counts)[other.of_rows], other.offsets[other.of_rows]):
                yield make_view(f"{who}: {partners}", side.mean(partner_values - partner_values.mean()))

    def fit(self, task: Task) -> None:
        """Compute cheap scores of all pairs from the log, and fit their mix to the randomly shown rows.

        All the weighted views are merged into `self.scores`.
        """
        self.check_task(task)
        assert task.sample is not None
        self.low, self.high = task.label_range
        users, items = task.sample.users.copy(), task.sample.items.copy()
        log = LogSummary(task, self.scaled(task.log.labels), self.damping)
        f_u = log.users.features
        self.f_i = log.items.features
        affinities = Columns(list(self.affinities(log)), task)
        levels = Columns(list(self.levels(log)), task)
        context = Columns(list(self.context(log)), task)

        # The affinities share one weight on their total, and each has a small one of its own. The prior means of the
        # shared weight and of the levels are positive, so that with few rows those views are simply added up.
        total = affinities.x.sum(1, keepdims=True)
        length = np.sqrt(np.mean(total**2)) or 1
        c, (shared, w_affinities, w_levels, w_context, w_logged, gamma, delta, a, b) = fit_mixed_model(
            [
                Effects(total / length, sd=0.3, mean=0.3),
                Effects(affinities.x, sd=0.05),
                Effects(levels.x, sd=0.2, mean=0.2),
                Effects(context.x, sd=0.1),
                Effects(np.column_stack([log.logged[users, items], 3 * log.residual[users, items]]), sd=1.0),
                Effects(f_u.table[users], sd=0.15),
                Effects(self.f_i.table[items], sd=0.15),
                Effects(users, sd=0.8, n_ids=task.n_users),
                Effects(items, sd=0.4, n_ids=task.n_items),
            ],
            self.scaled(task.sample.labels),
        )

        # The weights are for standardised views. Dividing by the sds and shifting c makes them fit the raw views.
        weights = {affinities: w_affinities + shared / length, levels: w_levels, context: w_context}
        c -= sum(w / columns.sds @ columns.means for columns, w in weights.items())
        parts = [
            # These two must come first. Their item columns, a 1 and the features, are known even without any rows.
            (1.0, log.of_user("User: offset from the random rows", c + a)),
            (1.0, View("Item: features", np.broadcast_to(delta, (task.n_users, len(delta))), self.f_i.table)),
            (1.0, log.of_item("Item: offset from the random rows", b)),
            (1.0, log.of_user("User: features", f_u.table @ gamma)),
        ]
        for columns, w in weights.items():
            parts.extend(zip(w / columns.sds, columns.views, strict=True))
        self.scores = View.of_sum(parts)

        # Where items have features, an item without rows gets the other items' mean in all further columns.
        has_rows = log.items.counts + np.bincount(items, minlength=task.n_items) > 0
        self.mean_views = self.scores.items[has_rows, 1 + len(delta) :].mean(0)
        if len(delta):  # zeros would say that nobody wanted an item, where its features may say more
            self.scores.items[~has_rows, 1 + len(delta) :] = self.mean_views
        self.on_logged = w_logged[0] * log.logged + 3 * w_logged[1] * log.residual  # added to a logged pair's score
        task.log_worth(shares_of_variance(parts, users, items))

    def check_task(self, task: Task) -> None:
        """Raise a ValueError if the randomly shown training rows are too few, or all have the same label."""
        assert task.sample is not None
        if len(task.sample) < _FEWEST_ROWS:
            raise ValueError(
                f"this method needs at least {_FEWEST_ROWS} random rows to train on, but has {len(task.sample)}"
            )
        if np.ptp(task.sample.labels) == 0:
            raise ValueError(
                "this method needs random rows with both high and low labels, "
                "but the random rows that it trains on all have the same label"
            )

    def predict(self, users: Indices, items: Indices) -> Floats:
        on_logged = self.on_logged[users.copy(), items.copy()] if len(users) else 0  # scipy fails on read-only ones
        return self.label_for(self.scores.at(users, items) + on_logged)

    def predict_catalogue(self, users: Indices, n_items: int) -> Floats:
        scores = self.scores.users[users] @ self.scores.items.T + self.on_logged[users]
        return self.label_for(scores[:, :n_items].astype(np.float64))

    def formula(self, pairs: Any) -> Any:
        """Express `predict` as arithmetic on symbolic `pairs`, so that a model file holds arrays and no code."""
        scores = pairs.dots(self.scores.users[:], self.scores.items) + pairs.entries(self.on_logged)
        return self.low + (self.high - self.low) * scores.sigmoid()

    def admit_items(self, features: Floats) -> None:
        """Add new items after training, scored by their features and otherwise like the average known item."""
        ones = np.ones((len(features), 1))
        rows = np.column_stack([ones, self.f_i.of(features), ones * self.mean_views])
        self.scores = View("sum", self.scores.users, np.vstack([self.scores.items, rows], dtype=np.float32))
        self.on_logged.resize(len(self.scores.users), len(self.scores.items))

    def scaled(self, labels: Floats) -> Floats:
        """Return the labels rescaled to run from 0 to 1."""
        return (labels - self.low) / (self.high - self.low)

    def label_for(self, scores: Floats) -> Floats:
        """Turn logits into predictions on the labels' own scale."""
        labels: Floats = self.low + (self.high - self.low) * expit(scores)
        return labels


class Columns:
    """A group of cheap pair scorers (views) as regressors, standardised on the randomly shown rows.

    `x` has each view's values on those rows, as a column.
    Uniform pairs are added when the standard deviations are estimated, which steadies those where the rows are few.
    """

    def __init__(self, views: list[View], task: Task) -> None:
        assert task.sample is not None
        rng = np.random.default_rng(task.seed)
        n_rows = len(task.sample)
        users = np.append(task.sample.users, rng.integers(task.n_users, size=_UNIFORM_PAIRS))
        items = np.append(task.sample.items, rng.integers(task.n_items, size=_UNIFORM_PAIRS))
        values = np.column_stack([view.at(users, items) for view in views])
        self.views = views
        self.means = values[:n_rows].mean(0)
        self.sds = np.where(np.ptp(values, axis=0) > 1e-6, values.std(0), np.inf)  # a constant view gets no weight
        self.x = (values[:n_rows] - self.means) / self.sds


def shares_of_variance(parts: list[tuple[float, View]], users: Indices, items: Indices) -> dict[str, float]:
    """Return the share of the total score's variance on these pairs that each named part contributes.

    The weighted views that have the same name count as one part.
    A share is cov(part, score) / var(score), so the shares add up to 1. Constant parts are left out.
    """
    by_name: dict[str, Floats] = defaultdict(lambda: np.zeros(len(users)))
    for weight, view in parts:
        by_name[view.name] += weight * view.at(users, items)
    score = np.sum(list(by_name.values()), axis=0)
    return {name: np.cov(part, score, ddof=0)[0, 1] / score.var() for name, part in by_name.items() if np.ptp(part)}

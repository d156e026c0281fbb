"""Blend: cheap views of the log, weighted by the randomly shown rows. It is stacking, with a mixed model on top."""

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
_FEWEST_ROWS = 20
_BROAD = 4  # leading components, which are weighted apart from the rest
_UNIFORM_PAIRS = 1000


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
    components: PositiveInt = 64  # of each matrix's spectrum
    factors: PositiveInt = 8
    factor_penalty: PositiveFloat = 5.0
    damping: PositiveFloat = 5.0

    def affinities(self, log: LogSummary) -> Iterator[View]:
        """How well this item suits this user."""
        matrices = {"logged pairs": log.logged}
        if np.ptp(log.y):  # clicks have no more to say
            matrices |= {"likes": log.liked, "likes and dislikes": log.centred, "label residuals": log.residual}
            yield log.factors(
                "Pair: matrix factorisation of label residuals", log.residual, self.factors, self.factor_penalty
            )
        for name, matrix in matrices.items():
            whole = log.spectrum(f"Pair: similar users and items, by {name}", matrix, self.components)
            for band in (slice(_BROAD), slice(_BROAD, None)):
                yield View(whole.name, whole.users[:, band], whole.items[:, band])
            yield log.taste("Pair: item's features match the user's logged items", matrix)
            yield log.audience("Pair: user's features match the item's logged users", matrix)

    def levels(self, log: LogSummary) -> Iterator[View]:
        """How much this user likes anything, and anyone this item."""
        yield log.of_user("User: mean label", log.users.offsets)
        yield log.of_item("Item: mean label", log.items.offsets)
        yield log.of_item("Item: numbers of rows, likes and dislikes", np.log1p(log.items.sum(log.y)))

    def context(self, log: LogSummary) -> Iterator[View]:
        """Only the unbiased rows can say which way these point."""
        yield log.of_user("User: numbers of rows, likes and dislikes", np.log1p(log.users.sum(log.y)))
        for who, view, side, other, partners in (
            ("User", log.of_user, log.users, log.items, "popularity and mean label of their logged items"),
            ("Item", log.of_item, log.items, log.users, "activity and mean label of its logged users"),
        ):
            yield view(f"{who}: numbers of rows, likes and dislikes", np.log1p(side.counts))
            yield view(f"{who}: numbers of rows, likes and dislikes", np.log1p(side.sum(1 - log.y)))
            for of_partner in (np.log1p(other.counts)[other.of_rows], other.offsets[other.of_rows]):
                yield view(f"{who}: {partners}", side.mean(of_partner - of_partner.mean()))

    def fit(self, task: Task) -> None:
        self.check_task(task)
        assert task.sample is not None
        (self.low, self.high), users, items = task.label_range, task.sample.users.copy(), task.sample.items.copy()
        log = LogSummary(task, self.scaled(task.log.labels), self.damping)
        f_u, self.f_i = log.users.features, log.items.features
        affinities, levels, context = (
            Columns(list(views(log)), task) for views in (self.affinities, self.levels, self.context)
        )
        # The means are positive, so that with few rows the views are simply added up.
        total = affinities.x.sum(1, keepdims=True)
        length = np.sqrt(np.mean(total**2)) or 1
        c, (shared, w_affinities, w_levels, w_context, own, gamma, delta, a, b) = fit_mixed_model(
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

        weights = {affinities: w_affinities + shared / length, levels: w_levels, context: w_context}
        c -= sum(w / columns.sds @ columns.means for columns, w in weights.items())
        parts = [
            # These two stand first: their columns, the ones and the features, are an item's own even without rows.
            (1.0, log.of_user("User: offset from the random rows", c + a)),
            (1.0, View("Item: features", np.broadcast_to(delta, (task.n_users, len(delta))), self.f_i.table)),
            (1.0, log.of_item("Item: offset from the random rows", b)),
            (1.0, log.of_user("User: features", f_u.table @ gamma)),
            *(each for columns, w in weights.items() for each in zip(w / columns.sds, columns.views, strict=True)),
        ]
        self.scores = View.of_sum(parts)
        has_rows = log.items.counts + np.bincount(items, minlength=task.n_items) > 0
        self.mean_views = self.scores.items[has_rows, 1 + len(delta) :].mean(0)
        if len(delta):  # zeros would say that nobody wanted an item, where its features may say more
            self.scores.items[~has_rows, 1 + len(delta) :] = self.mean_views
        self.on_logged = own[0] * log.logged + 3 * own[1] * log.residual  # a pair that is in the log too
        task.log_worth(shares_of_variance(parts, users, items))

    def check_task(self, task: Task) -> None:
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
        scores = pairs.dots(self.scores.users[:], self.scores.items) + pairs.entries(self.on_logged)
        return self.low + (self.high - self.low) * scores.sigmoid()

    def admit_items(self, features: Floats) -> None:
        """An item without rows has its own features, and the known items' mean in every other view."""
        ones = np.ones((len(features), 1))
        rows = np.column_stack([ones, self.f_i.of(features), ones * self.mean_views])
        self.scores = View("sum", self.scores.users, np.vstack([self.scores.items, rows], dtype=np.float32))
        self.on_logged.resize(len(self.scores.users), len(self.scores.items))

    def scaled(self, labels: Floats) -> Floats:
        return (labels - self.low) / (self.high - self.low)

    def label_for(self, scores: Floats) -> Floats:
        labels: Floats = self.low + (self.high - self.low) * expit(scores)
        return labels


class Columns:
    """Views on the sample's rows, standardised. Uniform pairs steady their scales where those rows are few."""

    def __init__(self, views: list[View], task: Task) -> None:
        assert task.sample is not None
        rng, n = np.random.default_rng(task.seed), len(task.sample)
        users = np.append(task.sample.users, rng.integers(task.n_users, size=_UNIFORM_PAIRS))
        items = np.append(task.sample.items, rng.integers(task.n_items, size=_UNIFORM_PAIRS))
        values = np.column_stack([view.at(users, items) for view in views])
        self.views, self.means = views, values[:n].mean(0)
        self.sds = np.where(np.ptp(values, axis=0) > 1e-6, values.std(0), np.inf)  # a constant view gets no weight
        self.x = (values[:n] - self.means) / self.sds


def shares_of_variance(parts: list[tuple[float, View]], users: Indices, items: Indices) -> dict[str, float]:
    """cov(part, score) / var(score) on these pairs, by name. They add up to 1."""
    by_name: dict[str, Floats] = defaultdict(lambda: np.zeros(len(users)))
    for weight, view in parts:
        by_name[view.name] += weight * view.at(users, items)
    score = np.sum(list(by_name.values()), axis=0)
    return {name: np.cov(part, score, ddof=0)[0, 1] / score.var() for name, part in by_name.items() if np.ptp(part)}

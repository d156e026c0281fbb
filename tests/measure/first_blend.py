"""The recipe that blend grew from, to measure it against:

bench run --datasets coat,cm100k,kuairand-subset,jester --methods blend --plugin tests/measure/first_blend.py

The recipe does not state the dampings of its last step, so those two are ours.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils.extmath import randomized_svd

from mnar.methods import Method, View


def offsets(rows, residuals, task, of_user, of_item):
    a = np.zeros(task.n_users)
    for _ in range(3):
        b = np.bincount(rows.items, residuals - a[rows.users], task.n_items)
        b /= np.bincount(rows.items, minlength=task.n_items) + of_item
        a = np.bincount(rows.users, residuals - b[rows.items], task.n_users)
        a /= np.bincount(rows.users, minlength=task.n_users) + of_user
    return a, b


def views_of(task):
    log, shape = task.log, (task.n_users, task.n_items)
    centred = log.labels - log.labels.mean()
    a, b = offsets(log, centred, task, 5, 5)
    is_liked = log.labels > np.interp(0.55, (0, 1), task.label_range)
    logged, liked, _, residual = matrices = [
        csr_array((values, (log.users, log.items)), shape)
        for values in (np.ones(len(log)), 1.0 * is_liked, centred, centred - a[log.users] - b[log.items])
    ]
    n_u, n_i = logged.sum(1) + 1, logged.sum(0) + 1
    views = [View("", x[:, None], np.ones((shape[1], 1))) for x in (a, np.log(n_u), np.log1p(liked.sum(1)))]
    views += [View("", np.ones((shape[0], 1)), x[:, None]) for x in (b, np.log(n_i), np.log1p(liked.sum(0)))]
    for matrix in matrices:
        u, s, vt = randomized_svd(diags_array(n_u**-0.5) @ matrix @ diags_array(n_i**-0.5), 32, random_state=task.seed)
        views += [View("", (u * s**2)[:, band], vt.T[:, band]) for band in (slice(4), slice(4, None))]
    for matrix in (logged, liked, residual):
        if task.item_features is not None:
            features = task.item_features - task.item_features.mean(0)
            views.append(View("", matrix @ features / n_u[:, None], features))
        if task.user_features is not None:
            features = task.user_features - task.user_features.mean(0)
            views.append(View("", features, matrix.T @ features / n_i[:, None]))
    return views, residual


@dataclass
class FirstBlend(Method):
    name = "first-blend"
    needs_sample = validates_itself = uses_features = True

    def fit(self, task):
        (self.views, self.residual), sample = views_of(task), task.sample
        self.scaler = StandardScaler().fit(columns := self.columns(sample.users, sample.items))
        if task.binary_labels:
            self.head = GridSearchCV(LogisticRegression(), {"C": np.logspace(-3, 1, 7)}, scoring="neg_log_loss")
        else:
            self.head = RidgeCV(np.logspace(0, 4, 13))
        self.head.fit(self.scaler.transform(columns).clip(-6, 6), sample.labels)
        self.a, self.b = offsets(sample, sample.labels - self.of_head(sample.users, sample.items), task, 8, 15)

    def columns(self, users, items):
        return np.column_stack([*(view.at(users, items) for view in self.views), self.residual[users + 0, items + 0]])

    def of_head(self, users, items):
        x = self.scaler.transform(self.columns(users, items)).clip(-6, 6)
        return self.head.predict(x) if isinstance(self.head, RidgeCV) else self.head.predict_proba(x)[:, 1]

    def predict(self, users, items):
        return self.of_head(users, items) + self.a[users] + self.b[items]

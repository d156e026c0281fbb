"""Methods that are equal in truth: copies of one, with searched parameters that nothing reads."""

from pathlib import Path

import numpy as np
import pandas as pd

from mnar.reports.statistics.differences import SIGNIFICANCE_LEVEL

_TOP = '''
from dataclasses import dataclass
import numpy as np
from mnar.datasets.catalog import Catalog
from mnar.methods import tune
from mnar.methods.builtin.naive import Naive
from mnar.methods.builtin.reference import Bias

@dataclass
class Peeking:
    """A planted gain: after training, it moves each prediction towards the true label by `nudge` of their sd."""

    nudge: float = 0.0
    truth = None

    def fit(self, task):
        super().fit(task)
        if self.nudge:
            datasets = map(Catalog.at(None).load, ("simulated", "coat", "cm100k"))
            dataset = next(each for each in datasets if each.n_users == task.n_users)
            rows = dataset.unbiased.binarised(dataset.positive_above) if task.binary_labels else dataset.unbiased
            size = self.nudge * self.predict(rows.users, rows.items).std() / rows.labels.std()
            self.truth = np.zeros((task.n_users, task.n_items))
            self.truth[rows.users, rows.items] = size * (rows.labels - rows.labels.mean())

    def predict(self, users, items):
        return super().predict(users, items) + (0 if self.truth is None else self.truth[users, items])
'''


def write_copies(file, base, idle_counts):
    """A plugin with a copy of `Naive` or `Bias` for each count of idle parameters. Returns their names."""
    names, text = [f"{base.lower()}-{count}" for count in idle_counts], _TOP
    for name, count in zip(names, idle_counts, strict=True):
        text += f"\n@dataclass\nclass Copy{count}(Peeking, {base}):\n    name = {name!r}\n"
        text += "".join(f"    idle{at}: float = tune(0.5, low=0.0, high=1.0)\n" for at in range(count))
    Path(file).write_text(text)
    return names


def pairs_among(out, rows):
    """The lines of comparisons.csv between these rows, in the column that ranks."""
    pairs = pd.read_csv(Path(out, "report", "comparisons.csv"))
    ranks = pairs.metric == np.where(pairs.protocol == "rating", "mse", "ndcg@5")
    return pairs[ranks & pairs.method.isin(rows) & pairs.other_method.isin(rows)]


def false_alarms(pairs):
    """For each table: its comparisons, those that differ before correction, and whether any row is better or worse."""
    flagged = pairs.assign(differ=pairs.p < SIGNIFICANCE_LEVEL, marked=pairs.p_mf < SIGNIFICANCE_LEVEL)
    tables = flagged.groupby(["study", "dataset", "protocol"])
    return tables.agg(comparisons=("p", "size"), differ=("differ", "sum"), marked=("marked", "any"))

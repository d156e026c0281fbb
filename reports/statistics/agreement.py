"""How far a log can be trusted: the ranking of methods that its own rows give, against that of randomly shown rows."""

import itertools
from dataclasses import dataclass

import numpy as np

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import setting_in_words
from mnar.reports.score import Floats
from mnar.reports.statistics.ranking import column

RANKED_BY = {"log": "plain", "weighted": "weighted"}  # the kind of score, by subset
_TUNED_ON = {"log": "plain", "weighted-log": "weighted"}  # and by the source of the validation rows
_FEWEST_METHODS = 3


@dataclass(frozen=True, eq=False)
class Agreement:
    """A user has one split, so each is judged apart. Scores are means over seeds: a row a method, a column a split."""

    setting: str
    subset: str
    direction: int
    cells: list[ResultCell]
    by_log: Floats
    by_random: Floats

    @property
    def tuned_on(self) -> str:
        """The kind of score, if the study has a setting for each."""
        return _TUNED_ON.get(self.cells[0].data_values.get("validation", ""), "")

    @property
    def rest_of_setting(self) -> str:
        values = self.cells[0].data_values
        return setting_in_words({name: values[name] for name in values if name != "validation" or not self.tuned_on})

    @property
    def taus(self) -> Floats:
        return np.array(list(map(kendall_tau, self.by_log.T, self.by_random.T)))

    @property
    def choices(self) -> list[ResultCell]:
        return [self.cells[at] for at in self._chosen]

    @property
    def winners(self) -> list[ResultCell]:
        return [self.cells[at] for at in self._losses.argmin(axis=0)]

    @property
    def costs(self) -> Floats:
        """How far the log's choice falls short of the best, on the random rows."""
        return self._losses[self._chosen, np.arange(self._losses.shape[1])]

    @property
    def blind_cost(self) -> float:
        """The cost of picking a method at random."""
        return float(self._losses.mean())

    @property
    def _chosen(self) -> list[int]:
        return list((self.direction * self.by_log).argmax(axis=0))

    @property
    def _losses(self) -> Floats:
        scores = self.direction * self.by_random
        losses: Floats = scores.max(axis=0) - scores
        return losses


def agreements(table: ResultTable, metric: str) -> list[Agreement]:
    found = []
    for setting, subset in itertools.product(table.data_settings, RANKED_BY):
        ranking = column(table, setting, table.main_subset, metric)
        cells = [cell for cell in table.cells if cell in ranking.cells and cell.role != "chance"]
        cells = [cell for cell in cells if len(cell.values(subset, metric))]
        if ranking.direction and len(cells) >= _FEWEST_METHODS:
            by_log, by_random = (
                np.array([cell.values(each, metric).reshape(table.splits, -1).mean(axis=1) for cell in cells])
                for each in (subset, table.main_subset)
            )
            found.append(Agreement(setting, subset, ranking.direction, cells, by_log, by_random))
    return found


def like_with_like(table: ResultTable) -> list[Agreement]:
    """On the ranking column, where models are ranked by the kind of score that they were tuned on."""
    found = agreements(table, table.ranked_by) if table.judges_the_log else []
    return [each for each in found if each.tuned_on in ("", RANKED_BY[each.subset])]


def kendall_tau(first: Floats, second: Floats) -> float:
    """τ-b, and 0 where one of them ranks nothing. Importing scipy.stats would take longer than most reports."""
    a, b = (np.sign(each[:, None] - each) for each in (first, second))
    return float((a * b).sum() / max(np.sqrt(np.count_nonzero(a) * np.count_nonzero(b)), 1))

"""Follows each method through several rankings, such as one for each dataset, so that its gains can be shown."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mnar.reports.naming import row_name
from mnar.reports.results import ResultCell
from mnar.reports.statistics.ranking import Ranking


@dataclass(frozen=True)
class MethodGains:
    """One method's results in several rankings, such as one for each dataset, from which its gains are shown."""

    name: str
    cells: dict[Ranking, ResultCell]

    @property
    def relative_gains(self) -> list[float]:
        """The method's gain as a share of the reference's score, in each of the rankings that rank it."""
        return [column.relative_gain(cell) for column, cell in self.cells.items() if cell in column.cells]


def methods_in(columns: list[Ranking]) -> list[MethodGains]:
    """Collect each method's results across these rankings, the highest mean gain first.

    A method that is missing from some rankings comes after those that are in more, since their means are not
    comparable. Random and constant predictors are left out, and so is a method that is only ever what gains are
    measured from.
    """
    has_backbones = len({name for column in columns for name in column.table.backbones}) > 1
    rows: dict[str, dict[Ranking, ResultCell]] = defaultdict(dict)
    for column in columns:
        for cell in column.table.cells:
            if cell.role != "chance" and cell.data_setting == column.reference.data_setting:
                rows[row_name(cell, with_backbone=has_backbones)][column] = cell
    methods = [
        MethodGains(name, cells)
        for name, cells in rows.items()
        if any(cell is not column.reference for column, cell in cells.items())
    ]
    return sorted(methods, key=lambda method: (-len(method.relative_gains), -np.nansum(method.relative_gains)))

"""This topic shows each part's share of the variance of a model's scores, for the methods that record it."""

import numpy as np

from mnar.reports.grids.layout import Entry, Grid, Header, in_pages
from mnar.reports.naming import short_name
from mnar.reports.results import ResultCell, ResultTable

NOTE = (
    "Each part's share of the variance of the model's scores, on the randomly shown rows that it learned from. "
    "A share is below 0 where a part offsets another. The parts that depend only on the user change no ranking."
)


def grids_of_variance_shares(table: ResultTable) -> list[Grid]:
    """Lay out how much of the variance of each model's predictions comes from each of its parts, the largest first.

    There is a row for each part, and a column for each method that records such shares.
    """
    cells = [cell for cell in table.cells if any(fit.worth for fit in cell.finals)]
    parts = list(dict.fromkeys(part for cell in cells for fit in cell.finals for part in fit.worth))
    parts.sort(key=lambda part: -sum(np.mean(_shares(cell, part)) for cell in cells))
    grids = []
    for page in in_pages(cells):
        headers = [Header("Part"), *(Header(short_name(table, cell), beneath=cell.data_setting) for cell in page)]
        rows = [[Entry(part), *(_entry(_shares(cell, part)) for cell in page)] for part in parts]
        grids.append(Grid("Each part's share of variance", headers, 1, [rows], []))
    return grids


def _shares(cell: ResultCell, part: str) -> list[float]:
    """Return the share of the variance of a model's predictions that is due to one of its parts, in each final fit.

    It is 0 in a fit that lacks the part.
    """
    return [fit.worth.get(part, 0.0) for fit in cell.finals]


def _entry(shares: list[float]) -> Entry:
    """Build the table cell with the mean ± sd of some variance shares in percent, or a dash if all are 0."""
    if not any(shares):
        return Entry("–", aside=True)
    mean = float(np.mean(shares))
    sd = f"{np.std(shares, ddof=1):.1%}" if len(shares) > 1 else ""
    return Entry(f"{mean:z.1%}".replace("-", "−"), sd=sd, value=mean)

"""What stands for a table in every format. That depends on the question that its study asks."""

from mnar.reports.results import ResultTable
from mnar.reports.tables import agreement as agreement_tables
from mnar.reports.tables import known_truth as known_truth_tables
from mnar.reports.tables.grids import grids_of
from mnar.reports.tables.layout import Grid
from mnar.reports.text import agreement, known_truth


def grids_for(table: ResultTable) -> list[Grid]:
    return agreement_tables.grids_for(table) or known_truth_tables.grids_of(table) or grids_of(table)


def key_to(table: ResultTable) -> list[str]:
    """Return what a reader must be told beyond the key that any table has."""
    return [*agreement.key_to(table), *known_truth.key_to(table)]

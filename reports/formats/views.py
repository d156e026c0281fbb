"""What stands for a table in every format. That depends on the question that its study asks."""

from mnar.reports.results import ResultTable
from mnar.reports.tables import agreement as agreement_tables
from mnar.reports.tables import known_truth as known_truth_tables
from mnar.reports.tables.grids import Grid, grids_of
from mnar.reports.text import agreement, known_truth
from mnar.reports.text.findings import who_leads


def opening_of(table: ResultTable) -> list[str]:
    return agreement.opening_of(table) or known_truth.opening_of(table) or who_leads(table)


def grids_for(table: ResultTable) -> list[Grid]:
    return agreement_tables.grids_for(table) or known_truth_tables.grids_of(table) or grids_of(table)


def notes_on(table: ResultTable) -> list[str]:
    """Beyond those that any table has."""
    return [*agreement.notes_on_agreement(table), *known_truth.notes_on(table)]

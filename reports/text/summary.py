"""The sentences around the gains across datasets."""

from mnar.reports.naming import data_of, listed, table_name
from mnar.reports.statistics.gains import Summary
from mnar.reports.text.notes import data_warnings, no_verdict, trust_in
from mnar.reports.text.weights import effective_rows_in_words

TITLE = "Gains across datasets"


def key_to(summary: Summary) -> list[str]:
    has_intervals = any(column.tested for column in summary.columns)
    intervals = ", with its 95% interval" if has_intervals else ""
    found = [f"Each value is a method's gain over the baseline{intervals}. A gain above 0 is better, for errors too."]
    tables = [column.table for column in summary.columns]
    return found + list(dict.fromkeys(filter(None, [*map(no_verdict, tables), *map(trust_in, tables)])))


def notes_on(summary: Summary) -> list[str]:
    tables, notes = [column.table for column in summary.columns], []
    if len({table.study for table in tables}) > 1 or any(table.has_namesake for table in tables):
        notes.append(
            f"The columns come from the tables {listed([f'{table.study} {table.variant}' for table in tables])}."
        )
    for table in (table for table in tables if table.main_subset in table.effective_rows):
        notes += [f"{table_name(table)}: {sentence}" for sentence in effective_rows_in_words(table)]
    featured = dict.fromkeys(data_of(table) for table in tables if any(cell.had_features for cell in table.cells))
    if featured:
        notes.append(f"Rows with features were given them on {listed(list(featured))}.")
    if summary.left_out:
        names = "; ".join(map(table_name, summary.left_out))
        notes.append(f"These tables are left out, since they have no finished baseline: {names}.")
    return notes


def warnings_on(summary: Summary) -> list[str]:
    tables = [column.table for column in summary.columns]
    found = [f"{data_of(table)}: {warning}" for table in tables for warning in data_warnings(table, [table.ranked_by])]
    return list(dict.fromkeys(found))

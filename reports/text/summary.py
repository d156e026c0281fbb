"""The sentences that open a report on several datasets."""

from collections.abc import Iterator

from mnar.reports.naming import capitalised, data_of, listed, listed_in_short, random_rows_name, short_name
from mnar.reports.results import ResultTable
from mnar.reports.statistics.gains import GainColumn, Summary
from mnar.reports.text.findings import data_warnings, incompleteness, no_verdict, trust_in
from mnar.reports.text.weights import effective_rows_in_words


def title_of(summary: Summary) -> str:
    return f"Gain over {summary.yardstick}, across datasets"


def answer(summary: Summary) -> str:
    gaps = incompleteness([cell for column in summary.columns for cell in column.table.cells])
    if not gaps and any(column.table.planned_splits for column in summary.columns):
        gaps = "Incomplete: not all splits have finished."
    return f"{gaps} {_who_wins(summary)}".strip()


def _who_wins(summary: Summary) -> str:
    tested = [column for column in summary.columns if column.ranking.tested]
    without_verdict = [column for column in summary.columns if no_verdict(column.table)]
    why_not = " ".join(dict.fromkeys(no_verdict(column.table) for column in without_verdict))
    if not any(method.verdicts for method in summary.methods):
        return why_not or f"No method could be compared with {summary.yardstick}."
    if why_not:
        why_not = f" That leaves out {listed([_place(summary, each) for each in without_verdict])}. {why_not}"
    wins = {column: winners for column in tested if (winners := _winners(summary, column))}
    if wins:
        beaten = "; ".join(f"on {_place(summary, each)} by {listed_in_short(names)}" for each, names in wins.items())
        rest = " No method is shown to beat it elsewhere." if len(wins) < len(tested) else ""
        return f"{capitalised(summary.yardstick)} is beaten {beaten}.{rest}{why_not}"
    datasets = list(dict.fromkeys(data_of(column.table) for column in tested))
    return f"No method is shown to beat {summary.yardstick} on {listed(datasets, 'or')}.{why_not}"


def _winners(summary: Summary, column: GainColumn) -> list[str]:
    """The best first."""
    winners = [method for method in summary.methods if method.verdicts.get(column) == 1]
    return [each.name for each in sorted(winners, key=lambda each: -column.gain(each.cells[column]).estimate)]


def notes_on_glance(summary: Summary) -> list[str]:
    note = "↑ higher is better, ↓ lower is. The best row has the best mean, which may be luck"
    if any(column.ranking.tested for column in summary.columns):
        note += f" unless ▲ says that it beats {summary.yardstick}. "
        note += "The last column counts the rows that beat it, tie with it and lose to it"
    note += "."
    dagger = any(column.ranking.cells[0].needs_sample for column in summary.columns)
    weights = _effective_rows([column.table for column in summary.columns])
    return [note + (_dagger(summary) if dagger else ""), *weights] if summary.columns else []


def notes_on(summary: Summary) -> list[str]:
    notes = []
    if summary.methods:
        unnamed = [short_name(each.table, each.yardstick) for each in summary.columns if not each.table.baseline]
        rows = f" ({listed(list(dict.fromkeys(unnamed)), 'or')})" if unnamed else ""
        gains = f"Each row's gain over {summary.yardstick}{rows}; above 0 is better, for errors too."
        tests = (
            " Brackets hold 95% intervals. ▲ wins and ▼ loses at 5%, corrected within each column. "
            "A tie is no proof of equality: its interval says how large the gain could be. Sorted by wins less losses."
        )
        is_tested = any(column.ranking.tested for column in summary.columns)
        notes.append(f"{gains}{tests if is_tested else ''} The last row is the baseline's own score.")
        notes += dict.fromkeys(filter(None, (no_verdict(column.table) for column in summary.columns)))
        if any(cell.needs_sample for method in summary.methods for cell in method.cells.values()):
            notes[0] += _dagger(summary)
        notes += _who_had_features(summary)
        notes += _caveats([column.table for column in summary.columns])
    if summary.left_out:
        names = [f"{data_of(table)} ({table.protocol})" for table in summary.left_out]
        notes.append(f"Left out: {listed(names)}. A table needs a finished row of its baseline, by default naive.")
    return notes


def warnings_on(summary: Summary) -> list[str]:
    tables = [column.table for column in summary.columns]
    found = [f"{data_of(table)}: {each}" for table in tables for each in data_warnings(table, [table.ranked_by])]
    return list(dict.fromkeys(found))


def _dagger(summary: Summary) -> str:
    return f" † trains on {random_rows_name(column.table.dataset for column in summary.columns)} rows."


def _who_had_features(summary: Summary) -> list[str]:
    rows = [
        f"{method.name} on {listed(list(dict.fromkeys(datasets)))}"
        for method in summary.methods
        if (datasets := [column.dataset for column, cell in method.cells.items() if cell.had_features])
    ]
    return [f"Given features: {'; '.join(rows)}."] if rows else []


def _caveats(tables: list[ResultTable]) -> Iterator[str]:
    if len({table.study for table in tables}) > 1 or any(table.has_namesake for table in tables):
        yield f"The columns come from the tables {listed([f'{table.study} {table.variant}' for table in tables])}."
    yield from _effective_rows(tables)
    yield from dict.fromkeys(filter(None, map(trust_in, tables)))


def _effective_rows(tables: list[ResultTable]) -> Iterator[str]:
    for table in (table for table in tables if table.main_subset in table.effective_rows):
        yield from (f"{data_of(table)}, {table.protocol}: {each}" for each in effective_rows_in_words(table))


def _place(summary: Summary, column: GainColumn) -> str:
    details = details_of(summary, column)
    return f"{column.dataset} ({', '.join(details)})" if details else column.dataset


def details_of(summary: Summary, column: GainColumn) -> list[str]:
    """Whatever is not the same in all columns."""
    details = [
        (each.table.protocol, each.table.baseline or each.yardstick.backbone_title)
        for each in (column, *summary.columns)
    ]
    return [values[0] for values in zip(*details, strict=True) if len(set(values)) > 1]

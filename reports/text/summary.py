"""The sentences that open a report on several datasets."""

from collections.abc import Iterator

from mnar.reports.naming import data_of, listed, listed_in_short, short_name
from mnar.reports.schema import ResultTable
from mnar.reports.statistics.gains import GainColumn, Summary
from mnar.reports.text.findings import ONE_FIT, TRUST_IN_A_LOG, data_warnings, incompleteness

_LUCKY_WIN = "A win on one split may be the luck of the search."


def title_of(summary: Summary) -> str:
    return f"Gain over tuned {summary.model}, across datasets"


def answer(summary: Summary) -> str:
    gaps = incompleteness([cell for column in summary.columns for cell in column.table.cells])
    return f"{gaps} {_who_beats_mf(summary)}".strip()


def _who_beats_mf(summary: Summary) -> str:
    if not any(method.verdicts for method in summary.methods):
        return f"No method could be compared with tuned {summary.model}."
    wins = {column: winners for column in summary.columns if (winners := _winners(summary, column))}
    if wins:
        beaten = "; ".join(f"on {_place(summary, each)} by {listed_in_short(names)}" for each, names in wins.items())
        luck = f" {_LUCKY_WIN}" if any(each.table.splits == 1 for each in wins) else ""
        rest = " No method is shown to beat it elsewhere." if len(wins) < len(summary.columns) else ""
        return f"Tuned {summary.model} is beaten {beaten}.{rest}{luck}"
    datasets = list(dict.fromkeys(data_of(column.table) for column in summary.columns))
    return f"No method is shown to beat tuned {summary.model} on {listed(datasets, 'or')}."


def _winners(summary: Summary, column: GainColumn) -> list[str]:
    """The best first."""
    winners = [method for method in summary.methods if method.verdicts.get(column) == 1]
    return [each.name for each in sorted(winners, key=lambda each: -column.gain(each.cells[column]).estimate)]


def notes_on_glance(summary: Summary) -> list[str]:
    note = (
        "↑ higher is better, ↓ lower is. "
        f"The last column counts the rows that beat tuned {summary.model}, tie with it and lose to it. "
        f"The best row has the best mean, which may be luck unless ▲ says that it beats tuned {summary.model}."
    )
    dagger = any(column.ranking.cells[0].needs_sample for column in summary.columns)
    return [note + (" † trains on unbiased rows." if dagger else "")] if summary.columns else []


def notes_on(summary: Summary) -> list[str]:
    notes = []
    if summary.methods:
        baselines = list(dict.fromkeys(short_name(column.table, column.mf) for column in summary.columns))
        notes.append(
            f"Each row's gain over tuned {summary.model} ({listed(baselines, 'or')}), with its 95% interval; "
            "above 0 is better, for errors too. ▲ wins and ▼ loses at 5%, corrected within each column. "
            "A tie is no proof of equality: its interval says how large the gain could be. "
            "Sorted by wins less losses. The last row is the baseline's own score."
        )
        if any(cell.needs_sample for method in summary.methods for cell in method.cells.values()):
            notes[0] += " † trains on unbiased rows."
        notes += _caveats([column.table for column in summary.columns])
    if summary.left_out:
        names = [f"{data_of(table)} ({table.protocol})" for table in summary.left_out]
        notes.append(f"Left out: {listed(names)}. A table needs a finished row of naive, and a tested first column.")
    return notes


def warnings_on(summary: Summary) -> list[str]:
    tables = [column.table for column in summary.columns]
    found = [f"{data_of(table)}: {each}" for table in tables for each in data_warnings(table, [table.ranked_by])]
    return list(dict.fromkeys(found))


def _caveats(tables: list[ResultTable]) -> Iterator[str]:
    if len({table.study for table in tables}) > 1 or any(table.has_namesake for table in tables):
        yield f"The columns come from the tables {listed([f'{table.study} {table.variant}' for table in tables])}."
    if any(table.dataset.is_log_alone for table in tables):
        yield TRUST_IN_A_LOG
    if any(table.splits * table.seeds == 1 for table in tables):
        yield ONE_FIT
    if any(table.splits == 1 for table in tables):
        yield "With one split, an interval leaves out the luck of the search, which can decide a win."


def _place(summary: Summary, column: GainColumn) -> str:
    details = details_of(summary, column)
    return f"{column.dataset} ({', '.join(details)})" if details else column.dataset


def details_of(summary: Summary, column: GainColumn) -> list[str]:
    """Whatever is not the same in all columns."""
    details = [(each.table.protocol, each.mf.backbone_title) for each in (column, *summary.columns)]
    return [values[0] for values in zip(*details, strict=True) if len(set(values)) > 1]

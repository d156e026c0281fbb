"""This topic gives one answer across datasets: each method's overall gain, as a sentence, a table and a figure."""

import textwrap

from mnar.reports.figures.style import PALETTE, Chart, label_text, panels
from mnar.reports.findings.notes import DAGGER, biased_test_caveat, data_warnings, why_no_verdict
from mnar.reports.grids.layout import VERDICT, Entry, Grid, Header, in_two_columns, name_entry
from mnar.reports.naming import (
    STALE,
    average_of,
    capitalised,
    data_of,
    feedback_of,
    listed,
    listed_in_short,
    protocol_stem,
    row_name,
    short_name,
    slug,
)
from mnar.reports.numbers import rounded_up, signed_percent
from mnar.reports.schema import NO_BACKBONE, TableFacts
from mnar.reports.statistics.overall import Overall, OverallRow
from mnar.reports.statistics.verdicts import Comparison, Verdict

TITLE = "Overall gain across datasets"
STEM = "across-datasets"
_ROW_HEIGHT, _AROUND_THE_ROWS = 0.125, 0.6  # inches
_MOST_LETTERS = 56  # in a line of the figure's title
_GREY = "#7f7f7f"


def name_of(overall: Overall) -> str:
    """Return the name that tells this answer from a report's others, such as "likes, average of 5 models"."""
    return feedback_of(overall.table) + average_of(overall.table)


def file_stem_of(table: TableFacts) -> str:
    """Return the prefix of the figure's files, for the answer across datasets that this table may be part of."""
    return f"{STEM}-{slug(table.study)}-{protocol_stem(table)}"


# Sentences


def sentence_on(overall: Overall) -> str:
    """Return one sentence for an abstract: how large a gain is ruled out, and which methods beat the baseline."""
    methods = [row for row in overall.compared_rows if row.cells[0].role != "chance"] or overall.compared_rows
    scope = f"over {_baseline(overall)} in {overall.columns[0].metric.title}, on average across {_datasets(overall)}"
    if not methods[0].test:
        best = methods[0]
        return f"{_name(overall, best)} has the highest gain {scope}: {_percent(best.gain)}, with no verdict."
    finding = _finding(overall, methods)
    bounds = [row.gain + row.test.half_width for row in methods if row.test and not row.cells[0].needs_sample]
    if not bounds:
        return f"By the gain {scope}, {finding}."
    most = f"more than {rounded_up(100 * max(bounds))}%" if max(bounds) > 0 else "anything"
    return f"No method that trains on the log alone gains {most} {scope}; {finding}."


def _finding(overall: Overall, methods: list[OverallRow]) -> str:
    """Return a clause that says which of the methods are better than the baseline, or else likely better."""
    baseline = _baseline(overall)
    for verdict in (Verdict.BETTER, Verdict.LIKELY_BETTER):
        ahead = [row for row in methods if row.test and row.test.verdict is verdict]
        if not ahead:
            continue
        best = ahead[0]
        assert best.test
        name = _name(overall, best) + (", which also trains on random rows," if best.cells[0].needs_sample else "")
        gain = f"{_percent(best.gain)} {_interval(best.test)}"
        if len(ahead) == 1:
            return f"{name} is {verdict} than {baseline}, with {gain}"
        return f"{len(ahead)} of the {len(methods)} methods are {verdict} than {baseline}, led by {name} with {gain}"
    return f"no method is shown to be better than {baseline}"


def key_to(overalls: list[Overall]) -> list[str]:
    """Return the sentences that say how to read the tables of overall gains."""
    sentences = [
        "A method's overall gain is its gain over the baseline, as a percentage of the baseline's score, averaged over "
        "the datasets. Above 0 is better, for errors too. It speaks of these datasets only.",
        "The mean rank is among the rows that ran on every dataset, and 1 is the best.",
    ]
    tables = [column.table for overall in overalls for column in overall.columns]
    caveats = [*map(why_no_verdict, tables), *map(biased_test_caveat, tables)]
    return [*sentences, *dict.fromkeys(filter(None, caveats))]


def notes_on(overalls: list[Overall]) -> list[str]:
    """Return footnotes that name the rows and the datasets that the overall gains leave out."""
    notes = []
    for overall in overalls:
        shared = {row.cells[0].row for row in overall.rows}
        left_out = dict.fromkeys(
            short_name(column.table, cell, marked=False)
            for column in overall.columns
            for cell in column.table.cells
            if cell.row not in shared
        )
        if left_out:
            names = listed_in_short(list(left_out))
            notes.append(f"Left out of {name_of(overall)}, for lack of a ranked result on every dataset: {names}.")
        for table, reason in overall.left_out.items():
            notes.append(f"{data_of(table)} is left out of {name_of(overall)}, since {reason}.")
        if not overall.has_answer:
            notes.append(
                f"{overall.table.title} has no overall gain on {name_of(overall)}, "
                "since no method is compared with the baseline on two independent datasets."
            )
    return list(dict.fromkeys(notes))


def warnings_on(overalls: list[Overall]) -> list[str]:
    """Return the warnings of each table behind the overall gains, after its dataset's name."""
    warnings = [
        f"{data_of(column.table)}: {warning}"
        for overall in overalls
        for column in overall.columns
        for warning in data_warnings(column.table, [column.metric.name])
    ]
    return list(dict.fromkeys(warnings))


# Table


def grid_of(overall: Overall, *, with_study: bool) -> Grid:
    """Lay out each method's mean rank and overall gain, with its verdict if it is tested."""
    is_tested = any(row.test for row in overall.rows)
    gain = f"Gain in {overall.columns[0].metric.title} over {_baseline(overall)}"
    headers = [Header("Method"), Header("Mean rank", -1), Header(gain, 1, "[95% interval]" if is_tested else "")]
    headers += [Header(VERDICT)] if is_tested else []
    rows = []
    for row in _shown_rows(overall):
        mean_rank = Entry(f"{row.mean_rank:.1f}", value=row.mean_rank)
        entries = [name_entry(_name(overall, row), row.cells), mean_rank, *in_two_columns(_gain_entry(overall, row))]
        rows.append(entries[: len(headers)])
    caption = f"{overall.table.title}: {_full_name(overall)}" if with_study else capitalised(_full_name(overall))
    return Grid(caption, headers, 1, [rows], [])


def _gain_entry(overall: Overall, row: OverallRow) -> Entry:
    """Build the table cell with a method's overall gain, and with its interval and verdict if it is tested."""
    if overall.is_baseline(row):
        return Entry("baseline", value=0, aside=True)
    if row.test is None:
        return Entry(_percent(row.gain), value=row.gain)
    return Entry(_percent(row.gain), interval=_interval(row.test), verdict=row.test.verdict, value=row.gain)


# Figure


def chart_of(overall: Overall) -> Chart:
    """Plot each method's overall gain with its interval. A verdict of better or worse has a colour."""
    rows = [row for row in _shown_rows(overall) if not overall.is_baseline(row)] or overall.compared_rows
    title = textwrap.wrap(capitalised(_full_name(overall)), _MOST_LETTERS)
    figure, grid = panels(1, 1, _AROUND_THE_ROWS + _ROW_HEIGHT * (max(len(rows), 2) + len(title)))
    figure.suptitle("\n".join(label_text(line, _MOST_LETTERS) for line in title), fontsize=7)
    axes = grid[0, 0]
    # A simple reference, such as popularity, can lie so far behind that it would squeeze all the other points.
    reaches = [abs(row.gain) + _half_width(row) for row in rows if row.cells[0].role != "reference"]
    left = -2 * max(reaches, default=float("inf"))
    for y, row in enumerate(rows):
        verdict = row.test.verdict if row.test else None
        colour = PALETTE[0] if verdict is Verdict.BETTER else PALETTE[3] if verdict is Verdict.WORSE else _GREY
        if row.gain < left < 0:
            axes.text(100 * left, y, f" ◂ {_percent(row.gain)}", color=colour, fontsize=5.5, va="center")
        else:
            style = {"color": colour, "marker": "o", "markersize": 3.2, "elinewidth": 0.8}
            axes.errorbar(100 * row.gain, y, xerr=100 * _half_width(row) or None, **style)
    axes.axvline(0, color="#333333", linewidth=0.6)
    if axes.texts:
        axes.set_xlim(left=100 * left)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_yticks(range(len(rows)), [_axis_label(overall, row) for row in rows])
    axes.locator_params(axis="x", nbins=5)
    metric, baseline = label_text(overall.columns[0].metric.title, 16), label_text(_baseline(overall), 16)
    axes.set_xlabel(f"Gain in {metric} over {baseline}, in %")
    caption = f"The overall gain across {_datasets(overall)}. Right is better."
    if any(row.test for row in rows):
        caption += " Lines are 95% intervals. Blue is better than the baseline, and orange is worse."
    if any(row.cells[0].needs_sample for row in rows):
        caption += f" {DAGGER}"
    return Chart("overall", caption, figure)


def _half_width(row: OverallRow) -> float:
    """Return the half width of the 95% interval of a row's overall gain, or 0 if it is not tested."""
    return row.test.half_width if row.test else 0.0


def _axis_label(overall: Overall, row: OverallRow) -> str:
    """Return a method's name for the figure, with its marks for random rows and for stale results."""
    name = _name(overall, row) + (" †" if row.cells[0].needs_sample else "")
    return label_text(f"{name} {STALE}" if any(cell.stale for cell in row.cells) else name)


# What the three share


def _shown_rows(overall: Overall) -> list[OverallRow]:
    """Return the rows that the table and the figure show: all but the random and the constant predictor."""
    return [row for row in overall.rows if row.cells[0].role != "chance" or overall.is_baseline(row)]


def _name(overall: Overall, row: OverallRow) -> str:
    """Return a method's name, with its backbone if the rows have several."""
    backbones = {other.cells[0].backbone for other in overall.rows} - {NO_BACKBONE}
    return row_name(row.cells[0], with_backbone=len(backbones) > 1)


def _baseline(overall: Overall) -> str:
    return _name(overall, next(filter(overall.is_baseline, overall.rows)))


def _datasets(overall: Overall) -> str:
    return listed([data_of(column.table) for column in overall.columns])


def _full_name(overall: Overall) -> str:
    """Return a name such as "likes, across Coat and CM100k"."""
    return f"{name_of(overall)}, across {_datasets(overall)}"


def _percent(gain: float) -> str:
    return signed_percent(gain, decimals=1)


def _interval(test: Comparison) -> str:
    """Format the 95% interval of an overall gain, as in "[−0.5%, +2.1%]"."""
    return f"[{_percent(test.gain - test.half_width)}, {_percent(test.gain + test.half_width)}]"

"""The table that opens a report on several datasets, and its sentences."""

from collections import Counter

from mnar.reports.naming import STALE, data_of, listed, number, short_name
from mnar.reports.statistics.gains import Contest, Standing, Summary
from mnar.reports.tables.grids import Entry, Grid, Header, in_pages

HEADING = "Gain over tuned MF, across datasets"
STEM = "summary"


def grids_of_summary(summary: Summary) -> list[Grid]:
    return [_grid(summary, contests) for contests in in_pages(summary.contests)] if summary.standings else []


def answer(summary: Summary) -> str:
    if not any(standing.verdicts for standing in summary.standings):
        return "No method could be compared with tuned MF."
    wins = [
        f"{standing.name} on {listed(won)}"
        for standing in summary.standings
        if (won := [place(summary, contest) for contest, verdict in standing.verdicts.items() if verdict > 0])
    ]
    if wins:
        return f"Tuned MF is beaten by {'; by '.join(wins)}."
    datasets = list(dict.fromkeys(data_of(contest.table) for contest in summary.contests))
    return f"No method is shown to beat tuned MF on {listed(datasets, 'or')}."


def notes_on(summary: Summary) -> list[str]:
    notes = []
    if summary.standings:
        baselines = list(dict.fromkeys(short_name(contest.table, contest.mf) for contest in summary.contests))
        notes.append(
            f"Each row's gain over tuned MF ({listed(baselines, 'or')}), with its 95% interval; above 0 is better, "
            "for errors too. ▲ wins and ▼ loses at 5%, corrected within each column. A tie is no proof of equality: "
            "its interval says how large the gain could be. Sorted by wins less losses."
        )
        if any(cell.needs_sample for standing in summary.standings for cell in standing.cells.values()):
            notes[0] += " † trains on unbiased rows."
    if summary.left_out:
        names = [f"{data_of(table)} ({table.protocol})" for table in summary.left_out]
        notes.append(f"Left out: {listed(names)}. A table needs a finished row of naive, and a tested first column.")
    return notes


def place(summary: Summary, contest: Contest) -> str:
    """Enough to tell a column from the others."""
    table, tables = contest.table, [each.table for each in summary.contests]
    details = [table.protocol] if len({each.protocol for each in tables}) > 1 else []
    if sum((data_of(each), each.protocol) == (data_of(table), table.protocol) for each in tables) > 1:
        details.append(table.study)
    name = f"{data_of(table)} ({', '.join(details)})" if details else data_of(table)
    return f"{name} {STALE}" if contest.mf.stale else name


def _grid(summary: Summary, contests: list[Contest]) -> Grid:
    headers = [Header(place(summary, each), 1, beneath=each.ranking.metric.title) for each in contests]
    rows = [
        [Entry(_name(standing)), *(_entry(standing, contest) for contest in contests), _record(standing)]
        for standing in summary.standings
    ]
    own_scores = [Entry(number(each.ranking.means[each.mf]), aside=True) for each in contests]
    footer = [[Entry("Tuned MF's score"), *own_scores, Entry("")]]
    return Grid("", [Header("Method"), *headers, Header("Won", 1, beneath="tied, lost")], 1, [rows], footer)


def _name(standing: Standing) -> str:
    return f"{standing.name} †" if any(cell.needs_sample for cell in standing.cells.values()) else standing.name


def _entry(standing: Standing, contest: Contest) -> Entry:
    cell = standing.cells.get(contest)
    if cell is None:
        return Entry("–", aside=True)
    if cell is contest.mf:
        return Entry("tuned MF", aside=True)
    if contest not in standing.verdicts:
        return Entry("stale" if cell.stale else "–" if cell.status == "done" else cell.status, aside=True)
    gain = contest.gain(cell)
    estimate, _, interval = str(gain).partition(" ")
    return Entry(estimate, interval=interval, value=gain.estimate, against_mf=standing.verdicts[contest])


def _record(standing: Standing) -> Entry:
    counts = Counter(standing.verdicts.values())
    return Entry(f"{counts[1]}, {counts[0]}, {counts[-1]}", value=counts[1] - counts[-1])

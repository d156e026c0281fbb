"""The table that opens a report on several datasets, and its sentences."""

from collections import Counter
from collections.abc import Iterator

from mnar.reports.naming import data_of, listed, listed_in_short, number, short_name
from mnar.reports.schema import ResultTable
from mnar.reports.statistics.gains import MOST_CONTESTS, Contest, Standing, Summary
from mnar.reports.tables.findings import ONE_FIT, TRUST_IN_A_LOG, data_warnings, incompleteness
from mnar.reports.tables.grids import Entry, Grid, Header, in_pages

STEM = "summary"
_LUCKY_WIN = "A win on one split may be the luck of the search."


def title_of(summary: Summary) -> str:
    return f"Gain over tuned {summary.model}, across datasets"


def grids_of_summary(summary: Summary) -> list[Grid]:
    return [
        _grid(part, contests, f"Under the {protocol} protocol" if protocol else "")
        for protocol, part in summary.parts.items()
        if part.standings
        for contests in in_pages(part.contests, MOST_CONTESTS)
    ]


def at_a_glance(summary: Summary) -> list[Grid]:
    """A row for each leaderboard."""
    headers = ["Dataset", "Protocol", "Metric", f"Tuned {summary.model}", "Best row", "Its score"]
    counts = [Header("Beat it", beneath="tie, lose")]
    rows = [_glance(contest) for contest in summary.contests]
    return [Grid("", [*map(Header, headers), *counts], 2, [rows], [])] if rows else []


def answer(summary: Summary) -> str:
    gaps = incompleteness([cell for contest in summary.contests for cell in contest.table.cells])
    return f"{gaps} {_who_beats_mf(summary)}".strip()


def _who_beats_mf(summary: Summary) -> str:
    if not any(standing.verdicts for standing in summary.standings):
        return f"No method could be compared with tuned {summary.model}."
    wins = {contest: winners for contest in summary.contests if (winners := _winners(summary, contest))}
    if wins:
        beaten = "; ".join(f"on {_place(summary, each)} by {listed_in_short(names)}" for each, names in wins.items())
        luck = f" {_LUCKY_WIN}" if any(each.table.splits == 1 for each in wins) else ""
        rest = " No method is shown to beat it elsewhere." if len(wins) < len(summary.contests) else ""
        return f"Tuned {summary.model} is beaten {beaten}.{rest}{luck}"
    datasets = list(dict.fromkeys(data_of(contest.table) for contest in summary.contests))
    return f"No method is shown to beat tuned {summary.model} on {listed(datasets, 'or')}."


def _winners(summary: Summary, contest: Contest) -> list[str]:
    """The best first."""
    winners = [standing for standing in summary.standings if standing.verdicts.get(contest) == 1]
    return [each.name for each in sorted(winners, key=lambda each: -contest.gain(each.cells[contest]).estimate)]


def notes_on_glance(summary: Summary) -> list[str]:
    note = (
        "↑ higher is better, ↓ lower is. "
        f"The last column counts the rows that beat tuned {summary.model}, tie with it and lose to it. "
        f"The best row has the best mean, which may be luck unless ▲ says that it beats tuned {summary.model}."
    )
    dagger = any(contest.ranking.cells[0].needs_sample for contest in summary.contests)
    return [note + (" † trains on unbiased rows." if dagger else "")] if summary.contests else []


def notes_on(summary: Summary) -> list[str]:
    notes = []
    if summary.standings:
        baselines = list(dict.fromkeys(short_name(contest.table, contest.mf) for contest in summary.contests))
        notes.append(
            f"Each row's gain over tuned {summary.model} ({listed(baselines, 'or')}), with its 95% interval; "
            "above 0 is better, for errors too. ▲ wins and ▼ loses at 5%, corrected within each column. "
            "A tie is no proof of equality: its interval says how large the gain could be. "
            "Sorted by wins less losses. The last row is the baseline's own score."
        )
        if any(cell.needs_sample for standing in summary.standings for cell in standing.cells.values()):
            notes[0] += " † trains on unbiased rows."
        notes += _caveats([contest.table for contest in summary.contests])
    if summary.left_out:
        names = [f"{data_of(table)} ({table.protocol})" for table in summary.left_out]
        notes.append(f"Left out: {listed(names)}. A table needs a finished row of naive, and a tested first column.")
    return notes


def warnings_on(summary: Summary) -> list[str]:
    tables = [contest.table for contest in summary.contests]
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


def _place(summary: Summary, contest: Contest) -> str:
    details = _details(summary, contest)
    return f"{contest.dataset} ({', '.join(details)})" if details else contest.dataset


def _details(summary: Summary, contest: Contest) -> list[str]:
    """Whatever is not the same in all columns."""
    details = [(each.table.protocol, each.mf.backbone_title) for each in (contest, *summary.contests)]
    return [values[0] for values in zip(*details, strict=True) if len(set(values)) > 1]


def _glance(contest: Contest) -> list[Entry]:
    table, ranking = contest.table, contest.ranking
    best, counts = ranking.cells[0], Counter(ranking.against_mf.values())
    name = short_name(table, best) + (" (incomplete)" if incompleteness(table.cells) else "")
    return [
        Entry(contest.dataset),
        Entry(table.protocol),
        Entry(f"{ranking.metric.title} {'↓' if ranking.direction < 0 else '↑'}"),
        Entry(number(ranking.means[contest.mf])),
        Entry(name + (" †" if best.needs_sample else ""), title=best.title),
        Entry(number(ranking.means[best]), against_mf=ranking.against_mf.get(best, 0)),
        Entry(f"{counts[1]}, {counts[0]}, {counts[-1]}", value=counts[1] - counts[-1]),
    ]


def _grid(summary: Summary, contests: list[Contest], caption: str) -> Grid:
    headers = [
        Header(each.dataset, beneath=", ".join([*_details(summary, each), each.ranking.metric.title]))
        for each in contests
    ]
    rows = [
        [_name(standing), *(_entry(standing, contest) for contest in contests), _record(standing)]
        for standing in summary.standings
    ]
    own_scores = [Entry(number(each.ranking.means[each.mf]), aside=True) for each in contests]
    footer = [[Entry(f"Tuned {summary.model}"), *own_scores, Entry("")]]
    return Grid(caption, [Header("Method"), *headers, Header("Won", beneath="tied, lost")], 1, [rows], footer)


def _name(standing: Standing) -> Entry:
    cells = list(standing.cells.values())
    return Entry(standing.name + (" †" if any(cell.needs_sample for cell in cells) else ""), title=cells[0].title)


def _entry(standing: Standing, contest: Contest) -> Entry:
    cell = standing.cells.get(contest)
    if cell is None:
        return Entry("–", aside=True)
    if cell is contest.mf:
        return Entry("baseline", aside=True)
    if contest not in standing.verdicts:
        return Entry("stale" if cell.stale else "–" if cell.status == "done" else cell.status, aside=True)
    gain = contest.gain(cell)
    like = contest.ranking.means[contest.mf]
    estimate, low, high = (number(each, signed=True, like=like) for each in (gain.estimate, *gain.interval))
    return Entry(estimate, interval=f"[{low}, {high}]", value=gain.estimate, against_mf=standing.verdicts[contest])


def _record(standing: Standing) -> Entry:
    counts = Counter(standing.verdicts.values())
    return Entry(f"{counts[1]}, {counts[0]}, {counts[-1]}", value=counts[1] - counts[-1])

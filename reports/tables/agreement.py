"""The tables and sentences of a study that ranks methods by the log, and then judges them on randomly shown rows."""

from collections import Counter
from dataclasses import replace

from mnar.reports.naming import listed, number, short_name
from mnar.reports.schema import ResultCell, ResultTable
from mnar.reports.score import Floats
from mnar.reports.statistics.agreement import Agreement, agreements
from mnar.reports.tables.findings import incompleteness, who_leads
from mnar.reports.tables.grids import Entry, Grid, Header, grid_of_subsets, grids_of

RANKED_BY = {"log": "plain", "weighted": "weighted"}
_TUNED_ON = {"validation=log": "plain", "validation=weighted-log": "weighted"}


def opening_of(table: ResultTable) -> list[str]:
    """What any table has to say first."""
    found = like_with_like(table)
    if not found:
        return who_leads(table)
    return [" ".join([incompleteness(table.cells), *(_in_words(table, each) for each in found)]).strip()]


def answer_on_the_log(tables: list[ResultTable]) -> str:
    """Over all the tables that judge the log. Empty if none does."""
    found = [each for table in tables for each in like_with_like(table)]
    sentences = []
    for subset, name in RANKED_BY.items():
        if alike := [each for each in found if each.subset == subset]:
            tau = sum(each.taus.mean() for each in alike) / len(alike)
            wins = sum(each.costs.mean() < each.blind_cost for each in alike)
            sentences.append(
                f"By {name} scores, the log's ranking of the methods agrees with the true one at τ = {_tau(tau)} on "
                f"average, and its first choice does better than one drawn by lot in {wins} of {len(alike)} tables."
            )
    if not sentences:
        return ""
    gaps = incompleteness([cell for table in tables if table.judges_the_log for cell in table.cells])
    return " ".join([gaps, *sentences, "A τ of 1 is full agreement, and 0 is chance."]).strip()


def grids_for(table: ResultTable) -> list[Grid]:
    """Any table's grids. Where it judges the log, those on the ranking column come with the verdict."""
    if not (found := like_with_like(table)):
        return grids_of(table)
    title = table.metrics[table.ranked_by].title
    by_log = [(each.setting, each.subset, f"{RANKED_BY[each.subset]} scores") for each in found]
    return [
        *(grid for metric in table.columns if (grid := _grid(table, metric))),
        *(
            replace(grid, caption=f"On the random rows: {grid.caption or 'all columns'}")
            for grid in grids_of(table)[:1]
        ),
        grid_of_subsets(table, f"On the log's held-out rows: {title}", by_log),
    ]


def notes_on_agreement(table: ResultTable) -> list[str]:
    if not like_with_like(table):
        return []
    return [
        "Kendall's τ compares two rankings of the methods, without random and constant: 1 if the log's is that of the "
        "random rows, 0 if they are unrelated, and −1 if it is the reverse. The cost is how far the log's first choice "
        "falls short of the best on the random rows; by lot is that of any method. Both are a little overstated, since "
        "the best is partly lucky. Each is a mean over splits, with their lowest and highest in brackets."
    ]


def like_with_like(table: ResultTable) -> list[Agreement]:
    """On the ranking column, where models are ranked by the kind of score that they were tuned on."""
    found = agreements(table, table.ranked_by) if table.judges_the_log else []
    return [each for each in found if _TUNED_ON.get(each.setting) in (None, RANKED_BY[each.subset])]


def _in_words(table: ResultTable, found: Agreement) -> str:
    like, at = float(found.by_random.mean()), "" if found.setting in _TUNED_ON else f" {found.setting}".rstrip()
    return (
        f"By {RANKED_BY[found.subset]} scores{at}, the log's ranking of {len(found.cells)} methods has τ = "
        f"{_tau(found.taus.mean())} with the true one, and its first choice costs "
        f"{number(found.costs.mean(), like=like)} in {table.metrics[table.ranked_by].title}, against "
        f"{number(found.blind_cost, like=like)} by lot."
    )


def _grid(table: ResultTable, metric: str) -> Grid | None:
    if not (found := agreements(table, metric)):
        return None
    headers = ["Tuned on", "Ranked by", "Kendall's τ", "Log's choice", "True best", "Cost", "By lot"]
    rows = [
        [
            Entry(_TUNED_ON.get(each.setting, each.setting or "the log")),
            Entry(RANKED_BY[each.subset]),
            Entry(
                _tau(each.taus.mean()), interval=_span([_tau(tau) for tau in _ends(each.taus)]), value=each.taus.mean()
            ),
            Entry(_names(table, each.choices)),
            Entry(_names(table, each.winners)),
            _cost(each),
            Entry(number(each.blind_cost, like=each.by_random.mean()), value=each.blind_cost),
        ]
        for each in found
    ]
    return Grid(f"Choosing by the log: {table.metrics[metric].title}", list(map(Header, headers)), 2, [rows], [])


def _cost(found: Agreement) -> Entry:
    mean, *ends = (number(each, like=found.by_random.mean()) for each in (found.costs.mean(), *_ends(found.costs)))
    return Entry(mean, interval=_span(ends), value=found.costs.mean())


def _ends(values: Floats) -> list[float]:
    return [values.min(), values.max()] if len(values) > 1 else []


def _span(ends: list[str]) -> str:
    return f"[{', '.join(ends)}]" if ends else ""


def _tau(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")


def _names(table: ResultTable, cells: list[ResultCell]) -> str:
    """The most frequent first."""
    return listed([name for name, _ in Counter(short_name(table, cell) for cell in cells).most_common()])

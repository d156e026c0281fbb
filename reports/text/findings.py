"""The sentences around a table: who leads, and how to read it."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mnar.reports.naming import (
    FEATURES,
    bound_in_words,
    capitalised,
    listed,
    listed_in_short,
    number,
    random_rows_name,
    short_name,
    splits_in_words,
    subset_name,
    with_title,
    yardstick_name,
)
from mnar.reports.results import ResultCell, Results, ResultTable
from mnar.reports.statistics.ranking import Ranking, column
from mnar.reports.text.weights import effective_rows_in_words, too_few_in_words

_TRUST_IN_A_LOG = (
    "A log's own rows favour the methods that copy its bias, and weights need not cure that. The study log-only "
    "measures what choosing by such a table costs: see docs/leaderboard/README.md in mnar-bench's manual, "
    "or run 'bench run --suite log-only'."
)
_VERDICTS = {1: "a win", 0: "a tie", -1: "a loss"}


def leading_tables(results: Results) -> list[ResultTable]:
    return [table for table in results.tables if table.is_leaderboard] or results.tables


def no_verdict(table: ResultTable) -> str:
    """Empty if it has the splits and the rows for one."""
    if table.splits > 1:
        return "" if table.bears_verdicts(table.main_subset) else "The weighted rows are worth too few for a verdict."
    how = "the next split brings them" if table.planned_splits else "run with --splits 5 to get them"
    return f"One split gives scores and no verdicts, since a search can be lucky: {how}."


def leader_in_words(table: ResultTable) -> str:
    """In its first data setting, and with nothing of the other rows."""
    return next(iter(who_leads(table, in_brief=True)), "No row has a score.")


def who_leads(table: ResultTable, *, in_brief: bool = False) -> list[str]:
    """A short paragraph for each data setting, on the column that ranks."""
    paragraphs = []
    subsets = table.subsets if table.dataset.is_log_alone else [table.main_subset]
    for setting, subset in itertools.product(table.data_settings, subsets):
        ranking = column(table, setting, subset, table.ranked_by)
        if ranking.cells:
            lead = _lead(table, ranking, in_brief=in_brief)
            if len(subsets) > 1:
                lead = f"On {subset_name(table, subset)}: {lead}"
            elif len(table.subsets) > 1:
                lead = f"on the {subset_name(table, subset)}, {lead}"
            lead = f"At {setting}, {lead}" if setting else lead
            gaps = incompleteness([cell for cell in table.cells if cell.data_setting == setting])
            paragraphs.append(f"{gaps} {lead}".strip())
    return paragraphs


def incompleteness(cells: Sequence[ResultCell]) -> str:
    """It goes before any sentence that names a leader."""
    counts = Counter(cell.status for cell in cells)
    if counts["done"] == len(cells):
        return ""
    unfinished, failed = counts["unfinished"], counts["failed"]
    gaps = [f"{unfinished} {'is' if unfinished == 1 else 'are'} unfinished"] if unfinished else []
    gaps += [f"{failed} failed"] if failed else []
    return f"Incomplete: of {len(cells)} rows, {listed(gaps)}. What follows covers only the finished ones."


def _lead(table: ResultTable, ranking: Ranking, *, in_brief: bool) -> str:
    best = ranking.cells[0]
    if ranking.metric.is_blind:
        return nothing_to_rank([ranking.metric.title])
    if not ranking.direction:
        return f"{ranking.metric.title} is neither good nor bad, so no row leads."
    if not ranking.has_enough_rows:
        return "The weights of the test rows are too uneven to name a leader."
    name = short_name(table, best, marked=False)  # the sentence before says so
    name = name if in_brief else with_title(name, best)
    sentences = [f"{name} leads on {ranking.metric.title} with {number(ranking.means[best])}."]
    if best.stale:
        sentences.insert(0, "Every row is stale.")
    if ranking.tested and not in_brief:
        sentences += [*_top_group(table, ranking), *_against_yardstick(table, ranking)]
    if unranked := len(ranking.means) - len(ranking.cells):
        sentences.append("One stale row is not ranked." if unranked == 1 else f"{unranked} stale rows are not ranked.")
    return " ".join(sentences)


def _top_group(table: ResultTable, ranking: Ranking) -> Iterator[str]:
    best, runner_up = ranking.cells[:2]
    yield f"It is {ranking.difference(best, runner_up)} from the runner-up, {short_name(table, runner_up)}."
    others = [short_name(table, cell) for cell in ranking.top_group[1:]]
    if others:
        yield f"The best might also be {listed_in_short(others, 'or')}."
    else:
        yield "All other rows are ruled out as the best."


def _against_yardstick(table: ResultTable, ranking: Ranking) -> Iterator[str]:
    row = ranking.yardstick
    if row is None or not ranking.against_yardstick:
        return
    named: dict[int, list[str]] = defaultdict(list)
    for cell, verdict in ranking.against_yardstick.items():
        bound = "" if verdict else f" (within {bound_in_words(ranking.difference(cell, row).bound)})"
        named[verdict].append(short_name(table, cell) + bound)
    in_full = yardstick_name(table, row, with_row=True)
    in_short = "The baseline" if table.baseline else row.backbone_title
    if named[1]:
        yield f"{capitalised(in_full)} is beaten by {listed_in_short(named[1])}."
    else:
        yield f"No row is shown to beat {in_full}."
    if named[0]:
        yield f"{in_short} ties with {listed_in_short(named[0])}."
    if named[-1]:
        yield f"{in_short} beats {listed_in_short(named[-1])}."


def data_warnings(table: ResultTable, columns: Sequence[str] = ()) -> list[str]:
    """They go wherever the table goes. `columns` are those shown, if they are not the table's own."""
    blind = [table.metrics[name].title for name in columns or table.columns if table.metrics[name].is_blind]
    found = [*table.dataset.warnings, *(users_own_in_words(each) for each in table.users_own)]
    found += filter(None, [too_few_in_words(table)])
    found += [
        _given_in_words(table, cell) for cell in {each.method: each for each in table.cells if each.is_given}.values()
    ]
    if table.planned_splits:
        done = f"{table.splits} of the {table.planned_splits} splits"
        found.append(f"Incomplete: these are the scores of {done}. If the run has stopped, its command resumes it.")
    return [*found, nothing_to_rank(blind)] if blind else found


def _given_in_words(table: ResultTable, cell: ResultCell) -> str:
    words = (
        f"The scores of {cell.method} were given, and we cannot know what it was trained on. "
        "If it has seen the test rows, it looks better than it is."
    )
    errors = [table.metrics[name].title for name in cell.withheld if name in table.columns]
    return f"{words} They are no predicted labels, so it has no {listed(errors, 'or')}." if errors else words


def users_own_in_words(what: str) -> str:
    return f"Here {what} is your own, in place of the built-in one of that name."


def nothing_to_rank(titles: list[str]) -> str:
    return (
        f"Every method scores alike on {listed(titles)}, so no row is the best there: no test user has anything to "
        "rank, or more rows than the cutoff. Read AUC, which compares rows across users."
    )


def marks_in_words(table: ResultTable) -> str:
    if why_not := no_verdict(table):
        return why_not
    rankings = [
        column(table, setting, subset, metric)
        for setting, subset, metric in itertools.product(table.data_settings, table.subsets, table.columns)
        if table.bears_verdicts(subset)
    ]
    words = "≈ might be the best"
    if row := next((ranking.yardstick for ranking in rankings if ranking.against_yardstick), None):
        words += f"; ▲ beats and ▼ loses to {yardstick_name(table, row, with_row=True)}"
    words += " (paired over users and splits, corrected, 5%)."
    if table.baseline and not row:
        words += f" The baseline {table.baseline} has no score here, so no row is marked against it."
    untested = [ranking.metric.title for ranking in rankings if len(ranking.cells) > 1 and not ranking.tested]
    return f"{words} No test, and so no mark, for {listed(list(dict.fromkeys(untested)), 'or')}." if untested else words


def notes_beneath(table: ResultTable) -> list[str]:
    fits = table.seeds * table.splits
    legend = [f"Mean ± sd over {fits} final fits." if fits > 1 else "Scores of one final fit."]
    legend += [f"Best in bold, second best underlined{'.' if no_verdict(table) else ';'}", marks_in_words(table)]
    legend += [*effective_rows_in_words(table), *_use_of_the_budget(table), *features_in_words(table.cells)]
    legend += borrowed_parameters(table.cells)
    if any(cell.stale for cell in table.cells):
        legend += [
            "A stale row's code has changed, so it is not ranked against current ones. To renew it, see stale.csv."
        ]
    if table.published:
        legend += [f"Paper: {table.published[0].source}, under its own protocol."]
    if table.is_plain and any(cell.method == table.improvement for cell in table.cells):
        legend += [f"Improvement: {table.improvement} over the best baseline on its backbone."]
        if any(cell.role == "strong-baseline" for cell in table.cells):
            legend += ["mf-offset is in no paper, and takes no part in that or in the claims."]
    notes = [" ".join(legend), changes_on_unseen(table), f"{table.wording} {_left_out(table)}".strip()]
    return [note for note in (*notes, out_of_steps(table), caveat(table)) if note]


def _use_of_the_budget(table: ResultTable) -> Iterator[str]:
    budget = f"{random_rows_name([table.dataset])} budget"
    if any(cell.needs_sample and not cell.validates_itself for cell in table.cells):
        yield f"† trains on half of the {budget} and validates on the other half."
    if names := list(dict.fromkeys(cell.method for cell in table.cells if cell.validates_itself)):
        yield f"For {listed(names)}, † means training on the whole {budget}, with no search."


def features_in_words(cells: Iterable[ResultCell]) -> list[str]:
    has_any = any(cell.had_features for cell in cells)
    return [f"A row with {FEATURES} was given the dataset's features, and the others were not."] * has_any


def changes_on_unseen(table: ResultTable) -> str:
    """The marks that a table on the papers' test rows owes to those which are in the log."""
    changes, row = [], None
    for setting, metric in itertools.product(table.data_settings, table.columns if table.has_unseen_beside else ()):
        on_all, on_unseen = (column(table, setting, subset, metric) for subset in ("all", "unseen"))
        rows: dict[tuple[int, int], list[str]] = defaultdict(list)
        for cell, verdict in on_all.against_yardstick.items():
            if (other := on_unseen.against_yardstick.get(cell, verdict)) != verdict:
                rows[verdict, other].append(short_name(table, cell))
                row = on_all.yardstick
        where = on_all.metric.title + (f" at {setting}" if setting else "")
        changes += [
            f"on {where}, {_VERDICTS[verdict]} becomes {_VERDICTS[other]} for {listed_in_short(names)}"
            for (verdict, other), names in rows.items()
        ]
    if row is None:
        return ""
    against = yardstick_name(table, row)
    return f"Without the test pairs that are in the log, verdicts against {against} change: {'; '.join(changes)}."


def out_of_steps(table: ResultTable) -> str:
    """The rows whose final fits were ended by the step budget, and not by early stopping."""
    ended: dict[str, list[bool]] = defaultdict(list)
    for cell in table.cells:
        ended[short_name(table, cell)] += [fit.ran_out_of_steps for fit in cell.finals]
    rows = [f"{name} {sum(fits)} of {len(fits)}" for name, fits in ended.items() if any(fits)]
    if not rows:
        return ""
    return f"Final fits that ran into the step budget, and might gain from a higher max_steps: {', '.join(rows)}."


def caveat(table: ResultTable) -> str:
    return f"{table.dataset.caveat} {trust_in(table)}".strip()


def trust_in(table: ResultTable) -> str:
    if table.dataset.has_biased_test:
        return "The test rows are no random sample, so they favour the methods that copy their bias."
    return _TRUST_IN_A_LOG if table.dataset.is_log_alone else ""


def borrowed_parameters(cells: Iterable[ResultCell]) -> list[str]:
    """What ‡ means: a sentence for each source, which names its rows if there are several."""
    rows: dict[str, list[str]] = defaultdict(list)
    for cell in (cell for cell in cells if cell.tuned_by):
        splits = [run.split for run in cell.splits if run.tuned_by]
        some = f" on {splits_in_words(splits)}" if len(splits) < len(cell.splits) else ""
        rows[cell.tuned_by + some].append(cell.method)
    if len(rows) == 1:
        return [f"‡ takes its parameters from {source}." for source in rows]
    return [f"‡ {', '.join(dict.fromkeys(names))}: parameters from {source}." for source, names in rows.items()]


def _left_out(table: ResultTable) -> str:
    """How many test users each column has no value for."""
    finished = [cell for cell in table.cells if cell.finals]
    if not finished:
        return ""
    cell = min(finished, key=lambda cell: bool(cell.stale))
    counted = {}
    for metric in table.metrics:
        of_splits = (run.finals[0].score_of(table.subset_for(metric), metric).by_user() for run in cell.splits)
        counts = [len(each.users) for each in of_splits if each]
        if len(counts) == len(cell.splits):
            counted[metric] = round(np.mean(counts))
    users = max(counted.values(), default=0)
    titles: dict[int, list[str]] = defaultdict(list)
    for metric in table.columns:
        if counted.get(metric, users) < users:
            titles[users - counted[metric]].append(table.metrics[metric].title)
    if not titles:
        return f"All {users:,} test users{' with a positive' if table.in_catalogue else ''} count."
    parts = listed([f"{count:,} have no {listed(names, 'or')}" for count, names in titles.items()])
    means = " (means over splits)" if table.splits > 1 else ""
    return f"Of {users:,} test users, {parts}, and are left out{means}."

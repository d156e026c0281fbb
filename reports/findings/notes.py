"""These sentences appear beside a table: its warnings, how to read it, and how its scores were made."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from mnar.reports.naming import listed, listed_in_short, method_name, runs_in_words, short_name, splits_in_words
from mnar.reports.results import FEWEST_EFFECTIVE_ROWS, HEAVIEST_TAIL, ResultCell, ResultTable
from mnar.reports.statistics.ranking import gain_column

DAGGER = "† also trains on randomly shown rows."
LIKELY = "“Likely” means that the interval excludes 0, but that among so many comparisons this could be luck."
_TRUST_IN_A_LOG = (
    "A log's own rows favour the methods that copy its bias, and weights need not cure that. "
    "To see what choosing by such a table costs, run 'bench run --suite log-only'."
)


def why_no_verdict(table: ResultTable) -> str:
    """Say why a table has no significance tests (a single split, or too uneven weights), or "" if neither holds."""
    if table.splits > 1:
        return "" if table.allows_verdicts(table.main_subset) else "The weights are too uneven for a verdict."
    how = "the next split brings them" if table.planned_splits else "run with --splits 5 to get them"
    return f"One split gives no verdicts, since a search can be lucky: {how}."


def data_warnings(table: ResultTable, columns: Sequence[str] = ()) -> list[str]:
    """Return the warnings to show with a table in every format, such as flaws in its data or an unfinished run.

    `columns` are the metrics that are shown, if not the table's own.
    """
    blind = [table.metrics[name].title for name in columns or table.columns if table.metrics[name].is_blind]
    warnings = [*table.dataset.warnings, *map(users_own_in_words, table.users_own), _uneven_weights_warning(table)]
    warnings += [_given_scores_warning(table, cell) for cell in table.cells if cell.is_given]
    if table.planned_splits:
        done = f"{table.splits} of the {table.planned_splits} runs"
        warnings.append(
            f"Incomplete: rows are compared on {done}. If the run has stopped, repeat its command to resume."
        )
    if blind:
        warnings.append(nothing_to_rank(blind))
    return list(dict.fromkeys(filter(None, warnings)))


def users_own_in_words(what: str) -> str:
    """Return a warning that a component, such as "the method ease", is the user's own and replaces a built-in one."""
    return f"Here {what} is your own, in place of the built-in one of that name."


def nothing_to_rank(titles: list[str]) -> str:
    """Return a warning that the metrics with these titles cannot tell methods apart on the test rows."""
    return (
        f"Every method scores alike on {listed(titles)}, so no row is the best there: no test user has anything to "
        "rank, or none has more rows than the cutoff. Read AUC instead, which compares rows across users."
    )


def key_to(table: ResultTable) -> list[str]:
    """Return the legend of a results table: sentences on what its scores are and how to read them."""
    runs = runs_in_words(table.trials, table.seeds, table.splits, table.average)
    sentences = [
        f"Scores are the mean ± sd of {runs}." if table.seeds * table.splits > 1 else f"Scores are from {runs}."
    ]
    sentences += [why_no_verdict(table), *effective_rows_in_words(table), caveat(table)]
    ranking = gain_column(table, table.data_settings[0])
    if ranking.direction < 0 and ranking.has_order:
        sentences.insert(1, f"A lower {ranking.metric.title} is better, and counts as a gain.")
    if ranking.has_order and not ranking.tested and not why_no_verdict(table):
        sentences.append(f"{ranking.metric.title} is not a mean over users, so it has no intervals and no verdicts.")
    if table.is_plain and any(cell.method == table.improvement for cell in table.cells):
        sentences.append(_key_to_footer(table))
    sentences += reused_parameters(table.cells)
    if table.also_shows_unseen:
        sentences.append(
            "As in the papers, some test pairs are in the log too. The table “Test rows that are not in the log” "
            "leaves them out, so its scores and verdicts differ."
        )
    if table.baseline and ranking.has_order and not ranking.baseline:
        sentences.append(f"The baseline {table.baseline} has no score here.")
    return [sentence for sentence in sentences if sentence]


def how_it_was_made(table: ResultTable) -> list[str]:
    """Return paragraphs on how a table's scores were measured: its protocol, which users count, and other details."""
    paragraphs = [f"{table.wording} {_users_left_out(table)}".strip(), _use_of_random_rows(table)]
    if table.published:
        paragraphs.append(f"The paper's scores are from {table.published[0].source}, under its own protocol.")
    return [paragraph for paragraph in (*paragraphs, _out_of_steps_note(table)) if paragraph]


def _out_of_steps_note(table: ResultTable) -> str:
    """Return a sentence naming the methods whose final fits hit max_steps before early stopping, or "" if none did."""
    ended: dict[str, list[bool]] = defaultdict(list)
    for cell in table.cells:
        ended[short_name(table, cell)] += [fit.ran_out_of_steps for fit in cell.finals]
    rows = [f"{name} {sum(fits)} of {len(fits)}" for name, fits in ended.items() if any(fits)]
    return f"Some final fits were ended by max_steps, and might gain from more: {', '.join(rows)}." if rows else ""


def caveat(table: ResultTable) -> str:
    """Return the caveat on a table's dataset, followed by the warning on biased test rows. Either may be empty."""
    return f"{table.dataset.caveat} {biased_test_caveat(table)}".strip()


def biased_test_caveat(table: ResultTable) -> str:
    """Return a warning that biased test rows favour some methods, or "" if the test rows were shown at random."""
    if table.dataset.has_biased_test:
        return "The test rows are not a random sample, so they favour the methods that copy their bias."
    return _TRUST_IN_A_LOG if table.dataset.is_log_alone else ""


def reused_parameters(cells: Iterable[ResultCell]) -> list[str]:
    """Say which methods reused the hyperparameters of an earlier search, with a sentence for each such search."""
    rows: dict[str, list[str]] = defaultdict(list)
    for cell in cells:
        if not cell.tuned_by:
            continue
        splits = [run.split for run in cell.splits if run.tuned_by]
        on_some_splits = f" on {splits_in_words(splits)}" if len(splits) < len(cell.splits) else ""
        rows[cell.tuned_by + on_some_splits].append(method_name(cell))
    return [
        f"The parameters of {listed_in_short(list(dict.fromkeys(names)))} come from {source}."
        for source, names in rows.items()
    ]


def _given_scores_warning(table: ResultTable, cell: ResultCell) -> str:
    """Return a warning that a result comes from a file of another system's scores, whose training we cannot check."""
    words = (
        f"The scores of {cell.method} were given, and we cannot know what it was trained on. "
        "If it has seen the test rows, it looks better than it is."
    )
    errors = [table.metrics[name].title for name in cell.withheld if name in table.columns]
    return f"{words} Its scores are not on the labels' scale, so it has no {listed(errors, 'or')}." if errors else words


def _use_of_random_rows(table: ResultTable) -> str:
    """Say how much of the randomly shown validation data the methods marked † train on, or "" if none is marked."""
    uses = defaultdict(list)
    for cell in table.cells:
        if cell.needs_sample:
            use = "all validation rows, with no search" if cell.validates_itself else "half of the validation rows"
            uses[use].append(method_name(cell))
    return " ".join(
        f"For {listed(list(dict.fromkeys(names)))}, † means training on {use}." for use, names in uses.items()
    )


def _key_to_footer(table: ResultTable) -> str:
    """Return the sentence that explains which methods can be the "best other method" in a table's footer."""
    words = "The “best other method” has the same backbone, and is chosen without the ablations"
    extra = [method_name(cell) for cell in table.cells if cell.role == "strong-baseline"]
    return f"{words} and {extra[0]}, which the paper does not have." if extra else f"{words}."


def _users_left_out(table: ResultTable) -> str:
    """Say how many test users are left out of each shown metric because it is undefined for them."""
    finished = [cell for cell in table.cells if cell.finals]
    if not finished:
        return ""
    cell = min(finished, key=lambda cell: bool(cell.stale))
    scored_users = {}
    for metric in table.metrics:
        of_splits = (run.finals[0].score_of(table.subset_for(metric), metric).by_user() for run in cell.splits)
        counts = [len(by_user.users) for by_user in of_splits if by_user]
        if len(counts) == len(cell.splits):
            scored_users[metric] = round(np.mean(counts))
    users = max(scored_users.values(), default=0)
    titles: dict[int, list[str]] = defaultdict(list)
    for metric in table.columns:
        if scored_users.get(metric, users) < users:
            titles[users - scored_users[metric]].append(table.metrics[metric].title)
    if not titles:
        return f"All {users:,} test users{' with a positive' if table.in_catalogue else ''} count."
    parts = listed([f"{count:,} have no {listed(names, 'or')}" for count, names in titles.items()])
    means = " (means over splits)" if table.splits > 1 else ""
    return f"Of {users:,} test users, {parts}, and are left out{means}."


def effective_rows_in_words(table: ResultTable) -> list[str]:
    """Return a note on the effective sample size of the weighted test rows, or none for a table without weights."""
    subset = _weighted_subset(table)
    if not subset:
        return []
    effective = table.effective_rows[subset]
    least, most = _format_sample_size(effective.least), _format_sample_size(effective.most)
    size = least if least == most else f"{least} to {most}, by split"
    if subset == "weighted":
        return [f"The effective sample size of the {effective.rows:,} weighted test rows is {size}."]
    note = (
        f"The {effective.rows:,} test rows are weighted by inverse propensities. Their effective sample size is {size}."
    )
    if any(cell.needs_sample for cell in table.cells):
        return [f"{note} Methods with † train without the weights."]
    return [note]


def _format_sample_size(size: float) -> str:
    """Format an effective sample size, with one decimal below 100 and none from there on."""
    return f"{size:,.1f}" if size < 100 else f"{size:,.0f}"


def _uneven_weights_warning(table: ResultTable) -> str:
    """Return a warning that the test rows' weights are too uneven for significance tests, or "" if they are not."""
    subset = _weighted_subset(table)
    if table.allows_verdicts(subset):
        return ""
    weights = table.effective_rows[subset]
    if weights.least >= FEWEST_EFFECTIVE_ROWS:
        return (
            f"The weights of the test rows have a heavy tail: its index is {weights.tail_index:.2f}, and an interval "
            f"needs {HEAVIEST_TAIL} or less. Rows that were too rare to be drawn could change the result, so weighted "
            "scores name no leader and get no verdict."
        )
    return (
        f"A few rows hold most of the weight: the {weights.rows:,} weighted test rows have an effective sample size as "
        f"low as {weights.least:.1f}, and a verdict needs {FEWEST_EFFECTIVE_ROWS}. "
        "So weighted scores name no leader and get no verdict."
    )


def _weighted_subset(table: ResultTable) -> str:
    """Return the name of the table's subset of test rows that has propensity weights, or "" if there is none."""
    return next((subset for subset in (*table.subsets, "weighted") if subset in table.effective_rows), "")

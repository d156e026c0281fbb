"""A recommendation names the one method that someone should train on their own data."""

from dataclasses import dataclass

from mnar.reports.findings.leader import best_in_words
from mnar.reports.naming import short_name
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.statistics.ranking import BASELINE_ROLES, Ranking, ranking_column
from mnar.reports.statistics.verdicts import Verdict


@dataclass(frozen=True)
class Recommendation:
    """The sentences that recommend one method for a user's own data, and the command that trains it."""

    table: ResultTable
    sentences: list[str]
    command: str


def recommendation_for(tables: list[ResultTable]) -> Recommendation | None:
    """Recommend a method to train on the user's own data, going by the latest finished leaderboard on those data.

    Among the tables of one run, one that was tuned to rank is preferred to one that predicts ratings.
    """
    candidates = [table for table in tables if table.is_leaderboard and table.is_finished and _trainable_rows(table)]
    if not candidates:
        return None
    table = max(candidates, key=lambda table: (table.ran_at, table.base_protocol != "rating"))
    ranking = ranking_column(table)
    if not ranking.direction:
        return None
    cell, sentences = _choose_row(ranking, _trainable_rows(table))
    return Recommendation(table, sentences, cell.fit_command)


def _trainable_rows(table: ResultTable) -> list[ResultCell]:
    """Return the ranked methods that `bench fit` can train, the best first, without random or constant predictors."""
    return [cell for cell in ranking_column(table).cells if cell.fit_command and cell.role != "chance"]


def _choose_row(ranking: Ranking, trainable: list[ResultCell]) -> tuple[ResultCell, list[str]]:
    """Choose the method to recommend, and return it with the sentences that say why. `trainable` is best first."""
    table, best = ranking.table, trainable[0]
    plain_model = next((cell for cell in trainable if cell.role in BASELINE_ROLES), None)
    if not ranking.has_enough_rows:
        reason = "The weights of the test rows are too uneven to say that another method is better."
        return _recommend(table, plain_model or best, reason)
    if not table.dataset.has_random_rows and plain_model:
        return _choose_on_biased_rows(ranking, trainable, plain_model)
    if best is ranking.cells[0]:
        return _recommend(table, best, *best_in_words(ranking, "It"))
    leader = short_name(table, ranking.cells[0], marked=False)
    name = short_name(table, best, marked=False)
    sentences = [
        f"On {table.dataset.display_name}, {leader} has the best {ranking.metric.title}.",
        f"Of the methods that can be trained here, the best is {name}.",
    ]
    verdict = ranking.verdict(best, ranking.cells[0])
    if verdict:
        sentences.append(f"It {verdict.against(leader)}.")
    return best, sentences


def _choose_on_biased_rows(
    ranking: Ranking, trainable: list[ResultCell], plain_model: ResultCell
) -> tuple[ResultCell, list[str]]:
    """Choose a method when the test rows are biased: the undebiased model, unless another is significantly better.

    The reason is that a log favours whatever copies its bias.
    """
    caveat = "The test rows are not a random sample, so they can favour a method that copies the log's bias."
    table, title = ranking.table, ranking.metric.title
    leader = short_name(table, ranking.cells[0], marked=False)
    plain_name = short_name(table, plain_model, marked=False)
    for cell in trainable:
        if cell.role == "method" and ranking.verdict(cell, plain_model) is Verdict.BETTER:
            return _recommend(table, cell, f"It is better than {plain_name} in {title}.", caveat)
    if ranking.cells[0] is plain_model:
        return _recommend(table, plain_model, f"It has the best {title}.", caveat)
    return _recommend(table, plain_model, f"It is the safe choice, although {leader} has the best {title}.", caveat)


def _recommend(table: ResultTable, cell: ResultCell, *reasons: str) -> tuple[ResultCell, list[str]]:
    """Return a method's result with the sentences that recommend it: "Use <method> for <dataset>." and `reasons`."""
    return cell, [f"Use {short_name(table, cell, marked=False)} for {table.dataset.display_name}.", *reasons]

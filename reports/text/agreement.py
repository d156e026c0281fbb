"""The sentences of a study that ranks methods by the log, and then judges them on randomly shown rows."""

from mnar.reports.naming import number
from mnar.reports.results import ResultTable
from mnar.reports.statistics.agreement import RANKED_BY, Agreement, like_with_like
from mnar.reports.text.findings import incompleteness


def opening_of(table: ResultTable) -> list[str]:
    if not (found := like_with_like(table)):
        return []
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
                f"By {name} scores, the log's ranking of the methods agrees with the true one at "
                f"τ = {tau_in_words(tau)} on average, and its first choice does better than one drawn by lot in "
                f"{wins} of {len(alike)} tables."
            )
    if not sentences:
        return ""
    gaps = incompleteness([cell for table in tables if table.judges_the_log for cell in table.cells])
    return " ".join([gaps, *sentences, "A τ of 1 is full agreement, and 0 is chance."]).strip()


def notes_on_agreement(table: ResultTable) -> list[str]:
    if not like_with_like(table):
        return []
    return [
        "Kendall's τ compares two rankings of the methods, without random and constant: 1 if the log's is that of the "
        "random rows, 0 if they are unrelated, and −1 if it is the reverse. The cost is how far the log's first choice "
        "falls short of the best on the random rows; by lot is that of any method. Both are a little overstated, since "
        "the best is partly lucky. Each is a mean over splits, with their lowest and highest in brackets."
    ]


def _in_words(table: ResultTable, found: Agreement) -> str:
    like, at = float(found.by_random.mean()), f" {found.rest_of_setting}".rstrip()
    return (
        f"By {RANKED_BY[found.subset]} scores{at}, the log's ranking of {len(found.cells)} methods has τ = "
        f"{tau_in_words(found.taus.mean())} with the true one, and its first choice costs "
        f"{number(found.costs.mean(), like=like)} in {table.metrics[table.ranked_by].title}, against "
        f"{number(found.blind_cost, like=like)} by lot."
    )


def tau_in_words(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")

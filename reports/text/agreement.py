"""The sentences of a study that ranks methods by the log, and then judges them on randomly shown rows."""

from mnar.reports.results import ResultTable
from mnar.reports.statistics.agreement import RANKED_BY, Agreement, like_with_like


def sentences_on(table: ResultTable) -> list[str]:
    """Say how well the log ranks the methods. It is empty unless the table judges the log."""
    if not (found := like_with_like(table)):
        return []
    return [f"The log's ranking of the methods agrees with the true one at {_mean_taus(found)}.", _SCALE]


def over_all_tables(tables: list[ResultTable]) -> list[str]:
    """Return a sentence with the mean agreement, if several tables judge the log."""
    of_tables = [found for table in tables if (found := like_with_like(table))]
    if len(of_tables) < 2:
        return []
    return [f"On average, it is {_mean_taus([agreement for found in of_tables for agreement in found])}. {_SCALE}"]


def key_to(table: ResultTable) -> list[str]:
    if not like_with_like(table):
        return []
    return [
        "The cost of a choice is how far it falls short of the best method on the randomly shown rows. It is a little "
        "overstated, since the best is partly lucky. Brackets beside τ and the cost hold the lowest and highest split."
    ]


def tau_in_words(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")


_SCALE = "Kendall's τ is 1 for full agreement, and 0 for chance."


def _mean_taus(found: list[Agreement]) -> str:
    parts = []
    for subset, name in RANKED_BY.items():
        if taus := [agreement.taus.mean() for agreement in found if agreement.subset == subset]:
            parts.append(f"τ = {tau_in_words(sum(taus) / len(taus))} by {name} scores")
    return ", and ".join(parts)

"""The sentences of studies whose logs have known propensities."""

from collections import defaultdict

from mnar.reports.naming import capitalised, listed, nature_in, percent, yardstick_name
from mnar.reports.results import ResultTable
from mnar.reports.schema import PropensityKind
from mnar.reports.statistics.estimators import Accuracy, accuracies
from mnar.reports.statistics.reweighting import Curve, compared_by, curves, settings_by_strength, share_kept
from mnar.reports.text.findings import incompleteness, no_verdict

_KINDS: dict[PropensityKind, str] = {
    "true": "true propensities",
    "noisy": "noisy ones",
    "from the log": "estimates from the log alone",
    "from random rows": "estimates from random rows",
}
_SIMULATED = "The exposure is simulated: at strength 1 a bias makes some pairs 10 times as likely to be logged."
WORDS = {
    "Strength": "How biased a drawn log is. At 0 it is uniform. At 1 the highest label is 10 times as likely to be "
    "logged as the lowest, or the most popular item as the least, and at 2 it is 100 times.",
    "Kinds of propensity": "The true ones drew the log. Noisy ones are each multiplied by a random factor, whose "
    "logarithm has an sd of 1. Estimates from the log use its counts of users or items. Those from random rows "
    "compare the labels' shares there and in the log (naive Bayes).",
}


def opening_of(table: ResultTable) -> list[str]:
    sentences = [_on_reweighting([table], metric) for metric in compared_by(table)]
    for cause, settings in settings_by_strength(table).items():
        for strength, setting in settings.items():
            if found := accuracies(table, setting):
                sentences.append(f"At strength {strength:g} by {cause}, {_on_estimators(found)}")
    return [" ".join(filter(None, [incompleteness(table.cells), *sentences]))] if any(sentences) else []


def answer_on_reweighting(tables: list[ResultTable]) -> str:
    """Over all the tables that can give one."""
    tables = [table for table in tables if compared_by(table) and not no_verdict(table)]
    metrics = dict.fromkeys(metric for table in tables for metric in compared_by(table))
    said = [_on_reweighting([each for each in tables if metric in compared_by(each)], metric) for metric in metrics]
    if not any(said):
        return ""
    gaps = incompleteness([cell for table in tables for cell in table.cells])
    return " ".join(filter(None, [gaps, _SIMULATED, *said]))


def notes_on(table: ResultTable) -> list[str]:
    notes = []
    if any(curve.cell.propensities for metric in compared_by(table) for curve in curves(table, metric)):
        notes.append(
            "A row's gain over the baseline, and what it loses against the same loss with true propensities, are "
            "shares of the baseline's score, with 95% intervals. The share kept is its gain divided by the gain with "
            "true propensities, each summed over the strengths at which those win. That ratio is rough, and too low "
            "where such a win was partly luck. Below 0, the row does worse than the baseline."
        )
    if found := [each for setting in table.data_settings for each in accuracies(table, setting)]:
        notes.append(
            f"Each predictor is trained on a log of its own, and then held fixed while {found[0].estimates.shape[2]} "
            "fresh logs are drawn in each split. Under its name stand an estimator's bias ± spread (its sd over those "
            "logs), as shares of the true MSE over all cells. The RMSE is over all the predictors. The last column is "
            "how often one log puts two of them in their true order. The imputed loss is user and item offsets, "
            f"learned from one more log with the row's own propensities. {capitalised(nature_in(table).strip(' ()'))}."
        )
    return notes


def strengths_in_words(strengths: list[float]) -> str:
    return listed([f"{each:g}" for each in strengths]) if strengths else "none"


def _on_reweighting(tables: list[ResultTable], metric: str) -> str:
    """Empty without a row that has the true propensities, or without verdicts."""
    datasets: dict[str, list[str]] = defaultdict(list)  # by where they pay, which is empty for nowhere
    kept: dict[PropensityKind, list[float]] = defaultdict(list)
    for table in (table for table in tables if not no_verdict(table)):
        found = curves(table, metric)
        for cause in settings_by_strength(table):
            if informed := [each for each in found if each.cause == cause and _is_informed(each)]:
                datasets[_where_it_pays(informed)].append(table.dataset.shown_as)
        for curve in (each for each in found if not _is_informed(each)):
            if (share := share_kept(curve, found)) is not None:
                kept[curve.cell.propensities].append(share)
    if not datasets:
        return ""
    opening = f"On {tables[0].metrics[metric].title}, weighting by the true propensities"
    yardstick = yardstick_name(tables[0], curves(tables[0], metric)[0].yardstick)
    wins = [f"{where} on {listed(names)}" if len(tables) > 1 else where for where, names in datasets.items() if where]
    if not wins:
        return f"{opening} is not shown to beat {yardstick} at any strength."
    sentences = [f"{opening} beats {yardstick} {listed(wins)}."]
    if shares := [f"{_KINDS[kind]} keep {_span(kept[kind])}" for kind in _KINDS if kept[kind]]:
        sentences.append(f"Of that gain, {listed(shares)}.")
    return " ".join(sentences + ["No other win is shown."] * ("" in datasets))


def _is_informed(curve: Curve) -> bool:
    return curve.cell.propensities == "true" and curve.is_tested


def _where_it_pays(informed: list[Curve]) -> str:
    tried = sorted({strength for each in informed for strength in each.gains})
    if not (wins := sorted({strength for each in informed for strength in each.wins})):
        return ""
    strengths = (
        f"from strength {wins[0]:g}" if wins == tried[-len(wins) :] else f"at strength {strengths_in_words(wins)}"
    )
    return f"{strengths} by {informed[0].cause}"


def _on_estimators(found: list[Accuracy]) -> str:
    names: dict[PropensityKind, str] = {"": "no weights", **_KINDS}
    errors = {name: [each.rmse for each in found if each.of.propensities == kind] for kind, name in names.items()}
    parts = [f"{percent(min(each))} with {name}" for name, each in errors.items() if each]
    return f"the best estimator's RMSE is {listed(parts)}."


def _span(shares: list[float]) -> str:
    low, high = (percent(each, decimals=0) for each in (min(shares), max(shares)))
    return low if low == high else f"{low} to {high}"

"""The sentences of studies whose logs have known propensities."""

from collections import defaultdict

from mnar.reports.naming import capitalised, listed, nature_in, short_name
from mnar.reports.numbers import percent
from mnar.reports.results import ResultTable
from mnar.reports.schema import PropensityKind
from mnar.reports.statistics.estimators import Accuracy, accuracies
from mnar.reports.statistics.reweighting import Curve, compared_by, curves, settings_by_strength, share_kept
from mnar.reports.text.notes import no_verdict

_KINDS: dict[PropensityKind, str] = {
    "true": "true propensities",
    "noisy": "noisy ones",
    "from the log": "estimates from the log alone",
    "from random rows": "estimates from random rows",
}


def sentences_on(table: ResultTable) -> list[str]:
    """Say where reweighting pays, and how good the estimators are. It is empty unless propensities are known."""
    sentences = [sentence for metric in compared_by(table) for sentence in _on_reweighting(table, metric)]
    for cause, settings in settings_by_strength(table).items():
        strength, setting = max(settings.items())
        if found := accuracies(table, setting):
            sentences += _on_estimators(found, f"Under a bias by {cause} of strength {strength:g}")
    return sentences


def key_to(table: ResultTable) -> list[str]:
    notes = []
    if any(curve.cell.propensities for metric in compared_by(table) for curve in curves(table, metric)):
        notes.append(
            "Gains are shares of the baseline's score, with 95% intervals. Noisy propensities are the true ones times "
            "a random factor. Those from the log use its counts, and those from random rows compare the labels' "
            "shares. The share kept is a row's gain divided by the gain with true propensities, over the strengths "
            "at which those are better. It is rough, and too low where that result was partly luck."
        )
    if found := [each for setting in table.data_settings for each in accuracies(table, setting)]:
        notes.append(
            f"Each predictor is trained on a log of its own, and then held fixed while {found[0].estimates.shape[2]} "
            "fresh logs are drawn in each split. Its column has each estimator's bias ± spread (the sd over those "
            "logs), as shares of the true MSE over all cells. The RMSE is over all the predictors. The last column is "
            "how often one log puts two of them in their true order. The imputed loss is user and item offsets, "
            f"learned from one more log with the row's own propensities. {capitalised(nature_in(table).strip(' ()'))}."
        )
    return notes


def strengths_in_words(strengths: list[float]) -> str:
    return listed([f"{each:g}" for each in strengths]) if strengths else "none"


def _on_reweighting(table: ResultTable, metric: str) -> list[str]:
    """Return no sentence without verdicts, or without a row that has the true propensities."""
    found = curves(table, metric)
    if no_verdict(table) or not (informed := [curve for curve in found if _is_informed(curve)]):
        return []
    subject = f"In {table.metrics[metric].title}, weighting by true propensities"
    baseline = short_name(table, informed[0].baseline, marked=False)
    by_cause = ([curve for curve in informed if curve.cause == cause] for cause in settings_by_strength(table))
    if not (wins := [where for of_cause in by_cause if (where := _where_it_pays(of_cause))]):
        return [f"{subject} is not shown to be better than {baseline}."]
    kept: dict[PropensityKind, list[float]] = defaultdict(list)
    for curve in found:
        if not _is_informed(curve) and (share := share_kept(curve, found)) is not None:
            kept[curve.cell.propensities].append(share)
    sentences = [f"{subject} is better than {baseline} {listed(wins)}."]
    if shares := [f"{_KINDS[kind]} keep {_span(kept[kind])}" for kind in _KINDS if kept[kind]]:
        sentences.append(f"Of that gain, {listed(shares)}.")
    return sentences


def _is_informed(curve: Curve) -> bool:
    return curve.cell.propensities == "true" and curve.is_tested


def _where_it_pays(informed: list[Curve]) -> str:
    tried = sorted({strength for each in informed for strength in each.gains})
    if not (wins := sorted({strength for each in informed for strength in each.wins})):
        return ""
    strengths = (
        f"from strength {wins[0]:g}" if wins == tried[-len(wins) :] else f"at strength {strengths_in_words(wins)}"
    )
    return f"{strengths} of a bias by {informed[0].cause}"


def _on_estimators(found: list[Accuracy], where: str) -> list[str]:
    """Give the RMSE of the best estimator with each kind of propensity."""
    names: dict[PropensityKind, str] = {"": "no weights", **_KINDS}
    errors = {name: [each.rmse for each in found if each.of.propensities == kind] for kind, name in names.items()}
    parts = [f"{percent(min(of_kind))} with {name}" for name, of_kind in errors.items() if of_kind]
    sentences = [f"{where}, the best estimate of a loss is off by {listed(parts[:2])}."]
    return [*sentences, f"It is off by {listed(parts[2:])}."] if parts[2:] else sentences


def _span(shares: list[float]) -> str:
    low, high = (percent(each, decimals=0) for each in (min(shares), max(shares)))
    return low if low == high else f"{low} to {high}"

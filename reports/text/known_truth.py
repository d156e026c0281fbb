"""The sentences of studies whose logs have known propensities."""

from collections import defaultdict
from collections.abc import Iterator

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
WORDS = {
    "Strength": "How biased a drawn log is. At 0 it is uniform. At 1 the highest label is 10 times as likely to be "
    "logged as the lowest, or the most popular item as the least, and at 2 it is 100 times.",
    "Kinds of propensity": "The true ones drew the log. Noisy ones are each multiplied by a random factor, whose "
    "logarithm has an sd of 1. Estimates from the log use its counts of users or items. Those from random rows "
    "compare the labels' shares there and in the log (naive Bayes).",
}


def opening_of(table: ResultTable) -> list[str]:
    paragraphs = [_on_reweighting([table], metric) for metric in compared_by(table)]
    for cause, settings in settings_by_strength(table).items():
        for strength, setting in settings.items():
            if found := accuracies(table, setting):
                paragraphs.append(f"At strength {strength:g} by {cause}, {_on_estimators(found)}")
    gaps = incompleteness(table.cells)
    return [f"{gaps} {each}".strip() for each in paragraphs if each]


def answer_on_reweighting(tables: list[ResultTable]) -> str:
    """Over all the tables that can give one."""
    tables = [table for table in tables if compared_by(table) and not no_verdict(table)]
    metrics = dict.fromkeys(metric for table in tables for metric in compared_by(table))
    said = [_on_reweighting([each for each in tables if metric in compared_by(each)], metric) for metric in metrics]
    if not any(said):
        return ""
    gaps = incompleteness([cell for table in tables for cell in table.cells])
    return " ".join(filter(None, [gaps, "The exposure here is simulated.", *said]))


def notes_on(table: ResultTable) -> list[str]:
    notes = []
    if any(curve.cell.propensities for metric in compared_by(table) for curve in curves(table, metric)):
        notes.append(
            "A gain is a share of the baseline's score, with its 95% interval. The share kept is a row's gain over "
            "that of the same loss with true propensities, each summed over the strengths at which those win. It is "
            "a ratio of two uncertain figures, and below 0 where the row does worse than the baseline."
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
    places: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))  # datasets, by cause and onset
    kept: dict[PropensityKind, list[float]] = defaultdict(list)
    for table in (table for table in tables if not no_verdict(table)):
        found = curves(table, metric)
        for cause in settings_by_strength(table):
            if informed := [each for each in found if each.cause == cause and _is_informed(each)]:
                places[cause][_onset(informed)].append(table.dataset.shown_as)
        for curve in (each for each in found if not _is_informed(each)):
            if (share := share_kept(curve, found)) is not None:
                kept[curve.cell.propensities].append(share)
    if not places:
        return ""
    clauses = [f"where exposure rises with {cause}, {_onsets(each, len(tables))}" for cause, each in places.items()]
    yardstick = yardstick_name(tables[0], curves(tables[0], metric)[0].yardstick)
    sentence = f"On {tables[0].metrics[metric].title}, true propensities beat {yardstick}: {'; '.join(clauses)}."
    shares = [f"{_KINDS[kind]} keep {_span(kept[kind], decimals=0)}" for kind in _KINDS if kept[kind]]
    return f"{sentence} Of that gain, {listed(shares)}." if shares else sentence


def _is_informed(curve: Curve) -> bool:
    return curve.cell.propensities == "true" and all(gain.half_width is not None for gain in curve.gains.values())


def _onset(informed: list[Curve]) -> str:
    tried, wins = (sorted({at for each in informed for at in getattr(each, name)}) for name in ("gains", "wins"))
    if not wins:
        return "at no strength"
    return (
        f"from strength {wins[0]:g}" if wins == tried[-len(wins) :] else f"at strength {strengths_in_words(wins)} only"
    )


def _onsets(datasets: dict[str, list[str]], n_tables: int) -> str:
    if n_tables == 1:
        return next(iter(datasets))
    return ", ".join(f"{onset} on {listed(names)}" for onset, names in datasets.items())


def _on_estimators(found: list[Accuracy]) -> str:
    def parts() -> Iterator[str]:
        for kind, name in {"": "no weights", **_KINDS}.items():
            if alike := [each for each in found if each.of.propensities == kind]:
                picks = [each.picks for each in alike if each.picks is not None]
                right = f" ({_span(picks, decimals=0)})" if picks else ""
                yield f"{_span([each.rmse for each in alike])}{right} with {name}"

    brackets = " In brackets is how often they pick the better of two predictors." * (found[0].picks is not None)
    return f"the estimators' RMSE is {listed(list(parts()))}.{brackets}"


def _span(shares: list[float], decimals: int | None = None) -> str:
    low, high = (percent(each, decimals=decimals) for each in (min(shares), max(shares)))
    return low if low == high else f"{low} to {high}"

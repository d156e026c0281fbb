"""What a stranger must be told first: the task, the answer, and the words that the page leans on."""

from mnar.reports.naming import listed
from mnar.reports.results import Results
from mnar.reports.statistics.gains import against_yardstick
from mnar.reports.statistics.reweighting import settings_by_strength
from mnar.reports.text import known_truth
from mnar.reports.text.agreement import answer_on_the_log
from mnar.reports.text.summary import answer
from mnar.reports.text.verdicts import tally_of_claims

_GENERAL = {
    "Tuned MF": "Matrix factorisation with no debiasing, given the same search as every other method. It is the row "
    "naive, or mf-offset where a table has that. Under another backbone it is that model.",
    "The paper's MF": "Tuned MF without a searched resting score, as the papers have it. It is a weaker model.",
    "Backbone": "The model that a method trains, such as MF or NCF (neural collaborative filtering).",
    "Propensity": "The chance that a user-item pair is in the log. Many methods weight each row by its inverse.",
    "Unbiased rows": "Feedback on items that were shown at random. A small share of them, the budget, tunes the "
    "methods, and the rest tests them.",
    "Trial, seed, split": "A trial tries one set of parameters. The best is trained again with a new random seed, "
    "and that final fit is tested. Each split repeats all this with other validation rows, as an independent run.",
    "Beats, ties": "A row beats another if the gap is larger than chance would explain, given how much users and "
    "splits vary. Otherwise they tie, which is no proof that they are equal.",
    "Corrected": "Among many comparisons, some look like wins by luck. So the bar is raised with their number (by "
    "Holm's or Bonferroni's rule), to keep the chance of any false win at 5%. Intervals are not widened, so one can "
    "exclude 0 beside a tie.",
    "Reconstructed": "The method was rebuilt from a paper that leaves gaps, without its authors' code.",
    "Variant": "A short code for all the settings that must be equal for rows to be compared.",
}
_ON_THE_LOG = {
    "Plain and weighted scores": "Scores on held-out rows of the log: as they are, or with each row weighted by the "
    "inverse of its propensity.",
    "Cost, by lot": "How far the method that the log ranks first falls short of the truly best one; and how far a "
    "method drawn at random would.",
}
_PROTOCOLS = {
    "binary": "Each label counts as liked or not, and methods predict the chance of a like.",
    "rating": "Methods predict the label itself, such as a number of stars.",
    "implicit": "Methods see only the clicks or likes, and no dislikes.",
}
_METRICS = {
    "ndcg": "How near the top of a user's list their best items are, from 0 to 1. The number is the list's length.",
    "precision": "The share of a user's top items that they liked.",
    "recall": "The share of a user's liked items that reach the top of their list.",
    "f1": "The harmonic mean of precision and recall.",
    "auc": "The chance that a liked row is scored above one that is not, across all users. Guessing gives 0.5.",
    "gauc": "The chance that a liked item is scored above one that is not, within each user. Guessing gives 0.5.",
    "mse": "The mean squared error of the predictions. Lower is better.",
    "mae": "The mean absolute error of the predictions. Lower is better.",
    "coverage": "The share of all items that are in some user's top list, which is drawn from the whole catalogue.",
    "mean-popularity": "How many training rows the items in a user's top list of the whole catalogue have, on average.",
    "discriminability": "How often a simple classifier can read the label from a model's inner representation.",
    "majority": "How often the commonest label is right: the score to beat in discriminability.",
    "prediction-gap": "A model's mean prediction on the log, minus that on pairs drawn at random.",
    "label-gap": "The log's share of likes, minus that of the test rows.",
    "true-mse": "The mean squared error over every cell of a full matrix, those that were trained on too.",
    "zero-one": "The share of labels that a model gets wrong.",
}


def brackets(results: Results) -> str:
    has_any = any(table.splits > 1 for table in results.tables)
    return "Brackets hold the 95% interval of a difference." if has_any else ""


def task_in_words(results: Results) -> str:
    biased = [dataset.shown_as for dataset in results.datasets if not dataset.has_random_rows]
    if biased and len(biased) == len(results.datasets):
        judged = "There is no random sample here, so they are judged on held-out rows that may share the log's bias."
    else:
        judged = "They are then judged on items that were shown at random."
        judged += f" On {listed(biased)} there are none, so held-out rows stand in." if biased else ""
    if results.tables and all(table.draws_its_log for table in results.tables):
        judged = "Here the logs are drawn from matrices in which every pair is rated, and other cells judge them."
    if any(table.judges_the_log for table in results.tables):
        judged += " They are also ranked by held-out rows of the log, to see how far a log alone can be trusted."
    columns = against_yardstick(results).columns
    rows = list(dict.fromkeys(column.yardstick.method for column in columns))
    what = "" if any(column.table.baseline for column in columns) else "the same model with no debiasing, in "
    yardstick = f" The yardstick is {what}the row {listed(rows, 'or')}." if rows else ""
    return (
        "Recommenders learn from a log in which users chose what to rate or click, so the log is biased. This page "
        f"compares methods that try to undo that bias. Most train a matrix factorisation (MF), and all get the "
        f"same search for their parameters. {judged}{yardstick}"
    )


def headline(results: Results) -> str:
    """Empty where no table has a yardstick, a claim or a log to judge. The leaders are then the answer."""
    summary = against_yardstick(results)
    of_methods = answer(summary) if summary.methods else answer_on_the_log(results.tables)
    of_reweighting = known_truth.answer_on_reweighting(results.tables)
    return " ".join(filter(None, [of_methods, of_reweighting, tally_of_claims(results)]))


def glossary(results: Results) -> dict[str, str]:
    words = dict(_GENERAL)
    if not any(dataset.has_random_rows and dataset.test_rows_are == "unbiased" for dataset in results.datasets):
        del words["Unbiased rows"]
    if any(table.effective_rows for table in results.tables):
        words["Effective number"] = "How many equally weighted rows would give as steady a mean as the weighted ones."
    if not any(cell.role == "papers-baseline" for table in results.tables for cell in table.cells):
        del words["The paper's MF"]
    if not any(cell.reconstructed for table in results.tables for cell in table.cells):
        del words["Reconstructed"]
    if any(table.judges_the_log for table in results.tables):
        words |= _ON_THE_LOG
    if any(map(settings_by_strength, results.tables)):
        words |= known_truth.WORDS
    for table in results.tables:
        derived = "" if table.protocol == table.base_protocol else " Its own rules stand beneath its tables."
        words[f"The {table.protocol} protocol"] = _PROTOCOLS[table.base_protocol] + derived
    for metric in (table.metrics[name] for table in results.tables for name in table.columns):
        if meaning := _METRICS.get(metric.name.partition("@")[0]):
            words[metric.title] = meaning
    return words

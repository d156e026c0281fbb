"""The glossary has the meanings of the words that a page may use. A page lists only those that it does use."""

import re

from mnar.reports.naming import capitalised
from mnar.reports.results import Results

_WORDS = {
    "Backbone": "The model that a method trains, such as matrix factorisation (MF).",
    "Better": "The 95% interval of the difference excludes 0, and the result still stands after Holm's correction "
    "for the number of comparisons. “Worse” is the reverse.",
    "Likely": "The interval excludes 0, but the result does not survive that correction. Among equal methods, about "
    "one pair in twenty-five gets this word by luck.",
    "No clear difference": "The interval includes 0. That does not prove that the rows are equal.",
    "Effective sample size": "How many equally weighted rows would give as steady a mean as the weighted ones.",
    "FM": "A factorisation machine, which is MF with the features of users and items.",
    "NCF": "Neural collaborative filtering, which scores a pair with a small network.",
    "Overall gain": "A method's gain over the baseline, as a percentage of the baseline's score, averaged over "
    "datasets.",
    "Propensity": "The chance that a user-item pair is in the log. Many methods weight a row by its inverse.",
    "Reconstructed": "The method was rebuilt from a paper that leaves gaps, without its authors' code.",
    "Split": "One division of the held-out rows into validation rows, which tune the methods, and test rows.",
    "Stale": "The code has changed since the row was run. It is not ranked against current rows.",
    "Strength": "How biased a simulated log is. At 0 it is uniform. At 1 the highest label is 10 times as likely to "
    "be logged as the lowest, or the most popular item as the least, and at 2 it is 100 times.",
    "Trial": "One training, which tries one set of parameters. The best trial of a search is trained again with a "
    "new random seed, and only that final fit is tested.",
    "Variant": "A short code for all the settings that must be equal for rows to be compared.",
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
    "log-loss": "How surprising the real labels are, given the predicted probabilities. Lower is better.",
    "ece": "The expected calibration error: how far the predicted probabilities lie from the real share of positives, "
    "in ten bins of equal size. Lower is better.",
    "coverage": "The share of all items that are in some user's top list, which is drawn from the whole catalogue.",
    "mean-popularity": "How many training rows the items in a user's top list of the whole catalogue have, on average.",
    "discriminability": "How often a simple classifier can read the label from a model's inner representation.",
    "majority": "How often the commonest label is right: the score to beat in discriminability.",
    "prediction-gap": "A model's mean prediction on the log, minus that on pairs drawn at random.",
    "label-gap": "The log's share of likes, minus that of the test rows.",
    "true-mse": "The mean squared error over every cell of a full matrix, those that were trained on too.",
    "zero-one": "The share of labels that a model gets wrong.",
    "discount": "How much higher liked validation rows would rank in a test list than the others. It replaces "
    "NDCG during tuning, since most users have too few validation rows to rank.",
}


def words_used_in(page: str, results: Results) -> dict[str, str]:
    """Return the glossary's definition of each term that appears in a report, which may be HTML or Markdown."""
    text = re.sub(r"(?s)<script.*?</script>|<[^>]*>", " ", page)
    meanings = dict(_WORDS)
    for table in results.tables:
        for metric in filter(None, [*table.metrics.values(), table.selector]):
            if meaning := _METRICS.get(metric.name.partition("@")[0]):
                meanings[capitalised(metric.title)] = meaning
    return {word: meanings[word] for word in sorted(meanings, key=str.lower) if _is_used(word, text)}


def _is_used(word: str, text: str) -> bool:
    """Whether the text has the word, in the singular or the plural."""
    return bool(re.search(rf"\b{re.escape(word.removesuffix('y'))}(s|y|ies)?\b", text, re.IGNORECASE))

"""Describes a table's protocol, settings and rows in words, for the notes and captions of a report."""

import json

from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.splitters.base import kind_of_test_rows
from mnar.studies.suite import Study


def protocol_in_words(table: PlannedTable) -> str:
    """Return the note beneath a results table: how the data is labelled and split, and the methods tuned and scored."""
    dataset = table.dataset
    standard = dataset.standard_range if dataset.standard_range != dataset.label_range else None
    labels = table.protocol.in_words(f"{dataset.positive_above:g}", standard)
    return (
        f"{labels} {table.identity.split.splitter.in_words(table.dataset)} The best trial and checkpoint are chosen "
        f"by {table.tuning_metric.full_title} on {_validation_in_words(table)}. {_ranking_in_words(table)}. "
        f"Where items tie, the score is the mean over their possible orders.{_search_in_words(table.study)} "
        f"File names and the column 'variant' identify this table by the code {table.identity.variant}."
    )


def tuning_in_words(table: PlannedTable) -> str:
    """Return a phrase for a table's caption on what the methods were tuned on, or "" if on randomly shown rows."""
    return table.identity.split.splitter.tuning_in_words(
        on_log="unbiased" not in table.study.validation, rows=kind_of_test_rows(table.dataset)
    )


def settings_of(table: PlannedTable) -> dict[str, str]:
    """Return a results table's settings as text by name, to tell a reader how two versions of the table differ."""
    return {name: _format_value(value) for name, value in table.identity.settings().items()}


def title_of(cell: PlannedCell, study: Study) -> str:
    """Return the short description shown beside a method's name in a results table, which may be empty.

    For a changed form of a method that a suite adds, it also lists the changes.
    """
    method = cell.method_spec.setup.method
    title: str = vars(method).get("title", "")
    if cell.method_spec.role == "papers-baseline":
        title = "Plain model, as in the papers"
    changes = study.extra_rows.get(cell.name)
    if changes is None:
        return title
    changed = [f"{key} = {_format_value(value)}" for key, value in changes.items() if key != "method"]
    return ", ".join([title or method.name, *changed])


def _search_in_words(study: Study) -> str:
    """Return sentences on where the searches start and on any averaging, each with a space before it."""
    words = ""
    if study.starts_from_backbone:
        words += (
            f" The methods' searches start from the best parameters that {study.backbone_trials} trials found for the "
            "backbone alone, which is the search of the plain model."
        )
    if study.average > 1:
        words += (
            f" Each score is that of the mean prediction of {study.average} models. They are the method's best trials, "
            "each trained again with a seed of its own. A method with fewer finished trials repeats them with new "
            "seeds, unless it ignores its seed."
        )
    return words


def _format_value(value: object) -> str:
    """Return a setting's value much as a user would type it. None means that the dataset decides it."""
    if value is None:
        return "the dataset's"
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _ranking_in_words(table: PlannedTable) -> str:
    """Say which items are ranked for a test user: their own test items, or the whole catalogue."""
    own_items = "Each user's own test items are ranked"
    if table.judged_on == "unseen":
        own_items = "Pairs that are also in the log are left out of validation and of the test. " + own_items
    if not table.has_catalogue_subset:
        return own_items
    catalogue = (
        "positives are ranked in the whole catalogue, leaving out their user's training rows and validation positives"
    )
    if table.tests_in_catalogue:
        return f"Test {catalogue}"
    return f"{own_items}. The log's held-out {catalogue}"


def _validation_in_words(table: PlannedTable) -> str:
    """Return the end of a report's sentence "The best trial is chosen on ...", which names the validation rows.

    With `equal_rows`, a second sentence says that all methods get the same data. It has no final full stop.
    """
    split = table.identity.split
    of_log = split.splitter.log_validation_in_words()
    weighted = "the same rows, weighted" if "log" in table.study.validation else f"{of_log}, weighted"
    sources = {
        "unbiased": split.splitter.validation_rows_in_words(table.dataset),
        "log": of_log,
        "weighted-log": f"{weighted} by inverse propensities",
    }
    text = ", or on ".join(words for source, words in sources.items() if source in table.study.validation)
    if not table.study.equal_rows:
        return text
    halved = ", with half of the validation rows set aside for training" if split.training.with_sample else ""
    return f"{text}. All methods train on the same data and validate on equally many rows{halved}"

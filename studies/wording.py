"""A table's protocol, settings and rows in words, for its readers."""

import json

from mnar.datasets.dataset import HELD_OUT_FOR_TESTS
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.protocols.splits import MOST_BUDGET_ROWS
from mnar.studies.suite import Study


def protocol_in_words(table: PlannedTable) -> str:
    study = table.study
    runs = f"{_counted(study.trials, 'trial')}, {_counted(study.seeds, 'seed')}, {_counted(study.splits, 'split')}"
    if study.starts_from_backbone:
        runs += "; gradient methods start from as many trials of their backbone alone"
    labels = table.protocol.in_words(f"{table.dataset.positive_above:g}")
    return (
        f"{labels} {_rows(table)} "
        f"Trials and checkpoints are selected by {table.selector.full_title} on {_validation(table)}. "
        f"{_ranking(table)}, ties at their expected value. {runs}; variant {table.variant}."
    )


def settings_of(table: PlannedTable) -> dict[str, str]:
    """What its variant digests, beside the data and the numbers of trials, seeds and splits."""
    study, protocol = table.study, table.protocol
    settings = {
        **{f"space.{name}": given for name, given in table.space.items()},
        **study.model_dump(include={"validation", "equal_rows", "exposure", "score_all", "log_alone", "ranking"}),
        "from_backbone": study.starts_from_backbone,
        "budget halved for all rows": all(cell.split_spec.sampled for cell in table.cells),
        "protocol version": protocol.version,
        "base": protocol.base,
        "budget": protocol.budget or "the dataset's",
        "select_by": protocol.select_by,
        **vars(protocol.conventions),
    }
    return {key: _as_typed(value) for key, value in settings.items()}


def title_of(cell: PlannedCell, study: Study) -> str:
    """A suite's extra row is its method, with what the suite changes."""
    title = vars(cell.setup.method).get("title")
    title = title if isinstance(title, str) else ""
    changes = study.extra_rows.get(cell.name)
    if changes is None:
        return title
    changed = [f"{key} = {_as_typed(value)}" for key, value in changes.items() if key != "method"]
    return ", ".join([title or cell.setup.method.name, *changed])


def _as_typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _ranking(table: PlannedTable) -> str:
    own_items = "Each user's own test items are ranked"
    if not table.ranks_catalogue:
        return own_items
    catalogue = "positives are ranked in the whole catalogue, less their user's training rows and validation positives"
    if table.tests_in_catalogue:
        return f"Test {catalogue}"
    return f"{own_items}. The log's held-out {catalogue}"


def _held_out(table: PlannedTable) -> str:
    weights = "the dataset's own" if table.dataset.propensities is not None else "from the items' popularity"
    return (
        f"a held-out {HELD_OUT_FOR_TESTS:.0%} of the log, as they are and weighted by self-normalised inverse "
        f"propensities ({weights})"
    )


def _rows(table: PlannedTable) -> str:
    if table.dataset.is_log_alone:
        return f"No row was shown at random. The test rows are {_held_out(table)}, and share the log's bias."
    if table.study.log_alone:
        return f"Each model is scored on rows that are {_held_out(table)}, and then on every unbiased test row."
    if table.study.ratios:
        return (
            f"The log is drawn from the full matrix by the {table.study.exposure} exposure rule, after setting aside "
            f"10% of the cells as a fixed test set and 2% (at most {MOST_BUDGET_ROWS:,}) as the unbiased budget."
        )
    if table.study.score_all:
        return "Every unbiased test row is scored, and none is trained or tuned on."
    if table.dataset.validation:
        return "The validation file is the unbiased budget, and the test file is scored whole."
    share = table.protocol.split_spec.budget_on(table.dataset)
    capped = f", capped at {MOST_BUDGET_ROWS:,}" if share * len(table.dataset.unbiased) > MOST_BUDGET_ROWS else ""
    return f"The unbiased budget is {100 * share:g}% of the unbiased rows{capped}; the rest is the test set."


def _validation(table: PlannedTable) -> str:
    budget = (
        "the validation file" if table.dataset.is_log_alone else "that budget, which is itself a use of unbiased data"
    )
    sources = {"unbiased": budget, "log": "a held-out 10% of the log", "weighted-log": "such a 10%, weighted"}
    if table.study.log_alone:
        sources["log"] = "another 10% of the log"
    if "log" not in table.study.validation:
        sources["weighted-log"] = f"{sources['log']}, weighted by inverse propensities"
    text = ", or on ".join(sources[each] for each in table.study.validation)
    if not table.study.equal_rows:
        return text
    halved = ", with half of the budget set aside as a training sample" if table.cells[0].split_spec.sampled else ""
    return f"{text} (all rows train on the same data and validate on equally many rows{halved})"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"

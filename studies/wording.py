"""A table's protocol in words, to be printed beneath it."""

from mnar.studies.cells import PlannedTable
from mnar.studies.protocols.base import PROTOCOLS
from mnar.studies.protocols.splits import MOST_BUDGET_ROWS, RATING_BUDGET


def protocol_in_words(table: PlannedTable) -> str:
    study, protocol = table.study, PROTOCOLS[table.protocol]
    threshold = f"{table.dataset.positive_above:g}"
    labels = {
        "binary": f"the label is 1 if above {threshold}, else 0; cross-entropy loss; NDCG gain is the 0/1 label",
        "rating": f"raw labels, positive if above {threshold}; squared error; NDCG gain is the label itself",
    }
    runs = f"{_counted(study.trials, 'trial')}, {_counted(study.seeds, 'seed')}, {_counted(study.splits, 'split')}"
    return (
        f"Protocol {protocol.name} v{protocol.version}: {labels[protocol.name]}. {_rows(table)} "
        f"Trials and checkpoints are selected by {protocol.selects_by.upper()} on {_validation(table)}. "
        f"Each user's own test items are ranked, ties at their expected value. {runs}; variant {table.variant}."
    )


def _rows(table: PlannedTable) -> str:
    if table.study.ratios:
        return (
            f"The log is drawn from the full matrix by the {table.study.exposure} exposure rule, after setting aside "
            f"10% of the cells as a fixed test set and 2% (at most {MOST_BUDGET_ROWS:,}) as the unbiased budget."
        )
    if table.dataset.validation:
        return "The validation file is the unbiased budget, and the test file is scored whole."
    share = table.dataset.binary_budget if table.protocol == "binary" else RATING_BUDGET
    capped = f", capped at {MOST_BUDGET_ROWS:,}" * (share * len(table.dataset.unbiased) > MOST_BUDGET_ROWS)
    return f"The unbiased budget is {share:.0%} of the unbiased rows{capped}; the rest is the test set."


def _validation(table: PlannedTable) -> str:
    sources = {"unbiased": "that budget, which is itself a use of unbiased data", "log": "a held-out 10% of the log"}
    equal = " (all rows train on the same data and validate on equally many rows)" * table.study.equal_rows
    return ", or on ".join(sources[each] for each in table.study.validation) + equal


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"

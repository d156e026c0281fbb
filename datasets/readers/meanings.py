"""What the cells of a user's table mean: labels, marks of random rows and propensities."""

from collections.abc import Sequence

import numpy as np

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import AS_WORDS, NONE, PROPENSITY, RANDOM
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import commonest_in, equal_to, first_of, numbers, numbers_or_nan


def labels_in(table: Table, positive_labels: Sequence[str]) -> tuple[Floats, Table]:
    """Without a label, each row is a click. The table then tells which words became negatives."""
    if not table.has_labels:
        return np.ones(len(table)), table
    column = table.cells["label"]
    if positive_labels:
        table.refuse(equal_to(column, ""), "the label is missing")
        is_positive: Mask = np.logical_or.reduce([equal_to(column, word) for word in positive_labels])
        negatives = commonest_in(column[~is_positive]) or "none"
        return is_positive.astype(np.float64), table.also_understood(f"negative labels: {negatives}")
    are_words = np.isnan(numbers_or_nan(column.head(100))).mean() > 0.5 and not equal_to(column.head(1), "")[0]
    advice = f". {AS_WORDS} The column holds {commonest_in(column)}" if are_words else ""
    return numbers(table, "label", "the label", advice), table


def require_each_to_occur(positive_labels: Sequence[str], tables: list[Table]) -> None:
    """A mistyped one would silently make negatives."""
    labelled = [table for table in tables if table.has_labels]
    for word in positive_labels:
        if not labelled:
            raise InputError(f"{tables[0].source} has no label column, so no row can have the positive label '{word}'.")
        if not any(equal_to(table.cells["label"], word).any() for table in labelled):
            first = labelled[0]
            raise InputError(
                f"No row has the positive label '{word}'. {first.source} has the labels "
                f"{commonest_in(first.cells['label'])}. If another column holds the labels, "
                "set label=NAME in --columns."
            )


def random_rows_in(table: Table, value: str | None) -> Mask:
    """Those whose random column has this value, or else is true."""
    column = table.cells[RANDOM]
    if value is None:
        marks = numbers_or_nan(column)
        if (bad := ~np.isin(marks, (0, 1))).any():
            found = f"has '{first_of(column, bad)}'" if first_of(column, bad) else "is missing"
            table.refuse(
                bad,
                f"the random column must hold true and false, or 1 and 0, but {found}. If another value marks the "
                f"random rows, give it as in --random-column NAME=VALUE. The column holds {commonest_in(column)}",
            )
    is_random = equal_to(column, "1" if value is None else value)
    if is_random.all() or not is_random.any():
        kind = "logged rows to learn from" if is_random[0] else "randomly shown rows to test on"
        found = f"is always {str(bool(is_random[0])).lower()}"
        if value is not None:
            found = f"is always '{value}'" if is_random[0] else f"is never '{value}' (it holds {commonest_in(column)})"
        raise InputError(f"{table.source}: the random column {found}, so there are no {kind}.")
    return is_random


def propensities_in(table: Table, *, is_log: bool, is_stated: bool) -> tuple[Floats | None, Table]:
    """A log's column that only its name suggests is no reason to refuse it, since few methods read it."""
    if PROPENSITY not in table.cells:
        return None, table
    found = numbers_or_nan(table.cells[PROPENSITY])
    is_empty = np.isnan(found).all() and equal_to(table.cells[PROPENSITY], "").all()
    if is_empty or (not is_log and (found == found[0]).all()):
        return None, table
    is_chance, advice = (found > 0) & (found <= 1), f". To ignore the propensities, set propensity={NONE} in --columns"
    try:
        table.refuse(~is_chance, f"a propensity must be above 0 and at most 1{advice}")
    except InputError as error:
        if is_stated or not is_log:
            raise
        return None, table.warning_of(f"the propensities are left out: {error}")
    use = "--suite logged-propensities weights by them" if is_log else "its rows are weighted by them"
    return found, table.also_understood(f"it has propensities, and {use}")

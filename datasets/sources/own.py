"""A user's own dataset: from files or DataFrames, as its description says."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mnar.datasets import leaks
from mnar.datasets.dataset import NO_ROWS, STARS, Dataset, Floats
from mnar.datasets.description import OwnData
from mnar.datasets.errors import InputError
from mnar.datasets.features.table import with_features
from mnar.datasets.outliers import with_outliers_capped
from mnar.datasets.readers.cells import WORDS_FOR_NOTHING
from mnar.datasets.readers.columns import ANY_NAME, NONE, PROPENSITY, RANDOM, TIME, says_none
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.guesses import require_likely_columns, without_first_lines_that_are_no_rows
from mnar.datasets.readers.rows import Indexed, Rows, index
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.times import times_in
from mnar.datasets.readers.values import (
    equal_to,
    ids_in,
    labels_in,
    propensities_in,
    random_rows_in,
    require_each_to_occur,
)
from mnar.datasets.readers.wanted import PairColumns
from mnar.datasets.scales import Labelled, label_rule, require_no_totals_or_stand_ins
from mnar.datasets.selection import with_selected_test_rows_marked

_MANY_FLIPS = 0.01  # as a share of the pairs that have a positive row


def read_own(data: OwnData) -> Dataset:
    for key in data.feature_types:
        if (role := key.partition(".")[0]) not in data.features:
            raise InputError(
                f"{data.name}: {key} is given a type, but no table of features was given with --{role}-features."
            )
    tables = _tables(data)
    require_each_to_occur(data.positive_labels, tables)
    read = [_rows(table, data, is_log=table is tables[0]) for table in tables]
    files = [Labelled(table, rows.labels) for rows, table in read]
    require_no_totals_or_stand_ins(files, data)
    files = with_outliers_capped(files, data)
    rule = label_rule([file for file in files if file.table.has_labels] or files, data)
    tables = [file.table for file in files]
    # A file without labels holds clicks, and a click is the best of the labels.
    labels = [file.labels if file.table.has_labels else file.labels * rule.label_range[1] for file in files]
    rows = [replace(each, labels=its_labels) for (each, _), its_labels in zip(read, labels, strict=True)]
    # With two labels, a pair that was clicked once stays a click, however often it was shown without one.
    repeats = data.repeats or ("max" if rule.is_yes_or_no else "mean")
    indexed = index(*rows, repeats=repeats)
    parts, sources = indexed.parts, [table.source for table in tables]
    chances = [each.propensities for each in indexed.merged]
    if data.is_log_alone:
        parts.insert(1, NO_ROWS)
        chances.insert(1, None)
        sources.insert(1, sources[0])
    log, test, *validation = parts
    warnings = [*(each for table in tables for each in table.warnings), *_words_for_missing_ids(rows)]
    notes = [*(table.in_words() for table in tables), *indexed.notes]
    for change, share in _lost_positives(tables, indexed, rule.positive_above):
        if data.repeats is None and share >= _MANY_FLIPS:
            warnings.append(
                f"{change}. To choose how repeated pairs are merged, "
                'set repeats = "max", "last" or "mean" in a dataset.toml.'
            )
        else:
            notes.append(change)
    dataset = Dataset(
        name=data.name,
        log=log,
        unbiased=test,
        validation=validation[0] if validation else None,
        user_ids=indexed.user_ids,
        item_ids=indexed.item_ids,
        label_range=rule.label_range,
        positive_above=rule.positive_above,
        propensities=chances[0],
        unbiased_propensities=chances[1],
        validation_propensities=chances[2] if validation else None,
        history=indexed.history if data.may_split_by_time and rows[0].times is not None else None,
        biased_test=bool(data.biased_test),
        standard_range=(0.0, 1.0) if rule.is_yes_or_no else STARS,
        range_is_inferred=rule.is_inferred,
        may_be_stars=rule.may_be_stars,
        binary_labels=rule.is_binary,
        fully_observed=data.fully_observed,
        citation=data.credit,
        files=(sources[0], sources[1], sources[-1]),
        notes=tuple(notes),
        warnings=tuple(warnings),
    )
    dataset = leaks.without_copies_of_the_log(dataset)
    if data.biased_test is None:
        dataset = with_selected_test_rows_marked(dataset)
    dataset = leaks.without_test_pairs_in_validation(leaks.without_held_out_pairs_in_the_log(dataset))
    for role in data.features:
        dataset = _with_features(dataset, data, role)
    return dataset


def _rows(table: Table, data: OwnData, *, is_log: bool) -> tuple[Rows, Table]:
    """With the table, which then tells how it was understood."""
    users, items = ids_in(table, "user", "user"), ids_in(table, "item", "item")
    labels, table = labels_in(table, data.positive_labels)
    propensities, table = propensities_in(table, is_log=is_log, is_stated=PROPENSITY in data.columns)
    times, table = _times(table, data, is_log=is_log)
    return Rows(table.source, users, items, labels, propensities, times), table


def _needs_times(data: OwnData, *, is_log: bool) -> bool:
    """Otherwise they are not read, and so cannot be at fault."""
    return data.repeats == "last" or (is_log and data.may_split_by_time)


def _times(table: Table, data: OwnData, *, is_log: bool) -> tuple[Floats | None, Table]:
    if not _needs_times(data, is_log=is_log):
        return None, table
    way_out = f"set time={NONE} in --columns" if data.repeats == "last" else "add --split random"
    times, table = times_in(table, advice=f"To ignore the times, {way_out}")
    if is_log and data.split == "time" and times is None:
        raise InputError(f"{table.source}: a split by time needs a column of times. Name it as time=NAME in --columns.")
    return times, table


def _with_features(dataset: Dataset, data: OwnData, role: str) -> Dataset:
    given, stated = data.features[role], data.columns.get(role)
    source = given.name if isinstance(given, Path) else f"the DataFrame {role}_features"
    types = {key.partition(".")[2]: kind for key, kind in data.feature_types.items() if key.startswith(role)}
    return with_features(dataset, role, given, source, stated if isinstance(stated, str) else None, types)


def _tables(data: OwnData) -> list[Table]:
    """The log, any test rows, and any validation rows."""
    identities = {given.resolve() if isinstance(given, Path) else id(given) for given in data.inputs.values()}
    if len(identities) < len(data.inputs):
        raise InputError(
            "The training, test and validation files must be different files. If one file holds both the log and the "
            "random rows, name the column that marks them with --random-column."
        )
    tables = without_first_lines_that_are_no_rows([_table(data, part) for part in data.inputs])
    for table in tables:
        require_likely_columns(table, is_log=table is tables[0])
    for role in (role for role in (PROPENSITY, TIME) if role in data.columns and not says_none(data.columns, role)):
        if not any(role in table.cells for table in tables):
            raise InputError(
                f"{tables[0].source}: there is no {role} column named {data.columns[role]!r} "
                "in this file or in any other."
            )
    if data.layout == "matrix":
        _require_like_matrices(tables)
    if data.random_column is not None:
        tables[:1] = _logged_and_random(tables[0], _name_and_value(data.random_column)[1])
    if data.unrated is not None:
        if not any(table.has_labels for table in tables):
            raise InputError(f"{tables[0].source} has no label column, so no row can be 'unrated'.")
        tables = [_without_unrated(table, data.unrated) if table.has_labels else table for table in tables]
    for table in tables:
        if not len(table):
            raise InputError(f"{table.source}: every row is unrated.")
    return tables


def _without_unrated(table: Table, unrated: float | str) -> Table:
    return table.without(equal_to(table.cells["label"], unrated), "unrated rows")


def _table(data: OwnData, part: str) -> Table:
    given, stated = data.inputs[part], dict(data.columns)
    if data.positive_labels:
        stated.setdefault("label", ANY_NAME)
    if part == "train" and data.random_column is not None:
        stated[RANDOM], _ = _name_and_value(data.random_column)
    wanted = PairColumns(stated, part == "train", _needs_times(data, is_log=part == "train"))
    if not isinstance(given, Path):
        return read_table(given, f"the DataFrame {part}", wanted)
    has_namesake = [each.name for each in data.inputs.values() if isinstance(each, Path)].count(given.name) > 1
    source = f"{given.resolve().parent.name}/{given.name}" if has_namesake else given.name
    return read_table(given, source, wanted, data.layout, data.unrated)


def _require_like_matrices(tables: list[Table]) -> None:
    log = tables[0]
    if not log.passed_over["unrated cells"]:
        raise InputError(
            f"{log.source}: every cell is rated, but a log always has unrated pairs. "
            "Set the value that means no rating, as in unrated = 0."
        )
    for table in tables[1:]:
        for role in ("user", "item"):
            counts = [each.numbered.get(role) for each in (log, table)]
            if counts[0] != counts[1]:
                first, second = (f"{count:,} {role}s without ids" if count else f"{role}s with ids" for count in counts)
                raise InputError(
                    f"{log.source} has {first} and {table.source} has {second}, so they cannot be matched."
                )


def _name_and_value(random_column: str | int) -> tuple[str | int, str | None]:
    if isinstance(random_column, int) or "=" not in random_column[1:]:
        return random_column, None
    name, _, value = random_column.partition("=")
    return name.strip(), value.strip()


def _logged_and_random(table: Table, value: str | None) -> list[Table]:
    is_random = random_rows_in(table, value)
    logged = replace(table, source=f"{table.source} (logged rows)", cells=table.cells[~is_random])
    source, cells = f"{table.source} (random rows)", table.cells[is_random]
    return [logged, Table(source, cells, "the same columns", Counter(), table.unit, table.columns)]


def _words_for_missing_ids(files: list[Rows]) -> Iterator[str]:
    for rows in files:
        for role, ids in (("user", rows.users), ("item", rows.items)):
            is_only_negative = sum(name.startswith("-") for name in ids.names) == 1
            for code, name in enumerate(ids.names):
                if name.lower() in WORDS_FOR_NOTHING or (name == "-1" and is_only_negative):
                    yield (
                        f"{rows.source}: {np.count_nonzero(ids.codes == code):,} row(s) have the {role} id '{name}', "
                        f"and count as one {role}. If '{name}' stands for a missing id, remove those rows."
                    )


def _lost_positives(tables: list[Table], indexed: Indexed, above: float) -> Iterator[tuple[str, float]]:
    """What merging did to each table, with the share of its positives that were lost."""
    for table, part in zip(tables, indexed.merged, strict=True):
        had = np.count_nonzero(part.highest > above)
        if lost := had - np.count_nonzero(part.labels > above):
            pairs = f"{lost:,} of the {had:,} pairs that have a positive row"
            yield f"{table.source}: merging repeated rows turns {pairs} into negatives", lost / had

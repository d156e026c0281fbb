"""Builds a dataset from a user's own files or DataFrames, as their `OwnData` describes them.

`read_own` is the entry point. Every list of tables or files here holds the log first, then any test rows, and then any
validation rows.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from mnar.datasets import leaks
from mnar.datasets.dataset import NO_ROWS, STARS, Dataset, Floats
from mnar.datasets.description import OwnData
from mnar.datasets.errors import InputError
from mnar.datasets.features.joining import with_features
from mnar.datasets.outliers import with_outliers_capped
from mnar.datasets.readers.cells import WORDS_FOR_MISSING
from mnar.datasets.readers.columns import ANY_NAME, NONE, PROPENSITY, RANDOM, TIME, says_none
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.guesses import require_likely_columns, without_non_data_first_rows
from mnar.datasets.readers.rows import IndexedFiles, Rows, index
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.times import times_in
from mnar.datasets.readers.values import (
    equal_to,
    ids_in,
    labels_in,
    propensities_in,
    random_rows_in,
    require_positive_labels_occur,
)
from mnar.datasets.readers.wanted import PairColumns
from mnar.datasets.scales import Labelled, LabelRule, label_rule, require_no_totals_or_sentinels
from mnar.datasets.selection import with_biased_test_detected

_MANY_LOST_POSITIVES = 0.01  # a warning is given if merging turns this share of the positive pairs into negatives


def read_own(data: OwnData) -> Dataset:
    """Read and check a user's own files into a dataset, adding features and removing pairs that leak between files."""
    for key in data.feature_types:
        role = key.partition(".")[0]
        if role not in data.features:
            raise InputError(
                f"{data.name}: {key} is given a type, but no table of features was given with --{role}-features."
            )
    tables = _read_tables(data)
    require_positive_labels_occur(data.positive_labels, tables)
    parsed = [_parse_rows(table, data, is_log=table is tables[0]) for table in tables]

    files = [Labelled(table, rows.labels) for rows, table in parsed]
    require_no_totals_or_sentinels(files, data)
    files = with_outliers_capped(files, data)
    rule = label_rule([file for file in files if file.table.has_labels] or files, data)
    rows_by_file = []
    for (rows, _), file in zip(parsed, files, strict=True):
        # A file without labels holds clicks, and a click is the best of the labels.
        labels = file.labels if file.table.has_labels else file.labels * rule.label_range[1]
        rows_by_file.append(replace(rows, labels=labels))

    dataset = _build_dataset(data, [file.table for file in files], rows_by_file, rule)
    dataset = leaks.without_copies_of_the_log(dataset)
    if data.biased_test is None:
        dataset = with_biased_test_detected(dataset)
    dataset = leaks.without_held_out_pairs_in_the_log(dataset)
    dataset = leaks.without_test_pairs_in_validation(dataset)
    for role in data.features:
        dataset = _with_features_of(dataset, data, role)
    return dataset


def _read_tables(data: OwnData) -> list[Table]:
    """Read a user's log and any test and validation data into tables of raw values, dropping rows marked unrated."""
    identities = {file.resolve() if isinstance(file, Path) else id(file) for file in data.inputs.values()}
    if len(identities) < len(data.inputs):
        raise InputError(
            "The training, test and validation files must be different files. If one file holds both the log and the "
            "random rows, name the column that marks them with --random-column."
        )
    tables = without_non_data_first_rows([_read_part(data, part) for part in data.inputs])
    for table in tables:
        require_likely_columns(table, is_log=table is tables[0])
    for role in (PROPENSITY, TIME):
        is_named = role in data.columns and not says_none(data.columns, role)
        if is_named and not any(role in table.cells for table in tables):
            raise InputError(
                f"{tables[0].source}: there is no {role} column named {data.columns[role]!r} "
                "in this file or in any other."
            )
    if data.layout == "matrix":
        _require_matching_matrices(tables)
    if data.random_column is not None:
        _, random_value = _parse_random_column(data.random_column)
        tables = [*_separate_randomly_shown_rows(tables[0], random_value), *tables[1:]]
    if data.unrated is not None:
        if not any(table.has_labels for table in tables):
            raise InputError(f"{tables[0].source} has no label column, so no row can be 'unrated'.")
        tables = [_without_unrated(table, data.unrated) if table.has_labels else table for table in tables]
    for table in tables:
        if not len(table):
            raise InputError(f"{table.source}: every row is unrated.")
    return tables


def _read_part(data: OwnData, part: str) -> Table:
    """Read the user's "train", "test" or "validation" input, as `part` says, into a table of raw values."""
    file = data.inputs[part]
    is_log = part == "train"
    stated = dict(data.columns)
    if data.positive_labels:
        stated.setdefault("label", ANY_NAME)
    if is_log and data.random_column is not None:
        stated[RANDOM], _ = _parse_random_column(data.random_column)
    wanted = PairColumns(stated, is_log, _needs_times(data, is_log=is_log))
    if not isinstance(file, Path):
        return read_table(file, f"the DataFrame {part}", wanted)
    # Messages tell two files of the same name apart by their folders.
    names = [path.name for path in data.inputs.values() if isinstance(path, Path)]
    source = f"{file.resolve().parent.name}/{file.name}" if names.count(file.name) > 1 else file.name
    return read_table(file, source, wanted, data.layout, data.unrated)


def _require_matching_matrices(tables: list[Table]) -> None:
    """Refuse user-by-item matrix files whose users or items cannot be aligned, or whose log has no unrated entry."""
    log = tables[0]
    if not log.skipped_counts["unrated cells"]:
        raise InputError(
            f"{log.source}: every cell is rated, but a log always has unrated pairs. "
            "Set the value that means no rating, as in unrated = 0."
        )
    for table in tables[1:]:
        for role in ("user", "item"):
            if log.numbered.get(role) != table.numbered.get(role):
                raise InputError(
                    f"{log.source} has {_describe_ids(log, role)} and {table.source} has {_describe_ids(table, role)}, "
                    "so they cannot be matched."
                )


def _describe_ids(matrix: Table, role: str) -> str:
    """Say for an error whether a matrix file names its users or items: "users with ids" or "290 users without ids"."""
    count = matrix.numbered.get(role)
    return f"{count:,} {role}s without ids" if count else f"{role}s with ids"


def _parse_random_column(random_column: str | int) -> tuple[str | int, str | None]:
    """Split --random-column NAME=VALUE into the column and the value (or None) that marks randomly shown rows."""
    if isinstance(random_column, int) or "=" not in random_column[1:]:
        return random_column, None
    name, _, value = random_column.partition("=")
    return name.strip(), value.strip()


def _separate_randomly_shown_rows(table: Table, value: str | None) -> list[Table]:
    """Separate a file's rows into [logged rows, randomly shown rows], by the column that flags which are which.

    `value` marks a randomly shown row in that column. If it is None, true or 1 does.
    """
    is_random = random_rows_in(table, value)
    logged = replace(table, source=f"{table.source} (logged rows)", cells=table.cells[~is_random])
    source = f"{table.source} (random rows)"
    random = Table(source, table.cells[is_random], "the same columns", Counter(), table.unit, table.columns)
    return [logged, random]


def _without_unrated(table: Table, unrated: float | str) -> Table:
    """Drop the rows whose label is `unrated`, the value that stands for no rating."""
    return table.without(equal_to(table.cells["label"], unrated), "unrated rows")


def _parse_rows(table: Table, data: OwnData, *, is_log: bool) -> tuple[Rows, Table]:
    """Parse a table's cells into ids, labels, propensities and times.

    Return those rows, and the table with added notes on how it was understood.
    """
    users, items = ids_in(table, "user", "user"), ids_in(table, "item", "item")
    labels, table = labels_in(table, data.positive_labels)
    propensities, table = propensities_in(table, is_log=is_log, is_stated=PROPENSITY in data.columns)
    times, table = _parse_times(table, data, is_log=is_log)
    return Rows(table.source, users, items, labels, propensities, times), table


def _needs_times(data: OwnData, *, is_log: bool) -> bool:
    """Whether a file's timestamps are needed, to split the log by time or to keep a repeated pair's last label.

    If not, they are not read, and cause no error.
    """
    return data.repeats == "last" or (is_log and data.may_split_by_time)


def _parse_times(table: Table, data: OwnData, *, is_log: bool) -> tuple[Floats | None, Table]:
    """Parse a file's timestamps if it has any and they are needed. Return them, or None, and the table with notes."""
    if not _needs_times(data, is_log=is_log):
        return None, table
    way_out = f"set time={NONE} in --columns" if data.repeats == "last" else "add --split random"
    times, table = times_in(table, advice=f"To ignore the times, {way_out}")
    if is_log and data.split == "time" and times is None:
        raise InputError(f"{table.source}: a split by time needs a column of times. Name it as time=NAME in --columns.")
    return times, table


def _build_dataset(data: OwnData, tables: list[Table], rows_by_file: list[Rows], rule: LabelRule) -> Dataset:
    """Assemble the parsed files into a `Dataset`, with shared user and item indices and repeated pairs merged."""
    # With two labels, a pair that was clicked once stays a click, however often it was shown without one.
    repeats = data.repeats or ("max" if rule.is_yes_or_no else "mean")
    indexed = index(*rows_by_file, repeats=repeats)
    parts = indexed.parts
    sources = [table.source for table in tables]
    propensities = [merged.propensities for merged in indexed.merged]
    if data.is_log_alone:  # an empty part takes the place of the test rows
        parts.insert(1, NO_ROWS)
        propensities.insert(1, None)
        sources.insert(1, sources[0])
    log, test, *validation = parts

    warnings = [warning for table in tables for warning in table.warnings]
    warnings.extend(_warnings_of_placeholder_ids(rows_by_file))
    notes = [*(table.in_words() for table in tables), *indexed.notes]
    for change, share in _lost_positives(tables, indexed, rule.positive_above):
        if data.repeats is None and share >= _MANY_LOST_POSITIVES:
            warnings.append(
                f"{change}. To choose how repeated pairs are merged, "
                'set repeats = "max", "last" or "mean" in a dataset.toml.'
            )
        else:
            notes.append(change)

    return Dataset(
        name=data.name,
        log=log,
        unbiased=test,
        validation=validation[0] if validation else None,
        user_ids=indexed.user_ids,
        item_ids=indexed.item_ids,
        label_range=rule.label_range,
        positive_above=rule.positive_above,
        propensities=propensities[0],
        unbiased_propensities=propensities[1],
        validation_propensities=propensities[2] if validation else None,
        history=indexed.history if data.may_split_by_time and rows_by_file[0].times is not None else None,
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


def _warnings_of_placeholder_ids(files: list[Rows]) -> Iterator[str]:
    """Yield a warning for each user or item id that looks like a missing value, such as "null" or -1.

    -1 counts only if it is the one negative id.
    """
    for rows in files:
        for role, ids in (("user", rows.users), ("item", rows.items)):
            has_one_negative_id = sum(name.startswith("-") for name in ids.names) == 1
            for code, name in enumerate(ids.names):
                if name.lower() in WORDS_FOR_MISSING or (name == "-1" and has_one_negative_id):
                    yield (
                        f"{rows.source}: {np.count_nonzero(ids.codes == code):,} row(s) have the {role} id '{name}', "
                        f"and count as one {role}. If '{name}' stands for a missing id, remove those rows."
                    )


def _lost_positives(tables: list[Table], indexed: IndexedFiles, above: float) -> Iterator[tuple[str, float]]:
    """Yield a message and the share lost for each file in which merging repeated pairs made positives negative.

    The share is of the file's positive pairs. A label is positive if it exceeds `above`.
    """
    for table, part in zip(tables, indexed.merged, strict=True):
        before_merging = np.count_nonzero(part.highest > above)
        if lost := before_merging - np.count_nonzero(part.labels > above):
            pairs = f"{lost:,} of the {before_merging:,} pairs that have a positive row"
            yield f"{table.source}: merging repeated rows turns {pairs} into negatives", lost / before_merging


def _with_features_of(dataset: Dataset, data: OwnData, role: str) -> Dataset:
    """Return the dataset with its user or item features (as `role` says) read from the input that `data` names."""
    features = data.features[role]
    source = features.name if isinstance(features, Path) else f"the DataFrame {role}_features"
    stated = data.columns.get(role)
    id_column = stated if isinstance(stated, str) else None
    types = {key.partition(".")[2]: kind for key, kind in data.feature_types.items() if key.startswith(role)}
    return with_features(dataset, role, features, source, id_column, types)

"""Gives a store's datasets titles, so that two of one name, such as a/train.csv and b/train.csv, can be told apart."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from mnar.bench.store.records import TableRecord
from mnar.reports.naming import YOUR_DATA
from mnar.reports.paper_names import DATASETS


def with_titles(tables: list[TableRecord]) -> list[TableRecord]:
    """Return the results tables with their datasets' display names set, so that datasets of one name can be told apart.

    The names are the fields `title` and `reader_name`.
    """
    titled = [replace(table, dataset=replace(table.dataset, title=_unique_title(table, tables))) for table in tables]
    users_titles = {table.dataset.unique_name for table in titled if table.source.is_users_own}
    return [
        replace(table, dataset=replace(table.dataset, reader_name=_reader_name(table, users_titles)))
        for table in titled
    ]


def _reader_name(table: TableRecord, users_titles: set[str]) -> str:
    """Return the name that reports show for a results table's dataset, such as "Coat" or "your data".

    `users_titles` has the title of each dataset that came from --train.
    """
    name = table.dataset.unique_name
    if table.source.is_users_own:
        return YOUR_DATA if len(users_titles) == 1 else f"{YOUR_DATA} ({name})"
    return DATASETS.get(name, name) if table.source.dataset == name else name


def _unique_title(table: TableRecord, tables: list[TableRecord]) -> str:
    """Return the simplest title that tells a dataset from others of its name, or "" if it needs or has none."""
    namesakes = [other for other in tables if other.dataset.name == table.dataset.name]
    own_checksums = {other.dataset.checksum for other in namesakes if _origin(other) == _origin(table)}
    of_other_data = [other for other in namesakes if other.dataset.checksum not in own_checksums]
    taken = {title for other in of_other_data for title in _candidate_titles(other)}
    if not taken:
        return ""
    return next((title for title in _candidate_titles(table) if title not in taken), "")


def _origin(table: TableRecord) -> tuple[object, ...]:
    """Return where a results table's data came from, as a tuple that is equal for the same files and columns."""
    source = table.source
    return source.dataset, source.train, source.test, source.validation, source.columns, source.kept_as


def _candidate_titles(table: TableRecord) -> Iterator[str]:
    """Yield the titles that could tell a results table's dataset from others of its name, the simplest first."""
    source, name = table.source, table.dataset.name
    folders = PurePath(source.dataset or source.train).parent.parts[1:]
    if source.dataset == name:  # an official one
        yield f"{name} (built in)"
    for depth in range(1, min(len(folders), 3) + 1):
        yield "/".join([*folders[-depth:], name])
    if source.test:
        yield f"{name} (tested on {PurePath(source.test).name})"
    if "label" in source.columns:
        yield f"{name} (label {source.columns['label']})"
    yield f"{name} ({table.dataset.log_rows:,} logged pairs)"
    yield f"{name} (checksum {table.dataset.checksum[:7]})"

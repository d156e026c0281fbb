"""What a store's datasets are called. Two of one name, such as a/train.csv and b/train.csv, get different titles."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from mnar.bench.store.records import TableRecord
from mnar.reports.naming import YOUR_DATA
from mnar.reports.paper_names import DATASETS


def with_titles(tables: list[TableRecord]) -> list[TableRecord]:
    titled = [replace(table, dataset=replace(table.dataset, title=_title(table, tables))) for table in tables]
    own = {table.dataset.shown_as for table in titled if table.source.is_users_own}
    return [replace(table, dataset=replace(table.dataset, reader_name=_reader_name(table, own))) for table in titled]


def _reader_name(table: TableRecord, own: set[str]) -> str:
    """Return what a page calls the dataset. `own` has the titles of all that came from --train."""
    name = table.dataset.shown_as
    if table.source.is_users_own:
        return YOUR_DATA if len(own) == 1 else f"{YOUR_DATA} ({name})"
    return DATASETS.get(name, name) if table.source.dataset == name else name


def _title(table: TableRecord, tables: list[TableRecord]) -> str:
    """The shortest that no other has. It is empty where the name is enough."""
    namesakes = [each for each in tables if each.dataset.name == table.dataset.name]
    others = [each for each in namesakes if _origin(each) != _origin(table)]
    same_data = {each.dataset.checksum for each in namesakes if _origin(each) == _origin(table)}
    taken = {title for each in others if each.dataset.checksum not in same_data for title in _titles(each)}
    return next((title for title in _titles(table) if title not in taken), "") if taken else ""


def _origin(table: TableRecord) -> tuple[object, ...]:
    source = table.source
    return source.dataset, source.train, source.test, source.validation, source.columns, source.kept_as


def _titles(table: TableRecord) -> Iterator[str]:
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

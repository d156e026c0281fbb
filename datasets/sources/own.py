"""A user's own dataset: two or three files, named on the command line or in a dataset.toml."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import Stated
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.rows import index
from mnar.datasets.readers.text import ParsedFile
from mnar.datasets.toml_file import Many, TomlTable, read_toml, validated


@dataclass(frozen=True)
class OwnFiles:
    name: str
    train: Path
    test: Path
    validation: Path | None = None
    positive_above: float | None = None
    label_range: tuple[float, float] | None = None
    columns: Stated = field(default_factory=dict)
    fully_observed: bool = False
    credit: str = ""


def name_of(train: Path) -> str:
    return Path(train.stem).stem if train.suffix.lower() == ".gz" else train.stem


class _Columns(TomlTable):
    user: str | None = None
    item: str | None = None
    label: str | None = None


class _Description(TomlTable):
    """A dataset.toml."""

    train: str
    test: str
    validation: str = ""
    columns: _Columns = _Columns()
    label_range: Many[float] = ()
    positive_above: float | None = None
    fully_observed: bool = False
    credit: str = ""


def described_in(folder: Path) -> OwnFiles:
    file = folder / "dataset.toml"
    toml = validated(_Description, read_toml(file), str(file))
    if len(toml.label_range) not in (0, 2):
        raise InputError(f"{file}: label_range must be [low, high]")
    return OwnFiles(
        name=folder.resolve().name,
        train=folder / toml.train,
        test=folder / toml.test,
        validation=folder / toml.validation if toml.validation else None,
        positive_above=toml.positive_above,
        label_range=(toml.label_range[0], toml.label_range[1]) if toml.label_range else None,
        columns=toml.columns.model_dump(exclude_none=True),
        fully_observed=toml.fully_observed,
        credit=toml.credit,
    )


def read_own(files: OwnFiles) -> Dataset:
    paths = [path for path in (files.train, files.test, files.validation) if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("The training, test and validation files must be different files.")
    tables = [read_table(path, files.columns) for path in paths]
    binary = all(np.isin(table.rows.labels, (0, 1)).all() for table in tables)
    label_range, positive_above = _label_rule(files, tables, binary)
    indexed = index(*(table.rows for table in tables))
    log, test, *validation = indexed.parts
    notes = [f"{table.rows.source}: {len(table.rows.labels):,} rows; {table.columns}" for table in tables]
    if validation and (shared := validation[0].also_in(test).sum()):
        notes.append(f"warning: {shared:,} validation pairs are also test pairs, so tuning sees those")
    if not np.isin(test.users, log.users).any() or not np.isin(test.items, log.items).any():
        notes.append("warning: the log has none of the test file's users or items. Are ids written alike?")
    return Dataset(
        name=files.name,
        log=log,
        unbiased=test,
        validation=validation[0] if validation else None,
        user_ids=indexed.user_ids,
        item_ids=indexed.item_ids,
        label_range=label_range,
        positive_above=positive_above,
        binary_labels=binary,
        fully_observed=files.fully_observed,
        citation=files.credit,
        files=(files.train.name, files.test.name, paths[-1].name),
        notes=(*notes, *indexed.notes),
    )


def _label_rule(files: OwnFiles, tables: list[ParsedFile], binary: bool) -> tuple[tuple[float, float], float]:
    """The label range, and the threshold above which a label is positive."""
    low = min(float(table.rows.labels.min()) for table in tables)
    high = max(float(table.rows.labels.max()) for table in tables)
    usual = (0.0, 1.0) if binary else (1.0, 5.0)
    if files.label_range:
        low, high = files.label_range
        if not -math.inf < low < high < math.inf:
            raise InputError(f"The label range {low:g},{high:g} must run from a lower number to a higher one.")
        for table in tables:
            table.require_within(low, high)
    elif usual[0] <= low and high <= usual[1]:
        low, high = usual

    threshold = files.positive_above
    if threshold is None:
        advice = " Other scales must state a threshold: --positive-above, or positive_above in a dataset.toml."
        for table in tables:
            table.require_within(*usual, advice)
        if (low, high) != usual:
            raise InputError(f"The labels range from {low:g} to {high:g}.{advice}")
        threshold = 0.5 if binary else 3.0
    if not low <= threshold < high:
        raise InputError(f"The threshold {threshold:g} does not divide the label range, {low:g} to {high:g}.")
    return (float(low), float(high)), float(threshold)

"""This module reads the data that a run's options name. It imports no torch, so a bad file is refused quickly."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mnar.bench.data_source import DataSource, split_setting_of
from mnar.bench.options import Options
from mnar.datasets.catalog import Catalog, load_own
from mnar.datasets.dataset import Dataset
from mnar.datasets.description import Input, OwnData, checked_column, checked_columns, checked_feature_types, name_of
from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import SCORE
from mnar.datasets.readers.scores import PairScores, read_scores
from mnar.studies.identity import key_of


class RunData:
    """A run's input data: its datasets, and any external systems' scores given with --scores.

    The user's own files are read at once. A built-in dataset is read when it is asked for, as it may need a download.
    """

    def __init__(self, options: Options) -> None:
        self._split = options.split
        self._named: dict[str, Dataset] = {}
        self.catalog = Catalog.at(options.data_dir, options.offline or options.dry_run)
        # The threshold of the named datasets. With --train, --positive-above describes only those files.
        self.threshold = None if options.has_own_data else options.positive_above
        for name in filter(self.catalog.own_folder, options.datasets):
            self.named(name)
        # The dataset of --train with its source, if there is one.
        self.own_datasets: list[tuple[Dataset, DataSource]] = [load_train_data(options)] if options.has_own_data else []
        self.scores = {name: _read_scores(name, file, options) for name, file in options.scores}

    def named(self, name: str) -> Dataset:
        """Return the dataset with this name or folder. It is loaded only once."""
        if name not in self._named:
            self._named[name] = self.catalog.load(name, self.threshold, self._split)
        return self._named[name]


def _read_scores(name: str, file_or_frame: object, options: Options) -> tuple[PairScores, Path | None]:
    """Read one external system's scores (--scores), and return them with their path, or None for a DataFrame."""
    table = as_input(file_or_frame, "scores")
    file = table if isinstance(table, Path) else None
    return read_scores(table, file.name if file else f"the DataFrame {name}", options.columns or {}), file


def load_train_data(options: Options) -> tuple[Dataset, DataSource]:
    """Load the user's own dataset (--train, --test and so on), and return it with a record of where it came from.

    If a DataFrame is among the inputs, the source has a key under which the store will keep the dataset.
    """
    data = own_data_from(options, OwnData("", Path()))
    dataset = load_own(data)
    source = DataSource.of_files(replace(data, split=split_setting_of(dataset)))
    if data.paths:
        return dataset, source
    key = key_of(dataset.name, dataset.whole_digest)
    return dataset, replace(source, kept_as=key, positive_above=dataset.positive_above)


def own_data_from(options: Options, earlier: OwnData) -> OwnData:
    """Return `earlier`, a description of the user's data files, updated with the files and settings in `options`."""
    inputs = {"train": options.train, "test": options.test, "validation": options.validation}
    if isinstance(options.validation, str) and not options.validation:  # an empty name means no file
        del inputs["validation"]
    changes: dict[str, Any] = {part: as_input(file, part) for part, file in inputs.items() if file is not None}
    if "train" in changes:
        changes["name"] = name_of(changes["train"])
    # A test file and a column of random rows replace each other. New test rows drop what was said of the old ones.
    if "test" in changes:
        changes["random_column"] = None
    if options.random_column is not None:
        changes |= {"test": None, "random_column": checked_column(options.random_column, "--random-column")}
    if "random_column" in changes or options.biased_test is not None:
        changes["biased_test"] = options.biased_test
    columns = checked_columns(options.columns or {}, "--columns", also=(SCORE,))
    if log_columns := {role: column for role, column in columns.items() if role != SCORE}:
        changes["columns"] = log_columns
    if options.feature_types:
        changes["feature_types"] = {
            **earlier.feature_types,
            **checked_feature_types(options.feature_types, "--feature-types"),
        }
    if options.positive_labels:
        changes |= {"positive_labels": tuple(options.positive_labels), "positive_above": None, "label_range": None}
    stated = {name: getattr(options, name) for name in ("split", "positive_above", "label_range")}
    changes |= {name: value for name, value in stated.items() if value is not None}
    tables = {"user": options.user_features, "item": options.item_features}
    features = {role: as_input(table, f"{role}_features") for role, table in tables.items() if table is not None}
    return replace(earlier, **changes, features={**earlier.features, **features})


def as_input(value: object, argument: str) -> Input:
    """Return the value as a path or a DataFrame, and refuse anything else. `argument` names it in the error."""
    if isinstance(value, str | os.PathLike):
        return Path(value).expanduser()
    if isinstance(value, pd.DataFrame):
        return value
    kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}".removeprefix("builtins.")
    raise InputError(f"{argument} must be a path or a pandas DataFrame, not a {kind}.")

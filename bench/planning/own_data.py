"""The dataset of --train and the flags around it."""

import os
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mnar.bench.data_source import DataSource, split_of
from mnar.bench.options import Options
from mnar.datasets.catalog import load_own
from mnar.datasets.dataset import Dataset
from mnar.datasets.description import Input, OwnData, checked_column, checked_columns, name_of
from mnar.datasets.errors import InputError
from mnar.studies.identity import key_of


def load_given(options: Options) -> tuple[Dataset, DataSource]:
    train, random_column = _input(options.train, "train"), options.random_column
    has_validation = isinstance(options.validation, pd.DataFrame) or options.validation not in (None, "")
    features = {"user": options.user_features, "item": options.item_features}
    data = OwnData(
        name=name_of(train),
        train=train,
        test=None if options.test is None else _input(options.test, "test"),
        validation=_input(options.validation, "validation") if has_validation else None,
        random_column=None if random_column is None else checked_column(random_column, "--random-column"),
        columns=checked_columns(options.columns or {}, "--columns"),
        biased_test=options.biased_test,
        split=options.split,
        positive_above=options.positive_above,
        positive_labels=tuple(options.positive_labels or ()),
        label_range=options.label_range,
        features={role: _input(given, f"{role}_features") for role, given in features.items() if given is not None},
    )
    dataset = load_own(data)
    if data.paths:
        return dataset, DataSource.of_files(replace(data, split=split_of(dataset)))
    key = key_of(dataset.name, dataset.whole_digest)
    return dataset, DataSource(kept_as=key, positive_above=dataset.positive_above)


def _input(given: object, argument: str) -> Input:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if isinstance(given, pd.DataFrame):
        return given
    kind = f"{type(given).__module__.partition('.')[0]}.{type(given).__name__}".removeprefix("builtins.")
    raise InputError(f"{argument} takes a path or a pandas DataFrame, not a {kind}.")

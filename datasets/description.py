"""What a user says of their own data: with flags, with arguments, or in a dataset.toml."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import pandas as pd

from mnar.datasets.errors import InputError, unknown
from mnar.datasets.features.column_types import FEATURE_TYPES
from mnar.datasets.readers.columns import PROPENSITY, ROLES, TIME, says_none
from mnar.datasets.readers.files import LAYOUTS, uncompressed_name
from mnar.datasets.readers.rows import MERGED_LABEL
from mnar.datasets.settings import ReadingSettings
from mnar.datasets.toml_file import Many, TomlTable, among, read_toml, validated

Input = Path | pd.DataFrame
SPLITS = ("random", "time")


@dataclass(frozen=True)
class OwnData(ReadingSettings):
    """A user's files or DataFrames, with all that the user has said about them. Every reader works from this."""

    name: str
    train: Input
    test: Input | None = None
    validation: Input | None = None
    layout: str = "rows"
    unrated: float | str | None = None
    repeats: str | None = None  # if None, it is max for a log with two labels, and otherwise mean
    fully_observed: bool = False
    credit: str = ""
    features: Mapping[str, Input] = field(default_factory=dict)  # by role: user or item

    def __post_init__(self) -> None:
        if self.split not in (None, *SPLITS):
            raise unknown("split", str(self.split), SPLITS)
        if self.split == "time" and not self.is_log_alone:
            raise InputError(
                f"{self.name} has test rows of its own, so it cannot be split by time. "
                "Only a log without test rows can be."
            )
        if self.biased_test and self.is_log_alone:
            raise InputError(f"{self.name}: --biased-test describes a test file, but no test file was given.")
        if self.positive_labels and (self.layout != "rows" or says_none(self.columns, "label")):
            raise InputError(
                f"{self.name}: positive labels were named, but the data is read without a column of labels."
            )

    @property
    def may_split_by_time(self) -> bool:
        return self.is_log_alone and self.split != "random"

    @property
    def is_log_alone(self) -> bool:
        return self.test is None and self.random_column is None

    @property
    def inputs(self) -> dict[str, Input]:
        given = {"train": self.train, "test": self.test, "validation": self.validation}
        return {part: each for part, each in given.items() if each is not None}

    @property
    def paths(self) -> list[Path] | None:
        """Of all its files. None if a DataFrame is among them, since nothing says whether that has changed."""
        given = [*self.inputs.values(), *self.features.values()]
        paths = [each for each in given if isinstance(each, Path)]
        return paths if len(paths) == len(given) else None


def name_of(train: Input) -> str:
    if isinstance(train, pd.DataFrame):
        return str(train.attrs.get("name") or "dataframe")
    return uncompressed_name(train).stem


def checked_columns(columns: Mapping[str, Any], where: str, also: Sequence[str] = ()) -> dict[str, str | int]:
    roles = (*ROLES, PROPENSITY, TIME, *also)
    for role, given in columns.items():
        if role not in roles:
            raise InputError(f"{where}: {unknown('key', str(role), roles)}")
        checked_column(given, f"{where}, {role}")
    return dict(columns)


def checked_feature_types(given: Mapping[str, Any] | str, where: str) -> dict[str, str]:
    """Return the declared types by keys such as user.income, from the flag's text or a mapping, which may be nested."""
    if isinstance(given, Mapping):
        entries = [(str(key), kind) for key, kind in given.items() if not isinstance(kind, Mapping)]
        for role, columns in given.items():
            if isinstance(columns, Mapping):
                entries += [(f"{role}.{name}", kind) for name, kind in columns.items()]
    else:
        # A column's name may hold a comma, so an entry ends only after its type.
        entries = [entry.rpartition("=")[::2] for entry in re.findall(r"[^\s,][^=]*(?:=[^,]*)?", str(given))]
    types: dict[str, str] = {}
    for key, given_type in entries:
        role, _, name = key.partition(".")
        role, name, kind = role.strip().lower(), name.strip(), str(given_type).strip().lower()
        if role not in ("user", "item") or not name:
            raise InputError(f"{where}: write user.COLUMN=TYPE or item.COLUMN=TYPE, not '{key}={given_type}'.")
        if kind not in FEATURE_TYPES:
            raise InputError(f"{where}, {key}: the type '{kind}' is not one of {', '.join(FEATURE_TYPES)}.")
        if types.setdefault(f"{role}.{name}", kind) != kind:
            raise InputError(f"{where}: {key} is given two types.")
    return types


def checked_column(given: Any, where: str) -> str | int:
    if type(given) not in (str, int) or given == "":
        raise InputError(f"{where}: give a column's name or its position (counted from 1), not {given!r}.")
    column: str | int = given
    return column


class _Description(TomlTable):
    """A dataset.toml."""

    train: str
    test: str = ""
    validation: str = ""
    user_features: str | None = None
    item_features: str | None = None
    feature_types: dict[str, Any] | str = ""
    random_column: Any = None
    biased_test: bool | None = None
    split: Annotated[str, among("split", SPLITS)] | None = None
    columns: dict[str, Any] = {}  # noqa: RUF012
    layout: Annotated[str, among("layout", LAYOUTS)] = "rows"
    unrated: Any = None
    repeats: Annotated[str, among("rule", MERGED_LABEL)] | None = None
    label_range: Many[float] = ()
    positive_above: float | None = None
    positive_labels: Many[Any] = ()
    fully_observed: bool = False
    credit: str = ""


def described_in(folder: Path) -> OwnData:
    file = folder / "dataset.toml"
    toml = validated(_Description, read_toml(file), str(file))
    if fault := _fault_in(toml):
        raise InputError(f"{file}: {fault}")
    random_column = toml.random_column
    stated = {"user": toml.user_features, "item": toml.item_features}
    found = {role: name for role in stated if stated[role] is None and (name := _features_in(folder, role))}
    return OwnData(
        name=folder.resolve().name,
        train=folder / toml.train,
        test=folder / toml.test if toml.test else None,
        validation=folder / toml.validation if toml.validation else None,
        random_column=None if random_column is None else checked_column(random_column, f"{file}, random_column"),
        biased_test=toml.biased_test,
        split=toml.split,
        positive_above=toml.positive_above,
        positive_labels=tuple(map(str, toml.positive_labels)),
        label_range=(toml.label_range[0], toml.label_range[1]) if toml.label_range else None,
        columns=checked_columns(toml.columns, f"{file}, columns"),
        layout=toml.layout,
        unrated=toml.unrated,
        repeats=toml.repeats,
        fully_observed=toml.fully_observed,
        credit=toml.credit,
        features={role: folder / name for role, name in (stated | found).items() if name},
        feature_types=checked_feature_types(toml.feature_types, f"{file}, feature_types"),
    )


def _features_in(folder: Path, role: str) -> str:
    names = sorted(path.name for path in folder.iterdir() if path.name.lower().startswith(f"{role}_features."))
    if len(names) > 1:
        raise InputError(
            f"{folder}: this folder holds {' and '.join(names)}. Choose one by setting {role}_features in dataset.toml."
        )
    return names[0] if names else ""


def _fault_in(toml: _Description) -> str:
    if len(toml.label_range) not in (0, 2):
        return "label_range must be [low, high]"
    if toml.test and toml.random_column is not None:
        return (
            "'test' and 'random_column' cannot both be set. Use 'test' for a separate test file, or 'random_column' "
            "if the training file also holds the random rows."
        )
    if toml.positive_labels and (toml.positive_above is not None or toml.label_range):
        return (
            "'positive_labels' makes labels of 0 and 1, so it cannot be combined with 'positive_above' or 'label_range'"
        )
    if toml.fully_observed and not toml.test and toml.random_column is None:
        return "'fully_observed' describes the test file, but the key 'test' is missing"
    if toml.unrated is not None and type(toml.unrated) not in (int, float, str):
        return f"'unrated' must be a number or text, not {toml.unrated!r}"
    if toml.layout != "rows" and (toml.columns or toml.random_column is not None):
        return f"layout = \"{toml.layout}\" has no columns to name, so 'columns' and 'random_column' cannot be set"
    if toml.layout == "item-lists" and toml.unrated is not None:
        return "item lists have no labels, so 'unrated' cannot be set"
    return ""

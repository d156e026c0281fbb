"""A user's description of their own data, `OwnData`, which comes from flags, from arguments or from a dataset.toml."""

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
    layout: str = "rows"  # how the files are arranged: one of `LAYOUTS`
    unrated: float | str | None = None  # the label that stands for no rating
    repeats: str | None = None  # how a repeated pair is merged. If None: max for a log with two labels, else mean
    fully_observed: bool = False  # the test file is a full matrix
    credit: str = ""  # the dataset's citation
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
        """Whether the latest logged rows are to be held out as test rows, provided that the log has timestamps."""
        return self.is_log_alone and self.split != "random"

    @property
    def is_log_alone(self) -> bool:
        """Whether the user gave only a log, with no test file and no column that marks randomly shown rows."""
        return self.test is None and self.random_column is None

    @property
    def inputs(self) -> dict[str, Input]:
        """The user's files or DataFrames of interactions, under the keys "train", "test" and "validation"."""
        parts = {"train": self.train, "test": self.test, "validation": self.validation}
        return {part: source for part, source in parts.items() if source is not None}

    @property
    def paths(self) -> list[Path] | None:
        """The paths of all the input files, or None if any input is a DataFrame.

        Nothing says whether a DataFrame has changed, so it cannot be cached.
        """
        sources = [*self.inputs.values(), *self.features.values()]
        paths = [source for source in sources if isinstance(source, Path)]
        return paths if len(paths) == len(sources) else None


def name_of(train: Input) -> str:
    """Return a name for a dataset: its training file's name without endings, or its DataFrame's `attrs["name"]`."""
    if isinstance(train, pd.DataFrame):
        return str(train.attrs.get("name") or "dataframe")
    return uncompressed_name(train).stem


def checked_columns(columns: Mapping[str, Any], where: str, also: Sequence[str] = ()) -> dict[str, str | int]:
    """Validate and return the user's mapping from roles (user, item, label, …) to column names or positions.

    `where` names the setting in errors, and `also` lists further roles to allow. An unknown role or a malformed column
    is refused.
    """
    roles = (*ROLES, PROPENSITY, TIME, *also)
    for role, column in columns.items():
        if role not in roles:
            raise InputError(f"{where}: {unknown('key', str(role), roles)}")
        checked_column(column, f"{where}, {role}")
    return dict(columns)


def checked_column(value: Any, where: str) -> str | int:
    """Return `value` if it is a column's name or position, and refuse anything else."""
    if type(value) not in (str, int) or value == "":
        raise InputError(f"{where}: give a column's name or its position (counted from 1), not {value!r}.")
    column: str | int = value
    return column


def checked_feature_types(declared: Mapping[str, Any] | str, where: str) -> dict[str, str]:
    """Parse and validate the types that the user declared for feature columns, as {"user.income": "number"}.

    `declared` is the text of --feature-types, or a mapping, which may be nested.
    """
    types: dict[str, str] = {}
    for key, declared_type in _keys_and_types(declared):
        role, _, name = key.partition(".")
        role, name = role.strip().lower(), name.strip()
        kind = str(declared_type).strip().lower()
        if role not in ("user", "item") or not name:
            raise InputError(f"{where}: write user.COLUMN=TYPE or item.COLUMN=TYPE, not '{key}={declared_type}'.")
        if kind not in FEATURE_TYPES:
            raise InputError(f"{where}, {key}: the type '{kind}' is not one of {', '.join(FEATURE_TYPES)}.")
        if types.setdefault(f"{role}.{name}", kind) != kind:
            raise InputError(f"{where}: {key} is given two types.")
    return types


def _keys_and_types(declared: Mapping[str, Any] | str) -> list[tuple[str, Any]]:
    """Flatten the user's declared feature types into unchecked pairs, such as ("user.income", "number")."""
    if isinstance(declared, Mapping):
        entries = [(str(key), kind) for key, kind in declared.items() if not isinstance(kind, Mapping)]
        for role, columns in declared.items():
            if isinstance(columns, Mapping):
                entries += [(f"{role}.{name}", kind) for name, kind in columns.items()]
        return entries
    # A column's name may hold a comma, so an entry ends only after its type.
    texts = re.findall(r"[^\s,][^=]*(?:=[^,]*)?", str(declared))
    return [(key, kind) for key, _, kind in (text.rpartition("=") for text in texts)]


class _DatasetToml(TomlTable):
    """The keys of a dataset.toml, with their types and defaults."""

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


def read_dataset_toml(folder: Path) -> OwnData:
    """Read and check the dataset.toml in `folder`, and return the file paths and reading settings that it gives."""
    file = folder / "dataset.toml"
    toml = validated(_DatasetToml, read_toml(file), str(file))
    if fault := _fault_in(toml):
        raise InputError(f"{file}: {fault}")
    random_column = toml.random_column
    feature_files = {
        role: _feature_file_in(folder, role) if stated is None else stated
        for role, stated in (("user", toml.user_features), ("item", toml.item_features))
    }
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
        features={role: folder / name for role, name in feature_files.items() if name},
        feature_types=checked_feature_types(toml.feature_types, f"{file}, feature_types"),
    )


def _feature_file_in(folder: Path, role: str) -> str:
    """Return the name of the folder's `{role}_features.*` file, or "" if there is none. Refuse several."""
    names = sorted(path.name for path in folder.iterdir() if path.name.lower().startswith(f"{role}_features."))
    if len(names) > 1:
        raise InputError(
            f"{folder}: this folder holds {' and '.join(names)}. Choose one by setting {role}_features in dataset.toml."
        )
    return names[0] if names else ""


def _fault_in(toml: _DatasetToml) -> str:
    """Return what is wrong with the values of a dataset.toml, such as two keys that conflict, or "" if nothing is."""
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

"""A `DataSource` records where a table's dataset came from, so that it can be loaded again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnar.datasets.settings import ReadingSettings

if TYPE_CHECKING:
    from mnar.datasets.dataset import Dataset
    from mnar.datasets.description import Input, OwnData


@dataclass(frozen=True, kw_only=True)
class DataSource(ReadingSettings):
    """Where a dataset came from, so that it can be loaded again: its name, a user's files, or a stored DataFrame."""

    dataset: str = ""  # a dataset's name or the path of its folder; empty for data from --train
    data_dir: str = ""
    train: str = ""
    test: str = ""
    validation: str = ""
    features: dict[str, str] = field(default_factory=dict)  # the files of features, under "user" and "item"
    # Older stores leave out `biased_test` and `split`, and mean these defaults.
    biased_test: bool | None = False
    split: str | None = "random"
    kept_as: str = ""  # the key under which the store keeps the dataset's arrays, if a DataFrame was among its inputs

    @property
    def is_users_own(self) -> bool:
        """Whether this is the user's own data, given by --train as files or DataFrames, and not a named dataset."""
        return not self.dataset

    @staticmethod
    def of_files(data: "OwnData") -> "DataSource":
        """Return a `DataSource` that holds the absolute paths of the user's own files, and how to read them.

        A DataFrame's path is left empty.
        """

        def full_path(file: "Input | None") -> str:
            return str(file.resolve()) if isinstance(file, Path) else ""

        return DataSource(
            train=full_path(data.train),
            test=full_path(data.test),
            validation=full_path(data.validation),
            features={role: full_path(file) for role, file in data.features.items()},
            **replace(data, split=data.split or "random").reading_settings(),
        )

    def load(self, stored_arrays: Callable[[str], Mapping[str, Any]], data_dir: str | Path | None = None) -> "Dataset":
        """Load the dataset again: by its name, from the user's files, or from the store's copy of a DataFrame.

        `stored_arrays` returns the arrays that the store keeps under a key.
        """
        from mnar.datasets.arrays import from_arrays
        from mnar.datasets.catalog import Catalog, load_own  # this imports the readers, which a report does not need

        if self.dataset:
            return Catalog.at(data_dir or self.data_dir).load(self.dataset, self.positive_above, self.split)
        if self.kept_as:
            dataset = from_arrays(stored_arrays(self.kept_as))
            return dataset if self.positive_above is None else dataset.with_threshold(self.positive_above)
        return load_own(self.as_own_data())

    def files(self, data_dir: str | Path | None = None) -> list[Path]:
        """Return the files that the dataset is read from."""
        from mnar.datasets.catalog import Catalog

        if self.dataset:
            return Catalog.at(data_dir or self.data_dir).files_of(self.dataset)
        return [Path(file) for file in (self.train, self.test, self.validation, *self.features.values()) if file]

    def in_words(self) -> str:
        """Name the data for a message: by its files, or by the dataset's name or folder."""
        if self.dataset:
            return self.dataset
        names = [str(file) for file in self.files()]
        if self.kept_as:
            names.append("a DataFrame")
        return ", ".join(names)

    def as_own_data(self) -> "OwnData":
        """Convert this source back into `OwnData`: the paths of the user's files, and how to read them.

        Whatever came from a DataFrame is left out.
        """
        from mnar.datasets.description import OwnData, name_of

        has_test_rows = self.test or self.random_column is not None
        settings = self if has_test_rows else replace(self, biased_test=None)
        return OwnData(
            name=name_of(Path(self.train)),
            train=Path(self.train),
            test=Path(self.test) if self.test else None,
            validation=Path(self.validation) if self.validation else None,
            features={role: Path(file) for role, file in self.features.items() if file},
            **settings.reading_settings(),
        )


def split_setting_of(dataset: "Dataset") -> str:
    """Return the --split value with which to reload this dataset: "time" if it is split by time, else "random"."""
    return "time" if dataset.history else "random"

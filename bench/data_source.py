"""Where a table's dataset came from, so that it can be loaded again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnar.datasets.settings import ReadingSettings

if TYPE_CHECKING:
    from mnar.datasets.dataset import Dataset
    from mnar.datasets.description import Input, OwnData


def split_of(dataset: "Dataset") -> str:
    return "time" if dataset.history else "random"


@dataclass(frozen=True, kw_only=True)
class DataSource(ReadingSettings):
    """A named dataset, a user's files, or rows that the store keeps because they came from a DataFrame."""

    dataset: str = ""  # a name, or the path of a folder
    data_dir: str = ""
    train: str = ""
    test: str = ""
    validation: str = ""
    features: dict[str, str] = field(default_factory=dict)  # by role
    biased_test: bool | None = False  # older stores leave out these two, and mean these values
    split: str | None = "random"
    kept_as: str = ""  # the key of its arrays

    @property
    def is_users_own(self) -> bool:
        """Whether it came from --train, as files or as DataFrames."""
        return not self.dataset

    @staticmethod
    def of_files(data: "OwnData") -> "DataSource":
        def full(file: "Input | None") -> str:
            return str(file.resolve()) if isinstance(file, Path) else ""

        return DataSource(
            train=full(data.train),
            test=full(data.test),
            validation=full(data.validation),
            features={role: full(file) for role, file in data.features.items()},
            **replace(data, split=data.split or "random").reading_settings(),
        )

    def load(self, kept: Callable[[str], Mapping[str, Any]], data_dir: str | Path | None = None) -> "Dataset":
        """`kept` gives a store's arrays by their key."""
        from mnar.datasets.arrays import from_arrays
        from mnar.datasets.catalog import Catalog, load_own  # the readers, which a report does without

        if self.dataset:
            return Catalog.at(data_dir or self.data_dir).load(self.dataset, self.positive_above, self.split)
        if self.kept_as:
            dataset = from_arrays(kept(self.kept_as))
            return dataset if self.positive_above is None else dataset.with_threshold(self.positive_above)
        return load_own(self.as_own_data())

    def files(self, data_dir: str | Path | None = None) -> list[Path]:
        """The files that the dataset is read from."""
        from mnar.datasets.catalog import Catalog

        if self.dataset:
            return Catalog.at(data_dir or self.data_dir).files_of(self.dataset)
        return [Path(each) for each in (self.train, self.test, self.validation, *self.features.values()) if each]

    def in_words(self) -> str:
        """Name the data for a message: by its files, or by the dataset's name or folder."""
        if self.dataset:
            return self.dataset
        return ", ".join([*map(str, self.files()), *(["a DataFrame"] if self.kept_as else [])])

    def as_own_data(self) -> "OwnData":
        """Without what came from a DataFrame."""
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

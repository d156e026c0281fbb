"""Where a table's dataset came from, so that it can be loaded again."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mnar.datasets.dataset import Dataset


@dataclass(frozen=True, kw_only=True)
class DataSource:
    """A named dataset, or a user's files."""

    dataset: str = ""  # a name, or the path of a folder
    data_dir: str = ""
    train: str = ""
    test: str = ""
    validation: str = ""
    positive_above: float | None = None  # None for the dataset's own
    label_range: tuple[float, float] | None = None

    def with_full_paths(self) -> "DataSource":
        train, test, validation = (
            file and str(Path(file).resolve()) for file in (self.train, self.test, self.validation)
        )
        return replace(self, train=train, test=test, validation=validation)

    def load(self, data_dir: str | Path | None = None) -> "Dataset":
        from mnar.datasets.catalog import Catalog, load_own  # the readers, which a report does without
        from mnar.datasets.sources.own import OwnFiles, name_of

        if self.dataset:
            return Catalog.at(data_dir or self.data_dir).load(self.dataset, self.positive_above)
        files = OwnFiles(
            name=name_of(Path(self.train)),
            train=Path(self.train),
            test=Path(self.test),
            validation=Path(self.validation) if self.validation else None,
            positive_above=self.positive_above,
            label_range=self.label_range,
        )
        return load_own(files)

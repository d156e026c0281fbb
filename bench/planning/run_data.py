"""The data that a run's options name. Nothing here imports torch, so a bad file is refused without that wait."""

from pathlib import Path

from mnar.bench.data_source import DataSource
from mnar.bench.options import Options
from mnar.bench.planning.own_data import as_input, load_given
from mnar.datasets.catalog import Catalog
from mnar.datasets.dataset import Dataset
from mnar.datasets.readers.scores import PairScores, read_scores


class RunData:
    """The datasets and the given scores of one run.

    The user's own files are read at once. A built-in dataset is read when it is asked for, as it may need a download.
    """

    def __init__(self, options: Options) -> None:
        self._split, self._named = options.split, dict[str, Dataset]()
        self.catalog = Catalog.at(options.data_dir, options.offline or options.dry_run)
        # The threshold of the named datasets. With --train, --positive-above describes only those files.
        self.threshold = None if options.has_own_data else options.positive_above
        for name in filter(self.catalog.own_folder, options.datasets):
            self.named(name)
        self.given: list[tuple[Dataset, DataSource]] = [load_given(options)] if options.has_own_data else []
        self.scores = {name: _read_scores(name, given, options) for name, given in options.scores}

    def named(self, name: str) -> Dataset:
        if name not in self._named:
            self._named[name] = self.catalog.load(name, self.threshold, self._split)
        return self._named[name]


def _read_scores(name: str, given: object, options: Options) -> tuple[PairScores, Path | None]:
    """Read one row of --scores. Return the scores, and their file unless they came from a DataFrame."""
    table = as_input(given, "scores")
    file = table if isinstance(table, Path) else None
    return read_scores(table, file.name if file else f"the DataFrame {name}", options.columns or {}), file

"""The data that a run's options name. Nothing here imports torch, so a bad file is refused without that wait."""

from functools import cached_property
from pathlib import Path

from mnar.bench.data_source import DataSource
from mnar.bench.options import Options
from mnar.bench.planning.own_data import as_input, load_given
from mnar.datasets.catalog import Catalog
from mnar.datasets.dataset import Dataset
from mnar.datasets.readers.scores import PairScores, read_scores


class RunData:
    """Reads each dataset and each file of scores once, when it is first asked for."""

    def __init__(self, options: Options) -> None:
        self._options, self._named = options, dict[str, Dataset]()
        self.catalog = Catalog.at(options.data_dir, options.offline or options.dry_run)
        self.threshold = None if options.has_own_data else options.positive_above  # beside --train, it is those files'

    @staticmethod
    def with_users_files_read(options: Options) -> "RunData":
        """Read the user's own files now. A built-in dataset waits for the plan, since it may need a download."""
        data = RunData(options)
        for name in filter(data.catalog.own_folder, options.datasets):
            data.named(name)
        _ = data.given, data.scores
        return data

    def named(self, name: str) -> Dataset:
        if name not in self._named:
            self._named[name] = self.catalog.load(name, self.threshold, self._options.split)
        return self._named[name]

    @cached_property
    def given(self) -> list[tuple[Dataset, DataSource]]:
        """The dataset of --train, if there is one."""
        return [load_given(self._options)] if self._options.has_own_data else []

    @cached_property
    def scores(self) -> dict[str, tuple[PairScores, Path | None]]:
        """Each row of --scores by its name, with its file unless it came from a DataFrame."""
        found = {}
        for name, given in self._options.scores:
            table = as_input(given, "scores")
            file = table if isinstance(table, Path) else None
            source = file.name if file else f"the DataFrame {name}"
            found[name] = read_scores(table, source, self._options.columns or {}), file
        return found

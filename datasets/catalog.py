"""Finds and loads a dataset by its name: a published one, the simulated one, or a user's own folder."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from mnar.datasets.cache import read_through_cache
from mnar.datasets.dataset import Dataset
from mnar.datasets.description import OwnData, read_dataset_toml
from mnar.datasets.errors import DatasetUnavailable, InputError, unknown
from mnar.datasets.folders import data_folder
from mnar.datasets.sources.cm100k import CM100K
from mnar.datasets.sources.coat import COAT
from mnar.datasets.sources.jester import JESTER
from mnar.datasets.sources.kuairand import KUAIRAND_PURE
from mnar.datasets.sources.kuairec import KUAIREC
from mnar.datasets.sources.official import Official, OfficialFile, fetch
from mnar.datasets.sources.own import read_own
from mnar.datasets.sources.simulator import simulate
from mnar.datasets.sources.yahoo import YAHOO_R3

OFFICIAL = {source.name: source for source in (COAT, YAHOO_R3, KUAIRAND_PURE, KUAIREC, CM100K, JESTER)}
SIMULATED = "simulated"
BUILT_IN = (*OFFICIAL, SIMULATED)
# A built-in suite names these datasets, but the user must make them. Each has a description for the error message.
_TO_BE_MADE = {"kuairec-likes": "KuaiRec, reduced to like = watch_ratio > 2"}


@dataclass(frozen=True)
class Catalog:
    """The datasets that can be loaded by name, with the data folder that holds their files."""

    folder: Path
    offline: bool  # whether downloads are forbidden

    @staticmethod
    def at(data_dir: str | Path | None, offline: bool = False) -> "Catalog":
        """Return the catalog of `data_dir`, or of the default data folder. BENCH_OFFLINE=1 also makes it offline."""
        folder = Path(data_dir).expanduser() if data_dir else data_folder()
        return Catalog(folder, offline or os.environ.get("BENCH_OFFLINE") == "1")

    def names(self) -> list[str]:
        """Return the built-in datasets' names, and then those of the user's own datasets in the data folder."""
        own = sorted(path.parent.name for path in self.folder.glob("*/dataset.toml"))
        return list(dict.fromkeys([*BUILT_IN, *own]))

    def own_folder(self, name: str) -> Path | None:
        """Return the folder of the user's own dataset of this name, or None for a built-in one. Refuse an unknown name.

        The folder is inside the data folder, or `name` is its path. It takes precedence over a built-in dataset of the
        same name.
        """
        if folder := self._folder_with_toml(name):
            return folder
        if name in BUILT_IN or name in _TO_BE_MADE:
            return None
        raise unknown("dataset", name, self.names())

    def load(self, name: str, positive_above: float | None = None, split: str | None = None) -> Dataset:
        """Load a dataset by name, downloading it if need be.

        If given, `positive_above` replaces its threshold for a positive label, and `split` its way of splitting.
        """
        if folder := self.own_folder(name):
            data = read_dataset_toml(folder)
            threshold = data.positive_above if positive_above is None else positive_above
            return load_own(replace(data, positive_above=threshold, split=split or data.split))
        if name in _TO_BE_MADE:
            raise DatasetUnavailable(
                f"{name} is not downloaded for you, so you must make it. It is {_TO_BE_MADE[name]}, and belongs in "
                f"{name}/ in the data folder. See docs/reference/datasets.md in mnar-bench's manual."
            )
        if split == "time":
            raise InputError(
                f"{name} has test rows of its own, so it cannot be split by time. Only a log without test rows can be."
            )
        dataset = simulate().dataset if name == SIMULATED else self._read_official(OFFICIAL[name])
        return dataset if positive_above is None else dataset.with_threshold(positive_above)

    def files_of(self, name: str) -> list[Path]:
        """Return the files that loading this dataset may read."""
        if folder := self._folder_with_toml(name):
            return [folder / "dataset.toml", *(read_dataset_toml(folder).paths or [])]
        return list((self.folder / name).rglob("*")) if name in OFFICIAL else []

    def status(self, name: str) -> str:
        """Return a few words on whether the dataset's files are present, for the list of datasets."""
        if self.own_folder(name):
            return "your own"
        if name == SIMULATED:
            return "generated"
        source = OFFICIAL[name]
        try:
            if source.find(self.folder / name):
                return "present"
        except InputError:
            return "damaged or incomplete"
        return f"to download, {source.download.size}" if source.download else "needs your own copy"

    def _folder_with_toml(self, name: str) -> Path | None:
        """Return the folder of the user's dataset with this name or path, or None if it has no dataset.toml."""
        folders = (self.folder / name, Path(name).expanduser())
        return next((folder for folder in folders if (folder / "dataset.toml").is_file()), None)

    def _read_official(self, source: Official) -> Dataset:
        """Read a published dataset, through the cache."""
        files = self._find_or_download(source)
        return read_through_cache([file.path for file in files], source.name, lambda: source.read(files))

    def _find_or_download(self, source: Official) -> list[OfficialFile]:
        """Return a published dataset's files, downloading them if they are missing and that is allowed."""
        folder = self.folder / source.name
        if files := source.find(folder):
            return files
        if source.download is None:
            raise DatasetUnavailable(f"{source.name} {source.how_to_get} in {source.name}/ in the data folder.")
        if self.offline:
            raise DatasetUnavailable(
                f"{source.name} has not been downloaded. Run 'bench data fetch {source.name}' while online, "
                f"or put the file from {source.download.url} in {source.name}/ in the data folder."
            )
        fetch(source, folder)
        return source.find(folder) or []


def load_own(data: OwnData) -> Dataset:
    """Load a dataset from the user's own files or DataFrames, through the cache if all its inputs are files."""
    return read_through_cache(data.paths, repr(data), lambda: read_own(data)) if data.paths else read_own(data)

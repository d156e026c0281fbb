"""Downloading a dataset's archive."""

import contextlib
from importlib.metadata import version
from pathlib import Path

import pooch
from rich.console import Console
from rich.progress import DownloadColumn, Progress

from mnar.datasets.errors import DatasetUnavailable
from mnar.datasets.readers.official import Official


def fetch(source: Official, folder: Path) -> None:
    """Download the archive into `folder`. A download that fails or is stopped leaves no file and no new folder."""
    new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
    try:
        _download(source, folder)
    finally:
        for each in new_folders:
            with contextlib.suppress(OSError):  # one that holds the archive stays
                each.rmdir()


def _download(source: Official, folder: Path) -> None:
    """Pooch gives the file its name only once it is whole and its checksum is right."""
    assert source.download is not None
    url = source.download.url
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.print(f"Downloading {source.name} ({source.download.size}; licence: {source.licence}) from {url}")
    pooch.get_logger().setLevel("WARNING")
    headers = {"User-Agent": f"mnar-bench/{version('mnar-bench')}"}  # Zenodo refuses the default one
    try:
        with Progress(*Progress.get_default_columns(), DownloadColumn(), console=console) as progress:
            downloader = pooch.HTTPDownloader(progressbar=_Bar(progress), chunk_size=2**16, timeout=30, headers=headers)
            pooch.retrieve(url, source.download.checksum, url.rsplit("/", 1)[1], folder, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = error if isinstance(error, OSError) else "its checksum is not the official one, so it was refused"
        raise DatasetUnavailable(
            f"The download of {source.name} failed ({cause}). Put the file from {url} in {folder}."
        ) from None


class _Bar:
    """The part of tqdm's interface that pooch calls."""

    def __init__(self, progress: Progress) -> None:
        self.total = 0
        self._progress, self._task = progress, progress.add_task("")

    def update(self, size: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.stop()

"""Downloading a dataset's archive."""

import contextlib
import sys
from importlib.metadata import version
from pathlib import Path

import pooch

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
    print(f"Downloading {source.name} ({source.download.size}; licence: {source.licence}) from {url}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    headers = {"User-Agent": f"mnar-bench/{version('mnar-bench')}"}  # Zenodo refuses the default one
    try:
        downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**16, timeout=30, headers=headers)
        pooch.retrieve(url, source.download.checksum, url.rsplit("/", 1)[1], folder, downloader=downloader)
    except (OSError, ValueError) as error:
        cause = (
            error
            if isinstance(error, OSError)
            else "the file was refused, because its checksum is not the official one"
        )
        raise DatasetUnavailable(
            f"The download of {source.name} failed ({cause}). Download {url} yourself, and put the file in {folder}."
        ) from None

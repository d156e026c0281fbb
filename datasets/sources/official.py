"""A published dataset: where it comes from, how it is downloaded, and where its files are."""

import contextlib
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import IO

import pooch

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import DatasetUnavailable, InputError
from mnar.datasets.readers.limits import require_usual_growth, require_zip_within_limits

_ARCHIVE_ENDINGS = (".zip", ".tgz", ".tar.gz", ".tar")
_UNREADABLE = (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile, tarfile.TarError)


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str
    size: str


@dataclass(frozen=True)
class OfficialFile:
    """A loose file, or a member of an archive. Archives are read in place and never unpacked."""

    path: Path
    member: str | None = None

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _naming(f"{self.path}: {self.member}" if self.member else str(self.path)):
            if self.member is None:
                with self.path.open("rb") as stream:
                    yield stream
            elif self.path.suffix.lower() == ".zip":
                with zipfile.ZipFile(self.path) as zipped, zipped.open(self.member) as stream:
                    yield stream
            else:
                with tarfile.open(self.path) as tar:
                    member = tar.extractfile(self.member)
                    assert member is not None, "only regular files are listed"
                    yield member


@dataclass(frozen=True)
class Official:
    name: str
    licence: str
    layouts: Sequence[Sequence[str]]  # the file names, official ones first
    read: Callable[[list[OfficialFile]], Dataset]
    download: Download | None
    optional: Sequence[str] = ()  # further files, which follow the layout's where they are found
    how_to_get: str = ""  # without a download: the words between its name and "in NAME/ in the data folder"

    def find(self, folder: Path) -> list[OfficialFile] | None:
        """The files, at any depth below `folder`; None if there is no sign of them."""
        paths = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
        archives = [path for path in paths if path.name.lower().endswith(_ARCHIVE_ENDINGS)]
        found = {path.name: OfficialFile(path) for path in reversed(paths)}
        for archive in [None, *archives]:
            if archive:
                found = {file.name: file for file in _members(archive)} | found
            for layout in self.layouts:
                if all(name in found for name in layout):
                    return [found[name] for name in (*layout, *self.optional) if name in found]
        nearest = max(self.layouts, key=lambda layout: sum(name in found for name in layout))
        missing = [name for name in nearest if name not in found]
        if archives or len(missing) < len(nearest):
            raise InputError(f"{folder}: {self.name} is incomplete. Missing: {', '.join(missing)}.")
        return None


def differing_counts(**counts: tuple[int, int]) -> tuple[str, ...]:
    """A warning for each (found, official) pair that differs."""
    return tuple(
        f"found {found:,} {what.replace('_', ' ')}, but the official files have {official:,}"
        for what, (found, official) in counts.items()
        if found != official
    )


def _members(archive: Path) -> list[OfficialFile]:
    with _naming(str(archive)):
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                require_zip_within_limits(zipped, str(archive))
                return [OfficialFile(archive, each.filename) for each in zipped.infolist() if not each.is_dir()]
        files, unpacked = [], 0
        with tarfile.open(archive) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                unpacked += member.size  # checked now, since finding the next member would unpack this one
                require_usual_growth(unpacked, archive.stat().st_size, str(archive))
                files.append(OfficialFile(archive, member.name))
        return files


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"{file} is truncated or damaged: {str(error).splitlines()[0]}") from None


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

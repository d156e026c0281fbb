"""What the published datasets share: how one is described (`Official`), how its files are found, and its download."""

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
    """Where a published dataset is downloaded from, and how the download is checked."""

    url: str
    checksum: str  # such as "sha256:…"
    size: str  # in words, such as "47 MB"


@dataclass(frozen=True)
class OfficialFile:
    """One file of a published dataset: loose, or a member of an archive, which is read in place and never unpacked."""

    path: Path
    member: str | None = None  # the file's path inside the archive at `path`

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield the file as a binary stream. An error in reading it becomes an InputError that names the file."""
        with _reporting_damage(f"{self.path}: {self.member}" if self.member else str(self.path)):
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
    """A published dataset: the names of its files, the function that reads them, and how to get them."""

    name: str
    licence: str
    layouts: Sequence[Sequence[str]]  # each set of names that its files may have, with the official one first
    read: Callable[[list[OfficialFile]], Dataset]
    download: Download | None
    optional: Sequence[str] = ()  # the names of further files, which `read` gets after the layout's if they exist
    # Without a download, a message says "NAME <how_to_get> in NAME/ in the data folder."
    how_to_get: str = ""

    def find(self, folder: Path) -> list[OfficialFile] | None:
        """Return the dataset's files, from any depth below `folder`, or None if there is no sign of them.

        Loose files take precedence over those in archives. An incomplete set of files is refused.
        """
        paths = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
        archives = [path for path in paths if path.name.lower().endswith(_ARCHIVE_ENDINGS)]
        by_name = {path.name: OfficialFile(path) for path in reversed(paths)}  # of two namesakes, the first wins
        if files := self._complete_set_of_files(by_name):
            return files
        for archive in archives:
            by_name = {file.name: file for file in _files_in_archive(archive)} | by_name
            if files := self._complete_set_of_files(by_name):
                return files
        nearest = max(self.layouts, key=lambda layout: sum(name in by_name for name in layout))
        missing = [name for name in nearest if name not in by_name]
        if archives or len(missing) < len(nearest):
            raise InputError(f"{folder}: {self.name} is incomplete. Missing: {', '.join(missing)}.")
        return None

    def _complete_set_of_files(self, by_name: dict[str, OfficialFile]) -> list[OfficialFile] | None:
        """Return the dataset's files under the first accepted set of file names that is all present, or None.

        Any optional files follow the required ones.
        """
        for layout in self.layouts:
            if all(name in by_name for name in layout):
                return [by_name[name] for name in (*layout, *self.optional) if name in by_name]
        return None


def differing_counts(**counts: tuple[int, int]) -> tuple[str, ...]:
    """Return a warning for each count, such as of rows or users, that differs from the published dataset's.

    Each keyword gives a pair (found, official).
    """
    return tuple(
        f"found {found:,} {what.replace('_', ' ')}, but the official files have {official:,}"
        for what, (found, official) in counts.items()
        if found != official
    )


def _files_in_archive(archive: Path) -> list[OfficialFile]:
    """List the files in a zip or tar archive, and refuse an archive that would unpack to too much."""
    with _reporting_damage(str(archive)):
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                require_zip_within_limits(zipped, str(archive))
                return [OfficialFile(archive, entry.filename) for entry in zipped.infolist() if not entry.is_dir()]
        files = []
        unpacked_bytes = 0
        with tarfile.open(archive) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                unpacked_bytes += member.size  # checked now, since finding the next member would unpack this one
                require_usual_growth(unpacked_bytes, archive.stat().st_size, str(archive))
                files.append(OfficialFile(archive, member.name))
        return files


@contextmanager
def _reporting_damage(file: str) -> Iterator[None]:
    """Turn any read error inside the `with` block into an InputError which says that `file` is damaged."""
    try:
        yield
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"{file} is truncated or damaged: {str(error).splitlines()[0]}") from None


def fetch(source: Official, folder: Path) -> None:
    """Download a published dataset into `folder`, leaving no file or new folder behind if that fails or is stopped."""
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        _download(source, folder)
    finally:
        for new_folder in new_folders:
            with contextlib.suppress(OSError):  # one that holds the archive stays
                new_folder.rmdir()


def _download(source: Official, folder: Path) -> None:
    """Download the dataset's file into `folder`, with a progress bar, or raise DatasetUnavailable.

    Pooch gives the file its name only once it is whole and its checksum is right.
    """
    assert source.download is not None
    url = source.download.url
    print(f"Downloading {source.name} ({source.download.size}; licence: {source.licence}) from {url}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    headers = {"User-Agent": f"mnar-bench/{version('mnar-bench')}"}  # Zenodo refuses the default one
    try:
        downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**16, timeout=30, headers=headers)
        pooch.retrieve(url, source.download.checksum, url.rsplit("/", 1)[1], folder, downloader=downloader)
    except (OSError, ValueError) as error:
        wrong_checksum = "the file was refused, because its checksum is not the official one"
        cause = error if isinstance(error, OSError) else wrong_checksum
        raise DatasetUnavailable(
            f"The download of {source.name} failed ({cause}). Download {url} yourself, and put the file in {folder}."
        ) from None

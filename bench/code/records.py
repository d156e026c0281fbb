"""Defines the stored records of what results depend on, from which a later run or report tells what has changed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mnar.bench.code.fingerprints import digest_of_data, digest_of_source_file, version_of
from mnar.bench.code.sources import is_ours

SHARED_CODE = "the shared code"  # the name of the record of the code that trains every method


@dataclass(frozen=True)
class CodeRecord:
    """The state of one thing that results depend on, such as a method or the shared code, in the latest run of it."""

    name: str  # such as "the method naive"
    digest: str
    own_files: dict[str, str] = field(default_factory=dict)  # the digest of each of the user's source files, by path
    installed: dict[str, str] = field(default_factory=dict)  # the digest of each installed module, by name
    libraries: dict[str, str] = field(default_factory=dict)  # the version of each library, by distribution
    data_files: dict[str, str] = field(default_factory=dict)  # the digest of each file that the code reads, by path

    @property
    def key(self) -> str:
        """The key under which this record is stored, which is its name."""
        return self.name

    def change_on_disk(self, installed_digest: Callable[[str], str | None]) -> str:
        """Say which source, library or data file has changed since this code was recorded, or return "" if none.

        A user's file, module or library that is missing is no change, because a store can be read on another machine.
        """
        for module, digest in self.installed.items():
            current = installed_digest(module)
            if current != digest and (current or is_ours(module)):
                return f"{self.name} has changed"
        if any(digest_of_source_file(file) not in (digest, None) for file, digest in self.own_files.items()):
            return f"{self.name} has changed"
        for library, version in self.libraries.items():
            if version_of(library) not in (version, None):
                return f"{library}, which {self.name} imports, has gone from {version} to {version_of(library)}"
        for file, digest in self.data_files.items():
            if digest_of_data(file) not in (digest, None):
                return f"{Path(file).name}, which {self.name} reads, has changed"
        return ""


@dataclass(frozen=True)
class OpenedFiles:
    """The files that one version of a class has been seen to read.

    They are known only after a fit. So a fit's key holds only how they differ from what was first seen, which at
    first is not at all.
    """

    key: str  # the digest of the class
    place: list[str]  # the working folder and the class's source files, since its paths may be relative to those
    first_seen: dict[str, str]  # the digest of each file when it was first read, by path
    spoilt_runs: int = 0  # the number of runs during which a file changed, whose fits may have read either content


def digests(*records: CodeRecord) -> dict[str, str]:
    """Return the digest of each recorded piece of code, by its name, such as "the method naive"."""
    return {record.name: record.digest for record in records}

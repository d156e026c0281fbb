"""What results rest on, written down so that a later run or report can tell what has changed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mnar.bench.code.fingerprints import digest_of_data, digest_of_source_file, version_of
from mnar.bench.code.sources import is_ours

SHARED_CODE = "the shared code"  # that trains every method


@dataclass(frozen=True)
class CodeRecord:
    """A method, the shared code or anything else that results rest on, as the latest run that had it saw it."""

    name: str  # such as "the method naive"
    digest: str
    own_files: dict[str, str] = field(default_factory=dict)  # digests by path
    installed: dict[str, str] = field(default_factory=dict)  # digests by module
    libraries: dict[str, str] = field(default_factory=dict)  # versions by distribution
    data_files: dict[str, str] = field(default_factory=dict)  # digests by path

    @property
    def key(self) -> str:
        return self.name

    def change_on_disk(self, installed_digest: Callable[[str], str | None]) -> str:
        """In words, or nothing. What is the user's and not here says nothing: a store can be read elsewhere."""
        for module, digest in self.installed.items():
            found = installed_digest(module)
            if found != digest and (found or is_ours(module)):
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

    They are known only after a fit. So a key holds how they differ from what was first seen: nothing, at first.
    """

    key: str  # the digest of the class
    place: list[str]  # the working folder and the class's files, from which its paths start
    first_seen: dict[str, str]  # digests by path
    spoilt_runs: int = 0  # in which a file changed, so that their fits may have read either content


def digests(*records: CodeRecord) -> dict[str, str]:
    return {record.name: record.digest for record in records}

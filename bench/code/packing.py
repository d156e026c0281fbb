"""Packs a class with the code that it depends on, so that a worker can load it and the store can key its results."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

import cloudpickle

from mnar.bench.code.faults import file_of, origin
from mnar.bench.code.fingerprints import digest_of_source_file
from mnar.bench.code.live import LiveCode
from mnar.bench.code.snapshot import Snapshot
from mnar.bench.code.sources import is_ours, is_users_own, scan
from mnar.bench.code.watching import watching
from mnar.datasets.errors import InputError
from mnar.studies.identity import key_of

Component = TypeVar("Component")
PLUGIN_PREFIX = "mnar_plugin_"  # a plugin file's module has this prefix, and then a name that follows from its path


@dataclass(frozen=True, eq=False)
class Code:
    """All that some modules depend on: the user's source files, installed modules, libraries and data files."""

    snapshot: Snapshot  # the user's own modules, which travel to the workers
    installed: dict[str, str]  # the digest of each module that a worker must have installed, by its name
    libraries: dict[str, str]  # the version of each library, by its distribution
    opened: dict[str, str] = field(default_factory=dict)  # the digest of each file that was read on import, by its path

    @staticmethod
    def of_modules(*names: str, package: str = "") -> "Code":
        """Collect the source, digests and library versions of the named modules and of all that they import.

        `package` names an installed package whose source counts too, and not only its version.
        """
        sources = scan(names, package=package)
        return Code(Snapshot(sources.carried), sources.installed, sources.libraries)

    @cached_property
    def own_digest(self) -> str:
        """The digest of the user's own source code, without mnar-bench or libraries, wherever the files are."""
        carried = [
            ("" if name.startswith(PLUGIN_PREFIX) else name, source.digest)
            for name, source in self.snapshot.sources.items()
        ]
        installed = {name: digest for name, digest in self.installed.items() if not is_ours(name)}
        return key_of(sorted(carried), installed)

    @cached_property
    def digest(self) -> str:
        """The digest of the user's code, our own code and the libraries' versions together."""
        return key_of(self.own_digest, self.installed, self.libraries)

    @property
    def own_files(self) -> dict[str, str]:
        """The digest of each of the user's source files, by its path."""
        return {source.file: source.digest for source in self.snapshot.sources.values() if source.file}


class PackedClass(Generic[Component]):
    """A pickled class together with its code, ready to be sent to a worker.

    The worker needs no disk in common with the driver to load it, and runs exactly the code that `digest` covers.
    """

    def __init__(self, component: type[Component], code: Code, identity: object) -> None:
        """Pack a class. The repr of `identity` enters its digests, to tell it from other classes of the same code."""
        self.code = code
        self.file = file_of(component)
        self.watched_files = code.own_files  # an edit to one of these makes the class's results stale
        self.digest = key_of(repr(identity), code.digest)
        # This digest covers only the user's code, and is empty for a built-in class.
        self.own_digest = "" if is_ours(component.__module__) else key_of(repr(identity), code.own_digest)
        self.opened = dict(code.opened)  # the digest of each file that the class has read in this process
        self._component: type[Component] | None = component
        try:
            self._pickled = pickled(component, [component])
        except Exception as error:
            raise InputError(f"{origin(component)}: it cannot be sent to a worker: {error}") from None

    @staticmethod
    def from_files(component: type[Component], code: Code) -> "PackedClass[Component]":
        """Pickle a class for the workers, with a digest taken from the source files in `code` that it came from."""
        return PackedClass(component, code, (component.__qualname__, getattr(component, "name", "")))

    @staticmethod
    def from_memory(component: type[Component]) -> "PackedClass[Component]":
        """Pickle, for the workers, a class that a Python caller passed in, as from a notebook or a script.

        Its digest follows from its objects in memory, because its file may no longer say what it does.
        """
        live = LiveCode(component)
        code = Code.of_modules(*live.modules, package=component.__module__.partition(".")[0])
        packed = PackedClass(component, code, live.description)
        packed.watched_files |= {file: digest for file in live.files if (digest := digest_of_source_file(file))}
        return packed

    def load(self) -> type[Component]:
        """Return the packed class, unpickling it if need be. Load and use it inside a `with running(...)` block."""
        if self._component is None:
            self._component = cloudpickle.loads(self._pickled)
        assert self._component is not None
        return self._component

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the class itself, which can be unpickled only inside `running`."""
        return vars(self) | {"_component": None}


@contextmanager
def running(classes: Iterable[PackedClass[Any]]) -> Iterator[None]:
    """Within the block, import the user's modules from the source saved with these classes, not from the disk."""
    with ExitStack() as stack:
        for snapshot in dict.fromkeys(packed.code.snapshot for packed in classes):
            if snapshot.sources:
                stack.enter_context(snapshot.active())
        yield


@contextmanager
def watched(classes: Sequence[PackedClass[Any]]) -> Iterator[None]:
    """Within the block, record which files these classes read, and import the user's modules from saved source.

    The files are added to `opened` of each of the user's classes among these, or of the first class if all are built
    in. The imports are those of `running`.
    """
    readers = [packed for packed in classes if packed.own_digest] or classes[:1]
    sources = [source for reader in readers for source in reader.code.snapshot.sources.values()]
    with running(classes), watching(sources, *(reader.opened for reader in readers)):
        yield


def files_of(classes: Iterable[PackedClass[Any]]) -> list[str]:
    """Return the source files of these classes and of the user's modules that they use, to locate an error in."""
    return [file for packed in classes for file in (packed.file, *packed.watched_files)]


def pickled(value: object, classes: Iterable[type], pickler: type[cloudpickle.Pickler] = cloudpickle.Pickler) -> bytes:
    """Pickle a value, embedding the code of those of `classes` that come from a Python caller's own modules.

    A class is pickled by name, unless it comes from a Python caller's own module, whose state must travel with it.
    """
    names = {component.__module__ for component in classes} - {"__main__"}
    modules = [sys.modules[name] for name in names if not name.startswith(PLUGIN_PREFIX) and is_users_own(name)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        content = io.BytesIO()
        pickler(content, cloudpickle.DEFAULT_PROTOCOL).dump(value)
        return content.getvalue()
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)

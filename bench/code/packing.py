"""A class with the code that it rests on: fingerprinted for the store, and packed for a worker."""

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
PLUGIN_PREFIX = "mnar_plugin_"  # of the module of a plugin's file; the rest follows from its path


@dataclass(frozen=True, eq=False)
class Code:
    snapshot: Snapshot  # of the user's own modules
    installed: dict[str, str]  # digests of the others, by name
    libraries: dict[str, str]  # versions by distribution
    opened: dict[str, str] = field(default_factory=dict)  # digests of the files that importing it has read, by path

    @staticmethod
    def of_modules(*names: str, package: str = "") -> "Code":
        sources = scan(names, package=package)
        return Code(Snapshot(sources.carried), sources.installed, sources.libraries)

    @cached_property
    def own_digest(self) -> str:
        """Of the user's part alone. It does not depend on where the files lie."""
        carried = [
            ("" if name.startswith(PLUGIN_PREFIX) else name, source.digest)
            for name, source in self.snapshot.sources.items()
        ]
        return key_of(sorted(carried), {name: each for name, each in self.installed.items() if not is_ours(name)})

    @cached_property
    def digest(self) -> str:
        return key_of(self.own_digest, self.installed, self.libraries)

    @property
    def own_files(self) -> dict[str, str]:
        """Digests by path."""
        return {source.file: source.digest for source in self.snapshot.sources.values() if source.file}


class PackedClass(Generic[Component]):
    """A worker needs no disk in common with the driver to load it, and runs exactly the code that `digest` covers."""

    def __init__(self, component: type[Component], code: Code, identity: object) -> None:
        self.code, self.file = code, file_of(component)
        self.watched_files = code.own_files  # an edit to one of them makes its results stale
        self.digest = key_of(repr(identity), code.digest)
        self.own_digest = "" if is_ours(component.__module__) else key_of(repr(identity), code.own_digest)
        self.opened = dict(code.opened)  # the files that it has read in this process
        self._component: type[Component] | None = component
        try:
            self._pickled = pickled(component, [component])
        except Exception as error:
            raise InputError(f"{origin(component)}: it cannot be sent to a worker: {error}") from None

    @staticmethod
    def from_files(component: type[Component], code: Code) -> "PackedClass[Component]":
        """For a class that was loaded from `code`."""
        return PackedClass(component, code, (component.__qualname__, getattr(component, "name", "")))

    @staticmethod
    def from_memory(component: type[Component]) -> "PackedClass[Component]":
        """For a class that a Python caller made or imported. Its file may no longer say what it does."""
        live = LiveCode(component)
        code = Code.of_modules(*live.modules, package=component.__module__.partition(".")[0])
        packed = PackedClass(component, code, live.description)
        packed.watched_files |= {file: digest for file in live.files if (digest := digest_of_source_file(file))}
        return packed

    def load(self) -> type[Component]:
        """Call it, and use the class, inside `running`."""
        if self._component is None:
            self._component = cloudpickle.loads(self._pickled)
        assert self._component is not None
        return self._component

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_component": None}


@contextmanager
def running(packed: Iterable[PackedClass[Any]]) -> Iterator[None]:
    """In here, these classes import their helpers as they were when packed."""
    with ExitStack() as stack:
        for snapshot in dict.fromkeys(each.code.snapshot for each in packed):
            if snapshot.sources:
                stack.enter_context(snapshot.active())
        yield


@contextmanager
def watched(packed: Sequence[PackedClass[Any]]) -> Iterator[None]:
    """As `running`. A file that is read in here counts for the user's classes among them, or else for the first."""
    readers = [each for each in packed if each.own_digest] or packed[:1]
    sources = [source for each in readers for source in each.code.snapshot.sources.values()]
    with running(packed), watching(sources, *(each.opened for each in readers)):
        yield


def files_of(packed: Iterable[PackedClass[Any]]) -> list[str]:
    """Those worth naming when something goes wrong."""
    return [file for each in packed for file in (each.file, *each.watched_files)]


def pickled(value: object, classes: Iterable[type], pickler: type[cloudpickle.Pickler] = cloudpickle.Pickler) -> bytes:
    """Those classes go by name, unless one comes from a module of the caller's, whose state must travel with it."""
    names = {each.__module__ for each in classes} - {"__main__"}
    modules = [sys.modules[name] for name in names if not name.startswith(PLUGIN_PREFIX) and is_users_own(name)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler(content := io.BytesIO(), cloudpickle.DEFAULT_PROTOCOL).dump(value)
        return content.getvalue()
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)

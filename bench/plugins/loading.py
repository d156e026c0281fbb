"""Filling the registries: with what is built in, what is installed, and a run's plugins."""

import hashlib
import importlib
import importlib.metadata
import pkgutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from mnar.bench.code.faults import explain, file_of, origin
from mnar.bench.code.fingerprints import digest_of_data, version_of
from mnar.bench.code.packing import PLUGIN_PREFIX, Code, PackedClass
from mnar.bench.code.snapshot import Snapshot
from mnar.bench.code.sources import Source, Sources, is_ours, is_users_own, scan
from mnar.bench.code.watching import watching
from mnar.bench.plugins.wellformed import require_well_formed
from mnar.datasets.errors import InputError
from mnar.methods import Backbone, Method, builtin
from mnar.methods.backbones import BACKBONES
from mnar.methods.given_scores import GivenScores
from mnar.studies import DerivedProtocol, Metric
from mnar.studies.components import Components, Registry
from mnar.studies.metrics.builtin import METRICS
from mnar.studies.protocols.base import PROTOCOLS

Plugin = str | Path | type[Method] | type[Backbone] | type[Metric] | DerivedProtocol
Component = TypeVar("Component")


class LoadedCode:
    """The components of one run, and the code of each as it was when the run began."""

    def __init__(self, plugins: Iterable[Plugin] = ()) -> None:
        version_of.cache_clear()  # a library may have been upgraded since this process last ran
        self.components = Components(Registry("method"), Registry("backbone"), Registry("metric"), Registry("protocol"))
        self._code: dict[type, Code] = {}
        self._packed: dict[type, PackedClass[Any]] = {}
        self._add_built_in()
        self._add_installed()
        protocols = []
        resolved = (Path(each).expanduser().resolve() if isinstance(each, str | Path) else each for each in plugins)
        for plugin in dict.fromkeys(resolved):
            if isinstance(plugin, Path):
                protocols += [(each, plugin.name) for each in self._add_file(plugin)]
            elif isinstance(plugin, DerivedProtocol):
                protocols.append((plugin, "plugins"))
            else:
                self._add(plugin, None, is_plugin=True)
        for protocol, where in protocols:  # last, since one may select by another file's metric
            self.components.add_protocol(protocol, where)
            self.components.protocols.from_plugins.append(protocol.name)

    def add_scores(self, method: type[Method], digest: str, file: Path | None) -> None:
        """A subclass of `GivenScores`, which is known by their digest. Its row is stale once the file changes."""
        opened = {str(file.resolve()): digest_of_data(str(file)) or ""} if file else {}
        self._packed[method] = PackedClass(
            method, replace(Code.of_modules(GivenScores.__module__), opened=opened), digest
        )
        self._add(method, None, is_plugin=True)

    def packed(self, component: type[Component]) -> PackedClass[Component]:
        if component not in self._packed:
            if component in self._code:
                self._packed[component] = PackedClass.from_files(component, self._code[component])
            elif is_ours(component.__module__):
                self._packed[component] = PackedClass.from_files(component, Code.of_modules(component.__module__))
            else:
                self._packed[component] = PackedClass.from_memory(component)
        return self._packed[component]

    def all_packed(self, *components: type | None) -> list[PackedClass[Any]]:
        return [self.packed(each) for each in components if each]

    def plugin_classes(self) -> list[type]:
        registries: list[Registry[Any]] = [self.components.methods, self.components.backbones, self.components.metrics]
        return [registry[name] for registry in registries for name in registry.from_plugins]

    def files(self) -> list[Path]:
        """The plugins' own files, their helpers, and the data that they have read so far."""
        packed = self.all_packed(*self.plugin_classes())
        return [Path(file) for each in packed for file in (*each.watched_files, *each.opened)]

    def registry_of(self, component: type) -> Registry[Any]:
        if issubclass(component, Method):
            return self.components.methods
        return self.components.backbones if issubclass(component, Backbone) else self.components.metrics

    def _add_built_in(self) -> None:
        for found in pkgutil.iter_modules(builtin.__path__):
            if not found.name.startswith("_"):
                for method in _classes_in(_built_in_module(found.name)):
                    self._add(method, None, built_in=True)
        for component in (*BACKBONES.values(), *METRICS):
            self._add(component, None, built_in=True)
        for name, protocol in PROTOCOLS.items():
            self.components.protocols.add(name, protocol, built_in=True)

    def _add_installed(self) -> None:
        for entry in importlib.metadata.entry_points(group="mnar.methods"):
            module, code = load_module(entry.module)
            with code.snapshot.active():
                named: Any = getattr(module, entry.attr or "", entry.value)
                for component in [named] if entry.attr else _classes_in(module):
                    if self._add(component, code):
                        self.packed(component)  # now, while its module can be found by name

    def _add_file(self, path: Path) -> list[DerivedProtocol]:
        """Returns the file's protocols."""
        module, code = load_file(path)
        classes = _classes_in(module)
        protocols = list(dict.fromkeys(each for each in vars(module).values() if isinstance(each, DerivedProtocol)))
        if not classes and not protocols:
            raise InputError(
                f"{path.name} defines no method, backbone, metric or protocol. "
                "Subclass Method, Backbone or Metric, and give the class a name."
            )
        with code.snapshot.active():
            for component in classes:
                self._add(component, code, is_plugin=True)
        return protocols

    def _add(self, component: Any, code: Code | None, *, built_in: bool = False, is_plugin: bool = False) -> bool:
        """Returns whether it is new. The same class may come twice, as a file and from Python.

        A plugin takes the place of an installed namesake, and either takes that of a built-in one.
        """
        require_well_formed(component)
        registry, name = self.registry_of(component), component.name
        if is_plugin:
            rivals = registry.from_plugins
        else:
            rivals = [each for each in registry if registry.is_users(each) != built_in]
        taken = registry.get(name)
        is_new = not taken or (file_of(taken), taken.__qualname__) != (file_of(component), component.__qualname__)
        if taken and is_new and name in rivals:
            raise InputError(f"{origin(component)}: the name '{name}' is already taken by {origin(taken)}.")
        stem, at, _ = name.partition("@")
        if is_new and at and registry is self.components.metrics and f"{stem}@K" in rivals:
            raise InputError(f"{origin(component)}: the name '{name}' is already taken by {stem}@K.")
        if is_plugin and name not in registry.from_plugins:
            registry.from_plugins.append(name)
        if is_new:
            registry.add(name, component, built_in=built_in)
            if code:
                self._code[component] = code
        return is_new


def _classes_in(module: ModuleType) -> list[type]:
    """Its own components. A subclass without a name of its own is a base for others."""
    classes = dict.fromkeys(member for member in vars(module).values() if isinstance(member, type))
    return [
        each
        for each in classes
        if issubclass(each, Method | Backbone | Metric) and each.__module__ == module.__name__ and "name" in vars(each)
    ]


def _built_in_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"{builtin.__name__}.{name}")
    except Exception as error:  # a file that a user dropped there
        files = [str(Path(folder, f"{name}.py")) for folder in builtin.__path__]
        raise InputError(explain(error, files)) from error


def load_file(path: Path) -> tuple[ModuleType, Code]:
    try:
        source = Source(str(path.resolve()), path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: the plugin cannot be read: {error.strerror}.") from None
    # A name of its own, so that a plugin called random.py shadows nothing.
    name = PLUGIN_PREFIX + hashlib.sha256(source.file.encode()).hexdigest()[:12]
    module, code = _load(name, {name: source}, Path(source.file).parent)
    sys.modules[name] = module  # where pickle and inspect look for its classes
    return module, code


def load_module(name: str) -> tuple[ModuleType, Code]:
    return _load(name, {}, None)


def _load(name: str, given: dict[str, Source], folder: Path | None) -> tuple[ModuleType, Code]:
    importlib.invalidate_caches()
    package, before = name.partition(".")[0], set(sys.modules)
    sources = scan([name], beside=folder, given=given, package=package)
    module, code = _execute(name, sources, folder)
    # Running it may have shown more helpers: it can extend sys.path, or import by a computed name.
    unforeseen = [each for each in set(sys.modules) - before if is_users_own(each)]
    fuller = scan([name, *unforeseen], beside=folder, given=given, package=package)
    if fuller.carried.keys() == sources.carried.keys():
        return module, code
    for each in fuller.carried.keys() & unforeseen:
        del sys.modules[each]
    return _execute(name, fuller, folder)


def _execute(name: str, sources: Sources, folder: Path | None) -> tuple[ModuleType, Code]:
    code = Code(Snapshot(sources.carried, folder), sources.installed, sources.libraries)
    try:
        with code.snapshot.active(), watching(sources.carried.values(), code.opened):
            return importlib.import_module(name), code
    except (Exception, SystemExit) as error:
        own = sources.carried[name].file if name in sources.carried else name
        raise InputError(explain(error, [own, *code.own_files])) from error

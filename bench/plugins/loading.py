"""This module fills a run's registries with the built-in components, the installed ones, and those of its plugins."""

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
    """A run's methods, backbones, metrics and protocols, with a snapshot of their source code from when it began."""

    def __init__(self, plugins: Iterable[Plugin] = ()) -> None:
        version_of.cache_clear()  # a library may have been upgraded since this process last ran
        self.components = Components(Registry("method"), Registry("backbone"), Registry("metric"), Registry("protocol"))
        self._code: dict[type, Code] = {}  # for the classes that came from a plugin's file or an installed package
        self._packed: dict[type, PackedClass[Any]] = {}
        self._add_built_in()
        self._add_installed()
        self._add_plugins(plugins)

    def add_scores(self, method: type[Method], digest: str, file: Path | None) -> None:
        """Register a method class that serves an external system's scores (--scores), identified by their `digest`.

        The class is a subclass of `GivenScores`. Its results are stale once the file changes.
        """
        opened = {str(file.resolve()): digest_of_data(str(file)) or ""} if file else {}
        self._packed[method] = PackedClass(
            method, replace(Code.of_modules(GivenScores.__module__), opened=opened), digest
        )
        self._add(method, None, is_plugin=True)

    def packed(self, component: type[Component]) -> PackedClass[Component]:
        """Return the class pickled together with the source code that it depends on, ready to be sent to a worker."""
        if component not in self._packed:
            if component in self._code:
                self._packed[component] = PackedClass.from_files(component, self._code[component])
            elif is_ours(component.__module__):
                self._packed[component] = PackedClass.from_files(component, Code.of_modules(component.__module__))
            else:
                self._packed[component] = PackedClass.from_memory(component)
        return self._packed[component]

    def all_packed(self, *components: type | None) -> list[PackedClass[Any]]:
        """Return each class pickled with its source code, ready to be sent to a worker, and skip any that is None."""
        return [self.packed(component) for component in components if component]

    def plugin_classes(self) -> list[type]:
        """Return the methods, backbones and metrics that this run's plugins brought."""
        registries: list[Registry[Any]] = [self.components.methods, self.components.backbones, self.components.metrics]
        return [registry[name] for registry in registries for name in registry.from_plugins]

    def files(self) -> list[Path]:
        """Return the paths of the plugins' source files, their helper modules, and the data files read so far."""
        classes = self.all_packed(*self.plugin_classes())
        return [Path(file) for packed in classes for file in (*packed.watched_files, *packed.opened)]

    def registry_of(self, component: type) -> Registry[Any]:
        """Return the registry for this kind of class: that of the methods, the backbones or the metrics."""
        if issubclass(component, Method):
            return self.components.methods
        return self.components.backbones if issubclass(component, Backbone) else self.components.metrics

    def _add_built_in(self) -> None:
        """Register the methods in methods/builtin/, and the built-in backbones, metrics and protocols."""
        for module in pkgutil.iter_modules(builtin.__path__):
            if not module.name.startswith("_"):
                for method in _classes_in(_import_built_in(module.name)):
                    self._add(method, None, built_in=True)
        for component in (*BACKBONES.values(), *METRICS):
            self._add(component, None, built_in=True)
        for name, protocol in PROTOCOLS.items():
            self.components.protocols.add(name, protocol, built_in=True)

    def _add_installed(self) -> None:
        """Register the classes that installed packages declare under the entry point `mnar.methods`."""
        for entry in importlib.metadata.entry_points(group="mnar.methods"):
            module, code = load_module(entry.module)
            with code.snapshot.active():
                named: Any = getattr(module, entry.attr or "", entry.value)
                for component in [named] if entry.attr else _classes_in(module):
                    if self._add(component, code):
                        self.packed(component)  # now, while its module can be found by name

    def _add_plugins(self, plugins: Iterable[Plugin]) -> None:
        """Register the run's plugins, which are files, classes or protocols. One that is given twice counts once."""
        resolved = [
            Path(plugin).expanduser().resolve() if isinstance(plugin, str | Path) else plugin for plugin in plugins
        ]
        protocols = []
        for plugin in dict.fromkeys(resolved):
            if isinstance(plugin, Path):
                protocols += [(protocol, plugin.name) for protocol in self._add_file(plugin)]
            elif isinstance(plugin, DerivedProtocol):
                protocols.append((plugin, "plugins"))
            else:
                self._add(plugin, None, is_plugin=True)
        for protocol, where in protocols:  # these come last, since a tuning metric may be in another file
            self.components.add_protocol(protocol, where)
            self.components.protocols.from_plugins.append(protocol.name)

    def _add_file(self, path: Path) -> list[DerivedProtocol]:
        """Register the classes in a plugin's file, and return its protocols, which the caller registers later."""
        module, code = load_file(path)
        classes = _classes_in(module)
        protocols = list(dict.fromkeys(value for value in vars(module).values() if isinstance(value, DerivedProtocol)))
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
        """Validate and register a method, backbone or metric class, and return False if it was registered already.

        A plugin takes the place of an installed class of the same name, and either takes that of a built-in one.
        Two classes of the same origin cannot share a name.
        A class may come twice, as a file and from Python.
        """
        require_well_formed(component)
        registry, name = self.registry_of(component), component.name
        if is_plugin:
            names_of_same_origin = registry.from_plugins
        else:
            names_of_same_origin = [other for other in registry if registry.is_users(other) != built_in]
        taken = registry.get(name)
        is_new = not taken or (file_of(taken), taken.__qualname__) != (file_of(component), component.__qualname__)
        if taken and is_new and name in names_of_same_origin:
            raise InputError(f"{origin(component)}: the name '{name}' is already taken by {origin(taken)}.")
        stem, at_sign, _ = name.partition("@")
        if is_new and at_sign and registry is self.components.metrics and f"{stem}@K" in names_of_same_origin:
            raise InputError(f"{origin(component)}: the name '{name}' is already taken by {stem}@K.")
        if is_plugin and name not in registry.from_plugins:
            registry.from_plugins.append(name)
        if is_new:
            registry.add(name, component, built_in=built_in)
            if code:
                self._code[component] = code
        return is_new


def _classes_in(module: ModuleType) -> list[type]:
    """Return the methods, backbones and metrics that the module itself defines.

    A subclass without a `name` of its own is only a base for others, and is left out.
    """
    classes = dict.fromkeys(member for member in vars(module).values() if isinstance(member, type))
    return [
        member
        for member in classes
        if issubclass(member, Method | Backbone | Metric)
        and member.__module__ == module.__name__
        and "name" in vars(member)
    ]


def _import_built_in(name: str) -> ModuleType:
    """Import a module of methods/builtin/, and turn its error into an InputError."""
    try:
        return importlib.import_module(f"{builtin.__name__}.{name}")
    except Exception as error:  # a user may have dropped a faulty file there
        files = [str(Path(folder, f"{name}.py")) for folder in builtin.__path__]
        raise InputError(explain(error, files)) from error


def load_file(path: Path) -> tuple[ModuleType, Code]:
    """Import a plugin's file, and return its module with the code that it depends on."""
    try:
        source = Source(str(path.resolve()), path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: the plugin cannot be read: {error.strerror}.") from None
    # The module gets a name of its own, so that a plugin called random.py shadows nothing.
    name = PLUGIN_PREFIX + hashlib.sha256(source.file.encode()).hexdigest()[:12]
    module, code = _scan_and_import(name, {name: source}, Path(source.file).parent)
    sys.modules[name] = module  # where pickle and inspect look for its classes
    return module, code


def load_module(name: str) -> tuple[ModuleType, Code]:
    """Import an installed module, and return it with the code that it depends on."""
    return _scan_and_import(name, {}, None)


def _scan_and_import(name: str, already_read: dict[str, Source], folder: Path | None) -> tuple[ModuleType, Code]:
    """Snapshot the source of a module and its imports, import it from that snapshot, and return module and snapshot.

    `folder` is where a plugin's helpers lie. If the import shows further helpers, it is done again with them.
    """
    importlib.invalidate_caches()
    package = name.partition(".")[0]
    modules_before = set(sys.modules)
    sources = scan([name], beside=folder, given=already_read, package=package)
    module, code = _import_from_sources(name, sources, folder)
    # A module can hide helpers from the scan: it can extend sys.path, or import by a computed name.
    unforeseen = [imported for imported in set(sys.modules) - modules_before if is_users_own(imported)]
    all_sources = scan([name, *unforeseen], beside=folder, given=already_read, package=package)
    if all_sources.carried.keys() == sources.carried.keys():
        return module, code
    for helper in all_sources.carried.keys() & unforeseen:
        del sys.modules[helper]
    return _import_from_sources(name, all_sources, folder)


def _import_from_sources(name: str, sources: Sources, folder: Path | None) -> tuple[ModuleType, Code]:
    """Import a module from a snapshot of its source code, and return it with a `Code` that notes the files it read.

    Any error becomes an InputError.
    """
    code = Code(Snapshot(sources.carried, folder), sources.installed, sources.libraries)
    try:
        with code.snapshot.active(), watching(sources.carried.values(), code.opened):
            return importlib.import_module(name), code
    except (Exception, SystemExit) as error:
        main_file = sources.carried[name].file if name in sources.carried else name
        raise InputError(explain(error, [main_file, *code.own_files])) from error

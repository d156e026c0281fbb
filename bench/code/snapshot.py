"""Imports a user's modules as they were when a run began, even if their files have since changed or gone."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from mnar.bench.code.sources import Source, make_importable


class Snapshot(importlib.abc.MetaPathFinder):
    """The saved source of a user's modules, and the import hook that loads them from it instead of from the disk."""

    def __init__(self, sources: dict[str, Source], folder: Path | None = None) -> None:
        self.sources = sources  # by the module's name
        self._folder = folder  # the plugin's folder, if these are a plugin's modules
        self._modules: dict[str, ModuleType] = {}  # the modules imported so far, which are kept between blocks

    @contextmanager
    def active(self) -> Iterator[None]:
        """Within the block, import the user's modules from their saved source, hiding others of the same names.

        So two plugins may each have a utils.
        """
        if self._folder:
            make_importable(self._folder)  # for imports that no reading of the code could foresee
        hidden = self._take_modules()
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = self._take_modules()
            sys.modules.update(hidden)

    def publish(self) -> None:
        """Put the modules imported from this snapshot in `sys.modules`, so that pickle can find their classes.

        A name that the caller has imported itself is left alone.
        """
        for name, module in self._modules.items():
            if name not in sys.modules or isinstance(sys.modules[name].__loader__, _Loader):
                sys.modules[name] = module

    def _take_modules(self) -> dict[str, ModuleType]:
        """Remove from `sys.modules` the modules whose names are in the snapshot, and return them."""
        return {name: sys.modules.pop(name) for name in self.sources if name in sys.modules}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the source, and not the modules that were imported from it."""
        return Snapshot, (self.sources, self._folder)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Tell Python how to import a module of the snapshot. Return None for any other module."""
        if name not in self.sources:
            return None
        source = self.sources[name]
        spec = ModuleSpec(name, _Loader(name, source), origin=source.file or None)
        spec.has_location = bool(source.file)
        spec.submodule_search_locations = list(source.folders) or None
        return spec


class _Loader(SourceFileLoader):
    """A loader that takes a module's code from the snapshot. A package's data files still come from the disk."""

    def __init__(self, name: str, source: Source) -> None:
        super().__init__(name, source.file or str(Path(source.folders[0], "__init__.py")))
        self._text = source.text

    def get_code(self, name: str) -> CodeType:
        """Compile the module's saved source, ignoring its file on disk."""
        return compile(self._text, self.path, "exec", dont_inherit=True)

    def get_source(self, name: str) -> str:
        """Return the saved source, so that a traceback can quote its lines on a machine that lacks the file."""
        return importlib.util.decode_source(self._text)

"""Importing a user's modules as they were when a run began, whatever has become of their files."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from mnar.bench.code.sources import Source


class Snapshot(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, sources: dict[str, Source], folder: Path | None = None) -> None:
        self.sources = sources
        self._folder = folder  # a plugin's
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """In here its modules stand in for any of the same names, so two plugins may each have a utils.py."""
        if self._folder and str(self._folder) not in sys.path:
            sys.path.append(str(self._folder))  # for imports that no reading of the code could foresee
        hidden = self._take_modules()
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = self._take_modules()
            sys.modules.update(hidden)

    def _take_modules(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self.sources if name in sys.modules}

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.sources, self._folder)

    # Python's import system calls these.

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        source = self.sources[name]
        spec = ModuleSpec(name, self, origin=source.file or None)
        spec.has_location = bool(source.file)
        spec.submodule_search_locations = list(source.folders) or None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        exec(compile(source.text, source.file, "exec", dont_inherit=True), vars(module))

    def get_source(self, name: str) -> str:
        """Lets a traceback quote its lines on a machine that lacks the file."""
        return importlib.util.decode_source(self.sources[name].text)

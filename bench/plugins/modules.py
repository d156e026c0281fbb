"""Running a plugin's file, or an installed module, from a snapshot of its code."""

import hashlib
import importlib
import sys
from pathlib import Path
from types import ModuleType

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import PLUGIN_PREFIX, Code
from mnar.bench.code.snapshot import Snapshot
from mnar.bench.code.sources import Source, Sources, is_users_own, scan
from mnar.bench.code.watching import watching
from mnar.datasets.errors import InputError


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

"""Loading a plugin file, carrying a method to a worker, and saying where its code went wrong."""

import hashlib
import inspect
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import cloudpickle

from mnar.bench.code.fingerprint import is_users_own
from mnar.datasets.errors import InputError
from mnar.methods.method import Method


def load_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: the plugin cannot be read: {error.strerror}.") from None
    return _execute(str(path.resolve()), source)


def _execute(file: str, source: bytes) -> ModuleType:
    # A name of its own, so that a plugin called random.py shadows nothing.
    module = ModuleType(f"mnar_plugin_{hashlib.sha256(file.encode()).hexdigest()[:12]}")
    vars(module).update(__file__=file, __source__=source)
    sys.modules[module.__name__] = module
    if (folder := str(Path(file).parent)) not in sys.path:
        sys.path.append(folder)  # lets it import a file that lies beside it
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(explain(error, file)) from None
    return module


@dataclass(frozen=True)
class Parcel:
    """A method as bytes, for a worker that may share no disk with the driver."""

    pickled: bytes
    file: str = ""
    source: bytes = b""

    @staticmethod
    def of(method: type[Method]) -> "Parcel":
        module = sys.modules.get(method.__module__) or ModuleType("unnamed")
        if source := getattr(module, "__source__", None):
            return Parcel(cloudpickle.dumps(method), str(module.__file__), source)
        if module.__name__ == "__main__" or not is_users_own(module):
            return Parcel(cloudpickle.dumps(method))
        cloudpickle.register_pickle_by_value(module)
        try:
            return Parcel(cloudpickle.dumps(method))
        finally:
            cloudpickle.unregister_pickle_by_value(module)

    def open(self) -> type[Method]:
        if self.source:
            _execute(self.file, self.source)
        method: type[Method] = cloudpickle.loads(self.pickled)
        return method


def file_of(method: type) -> str:
    functions = (member for member in vars(method).values() if inspect.isfunction(member))
    files = [each.__code__.co_filename for each in functions if each.__name__ in ("fit", "predict", "loss", "step")]
    return files[0] if files else getattr(sys.modules.get(method.__module__), "__file__", None) or "<notebook>"


def origin(method: type) -> str:
    """The file and line that define a class."""
    try:
        return f"{Path(file_of(method)).name}, line {inspect.getsourcelines(method)[1]}"
    except (OSError, TypeError):
        return f"{Path(file_of(method)).name}, class {method.__name__}"


def explain(error: BaseException, file: str) -> str:
    """An exception in one line, placed at the last line of `file` that it passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{Path(error.filename).name}, line {error.lineno}: SyntaxError: {error.msg}"
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    place = f"{Path(file).name}, line {lines[-1]}" if lines else Path(file).name
    return f"{place}: {type(error).__name__}: {' '.join(str(error).split())[:500]}"

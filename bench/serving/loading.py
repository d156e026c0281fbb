"""Opening a saved model: a model file, or a pickle."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from mnar.bench.serving.model import Fitted
from mnar.bench.serving.model_file import read_model
from mnar.datasets.errors import InputError

# A pickled model names one of these first. Any other pickle is refused unread.
_PICKLED_AS = (b"mnar.bench.results.fitted", b"mnar.bench.serving.model")


def load_model(path: Path, *, allow_code: bool, warn: Callable[[str], None]) -> Fitted:
    with opened(path) as file:
        return model_in(path, file, allow_code=allow_code, lazily=False, warn=warn)


def opened(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def model_in(path: Path, file: BinaryIO, *, allow_code: bool, lazily: bool, warn: Callable[[str], None]) -> Fitted:
    def unpickled(content: bytes, what: str) -> Any:
        if not allow_code:
            raise InputError(
                f"{path} {what}, which could run any code. It was not loaded. "
                "If you trust its source, add --allow-code, or allow_code=True in Python."
            )
        warn(f"{path} {what}. Loading it runs its code with your rights, so load only files that you trust.")
        try:
            return pickle.loads(content)
        except ImportError as error:
            raise InputError(f"{path} needs a library that is not installed: {error}.") from error
        except Exception as error:
            raise InputError(f"{path} {what}, which is damaged or cannot be opened on this machine: {error}") from error

    start = file.read(64)
    if any(name in start for name in _PICKLED_AS):
        model = unpickled(start + file.read(), "is a pickle")
        if not isinstance(model, Fitted):
            raise InputError(f"{path} is a pickle of a {type(model).__name__}, not of a single model.")
        return model
    facts, scorer = read_model(path, file, lazily=lazily)
    return Fitted(facts, unpickled(scorer, "holds a plugin as a pickle") if isinstance(scorer, bytes) else scorer)

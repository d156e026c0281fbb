"""Saying where in a user's code something went wrong."""

import inspect
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path


def file_of(component: type) -> str:
    """A notebook's class has no file but its functions' cell."""
    if file := getattr(sys.modules.get(component.__module__), "__file__", None):
        return str(file)
    written = (each for name, each in vars(component).items() if inspect.isfunction(each) and not name.startswith("__"))
    return next((function.__code__.co_filename for function in written), "<notebook>")


def origin(component: type) -> str:
    """The file and line that define a class."""
    try:
        return f"{Path(file_of(component)).name}, line {inspect.getsourcelines(component)[1]}"
    except (OSError, TypeError):
        return f"{Path(file_of(component)).name}, class {component.__name__}"


def explain(error: BaseException, files: Sequence[str]) -> str:
    """An exception in one line, placed at the last line of `files` that it passed through, or else at the first."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{Path(error.filename).name}, line {error.lineno}: SyntaxError: {error.msg}"
    place = Path(files[0]).name
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename in files:
            place = f"{Path(frame.f_code.co_filename).name}, line {line}"
    return f"{place}: {type(error).__name__}: {' '.join(str(error).split())[:500]}"

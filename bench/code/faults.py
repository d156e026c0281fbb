"""Finds the file and the line of a user's code that an error message should name."""

import inspect
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path


def file_of(component: type) -> str:
    """Return the file that defines a class, or the name of the notebook cell that defines its methods."""
    if file := getattr(sys.modules.get(component.__module__), "__file__", None):
        return str(file)
    for name, member in vars(component).items():
        if inspect.isfunction(member) and not name.startswith("__"):
            return member.__code__.co_filename
    return "<notebook>"


def origin(component: type) -> str:
    """Return where a class is defined, as in "plugin.py, line 7". If the line is unknown, name the class instead."""
    try:
        return f"{Path(file_of(component)).name}, line {inspect.getsourcelines(component)[1]}"
    except (OSError, TypeError):
        return f"{Path(file_of(component)).name}, class {component.__name__}"


def explain(error: BaseException, files: Sequence[str]) -> str:
    """Describe an exception in one line, as in "plugin.py, line 7: KeyError: 'x'".

    The place is the last line in any of `files` that the exception passed through, or else just the first file.
    """
    if isinstance(error, SyntaxError) and error.filename:
        return f"{Path(error.filename).name}, line {error.lineno}: SyntaxError: {error.msg}"
    place = Path(files[0]).name
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename in files:
            place = f"{Path(frame.f_code.co_filename).name}, line {line}"
    return f"{place}: {type(error).__name__}: {' '.join(str(error).split())[:500]}"

"""Errors that are the user's to fix, shown as a short message and never as a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """An error in how a command was used, or in the files that it was given."""


class DatasetUnavailable(InputError):
    """The error for a known dataset whose files are missing. Its message says how to get them."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for an unknown name. It suggests the nearest known name, or else lists them all."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names) or 'none'}."
    return InputError(f"Unknown {kind} '{name}'. {hint}")

"""Errors that are the user's to fix, shown as a short message and never as a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad usage or bad input."""


class DatasetUnavailable(InputError):
    """A known dataset whose files cannot be had. The message says how to get them."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest known one."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names) or 'none'}."
    return InputError(f"Unknown {kind} '{name}'. {hint}")

"""Reads a single cell as a number, an id, a word or a missing value. values.py does so for whole columns."""

import math
import re
import unicodedata

import numpy as np

_TRUTH_VALUES = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_AMBIGUOUS_COMMA = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")  # 1,234, which could be 1234 or 1.234
WORDS_FOR_MISSING = frozenset(r"null (null) none nil nan na n/a #n/a #div/0! <na> \n undefined unknown ? - .".split())  # noqa: SIM905


def parse_number(cell: str) -> float:
    """Parse a text field as a finite number, or return NaN. "true" and "yes" give 1, and "false" and "no" give 0.

    A comma is read as a decimal comma, where it cannot be a thousands separator.
    """
    if "_" in cell or ("," in cell and _AMBIGUOUS_COMMA.fullmatch(cell)):
        return math.nan
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return _TRUTH_VALUES.get(cell.strip().lower(), math.nan)
    return number if math.isfinite(number) else math.nan


def is_number(cell: str) -> bool:
    return not math.isnan(parse_number(cell))


def means_missing(cell: str) -> bool:
    """Whether a cell is blank, or holds a word for a missing value, such as NULL or n/a."""
    return cell.strip().lower() in WORDS_FOR_MISSING or not cell.strip()


def why_not_a_number(cell: str) -> str:
    """Return the end of an error message on why a field is no number, such as "is missing" after "the label"."""
    if _AMBIGUOUS_COMMA.fullmatch(cell):
        return (
            f"'{cell}' could have a decimal comma or a thousands separator. "
            "Write it with a decimal point and no separator"
        )
    return f"'{cell}' is not a number" if cell.strip() else "is missing"


def as_text(value: object) -> str:
    """Return a value of any type as the trimmed text that a CSV file would hold.

    A whole float loses its .0, since pandas turns the id 7 into 7.0 in a column that has a missing value.
    """
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    text = value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)
    return text.strip()


def normalised_word(value: object) -> str:
    """Normalise a value for comparison as text: fold case, Unicode forms and spaces, and drop a final . or !."""
    words = unicodedata.normalize("NFKC", as_text(value)).casefold().split()
    return " ".join(words).rstrip(".!") or as_text(value)

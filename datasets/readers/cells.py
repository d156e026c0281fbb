"""What one cell says: a number, an id, or that nothing is there."""

import math
import re
import unicodedata

import numpy as np

_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")
WORDS_FOR_NOTHING = frozenset(r"null (null) none nil nan na n/a #n/a #div/0! <na> \n undefined unknown ? - .".split())  # noqa: SIM905


def number_in(cell: str) -> float:
    """NaN unless it is a finite number, or true or false. A decimal comma counts, where it can be nothing else."""
    if "_" in cell or ("," in cell and _THOUSANDS.fullmatch(cell)):
        return math.nan
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return _TRUTH.get(cell.strip().lower(), math.nan)
    return number if math.isfinite(number) else math.nan


def is_number(cell: str) -> bool:
    return not math.isnan(number_in(cell))


def is_nothing(cell: str) -> bool:
    return cell.strip().lower() in WORDS_FOR_NOTHING or not cell.strip()


def why_no_number(cell: str) -> str:
    if _THOUSANDS.fullmatch(cell):
        return (
            f"'{cell}' could have a decimal comma or a thousands separator. "
            "Write it with a decimal point and no separator"
        )
    return f"'{cell}' is not a number" if cell.strip() else "is missing"


def as_text(value: object) -> str:
    """A typed value as a CSV file would hold it. pandas turns 7 into 7.0 beside a gap, which is still the id 7."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return (value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value)).strip()


def as_word(value: object) -> str:
    """Without what typing may vary: case, the width of letters and spaces, and a final stop."""
    return " ".join(unicodedata.normalize("NFKC", as_text(value)).casefold().split()).rstrip(".!") or as_text(value)

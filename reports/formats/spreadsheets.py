"""This guard keeps a spreadsheet from running a user's text as a formula, in every CSV file that we write."""

import re

_START_OF_A_FORMULA = re.compile(r"\s*[=+\-@]")
# These texts, such as -0.5 and -PETj4, start like a formula but are harmless, so numbers and ids can stay unchanged.
SIGNED_NUMBER = re.compile(r"\s*[=+\-@]\d+\.?\d*(e-?\d+|%)?")
PLAIN_ID = re.compile(r"\+[0-9]+|[-@][\w-]+")


def escape_formula(text: str, unless: re.Pattern[str] | None = None) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula, except text that `unless` matches."""
    is_harmless = unless is not None and unless.fullmatch(text)
    return f"'{text}" if _START_OF_A_FORMULA.match(text) and not is_harmless else text

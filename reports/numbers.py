"""These functions write numbers as text, for every format."""

import math

_ROUNDING = 2e-6  # as a share of a score. Scores are stored as float32, so a smaller difference is none


def number(value: float, *, like: float | None = None) -> str:
    """Format a score with three to five digits. If `like` is given, use the decimal places that suit that score."""
    return _with_digits_of(value, value if like is None else like, "")


def signed(difference: float, like: float) -> str:
    """Format a difference with its sign, to the precision of a score as large as `like`.

    A real difference never rounds to zero: it gets more digits instead.
    """
    if abs(difference) <= _ROUNDING * abs(like):
        return number(0, like=like)
    text = _with_digits_of(difference, like, "+")
    return text if float(text.replace("−", "-")) else _to_first_digit(difference)


def percent(share: float, decimals: int | None = None) -> str:
    """Format a fraction as a percentage. By default, a smaller fraction gets more decimals."""
    if decimals is None:
        if abs(share) < 0.1:
            decimals = 2
        elif abs(share) < 1:
            decimals = 1
        else:
            decimals = 0
    return f"{share:z.{decimals}%}".replace("-", "−")


def signed_percent(share: float, decimals: int | None = None) -> str:
    """Format a fraction as a percentage with its sign, adding decimals if it would otherwise round to zero."""
    text = percent(abs(share), decimals)
    if abs(share) <= _ROUNDING:
        return text
    if not float(text.removesuffix("%")):
        return f"{_to_first_digit(100 * share)}%"
    return f"+{text}" if share > 0 else f"−{text}"


def rounded_up(bound: float) -> str:
    """Write a positive bound with two significant digits, rounded up so that it stays a bound."""
    exponent = math.floor(math.log10(bound))
    digits = math.ceil(bound / 10.0 ** (exponent - 1))
    return f"{digits * 10.0 ** (exponent - 1):.{max(1 - exponent, 0)}f}"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 run" or "5 runs"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _with_digits_of(value: float, like: float, sign: str) -> str:
    """Format a value to the precision that suits a number as large as `like`. `sign` is "+" to show a plus, or ""."""
    exponent = math.floor(math.log10(abs(like))) if like else 0
    if -4 <= exponent <= 4:
        decimals = min(max(3, 2 - exponent), 4 - exponent)
        text = f"{value:{sign}z.{decimals}f}"
    else:
        text = f"{value / 10.0**exponent:{sign}z.3f}e{exponent}"
    return text.replace("-", "−")


def _to_first_digit(value: float) -> str:
    """Write a value with its sign, up to its first significant digit."""
    decimals = max(-math.floor(math.log10(abs(value))), 0)
    return f"{value:+.{decimals}f}".replace("-", "−")

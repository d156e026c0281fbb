"""The type of a column of features. Its user may declare it, or its file may; otherwise a few rules decide."""

import re

import numpy as np

from mnar.datasets.errors import InputError
from mnar.datasets.features.cells import FeatureCells
from mnar.datasets.readers.cells import as_text, as_word, number_in
from mnar.datasets.readers.times import looks_like_a_date

FEATURE_TYPES = ("number", "category", "tags", "vector", "date", "ignore")
MOST_CATEGORIES = 100  # of a column: the commonest
_OF_RECBOLE = {"token": "category", "token_seq": "tags", "float": "number", "float_seq": "vector"}
_NAMES_CODES = re.compile(
    r"(?i:(^|[\W_])(ids?|zip|tag)|tags|(code|genre)s?|categor(y|ies)|^(index|unnamed\W*\d*))$|[a-z]I[dD]s?$|^(?i:one_?hot)"
)
_QUANTITY, _DIGIT = re.compile(r"[-+]?\W?\d[\d.,]* ?[^\d\s]*"), re.compile(r"\d")
_FEW_VALUES = 10  # so few whole numbers may be codes, whose order means nothing
_MOST_WORDS_FOR_A_GAP = 3
_NEARLY_ALL = 0.8


def type_of(cells: FeatureCells) -> str:
    """Return the type of a column that its user has not declared, or refuse it if the rules cannot decide."""
    if cells.suffix:
        return _OF_RECBOLE[cells.suffix]
    if cells.dtype == "category" or not cells.is_given.any():
        return "category"
    are_codes = _are_codes(cells)
    may_be_numbers = not are_codes and not cells.are_lists
    if may_be_numbers and (kind := _number_or_date(cells)):
        return kind
    lists = [list(map(as_text, parts)) for parts in cells.cut(cells.inspected)]
    if not are_codes and _are_vectors(cells, lists):
        return "vector"
    if _are_tags(cells, lists, are_codes=are_codes):
        return "tags"
    if may_be_numbers and not _has_few_values(cells):
        _refuse_mixed_quantities(cells)
    return "ignore" if cells.is_given.sum() >= max(_NEARLY_ALL * cells.counts.sum(), 2) else "category"


def _are_codes(cells: FeatureCells) -> bool:
    """Whether a column's numbers are codes. Its name or leading zeros show that, unless it has fractions."""
    if any(re.fullmatch(r"-?\d+\.\d*[1-9]\d*", text) for text in cells.sample):
        return False
    return bool(_NAMES_CODES.search(cells.name)) or any(re.fullmatch(r"0\d+", text) for text in cells.sample)


def _number_or_date(cells: FeatureCells) -> str:
    """Return the type of a column of numbers or of dates, or "" for any other. A few words may stand for gaps."""
    numbers, unit = cells.numbers_and_unit
    is_other = cells.is_given & np.isnan(numbers)
    others = list(cells.texts[is_other]) if is_other.any() else []
    words = {as_word(text) for text in others if not _DIGIT.search(text)}
    if len(words) > _MOST_WORDS_FOR_A_GAP or len(words) >= cells.is_given.sum() / 2:
        return ""
    if with_digits := list(filter(_DIGIT.search, others)):
        return "date" if len(others) == cells.is_given.sum() and all(map(looks_like_a_date, with_digits)) else ""
    _refuse_pairs_of_tags(cells)
    are_whole = not np.nansum(numbers[cells.is_given] % 1)
    return "category" if are_whole and not unit and _has_few_values(cells) else "number"


def _refuse_pairs_of_tags(cells: FeatureCells) -> None:
    """Refuse a column of cells such as 20,8 that could be two tags as well as a number with a decimal comma.

    Tags stand on either side of the comma. Only a number can be written as 7,7 or 7,05.
    """
    pairs = [text.split(",") for text in cells.sample if re.fullmatch(r"\d+,\d+", text)]
    if len(pairs) <= _FEW_VALUES or any(first == second or re.match(r"0\d", second) for first, second in pairs):
        return
    on_both_sides = {first for first, _ in pairs} & {second for _, second in pairs}
    if sum(on_both_sides.issuperset(pair) for pair in pairs) > len(pairs) / 2:
        raise InputError(f"'{','.join(pairs[0])}' could be a number with a decimal comma, or two tags")


def _has_few_values(cells: FeatureCells) -> bool:
    return bool(cells.is_given.sum() <= min(_FEW_VALUES, cells.counts.sum() / 2))


def _refuse_mixed_quantities(cells: FeatureCells) -> None:
    """Refuse a column of numbers or dates in mixed forms. Read as categories, they would lose their order."""
    if np.mean([bool(_QUANTITY.fullmatch(text)) or looks_like_a_date(text) for text in cells.sample]) > 0.5:
        is_usual = cells.texts.map(looks_like_a_date).to_numpy(bool)
        is_usual = is_usual if is_usual.mean() > 0.5 else ~np.isnan(cells.numbers_and_unit[0])
        usual, odd = cells.example(cells.is_given & is_usual), cells.example(cells.is_given & ~is_usual)
        raise InputError(
            "the numbers or dates are not all written in one recognised form, as in "
            f"{', '.join(dict.fromkeys([usual, odd]))}"
        )


def _are_vectors(cells: FeatureCells, lists: list[list[str]]) -> bool:
    """Whether the cells are lists of numbers that cannot be tags, since they have fractions or repeats."""
    several = [parts for parts in lists if len(parts) > 1][:100]
    numbers = np.array([number_in(part) for parts in several for part in parts])
    if not several or np.isfinite(numbers).mean() <= _NEARLY_ALL:
        return False
    are_equally_long = len(set(map(len, lists))) == 1
    if np.nansum(numbers % 1) or (are_equally_long and any(len(set(parts)) < len(parts) for parts in several)):
        return True
    if are_equally_long and cells.are_lists:
        raise InputError(f"lists such as {cells.example(cells.is_given)} could be vectors, tags or ranges")
    return False


def _are_tags(cells: FeatureCells, lists: list[list[str]], *, are_codes: bool) -> bool:
    """Whether the cells are lists, or have parts that recombine.

    A part recombines if it stands alone in some cell, or first in one cell and later in another. Tags do that, and the
    parts of a band such as $15,000-$29,999 do not.
    """
    several = [parts for parts in lists if len(parts) > 1]
    if cells.are_lists or (several and cells.separator == "|"):
        return True
    firsts, laters = {parts[0] for parts in lists if parts}, {part for parts in several for part in parts[1:]}
    recombining = (firsts & laters) | {parts[0] for parts in lists if len(parts) == 1}
    if sum(not recombining.isdisjoint(parts) for parts in several) <= len(several) / 2:
        return False
    if cells.separator in ";,":
        return True
    are_few = len(firsts | laters) <= min(len(lists) / 2, MOST_CATEGORIES)  # the words of titles are many
    if are_few and cells.separator == " " and not are_codes:
        raise InputError(f"{' '.join(several[0])!r} could be one category, or several tags")
    return are_few

"""The type of a column of features. Its user may declare it, or its file may; otherwise a few rules decide."""

import re

import numpy as np

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, as_word, number_in
from mnar.datasets.readers.feature_cells import FeatureCells
from mnar.datasets.readers.times import looks_like_a_date

MOST_CATEGORIES = 100  # of a column: the commonest
_OF_RECBOLE = {"token": "category", "token_seq": "tags", "float": "number", "float_seq": "vector"}
_NAMES_CODES = re.compile(
    r"(?i:(^|[\W_])(ids?|zip)|(tag|code|genre)s?|categor(y|ies)|^(index|unnamed\W*\d*))$|[a-z]I[dD]s?$|^(?i:one_?hot)"
)
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*(["'])[^"']*\1\s*:""")
_FEW_VALUES = 10  # so few whole numbers may be codes, whose order means nothing
_MOST_WORDS_FOR_A_GAP = 3
_NEARLY_ALL = 0.8
_CELLS_INSPECTED = 1000


def type_of(cells: FeatureCells) -> str:
    """Return the type of a column that its user has not declared, or refuse it if the rules cannot decide."""
    if cells.suffix:
        return _OF_RECBOLE[cells.suffix]
    if cells.dtype == "category" or not cells.is_given.any():
        return "category"
    are_codes = bool(_NAMES_CODES.search(cells.name))
    kind = "" if are_codes or cells.has_typed_lists else _number_or_date(cells)
    kind = kind or _vector_or_tags(cells, are_codes=are_codes)
    if kind:
        return kind
    is_number = ~np.isnan(cells.numbers_and_unit[0])
    if not are_codes and not _has_few_values(cells) and is_number[cells.is_given].mean() > 0.5:
        examples = cells.example(cells.is_given & is_number), cells.example(cells.is_given & ~is_number)
        raise InputError(f"it has numbers such as {examples[0]}, but also {examples[1]}")
    return "ignore" if cells.is_given.sum() >= max(_NEARLY_ALL * cells.counts.sum(), 2) else "category"


def _number_or_date(cells: FeatureCells) -> str:
    """Words such as "Not available" may stand for a missing one."""
    numbers, unit = cells.numbers_and_unit
    is_other = cells.is_given & np.isnan(numbers)
    others = list(cells.texts[is_other]) if is_other.any() else []
    words = {as_word(text) for text in others if not re.search(r"\d", text)}
    figures = [text for text in others if re.search(r"\d", text)]
    if len(words) > _MOST_WORDS_FOR_A_GAP or len(words) >= cells.is_given.sum() / 2:
        return ""
    if figures:
        return "date" if all(map(looks_like_a_date, figures)) and len(others) == cells.is_given.sum() else ""
    return (
        "category" if _has_few_values(cells) and not unit and not np.nansum(numbers[cells.is_given] % 1) else "number"
    )


def _has_few_values(cells: FeatureCells) -> bool:
    return bool(cells.is_given.sum() <= min(_FEW_VALUES, cells.counts.sum() / 2))


def _vector_or_tags(cells: FeatureCells, *, are_codes: bool) -> str:
    lists = [list(map(as_text, cells.lists[at])) for at in np.flatnonzero(cells.is_given)[:_CELLS_INSPECTED]]
    several, lengths = [parts for parts in lists if len(parts) > 1], {len(parts) for parts in lists if parts}
    if _NESTED.match(cells.texts[cells.is_given].iloc[0]):
        raise InputError(f"its cells hold records or lists of lists, such as {cells.example(cells.is_given)}")
    numbers = np.array([number_in(part) for parts in several[:100] for part in parts])
    if several and not are_codes and np.isfinite(numbers).mean() > _NEARLY_ALL:
        if np.nansum(numbers % 1) or (len(lengths) == 1 and any(len(set(parts)) < len(parts) for parts in several)):
            return "vector"
        if len(lengths) == 1 and cells.are_lists:
            raise InputError(f"lists such as {cells.example(cells.is_given)} could be vectors, tags or bands")
    if cells.are_lists or (several and cells.separator == "|"):
        return "tags"
    # Tags recombine: one stands alone in some cell, or first in one and later in another. No part of a band does.
    firsts, laters = {parts[0] for parts in lists if parts}, {part for parts in several for part in parts[1:]}
    moving = (firsts & laters) | {parts[0] for parts in lists if len(parts) == 1}
    if sum(not moving.isdisjoint(parts) for parts in several) <= len(several) / 2:
        return ""
    if cells.separator in ";,":
        return "tags"
    if len(firsts | laters) > min(len(lists) / 2, MOST_CATEGORIES):  # names and titles have spaces too
        return ""
    if cells.separator == " " and not are_codes:
        raise InputError(f"{' '.join(several[0])!r} could be one category, or several tags")
    return "tags"

"""Chooses the type of a column of features that its user has not declared, from its file's own types or by rules."""

import re

import numpy as np

from mnar.datasets.errors import InputError
from mnar.datasets.features.cells import FeatureCells
from mnar.datasets.readers.cells import as_text, normalised_word, parse_number
from mnar.datasets.readers.times import looks_like_a_date

FEATURE_TYPES = ("number", "category", "tags", "vector", "date", "ignore")
MOST_CATEGORIES = 100  # only this many of a column's categories or tags become features: the commonest
_FROM_RECBOLE_TYPE = {"token": "category", "token_seq": "tags", "float": "number", "float_seq": "vector"}
_NAME_OF_CODES = re.compile(
    r"(?i:(^|[\W_])(ids?|zip|tag)|tags|(code|genre)s?|categor(y|ies)"  # ends as in author_id, postcode, subgenres
    r"|^(index|unnamed\W*\d*))$"  # index, "Unnamed: 0"
    r"|[a-z]I[dD]s?$"  # authorId
    r"|^(?i:one_?hot)"  # onehot_feat3
)
_QUANTITY = re.compile(r"[-+]?\W?\d[\d.,]* ?[^\d\s]*")  # 12, $1,200, 1.5k or "45 min"
_FRACTION = re.compile(r"-?\d+\.\d*[1-9]\d*")  # 2.5, but not 2.0
_DIGIT = re.compile(r"\d")
_FEW_VALUES = 10  # so few whole numbers may be codes, whose order means nothing
_MOST_WORDS_FOR_MISSING = 3  # a column of numbers may have this many distinct words, such as TBD, for a missing one
_NEARLY_ALL = 0.8


def infer_type(cells: FeatureCells) -> str:
    """Infer whether a feature column is a number, category, tags, vector or date, or should be ignored.

    This is for a column whose type the user has not declared. It is refused if the rules cannot decide.
    """
    if cells.recbole_type:
        return _FROM_RECBOLE_TYPE[cells.recbole_type]
    if cells.dtype == "category" or not cells.is_observed.any():
        return "category"
    are_codes = _are_codes(cells)
    may_be_numbers = not are_codes and not cells.are_lists
    if may_be_numbers:
        kind = _type_if_numbers_or_dates(cells)
        if kind:
            return kind
    lists = [list(map(as_text, parts)) for parts in cells.split_into_parts(cells.sample_positions)]
    if not are_codes and _are_vectors(cells, lists):
        return "vector"
    if _are_tags(cells, lists, are_codes=are_codes):
        return "tags"
    if may_be_numbers and not _has_few_values(cells):
        _refuse_mixed_quantities(cells)
    nearly_all_differ = cells.is_observed.sum() >= max(_NEARLY_ALL * cells.counts.sum(), 2)
    return "ignore" if nearly_all_differ else "category"


def _are_codes(cells: FeatureCells) -> bool:
    """Whether a feature column holds identifiers, such as postcodes, rather than quantities.

    Its name or leading zeros show that, unless it has fractions.
    """
    if any(map(_FRACTION.fullmatch, cells.sample)):
        return False
    return bool(_NAME_OF_CODES.search(cells.name)) or any(re.fullmatch(r"0\d+", text) for text in cells.sample)


def _type_if_numbers_or_dates(cells: FeatureCells) -> str:
    """Return the type of a feature column that holds numbers or dates, or "" if it holds neither.

    The type is "number" or "date", or "category" if there are only a few distinct whole numbers. A few words among them
    may stand for missing values.
    """
    numbers, unit = cells.numbers_and_unit
    n_observed = cells.is_observed.sum()
    is_non_number = cells.is_observed & np.isnan(numbers)
    non_numbers = list(cells.texts[is_non_number]) if is_non_number.any() else []
    words = {normalised_word(text) for text in non_numbers if not _DIGIT.search(text)}
    if len(words) > _MOST_WORDS_FOR_MISSING or len(words) >= n_observed / 2:
        return ""
    if with_digits := list(filter(_DIGIT.search, non_numbers)):
        return "date" if len(non_numbers) == n_observed and all(map(looks_like_a_date, with_digits)) else ""
    _refuse_pairs_of_tags(cells)
    are_whole = not np.nansum(numbers[cells.is_observed] % 1)
    return "category" if are_whole and not unit and _has_few_values(cells) else "number"


def _refuse_pairs_of_tags(cells: FeatureCells) -> None:
    """Refuse a feature column whose values, such as "20,8", could be either two tags or the decimal 20.8.

    The same tags appear on both sides of the comma. Only a number can be written as 7,7 or 7,05.
    """
    pairs = [text.split(",") for text in cells.sample if re.fullmatch(r"\d+,\d+", text)]
    if len(pairs) <= _FEW_VALUES or any(first == second or re.match(r"0\d", second) for first, second in pairs):
        return
    on_both_sides = {first for first, _ in pairs} & {second for _, second in pairs}
    if sum(on_both_sides.issuperset(pair) for pair in pairs) > len(pairs) / 2:
        raise InputError(f"'{','.join(pairs[0])}' could be a number with a decimal comma, or two tags")


def _has_few_values(cells: FeatureCells) -> bool:
    """Whether a column has few distinct values, which on average occur at least twice."""
    return bool(cells.is_observed.sum() <= min(_FEW_VALUES, cells.counts.sum() / 2))


def _refuse_mixed_quantities(cells: FeatureCells) -> None:
    """Refuse a feature column that is mostly numbers or dates, but not written in one recognised format.

    Read as categories, they would lose their order.
    """
    if np.mean([bool(_QUANTITY.fullmatch(text)) or looks_like_a_date(text) for text in cells.sample]) > 0.5:
        is_date = cells.texts.map(looks_like_a_date).to_numpy(bool)
        is_usual = is_date if is_date.mean() > 0.5 else ~np.isnan(cells.numbers_and_unit[0])
        usual = cells.quote_first(cells.is_observed & is_usual)
        odd = cells.quote_first(cells.is_observed & ~is_usual)
        examples = usual if usual == odd else f"{usual}, {odd}"
        raise InputError(f"the numbers or dates are not all written in one recognised form, as in {examples}")


def _are_vectors(cells: FeatureCells, lists: list[list[str]]) -> bool:
    """Whether a feature column holds numeric vectors rather than tags, as fractions or repeated entries show.

    `lists` holds the parts of each sampled cell. Other lists of numbers in brackets, all of one length, are refused.
    """
    multipart = [parts for parts in lists if len(parts) > 1][:100]
    numbers = np.array([parse_number(part) for parts in multipart for part in parts])
    if not multipart or np.isfinite(numbers).mean() <= _NEARLY_ALL:
        return False
    are_equally_long = len(set(map(len, lists))) == 1
    if np.nansum(numbers % 1) or (are_equally_long and any(len(set(parts)) < len(parts) for parts in multipart)):
        return True
    if are_equally_long and cells.are_lists:
        raise InputError(f"lists such as {cells.quote_first(cells.is_observed)} could be vectors, tags or ranges")
    return False


def _are_tags(cells: FeatureCells, lists: list[list[str]], *, are_codes: bool) -> bool:
    """Whether a feature column holds several tags in a value, as in "jazz|rock", rather than one category.

    It does if its cells are lists, or have parts that recombine. `lists` holds the parts of each sampled cell. A part
    recombines if it appears alone in some cell, or first in one cell and later in another. Tags do that, and the parts
    of a band such as $15,000-$29,999 do not.
    """
    multipart = [parts for parts in lists if len(parts) > 1]
    if cells.are_lists or (multipart and cells.separator == "|"):
        return True
    first_parts = {parts[0] for parts in lists if parts}
    later_parts = {part for parts in multipart for part in parts[1:]}
    recombining = (first_parts & later_parts) | {parts[0] for parts in lists if len(parts) == 1}
    if sum(not recombining.isdisjoint(parts) for parts in multipart) <= len(multipart) / 2:
        return False
    if cells.separator in ";,":
        return True
    are_few = len(first_parts | later_parts) <= min(len(lists) / 2, MOST_CATEGORIES)  # the words of titles are many
    if are_few and cells.separator == " " and not are_codes:
        raise InputError(f"{' '.join(multipart[0])!r} could be one category, or several tags")
    return are_few

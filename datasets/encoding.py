"""A column of a table of features as numbers from 0 to 1. It may hold numbers, dates, categories or lists of tags."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import QuantileTransformer

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.readers.cells import as_text, is_nothing
from mnar.datasets.readers.quantities import numbers_in
from mnar.datasets.readers.times import seconds_in
from mnar.datasets.readers.values import numbers_or_nan

MOST_CATEGORIES = 100  # of a column: the most frequent
_MOST_CODES = 10  # so few whole numbers may be codes, whose order means nothing
_QUANTILES = 100
_FEW_STRAYS = 0.1  # cells that are no numbers, in a column of numbers
# Shares of distinct values that make a column an id. Prices and durations are whole numbers too, and mostly distinct.
_ID_AMONG_WORDS, _ID_AMONG_NUMBERS = 0.8, 0.95
_MANY_NUMBERS = 100
_NAMES_CODES = re.compile(r"(?i:(^|[\W_])(ids?|zip)|(tag|code|genre)s?|categor(y|ies))$|[a-z]I[dD]s?$|^(?i:one_?hot)")
_BETWEEN_TAGS = re.compile(r"[|;,]")


@dataclass(frozen=True)
class Encoded:
    kind: str  # numbers or categories; or else why it is no feature
    values: csr_array | None = None
    names: list[str] = field(default_factory=list)
    missing: int = 0
    stray: str = ""  # an example of the cells that are no numbers, in a column that has mostly numbers


def encode(name: str, column: "pd.Series[Any]", learned_from: Mask) -> Encoded:
    """The other rows have no say in it, so that they change no result."""
    if not _NAMES_CODES.search(name) and column.dtype.kind in "biuf":
        return _of_numbers(name, numbers_or_nan(column), learned_from)
    texts = pd.Series([_text(cell) for cell in column], dtype=object)
    is_given, (codes, distinct) = learned_from & (texts != "").to_numpy(), pd.factorize(texts)
    if is_given.any() and not _NAMES_CODES.search(name):
        for read in (numbers_in, _moments_in):
            numbers = read(pd.Series(distinct, dtype=object))[codes]
            strays = texts[is_given & np.isnan(numbers)]
            if len(strays) <= _FEW_STRAYS * is_given.sum():
                return _of_numbers(name, numbers, learned_from, strays.iloc[0] if len(strays) else "")
    return _of_words(name, texts, learned_from)


def _of_numbers(name: str, numbers: Floats, learned_from: Mask, stray: str = "") -> Encoded:
    """By their rank, so that neither the unit nor an outlier matters. A missing one is the median, and is flagged."""
    is_missing = np.isnan(numbers)
    given = numbers[learned_from & ~is_missing]
    distinct = np.unique(given)
    are_whole = bool((distinct % 1 == 0).all())
    if are_whole and len(distinct) <= _MOST_CODES and len(distinct) <= len(given) / 2:
        return _of_words(name, pd.Series(numbers).map(_text), learned_from, stray)
    if len(distinct) < 2:
        return Encoded("constant")
    is_no_chance = len(distinct) >= _MANY_NUMBERS or np.ptp(distinct) < 2 * len(distinct)  # a few prices may all differ
    if are_whole and is_no_chance and len(distinct) >= _ID_AMONG_NUMBERS * len(given):
        return Encoded("an id")
    ranks = QuantileTransformer(n_quantiles=min(_QUANTILES, len(given)), subsample=len(given)).fit(given[:, None])
    columns = {name: np.where(is_missing, 0.5, ranks.transform(numbers[:, None])[:, 0])}
    if missing := int(is_missing[learned_from].sum()):
        columns[f"{name} is missing"] = is_missing
    return Encoded("numbers", csr_array(np.column_stack(list(columns.values()))), list(columns), missing, stray)


def _of_words(name: str, texts: "pd.Series[Any]", learned_from: Mask, stray: str = "") -> Encoded:
    """A column of 0 and 1 for each category or tag that occurs twice or more, but not in every row."""
    codes, cells = pd.factorize(texts)
    tags = pd.Series([_tags_in(cell) for cell in cells], dtype=object).iloc[codes]
    counts = tags[learned_from].explode().value_counts().sort_index().sort_values(ascending=False, kind="stable")
    if len(counts) > 1 and len(counts) >= _ID_AMONG_WORDS * counts.sum():
        return Encoded("an id")
    kept = sorted(counts.index[(counts > 1) & (counts < learned_from.sum())][:MOST_CATEGORIES])
    if not kept:
        return Encoded("constant")
    values = CountVectorizer(analyzer=list, vocabulary=kept, dtype=np.float64).transform(tags)
    missing = int((texts[learned_from] == "").sum())
    return Encoded("categories", csr_array(values), [f"{name}={tag}" for tag in kept], missing, stray)


def _text(cell: Any) -> str:
    """Empty if it is missing."""
    if isinstance(cell, list | tuple | set | np.ndarray):
        return "|".join(map(_text, cell))
    text = "" if pd.isna(cell) is True else as_text(cell)
    return "" if is_nothing(text) else text


def _tags_in(text: str) -> list[str]:
    tags = (" ".join(tag.split()).strip(" []{}'\"").casefold() for tag in _BETWEEN_TAGS.split(text))
    return sorted({re.sub(r"^(-?\d+)\.0$", r"\1", tag) for tag in tags if tag})


def _moments_in(cells: "pd.Series[Any]") -> Floats:
    """In days, and never whole ones, since dates may all differ without being ids."""
    return seconds_in(cells) / 86_400 + 0.5

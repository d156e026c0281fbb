"""Encodes a column of features as numbers from 0 to 1. `ENCODERS` has an encoder for each type of column."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.features.cells import FeatureCells
from mnar.datasets.features.column_types import MOST_CATEGORIES
from mnar.datasets.readers.cells import means_missing, normalised_word
from mnar.datasets.readers.times import parse_times

_QUANTILES = 100
_MOST_MISWRITTEN = 0.05  # the share of numbers or dates in another form that may count as missing


@dataclass(frozen=True)
class EncodedColumn:
    """The numeric features made from one column of a feature file. An unused column has only a remark on why."""

    remark: str  # what became of the column, in words
    names: list[str] = field(default_factory=list)  # the features' names
    values: csr_array | None = None  # a row for each user or item, and a column for each feature
    is_unread: Mask | np.bool_ = np.False_  # the distinct cells that are not of the column's type, so count as missing


ENCODERS: dict[str, Callable[[FeatureCells], EncodedColumn]] = {
    "number": lambda cells: _encode_as_ranks(cells, cells.numbers_and_unit[0]),
    "category": lambda cells: _encode_one_hot(cells, ([text] for text in cells.texts)),
    "tags": lambda cells: _encode_one_hot(cells, cells.split_into_parts()),
    "vector": lambda cells: _encode_vectors(cells, cells.split_into_parts()),
    "date": lambda cells: _encode_as_ranks(cells, _dates_as_numbers(cells)),
}


def _encode_as_ranks(cells: FeatureCells, numbers: Floats) -> EncodedColumn:
    """Encode a numeric feature column as quantiles from 0 to 1, so that neither units nor outliers matter.

    A word counts as missing. The column is refused if it has no numbers, or if many cells have digits but no number.
    """
    is_unread = cells.is_observed & np.isnan(numbers)
    if is_unread.any():
        has_digit = cells.texts.str.contains(r"\d").to_numpy(bool)
        is_miswritten = is_unread & (has_digit | np.isnan(numbers[cells.is_observed]).all())
        if cells.counts[is_miswritten].sum() > _MOST_MISWRITTEN * cells.counts.sum():
            example = cells.quote_first(is_miswritten)
            raise InputError(f"{example} cannot be read. Write every cell like 1200.5 or 2024-01-31")
    observed = numbers[cells.codes[cells.learned_from]]
    observed = observed[~np.isnan(observed), None]
    if len(np.unique(observed)) < 2:
        return EncodedColumn("left out, since it is constant")
    ranker = QuantileTransformer(n_quantiles=min(_QUANTILES, len(observed)), subsample=len(observed)).fit(observed)
    ranks = ranker.transform(numbers[:, None])
    return replace(_encode_with_missing_filled(cells, ranks, 0.5, [cells.name]), is_unread=is_unread)


def _dates_as_numbers(cells: FeatureCells) -> Floats:
    """Return each cell's date as a number, or NaN if it has none. A year alone, such as 1995, is its 1 January."""
    times, _ = parse_times(cells.texts.str.replace(r"^(\d{4})$", r"\1-01-01", regex=True))
    return times


def _encode_vectors(cells: FeatureCells, lists: list[Sequence[Any]]) -> EncodedColumn:
    """Encode a column of numeric vectors as one feature for each dimension, min-max scaled to run from 0 to 1."""
    lengths = np.array(list(map(len, lists)))
    width = lengths[cells.is_observed].max(initial=0)
    if not width:
        return EncodedColumn("left out, since it is empty")
    is_uneven = (lengths > 0) & (lengths != width)
    if is_uneven.any():
        raise InputError(
            f"the longest vector has {width} numbers, but {cells.quote_first(is_uneven)} has {lengths[is_uneven][0]}"
        )
    vectors = np.full((len(lengths), width), np.nan)
    try:
        vectors[lengths > 0] = [_parse_vector(parts) for parts in lists if len(parts)]
        scaled = MinMaxScaler(clip=True).fit(vectors[cells.is_observed]).transform(vectors)
    except (ValueError, TypeError) as error:
        raise InputError(f"a vector must hold only numbers, with none missing ({error})") from None
    means = np.nan_to_num(np.nanmean(scaled[cells.is_observed], axis=0))
    names = [f"{cells.name}[{dimension}]" for dimension in range(width)]
    return _encode_with_missing_filled(cells, scaled, means, names)


def _parse_vector(parts: Sequence[Any]) -> Floats:
    """Parse a vector's entries as floats, allowing decimal commas, and reading words such as "null" as NaN."""
    if isinstance(parts[0], str):
        parts = [np.nan if means_missing(part) else part.replace(",", ".") for part in parts]
    return np.asarray(parts, np.float64)


def _encode_with_missing_filled(cells: FeatureCells, numbers: Floats, filling: Any, names: list[str]) -> EncodedColumn:
    """Build a column's features from `numbers`, imputing NaN with `filling` and adding a missing-value indicator.

    `numbers` has a row for each distinct cell. The indicator is added only if some row of `learned_from` has a NaN.
    """
    values = np.where(np.isnan(numbers), filling, numbers)
    is_missing = np.isnan(numbers).sum(axis=1) > 0
    remarks = [f"{len(names):,} numbers"] if len(names) > 1 else []
    if n_missing := np.count_nonzero(is_missing[cells.codes[cells.learned_from]]):
        values = np.column_stack([values, is_missing])
        names = [*names, f"{cells.name} is missing"]
        remarks.append(f"{n_missing:,} missing")
    return EncodedColumn(", ".join(remarks), names, csr_array(values[cells.codes]))


def _encode_one_hot(cells: FeatureCells, lists: Iterable[Iterable[Any]]) -> EncodedColumn:
    """Encode a column of categories or tags as one 0/1 feature for each common value.

    A value gets a feature if it is among the commonest, occurs at least twice, and is not in every row.
    """
    value_sets = [{_normalised_category(part) for part in parts} - {""} for parts in lists]
    if not any(value_sets):
        return EncodedColumn("left out, since it is empty")
    vectoriser = CountVectorizer(analyzer=list, dtype=np.float64)
    has_value = csr_array(vectoriser.fit_transform(value_sets))
    values = vectoriser.get_feature_names_out()
    counts = cells.counts @ has_value
    usable = np.flatnonzero((counts > 1) & (counts < cells.learned_from.sum()))
    kept = np.sort(usable[np.argsort(-counts[usable], kind="stable")[:MOST_CATEGORIES]])
    if not len(kept):
        return EncodedColumn(f"left out, since {'it is constant' if counts.max() > 1 else 'no value occurs twice'}")
    n_values = np.count_nonzero(counts)
    remark = f"{n_values:,} values" if len(kept) == n_values else f"{len(kept):,} of its {n_values:,} values"
    if max(map(len, value_sets)) > 1:
        remark += f", such as {values[counts.argmax()][:30]!r}"
    if n_missing := cells.learned_from.sum() - cells.counts.sum():
        remark += f", {n_missing:,} missing"
    return EncodedColumn(remark, [f"{cells.name}={value}" for value in values[kept]], has_value[:, kept][cells.codes])


def _normalised_category(value: Any) -> str:
    """Normalise a category or tag so that spellings match, as "Rock" and "rock" or 7.0 and 7. Missing gives ""."""
    text = normalised_word(value).strip(",;")
    return "" if means_missing(text) else re.sub(r"^(-?\d+)[.,]0$", r"\1", text)  # 7.0 becomes 7

"""A column of features as numbers from 0 to 1, by its type."""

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
from mnar.datasets.readers.cells import as_word, is_nothing
from mnar.datasets.readers.times import times_of

_QUANTILES = 100
_FEW_STRAYS = 0.05  # the share of numbers or dates in another form that may count as missing


@dataclass(frozen=True)
class Encoded:
    remark: str  # what became of the column, in words
    names: list[str] = field(default_factory=list)
    values: csr_array | None = None
    is_unread: Mask | np.bool_ = np.False_  # the cells that are not of the column's type, and so count as missing


def _ranks(cells: FeatureCells, numbers: Floats) -> Encoded:
    """Encode numbers by their ranks, so that neither their unit nor an outlier matters."""
    is_unread = cells.is_given & np.isnan(numbers)
    if is_unread.any():
        is_lost = is_unread & (cells.texts.str.contains(r"\d").to_numpy(bool) | np.isnan(numbers[cells.is_given]).all())
        if cells.counts[is_lost].sum() > _FEW_STRAYS * cells.counts.sum():
            raise InputError(f"{cells.example(is_lost)} cannot be read. Write every cell like 1200.5 or 2024-01-31")
    given = numbers[cells.codes[cells.learned_from]]
    given = given[~np.isnan(given), None]
    if len(np.unique(given)) < 2:
        return Encoded("left out, since it is constant")
    ranks = QuantileTransformer(n_quantiles=min(_QUANTILES, len(given)), subsample=len(given)).fit(given)
    return replace(_with_gaps_filled(cells, ranks.transform(numbers[:, None]), 0.5, [cells.name]), is_unread=is_unread)


def _vectors(cells: FeatureCells) -> Encoded:
    """Encode vectors with a feature for each dimension, scaled to run from 0 to 1."""
    lists = cells.cut()
    lengths = np.array(list(map(len, lists)))
    if not (width := lengths[cells.is_given].max(initial=0)):
        return Encoded("left out, since it is empty")
    if (is_uneven := (lengths > 0) & (lengths != width)).any():
        raise InputError(
            f"the longest vector has {width} numbers, but {cells.example(is_uneven)} has {lengths[is_uneven][0]}"
        )
    vectors = np.full((len(lengths), width), np.nan)
    try:
        vectors[lengths > 0] = [_as_floats(parts) for parts in lists if len(parts)]
        scaled = MinMaxScaler(clip=True).fit(vectors[cells.is_given]).transform(vectors)
    except (ValueError, TypeError) as error:
        raise InputError(f"a vector must hold only numbers, with none missing ({error})") from None
    means = np.nan_to_num(np.nanmean(scaled[cells.is_given], axis=0))
    return _with_gaps_filled(cells, scaled, means, [f"{cells.name}[{at}]" for at in range(width)])


def _as_floats(parts: Sequence[Any]) -> Floats:
    if isinstance(parts[0], str):
        parts = [np.nan if is_nothing(part) else part.replace(",", ".") for part in parts]
    return np.asarray(parts, np.float64)


def _with_gaps_filled(cells: FeatureCells, numbers: Floats, filling: Any, names: list[str]) -> Encoded:
    """Fill in each missing number, and add a feature that says where one was."""
    values, is_missing = np.where(np.isnan(numbers), filling, numbers), np.isnan(numbers).sum(axis=1) > 0
    remarks = [f"{len(names):,} numbers"] if len(names) > 1 else []
    if missing := np.count_nonzero(is_missing[cells.codes[cells.learned_from]]):
        values, names = np.column_stack([values, is_missing]), [*names, f"{cells.name} is missing"]
        remarks.append(f"{missing:,} missing")
    return Encoded(", ".join(remarks), names, csr_array(values[cells.codes]))


def _indicators(cells: FeatureCells, lists: Iterable[Iterable[Any]]) -> Encoded:
    """Encode categories or tags one-hot. A value is kept if it is common, occurs twice, and is not in every row."""
    labels = [{_label(part) for part in parts} - {""} for parts in lists]
    if not any(labels):
        return Encoded("left out, since it is empty")
    counter = CountVectorizer(analyzer=list, dtype=np.float64)
    has_label = csr_array(counter.fit_transform(labels))
    counts, names = cells.counts @ has_label, counter.get_feature_names_out()
    usable = np.flatnonzero((counts > 1) & (counts < cells.learned_from.sum()))
    kept = np.sort(usable[np.argsort(-counts[usable], kind="stable")[:MOST_CATEGORIES]])
    found = np.count_nonzero(counts)
    if not len(kept):
        return Encoded(f"left out, since {'it is constant' if counts.max() > 1 else 'no value occurs twice'}")
    remark = f"{found:,} values" if len(kept) == found else f"{len(kept):,} of its {found:,} values"
    remark += f", such as {names[counts.argmax()][:30]!r}" if max(map(len, labels)) > 1 else ""
    if missing := cells.learned_from.sum() - cells.counts.sum():
        remark += f", {missing:,} missing"
    return Encoded(remark, [f"{cells.name}={name}" for name in names[kept]], has_label[:, kept][cells.codes])


def _label(value: Any) -> str:
    """Write a category or a tag without what typing may vary, such as its case or a final .0."""
    text = as_word(value).strip(",;")
    return "" if is_nothing(text) else re.sub(r"^(-?\d+)[.,]0$", r"\1", text)


ENCODERS: dict[str, Callable[[FeatureCells], Encoded]] = {
    "number": lambda cells: _ranks(cells, cells.numbers_and_unit[0]),
    "category": lambda cells: _indicators(cells, ([text] for text in cells.texts)),
    "tags": lambda cells: _indicators(cells, cells.cut()),
    "vector": _vectors,
    "date": lambda cells: _ranks(cells, times_of(cells.texts.str.replace(r"^(\d{4})$", r"\1-01-01", regex=True))[0]),
}

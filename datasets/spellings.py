"""Ids that differ only in how they are written, as when one file has been through a spreadsheet."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mnar.datasets.dataset import Mask

Names = NDArray[np.str_]
_WITH_APOSTROPHE = re.compile(r"'\s*[-+=@]")
MANY_MISSPELT = 0.2  # from this share on, ids that would match but for their spelling are refused
_Rewriting = Callable[["pd.Series[str]"], "pd.Series[str]"]


def _replacing(pattern: str, replacement: str = "") -> _Rewriting:
    return lambda ids: ids.str.replace(pattern, replacement, regex=True)


_OF_NUMBERS: dict[str, _Rewriting] = {
    "leading zeros are": _replacing(r"^0+(.)", r"\1"),
    "a final .0 is": _replacing(r"[.,]0+$"),
}
_CASE = "letter case is"
_UNSEEN_IN_TEXT: dict[str, _Rewriting] = {
    "the way that accents are encoded is": lambda ids: ids.str.normalize("NFC"),
    "the kind of space is": lambda ids: _replacing("[ \u00a0\u202f]+", " ")(_replacing("[\u200b\ufeff]")(ids)),
}
_OF_TEXT: dict[str, _Rewriting] = {
    _CASE: lambda ids: ids.str.lower(),
    "accents are": lambda ids: ids.str.normalize("NFKD").str.replace("[\u0300-\u036f]", "", regex=True),
    "quotes, spaces and punctuation are": _replacing("[ -/:-@\\[-`{-~\u00a0\u200b\ufeff]"),
    "a prefix is": _replacing(r"^[^0-9]+0*([0-9]+)$", r"\1"),
}


def _in_every_way(ids: "pd.Series[str]") -> "pd.Series[str]":
    zeros, decimals = _OF_NUMBERS.values()
    for rewrite in (decimals, *_OF_TEXT.values(), zeros):
        ids = rewrite(ids)
    return ids


@dataclass(frozen=True)
class NearMatch:
    ignoring: str  # completes "if … ignored"
    matched: Mask  # which of the strangers
    example: tuple[str, str]  # a stranger, and the known id that it nearly is

    def __str__(self) -> str:
        return f"if {self.ignoring} ignored, as in '{self.example[0]}' and '{self.example[1]}'"


class KnownIds:
    """Ids against which others are checked for their spelling. They are rewritten once, however often that is."""

    def __init__(self, ids: "pd.Index[str]") -> None:
        self.ids = ids

    @cached_property
    def _rewritten(self) -> dict[str, tuple[_Rewriting, "pd.Series[str]", float]]:
        """For each way of spelling: its rewriting, the ids by their rewritten form, and the share that collide."""
        ids, ways = pd.Series(self.ids, dtype="string[pyarrow]"), {}
        for ignoring, rewrite in {**_OF_NUMBERS, **_OF_TEXT, "case, zeros and punctuation are": _in_every_way}.items():
            plain = pd.Index(rewrite(ids), dtype=object)
            ways[ignoring] = rewrite, ids.set_axis(plain)[~plain.duplicated()], plain.duplicated(keep=False).mean()
        return ways

    def near_match(self, strangers: Names) -> NearMatch | None:
        """Return the one difference in spelling that explains the most `strangers`, which are unknown ids."""
        found, given = [], pd.Series(strangers, dtype="string[pyarrow]")
        for ignoring, (rewrite, by_form, colliding) in self._rewritten.items():
            places = by_form.index.get_indexer(pd.Index(rewrite(given), dtype=object))
            matched = places >= 0
            # Short random ids meet by chance, and then the known ones do so among themselves.
            if matched.any() and matched.mean() > 3 * colliding:
                first = matched.argmax()
                found.append(NearMatch(ignoring, matched, (str(strangers[first]), by_form.iloc[places[first]])))
        return max(found, key=lambda each: each.matched.sum(), default=None)


def near_match(strangers: Names, known: Names) -> NearMatch | None:
    return KnownIds(pd.Index(known)).near_match(strangers)


def written_twice(ids: Names) -> NearMatch | None:
    """Those of `ids` that equal another in all but spelling."""
    names = pd.Series(ids, dtype="string[pyarrow]")
    for ignoring, rewrite in {**_OF_NUMBERS, **_UNSEEN_IN_TEXT, _CASE: _OF_TEXT[_CASE]}.items():
        plain = rewrite(names)
        if not (rewritten := (plain != names).to_numpy(bool)).any():
            continue
        order = np.argsort(rewritten, kind="stable")  # the plain spelling is the other one
        matched = plain.iloc[order].duplicated().sort_index().to_numpy()
        if ignoring == _CASE:
            matched = _beyond_chance(matched, plain)
        if matched.any():
            first = matched.argmax()
            other = order[(plain == plain.iloc[first]).to_numpy(bool)[order].argmax()]
            return NearMatch(ignoring, matched, (str(ids[first]), str(ids[other])))
    return None


def _beyond_chance(matched: Mask, ids: "pd.Series[str]") -> Mask:
    """Short random ids differ by letter case alone, and are still two."""
    lengths = ids.str.len().to_numpy(np.int64)
    counts = np.bincount(lengths).astype(np.float64)
    by_chance = counts**2 / 2 / 26.0 ** np.arange(len(counts)).clip(max=100)
    is_telling: Mask = (lengths > 2) & (np.bincount(lengths, matched) > 10 * by_chance)[lengths]
    return matched & is_telling


def without_apostrophe(name: str) -> str:
    """An id as it was before one of our CSV files held it."""
    return name[1:] if _WITH_APOSTROPHE.match(name) else name

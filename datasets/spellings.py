"""Finds ids that differ only in how they are written, as when one file has been through a spreadsheet."""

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
_Rewriting = Callable[["pd.Series[str]"], "pd.Series[str]"]  # removes one kind of difference in spelling from ids


def _replacing(pattern: str, replacement: str = "") -> _Rewriting:
    """Return a function that replaces every match of the regular expression `pattern` in a Series of ids."""
    return lambda ids: ids.str.replace(pattern, replacement, regex=True)


# Each rewriting's key completes the phrase "if … ignored" in a message.
_REWRITINGS_OF_NUMBERS: dict[str, _Rewriting] = {
    "leading zeros are": _replacing(r"^0+(.)", r"\1"),
    "a final .0 is": _replacing(r"[.,]0+$"),
}
_CASE = "letter case is"
_REWRITINGS_OF_INVISIBLES: dict[str, _Rewriting] = {
    "the way that accents are encoded is": lambda ids: ids.str.normalize("NFC"),
    "the kind of space is": lambda ids: _replacing("[ \u00a0\u202f]+", " ")(_replacing("[\u200b\ufeff]")(ids)),
}
_REWRITINGS_OF_TEXT: dict[str, _Rewriting] = {
    _CASE: lambda ids: ids.str.lower(),
    "accents are": lambda ids: ids.str.normalize("NFKD").str.replace("[\u0300-\u036f]", "", regex=True),
    "quotes, spaces and punctuation are": _replacing("[ -/:-@\\[-`{-~\u00a0\u200b\ufeff]"),
    "a prefix is": _replacing(r"^[^0-9]+0*([0-9]+)$", r"\1"),
}


def _rewrite_in_every_way(ids: "pd.Series[str]") -> "pd.Series[str]":
    """Normalise ids by dropping case, accents, punctuation, prefixes, leading zeros and a final .0, all together."""
    zeros, decimals = _REWRITINGS_OF_NUMBERS.values()
    for rewrite in (decimals, *_REWRITINGS_OF_TEXT.values(), zeros):
        ids = rewrite(ids)
    return ids


@dataclass(frozen=True)
class NearMatch:
    """The finding that some ids would equal known ones if one difference in spelling were ignored."""

    ignoring: str  # that difference, in words that complete "if … ignored"
    matched: Mask  # for each id that was checked, whether it would then match
    example: tuple[str, str]  # one such id, and the known id that it would match

    def __str__(self) -> str:
        return f"if {self.ignoring} ignored, as in '{self.example[0]}' and '{self.example[1]}'"


class KnownIds:
    """Known ids, against which unknown ids are checked for other spellings. They are normalised only once."""

    def __init__(self, ids: "pd.Index[str]") -> None:
        self.ids = ids

    @cached_property
    def _rewritten(self) -> dict[str, tuple[_Rewriting, "pd.Series[str]", float]]:
        """The known ids normalised in each way (ignoring case, ignoring leading zeros, …), for looking ids up.

        Each entry holds the normalising function, the ids by their normalised form, and the share that collide.
        """
        ids = pd.Series(self.ids, dtype="string[pyarrow]")
        rewritings = {
            **_REWRITINGS_OF_NUMBERS,
            **_REWRITINGS_OF_TEXT,
            "case, zeros and punctuation are": _rewrite_in_every_way,
        }
        rewritten = {}
        for ignoring, rewrite in rewritings.items():
            plain = pd.Index(rewrite(ids), dtype=object)
            by_form = ids.set_axis(plain)[~plain.duplicated()]
            rewritten[ignoring] = rewrite, by_form, plain.duplicated(keep=False).mean()
        return rewritten

    def near_match(self, unknown_ids: Names) -> NearMatch | None:
        """Find the difference in spelling, such as case, that if ignored makes the most `unknown_ids` known.

        Return None if no difference explains any.
        """
        unknown = pd.Series(unknown_ids, dtype="string[pyarrow]")
        matches = []
        for ignoring, (rewrite, by_form, colliding) in self._rewritten.items():
            places = by_form.index.get_indexer(pd.Index(rewrite(unknown), dtype=object))
            matched = places >= 0
            # Short random ids match by chance, and then the known ones collide among themselves about as often.
            if matched.any() and matched.mean() > 3 * colliding:
                first = matched.argmax()
                matches.append(NearMatch(ignoring, matched, (str(unknown_ids[first]), by_form.iloc[places[first]])))
        return max(matches, key=lambda match: match.matched.sum(), default=None)


def near_match(unknown_ids: Names, known_ids: Names) -> NearMatch | None:
    """Find the difference in spelling, such as case, that if ignored makes the most `unknown_ids` match `known_ids`.

    Return None if no difference explains any.
    """
    return KnownIds(pd.Index(known_ids)).near_match(unknown_ids)


def written_twice(ids: Names) -> NearMatch | None:
    """Find ids that duplicate other ids but for their spelling, such as 007 and 7, or return None if none do.

    Only the first kind of difference that is found is reported.
    """
    names = pd.Series(ids, dtype="string[pyarrow]")
    rewritings = {**_REWRITINGS_OF_NUMBERS, **_REWRITINGS_OF_INVISIBLES, _CASE: _REWRITINGS_OF_TEXT[_CASE]}
    for ignoring, rewrite in rewritings.items():
        plain = rewrite(names)
        is_changed = (plain != names).to_numpy(bool)
        if not is_changed.any():
            continue
        order = np.argsort(is_changed, kind="stable")  # plain spellings come first, so the others count as the repeats
        matched = plain.iloc[order].duplicated().sort_index().to_numpy()
        if ignoring == _CASE:
            matched = _case_matches_beyond_chance(matched, plain)
        if matched.any():
            first = matched.argmax()
            has_same_form = (plain == plain.iloc[first]).to_numpy(bool)
            original = order[has_same_form[order].argmax()]
            return NearMatch(ignoring, matched, (str(ids[first]), str(ids[original])))
    return None


def _case_matches_beyond_chance(matched: Mask, ids: "pd.Series[str]") -> Mask:
    """Filter a mask of ids that duplicate another but for letter case, dropping short ids that may do so by chance.

    Two short random ids may well differ by letter case alone, and still be different ids.
    """
    lengths = ids.str.len().to_numpy(np.int64)
    counts = np.bincount(lengths).astype(np.float64)
    by_chance = counts**2 / 2 / 26.0 ** np.arange(len(counts)).clip(max=100)
    is_telling: Mask = (lengths > 2) & (np.bincount(lengths, matched) > 10 * by_chance)[lengths]
    return matched & is_telling


def without_apostrophe(name: str) -> str:
    """Remove the leading ' that our CSV files add to an id such as =1, which a spreadsheet would run as a formula."""
    return name[1:] if _WITH_APOSTROPHE.match(name) else name

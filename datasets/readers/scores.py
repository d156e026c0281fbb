"""Reading what another system has scored: a user, an item and a score in each row."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mnar.datasets.dataset import Interactions, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import why_no_number
from mnar.datasets.readers.columns import SCORE, Columns, Stated, named, plain_name
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.rows import Ids, Rows, index
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import first_of, ids_in, numbers_or_nan
from mnar.datasets.readers.wanted import FirstRows, PairColumns
from mnar.datasets.spellings import without_apostrophe

_NAMES = re.compile(r"scores?|y?pred(ictions?|icted)?(rating|score)?|est(imate)?")
_FEWEST_RANKS, _MOST_STARS = 3, 10
_SPLIT, _MOST_SPLITS = "split", 1000


@dataclass(frozen=True, eq=False)
class PairScores:
    source: str
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    rows: Interactions  # whose labels are the scores
    understood: str  # which columns were read, in words
    gaps: str  # why some of the file's pairs have no score, for the error if a run needs one of them
    of_splits: dict[int, "PairScores"] = field(default_factory=dict)  # if the file scores each split apart

    def for_split(self, number: int) -> "PairScores":
        if self.of_splits and number not in self.of_splits:
            raise InputError(
                f"{self.source} has a column 'split', but no row for split {number}. Splits are numbered from 0."
            )
        return self.of_splits.get(number, self)

    def among(self, user_ids: NDArray[np.str_], item_ids: NDArray[np.str_]) -> Interactions:
        """Those of these users and items, indexed by their places there."""
        users = pd.Index(user_ids).get_indexer(pd.Index(self.user_ids)).astype(np.int64)[self.rows.users]
        items = pd.Index(item_ids).get_indexer(pd.Index(self.item_ids)).astype(np.int64)[self.rows.items]
        order = np.argsort(users << 32 | items, kind="stable")
        order = order[(users[order] >= 0) & (items[order] >= 0)]
        return Interactions(users[order], items[order], self.rows.labels[order])


def read_scores(given: Path | pd.DataFrame, source: str, stated: Stated) -> PairScores:
    """Read a file of scores. `stated` may name its score, and the log's user and item, whose names it may share."""
    score = stated.get(SCORE, "")
    is_reversed = str(score).startswith("-")
    wanted = _ScoreColumns({**stated, SCORE: str(score)[1:] if is_reversed else score})
    table = read_table(given, source, wanted)
    users, items = (ids_in(table, role, role) for role in ("user", "item"))
    users, items = (Ids(list(map(without_apostrophe, each.names)), each.codes) for each in (users, items))
    scores, name = numbers_or_nan(table.cells["label"]) * (-1 if is_reversed else 1), table.name_of("label")
    splits = _splits_in(table, users, items)
    column = name + (", in which a lower value is better" if is_reversed else "")
    understood = replace(table, understood=f"score = {column}" + (", for each split" if splits else "")).in_words()
    no_number = ""
    if (bad := np.isnan(scores)).any():
        no_number = (
            f" {table.place(int(bad.argmax()))}: the score {why_no_number(first_of(table.cells['label'], bad))}."
        )

    def scores_at(at: Mask | slice) -> PairScores:
        indexed = index(Rows(source, Ids(users.names, users.codes[at]), Ids(items.names, items.codes[at]), scores[at]))
        (rows,), (merged,) = indexed.parts, indexed.merged
        if not score and _are_ranks(rows):
            raise InputError(
                f"{source}: '{name}' holds each user's ranks, so it is unclear whether high or low is better. "
                f"{_advice_on(name)}"
            )
        is_usable, gaps = merged.labels == merged.highest, no_number
        if twice := np.count_nonzero(~is_usable & ~np.isnan(rows.labels)):
            gaps += f" {twice:,} pair(s) have more than one score."
        return PairScores(source, indexed.user_ids, indexed.item_ids, rows.where(is_usable), understood, gaps)

    of_splits = {number: scores_at(is_in_split) for number, is_in_split in splits.items()}
    return replace(of_splits[min(of_splits)], of_splits=of_splits) if of_splits else scores_at(slice(None))


def _splits_in(table: Table, users: Ids, items: Ids) -> dict[int, Mask]:
    """Return the rows of each split, if a column `split` has whole numbers and some pair is scored more than once."""
    if _SPLIT not in table.cells or not pd.Index(users.codes.astype(np.int64) << 32 | items.codes).has_duplicates:
        return {}
    numbers = numbers_or_nan(table.cells[_SPLIT])
    if (numbers % 1 != 0).any() or len(distinct := np.unique(numbers)) > _MOST_SPLITS:
        return {}
    return {int(number): numbers == number for number in distinct}


class _ScoreColumns(PairColumns):
    """A user, an item, and a score that its name or the user points out. A rank or a label must never pass for it."""

    def is_header(self, cells: Sequence[str]) -> bool:
        return all(named(cells, role, self.stated.get(role)) or named(cells, role, None) for role in ("user", "item"))

    def _required(self, names: Sequence[str], source: str) -> Stated:
        if not self.is_header(names):
            raise InputError(
                f"{source}: expected a header with user, item and score, where a higher score ranks first."
            )
        ids = {role: given for role in ("user", "item") if isinstance(given := self.stated.get(role), str)}
        ids = {role: given for role, given in ids.items() if named(names, role, given)}
        score = self.stated[SCORE]
        if str(score).isdecimal() or (score and named(names, "label", score)):
            return ids | {"label": score}
        if len(found := [name.strip() for name in names if _NAMES.fullmatch(plain_name(name))]) == 1:
            return ids | {"label": found[0]}
        taken = [at for role in ("user", "item") for at in named(names, role, ids.get(role))]
        others = [name.strip() for at, name in enumerate(names) if at not in taken and plain_name(name) != _SPLIT]
        choices = found or list(filter(None, others))
        raise InputError(f"{source}: the header does not say which column is the score. {_advice_on(*choices)}")

    def _with_further(self, found: Columns, header: Sequence[str], rows: FirstRows) -> Columns:
        at = [at for at, name in enumerate(header) if plain_name(name) == _SPLIT and at not in found.positions.values()]
        return replace(found, positions=found.positions | {_SPLIT: at[0]}) if at else found


def _advice_on(*names: str) -> str:
    """Say how to state the column of the score, which may be any of these."""
    if not names:
        return "Add a column named score, in which a higher value ranks first."
    name, which = (names[0], "") if len(names) == 1 else ("NAME", f" NAME is one of {', '.join(names)}.")
    higher, lower = (shlex.quote(f"score={sign}{name}") for sign in ("", "-"))
    return f"Add --columns {higher} if a higher value is better, or --columns {lower} if a lower one is.{which}"


def _are_ranks(rows: Interactions) -> bool:
    """Whether each user's scores are ranks from 0 or 1, with or without ties. Either end could then be the best."""
    if (rows.labels % 0.5).any() or not _FEWEST_RANKS <= rows.labels.max() <= len(rows):
        return False
    of_users = pd.Series(rows.labels).groupby(rows.users)
    ways: list[Any] = ["min", "average", "dense"] if rows.labels.max() > _MOST_STARS else ["min", "average"]
    return any(set(np.unique(of_users.rank(way) - rows.labels)) in ({0}, {1}) for way in ways)

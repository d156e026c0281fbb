"""Reading what another system has scored: a user, an item and a score in each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mnar.datasets.dataset import Interactions
from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import ANY_NAME, NONE, PROPENSITY, Columns, Stated, named, plain_name
from mnar.datasets.readers.files import read_file
from mnar.datasets.readers.frames import read_frame
from mnar.datasets.readers.rows import Ids, Rows, index
from mnar.datasets.readers.separators import cells_of, filled, likely_separators
from mnar.datasets.readers.text_layout import TextLayout
from mnar.datasets.readers.values import ids_in, numbers
from mnar.datasets.readers.wanted import PairColumns
from mnar.datasets.spellings import without_apostrophe

_NAMES = ("score", "scores", "prediction", "predictions", "pred", "predicted")


@dataclass(frozen=True, eq=False)
class PairScores:
    source: str
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    rows: Interactions  # whose labels are the scores

    def among(self, user_ids: NDArray[np.str_], item_ids: NDArray[np.str_]) -> Interactions:
        """Those of these users and items, indexed by their places there."""
        users = pd.Index(user_ids).get_indexer(pd.Index(self.user_ids)).astype(np.int64)[self.rows.users]
        items = pd.Index(item_ids).get_indexer(pd.Index(self.item_ids)).astype(np.int64)[self.rows.items]
        order = np.argsort(users << 32 | items, kind="stable")
        order = order[(users[order] >= 0) & (items[order] >= 0)]
        return Interactions(users[order], items[order], self.rows.labels[order])


def read_scores(given: Path | pd.DataFrame, source: str, of_the_log: Stated) -> PairScores:
    """`of_the_log` are the columns that were stated for the log, whose names this table may share."""
    wanted = _ScoreColumns(of_the_log)
    table = read_file(given, source, wanted) if isinstance(given, Path) else read_frame(given, source, wanted)
    users, items = (ids_in(table, role, role) for role in ("user", "item"))
    users, items = (Ids(list(map(without_apostrophe, each.names)), each.codes) for each in (users, items))
    indexed = index(Rows(source, users, items, numbers(table, "label", "the score")))
    (rows,), (merged,) = indexed.parts, indexed.merged
    if (differ := merged.labels != merged.highest).any():
        user, item = indexed.user_ids[rows.users[differ][0]], indexed.item_ids[rows.items[differ][0]]
        raise InputError(
            f"{source}: {differ.sum():,} pair(s) have more than one score, such as the user '{user}' and the item "
            f"'{item}'. Give one for each."
        )
    return PairScores(source, indexed.user_ids, indexed.item_ids, rows)


@dataclass(frozen=True)
class _ScoreColumns:
    """A label may stand beside the score, and must never be taken for it."""

    of_the_log: Stated

    def under(self, header: Sequence[str], source: str, head: pd.DataFrame | None = None) -> Columns:
        columns = self._wanted(header, source).under(header, source, head)
        return _checked(columns, header, source)

    def in_text(self, head: list[str], source: str) -> TextLayout:
        cells = [cell for separator in likely_separators(head) for line in head for cell in cells_of(line, separator)]
        layout = self._wanted(cells, source).in_text(head, source)
        _checked(layout.columns, layout.header or ["?"] * layout.width, source)
        return layout

    def _wanted(self, names: Sequence[str], source: str) -> PairColumns:
        stated = {role: given for role in ("user", "item") if isinstance(given := self.of_the_log.get(role), str)}
        stated = {role: given for role, given in stated.items() if named(names, role, given)}
        score = next((name for name in _NAMES if named(names, "label", name)), ANY_NAME)
        return PairColumns(stated | {"label": score, PROPENSITY: NONE})


def _checked(columns: Columns, header: Sequence[str], source: str) -> Columns:
    name = plain_name(columns.names.get("label", ""))
    is_the_only_one = sum(map(bool, filled(header))) <= 3 and name != "rank"
    if "label" not in columns.positions or not (name in _NAMES or is_the_only_one):
        raise InputError(f"{source}: expected the columns user, item and score, where a higher score ranks first.")
    return columns

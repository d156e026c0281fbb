"""Reads the scores that another system has given, from a file with a user, an item and a score in each row."""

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
from mnar.datasets.readers.cells import why_not_a_number
from mnar.datasets.readers.columns import SCORE, Columns, Stated, matching_columns, plain_name
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.rows import Ids, Rows, index
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import first_marked_cell, ids_in, numbers_or_nan
from mnar.datasets.readers.wanted import FirstRows, PairColumns
from mnar.datasets.spellings import without_apostrophe

# The `plain_name` of a column of scores: score, prediction, ypred, predictedrating, est.
_SCORE_NAME = re.compile(r"scores?|y?pred(ictions?|icted)?(rating|score)?|est(imate)?")
_FEWEST_RANKS = 3
_MOST_STARS = 10  # scores up to this may be stars, which look like dense ranks if a user has given each number of them
_SPLIT = "split"  # the name and the role of the column that says which split a score is for
_MOST_SPLITS = 1000


@dataclass(frozen=True, eq=False)
class PairScores:
    """The scores that one file gives to user-item pairs. A higher score ranks first."""

    source: str  # the file's name, for messages
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    rows: Interactions  # the scored pairs, with their scores as labels
    understood: str  # which columns were read, in words
    gaps: str  # why some of the file's pairs have no score, for the error if a run needs one of them
    scores_by_split: dict[int, "PairScores"] = field(
        default_factory=dict
    )  # each split's scores, if the file has them apart

    def for_split(self, number: int) -> "PairScores":
        """Return the scores for the train/test split with this number, or all scores if they are not by split."""
        if self.scores_by_split and number not in self.scores_by_split:
            raise InputError(
                f"{self.source} has a column 'split', but no row for split {number}. Splits are numbered from 0."
            )
        return self.scores_by_split.get(number, self)

    def among(self, user_ids: NDArray[np.str_], item_ids: NDArray[np.str_]) -> Interactions:
        """Return the scores of only these users and items, as interactions indexed by position in the given arrays.

        They are sorted by user and then item.
        """
        users = pd.Index(user_ids).get_indexer(pd.Index(self.user_ids)).astype(np.int64)[self.rows.users]
        items = pd.Index(item_ids).get_indexer(pd.Index(self.item_ids)).astype(np.int64)[self.rows.items]
        order = np.argsort(users << 32 | items, kind="stable")
        order = order[(users[order] >= 0) & (items[order] >= 0)]
        return Interactions(users[order], items[order], self.rows.labels[order])


def read_scores(data: Path | pd.DataFrame, source: str, stated: Stated) -> PairScores:
    """Read the scores that an outside model gave to user-item pairs, from a file or a DataFrame.

    A pair whose score is not a number, or that has two different scores, is left out. `stated` may name the score's
    column, with a minus if lower is better. The log's stated user and item columns count too, if this file has the same
    names.
    """
    stated_score = stated.get(SCORE, "")
    lower_is_better = str(stated_score).startswith("-")
    wanted = _ScoreColumns({**stated, SCORE: str(stated_score)[1:] if lower_is_better else stated_score})
    table = read_table(data, source, wanted)
    users = _ids_without_apostrophes(table, "user")
    items = _ids_without_apostrophes(table, "item")
    scores = numbers_or_nan(table.cells["label"]) * (-1 if lower_is_better else 1)
    splits = _rows_of_each_split(table, users, items)
    name = table.name_of("label")
    description = f"score = {name}"
    if lower_is_better:
        description += ", in which a lower value is better"
    if splits:
        description += ", for each split"
    understood = replace(table, description=description).in_words()
    bad_score = _explain_first_bad_score(table, np.isnan(scores))

    def scores_of_rows(selected: Mask | slice) -> PairScores:
        """Return the scores in the selected rows, and refuse them if they are ranks whose best end is not stated."""
        its_users, its_items = Ids(users.names, users.codes[selected]), Ids(items.names, items.codes[selected])
        indexed = index(Rows(source, its_users, its_items, scores[selected]))
        rows, merged = indexed.parts[0], indexed.merged[0]
        if not stated_score and _are_ranks(rows):
            raise InputError(
                f"{source}: '{name}' holds each user's ranks, so it is unclear whether high or low is better. "
                f"{_advice_to_state_score(name)}"
            )
        is_usable = merged.labels == merged.highest  # a pair's mean is its highest score only if all its scores agree
        gaps = bad_score
        if conflicts := np.count_nonzero(~is_usable & ~np.isnan(rows.labels)):
            gaps += f" {conflicts:,} pair(s) have more than one score."
        return PairScores(source, indexed.user_ids, indexed.item_ids, rows.where(is_usable), understood, gaps)

    if not splits:
        return scores_of_rows(slice(None))
    of_splits = {number: scores_of_rows(is_in_split) for number, is_in_split in splits.items()}
    return replace(of_splits[min(of_splits)], scores_by_split=of_splits)


def _ids_without_apostrophes(table: Table, role: str) -> Ids:
    """Return a table's user or item ids, without the leading ' that our CSV files add to stop spreadsheet formulas."""
    ids = ids_in(table, role, role)
    return Ids(list(map(without_apostrophe, ids.names)), ids.codes)


def _explain_first_bad_score(table: Table, is_bad: Mask) -> str:
    """Return a sentence for an error that locates a file's first non-numeric score, or "" if there is none."""
    if not is_bad.any():
        return ""
    cell = first_marked_cell(table.cells["label"], is_bad)
    return f" {table.place(int(is_bad.argmax()))}: the score {why_not_a_number(cell)}."


def _rows_of_each_split(table: Table, users: Ids, items: Ids) -> dict[int, Mask]:
    """Group a score file's rows by its `split` column, as a mask for each train/test split's number.

    The dict is empty, and the same scores serve every split, unless that column has whole numbers and some pair is
    scored more than once.
    """
    if _SPLIT not in table.cells or not pd.Index(users.codes.astype(np.int64) << 32 | items.codes).has_duplicates:
        return {}
    numbers = numbers_or_nan(table.cells[_SPLIT])
    if (numbers % 1 != 0).any():
        return {}
    distinct = np.unique(numbers)
    return {int(number): numbers == number for number in distinct} if len(distinct) <= _MOST_SPLITS else {}


def _are_ranks(rows: Interactions) -> bool:
    """Whether a file's scores are really each user's ranks (1, 2, 3, …), so that high might not mean good.

    Ranks may start from 0 or 1, with or without ties.
    """
    if (rows.labels % 0.5).any() or not _FEWEST_RANKS <= rows.labels.max() <= len(rows):
        return False
    by_user = pd.Series(rows.labels).groupby(rows.users)
    tie_rules: list[Any] = ["min", "average", "dense"] if rows.labels.max() > _MOST_STARS else ["min", "average"]
    return any(set(np.unique(by_user.rank(rule) - rows.labels)) in ({0}, {1}) for rule in tie_rules)


class _ScoreColumns(PairColumns):
    """Finds the user, item, score and optional `split` columns of a score file. The score is read as the label.

    The score must be stated or have a usual name, so that a rank or a label never passes for it.
    """

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a line is a score file's header: it names the user and item columns, as stated or as is usual."""
        return all(
            matching_columns(cells, role, self.stated.get(role)) or matching_columns(cells, role, None)
            for role in ("user", "item")
        )

    def _required_columns(self, names: Sequence[str], source: str) -> Stated:
        """Choose a score file's score column, and return it under the key "label", or refuse an unclear header.

        The user and item columns that were stated for the log are returned too, if this file has them.
        """
        if not self.is_header(names):
            raise InputError(
                f"{source}: expected a header with user, item and score, where a higher score ranks first."
            )
        id_columns = {}
        for role in ("user", "item"):
            name_in_log = self.stated.get(role)
            if isinstance(name_in_log, str) and matching_columns(names, role, name_in_log):
                id_columns[role] = name_in_log
        score = self.stated[SCORE]
        if str(score).isdecimal() or (score and matching_columns(names, "label", score)):
            return id_columns | {"label": score}
        usual_names = [name.strip() for name in names if _SCORE_NAME.fullmatch(plain_name(name))]
        if len(usual_names) == 1:
            return id_columns | {"label": usual_names[0]}
        taken = [column for role in ("user", "item") for column in matching_columns(names, role, id_columns.get(role))]
        spare = [
            name.strip() for column, name in enumerate(names) if column not in taken and plain_name(name) != _SPLIT
        ]
        advice = _advice_to_state_score(*(usual_names or filter(None, spare)))
        raise InputError(f"{source}: the header does not say which column is the score. {advice}")

    def _with_optional_columns(self, required: Columns, header: Sequence[str], rows: FirstRows) -> Columns:
        """Return `required` plus the score file's optional `split` column, which numbers the train/test splits.

        A file of scores has no propensities or times.
        """
        for column, name in enumerate(header):
            if plain_name(name) == _SPLIT and column not in required.positions.values():
                return replace(required, positions=required.positions | {_SPLIT: column})
        return required


def _advice_to_state_score(*names: str) -> str:
    """Return advice for an error on how to choose the score column with --columns, given its candidates' `names`."""
    if not names:
        return "Add a column named score, in which a higher value ranks first."
    name = names[0] if len(names) == 1 else "NAME"
    choices = "" if len(names) == 1 else f" NAME is one of {', '.join(names)}."
    higher, lower = shlex.quote(f"score={name}"), shlex.quote(f"score=-{name}")
    return f"Add --columns {higher} if a higher value is better, or --columns {lower} if a lower one is.{choices}"

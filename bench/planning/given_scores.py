"""This module carries out `--scores`, which makes a table's row of another system's scores, and `--write-pairs`.

`--write-pairs` lists the pairs that the other system must score.
"""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mnar.bench.output_files import write_pairs
from mnar.bench.planning.jobs import SEEDS_PER_SPLIT
from mnar.bench.planning.run_data import RunData
from mnar.bench.plugins.loading import LoadedCode
from mnar.bench.plugins.wellformed import is_valid_method_name
from mnar.datasets.dataset import NO_ROWS, Dataset, Floats, Indices, Interactions
from mnar.datasets.errors import InputError
from mnar.datasets.readers.scores import PairScores
from mnar.datasets.spellings import near_match
from mnar.methods.given_scores import GivenScores
from mnar.reports.numbers import counted
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.metrics.pointwise import Mae, Mse
from mnar.studies.metrics.probes import Probe
from mnar.studies.splitters.split import make_split
from mnar.studies.splitters.subsets import Subset

MOST_PAIRS = 50_000_000
_ROWS_AT_ONCE = 2**20
_NEARLY_ALL = 0.95  # the share of scores that must be near the labels' range for them to count as predicted labels


def add_given_scores(data: RunData, code: LoadedCode) -> None:
    """Register each external system's file of scores (--scores) as a method that looks its predictions up there.

    The method is a subclass of `GivenScores`.
    """
    for name, (scores, file) in data.scores.items():
        if not is_valid_method_name(name):
            raise InputError(f"--scores needs a name that is one line of at most 100 characters, not {name!r}.")
        attributes = {
            "name": name,
            "scores": scores,
            "__module__": __name__,
            "title": "Scores from a file",
            "__doc__": f"The scores of {scores.source}, as they are.",
            "seeds_per_split": SEEDS_PER_SPLIT,
        }
        method = type(f"the scores {name}", (GivenScores,), attributes)
        code.add_scores(method, _digest_of(scores), file)


def check_given_scores(tables: list[PlannedTable]) -> list[str]:
    """Check each external system's scores (--scores) against the test rows: raise if unusable, else return warnings."""
    warnings = []
    methods = [_given_scores_of(cell) for table in tables for cell in table.cells]
    for method in dict.fromkeys(filter(None, methods)):
        its_tables = [table for table in tables if any(_given_scores_of(cell) is method for cell in table.cells)]
        numbers = list(range(max(table.study.splits for table in its_tables)))
        # A file that scores each split separately is checked one split at a time.
        groups = [[number] for number in numbers] if method.scores.scores_by_split else [numbers]
        for splits in groups:
            warnings += _check_scores(method.scores.for_split(splits[0]), method.name, its_tables, splits)
    return warnings


def _check_scores(scores: PairScores, name: str, tables: list[PlannedTable], splits: list[int]) -> list[str]:
    """Refuse external scores that miss a tested user-item pair or copy the test labels; return any warning.

    The warning says that the scores seem reversed.
    """
    dataset = _only_dataset(tables)
    rows = scores.among(dataset.user_ids, dataset.item_ids)
    needed = pairs_to_score(tables, splits)
    if missing := needed.where(~needed.also_in(rows)):
        user, item = dataset.user_ids[missing.users[0]], dataset.item_ids[missing.items[0]]
        where = f" in split {splits[0]}" if len(splits) == 1 else ""
        raise InputError(
            f"{scores.source} lacks {len(missing):,} of the {len(needed):,} pairs that {name} must score{where}, "
            f"such as the user '{user}' and the item '{item}'.{_spelling_hint(scores, dataset, missing)}"
            f"{scores.gaps} To list all the pairs, add --write-pairs FILE to this command."
        )
    tested = dataset.unbiased or dataset.log
    labels, values = tested.labels[tested.also_in(rows)], rows.labels[rows.also_in(tested)]
    if len(values) and np.ptp(values) and np.array_equal(labels, values):
        raise InputError(
            f"The scores in {scores.source} are the test labels themselves. Give the predictions of {name} instead."
        )
    if not _are_reversed(labels, values):
        return []
    return [
        f"The scores in {scores.source} rank disliked items first, so they may be reversed. "
        "In --columns, set score=NAME if higher scores are better, or score=-NAME if lower ones are."
    ]


def _spelling_hint(scores: PairScores, dataset: Dataset, missing: Interactions) -> str:
    """Return a hint for an error message if ids that the scores lack are there under another spelling, else "".

    The hint starts with a space.
    """
    for role, wanted, scored in (
        ("user", dataset.user_ids[np.unique(missing.users)], scores.user_ids),
        ("item", dataset.item_ids[np.unique(missing.items)], scores.item_ids),
    ):
        absent = np.setdiff1d(wanted, scored)
        if len(absent) and (match := near_match(absent, scored)):
            return f" {counted(match.matched.sum(), role)} would be found {match}."
    return ""


def _are_reversed(labels: Floats, scores: Floats) -> bool:
    """Whether the scores' correlation with the labels is negative by more than four standard errors."""
    vary = len(labels) > 1 and np.ptp(labels) > 0 and np.ptp(scores) > 0
    return bool(vary and np.corrcoef(labels, scores)[0, 1] * np.sqrt(len(labels)) < -4)


def metrics_withheld_from(cell: PlannedCell, table: PlannedTable) -> tuple[str, ...]:
    """Return the names of the metrics that do not apply to an external system's scores (--scores).

    These are the metrics that need a model, and also MSE and MAE unless the scores look like predicted labels.
    For a cell of any other method, the tuple is empty.
    """
    if not (method := _given_scores_of(cell)):
        return ()
    label_range = (0, 1) if table.protocol.feedback.binary_labels else table.dataset.label_range
    rows = method.scores.among(table.dataset.user_ids, table.dataset.item_ids)
    on_test_rows = rows.labels[rows.also_in(table.dataset.unbiased or table.dataset.log)]
    predicts_labels = len(on_test_rows) and _look_like_labels(on_test_rows, *label_range)
    kinds = Probe if predicts_labels else (Probe, Mse, Mae)
    return tuple(metric.full_name for metric in table.metrics if isinstance(metric, kinds) or metric.reads_top_lists)


def _look_like_labels(scores: Floats, low: float, high: float) -> bool:
    """Whether the scores could be predictions of labels that run from `low` to `high`.

    A model's predictions may stray a little beyond the range. Probabilities are not ratings, even within the range.
    """
    are_probabilities = scores.min() >= 0 and scores.max() <= 1 and high - low > 2
    are_near = np.abs(scores - (low + high) / 2) <= 0.75 * (high - low)
    return bool(low <= scores.mean() <= high and are_near.mean() >= _NEARLY_ALL and not are_probabilities)


def write_pairs_to_score(tables: list[PlannedTable], path: Path, warn: Callable[[str], None]) -> int:
    """Write the user-item pairs that an external system must score for --scores, and return their number.

    They include all the pairs of a test file, so that the same scores serve any splits of it.
    """
    dataset = _only_dataset(tables)
    pairs = pairs_to_score(tables)
    if not all(table.tests_in_catalogue for table in tables):
        pairs = pairs.joined(dataset.unbiased)
    user_ids, item_ids = pd.Index(dataset.user_ids), pd.Index(dataset.item_ids)
    parts = (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(pairs), _ROWS_AT_ONCE))
    frames = (
        pd.DataFrame({"user": user_ids[pairs.users[part]], "item": item_ids[pairs.items[part]]}) for part in parts
    )
    write_pairs(path, frames, warn)
    return len(pairs)


def pairs_to_score(tables: list[PlannedTable], splits: Collection[int] = ()) -> Interactions:
    """Return the user-item pairs that must be scored to evaluate a model on these splits (by default, all splits).

    The pairs are given by the dataset's indices, and have no labels.
    """
    specs = {
        (table.dataset, replace(cell.split_spec, number=number))
        for table in tables
        for cell in table.cells
        for number in range(table.study.splits)
        if not cell.method_spec.setup.method.needs_sample and (number in splits or not splits)
    }
    pairs = NO_ROWS
    for dataset, spec in specs:
        split = make_split(dataset, spec)
        for subset in split.subsets.values():
            users, items = _pairs_of(subset)
            pairs = pairs.joined(Interactions(split.users[users], split.items[items], np.zeros(len(users))))
            _require_pair_count_within_limit(len(pairs))
    return pairs


def _pairs_of(subset: Subset) -> tuple[Indices, Indices]:
    """Return the users and items to score for these test rows: their own pairs, or each user's candidate items.

    The candidates are returned if the rows are ranked in the catalogue.
    """
    if subset.unranked is None or subset.is_candidate is None:
        return subset.rows.users, subset.rows.items
    users, items = np.unique(subset.rows.users), np.flatnonzero(subset.is_candidate)
    _require_pair_count_within_limit(len(users) * len(items))
    grid = Interactions(users.repeat(len(items)), np.tile(items, len(users)), np.empty(len(users) * len(items)))
    ranked = grid.where(~grid.also_in(subset.unranked))
    return ranked.users, ranked.items


def _require_pair_count_within_limit(count: int) -> None:
    """Refuse a count of user-item pairs that is above the limit for a --scores file."""
    if count > MOST_PAIRS:
        raise InputError(
            f"A file of scores would need at least {count:,} pairs, and the limit is {MOST_PAIRS:,}. "
            "To rank a whole catalogue, write a plugin that calls your system instead, which needs no file."
        )


def _given_scores_of(cell: PlannedCell) -> type[GivenScores] | None:
    """Return the planned method's class if it stands for an external system's scores (--scores), else None."""
    method = cell.method_spec.setup.method
    return method if issubclass(method, GivenScores) else None


def _only_dataset(tables: list[PlannedTable]) -> Dataset:
    """Return the one dataset that all the tables use, and raise InputError if they use several.

    Their ids may mean different users and items.
    """
    if len(names := list(dict.fromkeys(table.dataset.name for table in tables))) > 1:
        raise InputError(
            f"--scores and --write-pairs work on one dataset at a time, but this run has {' and '.join(names)}."
        )
    return tables[0].dataset


def _digest_of(scores: PairScores) -> str:
    """Return a digest of the ids and the scores, those of each split included."""
    arrays = (scores.user_ids, scores.item_ids, *vars(scores.rows).values())
    parts = [hashlib.sha256(array.tobytes()).digest() for array in arrays]
    parts += [f"{number} {_digest_of(of_split)}".encode() for number, of_split in scores.scores_by_split.items()]
    return hashlib.sha256(b"".join(parts)).hexdigest()

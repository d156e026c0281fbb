"""`--scores` and `--write-pairs`: rows that another system has scored, and the pairs that it must."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mnar.bench.output_files import write_pairs
from mnar.bench.planning.jobs import SEEDS_PER_SPLIT
from mnar.bench.planning.run_data import RunData
from mnar.bench.plugins.loading import LoadedCode
from mnar.bench.plugins.wellformed import is_a_name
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
_NEARLY_ALL = 0.95


def add_given_scores(data: RunData, code: LoadedCode) -> None:
    for name, (scores, file) in data.scores.items():
        if not is_a_name(name):
            raise InputError(f"--scores needs a name that is one line of at most 100 characters, not {name!r}.")
        about = {
            "title": "Scores from a file",
            "__doc__": f"The scores of {scores.source}, as they are.",
            "seeds_per_split": SEEDS_PER_SPLIT,
        }
        method = type(
            f"the scores {name}", (GivenScores,), {"name": name, "scores": scores, "__module__": __name__} | about
        )
        code.add_scores(method, _digest_of(scores), file)


def check_given_scores(tables: list[PlannedTable]) -> list[str]:
    """Refuse scores that lack a pair or are the test labels, and return a warning for any that seem reversed."""
    warnings = []
    for method in dict.fromkeys(each for table in tables for cell in table.cells if (each := _given(cell))):
        with_it = [table for table in tables if any(_given(cell) is method for cell in table.cells)]
        numbers = range(max(table.study.splits for table in with_it))
        for splits in [[number] for number in numbers] if method.scores.of_splits else [list(numbers)]:
            warnings += _check(method.scores.for_split(splits[0]), method.name, with_it, splits)
    return warnings


def _check(scores: PairScores, name: str, tables: list[PlannedTable], splits: list[int]) -> list[str]:
    dataset = _only_dataset(tables)
    rows, needed = scores.among(dataset.user_ids, dataset.item_ids), pairs_to_score(tables, splits)
    if missing := needed.where(~needed.also_in(rows)):
        user, item = dataset.user_ids[missing.users[0]], dataset.item_ids[missing.items[0]]
        where = f" in split {splits[0]}" if len(splits) == 1 else ""
        raise InputError(
            f"{scores.source} lacks {len(missing):,} of the {len(needed):,} pairs that {name} must score{where}, "
            f"such as the user '{user}' and the item '{item}'.{_about_spelling(scores, dataset, missing)}"
            f"{scores.gaps} To list all the pairs, add --write-pairs FILE to this command."
        )
    tested = dataset.unbiased or dataset.log
    labels, given = tested.labels[tested.also_in(rows)], rows.labels[rows.also_in(tested)]
    if len(given) and np.ptp(given) and np.array_equal(labels, given):
        raise InputError(
            f"The scores in {scores.source} are the test labels themselves. Give the predictions of {name} instead."
        )
    if not _are_reversed(labels, given):
        return []
    return [
        f"The scores in {scores.source} rank disliked items first, so they may be reversed. "
        "In --columns, set score=NAME if higher scores are better, or score=-NAME if lower ones are."
    ]


def _are_reversed(labels: Floats, scores: Floats) -> bool:
    """Whether the scores' correlation with the labels is negative by more than four standard errors."""
    vary = len(labels) > 1 and np.ptp(labels) > 0 and np.ptp(scores) > 0
    return bool(vary and np.corrcoef(labels, scores)[0, 1] * np.sqrt(len(labels)) < -4)


def metrics_withheld_from(cell: PlannedCell, table: PlannedTable) -> tuple[str, ...]:
    """The metrics that a row of given scores lacks: those that need a model, and errors unless it predicts labels."""
    if not (method := _given(cell)):
        return ()
    label_range = (0, 1) if table.protocol.feedback.binary_labels else table.dataset.label_range
    rows = method.scores.among(table.dataset.user_ids, table.dataset.item_ids)
    on_test_rows = rows.labels[rows.also_in(table.dataset.unbiased or table.dataset.log)]
    kinds = Probe if len(on_test_rows) and _look_like_labels(on_test_rows, *label_range) else (Probe, Mse, Mae)
    return tuple(metric.full_name for metric in table.metrics if isinstance(metric, kinds) or metric.reads_top_lists)


def write_pairs_to_score(tables: list[PlannedTable], path: Path, warn: Callable[[str], None]) -> int:
    """With all those of a test file, so that the same scores serve any splits of it. Returns their number."""
    dataset, pairs = _only_dataset(tables), pairs_to_score(tables)
    if not all(table.tests_in_catalogue for table in tables):
        pairs = pairs.joined(dataset.unbiased)
    user_ids, item_ids = pd.Index(dataset.user_ids), pd.Index(dataset.item_ids)
    parts = (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(pairs), _ROWS_AT_ONCE))
    frames = (pd.DataFrame({"user": user_ids[pairs.users[at]], "item": item_ids[pairs.items[at]]}) for at in parts)
    write_pairs(path, frames, warn)
    return len(pairs)


def pairs_to_score(tables: list[PlannedTable], splits: Collection[int] = ()) -> Interactions:
    """Return the pairs that these splits test, or by default any split, by the dataset's indices and without labels."""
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
        for users, items in (each for subset in split.subsets.values() for each in _pairs_of(subset)):
            pairs = pairs.joined(Interactions(split.users[users], split.items[items], np.zeros(len(users))))
            _require_few_enough(len(pairs))
    return pairs


def _pairs_of(subset: Subset) -> Iterator[tuple[Indices, Indices]]:
    if subset.unranked is None or subset.is_candidate is None:
        yield subset.rows.users, subset.rows.items
        return
    users, items = np.unique(subset.rows.users), np.flatnonzero(subset.is_candidate)
    _require_few_enough(len(users) * len(items))
    grid = Interactions(users.repeat(len(items)), np.tile(items, len(users)), np.empty(len(users) * len(items)))
    ranked = grid.where(~grid.also_in(subset.unranked))
    yield ranked.users, ranked.items


def _require_few_enough(count: int) -> None:
    if count > MOST_PAIRS:
        raise InputError(
            f"A file of scores would need at least {count:,} pairs, and the limit is {MOST_PAIRS:,}. "
            "To rank a whole catalogue, write a plugin that calls your system instead, which needs no file."
        )


def _look_like_labels(scores: Floats, low: float, high: float) -> bool:
    """A model's predictions may stray a little beyond the range. Chances are no ratings, even within it."""
    are_chances = scores.min() >= 0 and scores.max() <= 1 and high - low > 2
    are_near = np.abs(scores - (low + high) / 2) <= 0.75 * (high - low)
    return bool(low <= scores.mean() <= high and are_near.mean() >= _NEARLY_ALL and not are_chances)


def _given(cell: PlannedCell) -> type[GivenScores] | None:
    method = cell.method_spec.setup.method
    return method if issubclass(method, GivenScores) else None


def _only_dataset(tables: list[PlannedTable]) -> Dataset:
    """Two datasets may use the same ids for other users and items."""
    if len(names := list(dict.fromkeys(table.dataset.name for table in tables))) > 1:
        raise InputError(
            f"--scores and --write-pairs work on one dataset at a time, but this run has {' and '.join(names)}."
        )
    return tables[0].dataset


def _about_spelling(scores: PairScores, dataset: Dataset, missing: Interactions) -> str:
    for role, wanted, given in (
        ("user", dataset.user_ids[np.unique(missing.users)], scores.user_ids),
        ("item", dataset.item_ids[np.unique(missing.items)], scores.item_ids),
    ):
        if len(absent := np.setdiff1d(wanted, given)) and (match := near_match(absent, given)):
            return f" {counted(match.matched.sum(), role)} would be found {match}."
    return ""


def _digest_of(scores: PairScores) -> str:
    arrays = (scores.user_ids, scores.item_ids, *vars(scores.rows).values())
    parts = [hashlib.sha256(array.tobytes()).digest() for array in arrays]
    parts += [f"{number} {_digest_of(of_split)}".encode() for number, of_split in scores.of_splits.items()]
    return hashlib.sha256(b"".join(parts)).hexdigest()

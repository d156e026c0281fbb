"""This module carries out `bench data export`.

It writes what another library needs in order to be tuned as our methods are, and then to join a table by --scores.
"""

import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mnar.bench.options import Options
from mnar.bench.output_files import write_pairs
from mnar.bench.overwriting import require_safe_to_write
from mnar.bench.planning.given_scores import pairs_to_score
from mnar.bench.planning.plan import make_plan
from mnar.bench.preflight import check_flags_and_read_data
from mnar.datasets.dataset import Dataset, Interactions
from mnar.datasets.errors import InputError
from mnar.studies.cells import PlannedTable
from mnar.studies.splitters.split import make_split


def export_dataset(options: Options, to: Path, warn: Callable[[str], None]) -> None:
    """Write a dataset as CSV files for another library: its log, each split's validation rows, and pairs to score.

    The pairs to score have no labels. A split's test labels appear only in the other splits' validation files.
    """
    plan = make_plan(replace(options, methods=["naive"]), check_flags_and_read_data(options))
    (table,) = plan.tables
    dataset = table.dataset
    if dataset.is_log_alone:
        raise InputError(
            f"{dataset.name} cannot be exported, since it has no randomly shown rows. "
            "Its test rows are held out of the log, so exporting the log would reveal them."
        )
    frames = _frames_by_file_name(table)
    if to.exists() and not to.is_dir():
        raise InputError(f"--to needs a folder, but {to} is a file.")
    require_safe_to_write([to / name for name in frames], plan.files(), "Choose another --to.")
    if taken := [to / name for name, frame in frames.items() if _exists_with_other_content(to / name, frame)]:
        raise InputError(
            f"{taken[0]} already exists, and would be overwritten. Choose another --to, or remove that file."
        )
    for name, frame in frames.items():
        write_pairs(to / name, [frame], warn)
        print(f"{to / name}: {len(frame):,} rows")
    print(_next_steps(table, options, to / "pairs.csv"))


def _frames_by_file_name(table: PlannedTable) -> dict[str, pd.DataFrame]:
    """Return the DataFrames to export, by file name: the log, each split's validation rows, and the pairs to score."""
    dataset, numbers = table.dataset, range(table.study.splits)
    splits = [make_split(dataset, replace(table.identity.split, number=number, binarised=False)) for number in numbers]
    frames = {"log.csv": _frame_of_ids_and_labels(dataset, splits[0].log)}
    frames |= {
        f"validation-{number}.csv": _frame_of_ids_and_labels(dataset, splits[number].validation.rows)
        for number in numbers
    }
    frames["pairs.csv"] = pd.concat(
        _frame_of_ids(dataset, pairs_to_score([table], [number])).assign(split=number) for number in numbers
    )
    return frames


def _frame_of_ids(dataset: Dataset, rows: Interactions) -> pd.DataFrame:
    """Return a DataFrame of the rows' original user and item ids, in place of their indices."""
    return pd.DataFrame({"user": dataset.user_ids[rows.users], "item": dataset.item_ids[rows.items]})


def _frame_of_ids_and_labels(dataset: Dataset, rows: Interactions) -> pd.DataFrame:
    """Return a DataFrame of the rows' original user and item ids, and their labels."""
    return _frame_of_ids(dataset, rows).assign(label=rows.labels)


def _exists_with_other_content(file: Path, frame: pd.DataFrame) -> bool:
    """Whether the CSV file exists and differs from `frame`, so that overwriting it would lose something."""
    if not file.exists():
        return False
    try:
        return not pd.read_csv(file, dtype=dict(frame.dtypes)).equals(frame.reset_index(drop=True))
    except ValueError:
        return True


def _next_steps(table: PlannedTable, options: Options, pairs: Path) -> str:
    """Return the advice printed after an export: how to train on the files, and the command to evaluate the scores."""
    command = [replace(options, scores=[("mine", pairs)]).command()]
    if options.data_dir:
        command.append(shlex.join(["--data-dir", str(options.data_dir)]))
    return (
        f"A label above {table.dataset.positive_above:g} is a like. For each split, train on the log and tune on that "
        f"split's validation file only, since the other validation files hold some of its test rows.\n"
        f"Add a column named score to {pairs.name}, with each split's rows scored by that split's model. Then run:\n"
        f"  {' '.join(command)}"
    )

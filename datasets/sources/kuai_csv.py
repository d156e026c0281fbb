"""Reads the large, machine-written CSV files of KuaiRand and KuaiRec."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from mnar.datasets.dataset import Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.rows import Ids, Rows
from mnar.datasets.sources.official import OfficialFile

PAIR = ["user_id", "video_id"]


def read_columns(file: OfficialFile, required: Sequence[str], nullable: Sequence[str] = ()) -> pd.DataFrame:
    """Read user_id, video_id and the named numeric columns of a KuaiRand or KuaiRec CSV file.

    Only the `nullable` columns may have missing values.
    """
    types = dict.fromkeys(PAIR, pa.int32()) | dict.fromkeys([*required, *nullable], pa.float64())
    options = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
    with file.open() as stream:
        try:
            frame: pd.DataFrame = pyarrow.csv.read_csv(stream, convert_options=options).to_pandas()
        except pa.ArrowKeyError:
            raise InputError(f"{file.name}: a column is missing. The file needs {', '.join(types)}.") from None
    if frame.empty:
        raise InputError(f"{file.name}: the file has a header but no rows.")
    for column in (*PAIR, *required):
        refuse_rows(file, ~np.isfinite(frame[column].to_numpy()), f"{column} is missing")
    return frame


def refuse_rows(file: OfficialFile, is_bad: Mask, cause: str) -> None:
    """Raise an InputError that names the line of the first bad row, if there is one."""
    if is_bad.any():
        raise InputError(f"{file.name}, line {is_bad.argmax() + 2}: {cause}.")


def rows_in_frame(frame: pd.DataFrame, label: str, source: str) -> Rows:
    """Convert a DataFrame's user_id, video_id and `label` columns to `Rows`. `source` names them in messages."""
    return Rows(source, Ids.of(frame["user_id"]), Ids.of(frame["video_id"]), frame[label].to_numpy())

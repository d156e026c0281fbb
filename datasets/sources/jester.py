"""Jester: the users who rated all 100 jokes are a full matrix of graded ratings. Its biased log is drawn by us."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from mnar.datasets.dataset import STARS, Dataset, Floats, Interactions, numbered_ids
from mnar.datasets.errors import InputError
from mnar.datasets.readers.workbooks import require_workbook_within_limits
from mnar.datasets.sources.official import Official, OfficialFile, differing_counts

_JOKES = 100
_UNRATED = 99  # what the file has in place of a missing rating
_LOWEST, _HIGHEST = -10.0, 10.0
_DENSITY = 0.1  # the share of the matrix that is drawn as the log
_SEED = 20_010_000  # no split has this seed. If one did, its validation rows would be drawn from the logged cells
_BEST_OVER_WORST = 4.5  # the best rating is this many times as likely to be logged as the worst, as in the simulator
_CITATION = """@article{goldberg2001eigentaste,
  author = {Goldberg, K. and Roeder, T. and Gupta, D. and Perkins, C.},
  title = {Eigentaste: A Constant Time Collaborative Filtering Algorithm},
  journal = {Information Retrieval}, year = {2001}}"""


def _read_jester(files: list[OfficialFile]) -> Dataset:
    """Build Jester from the users who rated every joke, sampling a biased log that favours liked and popular jokes."""
    (file,) = files
    everyone = _read_ratings(file)
    is_complete = (everyone != _UNRATED).all(axis=1)
    if is_complete.all() or not is_complete.any():
        raise InputError(
            f"{file.name}: expected users who rated every joke, and users who did not. Is the file cut short?"
        )
    matrix = everyone[is_complete]
    popularity = (everyone[~is_complete] != _UNRATED).sum(axis=0)
    exposure = (1 + popularity) * _BEST_OVER_WORST ** (matrix / (_HIGHEST - _LOWEST))
    propensities = np.minimum(_DENSITY * exposure / exposure.mean(), 1).ravel()
    is_logged = np.random.default_rng(_SEED).random(matrix.size) < propensities
    cells = Interactions(*np.divmod(np.arange(matrix.size), _JOKES), matrix.ravel())
    return Dataset(
        name="jester",
        log=cells.where(is_logged),
        unbiased=cells,
        user_ids=numbered_ids(len(everyone))[is_complete],
        item_ids=numbered_ids(_JOKES),
        label_range=(_LOWEST, _HIGHEST),
        standard_range=STARS,  # the methods' search spaces are made for this scale
        positive_above=0.0,
        propensities=propensities[is_logged],
        binary_budget=0.02,
        fully_observed=True,
        log_is_drawn=True,
        citation=_CITATION,
        caveat=(
            "Jester's ratings are real, but we simulate which of them are in the log, "
            "and its users are those who chose to rate every joke."
        ),
        notes=(
            f"the log is {_DENSITY:.0%} of the matrix, drawn with a chance that rises with rating and popularity",
            f"{np.count_nonzero(~is_complete):,} users who left jokes unrated are used only to measure that popularity",
        ),
        warnings=differing_counts(users=(len(everyone), 24_983)),
    )


def _read_ratings(file: OfficialFile) -> Floats:
    """Read and check Jester's user-by-joke rating matrix, without its first column, which counts a user's ratings."""
    with file.open() as stream:
        table = pd.read_csv(stream, header=None) if file.name.endswith(".csv") else _read_first_sheet(stream, file.name)
    ratings: Floats = table.dropna(how="all").apply(pd.to_numeric, errors="coerce").to_numpy(float)[:, 1:]
    if ratings.shape[1] != _JOKES or not ((np.abs(ratings) <= _HIGHEST) | (ratings == _UNRATED)).all():
        raise InputError(
            f"{file.name}: expected no header, and for each user a count and {_JOKES} ratings from −10 to 10, with "
            f"{_UNRATED} for no rating. In a CSV file, the values must be separated by commas."
        )
    return ratings


def _read_first_sheet(stream: IO[bytes], name: str) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        workbook = Path(folder, name)  # it may come from an archive, and the check of its size needs a file
        workbook.write_bytes(stream.read())
        require_workbook_within_limits(workbook, name)
        try:
            return pd.read_excel(workbook, header=None, engine="calamine")
        except CalamineError as error:
            raise InputError(f"{name} cannot be read as a workbook: {error}") from None


JESTER = Official(
    name="jester",
    licence="free for research, when acknowledged",
    layouts=[("jester-data-1.xls",), ("jester-data-1.xlsx",), ("jester-data-1.csv",)],
    read=_read_jester,
    download=None,
    how_to_get=(
        "is not downloaded for you. Download the first file of Dataset 1 from "
        "https://eigentaste.berkeley.edu/dataset/, and put it (unchanged, or saved as jester-data-1.csv)"
    ),
)

"""CM100k: ratings of randomly assigned tracks, of which the ones that a user already knew make a biased log."""

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Dataset, Indices, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.rows import Ids, Rows, index
from mnar.datasets.sources.official import Download, Official, OfficialFile, differing_counts

_RANDOM_ROWS_PER_USER = 20
_CITATION = """@inproceedings{canamares2018crowd,
  author = {Cañamares, R. and Castells, P.},
  title = {Should {I} Follow the Crowd? {A} Probabilistic Analysis of the Effectiveness of Popularity
           in Recommender Systems},
  booktitle = {SIGIR}, year = {2018}}"""


def _read_cm100k(files: list[OfficialFile]) -> Dataset:
    """Build CM100k: sample each user's ratings as test rows, and use the remaining familiar tracks as the log.

    A track is familiar if the user already knew it.
    """
    (file,) = files
    table = _read_ratings(file)
    users, tracks = Ids.of(table["user"]), Ids.of(table["track"])
    indexed = index(
        Rows(file.name, users, tracks, table["rating"].to_numpy(float)),
        Rows(file.name, users, tracks, table["known"].to_numpy(float)),
    )
    ratings, known = indexed.parts
    drawn = _sample_test_rows(ratings.users)
    log = ratings.where(~drawn & (known.labels > 0))
    if not len(log):
        raise InputError(
            f"{file.name}: no rating of a track that its user already knew is left for the log. Is the file cut short?"
        )
    return Dataset(
        name="cm100k",
        log=log,
        unbiased=ratings.where(drawn),
        user_ids=indexed.user_ids,
        item_ids=indexed.item_ids,
        label_range=(1.0, 4.0),
        positive_above=2.0,
        citation=_CITATION,
        caveat=(
            "CM100k's bias comes from which tracks users already knew, not from what a recommender showed. The split "
            "into log and test rows is ours."
        ),
        notes=(
            f"{_RANDOM_ROWS_PER_USER} rows of each user are drawn as the random rows; the other ratings of tracks that "
            "the user knew are the log",
            f"{len(ratings) - len(log) - drawn.sum():,} other rows are not used, since the user did not know the track",
            *dict.fromkeys(indexed.notes),
        ),
        warnings=differing_counts(rows=(len(table), 103_584)),
    )


def _read_ratings(file: OfficialFile) -> pd.DataFrame:
    """Read and check CM100k's file, with the columns user, track, rating and known (the user knew the track)."""
    with file.open() as stream:
        table = pd.read_csv(stream, sep=r"\s+", header=None, dtype="int64")
    if table.shape[1] != 4 or not (table[2].between(1, 4) & table[3].between(0, 1)).all():
        raise InputError(
            f"{file.name}: expected each row to hold a user, a track, a rating from 1 to 4, "
            "and 0 or 1 for whether the user knew the track."
        )
    return table.set_axis(["user", "track", "rating", "known"], axis="columns")


def _sample_test_rows(users: Indices) -> Mask:
    """Return a mask that samples a fixed number of each user's ratings as test rows, or all if there are fewer.

    `users` is sorted, so the same rows are picked whatever the file's order.
    """
    shuffled = np.lexsort((np.random.default_rng(0).random(len(users)), users))
    drawn = np.zeros(len(users), dtype=bool)
    drawn[shuffled] = np.arange(len(users)) - np.searchsorted(users, users) < _RANDOM_ROWS_PER_USER
    return drawn


CM100K = Official(
    name="cm100k",
    licence="none stated; released for research, and the authors ask to be cited",
    layouts=[("data.txt",)],
    read=_read_cm100k,
    download=Download(
        "https://raw.githubusercontent.com/ir-uam/SIGIR2018/a45528ec5a4bd2a7c338000e078b282ad6a84424"
        "/datasets/cm100k/data.txt",
        "sha256:d8d5f446a9ec6df158bf172426088e609a5c3f63eb87df7b805dd19b7dfa4402",
        "2.4 MB",
    ),
)

"""KuaiRec: watch ratios from a biased log, and from a small block that was shown almost in full."""

from mnar.datasets.dataset import Dataset, Interactions
from mnar.datasets.readers.rows import Rows, index
from mnar.datasets.sources.kuai_csv import read_columns, refuse_rows, rows_in_frame
from mnar.datasets.sources.official import Download, Official, OfficialFile, differing_counts

_CAP = 5.0  # higher watch ratios count as this
_CITATION = """@inproceedings{gao2022kuairec,
  author = {Gao, C. and Li, S. and Lei, W. and Chen, J. and Li, B. and Jiang, P. and He, X. and Mao, J.
            and Chua, T.-S.},
  title = {{KuaiRec}: A Fully-observed Dataset and Insights for Evaluating Recommender Systems},
  booktitle = {CIKM}, year = {2022}}"""


def _read_kuairec(files: list[OfficialFile]) -> Dataset:
    """Build KuaiRec, with big_matrix.csv as the log and the fully observed small_matrix.csv as the test rows."""
    (big, big_count), (small, small_count) = map(_read_distinct_rows, files)
    indexed = index(big, small)
    log, unbiased = (Interactions(part.users, part.items, part.labels.clip(max=_CAP)) for part in indexed.parts)
    return Dataset(
        name="kuairec",
        log=log,
        unbiased=unbiased,
        user_ids=indexed.user_ids,
        item_ids=indexed.item_ids,
        label_range=(0.0, _CAP),
        positive_above=2.0,
        fully_observed=True,
        citation=_CITATION,
        caveat=(
            "KuaiRec's small matrix is a chosen block of users and items, not a uniform sample of the big one. The "
            "CounterCLR paper does not say which label or subset it used, so its scores cannot be compared with these."
        ),
        notes=(
            f"{big_count - len(big.labels) + small_count - len(small.labels):,} exact duplicates dropped",
            *indexed.notes,
            f"{sum((part.labels > _CAP).sum() for part in indexed.parts):,} watch ratios capped at {_CAP:g}",
        ),
        warnings=differing_counts(logged_rows=(big_count, 12_530_806), test_rows=(small_count, 4_676_570)),
    )


def _read_distinct_rows(file: OfficialFile) -> tuple[Rows, int]:
    """Return the file's rows without exact duplicates, and the number of rows before those were dropped."""
    # `time` and `date` only restate `timestamp`.
    frame = read_columns(file, ["watch_ratio"], nullable=["play_duration", "video_duration", "timestamp"])
    refuse_rows(file, frame["watch_ratio"].to_numpy() < 0, "watch_ratio is negative")
    return rows_in_frame(frame.drop_duplicates(), "watch_ratio", file.name), len(frame)


KUAIREC = Official(
    name="kuairec",
    licence="CC BY-SA 4.0",
    layouts=[("big_matrix.csv", "small_matrix.csv")],
    read=_read_kuairec,
    download=Download(
        "https://zenodo.org/records/18164998/files/KuaiRec.zip", "md5:261550d472c48eff4990fb13c0e5bcf7", "432 MB"
    ),
)

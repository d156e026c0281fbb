"""KuaiRand-Pure: clicks on recommended and on randomly inserted short videos."""

from dataclasses import replace

import pandas as pd

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.datasets.features.joining import with_features
from mnar.datasets.readers.rows import index
from mnar.datasets.sources.kuai_csv import PAIR, read_columns, refuse_rows, rows_in_frame
from mnar.datasets.sources.official import Download, Official, OfficialFile, differing_counts

_CITATION = """@inproceedings{gao2022kuairand,
  author = {Gao, C. and others},
  title = {{KuaiRand}: An Unbiased Sequential Recommendation Dataset with Randomly Exposed Videos},
  booktitle = {CIKM}, year = {2022}}"""
# The archive's table of play statistics is left out, since it counts the test labels too.
_ROLE_OF_FEATURE_FILE = {"user_features_pure.csv": "user", "video_features_basic_pure.csv": "item"}
# The columns of the users' and the videos' table of features, by their type.
_COLUMNS_BY_TYPE = {
    "user": {
        "category": (
            "user_active_degree", "is_lowactive_period", "is_live_streamer", "is_video_author", "follow_user_num_range",
            "fans_user_num_range", "friend_user_num_range", "register_days_range",
            *(f"onehot_feat{number}" for number in range(18)),
        ),
        "number": ("follow_user_num", "fans_user_num", "friend_user_num", "register_days"),
    },
    "item": {
        "category": ("video_type", "upload_type", "visible_status", "music_type"),
        "number": ("video_duration", "server_width", "server_height"),
        "date": ("upload_dt",),
        "tags": ("tag",),
        "ignore": ("author_id", "music_id"),  # nearly every video has its own
    },
}  # fmt: skip


def _read_kuairand(files: list[OfficialFile]) -> Dataset:
    """Build KuaiRand-Pure: recommended videos are the log, and randomly shown videos are the test rows.

    The log joins the two standard logs. Any tables of features are added.
    """
    early, late, shown = map(_read_clicks, files[:3])
    logged = pd.concat([early, late], ignore_index=True)
    log, latest = _latest_row_of_each_pair(logged), _latest_row_of_each_pair(shown)
    random = latest[latest["user_id"].isin(log["user_id"]) & latest["video_id"].isin(log["video_id"])]
    if random.empty:
        raise InputError(f"{files[2].name}: no row has both its user and its video in the log.")
    indexed = index(rows_in_frame(log, "is_click", "log"), rows_in_frame(random, "is_click", "random log"))
    dataset = Dataset(
        name="kuairand-pure",
        log=indexed.parts[0],
        unbiased=indexed.parts[1],
        user_ids=indexed.user_ids,
        item_ids=indexed.item_ids,
        label_range=(0.0, 1.0),
        positive_above=0.0,
        binary_labels=True,
        binary_budget=0.05,
        citation=_CITATION,
        notes=(
            f"a repeated pair keeps its latest row: {len(logged) - len(log):,} logged and "
            f"{len(shown) - len(latest):,} random rows dropped",
            f"{len(latest) - len(random):,} random rows dropped whose user or video is not in the log",
            f"{len(indexed.user_ids):,} users, {len(indexed.item_ids):,} items, {len(log):,} logged and "
            f"{len(random):,} random rows; the DIRL paper reports 27,077, 7,551, 1,375,000 and 1,177,026",
        ),
        warnings=differing_counts(logged_rows=(len(logged), 1_436_609), random_rows=(len(shown), 1_186_059)),
    )
    for file in files[3:]:
        dataset = _with_optional_features(dataset, file)
    return dataset


def _with_optional_features(dataset: Dataset, file: OfficialFile) -> Dataset:
    """Add the file's features to the dataset, or only a warning if they cannot be read."""
    try:
        with file.open() as stream:
            table = pd.read_csv(stream, dtype=str)
        role = _ROLE_OF_FEATURE_FILE[file.name]
        types = {name: kind for kind, names in _COLUMNS_BY_TYPE[role].items() for name in names if name in table}
        return with_features(dataset, role, table, file.name, types=types)
    except InputError as error:  # most methods do without it
        return replace(dataset, warnings=(*dataset.warnings, f"an optional file is left out, since {error}"))


def _read_clicks(file: OfficialFile) -> pd.DataFrame:
    frame = read_columns(file, ["is_click", "time_ms"])
    refuse_rows(file, ~frame["is_click"].isin([0, 1]).to_numpy(), "is_click is neither 0 nor 1")
    return frame


def _latest_row_of_each_pair(frame: pd.DataFrame) -> pd.DataFrame:
    # Of two rows at the same instant the click wins, so that row order has no effect.
    return frame.sort_values(["time_ms", "is_click"]).drop_duplicates(PAIR, keep="last")


KUAIRAND_PURE = Official(
    name="kuairand-pure",
    licence="CC BY-SA 4.0",
    layouts=[
        (
            "log_standard_4_08_to_4_21_pure.csv",
            "log_standard_4_22_to_5_08_pure.csv",
            "log_random_4_22_to_5_08_pure.csv",
        )
    ],
    optional=tuple(_ROLE_OF_FEATURE_FILE),
    read=_read_kuairand,
    download=Download(
        "https://zenodo.org/records/10439422/files/KuaiRand-Pure.tar.gz",
        "md5:0820331067a3784d9691136f772b35a7",
        "47 MB",
    ),
)

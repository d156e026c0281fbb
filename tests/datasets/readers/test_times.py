"""Times as people write them, against Python's own calendar."""

import re
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, write

from mnar.bench import InputError
from mnar.datasets.catalog import load_own
from mnar.datasets.description import OwnData

START = datetime(2023, 11, 20, tzinfo=UTC)
MOMENTS = [START + timedelta(minutes=int(minutes)) for minutes in np.random.default_rng(0).permutation(120_000)[:60]]
MOMENTS[3] = START + timedelta(days=3)  # midnight


def as_typed(pattern):
    return lambda moment: pattern.format(moment, hour=(moment.hour - 1) % 12 + 1)


SPELLINGS = {
    "ISO": datetime.isoformat,
    "ISO in many zones": lambda time: time.astimezone(timezone(timedelta(hours=time.minute % 9 - 4))).isoformat(),
    "JavaScript": as_typed("{:%Y-%m-%dT%H:%M:%S}.000Z"),
    "SQL, with midnight as a date": lambda moment: f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00"),
    "BigQuery": as_typed("{:%Y-%m-%d %H:%M:%S} UTC"),
    "Japan": as_typed("{0.year}/{0.month}/{0.day} {0.hour}:{0:%M}"),
    "Germany": as_typed("{:%d.%m.%Y %H:%M}"),
    "Britain": as_typed("{:%d/%m/%Y %H:%M:%S}"),
    "Britain, short": as_typed("{:%d/%m/%y %H:%M}"),
    "Excel in America": as_typed("{0.month}/{0.day}/{0:%y} {0.hour}:{0:%M}"),
    "America": as_typed("{0.month}/{0.day}/{0.year} {hour}:{0:%M:%S %p}"),
    "Oracle": lambda moment: f"{moment:%d-%b-%y %H:%M}".upper(),
    "In words": as_typed("{0:%B} {0.day}, {0.year} {hour}:{0:%M %p}"),
    "Mail": as_typed("{:%a, %d %b %Y %H:%M:%S} GMT"),
    "Goodreads": as_typed("{:%a %b %d %H:%M:%S %z %Y}"),
    "Seconds": lambda moment: int(moment.timestamp()),
    "Nanoseconds": lambda moment: int(moment.timestamp()) * 10**9,
    "Seconds and milliseconds": lambda moment: int(moment.timestamp()) * 1000 ** (moment.minute % 2),
}


def frame(times, name="timestamp"):
    return pd.DataFrame({"user": range(len(times)), "item": 7, "rating": [1, 5] * (len(times) // 2), name: times})


def read(rows, **settings):
    path = write("log.csv", rows if isinstance(rows, str) else rows.to_csv(index=False))
    return load_own(OwnData("log", path, **settings))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_usual_spelling(spelling):
    dataset = read(frame([SPELLINGS[spelling](moment) for moment in MOMENTS], "time"))
    assert dataset.history.times.tolist() == [moment.timestamp() for moment in MOMENTS]
    assert f"from {min(MOMENTS):%Y-%m-%d} to {max(MOMENTS):%Y-%m-%d}" in dataset.notes[0] and not dataset.warnings


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "jsonl"])
def test_typed_times(tmp_path, ending):
    rows, path = frame(pd.to_datetime(MOMENTS).tz_localize(None)), tmp_path / f"log.{ending}"
    if ending == "jsonl":
        rows.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        (rows.to_excel if ending == "xlsx" else rows.to_parquet)(path, index=False)
    for given in (path, frame(pd.to_datetime(MOMENTS).tz_convert("Asia/Tokyo"))):
        assert load_own(OwnData("log", given)).history.times.tolist() == [moment.timestamp() for moment in MOMENTS]


@pytest.mark.parametrize(
    "spell",
    [as_typed("{:%Y%m%d}"), as_typed("{0:%m} {0.day}, {0.year}"), lambda moment: moment.toordinal() - 693_594],
    ids=["compact", "Amazon", "Excel's serial number"],
)
def test_days_keep_their_order(spell):
    times = read(frame([spell(moment) for moment in MOMENTS], "date")).history.times
    assert pd.Series(times).rank().equals(pd.Series([moment.toordinal() for moment in MOMENTS]).rank())


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["01/02/2024", "03/04/2024"], "'01/02/2024'.*day or.*month"),
        (["13/02/2024", "02/14/2024"], "day.*'13/02/2024'.*month.*'02/14/2024'"),
        (["24-01-03", "24-01-29"], "'24-01-03'.*year.*first or last"),
        ([31012024, 1022024], "31012024.*year"),
        (["2024-01-31", "2024-02-01", "2024-02-31", "2024-03-01"], "line 4: .*time '2024-02-31'"),
        (["2024-01-31", "2024-02-01", "", "2024-03-01"], "line 4: .*time.*missing"),
        ([1_700_000_000] * 19 + [0], "line 21: .*time '0'"),
    ],
)
def test_a_doubtful_time_is_refused_only_where_it_is_needed(times, cause):
    with pytest.raises(InputError, match=f"{cause}.*--split random"):
        read(frame(times))
    assert read(frame(times), split="random").history is None
    assert read(frame(times), columns={"time": "none"}).history is None
    assert not read(frame(times), test=frame(times)[:1]).warnings


@pytest.mark.parametrize("dates", [["10.2023", "05.2024"], ["051023", "080524"], ["15Mar2024:07", "16Mar2024:07"]])
def test_dates_that_cannot_be_put_in_order_stop_the_run(dates):
    with pytest.raises(InputError, match="2024-01-31"):
        read(frame(dates, "date"))


def test_which_column_holds_the_times():
    seconds = [int(moment.timestamp()) for moment in MOMENTS]
    rows = frame(seconds, "time_ms").assign(date=20240101, time=3.5, watch_time=2)
    assert read(rows).history.times.tolist() == seconds
    assert read(frame(seconds).assign(user=[*range(30)] * 2).to_csv(index=False, header=False)).history is not None
    assert read(frame(seconds, "when")).history is None and read(frame(MOMENTS, "release date")).history is None
    with pytest.raises(InputError, match="time=Zeitpunkt"):
        read(frame(MOMENTS, "Zeitpunkt"))
    assert read(frame(MOMENTS, "Zeitpunkt"), columns={"time": "Zeitpunkt"}).history.times.tolist() == seconds
    for rows in (frame(MOMENTS, "playedAt").assign(time=3.5), frame(seconds, "rated_on")):
        assert read(rows).history.times.tolist() == load_own(OwnData("log", rows)).history.times.tolist() == seconds
    assert read(frame(seconds, "when"), columns={"time": "when"}).history.times.tolist() == seconds
    with pytest.raises(InputError, match="time=timestamp or time=created_at"):
        read(frame(seconds).assign(created_at=seconds))
    with pytest.raises(InputError, match=r"split by time.*time=NAME"):
        read(frame(seconds, "when"), split="time")
    with pytest.raises(InputError, match=r"no time column.*'wen'"):
        read(frame(seconds, "when"), columns={"time": "wen"})


@pytest.mark.parametrize("times", [[12.5, 3, 40, 7], ["12:30", "14:00"], [1_700_000_000] * 2])
def test_a_duration_or_a_time_of_day_splits_nothing(times):
    dataset = read(frame(times, "time"))
    assert dataset.history is None and re.search("'time'.*no dates", dataset.warnings[0])


@pytest.mark.parametrize("seed", range(3))
def test_last_goes_by_time_and_then_by_the_files_order(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.integers(1, 6, (200, 4)), columns=["user", "item", "rating", "timestamp"])
    for ordered in (rows, rows[::-1]):
        latest = ordered.sort_values("timestamp", kind="stable").groupby(["user", "item"]).rating.last()
        assert read(ordered, repeats="last").log.labels.tolist() == latest.tolist()


@pytest.mark.parametrize(
    ("date", "time", "names", "ending"),
    [
        ("%Y-%m-%d", "%H:%M:%S", ["date", "time"], "csv"),
        ("%d.%m.%Y", "%H:%M", ["Date", "Time"], "csv"),
        ("%m/%d/%Y", "%I:%M %p", ["play_date", "play_time"], "csv"),
        (None, None, ["date", "time"], "parquet"),
        (None, None, ["date", "time"], "xlsx"),
    ],
)
def test_a_date_and_a_time_of_day_are_read_together(tmp_path, date, time, names, ending):
    parts = [(f"{moment:{date}}", f"{moment:{time}}") if date else (moment.date(), moment.time()) for moment in MOMENTS]
    rows, path = frame(MOMENTS).drop(columns="timestamp").join(pd.DataFrame(parts, columns=names)), f"log.{ending}"
    {"csv": rows.to_csv, "parquet": rows.to_parquet, "xlsx": rows.to_excel}[ending](path, index=False)
    for columns in ({}, {"time": names[0]}):
        dataset = load_own(OwnData("log", tmp_path / path, columns=columns))
        assert dataset.history.times.tolist() == [moment.timestamp() for moment in MOMENTS]


@pytest.mark.parametrize("date", ["2024-01-31", "20240131"])
def test_the_last_label_of_a_day_is_that_of_its_latest_time(date):
    text = f"user,item,rating,date,time\n1,1,2,{date},18:00\n1,1,5,{date},9:30\n2,1,4,{date},9:00\n2,1,1,{date},9:00\n"
    assert read(text, repeats="last", split="random").log.labels.tolist() == [2, 1]


def test_the_day_of_an_account_or_of_an_item_is_no_rows_time():
    rows = pd.read_csv(CASES / "split-by-account-date" / "log.csv")
    played = pd.to_datetime(rows.sort_values(["user", "item"]).played_on, utc=True).map(pd.Timestamp.timestamp)
    of_items = rows.assign(created_at=rows.groupby("item").created_at.transform("first"))
    for given in (rows, of_items, of_items.rename(columns={"created_at": "timestamp"}), rows.assign(date="2025-01-31")):
        dataset = read(given)
        assert dataset.history.times.tolist() == played.tolist() and "played_on" in dataset.notes[0]
    alone = rows.drop(columns="played_on")
    assert read(alone).history is None and "'created_at'" in read(alone).warnings[0]
    assert read(alone, columns={"time": "created_at"}).history is not None

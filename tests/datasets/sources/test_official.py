"""The published datasets' readers, on real samples and on small made-up files in the official layouts."""

import hashlib
import http.server
import io
import re
import tarfile
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, lacking, spec_of, two_files, write

from mnar.bench import InputError
from mnar.bench.recording.dataset_summary import in_words
from mnar.datasets.catalog import OFFICIAL, Catalog
from mnar.datasets.errors import DatasetUnavailable
from mnar.datasets.sources.kuairand import _COLUMNS_BY_TYPE
from mnar.datasets.sources.official import Download
from mnar.studies.splitters.split import make_split

COAT = {"coat/train.ascii": "1 0 5\r\n0 4 0\r\n", "coat/test.ascii": "0 2 0\r\n3 0 0\r\n"}
REC_HEADER = "user_id,video_id,play_duration,video_duration,time,date,timestamp,watch_ratio\n"
KUAIREC = {
    "KuaiRec 2.0/data/big_matrix.csv": REC_HEADER
    + "14,148,100,100,2020-07-05 05:27:48.378,20200705.0,1593898068.378,1.0\n" * 2
    + "14,148,400,100,2020-07-06 05:27:48.378,20200706.0,1593984468.378,4.0\n"
    + "14,3,12000,100,,,,120.0\n0,3,50,100,,,,0.5\n",
    "KuaiRec 2.0/data/small_matrix.csv": REC_HEADER + "14,7,300,100,,,,3.0\n",
    "KuaiRec 2.0/data/user_features.csv": "never opened",
}
RAND_HEADER = "video_id,date,user_id,time_ms,is_click,is_like\n"
EARLY, LATE, RANDOM = (f"KuaiRand-Pure/data/{name}" for name in OFFICIAL["kuairand-pure"].layouts[0])
KUAIRAND = {
    EARLY: RAND_HEADER + "5,20220408,1,100,1,0\n6,20220408,2,900,1,0\n",
    LATE: RAND_HEADER + "5,20220422,1,200,0,1\n6,20220422,2,300,0,0\n",
    RANDOM: RAND_HEADER + "6,20220422,1,5,1,0\n6,20220422,1,4,0,0\n5,20220422,99,5,1,0\n77,20220422,1,5,1,0\n",
}


def packed(files, kind):
    buffer = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
            for name, text in files.items():
                info = tarfile.TarInfo(name)
                info.size = len(text)
                archive.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


def load(name, files, kind="nested", cut=None):
    Path("data", name).mkdir(parents=True, exist_ok=True)
    if kind in ("zip", "tar.gz"):
        Path("data", name, f"archive.{kind}").write_bytes(packed(files, kind)[:cut])
    else:
        for path, text in files.items():
            write(Path("data", name, path if kind == "nested" else Path(path).name), text)
    return Catalog.at("data", offline=True).load(name)


def labels(dataset, rows):
    pairs = zip(dataset.user_ids[rows.users], dataset.item_ids[rows.items], strict=True)
    return dict(zip(map(" ".join, pairs), rows.labels, strict=True))


any_packing = pytest.mark.parametrize("kind", ["nested", "flat", "zip", "tar.gz"])


def test_real_coat(coat):
    assert np.bincount(coat.log.labels.astype(int))[1:].tolist() == [1901, 1437, 1717, 1275, 630]
    assert np.bincount(coat.unbiased.labels.astype(int))[1:].tolist() == [1879, 899, 1002, 641, 219]
    assert not coat.notes and not coat.warnings


SIDE = {
    "coat/propensities.ascii": "0.1 0.2 0.3\n0.4 0.5 0.6\n",
    "coat/user_item_features/user_features.ascii": "1 0\n0 1\n",
    "coat/user_item_features/item_features.ascii": "1\n2\n3\n",
}


@any_packing
@pytest.mark.parametrize("cached", [False, True])
def test_coats_features_and_propensities_are_read_where_they_are_present(kind, cached, monkeypatch):
    if cached:
        monkeypatch.setattr("mnar.datasets.cache.WORTH_CACHING_BYTES", 0)
    load("coat", COAT | SIDE, kind)
    coat = Catalog.at("data").load("coat")
    assert coat.propensities.tolist() == [0.1, 0.3, 0.5]
    assert (coat.user_features.tolist(), coat.item_features.tolist()) == ([[1, 0], [0, 1]], [[1], [2], [3]])


def test_coat_does_without_side_files_that_are_absent_or_do_not_fit():
    bare = load("coat", COAT)
    assert bare.propensities is bare.user_features is bare.item_features is None
    partial = load("coat", SIDE | {"coat/propensities.ascii": "0.1 0.2"})
    assert partial.propensities is None and re.search(r"left out.*propensities\.ascii", partial.warnings[-1])
    assert partial.digest == bare.digest and partial.feature_digest != bare.feature_digest


@any_packing
def test_kuairec_drops_exact_duplicates_averages_rewatches_and_keeps_empty_times(kind):
    dataset = load("kuairec", KUAIREC, kind)
    assert labels(dataset, dataset.log) == {"14 148": 2.5, "14 3": 5, "0 3": 0.5}
    assert labels(dataset, dataset.unbiased) == {"14 7": 3}
    for words in ("1 exact duplicates", "1 repeated", "1 watch ratios capped", "12,530,806"):
        assert words in " ".join(dataset.notes + dataset.warnings)


@any_packing
def test_kuairand_keeps_the_latest_row_and_only_logged_users_and_videos(kind):
    dataset = load("kuairand-pure", KUAIRAND, kind)
    assert labels(dataset, dataset.log) == {"1 5": 0, "2 6": 1}
    assert labels(dataset, dataset.unbiased) == {"1 6": 1}
    assert any(re.search("2 random rows.*not in the log", note) for note in dataset.notes)


@any_packing
def test_kuairand_reads_its_tables_of_features_but_not_its_statistics(kind):
    tables = {
        "data/user_features_pure.csv": "user_id,is_live_streamer,weight\n1,-124,0.5\n2,-124,0.7\n3,1,0.9\n",
        "data/video_features_basic_pure.csv": 'video_id,video_duration,tag\n5,8.5,"1,2"\n6,7.5,1\n77,9.5,2\n',
        "data/video_features_statistic_pure.csv": "never opened",
    }
    dataset = load("kuairand-pure", KUAIRAND | tables, kind)
    assert (dataset.user_feature_names, dataset.user_features.tolist()) == (("weight",), [[0], [1]])
    assert (dataset.item_features.tolist(), dataset.new_item_ids.tolist()) == ([[1], [0]], ["77"])


@pytest.mark.parametrize(("layout", "separator", "kind"), [(0, "\t", "tar.gz"), (1, "\t", "flat"), (2, ",", "flat")])
def test_made_up_files_in_yahoos_layouts(layout, separator, kind):
    texts = (text.replace(" ", separator) for text in ("2 10 5\r\n1 9 1\r\n", "1 10 3\r\n"))
    dataset = load("yahoo-r3", dict(zip(OFFICIAL["yahoo-r3"].layouts[layout], texts, strict=True)), kind)
    assert (labels(dataset, dataset.log), labels(dataset, dataset.unbiased)) == ({"2 10": 5, "1 9": 1}, {"1 10": 3})


@pytest.fixture
def samples(data_dir):
    if not (data_dir / "samples").is_dir():
        lacking("needs samples of the Kuai datasets in the data folder")
    return data_dir / "samples"


def test_kuairands_reader_declares_a_type_for_each_of_its_real_columns(data_dir):
    if not (data_dir / "kuairand-subset" / "user_features.parquet").exists():
        lacking("needs kuairand-subset with its tables")
    tables = [pd.read_parquet(data_dir / "kuairand-subset" / f"{role}_features.parquet") for role in ("user", "item")]
    texts = dict(zip(OFFICIAL["kuairand-pure"].optional, (table.to_csv(index=False) for table in tables), strict=True))
    shown = dict(line.split()[:2] for line in load("kuairand-pure", KUAIRAND | texts).feature_columns)
    declared = {
        f"{role}.{name}": kind
        for role, by_type in _COLUMNS_BY_TYPE.items()
        for kind, names in by_type.items()
        for name in names
    }
    assert shown == declared and shown["user.fans_user_num_range"] == "category"


def test_a_run_on_kuairand_shows_its_columns_of_features(capsys):
    log, shown = (pd.read_csv(file) for file in two_files(n_users=100, log_rows=900, test_rows=2500).values())
    log, shown = (
        rows.rename(columns={"user": "user_id", "item": "video_id"}).assign(is_click=1 * (rows.rating > 3), time_ms=1)
        for rows in (log, shown)
    )
    videos = pd.DataFrame({"video_id": range(30), "music_type": [*range(15)] * 2})
    tables = {EARLY: log[::2], LATE: log[1::2], RANDOM: shown, "video_features_basic_pure.csv": videos}
    load("kuairand-pure", {name: table.to_csv(index=False) for name, table in tables.items()})
    flags = "--datasets kuairand-pure --data-dir data --methods bias --protocol binary --splits 1 --dry-run"
    assert cli("run", *flags.split()) == 0
    assert ["item.music_type", "category"] in [line.split()[:2] for line in capsys.readouterr().out.splitlines()]


def test_real_rows_of_kuairand(samples):
    text = (samples / "kuairand-random-log.csv").read_text()
    dataset = load("kuairand-pure", dict.fromkeys(KUAIRAND, text))
    rows = pd.read_csv(io.StringIO(text)).sort_values("time_ms").itertuples()
    assert labels(dataset, dataset.unbiased) == {f"{row.user_id} {row.video_id}": row.is_click for row in rows}


@pytest.mark.slow
def test_real_watch_ratios_of_kuairec_agree_with_the_likes(samples, data_dir):
    rows = [line.split(",") for line in (samples / "kuairec-watch-ratios.csv").read_text().split()]
    text = REC_HEADER + "".join(f"{user},{item},1,1,,,,{ratio}\n" for user, item, ratio in rows)
    dataset, likes = load("kuairec", dict.fromkeys(KUAIREC, text)), Catalog.at(data_dir).load("kuairec-likes")
    liked = labels(likes, likes.unbiased.where(likes.unbiased.labels > 0))
    assert (len(dataset.unbiased), len(likes.unbiased), len(liked)) == (117_113, 1411 * 3327, 217_175)
    assert all((ratio > 2) == (pair in liked) for pair, ratio in labels(dataset, dataset.unbiased).items())


@pytest.mark.parametrize(
    ("name", "files", "packing", "message"),
    [
        ("kuairec", KUAIREC, {"kind": "zip", "cut": 300}, "archive.zip.*damaged"),
        ("kuairand-pure", KUAIRAND, {"kind": "tar.gz", "cut": 200}, "archive.tar.gz.*damaged"),
        ("kuairand-pure", {EARLY: "", LATE: ""}, {}, "Missing: log_random_4_22_to_5_08_pure.csv"),
        ("kuairand-pure", KUAIRAND | {LATE: "user_id,video_id,time_ms\n1,1,1\n"}, {}, "5_08_pure.csv: .*is_click"),
        ("kuairand-pure", KUAIRAND | {LATE: RAND_HEADER + "5,1,1,1,,0\n"}, {}, "line 2: is_click.*missing"),
        ("kuairand-pure", KUAIRAND | {LATE: KUAIRAND[LATE][:-8]}, {}, "5_08_pure.csv.*truncated"),
        ("coat", COAT | {"coat/test.ascii": "0 2 0\n3"}, {}, "test.ascii.*truncated"),
        ("coat", COAT | {"coat/test.ascii": "0 2 9\n3 0 0"}, {}, "test.ascii.*ratings from 1 to 5"),
        ("yahoo-r3", {"train.txt": "1 1 6\n", "test.txt": "1 2 1\n"}, {}, "train.txt, line 1:.*label 6"),
    ],
)
def test_damage_is_named(name, files, packing, message):
    with pytest.raises(InputError, match=message):
        load(name, files, **packing)


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_an_archive_writes_nothing_anywhere(tmp_path, kind):
    load("coat", COAT | {"../../escaped": "x", f"{tmp_path}/absolute": "x"}, kind)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == [f"archive.{kind}"]


@pytest.fixture
def server(monkeypatch):
    """Serves Coat's archive on loopback. Its `body` can be changed, and its `requests` counted."""
    whole = packed(COAT, "zip")

    class Handler(http.server.BaseHTTPRequestHandler):
        body, requests = whole, 0

        def do_GET(self):
            Handler.requests += 1
            Handler.agent = self.headers["User-Agent"]
            self.send_response(200 if self.body else 404)
            self.send_header("Content-Length", str(len(whole)))
            self.end_headers()
            self.wfile.write(self.body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{running.server_port}/coat.zip"
        download = Download(url, f"sha256:{hashlib.sha256(whole).hexdigest()}", "1 kB")
        monkeypatch.setitem(OFFICIAL, "coat", replace(OFFICIAL["coat"], download=download))
        monkeypatch.delenv("BENCH_OFFLINE", raising=False)
        yield Handler
        running.shutdown()


def test_a_download_states_its_terms_and_happens_once_and_never_offline(server, capsys):
    with pytest.raises(DatasetUnavailable, match="bench data fetch coat"):
        Catalog.at("data", offline=True).load("coat")
    assert [len(Catalog.at("data").load("coat").log) for _ in range(2)] == [3, 3]
    assert server.requests == 1 and server.agent.startswith("mnar-bench/")
    printed = capsys.readouterr().err
    assert "1 kB" in printed and "CC BY-NC 4.0" in printed and "100%" in printed


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda body: body[::-1], "checksum"), (lambda body: body[:50], "failed"), (lambda _: b"", "404")],
)
def test_a_bad_download_leaves_nothing(server, change, message):
    server.body = change(server.body)
    with pytest.raises(DatasetUnavailable, match=message):
        Catalog.at("data").load("coat")
    assert not Path("data").exists()


@pytest.fixture
def cm100k_text(data_dir):
    file = data_dir / "cm100k" / "data.txt"
    return file.read_bytes().decode() if file.is_file() else lacking("needs cm100k")


def test_cm100k_is_split_by_its_rule_whatever_the_row_order(cm100k_text):
    dataset = load("cm100k", {"data.txt": cm100k_text})
    assert OFFICIAL["cm100k"].download.checksum == f"sha256:{hashlib.sha256(cm100k_text.encode()).hexdigest()}"
    assert (dataset.n_users, dataset.n_items, dataset.positive_above) == (1054, 1084, 2)
    assert set(np.bincount(dataset.unbiased.users)) == {20} and not dataset.warnings

    lines = [tuple(line.split()) for line in cm100k_text.splitlines()]
    log, unbiased = (
        set(
            zip(
                dataset.user_ids[rows.users], dataset.item_ids[rows.items], map("{:g}".format, rows.labels), strict=True
            )
        )
        for rows in (dataset.log, dataset.unbiased)
    )
    known = {line[:3] for line in lines if line[3] == "1"}
    assert log == known - unbiased and unbiased <= {line[:3] for line in lines}
    assert len(unbiased & known) / len(unbiased) == pytest.approx(len(known) / len(lines), abs=0.01)
    assert load("cm100k", {"data.txt": "\n".join(map(" ".join, reversed(lines)))}).digest == dataset.digest


@pytest.mark.parametrize("text", ["", "1\t2\t3\n", "1\t2\t5\t1\n", "1\t2\t3\t1\n1\t3", "1\t2\t3\t1\n", "<html>"])
def test_a_damaged_cm100k_is_refused(text):
    with pytest.raises(InputError, match=r"data\.txt"):
        load("cm100k", {"data.txt": text})


def test_a_users_own_folder_named_cm100k_goes_first():
    rows = "user,item,rating\n1,1,5\n1,2,1\n2,1,4\n"
    dataset = load("cm100k", {"dataset.toml": 'train = "a.csv"\ntest = "b.csv"', "a.csv": rows, "b.csv": rows})
    assert len(dataset.log) == 3 and Catalog.at("data").status("cm100k") == "your own"


def test_jesters_matrix_is_its_complete_users_and_its_log_is_drawn_as_stated(data_dir):
    if not (data_dir / "jester").is_dir():
        lacking("needs Jester")
    dataset = Catalog.at(data_dir).load("jester")
    log, matrix, weights = dataset.log, dataset.unbiased, 1 / dataset.propensities
    assert (dataset.n_users, len(matrix), dataset.warnings) == (7200, 720_000, ())
    assert (matrix.labels.mean(), (matrix.labels > 0).mean()) == pytest.approx((1.10, 0.61), abs=0.005)
    assert np.array_equal(log.labels, matrix.labels[matrix.also_in(log)]) and log.labels.mean() > 2.5
    assert weights.sum() == pytest.approx(len(matrix), rel=0.02)
    assert np.average(log.labels, weights=weights) == pytest.approx(matrix.labels.mean(), abs=0.15)
    assert "jester (drawn log)" in in_words(dataset)
    split = make_split(dataset, spec_of("binary"))
    assert split.all_validation_rows.also_in(split.log).mean() == pytest.approx(0.1, abs=0.01)


def test_jester_is_the_same_as_a_workbook_and_as_text():
    ratings = np.random.default_rng(0).uniform(-10, 10, (12, 100)).round(2) + 0.0  # no −0
    ratings[::3, 40:] = 99
    table = pd.DataFrame(np.column_stack([(ratings != 99).sum(1), ratings]))
    Path("book/jester").mkdir(parents=True)
    table.to_excel("book/jester/jester-data-1.xlsx", header=False, index=False)
    from_text = load("jester", {"jester-data-1.csv": table.to_csv(header=False, index=False) + "," * 100})
    assert Catalog.at("book").load("jester").digest == from_text.digest
    assert from_text.user_ids.tolist() == ["1", "2", "4", "5", "7", "8", "10", "11"]


@pytest.mark.parametrize("name", ["jester-data-1.csv", "jester-data-1.xls"])
@pytest.mark.parametrize("text", ["", "1;2;3\n", "100" + ",11" * 100, "100" + ",1" * 100, "n" + ",joke" * 100])
def test_a_damaged_jester_is_refused(name, text):
    with pytest.raises(InputError, match=name):
        load("jester", {name: text})


def test_jester_is_never_downloaded_and_says_where_it_is():
    with pytest.raises(DatasetUnavailable, match=r"eigentaste\.berkeley\.edu.* jester/"):
        Catalog.at("data").load("jester")

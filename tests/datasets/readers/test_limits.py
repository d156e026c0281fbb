"""Small files that unpack to far too much. The command refuses each under a cap on its memory and its time."""

import bz2
import contextlib
import gzip
import io
import lzma
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, two_files, write

from mnar.datasets.catalog import Catalog, load_own
from mnar.datasets.description import OwnData
from mnar.datasets.errors import InputError

MOST_MEMORY, MOST_SECONDS = 10**9, 5
TEN_MB_OF_ROWS = b"1234,56,3\n" * 10**6
COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}
# The system ends the process past the cap on its processor time, which a busy machine does not use up sooner.
# The cap starts after the imports, which a test environment has not compiled.
CAPPED = f"""
import resource, sys, time
import mnar.bench.planning.run_data, mnar.bench.preflight, mnar.bench.serving.recommending
from mnar.bench.cli import main
resource.setrlimit(resource.RLIMIT_CPU, (round(time.process_time()) + {MOST_SECONDS},) * 2)
try:
    main()
finally:
    assert "torch" not in sys.modules, "a refusal does not wait for it"
"""


def refusal(*arguments):
    """Return the command's refusal. It is killed if it and its children take more than the cap on memory."""
    with psutil.Popen([sys.executable, "-c", CAPPED, *arguments], stderr=subprocess.PIPE, text=True) as command:
        while command.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [command, *command.children()]
                if sum(process.memory_info().rss for process in family) > MOST_MEMORY:
                    for process in family:
                        process.kill()
            time.sleep(0.01)
        said = command.stderr.read()
    assert command.returncode == 2 and "limit" in said, said
    return said


def repeated(name, part, times):
    Path(name).write_bytes(COMPRESS[Path(name).suffix[1:]](part) * times)  # each format allows streams in a row
    return name


def zipped(name, member, part, times):
    with zipfile.ZipFile(name, "a", zipfile.ZIP_DEFLATED) as archive, archive.open(member, "w") as file:
        for _ in range(times):
            file.write(part)
    return name


def workbook(stray, name="log.xlsx"):
    book = openpyxl.Workbook()
    for row in [("user", "item", "rating"), *((row, row % 7, row % 5 + 1) for row in range(50))]:
        book.active.append(row)
    book.active[stray] = "note"
    book.save(name)
    return name


def parquet_with_ids_of_1_mb(rows, **settings):
    users = pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), ["u" * 10**6])
    table = pa.table({"user": users.cast(pa.string()) if settings else users, "item": range(rows)})
    pq.write_table(table, "log.parquet", compression="zstd", store_schema=False, **settings)
    return "log.parquet"


DELTAS = {"use_dictionary": False, "column_encoding": {"user": "DELTA_BYTE_ARRAY"}}


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: repeated("log.csv.gz", TEN_MB_OF_ROWS, 2000), id="20 GB of rows"),
        pytest.param(lambda: repeated("log.csv.gz", b"a" * 10**7, 2000), id="a line of 20 GB"),
        pytest.param(lambda: workbook("CP1048576"), id="a stray cell"),
        pytest.param(lambda: parquet_with_ids_of_1_mb(100_000), id="ids in a dictionary"),
        pytest.param(lambda: repeated("log.csv.bz2", TEN_MB_OF_ROWS, 60), id="bz2"),
        pytest.param(lambda: repeated("log.csv.xz", TEN_MB_OF_ROWS, 60), id="xz"),
        pytest.param(lambda: repeated("log.csv.zst", TEN_MB_OF_ROWS, 60), id="zst"),
        pytest.param(lambda: repeated("log.jsonl.gz", b'{"user": 1, "item": 2}\n' * 10**6, 60), id="JSON lines"),
        pytest.param(lambda: zipped("log.zip", "log.csv", TEN_MB_OF_ROWS, 60), id="zip"),
        pytest.param(lambda: workbook("H1048576"), id="a stray cell in a narrow sheet"),
        pytest.param(lambda: zipped(workbook("D1"), "xl/padding.xml", b" " * 10**7, 60), id="a workbook that unpacks"),
        pytest.param(lambda: parquet_with_ids_of_1_mb(300, use_dictionary=False), id="plain ids"),
        pytest.param(lambda: parquet_with_ids_of_1_mb(300, **DELTAS), id="ids as deltas"),
    ],
)
def test_a_log_past_a_limit(make):
    file = make()
    assert file in refusal("run", "--train", file)


@pytest.mark.slow
@pytest.mark.parametrize("member", ["model.json", "ids.json"])
def test_a_model_with_1_gb_of_json(member):
    model = ROOT / "tests/fixtures/model-format-1/constant.mnar"
    with zipfile.ZipFile(model) as old, zipfile.ZipFile("model", "w") as new:
        for name in set(old.namelist()) - {member}:
            new.writestr(name, old.read(name))
        new.writestr("large.npy", bytes(20 * 10**6))  # so the file as a whole grows under 100 times
    refusal("recommend", zipped("model", member, b"[], " * 2_500_000, 100), "--to", "top.csv")


@pytest.mark.slow
def test_features_scores_and_a_folder_to_verify_have_the_same_limits():
    bomb, files = repeated("results.csv.gz", TEN_MB_OF_ROWS, 2000), ["--train", two_files()["train"]]
    assert bomb in refusal("run", *files, "--item-features", bomb)
    assert bomb in refusal("run", *files, "--scores", f"production={bomb}")
    for name in ("runs.json", "trials.csv"):
        shutil.copy(ROOT / "tests/fixtures/release-0.3.0" / name, name)
    assert bomb in refusal("verify", ".")


def test_a_datasets_archive_is_not_read_past_a_member_that_is_too_large():
    member = tarfile.TarInfo("train.ascii")
    member.size = 20 * 10**9
    write("data/coat/coat.tar.gz", "").write_bytes(gzip.compress(member.tobuf() + bytes(10**6)))
    with pytest.raises(InputError, match="limit"):
        Catalog.at("data").load("coat")


def test_a_workbook_in_a_datasets_archive_has_the_same_limits():
    with zipfile.ZipFile(write("data/jester/jester.zip", ""), "w") as archive:
        archive.write(workbook("H1048576"), "jester-data-1.xlsx")
    with pytest.raises(InputError, match="limit"):
        Catalog.at("data").load("jester")


def test_a_long_id_is_refused_by_its_line():
    rows = "".join(f"{'u' * 5000 if row == 150 else row},{row % 7},3\n" for row in range(200))
    with pytest.raises(InputError, match="line 152"):
        load_own(OwnData("log", write("log.csv", "user,item,rating\n" + rows)))


def test_what_users_really_bring_is_within_the_limits():
    """A sparse matrix shrinks hundreds of times, and a wide export may repeat a long text in an unused column."""
    rng = np.random.default_rng(0)
    matrix = rng.integers(1, 6, (600, 2000)) * (rng.random((600, 2000)) < 0.001)
    np.savetxt(text := io.BytesIO(), matrix, "%d", ",")
    Path("matrix.csv.xz").write_bytes(lzma.compress(text.getvalue()))
    assert Path("matrix.csv.xz").stat().st_size < len(text.getvalue()) / 100
    assert len(load_own(OwnData("m", Path("matrix.csv.xz"), layout="matrix", unrated=0)).log) == (matrix > 0).sum()

    rows = pd.DataFrame({"user": np.arange(200_000) // 40, "item": np.arange(200_000) % 40}).astype(str)
    rows.assign(terms=pd.Categorical(["long " * 1000]).repeat(len(rows))).to_parquet("wide.parquet")
    assert len(load_own(OwnData("wide", Path("wide.parquet"), columns={"label": "none"})).log) == len(rows)
    assert len(load_own(OwnData("sheet", Path(workbook("E1")))).log) == 50

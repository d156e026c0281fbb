"""A user's own files: the ways of saving them that are read alike, and the faults that are refused."""

import gzip
import io
import re
import shlex
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from helpers import cli, two_files, write

from mnar.bench import InputError, run
from mnar.bench.options import parse_columns_flag
from mnar.datasets.catalog import Catalog, load_own
from mnar.datasets.description import OwnData, name_of

CLEAN = "user,item,rating\nann,007,5\nann,7,1\nbo,7,3.5\nbo,a-1,2\n"
TEST = "user,item,rating\nann,a-1,4\nnew,unseen,1\n"
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("3.5", "3,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", " \n"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "crlf and a byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "no header": CLEAN.split("\n", 1)[1],
    "no header, a title and a fourth column": "My log\n\n" + CLEAN.split("\n", 1)[1].replace("\n", ",99\n"),
    "other names and case": CLEAN.replace("user,item,rating", "User ID,movieId,STARS"),
    "other orders and extra columns": 'note,rating,item,user\n"a, b\nc",2,a-1,bo\n,3.5,7,bo\n,1,7,ann\n,5,007,ann',
    "empty rows": "\n" + CLEAN.replace("\nbo", "\n\n,,\n  \nbo") + ",,\n",
    "a title": "Ratings of May, by user,,\nexported today,,\n,,\n" + CLEAN,
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "a trailing separator": CLEAN.replace("\n", ",\n"),
    "comments": "# ratings by user and item\n" + CLEAN.replace("\nbo,7", "\n# checked, 1, 2\n#later\nbo,7"),
    "a commented header in another order": "% item user rating\n007 ann 5\n7 ann 1\n7 bo 3.5\na-1 bo 2\n",
    "a header with another separator": "# Cols: item,user,rating\n007\tann\t5\n7\tann\t1\n7\tbo\t3.5\na-1\tbo\t2",
    "a title that names the columns": "Item user rating\n" + CLEAN,
    "a title with a number": "Exported in May,12,2026\n" + CLEAN,
    "a column of row numbers headed #": "#,user,item,rating\n1,ann,007,5\n2,ann,7,1\n3,bo,7,3.5\n4,bo,a-1,2\n",
    "R's row names": '"user" "item" "rating"\n"1" ann 007 5\n"2" ann 7 1\n"3" bo 7 3.5\n"4" bo a-1 2\n',
    "pandas' row and column numbers": ",0,1,2\n0,ann,007,5\n1,ann,7,1\n2,bo,7,3.5\n3,bo,a-1,2\n",
    "pandas' column numbers": CLEAN.replace("user,item,rating", "0,1,2"),
    "two files joined": CLEAN.replace("\nbo,7", "\n\ufeffuser,item,rating\nbo,7"),
    "double colons and a header": CLEAN.replace(",", "::"),
    "JSON lines": pd.read_csv(io.StringIO(CLEAN), dtype={"item": str}).to_json(orient="records", lines=True),
}
SAVED["JSON lines under a comment"] = "// May\n" + SAVED["JSON lines"]


def load(train, test=TEST, **settings):
    path = train if isinstance(train, Path) else write("log.csv", train)
    return load_own(OwnData("log", path, write("test.csv", test), **settings))


def triples(dataset, rows):
    return set(zip(dataset.user_ids[rows.users], dataset.item_ids[rows.items], rows.labels, strict=True))


def test_ids_are_text_and_may_occur_in_the_test_file_alone():
    dataset = load(CLEAN)
    assert triples(dataset, dataset.log) == {("ann", "007", 5), ("ann", "7", 1), ("bo", "7", 3.5), ("bo", "a-1", 2)}
    assert triples(dataset, dataset.unbiased) == {("ann", "a-1", 4), ("new", "unseen", 1)}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(how):
    Path("saved.txt").write_bytes(SAVED[how].encode())
    assert load(Path("saved.txt")).digest == load(CLEAN).digest


def test_compressed_files_and_parquet_read_like_text():
    two_files()
    compressed = ["log.CSV.GZ", "log.csv.bz2", "log.csv.xz", "log.csv.zip", "log.csv.zst"]
    for name in compressed[:-1]:
        pd.read_csv("log.csv").to_csv(name, index=False)
    with pa.output_stream(compressed[-1]) as stream:
        stream.write(Path("log.csv").read_bytes())
    pd.read_csv("log.csv").astype({"item": "category"}).sample(frac=1, random_state=0).to_parquet("log.parquet")
    assert len({load(Path(name)).digest for name in ("log.csv", *compressed, "log.parquet")}) == 1
    assert {name_of(Path(name)) for name in compressed} == {"log"}


def test_positive_means_above_3_and_repeats_are_averaged_first():
    dataset = load("user,item,rating\n1,1,2\n1,2,3\n1,3,4\n1,4,5\n1,4,1\n1,4,5\n")
    assert dataset.log.labels.tolist() == pytest.approx([2, 3, 4, 11 / 3])
    assert dataset.log.binarised(dataset.positive_above).labels.tolist() == [0, 0, 1, 1]
    assert "log.csv: 2 repeated" in " ".join(dataset.notes)


def test_a_stray_byte_in_a_column_that_is_not_used():
    Path("notes.csv").write_bytes(CLEAN.replace("\n", ",café\n").encode("latin-1"))
    assert load(Path("notes.csv")).digest == load(CLEAN).digest


def test_true_and_false_are_1_and_0():
    assert load("u,i,True\nu,j,FALSE\n", "u,i,no\n").digest == load("u,i,1\nu,j,0\n", "u,i,0\n").digest


def test_whatever_is_no_row_is_counted():
    text = "My log\n" + CLEAN + "\n# checked\nuser,item,rating\nbo,x,?\n"
    note = load(text, unrated="?").notes[0]
    assert re.search(r"^log\.csv: 4 rows.*user = user, item = item, label = rating", note)
    assert re.search(r"above\D*1,.*empty\D*1,.*comments\D*1,.*header\D*1,.*unrated\D*1$", note)
    assert re.findall(r"\d+", note) == ["4", "1", "1", "1", "1", "1"]


@pytest.mark.parametrize(
    "text",
    [
        "user,item,my grade\nann,007,5\nann,7,1\nbo,7,3.5\nbo,a-1,2\n",
        "timestamp,rating,who,item\n1,5,ann,007\n2,1,ann,7\n3,3.5,bo,7\n4,2,bo,a-1\n",
        "user,item,rating,click\nann,007,5,1\nann,7,1,1\nbo,7,3.5,0\nbo,a-1,2,0\n",
    ],
)
def test_an_error_about_columns_shows_what_to_type(text):
    with pytest.raises(InputError) as error:
        load(text)
    columns = parse_columns_flag(shlex.split(str(error.value).partition("--columns")[2].splitlines()[0])[0])
    dataset, clean = load(text, text, columns=columns), load(CLEAN)
    assert triples(dataset, dataset.log) == triples(clean, clean.log)


def test_a_time_is_never_proposed_as_the_label():
    with pytest.raises(InputError, match="label=NAME"):
        load("user,item,timestamp,a,b\n1,1,1300000000,1,2\n")
    assert re.search("no label.*click", load("user,item,timestamp\nann,7,1300000000\n").notes[0])


def test_label_rules():
    clicks = load("u,i,1\nu,j,0\n", "u,k,0\n")
    assert (clicks.binary_labels, clicks.label_range, clicks.positive_above) == (True, (0, 1), 0.5)
    assert load(CLEAN + "bo,b,9\n", positive_above=4).label_range == (1, 9)
    assert load(CLEAN, positive_above=4, label_range=(0, 10)).label_range == (0, 10)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (CLEAN + "\nbo,b,\n", {}, "log.csv, line 7:.*label.*missing"),
        (CLEAN + "bo,b\n", {}, "line 6:.*label.*missing"),
        ("1,2,\n1,3,4\n", {}, "line 1:.*label.*missing"),
        (CLEAN + "bo,b,good\n", {}, "line 6:.*label 'good'.*number"),
        (CLEAN + "bo,b,nan\n", {}, "line 6:.*label 'nan'.*number"),
        (CLEAN + ",b,1\n", {}, "line 6:.*user.*missing"),
        (CLEAN + "bo,b,3,5\n", {}, "line 6:.* 4 fields.* 3 columns"),
        (CLEAN + 'bo,"b,3\nbo,c,1\n', {}, "line 6:.*quoted"),
        (CLEAN + 'bo,b,"1,234"\n', {}, "line 6: .* thousands separator"),
        (CLEAN + "bo,b,7\n", {}, "line 6:.*label 7 .*1 to 5.*--positive-above"),
        (CLEAN, {"label_range": (2, 9), "positive_above": 3}, "line 3:.*label 1 .*2 to 9"),
        (CLEAN, {"positive_above": 5}, "threshold 5 .*divide"),
        (CLEAN, {"label_range": (0, 10)}, "0 to 10.*threshold.*--positive-above"),
        ("", {}, "log.csv:.*empty"),
        ("user,item,rating\n", {}, "no rows"),
        ("user,item,rating,click\n1,1,1,1\n", {}, "line 1:.*label.*ambiguous.*'rating'.*'click'"),
        ("user,item,stuff\n1,1,1\n", {}, "line 1:.*no label column"),
        ("who,what,grade\n1,1,1\n", {}, "line 1: .* --columns user=NAME,item=NAME,label=NAME"),
        ("1,2\n3,4\n", {}, "items.*ratings.*three columns"),
        ("bo,c,2\nbo,d,4\n" + CLEAN, {}, "line 1:.*header.*line 3"),
        ('user,item,rating,note\na,1,5,"wide\na,2,4,\nb,1,3,27"\n', {}, "line 2:.*quotation mark.* 2 lines"),
        ("user,item,rating\n1,7,4,5\n2,8,3,5\n3,9,2,5\n", {}, "line 2:.* 4 fields.* 3 columns"),
        (CLEAN + "bo,b,99\n", {}, "unrated = 99"),
        (CLEAN, {"columns": {"label": 4}}, "column 4.*1 to 3"),
        (CLEAN, {"columns": {"label": "grade"}}, "label.*'grade'.*user, item, rating"),
        ("1,2,3\n1,3,4\n", {"columns": {"label": "grade"}}, "no header.*grade"),
        ("1,2,3\n1,3,4\n", {"columns": {"user": 2}}, "both user and item"),
        ("ann,7,n/a\nbo,7,4\n", {"columns": {"user": 1, "item": 2, "label": 3}}, "line 1:.*label 'n/a'"),
        ('[{"user": 1, "item": 2, "rating": 3}]', {}, "line 1:.*one JSON object"),
        ('{"user": {"0": 1}, "item": {"0": 2}, "rating": {"0": 3}}', {}, "'user'.*several values"),
        ('{"user": 1, "item": 2, "rating": 3}\n\n{"user": 1, "item": 3}', {}, "line 3:.*label.*missing"),
        ("user,item,rating,p\n1,1,1,0\n", {"columns": {"propensity": "p"}}, "line 2:.*propensity.*above 0"),
        (CLEAN + "x" * 201 + ",b,1\n", {}, "longer than 200"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_place(text, settings, message):
    with pytest.raises(InputError, match=message):
        load(text, **settings)


def test_bad_bytes_are_refused():
    Path("wide.csv").write_bytes(CLEAN.encode("utf-16"))
    Path("cut.csv.gz").write_bytes(gzip.compress(CLEAN.encode())[:-9])
    pd.DataFrame({"user": [1, 2], "item": [1, 1], "rating": [1, None]}).to_parquet("gap.parquet")
    Path("latin.csv").write_bytes(CLEAN.replace("bo,a-1", "bö,a-1").encode("latin-1"))
    for name in ("book.xlsx", "two.zip"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("log.csv", CLEAN)
            archive.writestr("test.csv", TEST)
    messages = {
        "wide.csv": "UTF-16.*UTF-8",
        "cut.csv.gz": "cannot be read",
        "gap.parquet": "row 2",
        "latin.csv": "line 5:.*UTF-8",
        "book.xlsx": "cannot be read",
        "two.zip": " 2 files",
    }
    for name, message in messages.items():
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            load(Path(name))


def test_size_limits(monkeypatch):
    with Path("huge.csv").open("wb") as file:
        file.truncate(9 * 10**9)  # sparse: it takes no room
    with pytest.raises(InputError, match=" 8 GB"):
        load(Path("huge.csv"))
    monkeypatch.setattr("mnar.datasets.readers.limits.MOST_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        load(CLEAN)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("log.csv", lambda frame: frame.assign(rating=2), "log.csv has only one label"),
        ("log.csv", lambda frame: frame[frame.rating <= 3], "only one label.*above 3"),
        ("random.csv", lambda frame: frame[:50], "random.csv.* 7 validation rows.*not in the log"),
        ("random.csv", lambda frame: frame[frame.rating <= 3], "validation rows.*random.csv.*only one"),
    ],
)
def test_data_that_cannot_be_learned_from_or_tuned_on_exits_2(capsys, name, change, message):
    two_files()
    change(pd.read_csv(name)).to_csv(name, index=False)
    assert cli("run", "--train", "log.csv", "--test", "random.csv", "--dry-run") == 2
    assert re.search(message, capsys.readouterr().err)


def test_a_folder_with_a_dataset_toml(fits):
    two_files()
    for name in ("log.csv", "random.csv"):
        frame = pd.read_csv(name).rename(columns={"rating": "liked"})
        write(f"data/shop/{name}", frame.assign(liked=(frame.liked > 3) * 1, score=9).to_csv(index=False))
    toml = 'train = "log.csv"\ntest = "random.csv"\ncolumns = { label = "liked" }\n'
    write("data/shop/dataset.toml", toml)
    results = run(datasets="shop", data_dir="data", methods="bias", trials=1, seeds=1, splits=1)
    assert set(zip(results.dataset, results.protocol, strict=True)) == {("shop", "binary")}
    write("data/shop/dataset.toml", toml + "positive_abov = 0")
    with pytest.raises(InputError, match="Did you mean 'positive_above'"):
        Catalog.at("data").load("shop")


def test_a_large_file_is_prepared_once_and_again_when_it_changes(monkeypatch):
    monkeypatch.setattr("mnar.datasets.cache.WORTH_CACHING_BYTES", 0)
    files = OwnData("log", write("log.csv", CLEAN), write("test.csv", TEST))
    first = load_own(files)
    with monkeypatch.context() as patched:
        patched.setattr("mnar.datasets.catalog.read_own", None)
        again = load_own(files)
    assert (again.digest, again.notes, again.item_ids.tolist()) == (first.digest, first.notes, first.item_ids.tolist())
    next(Path("cache").rglob("*.npz")).write_bytes(b"PK\x03\x04 damaged")
    assert load_own(files).digest == first.digest
    write("log.csv", CLEAN + "bo,b,1\n")
    assert len(load_own(files).log) == 5

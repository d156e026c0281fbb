"""Tables of features: how they are read, encoded and joined to a dataset, and which are refused."""

import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import lacking, write

from mnar.datasets.catalog import Catalog
from mnar.datasets.errors import InputError
from mnar.datasets.features.joining import with_features
from mnar.datasets.sources.simulator import simulate

DATA = simulate(12, 12, 60, 60).dataset
TABLE = pd.DataFrame(
    {
        "item_id": range(12),
        "price": [1.5, 2.5, 1e6, 4, 5, 6, 7, 8, 9, 10, 11, None],
        "colour": ["red", "blue", "dark red"] * 4,
        "genres": ["a|b", "b", "c|a|b", None] * 3,
        "flag": [-124] * 9 + [1] * 3,
        "shop": 7,
        "title": [f"Part {number} (the sequel)" for number in range(12)],
        "serial_id": range(100, 112),
    }
)


def read(given, data=DATA, role="item", **options):
    return with_features(data, role, given, getattr(given, "name", "frame"), **options)


def features(given, **options):
    data = read(given, **options)
    return dict(zip(data.item_feature_names, data.item_features.T.round(9).tolist(), strict=True))


def test_each_kind_of_column_gets_its_encoding_and_keeps_its_name():
    assert features(TABLE) == {
        "price": [0, 0.1, 1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.5],
        "price is missing": [0] * 11 + [1],
        "colour=blue": [0, 1, 0] * 4,
        "colour=dark red": [0, 0, 1] * 4,
        "colour=red": [1, 0, 0] * 4,
        "genres=a": [1, 0, 1, 0] * 3,
        "genres=b": [1, 1, 1, 0] * 3,
        "genres=c": [0, 0, 1, 0] * 3,
        "flag=-124": [1] * 9 + [0] * 3,
        "flag=1": [0] * 9 + [1] * 3,
    }
    shown = {line.split()[0]: line for line in read(TABLE).feature_columns}
    assert [line.split()[1] for line in shown.values()] == [
        "number", "category", "tags", "category", "category", "ignore", "ignore",
    ]  # fmt: skip
    assert "'1.5'" in shown["item.price"] and "'a|b'" in shown["item.genres"] and "3 missing" in shown["item.genres"]
    assert all("left out" in shown[f"item.{name}"] for name in ("shop", "title", "serial_id"))


def text(table=TABLE, **options):
    return table.to_csv(index=False, **options)


SAVED = {
    "plain.csv": text(),
    "windows.csv": "\ufeff" + text(sep=";", decimal=",", lineterminator="\r\n"),
    "tabs.tsv": text(sep="\t", na_rep="NULL"),
    "titled.csv": "Our items, as of May,,,,,,,\n,,,,,,,\n# item, and all that we know\n" + text() + ",,,,,,,\n\n",
    "twice.csv": text() + text(),
    "numbered.csv": TABLE.to_csv(),
    "shuffled.csv": text(TABLE.sample(frac=1, random_state=0).iloc[:, ::-1]),
    "typed.csv": text(TABLE.rename(columns={"item_id": "Item ID"})).replace(",red,", ", RED ,", 2).replace("|", "; "),
    "just-id.csv": text(TABLE.rename(columns={"item_id": "id"}).iloc[:, ::-1]),
    "from-r.txt": TABLE.set_axis(range(1, 13)).to_csv(sep=" ", index_label=False, na_rep="NA"),
    "commented.csv": "# " + text(),
    "title-in-movie.csv": text(TABLE.rename(columns={"item_id": "id", "title": "movie"})),
    "first.csv": text(TABLE.rename(columns={"item_id": "article"})),
    "lists.jsonl": TABLE.assign(genres=TABLE.genres.str.split("|")).to_json(orient="records", lines=True),
    "python.csv": text(TABLE.assign(genres=TABLE.genres.str.split("|"))),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(name):
    Path(name).write_bytes(SAVED[name].encode())
    assert features(Path(name)) == features(TABLE)


def test_typed_compressed_and_headerless_tables_read_the_same():
    TABLE.assign(genres=TABLE.genres.str.split("|")).set_index("item_id").to_parquet("t.parquet")
    Path("t.csv.gz").write_bytes(gzip.compress(text().encode()))
    as_categories = TABLE.astype({"colour": "category", "item_id": float, "flag": "Int64"}).set_index("item_id")
    for given in (Path("t.parquet"), Path("t.csv.gz"), as_categories):
        assert features(given) == features(TABLE)
    movielens = write("movies.dat", text(sep="\t", header=False).replace("\t", "::"))
    assert list(features(movielens, types={"column 8": "ignore"}).values()) == list(features(TABLE).values())
    assert features(TABLE.rename(columns={"item_id": "sku"}).iloc[:, ::-1], id_column="sku") == features(TABLE)


def test_dates_are_numbers_and_codes_are_not():
    days = pd.date_range("2024-01-01", periods=12)
    found = features(pd.DataFrame({"item": range(12), "added": days, "tag": ["3,4", "3", "4,5"] * 4}))
    assert found["added"] == pytest.approx(np.linspace(0, 1, 12)) and found["tag=4"] == [1, 0, 1] * 4
    assert features(pd.DataFrame({"item": range(12), "added": days.astype(str)}))["added"] == found["added"]


@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        "${:,.0f}".format,
        "{:.1f} kg".format,
        "EUR {:.2f}".format,
        lambda price: f"{'-' if price < 900 else ''}${abs(price - 900):.2f}",
        lambda price: f"{price / 1000:.3f}".rstrip("0").replace(".", ","),
        "{:.0f} minutes".format,
        lambda plays: f"{plays:_.0f}".replace("_", "."),
        lambda price: f"{price:_.2f}".replace(".", ",").replace("_", "."),
        lambda price: f"{price:_.2f} €".replace(".", ",").replace("_", "\u00a0"),
        *(
            lambda days, form=form: f"{pd.Timestamp(2020, 1, 1) + pd.Timedelta(days=days // 7):{form}}"
            for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y")
        ),
    ],
)
def test_numbers_and_dates_keep_their_order_however_they_are_written(spell):
    ranks = np.random.default_rng(0).permutation(12)
    found = features(pd.DataFrame({"item": range(12), "x": [spell(5.25 + 333 * int(rank)) for rank in ranks]}))
    assert found == {"x": pytest.approx(ranks / 11)}


def test_surplus_ids_change_nothing_and_missing_ones_are_counted():
    surplus = TABLE.assign(item_id=range(50, 62), price=-1.0, colour="green")
    data = read(pd.concat([TABLE, surplus]))
    assert (data.feature_digest, data.digest) == (read(TABLE).feature_digest, DATA.digest)
    assert data.new_item_ids.tolist() == list(map(str, range(50, 62))) and not data.new_item_features[:, :5].any()
    assert "not in the data: 12" in data.notes[-1]
    partial = read(TABLE[2:])
    assert "items without a row: 2" in partial.notes[-1] and not partial.warnings
    assert partial.item_features[0].tolist() == [0.5, 1] + [0] * 8


def test_doubtful_tables_are_warned_of():
    padded = TABLE.assign(item_id=[f"{number:02}" for number in range(12)])
    assert re.search(r"\b2 of them.*leading zeros", read(pd.concat([padded[:2], TABLE[2:]])).warnings[0])
    stray = TABLE.assign(price=[*np.arange(11) / 3, "On request"])
    assert re.search("'price'.*'On request'.*missing", read(stray).warnings[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("user_id,age\n1,3\n2,4\n", "hold items.*'user_id'"),
        ("item,size\nx,3\ny,4\n", "none of.*items.*item_id"),
        ("item,tag\n1,a\n2,a\n1,b\n", "line 4: .*item '1'.*different"),
        ("item,size\n1,3\n,4\n", "line 3: .*item id.*missing"),
        ("item,size,size\n1,3,3\n", "two columns.*'size'"),
        ("item,item_id,size\n1,3,3\n", "'item' and 'item_id'.*item id"),
        (",article,size\n0,3,a\n1,4,a\n", "column 1 and 'article'.*item id"),
        ("item,added\n1,01/02/2024\n2,02/01/2024\n", "column 'added': .*day or.*month"),
        ("item\n1\n2\n", "expected.*columns of features"),
        ("item,size\n", "header.*no rows"),
        ("item,size\n1,3\n2,4,5\n", "line 3: .*3 fields.* 2 columns"),
        (
            "item,shop\n" + "".join(f"{number},a\n" for number in range(12)),
            r"none of the columns.*\s+item.shop .* constant",
        ),
    ],
)
def test_a_table_that_cannot_serve_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        read(write("items.csv", content))


def test_a_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("mnar.datasets.features.joining.MOST_VALUES", 100)
    with pytest.raises(InputError, match="limit of 100 values"):
        read(TABLE)


def test_a_folders_tables_are_found_by_name_and_an_edit_outdates_the_cache(monkeypatch):
    monkeypatch.setattr("mnar.datasets.cache.WORTH_CACHING_BYTES", 0)
    write("shop/log.csv", "user,item,rating\n" + "".join(f"{at % 3},{at},{1 + at % 5}\n" for at in range(12)))

    def load(keys=""):
        write("shop/dataset.toml", f'train = "log.csv"\n{keys}')
        return Catalog.at(".").load("shop")

    write("shop/Item_Features.csv", text(pd.concat([TABLE, TABLE[:1].assign(item_id=99)])))
    first, cached = load(), load()
    assert first.item_feature_names == tuple(features(TABLE)) and cached.whole_digest == first.whole_digest
    write("shop/Item_Features.csv", text(TABLE.drop(columns="flag")))
    assert load().feature_digest != first.feature_digest and not load('item_features = ""').has_features
    write("shop/user_features.txt", "not a table")
    with pytest.raises(InputError, match=r"user_features\.txt"):
        load()
    for declared in ('{ item.shop = "ignore", "item.Price" = "ignore" }', '"item.shop=ignore, item.price=IGNORE"'):
        assert "price" not in load(f'user_features = ""\nfeature_types = {declared}').item_feature_names


def test_kuairands_real_tables(data_dir):
    if not (data_dir / "kuairand-subset" / "user_features.parquet").exists():
        lacking("needs kuairand-subset with its tables")
    table = pd.read_parquet(data_dir / "kuairand-subset" / "item_features.parquet")
    data = read(table, replace(DATA, item_ids=table.video_id.to_numpy(str)))
    found = dict(zip(data.item_feature_names, data.item_features.T, strict=True))
    assert not any(name.startswith(("author_id", "music_id", "visible_status")) for name in found)
    assert found["tag=39"].sum() == table.tag.str.contains(r"\b39\b").sum()
    assert found["video_duration is missing"].sum() == 239
    table = pd.read_parquet(data_dir / "kuairand-subset" / "user_features.parquet")
    data = read(table, replace(DATA, user_ids=table.user_id.to_numpy(str)), "user")
    found = dict(zip(data.user_feature_names, data.user_features.T, strict=True))
    for column in ("follow_user_num_range", "fans_user_num_range", "friend_user_num_range", "onehot_feat1"):
        counts = {f"{column}={value}": count for value, count in table[column].value_counts().items() if count > 1}
        assert {name: values.sum() for name, values in found.items() if name.startswith(f"{column}=")} == counts


def test_a_mere_id_that_numbers_the_rows_never_displaces_the_items_ids():
    with_new_item = pd.concat([TABLE[:0:-1], TABLE[:1].assign(item_id=77)])
    assert features(with_new_item.assign(id=range(12)), types={"id": "ignore"}) == features(with_new_item)


def test_a_key_that_first_appears_late_in_json_lines_is_read():
    records = [{"item": number, "a": number % 2} for number in range(200, 0, -1)]
    records[-1]["late"] = records[-2]["late"] = "x"
    assert features(write("items.jsonl", "\n".join(map(json.dumps, records))))["late=x"] == [0, 1, 1] + [0] * 9


def test_a_row_whose_id_starts_like_a_comment_is_kept():
    data = replace(DATA, item_ids=np.array([f"#{number}" for number in range(12)]))
    rows = "".join(f"#{number},{'ab'[number % 2] if number else ''}\n" for number in range(12))
    found = read(write("items.csv", f"item,kind\n{rows}#exported\n"), data)
    assert not len(found.featureless_items) and found.new_item_ids is None

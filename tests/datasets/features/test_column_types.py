"""The type of a column of features: as it is declared, as its file says, or by the rules."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata

from mnar.datasets.description import checked_feature_types
from mnar.datasets.errors import InputError
from mnar.datasets.features.joining import with_features
from mnar.datasets.sources.simulator import simulate

ROWS = 60
DATA = simulate(ROWS, ROWS, 900, 900).dataset
RANDOM = np.random.default_rng(0)
STYLES = ["jazz", "folk", "hard rock", "metal", "blues", "children's"]
TAGS = [RANDOM.choice(STYLES, RANDOM.integers(1, 5), replace=False).tolist() for _ in range(ROWS)]
VECTORS = RANDOM.normal(size=(ROWS, 40)).round(4)
NUMBERS = RANDOM.permutation(4000)[:ROWS] + 1


def features(cells, name="x", declared=None, ending="csv"):
    """Return the features of one column, by their names, after it has been through a file."""
    given = pd.DataFrame({"item": range(ROWS), name: list(cells) if isinstance(cells, map) else cells})
    given["other"] = ["a", "b"] * (ROWS // 2)
    if ending == "jsonl":
        given.to_json("items.jsonl", orient="records", lines=True)
    elif ending:
        getattr(given, f"to_{ending}")(f"items.{ending}", index=False)
    types = {name.partition(":")[0]: declared} if declared else {}
    data = with_features(DATA, "item", Path(f"items.{ending}") if ending else given, "items", types=types)
    return dict(zip(data.item_feature_names[:-2], data.item_features.T, strict=False))


def assert_indicators(found, lists, name="x"):
    expected = {f"{name}={tag.lower()}": [tag in tags for tags in lists] for tag in set().union(*lists)}
    assert {feature: values.tolist() for feature, values in found.items()} == expected


def in_turn(*values):
    return [values[at % len(values)] for at in range(ROWS)]


@pytest.mark.parametrize(
    "spell",
    [
        *(separator.join for separator in ("|", ",", ", ", "; ", "/")),
        str,
        json.dumps,
        lambda tags: f"c({json.dumps(tags)[1:-1]})" if tags[1:] else tags[0],
        lambda tags: f"WrappedArray({', '.join(tags)})",
        lambda tags: ",".join(sorted(tags)),
        lambda tags: str(tuple(tags)),
        lambda tags: str(set(tags)),
        lambda tags: str(np.array(tags)),
        lambda tags: repr(np.array(tags)),
        lambda tags: str(list(np.array(tags))),
        lambda tags: "{" + ",".join(f'"{tag}"' if " " in tag else tag for tag in tags) + "}",
    ],
)
def test_tags_are_cut_however_their_list_was_printed(spell):
    assert_indicators(features(map(spell, TAGS)), TAGS)


@pytest.mark.parametrize("ending", ["", "parquet", "jsonl", "csv"])
def test_typed_lists_and_objects_read_alike_in_every_format(ending):
    with_gaps = [[], *TAGS[1:]]
    assert_indicators(features(with_gaps, ending=ending), with_gaps)
    assert len(features(VECTORS.tolist(), ending=ending)) == 40
    objects = [{"a": {"b": tags[0]}} for tags in TAGS]
    found = features(map(json.dumps, objects) if ending == "csv" else objects, ending=ending)
    assert_indicators(found, [tags[:1] for tags in TAGS], "x.a.b")


def test_only_one_mark_separates_tags():
    lists = [[tag.replace("jazz", "jazz, soul") for tag in tags] for tags in TAGS]
    assert_indicators(features(map("|".join, lists)), lists)
    assert len(features(["a|b", *map(",".join, TAGS[1:])])) == len(STYLES)


@pytest.mark.parametrize(("name", "declared"), [("x:token_seq", None), ("genres", None), ("x", "tags")])
def test_spaces_separate_tags_where_a_suffix_a_name_or_the_user_says_so(name, declared):
    lists = [[tag.replace(" ", "-") for tag in tags] for tags in TAGS]
    assert_indicators(features(map(" ".join, lists), name, declared), lists, name.partition(":")[0])


@pytest.mark.parametrize(
    "values",
    [
        ["$15,000-$29,999", "$30,000-$59,999", "Under $15,000", "$100,000+", "$1,000,000 or more"],
        ["(0,10]", "(10,50]", "0", "500+", "[100,1k)"],
        ["[0,10]", "(10,20]", "(20,30]"],
        ["(0.5, 1.5]", "(1.5, 2.5]"],
        ["1-999", "1,000-4,999", "5,000-9,999"],
        ["18-24", "65+", "Under 18"],
        ["Paris, France", "Lyon, France", "Berlin"],
        ["Health, Beauty & Care", "Toys", "Home, Garden"],
        ["dark red", "red", "light blue", "blue"],
        ["0", "1", "2", "3+"],
        ["S", "M", "38", "40"],
        ["yes", "no"],
        [f"{start}-{start + 4}" for start in range(0, 75, 5)],
        [f"{code:05}" for code in range(1000, 16_000, 1000)],
    ],
)
def test_bands_and_other_categories_stay_whole(values):
    cells = in_turn(*values)
    assert_indicators(features(cells), [[cell] for cell in cells])


@pytest.mark.parametrize("gap", ["Not available", "TBD", "n/a", "#DIV/0!", None])
@pytest.mark.parametrize(
    "spell", [str, "{} minutes".format, "${:,}".format, lambda days: f"{date(2010, 1, 1) + timedelta(int(days))}"]
)
def test_words_among_numbers_or_dates_are_missing_values(spell, gap):
    is_gap = np.arange(ROWS) % 3 == 0
    found = features([gap if missing else spell(number) for number, missing in zip(NUMBERS, is_gap, strict=True)])
    assert list(found) == ["x", "x is missing"] and (found["x is missing"] == is_gap).all()
    assert found["x"][~is_gap] == pytest.approx((rankdata(NUMBERS[~is_gap]) - 1) / 39)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("highest", "decimals"), [(5, 1), (10, 1), (100, 1), (100, 2)])
def test_numbers_with_a_decimal_comma_are_no_tags(seed, highest, decimals):
    numbers = np.random.default_rng(seed).uniform(0, highest, ROWS).round(decimals)
    found = features([f"{number:g}".replace(".", ",") for number in numbers])
    assert rankdata(found["x"]).tolist() == rankdata(numbers).tolist()


def test_numbers_are_kept_if_they_all_differ_or_are_few_and_have_a_unit():
    assert list(features(RANDOM.permutation(ROWS))) == list(features(in_turn("1 minute", "45 minutes"))) == ["x"]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        lambda vector: str(list(vector)),
        lambda vector: json.dumps(vector.tolist()),
        lambda vector: f"tensor({vector.tolist()})",
        *(lambda vector, mark=mark: mark.join(map(str, vector)) for mark in " ,|"),
        lambda vector: ";".join(map(str, vector)).replace(".", ","),
    ],
)
def test_a_vector_keeps_its_numbers(spell):
    found = features([None, *map(spell, VECTORS[1:])])
    assert found.pop("x is missing").tolist() == [1] + [0] * (ROWS - 1)
    scaled = (VECTORS[1:] - VECTORS[1:].min(0)) / np.ptp(VECTORS[1:], axis=0)
    assert np.column_stack(list(found.values())) == pytest.approx(np.vstack([scaled.mean(0), scaled]))


def test_a_list_of_noughts_and_ones_is_a_vector():
    assert (np.column_stack(list(features((VECTORS > 0).astype(int).tolist()).values())) == (VECTORS > 0)).all()


@pytest.mark.parametrize(
    ("cells", "declared"),
    [
        ([f"{number} {'min' if number % 3 else 'h'}" for number in NUMBERS], "ignore"),
        ([*NUMBERS[1:], "12 euros"], "number"),
        ([",".join(str(STYLES.index(tag) + 7) for tag in tags[:2]) for tags in TAGS], "tags"),
        ([f"{at % 12 + 1}/15/{30 + at}" for at in range(ROWS)], "ignore"),
        ([f"{number / 10}{'kMB'[number % 3]}" for number in NUMBERS], "ignore"),
        ([f"{date(2010, 1, 1) + timedelta(int(days))}" if days % 9 else "1995" for days in NUMBERS], "date"),
        ([" ".join(tags) for tags in TAGS], "tags"),
        (in_turn("[0, 10]", "[11, 20]"), "category"),
        ([str(RANDOM.permutation(20)[:3].tolist()) for _ in range(ROWS)], "vector"),
        ([str(vector[: 3 + at % 2].tolist()) for at, vector in enumerate(VECTORS)], "ignore"),
        (in_turn("[0.1 0.2 0.3 ... 0.4 0.5 0.6]", "[0.2 0.2 0.3 ... 0.4 0.5 0.6]"), "ignore"),
        (in_turn("01/02/2024", "03/04/2024"), "category"),
        ([json.dumps([{"name": tag} for tag in tags]) for tags in TAGS], "ignore"),
    ],
)
def test_where_the_rules_cannot_decide_the_run_stops_and_its_advice_works(cells, declared):
    with pytest.raises(InputError, match=r"(?s)column 'odd one'.*--feature-types 'item.odd one=TYPE'"):
        features(cells, "odd one")
    assert bool(features(cells, "odd one", declared)) == (declared != "ignore")


def test_a_declaration_overrules_the_file_which_overrules_the_rules():
    codes = np.arange(ROWS) % 15
    assert len(features(codes)) == len(features(codes, "x:token", "number")) == len(features(codes, "zip:float")) == 1
    assert len(features(codes, "x:token")) == len(features(pd.Categorical(codes), ending="")) == 15
    assert len(features(codes, declared="category")) == len(features(codes, "onehot_feat3")) == 15
    assert len(features(in_turn("1 2", "3 5"), "x:float_seq")) == 2
    assert len(features(in_turn("a|b", "a"), declared="category")) == 2
    assert list(features(in_turn(20240131, 20240201), declared="date")) == ["x"]
    for declared in ("number", "date", "vector"):
        with pytest.raises(InputError, match="column 'x'"):
            features(in_turn("red", "blue"), declared=declared)
    for cells, declared in ((in_turn("1.9K", "810", "2.5K"), "number"), ([[tags] for tags in TAGS], "tags")):
        with pytest.raises(InputError, match="column 'x'"):
            features(cells, declared=declared)
    assert list(features(NUMBERS / 7, "price_tag")) == ["price_tag"]


@pytest.mark.parametrize(
    "given",
    [
        "user.income=category,item.a, b=tags",
        " User.income = Category , item.a, b=tags,",
        {"user.income": "category", "item.a, b": "tags"},
        {"user": {"income": "category"}, "item": {"a, b": "tags"}},
    ],
)
def test_the_ways_to_write_declarations(given):
    assert checked_feature_types(given, "") == {"user.income": "category", "item.a, b": "tags"}


@pytest.mark.parametrize("given", ["income=category", "user.income", "user.a=text", "user.a=tags,user.a=date", {1: 2}])
def test_a_bad_declaration_is_refused(given):
    with pytest.raises(InputError, match="--feature-types"):
        checked_feature_types(given, "--feature-types")

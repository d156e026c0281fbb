"""Seeded random datasets, written in each layout: read rightly where that can be told, and refused where not."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import write

from mnar.datasets.catalog import Catalog
from mnar.datasets.errors import InputError

SEEDS = range(12)


def ratings(seed, first_id=0):
    """The log and the test rows as matrices, with NaN for no rating. Each has some in every row and column."""
    random = np.random.default_rng(seed)
    shape = random.integers(25, 60), random.integers(5, 40)
    matrices = []
    for offset in (0, 1):
        is_rated = random.random(shape) < random.uniform(0.1, 0.6)
        is_rated[np.arange(shape[0]), (np.arange(shape[0]) + offset) % shape[1]] = True
        is_rated[(np.arange(shape[1]) + offset) % shape[0], np.arange(shape[1])] = True
        matrix = pd.DataFrame(np.where(is_rated, random.integers(1, 6, shape), np.nan))
        matrices.append(matrix.rename(index=lambda at: at + first_id, columns=lambda at: at + first_id))
    return matrices


def rows(matrix):
    return matrix.stack().dropna().astype(int).rename_axis(["user", "item"]).rename("rating").reset_index()


def load(texts, settings=""):
    for name, text in zip(("log", "test"), texts, strict=True):
        write(f"mine/{name}.txt", text)
    write("mine/dataset.toml", f'train = "log.txt"\ntest = "test.txt"\n{settings}')
    return Catalog.at(".").load("mine")


def holds(dataset, tables):
    """Whether the log and the test rows are exactly the rows of the two tables."""
    found = [
        sorted(zip(dataset.user_ids[part.users], dataset.item_ids[part.items], part.labels, strict=True))
        for part in (dataset.log, dataset.unbiased)
    ]
    return found == [sorted((str(user), str(item), label) for user, item, label in rows.to_numpy()) for rows in tables]


MATRICES = {
    "zeros": (lambda matrix: matrix.fillna(0).astype(int).to_csv(sep=" ", header=False, index=False), "unrated = 0"),
    "blanks": (lambda matrix: matrix.to_csv(header=False, index=False), ""),
    "a pivot table": (lambda matrix: matrix.rename_axis("user").to_csv(), ""),
    "pandas' numbers": (lambda matrix: matrix.fillna(99).to_csv(), "unrated = 99"),
    "a header alone": (lambda matrix: matrix.to_csv(index=False, na_rep="NA", sep="\t"), ""),
    "row names alone": (lambda matrix: matrix.fillna(-1).to_csv(header=False), "unrated = -1"),
    "R's table": (lambda matrix: matrix.to_csv(index_label=False, na_rep="NA", sep=" "), ""),
}


@pytest.mark.slow
@pytest.mark.parametrize("how", MATRICES)
def test_a_matrix_is_refused_until_it_is_described(how):
    written, unrated = MATRICES[how]
    for seed in SEEDS:
        matrices = ratings(seed)
        with pytest.raises(InputError, match='layout = "matrix"'):
            load(map(written, matrices), "positive_above = 3")
        assert holds(load(map(written, matrices), f'layout = "matrix"\n{unrated}'), map(rows, matrices))


def test_matrices_that_cannot_be_matched_or_have_no_gaps_are_refused():
    log, test = ratings(0)
    written = MATRICES["zeros"][0]
    with pytest.raises(InputError, match=r"every cell.*unrated = 0"):
        load(map(written, (log, test)), 'layout = "matrix"\npositive_above = 3')
    with pytest.raises(InputError, match=r"log\.txt.*users without ids.*test\.txt.*users without ids"):
        load(map(written, (log, test[1:])), 'layout = "matrix"\nunrated = 0')
    with pytest.raises(InputError, match="not a matrix"):
        load([rows(matrix).to_csv(index=False) for matrix in (log, test)], 'layout = "matrix"')


@pytest.mark.slow
@pytest.mark.parametrize("line", ["{user} {items}", "{user},{items}", "{user}\t{items}", "{user}: {items}"])
@pytest.mark.parametrize("length", [None, 4])
def test_item_lists_are_refused_until_they_are_described(line, length):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        lists = [{user: random.choice(90, length or random.integers(1, 9), False) for user in range(50)} for _ in "lt"]
        between = "," if "," in line else " "
        texts = [
            "\n".join(
                line.format(user=user, items=between.join(map(str, sorted(items)))) for user, items in file.items()
            )
            for file in lists
        ]
        with pytest.raises(InputError, match='layout = "item-lists"'):
            load(texts, "positive_above = 3")
        pairs = [pd.Series(file).explode().reset_index().assign(label=1) for file in lists]
        assert holds(load(texts, 'layout = "item-lists"'), pairs)


def test_rows_are_not_item_lists():
    with pytest.raises(InputError, match=r"line \d+: .*user.*already.*item lists"):
        load([rows(matrix).to_csv(index=False) for matrix in ratings(0)], 'layout = "item-lists"')


@pytest.mark.slow
@pytest.mark.parametrize("extra", [0, 1, 2, 12])
def test_rows_without_a_header_are_not_taken_for_another_layout(extra):
    for seed in SEEDS:
        tables = [rows(matrix).sample(frac=1, random_state=seed) for matrix in ratings(seed, first_id=20)]
        flags = [table.assign(**{f"f{at}": (table.user + at) % 4 for at in range(extra)}) for table in tables]
        assert holds(load([table.to_csv(header=False, index=False) for table in flags]), tables)


def test_row_numbers_and_times_are_not_taken_for_users_and_labels():
    tables = [rows(matrix) for matrix in ratings(0)]
    numbered = [table.to_csv(header=False) for table in tables]
    timed = [table.assign(time=1_300_000_000)[["user", "item", "time", "rating"]] for table in tables]
    timed = [table.to_csv(header=False, index=False) for table in timed]
    for texts, cause, columns in (
        (numbered, "row names", "user = 2, item = 3, label = 4"),
        (timed, "times", "label = 4"),
    ):
        with pytest.raises(InputError, match=f"{cause}.*--columns"):
            load(texts, "positive_above = 3")
        assert holds(load(texts, f"columns = {{ {columns} }}"), tables)


def test_0_1_2_is_a_header_or_a_rating_as_the_other_rows_tell():
    log, test = (rows(matrix).query("user + item > 1") for matrix in ratings(0))
    plain = [table.to_csv(header=False, index=False) for table in (log, test)]
    both = load(["0,1,2\n" + text for text in plain])
    assert holds(both, (log, test)) and "numbered headers: 1" in both.notes[0]
    one = load(["0,1,2\n" + plain[0], plain[1]])
    assert len(one.log) == len(log) + 1 and re.search(r"log\.txt, line 1\b.*as a rating", one.warnings[-1])
    by_name = load(["0,1,2\n" + text for text in plain], 'columns = { user = "0", item = "1", label = "2" }')
    assert by_name.digest == both.digest


def test_matrix_markets_line_of_sizes_is_no_rating():
    tables = [rows(matrix) for matrix in ratings(0, first_id=1)]
    opening = "%%MatrixMarket matrix coordinate integer general\n%\n60 40 {}\n"
    assert holds(
        load([opening.format(len(table)) + table.to_csv(sep=" ", header=False, index=False) for table in tables]),
        tables,
    )

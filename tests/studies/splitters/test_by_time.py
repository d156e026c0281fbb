"""A split by time, against pandas; and that nothing later reaches a method."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import BUILT_IN, cli, spec_of, write

from mnar.bench import InputError, predictions, refit, run
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator
from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan
from mnar.datasets.catalog import load_own
from mnar.datasets.description import OwnData
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.splitters.by_time import ByTime
from mnar.studies.splitters.split import make_split


def made_up(seed, count=2000, times=10**6):
    """With repeated pairs, and with users and items that arrive as time goes by."""
    random, growth = np.random.default_rng(seed), np.linspace(0.5, 1, count)
    rows = {
        "user": random.integers(60 * growth),
        "item": random.integers(80 * growth),
        "seconds": random.integers(1, 100, count),
        "propensity": random.uniform(0.1, 1, count),
        "timestamp": np.sort(random.integers(times, size=count)),
    }
    return pd.DataFrame(rows).sample(frac=1, random_state=seed)


def split_of(rows, number, protocol="rating", windows=5, validation="log", **settings):
    dataset = load_own(OwnData("log", rows, columns={"label": "seconds"}, positive_above=50, **settings))
    return make_split(dataset, spec_of(protocol, splitter=ByTime(windows), validation=validation, number=number))


def by_ids(split, rows):
    ids = split.user_side.ids[rows.users].astype(int), split.item_side.ids[rows.items].astype(int)
    return dict(zip(zip(*ids, strict=True), rows.labels, strict=True))


@pytest.mark.parametrize(("repeats", "windows"), [("mean", 5), ("max", 1), ("last", 8)])
def test_windows_follow_each_other_and_merge_only_their_past(repeats, windows):
    rows = made_up(0).sort_values("timestamp")
    width = round(min(0.2, 0.5 / windows) * len(rows))

    def until(count):
        return rows[:count].groupby(["user", "item"]).seconds.agg(repeats).to_dict()

    def new_between(start, stop):
        earlier = until(start)
        return {pair: label for pair, label in until(stop).items() if pair not in earlier}

    for number in range(windows):
        split, opens = split_of(rows, number, windows=windows, repeats=repeats), len(rows) - (windows - number) * width
        assert by_ids(split, split.log) == pytest.approx(until(opens - 200))
        assert by_ids(split, split.validation.rows) == pytest.approx(new_between(opens - 200, opens))
        assert by_ids(split, split.test) == pytest.approx(new_between(opens, opens + width))


@pytest.mark.parametrize("protocol", ["rating", "implicit"])
@pytest.mark.parametrize("has_propensities", [True, False])
def test_nothing_later_reaches_a_method(protocol, has_propensities):
    def given(rows):
        rows = rows if has_propensities else rows.drop(columns="propensity")
        split = split_of(rows, 1, protocol, validation="weighted-log")
        validation_scorer = ValidationScorer(split, BUILT_IN.metric("ndcg@5"), Conventions())
        task = Recipe(BUILT_IN.methods["bias"], None, {}, 1, protocol).task(Validator(validation_scorer), "cpu")
        validated = task.validate(lambda users, items: np.sin(users + items))
        sizes = task.n_users, task.n_items, task.label_range
        return [*vars(task.log).values(), task.propensities, task.user_ids, task.item_ids, validated, *sizes]

    rows = made_up(1).sort_values("timestamp", ignore_index=True)
    later, tested, earlier = rows.copy(), rows.copy(), rows.copy()
    later.loc[1400:, ["user", "item", "seconds", "propensity"]] = made_up(2)[1400:].to_numpy()[:, :4] * [2, 2, 9, 1]
    tested.loc[1200:1399, ["seconds", "propensity"]] = [5000, 0.5]
    earlier.loc[:50, "seconds"] = 99
    for other, is_same in ((later, True), (tested, True), (earlier, False)):
        assert all(map(np.array_equal, given(rows), given(other))) == is_same


def test_the_most_steps_depend_on_no_later_row():
    def most_steps(rows):
        suite = '[[study]]\nname = "s"\nmethods = ["naive"]\nprotocols = ["implicit"]\nspace.batch_size = 8'
        (table,) = make_plan(Options(write("s.toml", suite), train=write("log.csv", rows.to_csv(index=False)))).tables
        return next(cell.method_spec.setup.start["max_steps"] for cell in table.cells if cell.name == "naive")

    place = np.arange(2000)
    rows = pd.DataFrame({"user": place % 50, "item": place % 81, "click": place % 3 % 2, "timestamp": place})
    assert most_steps(rows) == most_steps(rows.assign(click=rows.click | (place >= 1000)))
    one_long_day = rows.assign(timestamp=np.where(place < 1100, place.clip(max=300), place))
    for log in (rows, one_long_day):
        assert most_steps(log) == pytest.approx(30 * rows.click.sum() / 8, rel=0.02)


@pytest.mark.parametrize("days", [7, 9, 30])
def test_rows_of_one_time_stay_together(days):
    rows = made_up(3, times=days)
    first_seen, seen = rows.groupby(["user", "item"]).timestamp.min(), []
    for number in range(5):
        split = split_of(rows, number)
        trained, validated, tested = (
            first_seen[list(by_ids(split, part))] for part in (split.log, split.validation.rows, split.test)
        )
        assert (
            trained.max() < validated.min() and validated.max() < tested.min() and tested.min() > max(seen, default=0)
        )
        seen.append(tested.max())
    assert seen[-1] == days - 1
    with pytest.raises(InputError, match=r"\b6 different times.*\b7\b.*--split random"):
        split_of(made_up(3, times=6), 0)


def test_a_run_splits_by_time_unless_told_otherwise(fits, capsys):
    rows = made_up(4).rename(columns={"seconds": "rating"}).drop_duplicates(["user", "item"])
    given = {"train": rows, "positive_above": 50, "methods": "bias", "protocol": "rating", "trials": 1, "splits": 2}

    def times_tested(**where):
        tested = predictions("bias", **where).astype({"user": int, "item": int})
        return tested.merge(rows, on=["user", "item"]).timestamp

    run(**given)
    assert "log by time" in capsys.readouterr().out
    assert rows.timestamp.median() < times_tested(split=0).min() < times_tested(split=0).max() < times_tested().min()
    for split in (0, None):
        stored, model = predictions("bias", split=split), refit("bias", split=split)
        assert model.predict(stored.user, stored.item) == pytest.approx(stored.prediction)
        assert model.recommend(stored.user).astype({"user": int, "item": int}).merge(rows).empty
    run(**given, split="random", out="random")
    assert times_tested(out="random").min() < rows.timestamp.quantile(0.1)
    with pytest.raises(InputError, match=r"test rows.*cannot.*by time"):
        run(**given | {"train": rows[:900]}, test=rows[900:], split="time")
    with pytest.warns(RuntimeWarning, match=r"validation file.*time window"):
        run(**given | {"train": rows[:1200]}, validation=rows[1200:], dry_run=True)


def test_the_flag_outranks_a_folders_split(capsys):
    write("shop/log.csv", made_up(6).to_csv(index=False))
    write("shop/dataset.toml", 'train = "log.csv"\nsplit = "random"\npositive_above = 50\ncolumns.label = "seconds"')
    for flags, how in (([], "at random"), (["--split", "time"], "by time")):
        assert cli("run", "--datasets", "shop", "--methods", "bias", "--dry-run", *flags) == 0
        assert f"log {how}" in capsys.readouterr().out


def test_other_times_are_another_table():
    rows = made_up(5)
    first = load_own(OwnData("log", rows, columns={"label": "seconds"}, positive_above=50))
    second = replace(first, history=replace(first.history, times=first.history.times[::-1]))
    assert first.digest == second.digest and first.split_digest != second.split_digest

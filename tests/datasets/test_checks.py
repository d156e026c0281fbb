"""Data that cannot answer the question is refused or warned of, and sound data is not."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import frame_of, lacking

from mnar.bench import InputError, run
from mnar.datasets.catalog import Catalog
from mnar.datasets.checks import examine
from mnar.datasets.sources.simulator import simulate
from mnar.studies import DerivedProtocol


def frames(**size):
    dataset = simulate(**{"n_users": 60, "n_items": 50, "log_rows": 700, "test_rows": 900} | size).dataset
    return frame_of(dataset.log), frame_of(dataset.unbiased)


def warned(log, test, **settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run(train=log, test=test, **{"methods": "bias", "protocol": "binary", "dry_run": True} | settings)
    return "\n".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("seed", range(8))
def test_sound_data_gets_no_warning(seed):
    random = np.random.default_rng(seed)
    n_users, n_items = random.integers(30, 300, 2)
    log, test = frames(n_users=n_users, n_items=n_items, log_rows=12 * n_users, test_rows=10 * n_users, seed=seed)
    assert warned(log, test) == ""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["simulated", "coat", "cm100k", "kuairand-subset", "kuairec-likes", "jester"])
def test_the_real_datasets_get_no_fault_and_their_test_rows_look_random(data_dir, name):
    if name != "simulated" and not (data_dir / name).is_dir():
        lacking(f"needs {name}")
    findings = examine(Catalog.at(data_dir).load(name))
    assert not [text for text in findings.warnings if "randomly" in text or name in ("cm100k", "kuairand-subset")]
    assert not findings.faults


@pytest.mark.parametrize(
    ("in_log", "in_test", "cause"),
    [
        ("{:05d}", "{}", "leading zeros"),
        ("{}", "{}.0", r"a final \.0"),
        ("Ab{}", "AB{}", "letter case"),
        ("é{}", "e{}", "accents"),
        ("a-{}", "'a {}'", "punctuation"),
        ("item_{}", "{}", "a prefix"),
        ("0{}x", "{}X", "case, zeros"),
        ("978{}", "9.78{}E+12", "spreadsheet"),
    ],
)
def test_ids_that_nearly_match(in_log, in_test, cause):
    log, test = frames()
    log["item"], mangled = log["item"].map(in_log.format), test["item"].map(in_test.format)
    few = mangled.where(test["item"] == 7, test["item"].map(in_log.format))
    assert re.search(f"{(test['item'] == 7).sum()} of {len(test)}.*{cause}", warned(log, test.assign(item=few)))
    with pytest.raises(InputError, match=f"No test item.*all 60.*{cause}"):
        warned(log, test.assign(item=mangled))


@pytest.mark.parametrize("matching", [0, 5, 40])
def test_user_ids_that_hardly_match_but_for_their_spelling_are_refused(matching):
    log, test = frames()
    padded = log.user.map("{:06d}".format).where(log.user >= matching, log.user.astype(str))
    with pytest.raises(InputError, match="leading zeros"):
        warned(log.assign(user=padded), test)
    ages = pd.DataFrame({"user": padded.unique()}).assign(age=lambda table: np.arange(len(table)) % 3)
    with pytest.raises(InputError, match="leading zeros"):
        warned(log, test, user_features=ages)


def test_short_random_ids_that_differ_by_case_alone_are_no_near_match():
    log, test = frames()
    names = [first + second for first in "abcdeABCDE" for second in "xyzXYZ"]
    log, test = (rows.assign(item=rows["item"].map(names.__getitem__)) for rows in (log[log["item"] != 7], test))
    assert warned(log, test) == ""


def test_the_share_of_new_users_is_reported_and_warned_of_when_large(capsys):
    log, test = frames()
    assert warned(log[log.user > 2], test) == ""
    new = test.user <= 2
    assert re.search(f"{new.sum()} of {len(test)} test.*{new.mean():.1%}.*a user", capsys.readouterr().out)
    assert re.search(f"{(test.user < 30).mean():.1%}.*a user.*not in the log", warned(log[log.user >= 30], test))


def test_other_ways_for_ids_to_go_wrong():
    log, test = frames(n_users=90)
    with pytest.raises(InputError, match=r"from 0.*from 1"):
        warned(log, test.assign(item=test["item"] + 1))
    with pytest.raises(InputError, match="swapped"):
        warned(log, test.rename(columns={"user": "item", "item": "user"}))
    halves = log["item"].astype(str).where(log.user < 45, log["item"].astype(float).astype(str))
    assert re.search(r"another id.*final \.0", warned(log.assign(item=halves), test))


def test_a_leak_far_above_chance():
    log, test = frames(n_users=300, n_items=900, log_rows=3000, test_rows=3000)
    leaked = pd.concat([test, log.sample(300, random_state=0)]).drop_duplicates(["user", "item"])
    share = len(leaked.merge(log, on=["user", "item"])) / len(leaked)
    assert re.search(f"{share:.1%}.*test pairs.*in the log", warned(log, leaked))
    assert re.search("%.*validation pairs.*in the log", warned(log, test[:1500], validation=leaked[1500:]))
    assert re.search(f"{len(log[::2]):,} pairs.*removed.*DataFrame train", warned(log, log[::2]))


def test_active_users_overlap_more_by_chance():
    log, test = frames()
    others = pd.DataFrame({"user": np.arange(100, 3100).repeat(2), "item": [0, 1] * 3000, "rating": [1, 5] * 3000})
    assert warned(pd.concat([log, others]), test) == ""


@pytest.mark.parametrize("seed", range(3))
def test_rows_of_the_log_do_not_pass_for_random_ones(seed):
    log, test = frames(n_users=200, n_items=150, log_rows=5000, test_rows=3000, seed=seed)
    log = log.sample(frac=1, random_state=seed)
    assert re.search("test rows.*randomly.*popularity", warned(log[1500:], log[:1500]))
    assert re.search("validation rows.*randomly", warned(log[1500:], test, validation=log[:1500]))
    assert "concentrated" in warned(test, log)
    assert "randomly" not in warned(log[1500:], log[:1500], biased_test=True)
    popular = log["item"].value_counts().index[:50]
    assert "randomly" not in warned(log, test[test["item"].isin(popular)])  # a pool of items is no selection


def test_rows_that_do_not_look_random_count_as_biased_unless_their_user_says_otherwise(fits):
    log, _ = frames(n_users=200, n_items=150, log_rows=5000, test_rows=3000)
    log = log.sample(frac=1, random_state=0)
    options = {"train": log[1500:], "test": log[:1500], "protocol": "rating", "trials": 1, "seeds": 1, "splits": 1}
    with warnings.catch_warnings(action="ignore"):
        results = {said: run(**options, methods=["naive", "blend"], biased_test=said) for said in (None, True, False)}
    assert results[None].equals(results[True]) and "blend" in set(results[False].method) - set(results[None].method)
    assert "--random-test" in Path("runs/runs.json").read_text()


def test_users_with_nothing_to_rank():
    log, test = frames()
    many = test[(test.user >= 30) | (test.rating > 3)]
    assert re.search("no negative.*nothing to rank", warned(log, many))
    three = test.groupby("user").head(3)
    assert "alike on Precision@5 and Recall@5," in warned(log, three)
    with pytest.raises(InputError, match=r"same recall@5.*validation"):
        warned(log, three, protocol=DerivedProtocol(name="top", base="binary", select_by="recall@5"))


def test_scales():
    log, test = frames()
    with pytest.raises(InputError, match=r"different scales.*train.*1 to 5.*2 to 10"):
        warned(log, test.assign(rating=2 * test.rating), positive_above=3)
    for files, threshold, scale, cause in [
        ((log, test.assign(rating=test.rating - 1)), 2, (0, 5), "different scales"),
        ((log.replace({"rating": {2: 99}}), test), 3, (1, 99), "unrated = 99"),
        ((log.assign(rating=log.rating.mask(log.index == 0, 99)), test), 3, (1, 99), "unrated = 99"),
        ((log.assign(rating=log.rating - 1), test.assign(rating=(test.rating > 3) * 1)), 0, (0, 4), "different scales"),
    ]:
        with pytest.raises(InputError, match=f"{cause}.*--label-range"):
            warned(*files, positive_above=threshold)
        assert warned(*files, positive_above=threshold, label_range=scale) == ""
    assert warned(log[log.rating > 2], test) == ""


def test_a_log_of_ratings_with_a_zero_for_each_unrated_pair_is_refused():
    log, _ = frames()
    every_pair = log.pivot(index="user", columns="item", values="rating").fillna(0).stack().reset_index(name="rating")
    with pytest.raises(InputError, match="unrated = 0"):
        warned(every_pair, None, positive_above=3)


@pytest.mark.parametrize("settings", [{}, {"positive_above": 3}])
def test_a_last_row_of_totals_is_refused_whatever_the_threshold(settings):
    log, test = frames()
    with_total = pd.concat([log.astype(object), pd.DataFrame([log.sum()]).assign(user="Total")], ignore_index=True)
    with pytest.raises(InputError, match=f"{log.rating.sum():g} .*total"):
        warned(with_total, test, **settings)


def test_the_mean_of_equal_labels_is_that_label(capsys):
    log, test = (rows.assign(rating=np.where(rows.rating > 3, 0.9, 0.1)) for rows in frames())
    warned(pd.concat([log] * 3), test, positive_above=0.1)
    assert f"log: {len(log):,} pairs, {(log.rating > 0.1).mean():.1%} positive" in capsys.readouterr().out

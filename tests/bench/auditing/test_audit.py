"""How biased a log is, before any search."""

import base64
import html
import re
import shlex
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, frame_of, interactions, two_files

from mnar.bench import InputError, audit, run
from mnar.bench.auditing.measuring import audit_of
from mnar.datasets.sources.simulator import World, simulate
from mnar.reports.audit import sentences


def text_of_page():
    page = re.sub(r"(?s)<(style|script)>.*?</\1>|<[^>]*>", " ", Path("runs/audit.html").read_text(encoding="utf-8"))
    return " ".join(html.unescape(page).split())


def test_its_values_are_those_of_pandas(no_figures):
    world = simulate()
    log, test = frame_of(world.dataset.log).assign(propensity=world.propensities), frame_of(world.dataset.unbiased)
    found = audit(train=log, test=test).iloc[0]
    counts = log["item"].value_counts().reindex(range(200), fill_value=0).to_numpy()
    means = [rows.groupby("item").rating.agg(["mean", "size"]).query("size >= 5")["mean"] for rows in (log, test)]
    weights = 1 / log.propensity
    expected = {
        "log_positive": (log.rating > 3).mean(),
        "random_positive": (test.rating > 3).mean(),
        "top_tenth": np.sort(counts)[-20:].sum() / len(log),
        "gini": np.abs(counts[:, None] - counts).mean() / (2 * counts.mean()),
        "item_correlation": means[0].corr(means[1]),
        "effective_rows": weights.sum() ** 2 / (weights**2).sum(),
        "more_rows": np.ceil(len(test) * ((found.smallest_gain / 0.01) ** 2 - 1)),
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)
    text = text_of_page()
    least = int(re.search(r"users with (\d+) or more logged rows", text)[1])
    of_log, of_test = (rows[rows.user.map(log.user.value_counts()) >= least] for rows in (log, test))
    shares = " ".join(f"{(rows.rating > 3).mean():.1%}" for rows in (of_log, of_test))
    assert f"{least} or more logged rows {shares} {len(of_log):,} {len(of_test):,}" in text
    assert "are too favourable" in text and list(Path("runs").iterdir()) == [Path("runs/audit.html")]


def test_a_log_without_bias_is_seldom_called_biased():
    dataset, said = simulate(150, 60, 100, 100).dataset, []
    for seed in range(40):
        ratings, rng = World(150, 60, seed).ratings(np.arange(150)), np.random.default_rng([seed, 7])
        log, test = (interactions(ratings, rng.random(ratings.shape) < 0.2) for _ in range(2))
        found = audit_of(replace(dataset, log=log, unbiased=test))
        said.append(
            [
                "not shown to be biased" in sentences.in_brief(found),
                "its bias changes" not in str([*sentences.on_items(found)]),
            ]
        )
    assert (np.mean(said, axis=0) >= 0.85).all() and not np.all(said), np.mean(said, axis=0)


def test_the_smallest_gain_is_what_a_run_can_tell_and_falls_with_the_root_of_the_users(fits):
    gains = []
    for users in (1200, 300):
        files = two_files(n_users=users, n_items=100, log_rows=20 * users, test_rows=20 * users)
        gains.append(audit(**files).smallest_gain.item())
    assert gains[1] / gains[0] == pytest.approx(2, rel=0.15)
    run(**files, methods="blend", protocol="binary", trials=1, splits=3, seeds=1)
    pair = (
        pd.read_csv("runs/report/comparisons.csv").query("method == 'blend' and other_method == 'popularity'").iloc[0]
    )
    assert gains[1] == pytest.approx((pair.high - pair.low) / 2 * 2.8 / 1.96, rel=0.35)


def test_weighted_random_rows_are_weighted(no_figures):
    world = simulate()
    shown = frame_of(world.dataset.log).assign(propensity=world.propensities)
    found = audit(train=frame_of(simulate(log_rows=3000).dataset.unbiased), test=shown.sample(frac=0.5, random_state=0))
    assert found.random_positive.item() == pytest.approx(np.mean(world.dataset.unbiased.labels > 3), abs=0.02)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind", ["alone", "biased test", "clicks alone", "clicks", "only clicks", "a row each", "tiny"]
)
def test_it_says_what_cannot_be_known(kind):
    log, test = (pd.read_csv(file) for file in two_files().values())
    clicks, liked = (rows.query("rating > 3")[["user", "item"]] for rows in (log, test))
    given, pattern = {
        "alone": ({"train": log}, r"How biased[^.]*cannot be known"),
        "biased test": (
            {"train": log, "test": test, "biased_test": True},
            r"not a random sample[^.]*not use",
        ),
        "clicks alone": ({"train": clicks}, r"What cannot[^.]*random rows"),
        "clicks": ({"train": clicks, "test": test}, r"root of clicks[^.]*log[^.]*mean label"),
        "only clicks": ({"train": clicks, "test": liked}, "in NDCG@20"),
        "a row each": (
            {"train": log, "test": test.groupby("user").tail(1), "biased_test": False},
            r"no gain[^.]*detected",
        ),
        "tiny": ({"train": log[:3], "test": test[test["item"] == log["item"][0]][:2]}, "Too few items"),
    }[kind]
    found, text = audit(**given).iloc[0], text_of_page()
    assert re.search(pattern, text) and not re.search(r"\b(nan|inf|None)\b", text)
    if "test" not in given or kind == "biased test":
        assert found[["random_positive", "item_correlation", "smallest_gain"]].isna().all() and "gap" not in text


def test_it_ends_with_a_command_that_runs_and_refuses_what_a_run_would(fits, capsys):
    both = pd.concat([pd.read_csv(file).assign(how=how) for how, file in two_files().items()])
    both.to_csv("my log.csv", index=False)
    assert cli("audit", "--train", "my log.csv", "--random-column", "how=test", "--out", "a b") == 0
    command = capsys.readouterr().out.splitlines()[-1].removeprefix("Next: ")
    assert html.escape(command).replace("&#x27;", "&#39;") in Path("a b/audit.html").read_text(encoding="utf-8")
    assert cli(*shlex.split(command)[1:], "--dry-run") == 0
    planned = capsys.readouterr().out
    assert planned.startswith("my log:") and "Study shortlist on your data" in planned and "Protocol binary" in planned
    assert cli("audit") == cli("audit", "--train", "absent.csv") == cli("audit", "--test", "random.csv") == 2
    with pytest.raises(InputError, match="No test item is in the log"):
        audit(train="log.csv", test=pd.read_csv("random.csv").eval("item = item + 100"))


@pytest.mark.slow
def test_the_page_fits_a_desktop_and_a_phone_and_keeps_names_as_text(browser):
    name = "<img src=x onerror=alert(1)> $a^$"
    Path(two_files()["train"]).rename(f"{name}.csv")
    audit(train=f"{name}.csv", test="random.csv", datasets="simulated")
    page, noise = browser.new_page(offline=True), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: noise.append(happened))
    page.goto(Path("runs/audit.html").resolve().as_uri())
    assert page.locator("h2").all_inner_texts()[:2] == ["Toy dataset (simulated data)", "Your data"]
    assert name in page.inner_text("main")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(".answer").first.bounding_box()["y"] < 300
    assert page.evaluate("[...document.images].filter(each => each.naturalWidth).length") == 10 and not noise
    page.close()


def test_the_detectable_gain_is_a_floor_and_never_says_that_the_rows_are_enough(no_figures, monkeypatch, capsys):
    monkeypatch.setattr("mnar.reports.audit.facts.WANTED_GAIN", 0.5)
    found = audit(**two_files()).iloc[0]
    assert found.smallest_gain < 0.5 and np.isnan(found.more_rows)
    assert "may be enough" in " ".join(capsys.readouterr().out.split()) and "best case" in text_of_page()
    monkeypatch.setattr("mnar.reports.audit.facts.WANTED_GAIN", 0.001)
    assert audit(**two_files()).more_rows.item() > 0 and "too few to detect" in text_of_page()


def test_the_page_says_what_made_it_and_its_tables_have_captions(no_figures):
    audit(**two_files(), positive_above=2)
    html = Path("runs/audit.html").read_text()
    next_command, own_command = re.findall("<pre>(.*?)</pre>", html)
    assert own_command == next_command.replace("bench run", "bench audit") and "--positive-above 2" in own_command
    assert re.search(rf"\d{{4}}-\d\d-\d\d; mnar-bench {version('mnar-bench')}", html)
    tables = [base64.b64decode(tex).decode() for tex in re.findall(r'x-tex;base64,([^"]*)', html)]
    assert len(tables) == 2 and not any("?" in table for table in tables)
    assert cli(*shlex.split(own_command)[1:]) == 0

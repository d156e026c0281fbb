"""What a reader meets on real runs: one verdict for each pair, the first screen, and commands that run."""

import itertools
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import cli, plugin, two_files, write
from helpers import page as markdown

from mnar.bench import load, report, run
from mnar.reports.paper_names import METHODS

PHRASES = "likely better|likely worse|no clear difference|better|worse"
NAMES = METHODS | {"naive": "MF"}
SLUGS = {name: slug for slug, name in NAMES.items()}
SUITE = """
[[study]]
name = "dirl-table"
datasets = "simulated"
protocols = "binary"
methods = ["naive", "ips", "cvib", "damf", "dirl"]
metrics = ["ndcg@5", "mse"]
space = { dim = 5, max_steps = 60 }
from_backbone = false
trials = 2
splits = 3
seeds = 1
"""
OWN = {"trials": 1, "seeds": 1, "splits": 2}

pytestmark = pytest.mark.slow  # each test makes a whole run, and reads its report in a browser


@pytest.fixture
def tab(browser):
    tab = browser.new_page(offline=True, viewport={"width": 1280, "height": 800})
    yield tab
    tab.close()


def open_report(tab, out="runs"):
    tab.goto(Path(out, "report", "index.html").resolve().as_uri())


def verdicts_in_csv():
    """Return the verdicts of comparisons.csv, by the two methods in either order and the metric."""
    verdicts = {}
    for pair in pd.read_csv("runs/report/comparisons.csv").itertuples():
        reverse = re.sub("better|worse", lambda word: "worse" if word[0] == "better" else "better", pair.verdict)
        verdicts[pair.method, pair.other_method, pair.metric] = pair.verdict
        verdicts[pair.other_method, pair.method, pair.metric] = reverse
    return verdicts


def holm(p):
    """Apply Holm's correction. It is written apart from the product's, as its oracle."""
    ordered = p.sort_values()
    return (ordered * range(len(p), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def test_no_two_places_give_a_pair_different_verdicts(fits, tab, capsys):
    run(write("suite.toml", SUITE))
    for baseline in ("naive", "bias"):
        capsys.readouterr()
        report(baseline=None if baseline == "naive" else baseline)
        terminal, expected = capsys.readouterr().out, verdicts_in_csv()
        assert ("bench report --baseline bias" in markdown()) == (baseline == "bias")
        assert set(expected.values()) == set(PHRASES.split("|"))

        for _, pairs in pd.read_csv("runs/report/comparisons.csv").groupby("metric"):
            with_baseline = (pairs.method == baseline) | (pairs.other_method == baseline)
            corrected = holm(pairs.p).where(~with_baseline, holm(pairs.p[with_baseline]))
            assert (pairs.verdict == "better").equals(corrected < 0.05)
            assert (pairs.verdict == "no clear difference").equals((pairs.low < 0) & (pairs.high > 0))

        open_report(tab)
        (latex,) = Path("runs/report/tables").glob("*.tex")
        table = "\n".join(
            " ".join(row.split()) for row in tab.locator("table.scores").first.locator("tr").all_inner_texts()
        )
        against_baseline = {
            NAMES[a]: said for (a, b, metric), said in expected.items() if (b, metric) == (baseline, "ndcg@5")
        }
        intervals = []
        for text in (terminal, markdown(), table, latex.read_text()):
            text = re.sub(r"[\\${}]", "", text.replace("$-$", "−")).replace(", ", ",")
            rows = re.findall(rf"(?m)^(?:\| )?(\w+) .*?(\[[^]]*\])[ |&]+({PHRASES})\b", text)
            assert {name: said for name, _, said in rows} == against_baseline
            intervals.append(rows)
        assert all(rows == intervals[0] for rows in intervals)

        first, second = tab.locator(".compare select").all()
        for a, b in itertools.permutations(first.locator("option").all_text_contents()[:7], 2):
            first.select_option(label=a)
            second.select_option(label=b)
            shown = tab.locator(".compare tbody td:nth-child(3)").all_inner_texts()
            assert shown == [expected[SLUGS[a], SLUGS[b], metric] for metric in ("ndcg@5", "mse")]

        claims = re.findall(rf"(\w+) (?:is|shows) ({PHRASES}) (?:than|from) (\w+) in NDCG@5", tab.inner_text("#claims"))
        answer = re.findall(rf"(\w+)\b[^.]* best NDCG@5, \w+ \w+ ({PHRASES}) \w+ (\w+)", tab.inner_text("#answer"))
        assert len(claims) >= 3 and answer
        assert all(expected[SLUGS[a], SLUGS[b], "ndcg@5"] == said for a, said, b in claims + answer)

        for a, b in itertools.permutations(["naive", "dirl", "cvib", "bias", "popularity"], 2):
            verdicts = [expected[a, b, metric] for metric in ("ndcg@5", "mse") if (a, b, metric) in expected]
            assert cli("table", "--methods", b, "--ours", a, "--format", "md") == 0
            assert re.search(r"\| Verdict \| (.*) \|", capsys.readouterr().out)[1].split(" | ") == verdicts
            assert cli("table", "--methods", b, "--ours", a, "--plain") == 0
            scores = re.search(rf"(?m)^{NAMES[a]} & (.*)", capsys.readouterr().out)[1].split(" & ")
            stars = [{"better": 2, "likely better": 1}.get(verdict, 0) for verdict in verdicts]
            assert [score.count("*") for score in scores] == stars


def test_after_back_the_comparison_is_of_the_rows_that_are_picked(fits, tab):
    run(datasets="simulated", protocol="binary", methods="bias", **OWN)
    open_report(tab)
    untouched, picks = tab.inner_text(".compare tbody"), tab.locator(".compare select")
    picks.first.select_option(label="Random")
    picked = tab.inner_text(".compare tbody")
    tab.goto(write("elsewhere.html", "<p>Elsewhere</p>").resolve().as_uri())
    tab.go_back()
    tab.wait_for_function("text => document.querySelector('.compare tbody').innerText === text", arg=picked)
    assert picks.first.input_value() == "Random" and picked != untouched


def test_a_tuned_run_shows_the_parameters_that_it_took(fits, tab):
    options = (
        {"datasets": "simulated", "protocol": "binary", "methods": "bias", "plugins": plugin()} | OWN | {"trials": 3}
    )
    run(**options, out="first")
    run(**options, tuned="first/trials.csv")
    open_report(tab)
    tab.get_by_text("Parameters and searches").click()
    shown = re.findall(r"Split (\d) took prior = ([\d.]+)", tab.locator(".cell", has_text="item-mean").inner_text())
    chosen = pd.read_csv("first/trials.csv").query("method == 'item-mean' and chosen == 1")
    priors = chosen.params.str.extract(r": ([\d.]+)")[0].astype(float)
    assert shown == [(str(split), f"{prior:.3g}") for split, prior in zip(chosen.split, priors, strict=True)]
    assert "plot" not in tab.inner_text(".searches") and not tab.locator(".searches svg").count()


@pytest.mark.parametrize("size", [(1280, 800), (390, 800)])
def test_the_first_screen_has_one_method_its_command_and_the_figure(tab, size):
    run(**two_files(), methods=["bias", "blend"], debug=True, **OWN)
    tab.set_viewport_size({"width": size[0], "height": size[1]})
    open_report(tab)
    for part in ("#answer", "#fit pre", "header img"):
        box = tab.locator(part).bounding_box()
        assert box["y"] + box["height"] <= size[1] and box["x"] + box["width"] <= size[0]
    assert len(re.findall(r"\.(?: |$)", tab.locator("#answer p").last.inner_text())) <= 3
    assert "your data" in tab.inner_text("#answer") and "on log" not in tab.inner_text("main")
    verdict = tab.locator("table.scores .verdict").first.bounding_box()
    assert verdict["x"] + verdict["width"] <= size[0]


def peeking_plugin():
    """A method that is sure to lead, since it reads the test file."""
    looks_up = "self.known = np.zeros((99, 99)); rows = np.loadtxt('random.csv', int, delimiter=',', skiprows=1)"
    fit = f"{looks_up}; self.known[rows[:, 0], rows[:, 1]] = rows[:, 2]; self.ids = task.user_ids, task.item_ids"
    return plugin("my model", fit, "self.known[self.ids[0].astype(int)[users], self.ids[1].astype(int)[items]] / 5")


@pytest.mark.parametrize("kind", ["built in", "plugin", "log alone", "given scores lead", "two backbones"])
def test_each_printed_command_runs_and_fit_trains_the_method_that_is_named(fits, tab, capsys, kind):
    options = two_files() | OWN | {"methods": ["bias", "naive"], "out": "my runs"}
    if kind == "plugin":
        options["plugins"] = peeking_plugin()
    elif kind == "log alone":
        del options["test"]
    elif kind == "given scores lead":
        test = pd.read_csv("random.csv")
        test.assign(score=test.rating / 6).drop(columns="rating").to_csv("scores.csv", index=False)
        options["scores"] = {"live": "scores.csv"}
    elif kind == "two backbones":
        options |= {"backbones": ["mf", "ncf"], "protocol": "binary"}
    results = run(**options)
    printed = capsys.readouterr().out
    open_report(tab, "my runs")
    to_fit, to_run = tab.locator("pre").all_inner_texts()
    assert to_fit in printed and to_fit in markdown("my runs")

    assert cli(*shlex.split(to_fit)[1:]) == 0 and len(load("model.mnar", allow_code=True).recommend(n=1))
    scores = results.query("protocol == 'binary' and metric == 'ndcg@5' and subset == 'unseen'")
    best = scores.query("method not in ('live', 'random', 'constant')").groupby(["method", "backbone"]).value.mean()
    method, backbone = ("naive", "mf") if kind == "log alone" else best.idxmax()
    trained = f"{method} on {backbone}".removesuffix(" on none")
    assert re.search(rf" {trained} \(.*, binary\)", capsys.readouterr().out)
    name = backbone.upper() if method == "naive" else NAMES.get(method, method)
    assert (f"the best is {name}." if "given" in kind else f"Use {name} for") in tab.inner_text("#answer")
    assert (method == "my model") == (kind == "plugin") and ("live" in tab.inner_text("#answer")) == ("given" in kind)

    shutil.move("my runs", "runs")
    assert cli(*shlex.split(to_run)[1:]) == 0 and " 0 to run" in capsys.readouterr().out


def test_the_glossary_has_only_words_that_the_page_uses(fits, tab):
    run(datasets="simulated", protocol="rating", methods="bias", **OWN)
    open_report(tab)
    words = tab.locator("dt").all_text_contents()
    rest = " ".join(tab.locator("header, section:not(#words)").all_text_contents()).lower()
    assert {"MSE", "Split"} <= set(words) and all(word.lower().removesuffix("y") in rest for word in words)
    assert not {"Propensity", "Reconstructed", "Stale", "NCF"} & set(words)

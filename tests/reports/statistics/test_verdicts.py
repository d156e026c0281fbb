"""Whole runs: when a table has verdicts, against which row, and on which test rows."""

import re
from pathlib import Path

import pandas as pd
import pytest
from copies import false_alarms, pairs_among, write_copies
from helpers import SMALL, RecordingPool, cli, page, plugin, restore, write

from mnar.bench import InputError, report, run
from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan

THREE = SMALL | {"splits": 3, "seeds": 1}
VERDICT = re.compile(r"\b(is|likely) (better|worse) than|no clear|>(better|worse)<|\[[−+]\d|\*\*(holds|contra)")
HOW = "splits 5 to"
# It is `item-mean`, but for the pairs of the log, whose labels it returns.
LOOKS_UP = {
    "fit": "self.known = np.full((task.n_users, task.n_items), np.nan); self.known[log.users, log.items] = log.labels",
    "predict": "np.where(np.isnan(self.known[users, items]), self.mean[items], self.known[users, items])",
}


def all_that_is_written(out="runs"):
    """Return each report file's text, without the glossary, the page's style and what it holds in base64."""
    files = [path for path in Path(out, "report").rglob("*") if path.suffix in (".md", ".tex", ".html")]
    unread = r'(?s)<style>.*?</style>|base64,[^"]*|<section id="words">.*?</section>|## Words on this page.*'
    return {path.name: re.sub(unread, "", path.read_text()) for path in files}


def verdicts_of(row, out="runs"):
    """Return the row's verdict in each table of the Markdown page."""
    return re.findall(rf"(?m)^\| {row} \| [^|]+ \| [^|]+ \| ([a-z ]+) \|", page(out))


@pytest.mark.parametrize(
    ("flags", "counts"), [({}, (20, 1, 5)), ({"splits": 1}, (20, 5, 1)), ({"splits": 2}, (20, 3, 2))]
)
def test_by_default_there_are_five_final_fits(flags, counts):
    study = make_plan(Options(datasets=["simulated"], methods=["bias"], protocol="binary", **flags)).tables[0].study
    assert (study.trials, study.seeds, study.splits) == counts


def test_one_split_has_no_verdict_in_any_format(fits, coat, capsys, monkeypatch):
    options = {"methods": ["naive", "dirl"], "datasets": ["coat", "simulated"], "protocol": "binary", "trials": 1}
    monkeypatch.setattr("mnar.methods.GradientMethod._train", lambda _: None)
    run("paper-tables", **options, splits=1, seeds=2)
    assert cli("table", "--ours", "dirl") == 0
    printed = capsys.readouterr()
    for name, text in (all_that_is_written() | {"terminal": printed.out + printed.err}).items():
        assert not VERDICT.search(text) and "^{*}" not in text and HOW in " ".join(text.split()), name
    assert pd.read_csv("runs/report/comparisons.csv").empty and "**no verdict**" in page()
    assert re.search(r"\| DIRL \| [+−]?0\.\d+ \| [+−]?0\.\d+ \|\n", page())


@pytest.mark.filterwarnings("ignore:.*stale")
def test_nor_has_an_old_store_of_one_split(no_figures):
    restore("release-0.2.0")
    assert len(report()) and not any(map(VERDICT.search, all_that_is_written().values())) and HOW in page()


@pytest.mark.slow
def test_copies_of_one_method_seldom_differ_and_a_planted_gain_is_found(fits):
    copies = write_copies("copies.py", "Bias", range(1, 5))
    study = f'[[study]]\ndatasets = "simulated"\nbaseline = "bias"\nmethods = {copies}\ntrials = 6\n'
    run(write("s.toml", f'{study}name = "equal"\n{study}name = "nudged"\nsweep.nudge = 0.2'), plugins="copies.py")
    pairs = pairs_among("runs", ["bias", *copies])
    found = false_alarms(pairs[pairs.study == "equal"]).sum()
    assert found.comparisons == 20 and found.differ <= 3 and not found.marked
    planted = pairs[(pairs.study == "nudged") & (pairs.other_method == "bias")]
    assert len(planted) == 8 and (planted.p_mf < 0.05).all()


def test_looking_answers_up_in_the_log_gains_nothing(fits, capsys):
    options = THREE | {"plugins": [plugin(), plugin("look-up", file="up.py", **LOOKS_UP)], "baseline": "item-mean"}
    scores = run(**options).query("metric == 'ndcg@5'").pivot_table("value", "method", "subset")
    gain = scores.loc["look-up"] - scores.loc["item-mean"]
    assert gain["unseen"] == 0 and gain["all"] > 0.05 and verdicts_of("look-up") == ["no clear difference"]
    trials = pd.read_csv("runs/trials.csv").groupby("method").score.agg(list)
    assert trials["look-up"] == trials["item-mean"]
    assert set(pd.read_csv("runs/report/comparisons.csv").subset) == {"unseen"}

    run(**options, rules="papers", out="papers")
    assert re.search(r"(?m)^\*\*.*not in the log\*\*$", page("papers"))
    assert verdicts_of("look-up", "papers") == ["better", "no clear difference"]
    assert set(pd.read_csv("papers/report/comparisons.csv").subset) == {"all", "unseen"}
    assert cli("table", "--out", "papers", "--ours", "look-up", "--metrics", "ndcg@5", "--format", "md") == 0
    assert re.search(r"changes[^.]*NDCG@5 on Toy dataset", capsys.readouterr().out)


def test_any_row_can_be_the_baseline(fits, capsys):
    run(**THREE | {"methods": "random-rows-only", "trials": 1}, baseline="ips")
    assert "Gain over IPS" in page() and "MF" not in page().split("## Words")[0]
    pairs = pd.read_csv("runs/report/comparisons.csv").dropna(subset="p_mf")
    assert len(pairs) == 15 and ((pairs.method == "ips") | (pairs.other_method == "ips")).all()

    fits.clear()
    report(baseline="constant")
    assert re.search(r"is better \w+ Constant", page()) and not fits
    with pytest.raises(InputError, match="mean 'ips'"):
        report(baseline="isp")
    capsys.readouterr()
    assert cli("table", "--ours", "bias", "--baseline", "constant", "--format", "md") == 0
    assert re.search(r"(?s)\| Bias \| \S+\\\*\\\*.*Gain over Constant", capsys.readouterr().out)


def test_work_goes_split_by_split_and_the_report_is_whole_after_each(no_figures, monkeypatch):
    class StoppedInTheThirdSplit(RecordingPool):
        def submit(self, request):
            if request.fit.problem.split.number == 2 and not request.fit.final:
                raise KeyboardInterrupt
            super().submit(request)

    trained, options = [], SMALL | {"splits": 4, "seeds": 1, "protocol": None}
    monkeypatch.setattr("mnar.bench.runner._SECONDS_BETWEEN_REPORTS", 0)
    monkeypatch.setattr("mnar.bench.runner._make_pool", lambda *_: StoppedInTheThirdSplit(trained))
    with pytest.raises(KeyboardInterrupt):
        run(**options)
    order = [fit.problem.split.number for _, fit in trained]
    so_far, written = pd.read_csv("runs/results.csv"), page()
    assert order == sorted(order) and "| Bias (2 of 4 runs) |" in written and "unfinished" not in written
    assert report().query("split < 2").value.tolist() == pytest.approx(so_far.query("split < 2").value.tolist())
    assert re.findall(r"(?m)^\| Bias .*", page()) == re.findall(r"(?m)^\| Bias .*", written)

    monkeypatch.setattr("mnar.bench.runner._make_pool", lambda *_: RecordingPool(trained))
    run(**options | {"splits": 2}, out="two")
    assert re.findall(r"(?m)^\| Bias .*", page("two")) == re.findall(
        r"(?m)^\| Bias .*", written.replace(" (2 of 4 runs)", "")
    )
    assert run(**options).split.max() == 3 and "Incomplete" not in page()


def test_after_ctrl_c_in_the_first_split_each_row_shows_what_it_has(no_figures, monkeypatch, capsys):
    class StoppedAtTheSlowMethod(RecordingPool):
        def submit(self, request):
            if request.code.method.load().name == "item-mean" and request.fit.final:
                raise KeyboardInterrupt
            super().submit(request)

    monkeypatch.setattr("mnar.bench.runner._make_pool", lambda *_: StoppedAtTheSlowMethod([]))
    with pytest.raises(KeyboardInterrupt):
        run(**THREE, plugins=plugin())
    capsys.readouterr()
    (score,) = report().query("method == 'bias' and metric == 'ndcg@5' and subset == 'unseen'").value
    assert re.search(rf"Bias \(1 of 3 runs\) +{score:.3f} ", capsys.readouterr().out)
    assert "| item-mean | *unfinished* |" in page() and "Incomplete" in page().partition("## ")[0]


@pytest.mark.slow
def test_before_a_long_run_it_says_if_published_searches_would_shorten_it(fits, coat, capsys):
    def advises(**flags):
        run(**{"datasets": "coat", "protocol": "binary", "methods": ["naive", "tdr"], "dry_run": True} | flags)
        return "Add --tuned published" in capsys.readouterr().out

    assert advises() and not advises(tuned="published") and not advises(trials=21) and not advises(methods="bias")


def test_the_total_of_fits_stays_the_same_while_they_run(fits, capsys, monkeypatch):
    monkeypatch.setattr("mnar.bench.execution.progress._SECONDS_BETWEEN_LINES", 0)
    suite = write("suite.toml", '[[study]]\nname = "quick"\nspace = { max_steps = 10 }')
    run(suite, **SMALL | {"methods": ["naive", "ips"], "trials": 21, "seeds": 1})  # two searches share 20 trials of MF
    printed = capsys.readouterr()
    planned = re.search(r"(\d+) to run", printed.out)[1]
    counts = re.findall(r"(\d+) of (\d+) fits", printed.err)
    assert len(fits) < int(planned) and {total for _, total in counts} == {planned} and counts[-1][0] == planned


def test_the_expected_time_comes_first_and_follows_the_work(fits, capsys):
    def seconds(**flags):
        run(**{"datasets": "simulated", "protocol": "binary", "dry_run": True} | flags)
        count, unit = re.search(r"Expect roughly (\d+) (\w+)", capsys.readouterr().out).groups()
        return int(count) * {"s": 1, "min": 60}[unit]

    assert seconds(methods="naive", splits=1) < seconds(methods="naive") < seconds(methods="akbdr") and not fits
    run(**SMALL)
    assert "Expect" in capsys.readouterr().out
    run(**SMALL)
    assert "Expect" not in capsys.readouterr().out

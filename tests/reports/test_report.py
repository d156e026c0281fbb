"""A whole report, with every kind of study and with names that try to be markup."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import GMF, HIT, RecordingPool, frame_of, interactions, plugin, tool, write
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from mnar.bench import run
from mnar.reports.figures.pictures import KINDS

NAMES = ["<b>bold</b><script>alert(1)</script>", "_a_&b|c", "=1+1", "../x", "[*] $\\alpha^{50%$ #~ é 中"]
SUITE = """
[[study]]
name = "../dirl-table"
title = "<i>A & B</i>_1"
methods = ["naive", "rdc"]
backbones = ["mf", "ncf", "gmf"]
metrics = ["mse", "mae", "ndcg@5", "hit@2"]
space = { max_steps = 10 }
protocols = "rating"
[[study]]
name = "dirl-table"
methods = ["naive", "dirl"]
keep_methods = true
space = { max_steps = 10 }
protocols = "binary"
metrics = ["ndcg@5", "discriminability", "majority"]
[[study]]
name = "sparsity"
methods = ["=1+1"]
keep_methods = true
protocols = "rating"
ratios = [0.2, 0.5]
metrics = "mse"
[[study]]
name = "sweep"
methods = ["_a_&b|c"]
protocols = "rating"
sweep.prior = [0.1, 10, 1000]
metrics = "mse"
[[study]]
name = "tuning"
methods = ["bias"]
keep_methods = true
protocols = "rating"
validation = ["unbiased", "log"]
metrics = "mse"
[[study]]
name = "trust"
methods = ["bias", "=1+1", "_a_&b|c"]
keep_methods = true
protocols = "rating"
log_alone = true
validation = "log"
metrics = "mse"
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patched:
        patched.chdir(folder := tmp_path_factory.mktemp("report"))
        patched.setattr("mnar.bench.runner._pool", lambda *_: RecordingPool([]))
        patched.setattr("mnar.bench.results.reporting.write_files", lambda *_: None)
        rng = np.random.default_rng(0)
        ratings = (rng.normal(3, 1, (60, 40)) + rng.normal(size=40)).round().clip(1, 5)
        for name, rows in {
            "log": interactions(ratings, rng.random((60, 40)) < 0.3),
            "all": interactions(ratings),
        }.items():
            write(f"a&b_<d>/{name}.csv", frame_of(rows).to_csv(index=False))
        write("a&b_<d>/dataset.toml", 'train = "log.csv"\ntest = "all.csv"\nfully_observed = true\ncredit = "A & {B_"')
        plugins = [plugin(name, file=f"p{at}.py") for at, name in enumerate(NAMES)]
        plugins.append(plugin("broken", "raise ValueError('<u>why</u>')", file="broken.py"))
        plugins += [write("gmf.py", GMF), write("hit.py", HIT)]
        with pytest.warns(RuntimeWarning, match="broken"):
            run(write("suite.toml", SUITE), datasets="a&b_<d>", plugins=plugins, trials=2, seeds=2, out="deep/runs")
        second = {"datasets": "simulated", "protocol": "rating", "methods": "naive", "plugins": plugins[:5]}
        run(**second, trials=1, seeds=2, out="deep/runs")
        run(train="a&b_<d>/log.csv", protocol="rating", methods="bias", trials=1, seeds=2, out="deep/runs")
    for each in (*plugins, "a&b_<d>/log.csv"):
        (folder / each).unlink()
    script = "import sys, mnar.bench; mnar.bench.report('deep/runs'); assert 'torch' not in sys.modules"
    subprocess.run(
        [sys.executable, "-Werror::UserWarning", "-Wignore::DeprecationWarning", "-c", script],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return folder / "deep" / "runs"


pytestmark = pytest.mark.xdist_group("report")


def test_it_is_built_without_torch_plugins_or_data_and_stays_in_its_folder(out):
    assert [path.name for path in out.parent.iterdir()] == ["runs"]
    assert {path.name for path in (out / "report").iterdir()} == {
        "index.html", "leaderboard.md", "comparisons.csv", "tables", "figures",
    }  # fmt: skip
    for suffix in ("png", "pdf"):
        kinds = {path.stem.rsplit("-", 1)[1] for path in (out / "report" / "figures").glob(f"*.{suffix}")}
        assert kinds == set(KINDS)


def test_csv_files_hold_no_formula_and_their_intervals_match_the_results(out):
    results = pd.read_csv(out / "results.csv", dtype={"variant": str}).fillna("")
    assert set(results.method) >= {"'=1+1", *NAMES} - {"=1+1"} and "=1+1" not in set(results.method)
    means = results.groupby(["study", "variant", "subset", "metric", "method", "backbone", "setting"]).value.mean()
    for row in pd.read_csv(out / "report" / "comparisons.csv").astype(object).fillna("").itertuples():
        column = means[row.study, row.variant, row.subset, row.metric]
        expected = (
            column[row.method, row.backbone, row.setting]
            - column[row.other_method, row.other_backbone, row.other_setting]
        )
        assert row.low < row.difference == pytest.approx(expected, abs=1e-6) and row.difference < row.high


def test_names_stay_text_in_markdown(out):
    tokens = MarkdownIt().enable("table").parse((out / "report" / "leaderboard.md").read_text())
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {*NAMES, "G<M>F_1", "$Hit_@2 ↑"} <= {"".join(child.content for child in children) for children in inline}
    assert {child.content for children in inline for child in children if child.type == "html_inline"} == {
        "<ins>",
        "</ins>",
    }


def test_the_tables_compile_with_their_bibliography(out):
    shutil.copytree(out / "report" / "tables", ".", dirs_exist_ok=True)
    tables = "".join(f"\\input{{{path.name}}}\\clearpage\n" for path in Path().glob("*.tex"))
    ending = r"\bibliographystyle{plain}\bibliography{references}\end{document}"
    write("paper.tex", r"\documentclass{article}\usepackage{booktabs}\begin{document}" + tables + ending)
    latex = [tool("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper"]
    for command in (latex, [tool("bibtex"), "paper"], latex, latex):
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout
    assert "undefined" not in done.stdout
    assert "Koren" in Path("paper.bbl").read_text()


def test_the_page_sorts_offline_without_errors_and_fits_a_phone(out):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=tool("chromium"), args=quiet).new_page(offline=True)
        noise, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: noise.append(happened))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url := (out / "report" / "index.html").as_uri())

        summary, table = (page.locator("table.scores").nth(at) for at in (0, 1))
        for each in (summary, table):
            assert set(NAMES) <= set(each.locator("td:first-child").all_inner_texts())
        assert "simulated (simulated data)" in summary.inner_text()
        for heading, at, descending in (("MSE", 3, False), ("MSE", 3, True), ("NDCG", 5, True)):
            table.get_by_role("button", name=heading).click()
            *scores, last = table.locator(f"tbody td:nth-child({at})").all_inner_texts()
            values = [float(score.split()[0]) for score in scores]
            assert values == sorted(values, reverse=descending) and last == "failed"
        assert "ValueError: <u>why</u>" in page.inner_text("main")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.set_viewport_size({"width": 375, "height": 700})
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert not noise
    assert [each for each in requests if not each.startswith("data:")] == [url]

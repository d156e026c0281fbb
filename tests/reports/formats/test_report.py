"""A whole report, with every kind of study and with names that try to be markup."""

import base64
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import GMF, HIT, RecordingPool, compiled, frame_of, interactions, plugin, tool, write
from markdown_it import MarkdownIt

from mnar.bench import run
from mnar.reports.formats.pictures import KINDS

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
sweep.prior = [10, 100, 2, 0.05, 0.2]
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
[[study]]
name = "drawn"
methods = ["naive", "=1+1"]
keep_methods = true
space = { max_steps = 10 }
protocols = "rating"
strengths = [0, 1]
metrics = "mse"
"""
EDITED = '[[study]]\nname = "edited"\nmethods = "naive"\nspace = {{ max_steps = {steps}, dim = 5 }}'
DESKTOP, PHONE, A4 = 1280, 375, 703  # pixels; the last is within margins of 12 mm


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patched:
        patched.chdir(folder := tmp_path_factory.mktemp("report"))
        patched.setattr("mnar.bench.runner._make_pool", lambda *_: RecordingPool([]))
        patched.setattr("mnar.bench.reporting.writing.write_files", lambda *_: None)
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
            run(
                write("suite.toml", SUITE),
                datasets="a&b_<d>",
                plugins=plugins,
                trials=2,
                seeds=2,
                splits=1,
                out="deep/runs",
            )
        second = {"protocol": "rating", "methods": "naive", "plugins": plugins[:5]}
        run(**second, datasets=["simulated", "a&b_<d>"], trials=1, seeds=2, splits=2, out="deep/runs")
        for steps in (3, 4):
            edited = write("edited.toml", EDITED.format(steps=steps))
            run(edited, datasets="a&b_<d>", protocol="rating", trials=1, seeds=2, splits=1, out="deep/runs")
        run(train="a&b_<d>/log.csv", protocol="rating", methods="bias", trials=1, seeds=2, splits=1, out="deep/runs")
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
        "index.html", "leaderboard.md", "comparisons.csv", "across-datasets.csv", "tables", "figures",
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
    tags = {child.content for children in inline for child in children if child.type == "html_inline"}
    assert {re.sub(' id="[a-z0-9-]+"|/', "", tag) for tag in tags} == {"<ins>", "<sub>", "<a>"}


@pytest.mark.slow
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


@pytest.fixture
def page(browser, out):
    """It must ask for nothing but itself, and raise no error or dialog."""
    page, noise, requests = browser.new_page(offline=True, viewport={"width": DESKTOP, "height": 800}), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happened: noise.append(happened))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url := (out / "report" / "index.html").as_uri())
    yield page
    page.close()
    assert not noise
    assert [each for each in requests if not each.startswith("data:")] == [url]


def section(page, start):
    return page.locator(f"section[id^={start}]").first


def open_everything(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def test_the_first_screen_has_the_task_and_the_answer(page):
    assert "shown at random" in page.inner_text("#task")
    answer = page.locator("#answer")
    assert answer.bounding_box()["y"] < 400 and re.search(
        "(?s)Incomplete: 1 row failed.* the best MSE", answer.inner_text()
    )
    assert {"MSE", "Better", "NCF"} <= set(page.locator("dt").all_text_contents())
    assert "no debiasing" in section(page, "leaderboard").locator("td", has_text="(naive)").first.inner_text()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("[...document.querySelectorAll('a[href^=\"#\"]')].every(a => document.querySelector(a.hash))")


def test_names_stay_text_and_columns_sort(page):
    summary, table = (
        page.locator("#summary table").first,
        page.locator("section", has_text="G<M>F_1").last.locator("table").first,
    )
    for each in (summary, table):
        assert set(NAMES) <= set(each.locator("td:first-child .name").all_inner_texts())
    assert "(simulated data)" in summary.inner_text()
    assert "ValueError: <u>why</u>" in page.inner_text("main")
    for heading, at, descending in (("MSE", 3, False), ("MSE", 3, True), ("NDCG", 6, True)):
        table.get_by_role("button", name=heading).click()
        *scores, last = table.locator(f"tbody td:nth-child({at})").all_inner_texts()
        values = [float(score.split()[0]) for score in scores]
        assert values == sorted(values, reverse=descending) and last == "failed"

    sweep = section(page, "sweep").locator("table").first
    ascending = [f"prior={value}" for value in (0.05, 0.2, 2, 10, 100)]
    for expected in (ascending, ascending, ascending[::-1]):
        assert [text for text in sweep.locator("tbody td:nth-child(2)").all_inner_texts() if text] == expected
        sweep.get_by_role("button", name="Setting").click()


def test_every_table_and_figure_can_be_taken_from_the_page(page, out):
    links = page.evaluate("[...document.querySelectorAll('a[download]')].map(a => [a.download, a.href])")
    files = {name: base64.b64decode(href.partition(",")[2]) for name, href in links}
    by_kind = Counter(Path(name).suffix for name in files)
    assert by_kind[".tex"] == by_kind[".csv"] == page.locator("table.scores").count()
    assert {name: data for name, data in files.items() if name.endswith(".pdf")} == {
        path.name: path.read_bytes() for path in (out / "report" / "figures").glob("*.pdf")
    }
    tables = "\\clearpage".join(data.decode() for name, data in files.items() if name.endswith(".tex"))
    assert "Overfull \\hbox" not in compiled(tables, r"\documentclass{article}\usepackage{graphicx}")
    assert "multiply defined" not in compiled(tables)  # labels, which only a second pass reads

    with page.expect_download() as saved:
        section(page, "leaderboard-simulated").get_by_role("link", name="CSV").first.click()
    shown = pd.read_csv(saved.value.path()).set_index("Method slug")
    results = pd.read_csv(out / "results.csv").query(
        "dataset == 'simulated' and subset == 'unseen' and metric == 'mse'"
    )
    expected = results.groupby("method").value.agg(["mean", "std"]).loc[shown.index]
    assert shown[["MSE", "MSE sd"]].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.0006)
    assert "'=1+1" in shown.index and "(simulated data)" in shown.Table.iloc[0]


def test_two_variants_say_what_differs_which_is_newer_and_what_made_them(page):
    older, newer = (each.inner_text() for each in page.locator("section[id^=edited]").all())
    assert re.search(r"\(older variant v\w+: space.max_steps = 3\)", older)
    assert re.search(r"\(newer variant v\w+: space.max_steps = 4\)", newer)
    assert "bench run --suite edited.toml" in newer and "space.dim" not in newer


def test_a_search_shows_its_axes_and_its_fixed_parameters(page):
    open_everything(page, DESKTOP)
    naive = section(page, "edited").locator(".cell", has_text="naive")
    assert re.search("Fixed: .*dim = 5.*max_steps = 3", naive.inner_text())
    history = naive.locator("svg").first
    ticks = [float(text) for text in history.locator("text.y").all_text_contents()]
    score = float(re.search(r"validation MSE is (\d+\.\d+)", naive.inner_text())[1])
    frame = history.bounding_box()
    for label in (text.bounding_box() for text in history.locator("text").all()):
        assert frame["y"] - 1 <= label["y"] and label["x"] + label["width"] <= frame["x"] + frame["width"] + 1
    assert min(ticks) <= score <= max(ticks) and {"trial", "MSE"} <= set(history.locator("text").all_text_contents())


def test_a_sweep_is_listed_with_the_values_that_were_set(page):
    open_everything(page, DESKTOP)
    said = section(page, "sweep").locator(".cell", has_text="_a_&b|c").inner_text()
    assert re.search(r"after.*: prior = 10, 100, 2, 0\.05 and 0\.2\.", said) and "chose prior" not in said


def test_any_two_rows_give_their_difference_as_comparisons_csv_has_it(page, out):
    box = section(page, "leaderboard-simulated").locator(".compare")
    assert set(NAMES) <= set(box.locator("select").first.locator("option").all_text_contents())
    pairs = pd.read_csv(out / "report" / "comparisons.csv").query("dataset == 'simulated' and metric == 'mse'")
    pair = pairs.query("method == 'bias' and other_method == 'random'").iloc[0]
    for names, sign, verdict in ((("Bias", "Random"), 1, "better"), (("Random", "Bias"), -1, "worse")):
        for pick, name in zip(box.locator("select").all(), names, strict=True):
            pick.select_option(label=name)
        _, gap, said, *scores = box.locator("tbody tr", has_text="MSE").locator("td").all_inner_texts()
        estimate, *interval = map(float, re.findall(r"[+-][\d.]+", gap.replace("−", "-")))
        assert [estimate, *interval] == pytest.approx(
            [sign * pair.difference, *sorted([sign * pair.low, sign * pair.high])], abs=0.0006
        )
        assert float(scores[0]) - float(scores[1]) == pytest.approx(estimate, abs=0.002)
        assert said == pair.verdict.replace("better", verdict)
    one_split = section(page, "sweep").locator(".compare tbody").inner_text()
    assert "not tested" in one_split and "[" not in one_split


def test_each_run_offers_its_own_suite_file_as_it_was(page):
    saved = []
    for link in page.locator(".suite").get_by_role("link", name="edited.toml").all():
        with page.expect_download() as download:
            link.click()
        saved.append(Path(download.value.path()).read_text())
    assert saved == [EDITED.format(steps=steps) for steps in (3, 4)]
    assert page.locator(".suite").count() == 3  # a built-in suite needs no file


def test_on_a_phone_the_leader_is_on_the_first_screen(page):
    page.set_viewport_size({"width": PHONE, "height": 600})
    leader = page.locator("#answer .line").first
    assert " best " in leader.inner_text()
    assert leader.bounding_box()["y"] + leader.bounding_box()["height"] < 600


def test_on_a_phone_a_backbone_stays_with_its_method_and_verdicts_are_whole(page):
    open_everything(page, PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    label = page.locator("td:first-child", has_text="· NCF").first
    assert label.evaluate("cell => (box = cell.closest('.scroll'), box.scrollLeft = 1000, box.scrollLeft)") > 0
    assert 0 <= label.locator(".moved").bounding_box()["x"] < PHONE / 2
    boxes = [claim.bounding_box() for claim in page.locator(".claim").all()]
    assert boxes and all(box["x"] + box["width"] <= PHONE for box in boxes)


def test_printing_cuts_off_no_column(page):
    open_everything(page, A4)
    page.emulate_media(media="print")
    edges = page.evaluate("[...document.querySelectorAll('.scores th')].map(each => each.getBoundingClientRect())")
    assert all(0 <= edge["left"] < edge["right"] <= A4 for edge in edges)

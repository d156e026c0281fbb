import contextlib
import re
import shlex
import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, cli, compiled, lacking, two_files, write

from mnar import bench, methods, studies
from mnar.reports.formats.templating import environment
from mnar.studies import DerivedProtocol
from mnar.studies.suite import Study, built_in_suites, load_suite

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def follow(monkeypatch, *pages, since="", until=None, **shortened):
    """Does what the pages say, with one trial, seed and split."""

    def short_suite(name):
        suite, changes = load_suite(name), {"trials": 1, "stated_seeds": 1, "splits": 1} | shortened
        return replace(suite, studies=[study.model_copy(update=changes) for study in suite.studies])

    monkeypatch.setattr("mnar.bench.planning.plan.load_suite", short_suite)
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    text = text[text.index(since) : until and text.index(until)]
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.S):
        if named := re.match(r"[#%] (\S+\.\w+)\n(.*)", code, re.S):
            assert not Path(named[1]).exists() or Path(named[1]).read_text() == named[2]
            write(named[1], named[2])
        elif language == "python":
            exec(code, {})
        else:
            for command, _, file in (line.partition(" > ") for line in code.splitlines()):
                with Path(file or "printed.txt").open("w") as printed, contextlib.redirect_stdout(printed):
                    assert cli(*shlex.split(command)[1:]) == 0


def test_the_path_to_a_paper_ends_in_tables_that_compile(fits, coat, data_dir, monkeypatch):
    if not (data_dir / "cm100k").is_dir():
        lacking("needs CM100k")
    follow(monkeypatch, "write-a-paper.md", space={"max_steps": 5})
    main, ablation = Path("main.tex").read_text(), Path("ablation.tex").read_text()
    assert all(text in main for text in ("CM100k", "\nMF &", "\nOurs &", "\nGain over ", "\nDCE-DR"))
    assert "\nno-pull &" in ablation and "weight=0.01" in set(pd.read_csv("runs/results.csv").setting)
    body = re.search(r"begin\{document\}(.*)\\end", Path("paper.tex").read_text(), re.S)[1]
    compiled(body)
    assert not re.search("Overfull|undefined", compiled(body))


def test_the_examples_of_the_reference_run_in_an_empty_folder(fits, coat, monkeypatch):
    two_files()
    follow(
        monkeypatch, *(f"reference/{page}.md" for page in ("plugins", "suites", "your-data")), space={"max_steps": 10}
    )
    results = pd.read_csv("runs/results.csv")
    assert {"item-mean", "shrunk-dr"} <= set(results.method) and "hit@3" in set(results.metric)
    assert "gmf" in set(results.backbone) and "three-stars" in set(results.protocol)
    assert "direct" in set(pd.read_csv("runs/curves.csv").query("method == 'shrunk-dr'").term)
    assert cli("data", "describe", "shop") == 0


def test_from_two_files_through_audit_run_and_fit_to_recommendations(fits, monkeypatch):
    two_files()
    environment.cache_clear()  # as in a notebook, the audit's page is the first of its process
    follow(monkeypatch, "choose-and-ship.md", until="## In a notebook", splits=2, space={"max_steps": 20})
    assert "bench run --train log.csv --test random.csv" in Path("runs/audit.html").read_text(encoding="utf-8")
    assert {"production", "blend"} <= set(pd.read_csv("runs/results.csv").query("subset == 'activity=low'").method)
    top, rated = pd.read_csv("top.csv"), pd.concat(map(pd.read_csv, ("log.csv", "random.csv")))
    assert top.user.nunique() == 40 and top["rank"].max() == 10 and top.merge(rated).empty


def test_from_a_dataframe_to_a_saved_models_top_ten(fits, monkeypatch, capsys):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        follow(monkeypatch, "choose-and-ship.md", since="## In a notebook")
    assert "Leaderboard: your data" in Path("runs/report/leaderboard.md").read_text() and Path("model.mnar").exists()
    ranks = re.findall(r"(?m)^\d+ +(7|a new customer) +\d+ +(\d+) ", capsys.readouterr().out)
    assert ranks == [(user, str(rank)) for user in ("7", "a new customer") for rank in range(1, 11)]


def test_every_public_name_and_built_in_suite_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs" / "reference").glob("*.md"))
    names = [*bench.__all__, *methods.__all__, *studies.__all__, *built_in_suites()]
    assert [name for name in names if not re.search(rf"[`. ]{name}[`(\n]", manual)] == []


def test_every_key_of_a_suite_is_documented():
    page = (ROOT / "docs" / "reference" / "suites.md").read_text()
    keys = [*Study.known_keys(), *DerivedProtocol.known_keys()]
    assert [key for key in keys if not re.search(rf"`{key}[`.]", page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors + re.findall(r'<a id="(.*?)">', file.read_text())

"""`bench table`, on results whose truth is known."""

import re
from contextlib import nullcontext
from dataclasses import replace

import pytest
from helpers import cli, compiled, restore
from known_results import EDITED, cell, table

from mnar.reports.results import Results
from mnar.reports.schema import MetricInfo, Papers

# The columns of acmart's sigconf, in Computer Modern, which is wider than its own font.
TWO_COLUMNS = r"\documentclass[twocolumn]{article}\setlength{\textwidth}{506pt}\setlength{\columnsep}{24pt}"
HOSTILE = r"a_b & 50% $x^2$ \input{x} #1 {|} <b>*[]"


def on(name, *cells, **changes):
    made = table(*cells)
    return replace(made, dataset=replace(made.dataset, name=name, simulated=False), **changes)


@pytest.fixture
def printed(monkeypatch, capsys):
    """The status, output and warnings of `bench table` on a store of these tables."""

    def bench_table(tables, *flags):
        monkeypatch.setattr(
            "mnar.bench.reporting.paper_table.open_results",
            lambda _: nullcontext(Results(tables, [], Papers([], {}), [])),
        )
        return cli("table", *flags), *capsys.readouterr()

    return bench_table


def rows_of(markdown):
    lines = [line[2:-2].split(" | ") for line in markdown.splitlines() if line.startswith("|")]
    return {name: [re.sub(r" ± .*", "", each) for each in entries] for name, *entries in lines if name != "---"}


def two_datasets():
    return [
        on("a", cell("random", 0.1), cell("new", 0.6), cell("naive", 0.5), cell("old", 0.599)),
        on("b", cell("random", 0.1), cell("new", 0.7), cell("naive", 0.8), cell("old", 0.4)),
    ]


def test_the_star_and_the_gain_are_against_the_best_of_the_rows_shown(printed):
    status, text, _ = printed(two_datasets(), "--ours", "new", "--format", "md")
    assert status == 0 and rows_of(text) == {
        "Method": ["a NDCG@5 ↑", "a MSE ↓", "b NDCG@5 ↑", "b MSE ↓"],
        "MF": ["0.500", "**0.500**", "**0.800**", "0.800"],
        "old": ["<ins>0.599</ins>", "<ins>0.599</ins>", "0.400", "**0.400**"],
        "new": ["**0.600**", "0.600", "<ins>0.700</ins>", "<ins>0.700</ins>"],
        "Best other row": ["old", "MF", "MF", "old"],
        "Gain over it": ["+0.2%", "−20.0%", "−12.5%", "−75.0%"],
        "Verdict": ["no clear difference", "worse", "worse", "worse"],
    }
    flags = ["--datasets", "b,a", "--methods", "new,naive", "--rename", "new=Ours", "--rename", "b=B=2"]
    _, text, _ = printed(two_datasets(), "--ours", "new", "--format", "md", "--metrics", "MSE,ndcg@5", *flags)
    assert list(rows_of(text).items()) == [
        ("Method", ["B=2 MSE ↓", "B=2 NDCG@5 ↑", "a MSE ↓", "a NDCG@5 ↑"]),
        ("Ours", [r"**0.700**\*\*", "<ins>0.700</ins>", "<ins>0.600</ins>", r"**0.600**\*\*"]),
        ("MF", ["<ins>0.800</ins>", "**0.800**", "**0.500**", "<ins>0.500</ins>"]),
        ("Gain over MF", ["+12.5%", "−12.5%", "−20.0%", "+20.0%"]),
        ("Verdict", ["better", "worse", "worse", "better"]),
    ]


@pytest.mark.parametrize("unranked", [cell("old", 0.9, stale=EDITED), replace(cell("old", 0.9), status="failed")])
def test_there_is_no_star_beside_a_row_that_cannot_be_ranked(printed, unranked):
    tables = [on("a", cell("new", 0.7), cell("naive", 0.5), unranked), on("b", cell("new", 0.7), cell("naive", 0.5))]
    _, text, warnings = printed(tables, "--ours", "new", "--format", "md", "--metrics", "ndcg@5")
    assert rows_of(text)["new"] == ["**0.700**", r"**0.700**\*\*"] and rows_of(text)["Gain over MF"] == ["–", "+40.0%"]
    assert re.search(r"old \(stale\) \| 0.900|old \| failed", text)
    assert re.search(r"warning: old on a .*(stale|failed)", warnings) and re.search(r"warning: .* on b: old", warnings)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--study s --protocol rating.*--study other --protocol rating"),
        ("--study other", r"1 trial.*above 3\).* w \(3 runs"),
        ("--study s --methods nave", "method 'nave'.*'naive'"),
        ("--methods extra,old", "No single study"),
        ("--study s --datasets c", "dataset 'c'"),
        ("--study s --metrics f1@5", "none of f1@5"),
        ("--study s --methods new --ours new", "--ours.*another row"),
        ("--study s --rename new", "OLD=NEW"),
        ("--study s --rename nwe=x", "mean 'new'"),
        ("--study s --rename new=MF", "'MF' twice"),
        ("--study s --plain --format md", "--plain"),
        ("--study s --label a}b", "--label"),
        ("--study s --rename mse=NDCG@5", "'NDCG@5' twice"),
    ],
)
def test_what_is_ambiguous_or_unknown_is_refused(printed, flags, message):
    other = on("a", cell("naive", 0.5), cell("extra", 0.5), study="other")
    status, text, error = printed([*two_datasets(), other, replace(other, variant="w", trials=9)], *flags.split())
    assert (status, text) == (2, "") and re.search(message, error)


def test_backbones_are_named_and_ours_must_be_one_row(printed):
    on_ncf = [replace(cell(name, 0.4, noise="ncf"), backbone="ncf", backbone_title="NCF") for name in ("naive", "new")]
    tables = [on("a", cell("naive", 0.5), cell("new", 0.6), *on_ncf)]
    assert list(rows_of(printed(tables, "--format", "md")[1]))[1:3] == ["MF", "NCF"]
    assert "--backbones" in printed(tables, "--ours", "new")[2]
    assert (
        rows_of(printed(tables, "--format", "md", "--ours", "new", "--backbones", "mf")[1])["Gain over MF"][0]
        == "+20.0%"
    )
    assert list(rows_of(printed(tables, "--format", "md", "--backbones", "ncf,mf")[1]))[1] == "NCF"
    assert "NCF backbone" in printed(tables, "--backbones", "ncf")[1]


def test_the_caption_tells_apart_datasets_that_were_tuned_differently(printed):
    first, second = two_datasets()
    _, text, warnings = printed([first, replace(second, use_of_rows="tuned on the log")])
    assert re.search(r"\(a [^;]*random[^;]*; b tuned on the log\)", text) and "different kinds" in warnings


def test_a_data_setting_can_be_renamed(printed):
    tables = [on("a", cell("naive", 0.5, "ratio=0.1"), cell("naive", 0.6, "ratio=0.5"))]
    assert "a, 10% MSE ↓" in rows_of(printed(tables, "--format", "md", "--rename", "ratio=0.1=10%")[1])["Method"]


def test_a_swept_parameter_can_be_renamed_and_latex_names_a_loss(printed):
    swept = [replace(cell("new", 0.6), swept_values={"alpha": value}) for value in (0.1, 1)]
    assert r"new ($\alpha$=0.1) &" in printed([on("a", *swept)], "--rename", r"alpha=$\alpha$")[1]
    assert "``worse'' for MSE on a" in printed(two_datasets()[:1], "--ours", "new")[1]


def wide(n_datasets, n_metrics):
    metrics = {title.lower(): MetricInfo(title.lower(), title, 1) for title in ("AUC", "NDCG@5", "Recall@5", "F1@5")}
    marked = replace(cell("autodebias", 0.55), needs_sample=True)
    cells = [cell("naive", 0.5), marked, cell("new", 0.7)]
    for fit in (fit for each in cells for fit in each.finals):
        fit.scores.update(dict.fromkeys(metrics, fit.scores["mse"]))
    datasets = ("coat", "cm100k", "kuairand-subset")[:n_datasets]
    return [on(name, *cells, metrics=metrics, columns=list(metrics)[:n_metrics]) for name in datasets]


def test_it_is_as_wide_as_it_must_be_and_compiles_in_two_columns_and_in_one(printed):
    shapes = {(1, 1): "table", (1, 4): "table", (2, 2): "table", (2, 3): "table*", (2, 4): "table*", (3, 3): "table*"}
    tables = [printed(wide(*shape), "--ours", "new", "--baseline", "naive")[1] for shape in shapes]
    logging_width = [
        each.replace(r"\mnarfloat{\centering", r"\mnarfloat{\typeout{It has \the\linewidth}\centering")
        for each in tables
    ]
    rooms = re.findall(r"It has (\d+)", compiled("".join(logging_width), TWO_COLUMNS))
    assert rooms == [{"table": "241", "table*": "506"}[each] for each in shapes.values()]
    names = [
        "--rename",
        f"new={HOSTILE}",
        "--rename",
        "naive=[x] 日本",
        "--rename",
        "autodebias=αβγδεζηθικλμνξπρστυφχψω",
    ]
    _, text, warnings = printed(wide(1, 2), "--ours", "new", *names)
    assert r"\input{" not in text and r"$\lambda$" in text and " $x^2$ " in text
    assert re.search(r"pdfLaTeX.* 日 and 本,", warnings)
    tables.append(text)
    for preamble in (TWO_COLUMNS, r"\documentclass{article}"):
        assert "Overfull" not in compiled("".join(tables), preamble)
    widest = printed(wide(3, 4))[1]
    assert "graphicx" in widest and "Overfull" not in compiled(widest, TWO_COLUMNS)
    assert "Overfull" not in compiled(widest, r"\documentclass{article}\usepackage{graphicx}")


def test_too_many_columns_are_refused_in_latex(printed):
    tables = [replace(each, dataset=replace(each.dataset, name=f"d{at}")) for at, each in enumerate(wide(1, 4) * 5)]
    status, text, error = printed(tables)
    assert (status, text) == (2, "") and "20 columns" in error and printed(tables, "--format", "md")[0] == 0


def test_a_plain_table_is_one_tabular_without_macros_and_takes_a_caption_a_label_and_maths(printed):
    _, bare, _ = printed(two_datasets(), "--ours", "new", "--methods", "naive", "--plain")
    source = re.sub(r"(?m)^%.*\n", "", bare)
    assert source.startswith(r"\begin{tabular}") and source.endswith("\\end{tabular}\n")
    assert source.count(r"\begin") == 1 and not re.search(r"\\(def|let|newcommand|mnar)", source)
    assert r"\textbf{0.600}$^{**}$" in source

    flags = [
        "--caption",
        "Gains at $k=5$ & 50%.",
        "--label",
        "tab:main",
        "--rename",
        r"new=Ours ($\alpha_{1}$), $5 or $6",
    ]
    for style in ([], ["--plain"]):
        _, text, _ = printed(two_datasets(), "--ours", "new", *flags, *style)
        assert r"\caption{Gains at $k=5$ \& 50\%.}" in text and r"\label{tab:main}" in text
        assert "\n" + r"Ours ($\alpha_{1}$), \$5 or \$6 &" in text
        compiled(text + bare + r"\ref{tab:main}")
        assert "undefined" not in compiled(text + r"\ref{tab:main}")
    assert r"| Ours ($\alpha_{1}$), \$5" in printed(two_datasets(), *flags[-2:], "--format", "md")[1]


@pytest.mark.parametrize("name", [r"$\input{x}$", "$a{$", "$}a{$", "$50%$", "$a & b$", r"$a\\b$", "$é$"])
def test_what_is_no_formula_stays_text(printed, name):
    _, text, _ = printed(two_datasets(), "--plain", "--rename", f"new={name}")
    assert name not in text and compiled(text)


def test_a_released_store_gives_a_table_and_an_empty_folder_a_message(capsys):
    assert cli("table") == 2 and "no results" in capsys.readouterr().err
    restore("format-1")
    assert cli("table") == 2
    flags = re.search(r"--study \S+ --protocol \w+", capsys.readouterr().err)[0].split()
    assert cli("table", *flags) == 0 and "(stale)" in capsys.readouterr().out

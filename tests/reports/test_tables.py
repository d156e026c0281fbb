"""Marks, claims and warnings, on results whose truth is known."""

import zlib

import numpy as np
import pytest

from mnar.bench.results.dataset_summary import summarise
from mnar.datasets.sources.simulator import simulate
from mnar.reports.schema import (
    Claim,
    FitSummary,
    MetricInfo,
    Papers,
    PublishedFigure,
    ResultCell,
    Results,
    ResultTable,
    Searched,
    SplitRun,
    Staleness,
)
from mnar.reports.score import Score
from mnar.reports.statistics.claims import _tally, verdicts
from mnar.reports.statistics.ranking import PairedDifference
from mnar.reports.tables.findings import who_leads
from mnar.reports.tables.grids import grids_of
from mnar.reports.tables.searches import on_edge

USERS = np.random.default_rng(0).normal(0, 0.1, 200)


METRICS = {"ndcg@5": MetricInfo("ndcg@5", "NDCG@5", 1), "mse": MetricInfo("mse", "MSE", -1)}
EDITED = Staleness("its code has changed", "bench run")


def cell(method, mean, setting="", noise=None, stale=None):
    """Both its NDCG and its MSE average exactly `mean`."""
    rng = np.random.default_rng(zlib.crc32((noise or method + setting).encode()))
    values = USERS + rng.normal(0, 0.05, (3, 200))
    values += mean - values.mean()
    scores = [{"all": Score.over_users(each.mean(), each, np.ones(200))} for each in values]
    fits = [FitSummary("ok", {}, seed, 0, [], 1, dict.fromkeys(METRICS, each)) for seed, each in enumerate(scores)]
    return ResultCell(
        method=method, backbone="none" if method == "bias" else "mf", backbone_title="", setting=setting,
        data_setting=setting, status="done", summary="", citation="", reference=False, needs_sample=False,
        reconstructed=False, space={}, splits=[SplitRun(0, [], None, fits)], stale=stale,
    )  # fmt: skip


def table(*cells, published=()):
    return ResultTable(
        study="s", title="S", dataset=summarise(simulate(9, 9, 30, 30).dataset), protocol="rating", variant="v",
        base_protocol="rating", wording="", columns=list(METRICS), trials=1, seeds=3, splits=1, ablation=False,
        improvement="new", published=[PublishedFigure("", name, "mf", "ndcg@5", value) for name, value in published],
        metrics=METRICS, cells=list(cells), not_run={},
    )  # fmt: skip


def test_marks_follow_each_metrics_direction():
    cells = cell("bias", 0.3), cell("naive", 0.5), cell("old", 0.599), cell("new", 0.6), cell("new-wo-x", 0.55)
    (grid,) = grids_of(table(*cells))
    rows = {row[0].text: row[1:] for block in grid.blocks for row in block}
    assert [(rows[each.method][0].place, rows[each.method][0].level) for each in cells] == [
        (5, False), (4, False), (2, True), (1, False), (3, False),
    ]  # fmt: skip
    assert (rows["bias"][1].place, rows["naive"][1].place, rows["naive"][1].level) == (1, 2, False)
    assert [entry.text for entry in grid.footer[0]] == ["Improvement", "+0.2%", "−20.0%"]
    (lead,) = who_leads(table(*cells))
    for words in ("new leads on NDCG@5 with 0.600", "told from the runner-up, old", "beats tuned naive", "beats bias"):
        assert words in lead


def test_a_copy_shares_the_first_place():
    (grid,) = grids_of(table(cell("a", 0.5), cell("copy", 0.5, noise="a")))
    assert [[entry.place for entry in row[1:]] for row in grid.blocks[0]] == [[1, 1], [1, 1]]
    assert "nan" not in repr(grid)


def verdict(claim, of):
    claim = {"paper": "P", "text": "t", "study": "s", "metrics": ["ndcg@5"]} | claim
    (found,) = verdicts(Results([of], [], Papers([Claim(**claim)], {}), []))
    return found


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ({"better": ["new"], "worse": ["naive"]}, "holds"),
        ({"better": ["new"], "worse": ["naive"], "metrics": ["mse"]}, "contradicted"),
        ({"better": ["new"], "worse": ["naive", "old"]}, "cannot tell"),
        ({"better": ["new"], "worse": ["naive", "absent"]}, "cannot tell"),
        ({"pairs": [["new", "naive"], ["naive", "old"]]}, "contradicted"),
        ({"better": ["absent"], "worse": ["naive"]}, "not run"),
        ({"better": ["new"], "worse": ["naive"], "study": "other"}, "not run"),
    ],
)
def test_verdicts(claim, expected):
    of = table(cell("naive", 0.5), cell("old", 0.599), cell("new", 0.6), published=[("new", 0.7), ("naive", 0.4)])
    found = verdict(claim, of)
    assert found.verdict == expected
    if expected == "holds":
        assert "new 0.600 against naive 0.500" in found.ours and found.published == "0.700 against 0.400"


def test_a_stale_row_keeps_its_figures_and_takes_no_place():
    of = table(cell("naive", 0.5), cell("old", 0.9, stale=EDITED), cell("new", 0.6))
    (grid,) = grids_of(of)
    rows = {row[0].text: (row[1].text, row[1].place, row[1].level) for row in grid.blocks[0]}
    assert rows == {"naive": ("0.500", 2, False), "old (stale)": ("0.900", 0, False), "new": ("0.600", 1, False)}
    assert grid.footer[0][1].text == "+20.0%"
    (lead,) = who_leads(of)
    assert lead.startswith("new leads") and "runner-up, naive" in lead and "One stale row is not ranked" in lead
    assert verdict({"better": ["new"], "worse": ["naive", "old"]}, of).verdict == "cannot tell"


def test_rows_that_are_all_stale_are_ranked_and_say_so():
    of = table(cell("naive", 0.5, stale=EDITED), cell("new", 0.6, stale=EDITED))
    assert who_leads(of)[0].startswith("Every row is stale. new leads")
    assert verdict({"better": ["new"], "worse": ["naive"]}, of).verdict == "holds (stale)"


def test_a_tally_says_what_the_correction_hid():
    clear_win, hidden_win, hidden_loss = (
        PairedDifference(0.1, 0.01, 0, 0, 1),
        PairedDifference(-1, 1, 0.04, 0.2, -1),
        PairedDifference(-1, 1, 0.04, 0.2, 1),
    )
    assert _tally([clear_win, PairedDifference(1, 9, 0.5, 1, 1)]) == "Of 2 comparisons, 1 for and 0 against."
    hidden = _tally([clear_win, hidden_win, hidden_loss])
    assert hidden == "Of 3 comparisons, 1 for and 0 against (2 and 1 before Holm's correction)."


@pytest.mark.parametrize(
    ("means", "expected"),
    [((0.3, 0.5, 0.5), "holds"), ((0.3, 0.6, 0.5), "contradicted"), ((0.5, 0.5, 0.501), "cannot tell")],
)
def test_trends(means, expected):
    cells = (cell("new", mean, f"ratio={ratio}") for mean, ratio in zip(means, (0.1, 0.5, 0.9), strict=True))
    assert verdict({"trend": ["new"]}, table(*cells)).verdict == expected


def test_edges():
    wide = Searched(low=0.001, high=1.0, log=True)
    assert [on_edge(value, wide) for value in (0.0011, 0.005, 0.95)] == [True, False, True]
    assert [on_edge(value, Searched([5, 10, 20])) for value in (10, 20)] == [False, True]
    assert not on_edge(True, Searched([False, True]))

"""Marks, claims and warnings, on results whose truth is known."""

import zlib

import numpy as np
import pytest

from mnar.reports.schema import FitSummary, ResultCell, Results, ResultTable, SplitRun
from mnar.reports.statistics.claims import _tally, verdicts
from mnar.reports.statistics.ranking import PairedDifference
from mnar.reports.tables.findings import who_leads
from mnar.reports.tables.grids import grids_of
from mnar.reports.tables.searches import on_edge

USERS = np.random.default_rng(0).normal(0, 0.1, 200)


def cell(method, mean, setting="", noise=None):
    """Both its NDCG and its MSE average exactly `mean`."""
    rng = np.random.default_rng(zlib.crc32((noise or method + setting).encode()))
    values = USERS + rng.normal(0, 0.05, (3, 200))
    values += mean - values.mean()
    fits = [
        FitSummary("ok", {}, seed, "", 0, [], 1, {"all": dict.fromkeys(("ndcg@5", "mse"), each.mean())},
            zlib.compress(np.array([np.ones(200), *[each] * 5], "<f4").tobytes()))
        for seed, each in enumerate(values)
    ]  # fmt: skip
    backbone = "none" if method == "bias" else "mf"
    splits = [SplitRun(0, [], None, fits)]
    return ResultCell(method, backbone, setting, setting, "done", "", splits, "", "", False, False, False, {})


def table(*cells, published=()):
    dataset = {"name": "d", "simulated": False}
    figures = [{"method": name, "backbone": "mf", "metric": "ndcg@5", "value": value} for name, value in published]
    return ResultTable(
        "s", "S", dataset, "rating", "v", "", ["ndcg@5", "mse"], 1, 3, 1, False, "new", figures, list(cells), {}
    )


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
    (found,) = verdicts(Results([of], [], {"claim": [claim]}, []))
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
    wide = {"low": 0.001, "high": 1.0, "log": True}
    assert [on_edge(value, wide) for value in (0.0011, 0.005, 0.95)] == [True, False, True]
    assert [on_edge(value, {"values": [5, 10, 20]}) for value in (10, 20)] == [False, True]
    assert not on_edge(True, {"values": [False, True]})

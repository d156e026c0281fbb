"""Marks, claims and warnings, on results whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from known_results import EDITED, cell, table

from mnar.reports.figures.rows import quality_against_time
from mnar.reports.figures.small_plots import small_plot
from mnar.reports.formats.sheets import sheet_of
from mnar.reports.naming import file_stem
from mnar.reports.results import Results
from mnar.reports.schema import Claim, Papers, Searched
from mnar.reports.score import Score
from mnar.reports.statistics.gains import summary_of
from mnar.reports.statistics.ranking import column
from mnar.reports.tables.grids import grids_of
from mnar.reports.tables.summary import at_a_glance, grids_of_summary
from mnar.reports.text.findings import notes_beneath, who_leads
from mnar.reports.text.opening import headline
from mnar.reports.text.searches import on_edge
from mnar.reports.text.summary import answer, notes_on
from mnar.reports.text.verdicts import verdicts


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
    assert lead.startswith("new leads on NDCG@5 with 0.600") and "The best might also be old." in lead
    assert lead.endswith("Tuned MF (naive) is beaten by new, old and new-wo-x. MF beats bias.")
    assert [[entry.against_yardstick for entry in rows[name]] for name in ("bias", "naive", "new")] == [
        [-1, 1], [0, 0], [1, -1],
    ]  # fmt: skip


def test_mf_offset_is_the_yardstick_but_no_baseline_of_a_paper():
    of = table(cell("mf-offset", 0.7), cell("naive", 0.5), cell("new", 0.6), cell("same", 0.699))
    (grid,) = grids_of(of)
    assert [[row[0].text for row in block] for block in grid.blocks] == [["mf-offset"], ["naive", "new", "same"]]
    assert [row[1].against_yardstick for row in grid.blocks[1]] == [-1, -1, 0]
    assert grid.footer[0][1].text == f"{0.6 / 0.699 - 1:+.1%}".replace("-", "−")
    (lead,) = who_leads(of)
    bound = float(lead.partition("ties with same (within ")[2].partition(")")[0])
    tie = column(of, "", "all", "ndcg@5").difference(of.cells[3], of.cells[0])
    assert "No row is shown to beat tuned MF (mf-offset)" in lead and 0 <= bound + tie.interval[0] < 0.001


def test_a_users_row_named_mf_offset_is_not_the_yardstick():
    of = table(replace(cell("mf-offset", 0.7), role="method"), cell("naive", 0.5))
    assert column(of, "", "all", "ndcg@5").yardstick.method == "naive"


def test_chance_is_in_no_family_unless_it_leads():
    cells = cell("naive", 0.5), cell("new", 0.51)
    alone, beside = (column(table(*cells, *more), "", "all", "ndcg@5") for more in ((), [cell("random", 0.509)]))
    for family in ("p_best", "p_mf"):
        assert beside.corrected(*cells[::-1])[family] == pytest.approx(alone.corrected(*cells[::-1])[family])
    assert beside.top_group == alone.top_group and list(beside.against_yardstick) == [cells[1]]
    led = column(table(*cells, cell("constant", 0.6)), "", "all", "ndcg@5")
    assert [each.method for each in led.top_group] == ["constant"]


def test_a_column_without_a_test_says_so():
    of = table(cell("naive", 0.5), cell("new", 0.6))
    for fit in (fit for each in of.cells for fit in each.finals):
        fit.scores["mse"] = {"all": Score(0.5)}
    assert "No test, and so no mark, for MSE." in notes_beneath(of)[0]


def test_a_copy_shares_the_first_place():
    (grid,) = grids_of(table(cell("a", 0.5), cell("copy", 0.5, noise="a")))
    assert [[entry.place for entry in row[1:]] for row in grid.blocks[0]] == [[1, 1], [1, 1]]
    assert "nan" not in repr(grid)


def verdict(claim, of):
    claim = {"paper": "P", "text": "t", "study": "s", "metrics": ["ndcg@5"]} | claim
    (found,) = verdicts(Results([of], [], Papers([Claim(**claim)], {}), []))
    return found


@pytest.mark.parametrize(
    ("claim", "expected", "says"),
    [
        ({"better": ["new"], "worse": ["naive"]}, "holds", "new beats naive by more than chance"),
        ({"better": ["new"], "worse": ["naive"], "metrics": ["mse"]}, "contradicted", "naive beats new on MSE"),
        ({"better": ["new"], "worse": ["naive", "old"]}, "cannot tell", "new and old are too close to call"),
        ({"better": ["new"], "worse": ["naive", "absent"]}, "cannot tell", "1 more could not be made"),
        ({"pairs": [["new", "naive"], ["naive", "old"]]}, "contradicted", "1 for, 1 against"),
        ({"better": ["absent"], "worse": ["naive"]}, "not run", "lacks the rows"),
    ],
)
def test_verdicts(claim, expected, says):
    of = table(cell("naive", 0.5), cell("old", 0.599), cell("new", 0.6), published=[("new", 0.7), ("naive", 0.4)])
    found = verdict(claim, of)
    assert found.verdict == expected
    assert found.table == file_stem(of) and says in found.sentence
    if expected == "holds":
        assert "new 0.600 against naive 0.500" in found.ours and found.published == "0.700 against 0.400"


def test_the_answer_counts_the_verdicts():
    pairs = [("new", "naive"), ("naive", "new"), ("naive", "new"), ("absent", "new")]
    claims = [Claim("P", "t", "s", ["ndcg@5"], pairs=[pair]) for pair in pairs]
    results = Results([table(cell("naive", 0.5), cell("new", 0.6))], [], Papers(claims, {}), [])
    assert headline(results).endswith("1 held, 2 failed, and 0 could not be told either way.")


def test_the_claims_of_a_study_that_nobody_asked_for_are_left_out():
    claim = Claim(paper="P", text="t", study="other", metrics=["ndcg@5"], better=["new"], worse=["naive"])
    assert verdicts(Results([table(cell("naive", 0.5), cell("new", 0.6))], [], Papers([claim], {}), [])) == []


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


def test_a_claim_holds_without_correction_and_is_contradicted_only_with_it():
    rivals = [f"rival{number}" for number in range(8)]

    def with_new_at(mean):
        return table(cell("new", mean), cell("close", 0.5), *(cell(name, 0.3) for name in rivals))

    def p(of):
        return column(of, "", "all", "ndcg@5").difference(*of.cells[:2]).p

    barely = next(of for of in map(with_new_at, np.arange(0.5, 0.55, 0.0005)) if p(of) < 0.05)
    assert p(barely) > 0.03 and verdict({"better": ["new"], "worse": ["close", *rivals]}, barely).verdict == "holds"
    assert verdict({"pairs": [["close", "new"]]}, barely).verdict == "contradicted"
    among_others = verdict({"pairs": [["close", "new"], rivals[:2], rivals[2:4]]}, barely)
    assert among_others.verdict == "cannot tell" and "new looks better than close" in among_others.sentence
    assert "among 3 comparisons, chance could give one like it" in among_others.sentence


def test_a_claim_on_other_data_has_figures_but_no_verdict():
    of = replace(table(cell("naive", 0.5), cell("new", 0.3)), comparable_with=("Q",))
    found = verdict({"better": ["new"], "worse": ["naive"]}, of)
    assert found.verdict == "not comparable" and "new 0.300 against naive 0.500" in found.ours


def test_a_stand_in_dataset_gives_a_verdict_that_says_so_under_the_papers_rules_alone():
    of = replace(table(cell("naive", 0.5), cell("new", 0.3)), comparable_with=(), as_in_papers=True)
    claim = {"better": ["new"], "worse": ["naive"], "stand_ins": ["simulated"]}
    found = verdict(claim, of)
    assert found.verdict == "contradicted" and found.sentence.startswith("This dataset is not the paper's.")
    assert verdict(claim, replace(of, as_in_papers=False)).verdict == "not comparable"
    assert verdict(claim | {"stand_ins": ["jester"]}, of).verdict == "not comparable"


@pytest.mark.parametrize("fastest", [0.002, 0.03, 0.5])
def test_the_time_axis_stays_legible_and_names_its_dashed_line(fastest):
    quick = cell("quick", 0.6)
    for split in quick.splits:
        split.finals[:] = [replace(fit, seconds=fastest) for fit in split.finals]
    chart = quality_against_time(table(cell("popularity", 0.4), cell("naive", 0.5), quick))
    chart.figure.draw_without_rendering()
    (axes,) = chart.figure.axes
    low, high = axes.get_xlim()
    boxes = [label.get_window_extent() for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high]
    assert len(boxes) >= 2 and all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert chart.caption.endswith("Dashed: popularity.")


def on_dataset(name, *cells, **changes):
    of = table(*cells)
    return replace(of, dataset=replace(of.dataset, name=name, simulated=False), **changes)


def summarised(*tables):
    return summary_of(Results(list(tables), [], Papers([], {}), []))


def test_the_summary_counts_a_lower_error_as_a_gain_and_sorts_by_result():
    first = on_dataset("a", cell("random", 0.1), cell("naive", 0.5), cell("bad", 0.4), cell("good", 0.6))
    cells = cell("naive", 0.5), cell("bad", 0.7), cell("good", 0.4), cell("even", 0.5), cell("old", 0.1, stale=EDITED)
    second = on_dataset("b", *cells, columns=["mse"])
    try_out = on_dataset("a", cell("naive", 0.5), cell("bad", 0.9), variant="w", trials=0)
    summary = summarised(first, second, try_out, on_dataset("c", cell("good", 0.5), cell("bad", 0.5)))
    (grid,) = grids_of_summary(summary)
    assert [[entry.text for entry in row] for row in grid.blocks[0]] == [
        ["good", "+0.100", "+0.100", "2, 0, 0"],
        ["even", "–", "+0.000", "0, 1, 0"],
        ["bad", "−0.100", "−0.200", "0, 0, 2"],
        ["old", "–", "stale", "no verdict"],
    ]
    assert answer(summary).startswith("Tuned MF is beaten on a by good; on b by good.")
    assert "Left out: c (" in notes_on(summary)[-1]
    assert summarised(first, try_out) is None
    without_mf, same_again = on_dataset("a", cell("good", 0.5), cell("bad", 0.5), seeds=9), replace(first, study="t")
    assert [each.table for each in summarised(first, second, without_mf, same_again).columns] == [first, second]
    on_ncf = [
        replace(cell(name, mean), backbone="ncf", backbone_title="NCF") for name, mean in (("naive", 0.5), ("x", 0.6))
    ]
    summary = summarised(*(on_dataset(name, *on_ncf, ablation=True) for name in "ab"))
    assert answer(summary).startswith("Tuned NCF is beaten")
    losers = (on_dataset(name, cell("naive", 0.5), cell("bad", 0.4)) for name in "ab")
    assert answer(summarised(*losers)) == "No method is shown to beat tuned MF on a or b."


def test_the_answer_names_each_datasets_best_first_and_has_no_win_on_one_split():
    first = on_dataset("a", cell("naive", 0.5), cell("x", 0.6), cell("y", 0.7), splits=3)
    second = on_dataset("b", cell("naive", 0.5), cell("x", 0.8), cell("y", 0.6), splits=3)
    wins = "Tuned MF is beaten on a by y and x; on b by x and y."
    assert answer(summarised(first, second)) == wins
    once = replace(second, splits=1, cells=[replace(each, splits=each.splits[:1]) for each in second.cells])
    assert answer(summarised(first, once)).startswith(
        "Tuned MF is beaten on a by y and x. That leaves out b. One split"
    )


@pytest.mark.parametrize(
    ("means", "expected"),
    [((0.3, 0.5, 0.5), "holds"), ((0.3, 0.6, 0.5), "contradicted"), ((0.5, 0.5, 0.501), "cannot tell")],
)
def test_trends(means, expected):
    cells = (cell("new", mean, f"ratio={ratio}") for mean, ratio in zip(means, (0.1, 0.5, 0.9), strict=True))
    assert verdict({"trend": ["new"]}, table(*cells)).verdict == expected


def test_a_lead_names_its_test_rows_where_a_table_has_two_kinds():
    cells = cell("naive", 0.5, "ratio=0.2"), cell("new", 0.6, "ratio=0.2")
    assert who_leads(table(*cells))[0].startswith("At ratio=0.2, new")
    for fit in (fit for each in cells for fit in each.finals):
        for scores in fit.scores.values():
            scores["uniform"] = scores["all"]
    assert who_leads(table(*cells))[0].startswith("At ratio=0.2, on the fixed test set, new")


def test_a_leader_among_unfinished_or_failed_rows_comes_with_that_caveat():
    gaps = [
        replace(cell(name, 0.9), status=status, splits=[]) for name, status in (("a", "unfinished"), ("b", "failed"))
    ]
    whole, partial = (
        on_dataset(name, cell("naive", 0.5), cell("new", 0.6), *more)
        for name, more in zip("xy", ([], gaps), strict=True)
    )
    assert who_leads(partial)[0].startswith("Incomplete: of 4 rows, 1 is unfinished and 1 failed.")
    assert headline(Results([partial], [], Papers([], {}), [])).startswith("Incomplete: of 4 rows")
    assert headline(Results([whole], [], Papers([], {}), [])).startswith("Tuned MF is beaten on x by new.")
    (glance,) = at_a_glance(summarised(whole, partial))
    assert [[entry.text for entry in row[3:]] for row in glance.blocks[0]] == [
        ["0.500", "new", "0.600", "1, 0, 0"], ["0.500", "new (incomplete)", "0.600", "1, 0, 0"],
    ]  # fmt: skip


def test_rows_are_sorted_by_result_unless_a_papers_order_is_the_point():
    of = table(cell("old", 0.1, stale=EDITED), cell("naive", 0.5), cell("bias", 0.3), cell("new", 0.6))

    def names(**changes):
        return [row[0].text for block in grids_of(replace(of, **changes))[0].blocks for row in block]

    assert names() == ["old (stale)", "naive", "new", "bias"]
    assert names(improvement="") == ["new", "naive", "bias", "old (stale)"]
    assert names(improvement="", columns=["mse"]) == ["bias", "naive", "new", "old (stale)"]


def test_settings_go_by_their_values():
    shares = ["log_share=1e-05", "log_share=0.001", "log_share=0.01", "log_share=1"]
    assert table(*(cell("new", 0.5, shares[at]) for at in (3, 1, 0, 2))).data_settings == shares


def test_a_long_summary_is_split_by_protocol():
    tables = [
        on_dataset(name, cell("naive", 0.5), cell(f"for-{protocol}", 0.6), protocol=protocol)
        for name in "abc"
        for protocol in ("binary", "implicit")
    ]
    shown = [
        [[entry.text for entry in row] for row in grid.blocks[0]] for grid in grids_of_summary(summarised(*tables))
    ]
    assert shown == [[[name, *["+0.100"] * 3, "3, 0, 0"]] for name in ("for-binary", "for-implicit")]


@pytest.mark.parametrize("seed", range(20))
def test_every_score_can_be_read_back_from_a_small_plots_axis(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(rng.normal(), 10 ** rng.uniform(-3, 2), rng.choice([1, 2, 30]))
    plot = small_plot(dict(enumerate(scores)), marked=0)
    heights, labels = zip(*sorted((y, float(text.replace("−", "-"))) for y, text in plot.y_ticks), strict=True)
    read = np.interp([y for _, y in plot.points], heights, labels)
    assert read == pytest.approx(scores, abs=np.ptp(labels) / 50)


def test_edges():
    wide = Searched(low=0.001, high=1.0, log=True)
    assert [on_edge(value, wide) for value in (0.0011, 0.005, 0.95)] == [True, False, True]
    assert [on_edge(value, Searched([5, 10, 20])) for value in (10, 20)] == [False, True]
    assert on_edge(0.0, wide)  # a parameter that is off
    assert not on_edge(True, Searched([False, True]))


def test_an_improvement_is_over_every_row_but_the_declared_ablations():
    cells = [
        cell("new", 0.6),
        cell("naive", 0.3),
        cell("new-rival", 0.5),
        replace(cell("plain", 0.9), ablation_of="new"),
    ]
    ((_, gain, _),) = grids_of(table(*cells))[0].footer
    assert gain.text == "+20.0%"


def test_each_column_of_a_saved_csv_has_a_name_of_its_own():
    results = table(cell("naive", 0.5), cell("new", 0.6), published=[("naive", 0.4)])
    results = replace(results, published=[*results.published, replace(results.published[0], metric="mse")])
    header = sheet_of(results).as_csv().splitlines()[0].split(",")
    assert len(set(header)) == len(header) and {"NDCG@5 in the paper", "MSE in the paper"} <= set(header)

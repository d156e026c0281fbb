"""Marks, claims and warnings, on results whose truth is known."""

import re
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from helpers import compiled
from known_results import EDITED, cell, table

from mnar.reports.figures.gains import gains_chart
from mnar.reports.figures.rows import quality_against_time
from mnar.reports.figures.small_plots import small_plot
from mnar.reports.figures.sweeps import sweep
from mnar.reports.formats.pictures import THEME
from mnar.reports.formats.sheets import sheet_of
from mnar.reports.grids.leaderboard import grids_of
from mnar.reports.naming import file_stem
from mnar.reports.numbers import signed, signed_percent
from mnar.reports.results import Results
from mnar.reports.schema import Claim, MetricInfo, Papers, Searched
from mnar.reports.score import Score
from mnar.reports.statistics.ranking import column_of
from mnar.reports.topics.answer import answer_of, sentences_on
from mnar.reports.topics.claims import judged_claims
from mnar.reports.topics.searches import on_edge, reused_choices
from mnar.reports.topics.summary import grids_of_summary, notes_on, summary_of


def rows_of(grid):
    return {row[0].text + row[0].remarks(with_slug=False): row[1:] for row in grid.rows}


def results_of(*tables, claims=()):
    return Results(list(tables), [], Papers(list(claims), {}), [])


def test_places_gains_and_verdicts_follow_each_metrics_direction():
    of = table(cell("bias", 0.3), cell("naive", 0.5), cell("old", 0.599), cell("new", 0.6), cell("same", 0.5))
    for columns, places, sign, verdicts in (
        (["ndcg@5", "mse"], [4, 3, 2, 1, 3], 1, ["worse", None, "better", "better", "no clear difference"]),
        (["mse", "ndcg@5"], [1, 2, 3, 4, 2], -1, ["better", None, "worse", "worse", "no clear difference"]),
    ):
        (grid,) = grids_of(replace(of, columns=columns))
        scores, gains, said, others = zip(*map(rows_of(grid).get, ("Bias", "MF", "old", "new", "same")), strict=True)
        assert [entry.place for entry in scores] == places and [entry.verdict for entry in said] == verdicts
        assert [sign * entry.value for entry in gains] == pytest.approx([-0.2, 0, 0.099, 0.1, 0])
        assert not any(entry.verdict or entry.interval for entry in others)


def test_the_last_lines_name_the_best_other_method_in_each_column():
    (grid,) = grids_of(table(cell("bias", 0.3), cell("naive", 0.5), cell("old", 0.599), cell("new", 0.6)))
    best_others, gains = ([entry.text for entry in row[1:]] for row in grid.footer)
    assert best_others == ["old", "", "", "MF"] and gains == ["+0.2%", "", "", "−20.0%"]


def test_the_sentences_compare_the_best_row_with_the_baseline_and_the_runner_up():
    first, second, third = sentences_on(table(cell("naive", 0.5), cell("old", 0.599), cell("new", 0.6)))
    assert first.startswith("new ") and "is better than MF" in first
    assert "old" in second and "luck" in second and third.startswith("old is better than MF")
    (only,) = sentences_on(table(cell("naive", 0.6), cell("new", 0.599)))
    assert only.startswith("MF") and "no clear difference from new" in only


def test_mf_offset_is_the_baseline_but_not_the_best_other_method_of_a_paper():
    of = table(cell("mf-offset", 0.7), cell("naive", 0.5), cell("new", 0.6), cell("same", 0.699))
    (grid,) = grids_of(of)
    assert [[row[0].text for row in block] for block in grid.blocks] == [["MF-offset"], ["MF", "new", "same"]]
    assert [row[3].verdict for row in grid.blocks[1]] == ["worse", "worse", "no clear difference"]
    assert grid.headers[2].text == "Gain over MF-offset"
    assert [row[1].text for row in grid.footer] == ["same", f"{0.6 / 0.699 - 1:+.1%}".replace("-", "−")]


@pytest.mark.parametrize("seed", range(5))
def test_a_difference_is_never_written_with_the_wrong_sign_or_as_zero(seed):
    rng = np.random.default_rng(seed)
    for size in 10 ** rng.uniform(-7, 7, 200):
        share = rng.choice([-1, 1]) * 10 ** rng.uniform(-5, 0)
        for text, value in ((signed(share * size, size), share * size), (signed_percent(share, 1)[:-1], 100 * share)):
            assert 0.5 <= float(text.replace("−", "-")) / value <= 2 and text[0] in "+−"
    assert signed(-0.00027, 0.5) == "−0.0003" and signed(1e-9, 0.5) == "0.000"


def test_a_users_name_that_a_built_in_row_is_printed_under_is_marked():
    (grid,) = grids_of(table(cell("naive", 0.5), cell("MF", 0.6), cell("ips", 0.4), cell("IPS", 0.3)))
    assert set(rows_of(grid)) == {"MF", "MF (yours)", "IPS", "IPS (yours)"}


def test_unfinished_rows_show_all_their_splits_and_are_compared_on_those_that_they_share():
    ahead, first, second, behind = (cell(name, 0.5) for name in ("ahead", "naive", "second", "behind"))
    cut = [
        replace(row, splits=row.splits[:n], status="unfinished") for row, n in ((first, 2), (second, 2), (behind, 1))
    ]
    of = table(ahead, *cut).so_far()
    rows = rows_of(grids_of(of)[0])
    assert list(rows) == ["ahead", "MF (2 of 3 runs)", "second (2 of 3 runs)", "behind (1 of 3 runs)"]
    assert rows["ahead"][0].value == pytest.approx(0.5)
    assert rows["behind (1 of 3 runs)"][0].value == behind.finals[0].scores["mse"]["all"].value
    on_two = np.mean(ahead.values("all", "mse")[:2] - first.values("all", "mse")[:2])
    assert rows["ahead"][1].value == pytest.approx(on_two) and rows["behind (1 of 3 runs)"][2].verdict is None
    assert table(ahead, first, second, cut[2]).so_far().splits == 3


def test_a_users_row_named_mf_offset_is_not_the_baseline():
    of = table(replace(cell("mf-offset", 0.7), role="method"), cell("naive", 0.5))
    assert column_of(of, "", "all", "ndcg@5").baseline.method == "naive"


def test_a_column_without_a_test_says_so():
    of = table(cell("naive", 0.5), cell("new", 0.6))
    for fit in (fit for each in of.cells for fit in each.finals):
        fit.scores["mse"] = {"all": Score(0.5)}
    sheet = sheet_of(replace(of, columns=["mse"]))
    assert "no verdicts" in " ".join(sheet.key) and "Verdict" not in [header.text for header in sheet.grids[0].headers]


def test_a_copy_shares_the_first_place():
    (grid,) = grids_of(table(cell("a", 0.5), cell("copy", 0.5, noise="a")))
    assert [[entry.place for entry in row[1:]] for row in grid.blocks[0]] == [[1, 0, 0, 1], [1, 0, 0, 1]]
    assert grid.blocks[0][1][3].verdict == "no clear difference"
    assert "nan" not in repr(grid)


def verdict(claim, of):
    claim = {"paper": "P", "text": "t", "study": "s", "metrics": ["ndcg@5"]} | claim
    (found,) = judged_claims(results_of(of, claims=[Claim(**claim)]))
    return found


@pytest.mark.parametrize(
    ("claim", "expected", "says"),
    [
        ({"better": ["new"], "worse": ["naive"]}, "holds", "new is better than MF"),
        ({"better": ["new"], "worse": ["naive"], "metrics": ["mse"]}, "contradicted", "new is worse than MF in MSE"),
        ({"better": ["new"], "worse": ["naive", "old"]}, "cannot tell", "no clear difference from old"),
        ({"better": ["new"], "worse": ["naive", "absent"]}, "cannot tell", "1 more"),
        ({"pairs": [["new", "naive"], ["naive", "old"]]}, "contradicted", "“better” for 1 and “worse” for 1"),
        ({"better": ["absent"], "worse": ["naive"]}, "not run", "lacks"),
    ],
)
def test_verdicts(claim, expected, says):
    of = table(cell("naive", 0.5), cell("old", 0.599), cell("new", 0.6), published=[("new", 0.7), ("naive", 0.4)])
    found = verdict(claim, of)
    assert found.outcome == expected
    assert found.table == file_stem(of) and says in found.reason
    if expected == "holds":
        assert "0.600 against 0.500" in found.reason and "0.700 against 0.400" in found.reason


def test_the_answer_counts_the_verdicts():
    pairs = [("new", "naive"), ("naive", "new"), ("naive", "new"), ("absent", "new")]
    claims = [Claim("P", "t", "s", ["ndcg@5"], pairs=[pair]) for pair in pairs]
    results = Results([table(cell("naive", 0.5), cell("new", 0.6))], [], Papers(claims, {}), [])
    assert re.search(r", 1 holds\D+2 \D*contradicted\.$", answer_of(results).lines[-1].text)


def test_the_claims_of_a_study_that_nobody_asked_for_are_left_out():
    claim = Claim(paper="P", text="t", study="other", metrics=["ndcg@5"], better=["new"], worse=["naive"])
    assert judged_claims(Results([table(cell("naive", 0.5), cell("new", 0.6))], [], Papers([claim], {}), [])) == []


def test_a_stale_row_keeps_its_score_and_takes_no_place():
    of = table(cell("naive", 0.5), cell("old", 0.9, stale=EDITED), cell("new", 0.6))
    rows = {name: (row[0].text, row[0].place, row[2].verdict) for name, row in rows_of(grids_of(of)[0]).items()}
    assert list(rows.items())[:3] == [
        ("MF", ("0.500", 2, None)), ("old (stale)", ("0.900", 0, None)), ("new", ("0.600", 1, "better")),
    ]  # fmt: skip
    assert grids_of(of)[0].footer[1][1].text == "+20.0%"
    answer = answer_of(results_of(of))
    assert answer.lines[0].text.startswith("new ") and re.search("Some.*stale", answer.cautions[0])
    assert verdict({"better": ["new"], "worse": ["naive", "old"]}, of).outcome == "cannot tell"


def test_rows_that_are_all_stale_are_ranked_and_say_so():
    of = table(cell("naive", 0.5, stale=EDITED), cell("new", 0.6, stale=EDITED))
    answer = answer_of(results_of(of))
    assert answer.lines[0].text.startswith("new ") and re.search("Every.*stale", answer.cautions[0])
    assert verdict({"better": ["new"], "worse": ["naive"]}, of).marked_outcome == "holds (stale)"


def test_likely_better_is_enough_for_a_claim_and_likely_worse_only_puts_it_in_doubt():
    others = [f"rival{number}" for number in range(8)]

    def with_new_at(mean):
        return table(cell("new", mean), cell("close", 0.5), *(cell(name, 0.3) for name in others))

    def of_the_pair(of):
        return column_of(of, "", "all", "ndcg@5").verdict(*of.cells[:2])

    tables = {of_the_pair(of): of for of in map(with_new_at, np.arange(0.5, 0.55, 0.002))}
    claim, reverse = {"better": ["new"], "worse": ["close", *others]}, {"pairs": [["close", "new"]]}
    assert {said: [verdict(one, of).outcome for one in (claim, reverse)] for said, of in tables.items()} == {
        "no clear difference": ["cannot tell", "cannot tell"],
        "likely better": ["holds", "in doubt"],
        "better": ["holds", "contradicted"],
    }


def test_a_claim_on_other_data_has_scores_but_no_verdict():
    of = replace(table(cell("naive", 0.5), cell("new", 0.3)), comparable_with=("Q",))
    found = verdict({"better": ["new"], "worse": ["naive"]}, of)
    assert found.outcome == "not comparable" and "0.300 against 0.500" in found.reason


def test_a_stand_in_dataset_gives_a_verdict_that_says_so_under_the_papers_rules_alone():
    of = replace(table(cell("naive", 0.5), cell("new", 0.3)), comparable_with=(), as_in_papers=True)
    claim = {"better": ["new"], "worse": ["naive"], "stand_ins": ["simulated"]}
    found = verdict(claim, of)
    assert found.outcome == "contradicted" and re.match(r"[^.]*dataset[^.]* not the paper's", found.reason)
    assert verdict(claim, replace(of, as_in_papers=False)).outcome == "not comparable"
    assert verdict(claim | {"stand_ins": ["jester"]}, of).outcome == "not comparable"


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
    assert chart.caption.endswith("Dashed: Popularity.")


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
    assert {name: [(entry.text, entry.verdict) for entry in row] for name, row in rows_of(grid).items()} == {
        "good": [("+0.100", "better"), ("+0.100", "better")],
        "even": [("–", None), ("0.000", "no clear difference")],
        "bad": [("−0.100", "worse"), ("−0.200", "worse")],
        "old (stale)": [("–", None), ("–", None)],
        "The baseline's own score": [("0.500", None), ("0.500", None)],
    }
    assert [row[0].text for row in grid.blocks[0]] == ["good", "bad", "even", "old"]  # "even" lacks a dataset
    assert "c, ratings" in notes_on(summary)[-1]
    assert summarised(first, try_out) is None
    without_mf, same_again = on_dataset("a", cell("good", 0.5), cell("bad", 0.5), seeds=9), replace(first, study="t")
    assert [each.table for each in summarised(first, second, without_mf, same_again).columns] == [first, second]
    on_ncf = [
        replace(cell(name, mean), backbone="ncf", backbone_title="NCF") for name, mean in (("naive", 0.5), ("x", 0.6))
    ]
    summary = summarised(*(on_dataset(name, *on_ncf, ablation=True) for name in "ab"))
    assert grids_of_summary(summary)[0].headers[1].beneath == "NDCG@5 over NCF"


def test_several_tables_get_a_line_each_and_one_split_has_no_verdict():
    first = on_dataset("a", cell("naive", 0.5), cell("x", 0.6), cell("y", 0.7))
    second = on_dataset("b", cell("naive", 0.5), cell("x", 0.8), cell("y", 0.6))
    once = replace(second, splits=1, cells=[replace(each, splits=each.splits[:1]) for each in second.cells])
    answer = answer_of(results_of(first, once))
    assert [(line.anchor, line.text.split()[0], "better" in line.text) for line in answer.lines] == [
        (file_stem(first), "y", True), (file_stem(once), "x", False),
    ]  # fmt: skip
    assert "One split" in answer.cautions[0]


@pytest.mark.parametrize(
    ("means", "expected"),
    [((0.3, 0.5, 0.5), "holds"), ((0.3, 0.6, 0.5), "contradicted"), ((0.5, 0.5, 0.501), "cannot tell")],
)
def test_trends(means, expected):
    cells = (cell("new", mean, f"ratio={ratio}") for mean, ratio in zip(means, (0.1, 0.5, 0.9), strict=True))
    assert verdict({"trend": ["new"]}, table(*cells)).outcome == expected


def test_a_sweep_counts_the_settings_and_names_its_test_rows_where_it_has_two_kinds():
    means = {"naive": (0.5, 0.5, 0.5), "new": (0.6, 0.6, 0.4)}
    cells = [cell(name, mean, f"ratio={at}") for name in means for at, mean in enumerate(means[name])]
    assert re.match(r"new is better \D*MF\D+2\D+3 settings", sentences_on(table(*cells))[0])
    assert [entry.verdict for entry in rows_of(grids_of(table(*cells))[0])["new"]] == ["better", "better", "worse"]
    for fit in (fit for each in cells for fit in each.finals):
        for scores in fit.scores.values():
            scores["uniform"] = scores["all"]
    assert "fixed test set" in sentences_on(table(*cells))[-1]


def test_a_sweeps_figure_tells_the_references_apart_and_takes_mf_from_a_comparable_table():
    swept = [replace(cell("new", 0.6), swept_values={"weight": weight}) for weight in (0.1, 1.0)]
    of, main = table(cell("bias", 0.3), cell("popularity", 0.4), *swept), table(cell("naive", 0.5), cell("new", 0.6))

    def levels(*others):
        lines = sweep(of, list(others)).figure.axes[0].lines
        return {round(line.get_ydata()[0], 3): line.get_linestyle() for line in lines if line.get_marker() == ""}

    assert levels(main) == {0.3: "--", 0.4: ":", 0.5: "-"} and 0.5 not in levels(replace(main, variant="w"))


def test_a_leader_among_unfinished_or_failed_rows_comes_with_that_caution():
    gaps = [
        replace(cell(name, 0.9), status=status, splits=[]) for name, status in (("a", "unfinished"), ("b", "failed"))
    ]
    whole, partial = (results_of(table(cell("naive", 0.5), cell("new", 0.6), *more)) for more in ([], gaps))
    (caution,) = answer_of(partial).cautions
    assert "not finished" in caution and "1 row failed" in caution and not answer_of(whole).cautions


def test_rows_are_sorted_by_result_unless_a_papers_order_is_the_point():
    of = table(cell("old", 0.1, stale=EDITED), cell("naive", 0.5), cell("bias", 0.3), cell("new", 0.6))

    def names(**changes):
        return [row[0].text for block in grids_of(replace(of, **changes))[0].blocks for row in block]

    assert names() == ["old", "MF", "new", "Bias"]
    assert names(improvement="") == ["new", "MF", "Bias", "old"]
    assert names(improvement="", columns=["mse"]) == ["Bias", "MF", "new", "old"]


def test_settings_go_by_their_values():
    shares = ["log_share=1e-05", "log_share=0.001", "log_share=0.01", "log_share=1"]
    assert table(*(cell("new", 0.5, shares[at]) for at in (3, 1, 0, 2))).data_settings == shares


def test_the_summary_is_split_by_protocol():
    tables = [
        on_dataset(name, cell("naive", 0.5), cell(f"for-{protocol}", 0.6), protocol=protocol)
        for name in "abc"
        for protocol in ("binary", "implicit")
    ]
    shown = [
        [[entry.text for entry in row] for row in grid.blocks[0]] for grid in grids_of_summary(summarised(*tables))
    ]
    assert shown == [[[name, *["+0.100"] * 3]] for name in ("for-binary", "for-implicit")]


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
    assert not on_edge(0.0, wide)  # a parameter that is off lies outside its range
    assert not on_edge(True, Searched([False, True]))


def test_an_improvement_is_over_every_row_but_the_declared_ablations():
    cells = [
        cell("new", 0.6),
        cell("naive", 0.3),
        cell("new-rival", 0.5),
        replace(cell("plain", 0.9), ablation_of="new"),
    ]
    assert [row[1].text for row in grids_of(table(*cells))[0].footer] == ["new-rival", "+20.0%"]


def test_each_column_of_a_saved_csv_has_a_name_of_its_own():
    results = table(cell("naive", 0.5), cell("new", 0.6), published=[("naive", 0.4)])
    results = replace(results, published=[*results.published, replace(results.published[0], metric="mse")])
    header = sheet_of(results).as_csv().splitlines()[0].split(",")
    assert len(set(header)) == len(header) and {"NDCG@5 in the paper", "MSE in the paper"} <= set(header)


def test_a_tuned_sweep_shows_the_values_that_the_search_chose():
    def row(**swept):
        made = cell("new", 0.6)
        fit = replace(made.finals[0], params={"a": 1.5, "b": 2.5} | swept)
        splits = [replace(run, finals=[fit], tuned_by="a file") for run in made.splits]
        return replace(made, swept_values=swept, splits=splits, space=dict.fromkeys("ab", Searched(low=1, high=9)))

    of = table(row(a=8), row(b=9))
    assert reused_choices(of, of.cells[-1])[0] == "a = 1.5, b = 2.5"


def test_a_gain_between_two_settings_is_corrected_for_the_number_of_rows():
    def verdicts(others):
        rest = [cell(f"other{at}", 0.5, f"ratio={ratio}") for at in range(others) for ratio in (1, 2)]
        tables = (table(cell("new", 0.5 + lead, "ratio=1"), cell("new", 0.5, "ratio=2"), *rest) for lead in leads)
        return [rows_of(grids_of(of)[0])["new"][2].verdict for of in tables]

    leads = np.arange(0, 0.08, 0.005)
    assert "likely better" not in verdicts(0) and {"likely better", "better"} <= set(verdicts(9))


def test_latex_splits_a_table_that_is_too_wide_and_loses_no_entry():
    metrics = {name: MetricInfo(name, name.upper(), 1) for name in ("ndcg@5", "precision@5", "recall@5")}
    cells = [cell(name, 0.5) for name in ("naive", "new", "counterclr")]
    for fit in (fit for row in cells for fit in row.finals):
        fit.scores.update(dict.fromkeys(metrics, fit.scores["mse"]))
    of = replace(table(*cells, published=[("new", 0.7)]), metrics=metrics, columns=list(metrics))
    (whole,) = grids_of(of)
    first, second = whole.for_latex()
    assert [left + right[1:] for left, right in zip(first.rows, second.rows, strict=True)] == whole.rows
    assert "Overfull" not in compiled(sheet_of(of).as_latex())


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_figure_of_gains_has_room_for_one_row_with_long_names():
    of = replace(table(cell("counterclr-wo-contrast", 0.9), cell("counterclr-wo-propensity", 0.6)), draws_its_log=True)
    with matplotlib.rc_context(THEME):
        figure = gains_chart([column_of(of, "", "all", "ndcg@5")]).figure
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox()
    assert drawn.x0 >= 0 and drawn.x1 <= figure.get_figwidth() and drawn.y1 <= figure.get_figheight()

"""The tables of studies whose logs have known propensities."""

from collections import defaultdict
from dataclasses import replace
from typing import get_args

from mnar.reports.naming import nature_in, short_name
from mnar.reports.numbers import percent, signed_percent
from mnar.reports.results import ResultTable
from mnar.reports.schema import PropensityKind
from mnar.reports.statistics.estimators import Accuracy, accuracies
from mnar.reports.statistics.reweighting import Gain, compared_by, curves, settings_by_strength, share_kept
from mnar.reports.tables.entries import NOTHING, name_entry
from mnar.reports.tables.grids import grid_of_subsets
from mnar.reports.tables.layout import Entry, Grid, Header, in_pages
from mnar.reports.text.known_truth import strengths_in_words


def grids_of(table: ResultTable) -> list[Grid]:
    """The conclusions, and then the scores that they rest on."""
    by_cause = settings_by_strength(table)
    grids = [grid for metric in compared_by(table) for cause in by_cause if (grid := _of_gains(table, metric, cause))]
    for cause, settings in by_cause.items():
        for strength, setting in settings.items():
            caption = f"Bias ± spread of each predictor's loss, at strength {strength:g} by {cause}{nature_in(table)}"
            grids += _of_estimators(table, caption, accuracies(table, setting))
    for metric in table.columns:
        for cause, settings in by_cause.items():
            caption = f"{table.metrics[metric].title}, as exposure rises with {cause}{nature_in(table)}"
            columns = [(setting, table.main_subset, f"strength {at:g}") for at, setting in settings.items()]
            grids += [grid_of_subsets(table, caption, page, metric) for page in in_pages(columns)]
    return grids


def _of_gains(table: ResultTable, metric: str, cause: str) -> Grid | None:
    found = curves(table, metric)
    if not (weighted := [curve for curve in found if curve.cell.propensities and curve.cause == cause]):
        return None
    strongest = max(strength for curve in weighted for strength in curve.gains)
    blocks: dict[str, list[list[Entry]]] = defaultdict(list)  # by loss
    for curve in sorted(weighted, key=lambda each: get_args(PropensityKind).index(each.cell.propensities)):
        blocks[curve.cell.informed_row].append(
            [
                replace(name_entry(short_name(table, curve.cell, marked=False), [curve.cell]), title=""),
                Entry(curve.cell.propensities),
                Entry(strengths_in_words(curve.wins)) if curve.is_tested else Entry("no verdict", aside=True),
                _gain(curve.gains.get(strongest)),
                _gain(curve.over_informed.get(strongest)),
                _share(share_kept(curve, found), decimals=0),
            ]
        )
    against, at_strongest = short_name(table, weighted[0].baseline, marked=False), f"at strength {strongest:g}"
    headers = [
        Header("Method"),
        Header("Propensities"),
        Header(f"Better than {against}", beneath="at strength"),
        Header(f"Gain over {against}", beneath=at_strongest),
        Header("Gain over true", beneath=f"propensities, at {strongest:g}"),
        Header("Share kept"),
    ]
    caption = f"{table.metrics[metric].title} against {against}, as exposure rises with {cause}{nature_in(table)}"
    return Grid(caption, headers, 2, list(blocks.values()), [])


def _gain(gain: Gain | None) -> Entry:
    if gain is None:
        return NOTHING
    interval = ""
    if gain.half_width is not None:
        low, high = (signed_percent(gain.estimate + side * gain.half_width, 1) for side in (-1, 1))
        interval = f"[{low}, {high}]"
    return Entry(signed_percent(gain.estimate, 1), interval=interval, value=gain.estimate, verdict=gain.verdict)


def _of_estimators(table: ResultTable, caption: str, found: list[Accuracy]) -> list[Grid]:
    grids = []
    for page in in_pages(list(enumerate(found[0].predictors)), 4) if found else []:
        blocks: dict[str, list[list[Entry]]] = defaultdict(list)
        for each in found:
            errors = [
                Entry(signed_percent(each.bias[at]), sd=percent(each.spread[at]), value=each.bias[at]) for at, _ in page
            ]
            labels = Entry(each.of.estimator), Entry(each.of.propensities or "–")
            blocks[each.of.propensities].append([*labels, *errors, _share(each.rmse), _share(each.picks, decimals=0)])
        headers = [
            *map(Header, ("Estimator", "Propensities")),
            *(Header(short_name(table, cell)) for _, cell in page),
            Header("RMSE", -1),
            Header("Picks", 1, beneath="the better"),
        ]
        grids.append(Grid(caption, headers, 2, list(blocks.values()), []))
    return grids


def _share(share: float | None, decimals: int | None = None) -> Entry:
    return NOTHING if share is None else Entry(percent(share, decimals=decimals), value=share)

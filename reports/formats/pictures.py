"""This module chooses the figures of a report, and renders each as a `Picture`: a PNG and a PDF with a caption."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.ticker import PercentFormatter

from mnar.reports.figures import rows as by_row
from mnar.reports.figures.gains import gains_chart, opening_chart_shows_all
from mnar.reports.figures.style import PALETTE, Chart, label_text, panels
from mnar.reports.figures.sweeps import sweep
from mnar.reports.naming import capitalised, dataset_name, file_stem
from mnar.reports.results import Results, ResultTable
from mnar.reports.schema import DatasetSummary
from mnar.reports.statistics.by_strength import settings_by_strength
from mnar.reports.statistics.overall import Overall
from mnar.reports.statistics.ranking import Ranking, gain_column
from mnar.reports.topics import across_datasets
from mnar.reports.topics.agreement import log_against_random
from mnar.reports.topics.known_truth import gains_by_strength
from mnar.reports.topics.summary import Summary

THEME: dict[Any, Any] = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), "#262626"),
    **dict.fromkeys(("font.size", "axes.labelsize", "axes.titlesize"), 7),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize", "legend.fontsize"), 6.5),
    **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 0.6),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 2),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "font.family": "DejaVu Sans",
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#ebebeb",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1,
    "lines.solid_capstyle": "round",
    "lines.markersize": 3.8,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.3,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
# The name of every kind of chart. It ends the names of the chart's files.
KINDS = (
    "gains", "overall", "labels", "unseen", "weighted", "time", "ablation", "settings", "sweep", "agreement",
    "strength",
)  # fmt: skip
_ROOM_FOR_LABELS = 36  # the most characters of labels that fit side by side beneath the bars


@dataclass(frozen=True)
class Picture:
    """A chart rendered as PNG and PDF, with its caption and its files' name without a suffix."""

    stem: str
    caption: str
    png: bytes
    pdf: bytes


@dataclass(frozen=True)
class ReportPictures:
    """The pictures of a report, by where the page shows them."""

    opening: list[Picture]
    of_overalls: list[Picture]
    of_summary: list[Picture]
    of_tables: dict[ResultTable, list[Picture]]
    of_labels: list[Picture]

    @property
    def all(self) -> list[Picture]:
        of_tables = [picture for pictures in self.of_tables.values() for picture in pictures]
        return [*self.opening, *self.of_overalls, *self.of_summary, *of_tables, *self.of_labels]


def pictures_of_report(
    results: Results, overalls: list[Overall], summary: Summary | None, announce: Callable[[str], None]
) -> ReportPictures:
    """Draw and render all of a report's figures, grouped by where the page shows them.

    A table's gains are drawn in full once: in the opening, the summary or its section.
    """
    leading = [column for table in results.leading_tables for column in _gain_columns(table)]
    opening = pictures_from("overview", [partial(gains_chart, leading, only_the_best=True)])
    drawn = set(leading) if opening_chart_shows_all(leading) else set()

    of_overalls = []
    for overall in overalls:
        stem = across_datasets.file_stem_of(overall.table)
        of_overalls += pictures_from(stem, [partial(across_datasets.chart_of, overall)])

    of_summary = []
    by_protocol = summary.by_protocol if summary else {}
    for protocol, columns in by_protocol.items():
        if not drawn.issuperset(columns):
            of_summary += pictures_from(f"overview-{protocol}", [partial(gains_chart, columns)])
            drawn.update(columns)

    of_tables = {}
    for number, table in enumerate(results.tables, 1):
        announce(f"figures of table {number} of {len(results.tables)}")
        gains = partial(gains_chart, [column for column in _gain_columns(table) if column not in drawn])
        of_tables[table] = pictures_from(file_stem(table), [gains, *_other_charts(table, results)])
    first_with_pictures = next(filter(None, of_tables.values()), None)
    if not opening and first_with_pictures:
        opening = [first_with_pictures.pop(0)]

    on_own_log = replace(results, tables=[table for table in results.tables if not table.draws_its_log])
    datasets = [dataset for dataset in on_own_log.datasets if not dataset.is_log_alone]
    of_labels = pictures_from("overview", [partial(label_shift, datasets)] if datasets else [])
    return ReportPictures(opening, of_overalls, of_summary, of_tables, of_labels)


def _gain_columns(table: ResultTable) -> list[Ranking]:
    """Return the table's rankings of methods, one per data setting, whose gains over the baseline are to be charted.

    A study that asks another question has a figure of its own.
    """
    if table.is_also_scored_on_log or settings_by_strength(table):
        return []
    columns = [gain_column(table, setting) for setting in table.data_settings]
    return columns if table.is_plain else [column for column in columns if column.baseline]


def _other_charts(table: ResultTable, results: Results) -> list[Callable[[], Chart | None]]:
    """Return a drawing function for each chart that suits the table's study, except that of gains over the baseline."""
    if table.is_also_scored_on_log:
        return [partial(log_against_random, table)]
    if settings_by_strength(table):
        return [partial(gains_by_strength, table)]
    if table.is_plain and table.ablation:
        return [partial(by_row.ablation, table)]
    if table.is_plain:
        subsets = by_row.with_and_without_weights if table.dataset.is_log_alone else by_row.all_against_unseen
        return [partial(subsets, table), partial(by_row.quality_against_time, table)]
    if len(table.data_settings) == 2 and list(table.cells[0].data_values) == ["validation"]:
        return [partial(by_row.two_settings, table)]
    return [partial(sweep, table, results.tables)]


def label_shift(datasets: list[DatasetSummary]) -> Chart:
    """Draw how common each label is in the log and in the test rows, with a panel for each dataset."""
    figure, grid = panels(len(datasets), 1, 0.2 + 1.3 * len(datasets))
    for axes, dataset in zip(grid.flat, datasets, strict=True):
        test_rows = "test rows" if dataset.has_biased_test else "random rows"
        places = np.arange(len(dataset.labels))
        axes.bar(places - 0.2, dataset.log_shares, width=0.39, color=PALETTE[0], label="log")
        axes.bar(places + 0.2, dataset.unbiased_shares, width=0.39, color=PALETTE[1], label=test_rows)
        axes.set_xticks(places, dataset.labels)
        axes.set(xlabel="Label", ylabel="Share of rows")
        axes.grid(axis="x", visible=False)
        axes.set_title(label_text(capitalised(dataset_name(dataset)), most=48))
        if len("".join(dataset.labels)) > _ROOM_FOR_LABELS:
            axes.tick_params(axis="x", labelrotation=25)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return Chart("labels", "How common each label is, in the log and outside it.", figure)


def pictures_from(prefix: str, drawers: list[Callable[[], Chart | None]]) -> list[Picture]:
    """Call each drawing function in our theme, and render its chart as PNG and PDF, named with `prefix`."""
    pictures = []
    with matplotlib.rc_context(THEME), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        for chart in filter(None, (draw() for draw in drawers)):
            png, pdf = io.BytesIO(), io.BytesIO()
            chart.figure.savefig(png, format="png", dpi=250)
            chart.figure.set_layout_engine("none")  # laid out once is enough
            chart.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
            pictures.append(Picture(f"{prefix}-{chart.name}", chart.caption, png.getvalue(), pdf.getvalue()))
    return pictures

"""Which figures a report has, and turning them into files."""

import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import matplotlib
import pandas as pd
import seaborn as sns
from matplotlib.ticker import PercentFormatter

from mnar.reports.figures import rows as by_row
from mnar.reports.figures.agreement import log_against_random
from mnar.reports.figures.gains import gains_over_yardstick
from mnar.reports.figures.known_truth import gains_by_strength
from mnar.reports.figures.style import PALETTE, THEME, Chart, panels, plain
from mnar.reports.figures.sweeps import sweep
from mnar.reports.naming import dataset_name, file_stem, slug
from mnar.reports.results import Results, ResultTable
from mnar.reports.schema import DatasetSummary
from mnar.reports.statistics.gains import Summary
from mnar.reports.statistics.reweighting import settings_by_strength

# How the files' names end.
KINDS = (
    "gains", "labels", "intervals", "unseen", "weighted", "time", "ablation", "settings", "sweep",
    "agreement", "strength",
)  # fmt: skip
_ROOM_FOR_LABELS = 36  # characters, side by side


@dataclass(frozen=True)
class Picture:
    stem: str
    caption: str
    png: bytes
    pdf: bytes


def overview(results: Results) -> list[Picture]:
    on_own_log = replace(results, tables=[table for table in results.tables if not table.draws_its_log])
    datasets = [dataset for dataset in on_own_log.datasets if not dataset.is_log_alone]
    return pictures_from("overview", [partial(label_shift, datasets)] if datasets else [])


def picture_of_summary(summary: Summary | None) -> list[Picture]:
    parts = summary.parts if summary else {}
    prefixes = {protocol: f"overview-{slug(protocol)}" if protocol else "overview" for protocol in parts}
    return [
        each
        for name, part in parts.items()
        for each in pictures_from(prefixes[name], [partial(gains_over_yardstick, part)])
    ]


def pictures_of(table: ResultTable) -> list[Picture]:
    drawers: list[Callable[[ResultTable], Chart | None]]
    if table.judges_the_log:
        drawers = [log_against_random]
    elif settings_by_strength(table):
        drawers = [gains_by_strength]
    elif table.is_plain and table.ablation:
        drawers = [by_row.ablation, by_row.intervals]
    elif table.is_plain:
        subsets = by_row.with_and_without_weights if table.dataset.is_log_alone else by_row.all_against_unseen
        drawers = [by_row.intervals, subsets, by_row.quality_against_time]
    elif len(table.data_settings) == 2 and list(table.cells[0].data_values) == ["validation"]:
        drawers = [by_row.two_settings]
    else:
        drawers = [sweep]
    return pictures_from(file_stem(table), [partial(draw, table) for draw in drawers])


def label_shift(datasets: list[DatasetSummary]) -> Chart:
    figure, grid = panels(len(datasets), 1, 0.2 + 1.3 * len(datasets))
    for axes, dataset in zip(grid.flat, datasets, strict=True):
        shares = [
            (label, source, share)
            for source, its_shares in (("log", dataset.log_shares), (dataset.test_rows_are, dataset.unbiased_shares))
            for label, share in zip(dataset.labels, its_shares, strict=True)
        ]
        frame = pd.DataFrame(shares, columns=["Label", "source", "Share of rows"])
        sns.barplot(frame, x="Label", y="Share of rows", hue="source", palette=PALETTE[:2], errorbar=None, ax=axes)
        axes.set_title(f"{plain(dataset_name(dataset))}: the log holds {dataset.density:.1%} of all pairs")
        if len("".join(dataset.labels)) > _ROOM_FOR_LABELS:
            axes.tick_params(axis="x", labelrotation=25)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return Chart("labels", "Sparsity and label shift: label shares in the log and in the test file.", figure)


def pictures_from(prefix: str, drawers: list[Callable[[], Chart | None]]) -> list[Picture]:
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

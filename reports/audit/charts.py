"""These functions draw an audit's figures. Each returns None where there is nothing to draw."""

import numpy as np
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter

from mnar.reports.audit.facts import Audit
from mnar.reports.audit.sentences import percent
from mnar.reports.figures.style import PALETTE, Chart, panels
from mnar.reports.formats.pictures import label_shift

_COLOURS = {"log": PALETTE[0], "random": PALETTE[1], "even": "#949494"}
_LEGEND_NAMES = {"log": "log", "random": "random rows", "even": "by chance alone"}


def labels(audit: Audit) -> Chart | None:
    """Draw how common each label is, in the log and in the randomly shown rows."""
    return label_shift([audit.dataset]) if audit.labels.gap else None


def labels_by_group(audit: Audit) -> Chart | None:
    """Draw the share of likes by item popularity and by user activity, in the log and in the randomly shown rows."""
    groupings = audit.labels.groups
    if not groupings:
        return None
    figure, (row,) = panels(1, len(groupings), 1.7, sharey=True)
    for axes, (grouping, groups) in zip(row, groupings.items(), strict=True):
        for source, shift in (("log", -0.08), ("random", 0.08)):
            points = []
            for place, group in enumerate(groups):
                if share := getattr(group, source):
                    points.append((place + shift, share.value, share.half_width))
            if points:
                x, y, widths = zip(*points, strict=True)
                axes.errorbar(x, y, widths, fmt="o-", color=_COLOURS[source], label=_LEGEND_NAMES[source])
        axes.set_xticks(range(len(groups)), [group.name for group in groups])
        axes.set(xlabel=f"{'Item' if grouping == 'popularity' else 'User'} {grouping}", xlim=(-0.5, len(groups) - 0.5))
    row[0].set(ylabel="Share of likes", ylim=(0, min(1.1 * row[0].get_ylim()[1], 1)))
    row[0].yaxis.set_major_formatter(FuncFormatter(lambda value, _: percent(value)))
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return Chart("groups", "The share of likes in thirds of the items and of the users, with 95% intervals.", figure)


def exposure(audit: Audit) -> Chart:
    """Draw the cumulative share of rows that the most frequent items hold, which shows how concentrated the log is.

    The randomly shown rows and chance alone get a curve too.
    """
    figure, ((axes,),) = panels(1, 1, 1.9)
    for source in ("log", "random", "even"):
        if spread := getattr(audit.exposure, source):
            style = "--" if source == "even" else "-"
            axes.plot(np.linspace(0, 1, 101), spread.curve, style, color=_COLOURS[source], label=_LEGEND_NAMES[source])
    axes.set(xlabel="Items, those with most rows first", ylabel="Their share of the rows", xlim=(0, 1), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right")
    return Chart("exposure", "The higher a curve bulges, the more its rows gather on a few items.", figure)


def items(audit: Audit) -> Chart | None:
    """Draw a scatter plot of each item's mean label (or clicks) in the randomly shown rows against that in the log."""
    agreement = audit.items
    if not agreement:
        return None
    figure, ((axes,),) = panels(1, 1, 2.2)
    alpha = float(np.clip(300 / len(agreement.in_log), 0.15, 0.7))
    axes.scatter(
        agreement.in_log, agreement.on_random, s=5, alpha=alpha, linewidths=0, color=PALETTE[0], rasterized=True
    )
    caption = "Each dot is an item."
    if agreement.called == ("mean label", "mean label"):
        axes.axline((agreement.in_log.mean(), agreement.in_log.mean()), slope=1, color=_COLOURS["even"], linestyle="--")
        caption += " Without bias, the dots would scatter around the dashed line."
    axes.set(xlabel=f"In the log: {agreement.called[0]}", ylabel=f"On random rows: {agreement.called[1]}")
    return Chart("items", caption, figure)


def propensities(audit: Audit) -> Chart | None:
    """Draw a histogram of the logged rows' propensities, from the audit's main source, unless they are nearly equal."""
    main = audit.weightings[0]
    low, high = main.propensities.min(), main.propensities.max()
    if high < 1.001 * low:
        return None
    figure, ((axes,),) = panels(1, 1, 1.6)
    weights = np.full(len(main.propensities), 1 / len(main.propensities))
    axes.hist(main.propensities, np.geomspace(low, high, 31), weights=weights, color=PALETTE[0], linewidth=0.3)
    axes.set(xscale="log", xlabel="Propensity", ylabel="Logged rows")
    in_percent = FuncFormatter(lambda value, _: percent(value))
    axes.xaxis.set_major_formatter(in_percent)
    axes.xaxis.set_minor_formatter(NullFormatter())
    if high < 30 * low:  # too short a span for powers of ten
        axes.set_xticks(np.geomspace(low, high, 5))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return Chart("propensities", f"The propensities that are {main.source}.", figure)

"""These sentences put an audit into plain words. Each `on_` function yields the paragraphs of one section."""

from collections.abc import Iterator

from mnar.reports.audit.facts import WANTED_GAIN, Audit, Group, Share
from mnar.reports.numbers import number, rounded_up

_SLIGHT = 0.05  # a smaller gap in the share of positives is called slight


def in_brief(audit: Audit) -> str:
    """Sum up an audit in two or three sentences: label bias, concentration on items, and statistical power."""
    sentences = [
        _verdict_on_labels(audit),
        f"A tenth of the items hold {audit.exposure.log.top_tenth:.0%} of its rows.",
    ]
    if audit.dataset.has_random_rows:
        sentences.append(_whether_enough(audit))
    return " ".join(sentences)


def _whether_enough(audit: Audit) -> str:
    """Say whether there are enough randomly shown rows to detect a gain of `WANTED_GAIN` between two methods."""
    power = audit.power
    if not power:
        return "The random rows are too few to compare methods."
    if power.more_rows:
        return (
            f"The random rows are too few to detect a gain of {WANTED_GAIN} in {power.metric}: "
            f"at best, they can show a gain of about {_smallest_gain(audit)}."
        )
    return (
        f"The random rows may be enough to detect a gain of {WANTED_GAIN} in {power.metric}, but only a run can tell."
    )


def sizes(audit: Audit) -> str:
    """Say how many logged and randomly shown rows the dataset has, and which labels count as likes."""
    data = audit.dataset
    words = (
        f"The log has {data.log_rows:,} pairs of {data.users:,} users and {data.items:,} items, "
        f"which is {percent(data.density)} of all pairs."
    )
    if data.has_random_rows:
        weighted = ", with unequal chances, so they are weighted here" if data.test_rows_are == "weighted" else ""
        words += f" For {audit.random_users:,} users, {data.unbiased_rows:,} pairs were shown at random{weighted}."
        words += " This page calls them the random rows."
    elif data.has_biased_test:
        words += f" The {data.unbiased_rows:,} test rows are not a random sample, so this page does not use them."
    return f"{words} A label above {data.positive_above:g} is a like." if audit.labels.log else words


def _verdict_on_labels(audit: Audit) -> str:
    """Say whether the log has more or fewer likes than the randomly shown rows, or why that cannot be known."""
    labels = audit.labels
    if not audit.dataset.has_random_rows:
        return "How biased this log is cannot be known without random rows, whose items were shown at random."
    if not (labels.log and labels.random and labels.gap):
        return "Clicks are all likes, so the log's labels cannot be compared with those of the random rows."
    shares = f"{labels.log.value:.1%} of its rows are likes, against {labels.random.value:.1%} of the random rows"
    if abs(labels.gap.value) <= labels.gap.half_width:
        return f"The log's labels are not shown to be biased: {shares}."
    how = "too favourable" if labels.gap.value > 0 else "too harsh"
    if abs(labels.gap.value) < _SLIGHT:
        how = f"slightly {how}"
    return f"The log's labels are {how}: {shares}."


def on_labels(audit: Audit) -> Iterator[str]:
    """Yield paragraphs that compare the share of likes in the log and in the randomly shown rows, also by group."""
    labels = audit.labels
    gap = labels.gap
    if labels.log and labels.random and gap:
        low, high = _points(gap.value - gap.half_width), _points(gap.value + gap.half_width)
        words = (
            f"The share of likes is {labels.log.value:.1%} in the log and {labels.random.value:.1%} in the random "
            f"rows: a gap of {_points(gap.value)} points (95% interval: {low} to {high})."
        )
        means = [number(mean) for mean in labels.means or ()]
        yield f"{words} The mean label is {means[0]} against {means[1]}." if means else words
    else:
        yield _sentence_on_likes("the logged rows", labels.log)
        if audit.dataset.has_random_rows:
            yield _sentence_on_likes("the random rows", labels.random)
    for grouping, who in (("popularity", "items"), ("activity", "users")):
        if grouping not in labels.groups and (labels.log or labels.random):
            yield f"The {who} do not differ in {grouping}."
        elif words := _gaps_at_both_ends(grouping, labels.groups.get(grouping, [])):
            yield words


def _sentence_on_likes(rows: str, share: Share | None) -> str:
    """Write a sentence such as "Of the logged rows, 40.0% are likes." `share` is None for a log of clicks."""
    return f"Of {rows}, {share.value:.1%} are likes." if share else f"All {rows} are likes, as clicks are."


def _gaps_at_both_ends(grouping: str, groups: list[Group]) -> str:
    """Say how far the log's share of likes is off for the least and the most popular items, or active users.

    It is measured against the randomly shown rows. The text is empty unless two groups have such a gap.
    """
    gaps = [
        f"{_points(group.log.value - group.random.value)} points for {group.meaning}"
        for group in groups
        if group.log and group.random
    ]
    if len(gaps) < 2:
        return ""
    return f"By {grouping}, the gap is {gaps[0]}, and {gaps[-1]}."


def on_exposure(audit: Audit) -> Iterator[str]:
    """Yield the paragraphs on how concentrated the log is on a few items: the top tenth's share, and the Gini index."""
    log, even, random = audit.exposure.log, audit.exposure.even, audit.exposure.random
    words = (
        f"The tenth of the items that is logged most holds {log.top_tenth:.0%} of the log's rows. "
        f"By chance alone, it would hold {even.top_tenth:.0%}."
    )
    yield f"{words} Of the random rows, the top tenth holds {random.top_tenth:.0%}." if random else words
    unseen = f" {percent(log.unseen)} of the items have no logged row." if log.unseen else ""
    yield f"The Gini coefficient is {log.gini:.2f}, where 0 is even and 1 is a single item.{unseen}"


def on_items(audit: Audit) -> Iterator[str]:
    """Yield the paragraphs on whether the items that look best in the log are also best in the randomly shown rows."""
    items = audit.items
    if not items:
        yield "Too few items have five rows in both files, with means that differ, to tell."
        return
    low, high = items.interval
    yield (
        f"Over the {len(items.in_log):,} items with enough rows, the {items.called[0]} in the log and the "
        f"{items.called[1]} on random rows correlate at {items.correlation:z.2f} "
        f"(95% interval: {low:z.2f} to {high:z.2f})."
    ).replace("-", "−")
    noise = f"Even without bias it would be only about {items.ceiling:.2f}, since each item has few rows."
    if low <= 0:
        yield f"So the log is not shown to know which items are good. {noise}"
    elif high < items.ceiling:
        yield f"{noise} So the log tells something of which items are good, but its bias changes their order."
    else:
        yield f"{noise} So this log orders the items about as well as its size allows."


def on_weighting(audit: Audit) -> Iterator[str]:
    """Yield the paragraphs on the spread of the propensities, and on the weighted log's effective sample size."""
    main = audit.weightings[0]
    rows = audit.dataset.log_rows
    yield (
        "A propensity is the chance that a pair had of being logged. Many methods weight each row by its inverse, "
        "so a few rare rows can outweigh the rest."
    )
    low, high = map(percent, main.spread)
    yield (
        f"Nine in ten propensities ({main.source}) lie between {low} and {high}. Weighted by them, the {rows:,} rows "
        f"give as steady a mean as {main.effective_rows:,.0f} unweighted ones. That is their effective sample size."
    )
    if len(audit.weightings) > 1 and audit.labels.gap:
        yield (
            "Good propensities bring the weighted share of likes near that of the random rows. "
            "Those that are estimated from the label do so by construction."
        )


def on_power(audit: Audit) -> Iterator[str]:
    """Yield paragraphs on the smallest gain that the randomly shown rows can detect, and how many more are needed."""
    power = audit.power
    if not power:
        yield "Too few users have random rows that two methods could rank differently, so no gain can be detected."
        return
    yield (
        f"With {power.users:,} users whose random rows can be ranked, a gain in {power.metric} must be at least about "
        f"{_smallest_gain(audit)} to be detected four times in five."
    )
    if power.more_rows:
        users = _rough_count(audit.random_users * (power.growth - 1))
        words = (
            f"A gain of {WANTED_GAIN} needs at least {_rough_count(power.more_rows)} more random rows, "
            f"from {users} more users with as many rows each."
        )
        if audit.random_users * power.growth > audit.dataset.users:
            words += " That is more users than you have."
        yield words
    else:
        yield f"Only a run can show whether these rows are enough for a gain of {WANTED_GAIN}."
    yield (
        "This is the best case. It counts only how much users differ, measured between two simple methods. "
        "A real run also varies with its searches, which can make the detectable gain several times as large."
    )


def what_cannot_be_known(audit: Audit) -> list[str]:
    """List the questions that an audit cannot answer without randomly shown rows, or none if the dataset has them."""
    if audit.dataset.has_random_rows:
        return []
    return [
        "How much more users like what they chose than what they were never shown.",
        "Whether the items that look best in the log are the best.",
        "Whether weighting removes the bias, since the propensities cannot be checked.",
        "How large a gain is real. A run can only test on held-out rows, which share the log's bias.",
    ]


def _smallest_gain(audit: Audit) -> str:
    """Format the smallest gain in the metric that the randomly shown rows can detect, rounded up."""
    assert audit.power
    return rounded_up(audit.power.smallest_gain)


def _points(share: float) -> str:
    """Write a difference of shares in percentage points, with its sign."""
    return f"{100 * share:+z.1f}".replace("-", "−")


def percent(share: float) -> str:
    """Write a share in percent, with two significant digits however small it is."""
    if share >= 0.1:
        return f"{share:.0%}"
    rounded = float(f"{100 * share:.2g}")
    return f"{rounded:.12f}".rstrip("0").rstrip(".") + "%"


def _rough_count(count: float) -> str:
    """Write a count with two significant digits, and as at least 1."""
    return f"{float(f'{max(count, 1):.2g}'):,.0f}"

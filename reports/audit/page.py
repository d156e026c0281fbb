"""An audit's page has a section for each question, with its sentences, figures and table."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from mnar.reports import naming
from mnar.reports.audit import charts, sentences
from mnar.reports.audit.facts import Audit, Origin, Share
from mnar.reports.figures.style import Chart
from mnar.reports.formats import pictures
from mnar.reports.formats.files import page_templates
from mnar.reports.formats.sheets import Sheet
from mnar.reports.grids.layout import Entry, Grid, Header

_SOURCES = {"log": "in the log", "random": "in the random rows"}


@dataclass(frozen=True)
class Section:
    """One section of an audit's page: a question, with the paragraphs, figures and table that answer it."""

    question: str
    paragraphs: list[str]
    pictures: list[pictures.Picture]
    sheet: Sheet | None


def page_of(audits: list[Audit], origin: Origin, next_command: str) -> str:
    """Return the HTML page of these audits. It ends by suggesting `next_command`."""
    content = {"audits": [(audit, _sections(audit)) for audit in audits], "next_command": next_command}
    return page_templates().get_template("audit.html.jinja").render(content, origin=origin, sentences=sentences)


def _sections(audit: Audit) -> list[Section]:
    """Build the audit page's sections for one dataset, with their figures. Two of them need randomly shown rows."""
    stem = f"audit-{naming.slug(audit.dataset.name)}"

    def section(
        question: str, paragraphs: Iterable[str], *drawers: Callable[[Audit], Chart | None], grid: Grid | None = None
    ) -> Section:
        drawn = pictures.pictures_from(stem, [partial(draw, audit) for draw in drawers])
        sheet = None
        if grid:
            sheet = Sheet(
                f"{stem}-{naming.slug(grid.headers[0].text.lower())}", naming.capitalised(audit.title), [grid]
            )
        return Section(question, list(paragraphs), drawn, sheet)

    has_random_rows = audit.dataset.has_random_rows
    about_labels = "Are the log's labels typical?" if has_random_rows else "Which labels does the log have?"
    sections = [
        section(
            about_labels, sentences.on_labels(audit), charts.labels, charts.labels_by_group, grid=_grid_of_groups(audit)
        ),
        section("Do a few items fill the log?", sentences.on_exposure(audit), charts.exposure),
    ]
    if has_random_rows:
        sections.append(section("Does the log know which items are good?", sentences.on_items(audit), charts.items))
    weighting = sentences.on_weighting(audit)
    sections.append(
        section("What is left after weighting?", weighting, charts.propensities, grid=_grid_of_weightings(audit))
    )
    if has_random_rows:
        sections.append(section("Are there enough random rows?", sentences.on_power(audit)))
    return sections


def _grid_of_groups(audit: Audit) -> Grid | None:
    """Build the table of likes and row counts by item popularity and user activity, or None if there are no groups."""
    if not audit.labels.groups:
        return None
    sources = [name for name in ("log", "random") if getattr(audit.labels, name)]
    headers = [Header("Group"), *(Header("Likes", beneath=_SOURCES[name]) for name in sources)]
    headers += [Header("Rows", beneath=_SOURCES[name]) for name in sources]
    places = itertools.count()  # so that the page sorts the groups from low to high, and not by their names
    blocks = []
    for grouping, groups in audit.labels.groups.items():
        rows = []
        for group in groups:
            label = Entry(f"{grouping}: {group.name}", title=group.meaning, value=next(places))
            shares = [getattr(group, name) for name in sources]
            rows.append(
                [label, *map(_share_entry, shares), *(_count_entry(share.rows if share else 0) for share in shares)]
            )
        blocks.append(rows)
    return Grid("Likes by the items' popularity and the users' activity", headers, 1, blocks, [])


def _grid_of_weightings(audit: Audit) -> Grid:
    """Build the table that compares the kinds of propensities by effective sample size, weighted likes and spread."""
    has_labels = bool(audit.labels.log)
    headers = [Header("Propensities"), Header("Effective sample size", beneath="in rows")]
    if has_labels:
        headers.append(Header("Likes", beneath="after weighting"))
    headers.append(Header("90% of propensities", beneath="lie within"))
    rows = []
    for weighting in audit.weightings:
        row = [Entry(naming.capitalised(weighting.source)), _count_entry(weighting.effective_rows)]
        if has_labels:
            row.append(Entry(f"{weighting.positive:.1%}", value=weighting.positive))
        row.append(Entry(" to ".join(map(sentences.percent, weighting.spread))))
        rows.append(row)
    footer = []
    if has_labels and audit.labels.random:
        footer = [[Entry("The random rows", aside=True), Entry(""), _share_entry(audit.labels.random), Entry("")]]
    return Grid("The log under each way of weighting it", headers, 1, [rows], footer)


def _share_entry(share: Share | None) -> Entry:
    """Format a share as a table's cell: a percentage, or a dash for None."""
    return Entry(f"{share.value:.1%}", value=share.value) if share else Entry("–", aside=True)


def _count_entry(count: float) -> Entry:
    """Format a count as a table's cell, rounded and with thousands separators."""
    return Entry(f"{count:,.0f}", value=count)

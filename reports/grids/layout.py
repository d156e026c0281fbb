"""A `Grid` is a table laid out as rows of text, ready for any format. The entries that grids share are made here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from mnar.reports.numbers import number, percent, signed
from mnar.reports.results import ResultCell
from mnar.reports.statistics.ranking import Ranking
from mnar.reports.statistics.verdicts import Verdict

MOST_COLUMNS = 6  # the most columns of scores in one grid
_MOST_PRINTED = 8  # the most columns of any kind that fit a page with each entry on one line
_MOST_STACKED_ROWS = 20  # the most rows that fit a printed page if each is two lines high
VERDICT = "Verdict"
Column = TypeVar("Column")


@dataclass(frozen=True)
class Entry:
    """One cell of a displayed table: its text, with any standard deviation, interval, verdict and emphasis."""

    text: str
    sd: str = ""
    interval: str = ""
    verdict: Verdict | None = None  # shown after the text, or alone if there is none
    title: str = ""  # a few words that describe a method
    slug: str = ""  # a method's name in commands
    tags: tuple[str, ...] = ()  # such as "stale", in parentheses after the text
    value: float | None = None  # the number by which a page sorts the column
    place: int = 0  # 1 for the best, 2 for the second best
    stars: int = 0  # in a paper's table: 1 for likely better, 2 for better
    aside: bool = False  # set apart, since it is not our measurement or is not ranked

    def remarks(self, *, with_slug: bool = True) -> str:
        """Return the parenthesis after a method's name, with its command-line name and tags, as in " (dr, stale)".

        The command-line name, or slug, is there only if it is not just the name in lower case.
        """
        is_obvious = self.text.removesuffix(" †").removesuffix(" (yours)").lower() == self.slug.lower()
        words = [self.slug, *self.tags] if with_slug and self.slug and not is_obvious else self.tags
        return f" ({', '.join(words)})" if words else ""


@dataclass(frozen=True)
class Header:
    """The heading of one column of a displayed table."""

    text: str
    direction: int = 0  # +1 shows ↑, and −1 shows ↓
    beneath: str = ""  # a second line
    group: str = ""  # a title above it, which neighbours share


@dataclass(frozen=True)
class Grid:
    """A table laid out as text for any output format, with a caption, headers, blocks of rows and a footer."""

    caption: str
    headers: list[Header]
    n_labels: int  # how many columns at the left name the row
    blocks: list[list[list[Entry]]]  # rows, grouped by backbone
    footer: list[list[Entry]]

    @property
    def rows(self) -> list[list[Entry]]:
        return [row for block in (*self.blocks, self.footer) for row in block]

    @property
    def is_wide(self) -> bool:
        """Whether the table is so wide that each standard deviation and interval must go beneath its number."""
        return len(self.headers) > _MOST_PRINTED or any(
            entry.text and entry.verdict for row in self.rows for entry in row
        )

    def for_latex(self) -> list["Grid"]:
        """Split a table that is too large for a printed page in two, after its "Verdict" column.

        Both parts keep the columns that name the rows.
        """
        names = [header.text for header in self.headers]
        fits = len(names) <= _MOST_PRINTED and len(self.rows) <= _MOST_STACKED_ROWS
        if fits or VERDICT not in names[:-1]:
            return [self]
        cut = names.index(VERDICT) + 1
        rest = self._with_columns([*range(self.n_labels), *range(cut, len(names))])
        return [
            self._with_columns(range(cut)),
            replace(rest, caption=f"{self.caption}, continued" if self.caption else "Continued"),
        ]

    def _with_columns(self, kept: Sequence[int]) -> "Grid":
        """Return a copy of the displayed table with only the columns at these indices."""

        def narrowed(rows: list[list[Entry]]) -> list[list[Entry]]:
            return [[row[index] for index in kept] for row in rows]

        headers = [self.headers[index] for index in kept]
        return replace(self, headers=headers, blocks=list(map(narrowed, self.blocks)), footer=narrowed(self.footer))

    @property
    def groups(self) -> list[tuple[str, int, int]]:
        """Each title that spans several column headers, with its first and its last column, counted from 1."""
        titles = [header.group for header in self.headers]
        firsts = {title: titles.index(title) + 1 for title in titles if title}
        return [(title, first, first + titles.count(title) - 1) for title, first in firsts.items()]


def in_pages(columns: list[Column], most: int = MOST_COLUMNS) -> list[list[Column]]:
    """Cut a list of columns into pages of at most `most` columns each."""
    return [columns[start : start + most] for start in range(0, len(columns), most)]


NOTHING = Entry("–", aside=True)


def name_entry(name: str, cells: Sequence[ResultCell], planned_splits: int = 0) -> Entry:
    """Build the table cell that shows a method's name, with tags such as "stale" or "with features".

    If `planned_splits` is given, an unfinished method says how many splits it has.
    """
    first = cells[0]
    tags = []
    if any(cell.had_features for cell in cells):
        tags.append("with features")
    if first.reconstructed:
        tags.append("reconstructed")
    if any(cell.stale for cell in cells):
        tags.append("stale")
    finished = min((len(cell.with_all_splits().splits) for cell in cells if cell.finals), default=planned_splits)
    if finished < planned_splits:
        tags.append(f"{finished} of {planned_splits} runs")
    return Entry(f"{name} †" if first.needs_sample else name, title=first.title, slug=first.method, tags=tuple(tags))


def score_entry(ranking: Ranking, cell: ResultCell) -> Entry:
    """Build the table cell with a method's mean score, standard deviation and rank, over all its finished splits."""
    values = cell.with_all_splits().values(ranking.subset, ranking.metric.name)
    if not len(values):
        return NOTHING if cell.finals else Entry(cell.status, aside=True)
    is_ranked = cell in ranking.cells
    return Entry(
        number(values.mean(), like=ranking.size),
        sd=number(values.std(ddof=1), like=ranking.size) if len(values) > 1 else "",
        value=values.mean(),
        place=ranking.place(cell) if is_ranked and ranking.has_order and ranking.has_enough_rows else 0,
        aside=not is_ranked,
    )


def gain_entry(ranking: Ranking, cell: ResultCell, over: ResultCell) -> Entry:
    """Build the table cell with one method's gain over another, with its interval and verdict if it is tested."""
    if cell is over:
        return Entry("baseline" if over is ranking.baseline else "best row", value=0, aside=True)
    if cell not in ranking.cells or over not in ranking.cells:
        return NOTHING
    gain = ranking.gain(cell, over)
    comparison = ranking.compare(cell, over)
    entry = Entry(signed(gain, ranking.size), value=gain)
    if comparison is None:
        return entry
    return replace(entry, interval=comparison.interval_around(comparison.gain), verdict=comparison.verdict)


def percent_entry(share: float | None, decimals: int | None = None) -> Entry:
    """Build the table cell that shows a fraction as a percentage, or a dash for None."""
    return NOTHING if share is None else Entry(percent(share, decimals=decimals), value=share)


def in_two_columns(gain: Entry) -> list[Entry]:
    """Split the table cell of a gain in two: the number with its interval, and the significance verdict."""
    level = gain.verdict.level if gain.verdict else None
    return [replace(gain, verdict=None), Entry("", verdict=gain.verdict, value=level)]


def relative_gain(score: float, other: float, direction: int) -> float:
    """Return how much better a score is than another, as a share of the other."""
    return direction * (score - other) / abs(other)

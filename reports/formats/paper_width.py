"""How wide a paper's table must be, in points. The letters are Computer Modern's: other usual fonts are narrower."""

from dataclasses import dataclass

from mnar.reports.formats.escape import as_set
from mnar.reports.tables.grids import Entry
from mnar.reports.tables.paper import PaperTable

ONE_COLUMN, TWO_COLUMNS = 241, 506  # of acmart's sigconf
PLAIN_PAGE = 345  # of article
_STYLES = ((8, 4.0), (7, 2.0))  # a font's size, and the space at each side of a column
_POINTS_PER_EM = {8: 8.5, 7: 8.0, 5: 6.9}  # a smaller size has wider letters
_EMS = {
    **dict.fromkeys("ijl.,:;!'[]", 0.28),
    **dict.fromkeys("frtI()- ", 0.38),
    **dict.fromkeys("abdhknpquvxy", 0.56),
    **dict.fromkeys("ABCDEFGHJKLNOPQRSTUVXYZw@%&#+−±<>", 0.77),
    **dict.fromkeys("mMW", 1.0),
}


@dataclass(frozen=True)
class Width:
    size: int
    padding: float
    natural: int
    stacked: int  # with each sd beneath its mean, and smaller headers

    @property
    def needs_both_columns(self) -> bool:
        return self.natural > ONE_COLUMN

    @property
    def may_stack(self) -> bool:
        """LaTeX then decides, since only it knows the page."""
        return self.natural > PLAIN_PAGE and self.stacked < self.natural

    @property
    def may_scale(self) -> bool:
        return self.stacked > PLAIN_PAGE


def width_of(table: PaperTable) -> Width:
    """The larger type that fits a column, or else a plain page; failing both, the smaller."""
    options = [
        Width(size, padding, *(_total(table, size, padding, stacked=stacked) for stacked in (False, True)))
        for size, padding in _STYLES
    ]
    fitting = [each for room in (ONE_COLUMN, PLAIN_PAGE) for each in options if each.natural <= room]
    return fitting[0] if fitting else options[-1]


def _total(table: PaperTable, size: int, padding: float, *, stacked: bool) -> int:
    names = max(_text("Method", size), *(_text(row.name, size) + _text(row.marks, size) for row in table.rows))
    columns = [
        max(
            _text(header.text + (" 0" if header.direction < 0 else ""), 5 if stacked else size),
            *(_entry(row.entries[at], size, stacked=stacked) for row in table.rows),
        )
        for at, header in enumerate(table.headers * len(table.panels))
    ]
    if table.gains:
        columns = [max(width, _text(gain, size)) for width, gain in zip(columns, table.gains, strict=True)]
    count = len(table.headers)
    panels = [
        max(_text(title, size) + 2 * padding, sum(columns[at * count : (at + 1) * count]) + 2 * padding * count)
        for at, title in enumerate(table.panels)
    ]
    return round(names + sum(panels)) + 1


def _entry(entry: Entry, size: int, *, stacked: bool) -> float:
    mean = _text(entry.text, size) * (1.15 if entry.place == 1 else 1)
    star, sd = (_text("0", size) if entry.starred else 0), (_text(f"±{entry.sd}", 5) if entry.sd else 0)
    return max(mean, sd) if stacked and sd else mean + max(star, sd)


def _text(text: str, size: int) -> float:
    return _POINTS_PER_EM[size] * sum(_EMS.get(char, 0.5) for char in as_set(text))

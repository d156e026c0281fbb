"""Where a text file's rows start, what separates their cells, and which columns they have."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import is_nothing, is_number, number_in
from mnar.datasets.readers.columns import ID, Columns, Stated, by_position, find_columns, roles_named, with_positions
from mnar.datasets.readers.guesses import is_numbering, require_a_row_per_pair
from mnar.datasets.readers.separators import (
    COMMENT_MARK,
    SEPARATORS,
    Line,
    cells_of,
    filled,
    lines_with_values,
    usual_width,
)

ROW_NAME = "row name"
_COMMENT_OPENING = re.compile(COMMENT_MARK.pattern + r"\s*(\w+:\s+)?")  # as in "# columns: user item rating"


@dataclass(frozen=True)
class TextLayout:
    separator: str
    titles: int  # lines above the header, or above the rows if there is none
    header: list[str]  # as a repeat of it among the rows would be cut
    width: int
    columns: Columns
    known: Container[str] = ()  # the ids that the rows are expected to have

    @property
    def lines_before_rows(self) -> int:
        return self.titles + bool(self.header)

    def fits(self, cells: list[str]) -> bool:
        """Whether these cells could be one of the rows."""
        at = self.columns.positions
        is_wide_enough = max(at.values()) < len(filled(cells)) <= self.width
        if is_wide_enough and ID in at:
            return cells[at[ID]].strip() in self.known
        return is_wide_enough and ("label" not in at or is_number(cells[at["label"]]))


def find_layout(head: list[str], separator: str, source: str, stated: Stated) -> TextLayout:
    """Find the layout of a file with a row for each pair. Its header is the first line that names the most roles."""
    lines = [line for line in lines_with_values(head, separator) if not _is_remark(line[1], separator)]
    stated, width = with_positions(stated, lines[0][1] if lines else []), usual_width(lines)
    candidates = [
        (number, header)
        for read in (_as_saved, _as_typed)
        for number, line in enumerate(head, 1)
        for header in read(line, separator, width, stated)
    ]
    number, header = max(candidates, key=lambda candidate: roles_named(candidate[1], stated), default=(0, []))
    if roles_named(header, stated) < 2:
        return _without_usual_header(lines, separator, source, stated)
    layout = _beneath(header, number, [line for line in lines if line[0] > number], separator, source, stated)
    _require_no_row_above(lines, layout, source)
    return layout


def _is_remark(cells: list[str], separator: str) -> bool:
    return separator == " " and bool(COMMENT_MARK.match(cells[0])) and not any(map(is_number, cells[2:3]))


def _as_saved(line: str, separator: str, width: int, _: Stated) -> list[list[str]]:
    """Cut like the rows; unless a comment's mark would then be taken for a column."""
    cells = cells_of(line, separator)
    is_shifted = COMMENT_MARK.match(line) and (separator == " " or (len(cells) > width and not cells[0].strip("#%/ ")))
    return [] if is_shifted else [cells]


def _as_typed(line: str, separator: str, width: int, stated: Stated) -> list[list[str]]:
    """Behind a comment's mark, or with another separator. It must fit the rows, or it may be a sentence."""
    opening = _COMMENT_OPENING.match(line)
    text = line[opening.end() :] if opening else line
    readings = [filled(cells_of(text, each)) for each in dict.fromkeys([separator, *SEPARATORS])]
    return [
        cells
        for cells in readings
        if (len(cells) == width and roles_named(cells, stated) >= (2 if opening or width == 2 else 3))
        or (opening and abs(len(cells) - width) == 1 and roles_named(cells[:width], stated) == 3)
    ]


def _beneath(
    header: list[str], number: int, lines: list[Line], separator: str, source: str, stated: Stated
) -> TextLayout:
    where = f"{source}, line {number}"
    columns = find_columns(header, stated, where)
    label = columns.positions.get("label")
    if label is not None and _have_row_names([filled(cells) for _, cells in lines], len(header), label):
        columns = find_columns(["", *header], stated, where)
        columns = replace(columns, positions={ROW_NAME: 0} | columns.positions)
        return TextLayout(separator, number - 1, header, len(header) + 1, columns)
    return TextLayout(separator, number - 1, header, len(header), columns)


def _have_row_names(rows: list[list[str]], width: int, label: int) -> bool:
    """As R writes them, with no name above. Were the nameless column the last, the label's name would fit."""
    if {len(row) for row in rows} != {width + 1} or len({row[0] for row in rows}) < len(rows):
        return False
    as_named, shifted = ([abs(number_in(row[at])) for row in rows] for at in (label, label + 1))
    return all(size <= 100 for size in shifted) and not all(size <= max(5, *shifted) for size in as_named)


def _require_no_row_above(lines: list[Line], layout: TextLayout, source: str) -> None:
    """A title may hold a number too, but its cells are not of the kinds and the size of those beneath."""

    def shape(cells: list[str]) -> tuple[bool, ...]:
        at = layout.columns.positions
        is_large = "label" in at and abs(number_in(cells[at["label"]])) > 100
        return is_number(cells[at["user"]]), is_number(cells[at["item"]]), is_large

    rows = [(number, cells) for number, cells in lines if layout.fits(cells)]
    beneath = [shape(cells) for number, cells in rows if number > layout.titles]
    for number, cells in rows:
        if number <= layout.titles and (shape(cells) in beneath or not beneath):
            raise InputError(
                f"{source}, line {number}: this looks like a row, but the header is on line {layout.titles + 1}. "
                "Move the header to the top."
            )


def _without_usual_header(lines: list[Line], separator: str, source: str, stated: Stated) -> TextLayout:
    if not lines:
        raise InputError(
            f"{source}, line 1: expected three columns (user, item and label), or two for clicks (user and item)."
        )
    (number, first), rows = lines[0], [cells for _, cells in lines[1:]]
    require_a_row_per_pair(rows, source)
    if _is_header(first, rows, stated) or _heads_two_columns(first, rows):
        return _beneath(first, number, lines[1:], separator, source, stated)
    where, has_row_names = f"{source}, line {number}", not first[0].strip() and is_numbering(first[1:])
    if has_row_names or (len(filled(first)) > 3 and is_numbering(first)):
        columns = by_position(len(first), stated, where, first=has_row_names)
        return TextLayout(separator, number - 1, first, len(first), columns)
    width = max(len(first), 3) if any(len(row) >= 3 for row in rows) else len(first)
    return TextLayout(separator, number - 1, [], width, by_position(width, stated, where))


def _heads_two_columns(first: list[str], rows: list[list[str]]) -> bool:
    """With no label to tell by: a word above numbers, or above ids that all have digits, where it has none."""
    if {len(filled(row)) for row in (first, *rows)} != {2} or not rows:
        return False
    has_digits = [[any(map(str.isdigit, cell)) for cell in row[:2]] for row in (first, *rows)]
    return any(not own and all(beneath) for own, *beneath in zip(*has_digits, strict=True))


def _is_header(first: list[str], rows: list[list[str]], stated: Stated) -> bool:
    """One whose names are not the usual ones. A row with a bad label must not pass for it."""
    names = filled(first)
    if set(filter(None, names)) & set(stated.values()):
        return True
    is_all_words = len(names) > 2 and not any(map(is_number, names)) and not any(map(is_nothing, names[1:]))
    return is_all_words and not any(row[0] == first[0] for row in rows)

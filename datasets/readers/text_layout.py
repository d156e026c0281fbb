"""Works out from the first lines of delimited text where its header is, where its rows start, and its columns."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import is_number, means_missing, parse_number
from mnar.datasets.readers.columns import (
    ID,
    Columns,
    Stated,
    columns_by_position,
    count_named_roles,
    find_columns,
    with_numbers_as_positions,
)
from mnar.datasets.readers.guesses import is_numbered_header, require_a_row_per_pair
from mnar.datasets.readers.separators import (
    COMMENT_MARK,
    SEPARATORS,
    Line,
    cells_of,
    lines_with_values,
    trimmed,
    usual_width,
)

ROW_NAME = "row name"  # the role of a first column that the header has no name for, as R writes it
_COMMENT_OPENING = re.compile(COMMENT_MARK.pattern + r"\s*(\w+:\s+)?")  # "# columns: " in "# columns: user item rating"


@dataclass(frozen=True)
class TextLayout:
    """The layout of a file of delimited text: its separator, the lines above its rows, and its columns."""

    separator: str
    title_lines: int  # how many lines are above the header, or above the rows if there is no header
    header: list[str]  # the header's cells, as a repeat of it among the rows would be split. It is empty without one
    width: int  # the number of cells in a row
    columns: Columns
    known_ids: Container[str] = ()  # the ids that the rows are expected to have

    @property
    def lines_before_rows(self) -> int:
        """The number of title and header lines above the file's first data row."""
        return self.title_lines + bool(self.header)

    def could_be_row(self, cells: list[str]) -> bool:
        """Whether a line's fields could be a data row of this file, rather than a title or a comment.

        They must have a row's width, and a known id or a number where the file has its id or label.
        """
        positions = self.columns.positions
        if not max(positions.values()) < len(trimmed(cells)) <= self.width:
            return False
        if ID in positions:
            return cells[positions[ID]].strip() in self.known_ids
        return "label" not in positions or is_number(cells[positions["label"]])


def find_layout(head: list[str], separator: str, source: str, stated: Stated) -> TextLayout:
    """Work out a CSV-like file's header, its first data line, and its user, item and label columns.

    The file has a row for each pair. Its header is the first line that names the most roles.
    """
    lines = lines_with_values(head, separator)
    if separator == " ":
        lines = [(number, cells) for number, cells in lines if not _is_comment_split_at_spaces(cells)]
    stated = with_numbers_as_positions(stated, lines[0][1] if lines else [])
    candidates = _header_candidates(head, separator, usual_width(lines), stated)
    header_line, header = max(candidates, key=lambda line: count_named_roles(line[1], stated), default=(0, []))
    if count_named_roles(header, stated) < 2:
        return _layout_without_usual_header(lines, separator, source, stated)
    lines_below = [(number, cells) for number, cells in lines if number > header_line]
    layout = _layout_with_header(header, header_line, lines_below, separator, source, stated)
    _require_no_row_above_header(lines, layout, source)
    return layout


def _is_comment_split_at_spaces(cells: list[str]) -> bool:
    """Whether a line of a space-separated file is a comment, and not data whose first id starts with #, % or //.

    A comment starts with such a sign, and its third cell is not a number.
    """
    return bool(COMMENT_MARK.match(cells[0])) and not any(map(is_number, cells[2:3]))


def _header_candidates(head: list[str], separator: str, width: int, stated: Stated) -> list[Line]:
    """Return the possible headers among a file's first lines, each as (line number, fields).

    A line may be split in several ways. Those that are split like the rows come first.
    """
    split_like_rows, typed_by_hand = list[Line](), list[Line]()
    for number, line in enumerate(head, 1):
        cells = cells_of(line, separator)
        if not _comment_sign_adds_column(line, cells, separator, width):
            split_like_rows.append((number, cells))
    for number, line in enumerate(head, 1):
        typed_by_hand += [(number, cells) for cells in _hand_typed_headers(line, separator, width, stated)]
    return split_like_rows + typed_by_hand


def _comment_sign_adds_column(line: str, cells: list[str], separator: str, width: int) -> bool:
    """Whether a line starts with a comment sign, such as #, that splitting would turn into an extra first column."""
    if not COMMENT_MARK.match(line):
        return False
    return separator == " " or (len(cells) > width and not cells[0].strip("#%/ "))


def _hand_typed_headers(line: str, separator: str, width: int, stated: Stated) -> list[list[str]]:
    """Return the ways to split a line as a header that is commented out, or uses another delimiter than the data.

    A header must name the roles and be about as wide as the rows, since the line may otherwise be a sentence.
    """
    opening = _COMMENT_OPENING.match(line)
    text = line[opening.end() :] if opening else line
    fewest_roles = 2 if opening or width == 2 else 3
    headers = []
    for other_separator in dict.fromkeys([separator, *SEPARATORS]):
        cells = trimmed(cells_of(text, other_separator))
        fits = len(cells) == width and count_named_roles(cells, stated) >= fewest_roles
        nearly_fits = opening and abs(len(cells) - width) == 1 and count_named_roles(cells[:width], stated) == 3
        if fits or nearly_fits:
            headers.append(cells)
    return headers


def _layout_with_header(
    header: list[str], header_line: int, lines_below: list[Line], separator: str, source: str, stated: Stated
) -> TextLayout:
    """Work out a CSV-like file's columns from its header, allowing for an unnamed first column of R's row names."""
    where = f"{source}, line {header_line}"
    columns = find_columns(header, stated, where)
    label = columns.positions.get("label")
    if label is not None and _have_row_names([trimmed(cells) for _, cells in lines_below], len(header), label):
        columns = find_columns(["", *header], stated, where)
        columns = replace(columns, positions={ROW_NAME: 0} | columns.positions)
        return TextLayout(separator, header_line - 1, header, len(header) + 1, columns)
    return TextLayout(separator, header_line - 1, header, len(header), columns)


def _have_row_names(rows: list[list[str]], header_width: int, label_position: int) -> bool:
    """Whether the data rows start with an extra column of unique row names that the header lacks, as R writes.

    The extra cell could also be the last one. So ratings must appear one column to the right of the label's name,
    and not beneath it.
    """
    if {len(row) for row in rows} != {header_width + 1} or len({row[0] for row in rows}) < len(rows):
        return False
    beneath = [abs(parse_number(row[label_position])) for row in rows]
    to_the_right = [abs(parse_number(row[label_position + 1])) for row in rows]
    return all(size <= 100 for size in to_the_right) and not all(size <= max(5, *to_the_right) for size in beneath)


def _require_no_row_above_header(lines: list[Line], layout: TextLayout, source: str) -> None:
    """Refuse a file that has a data row above its header, where it would be skipped as a title.

    A title may hold a number too, but its cells are not of the same kinds and size as those of the rows below.
    """
    positions = layout.columns.positions

    def kinds_of_cells(cells: list[str]) -> tuple[bool, ...]:
        has_large_label = "label" in positions and abs(parse_number(cells[positions["label"]])) > 100
        return is_number(cells[positions["user"]]), is_number(cells[positions["item"]]), has_large_label

    rows = [(number, cells) for number, cells in lines if layout.could_be_row(cells)]
    kinds_below = [kinds_of_cells(cells) for number, cells in rows if number > layout.title_lines]
    for number, cells in rows:
        if number <= layout.title_lines and (kinds_of_cells(cells) in kinds_below or not kinds_below):
            raise InputError(
                f"{source}, line {number}: this looks like a row, but the header is on line {layout.title_lines + 1}. "
                "Move the header to the top."
            )


def _layout_without_usual_header(lines: list[Line], separator: str, source: str, stated: Stated) -> TextLayout:
    """Work out a CSV-like file's columns when no line has recognised names for two of user, item and label.

    Its first line is then a header with other names, the header 0, 1, 2, … that pandas writes, or a row.
    """
    if not lines:
        raise InputError(
            f"{source}, line 1: expected three columns (user, item and label), or two for clicks (user and item)."
        )
    number, first = lines[0]
    rows = [cells for _, cells in lines[1:]]
    require_a_row_per_pair(rows, source)
    if _is_header_with_other_names(first, rows, stated) or _is_header_of_two_columns(first, rows):
        return _layout_with_header(first, number, lines[1:], separator, source, stated)
    where = f"{source}, line {number}"
    has_row_names = not first[0].strip() and is_numbered_header(first[1:])
    if has_row_names or (len(trimmed(first)) > 3 and is_numbered_header(first)):
        columns = columns_by_position(len(first), stated, where, first=1 if has_row_names else 0)
        return TextLayout(separator, number - 1, first, len(first), columns)
    width = max(len(first), 3) if any(len(row) >= 3 for row in rows) else len(first)
    return TextLayout(separator, number - 1, [], width, columns_by_position(width, stated, where))


def _is_header_with_other_names(first: list[str], rows: list[list[str]], stated: Stated) -> bool:
    """Whether a file's first line is a header, although it lacks the usual column names such as user and item.

    A header has a name that the user stated, or three or more words and no number. A row with a bad label must not pass
    for one, so its first cell must not start another row too.
    """
    names = trimmed(first)
    if set(filter(None, names)) & set(stated.values()):
        return True
    is_all_words = len(names) > 2 and not any(map(is_number, names)) and not any(map(means_missing, names[1:]))
    return is_all_words and not any(row[0] == first[0] for row in rows)


def _is_header_of_two_columns(first: list[str], rows: list[list[str]]) -> bool:
    """Whether the first line of a two-column file is a header rather than a user-item pair.

    Such a file has no label to tell by. Its first line is a header if it has a cell without digits above cells that all
    have some.
    """
    if {len(trimmed(row)) for row in (first, *rows)} != {2} or not rows:
        return False
    return any(not _has_digit(first[column]) and all(_has_digit(row[column]) for row in rows) for column in (0, 1))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))

"""What a reader is asked for. Formats differ in how they hold cells, and these say which columns have which role."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text
from mnar.datasets.readers.columns import Columns, Stated, by_position, find_columns, roles_named, with_positions
from mnar.datasets.readers.guesses import is_numbering, looks_like_a_row_per_user
from mnar.datasets.readers.text_layout import TextLayout, find_layout


class Wanted(Protocol):
    def under(self, header: Sequence[str], source: str, head: pd.DataFrame | None = None) -> Columns:
        """Where columns have names. `head` has the first rows, if they are typed."""

    def in_text(self, head: list[str], source: str) -> TextLayout:
        """From the first lines of delimited text."""


@dataclass(frozen=True)
class PairColumns:
    """A user, an item and a label."""

    stated: Stated

    def under(self, header: Sequence[str], source: str, head: pd.DataFrame | None = None) -> Columns:
        stated = with_positions(self.stated, header)
        if head is None or roles_named(header, stated) >= 2:
            return find_columns(header, stated, source)
        if looks_like_a_row_per_user([[as_text(cell) for cell in row] for row in head.itertuples(index=False)]):
            raise InputError(
                f"{source}: it looks like a user-by-item matrix. Give a row for each rated pair, in columns named "
                "user, item and rating. pandas' melt makes them."
            )
        if is_numbering(header):
            return by_position(len(header), stated, source)
        return find_columns(header, stated, source)

    def in_text(self, head: list[str], source: str) -> TextLayout:
        return find_layout(head, source, self.stated)

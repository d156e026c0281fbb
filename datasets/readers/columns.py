"""Telling which columns of a user's table hold the user, the item and the label."""

import re
from collections.abc import Mapping, Sequence

from mnar.datasets.errors import InputError

ROLES = ("user", "item", "label")
_USUAL_NAMES = {
    "user": ("user", "user_id", "uid", "customer", "customer_id"),
    "item": ("item", "item_id", "iid", "video", "video_id", "movie", "movie_id", "song", "song_id",
             "product", "product_id"),
    "label": ("rating", "label", "click", "is_click", "clicked", "like", "score", "stars", "watch_ratio"),
}  # fmt: skip

Stated = Mapping[str, str]  # role -> column name, from a dataset.toml


def roles_named(cells: Sequence[str], stated: Stated) -> int:
    """How many of the three roles this row has a name for."""
    return sum(bool(_candidates(cells, role, stated)) for role in ROLES)


def find_columns(header: Sequence[str], stated: Stated, where: str) -> list[int]:
    """The positions of user, item and label."""
    positions = []
    for role in ROLES:
        found = _candidates(header, role, stated)
        if not found:
            wanted = f"'{stated[role]}'" if role in stated else f"one of {', '.join(_USUAL_NAMES[role])}"
            raise InputError(f"{where}: no {role} column among {', '.join(header)}. It must be named {wanted}.")
        if len(found) > 1:
            names = " and ".join(f"'{header[position]}'" for position in found)
            raise InputError(
                f"{where}: the {role} column is ambiguous: {names} could each be it. "
                "Rename one, or state the columns in a dataset.toml."
            )
        positions.append(found[0])
    if len(set(positions)) < len(ROLES):
        raise InputError(f"{where}: one column cannot serve two of user, item and label.")
    return positions


def describe_columns(header: Sequence[str], positions: Sequence[int]) -> str:
    return ", ".join(f"{role} = {header[at].strip()}" for role, at in zip(ROLES, positions, strict=True))


def _candidates(cells: Sequence[str], role: str, stated: Stated) -> list[int]:
    wanted = {_plain(name) for name in ([stated[role]] if role in stated else _USUAL_NAMES[role])}
    return [position for position, cell in enumerate(cells) if _plain(cell) in wanted]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()

"""Decides which column of a user's table has which role, such as the user, the item or the label.

A role's column is the one that the user states, or else one with a usual name. Without a header, it goes by position.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mnar.datasets.errors import InputError

ROLES = ("user", "item", "label")
PROPENSITY, TIME, RANDOM = "propensity", "time", "random"  # further roles, which a table may lack
ID = "id"  # the role of the ids in a table of features
SCORE = "score"  # the role that is stated for a file of given scores, and not for the log
MAYBE_TIME = "may be the time "  # starts the role of each column that may hold the time. Its position follows
NONE = "none"  # is stated in place of a column, if the role has none. Without a label, every row is a click
ANY_NAME = ""  # is stated for a label that its values will confirm, so that any spare column may be it
CLICKS_ADVICE = f"If every row is a click, set label={NONE} in --columns."
WORDS_ADVICE = "If the labels are words, name the positive ones in --positive-labels A,B."
_USUAL_NAMES = {
    "user": ("user", "user_id", "uid", "customer", "customer_id"),
    "item": ("item", "item_id", "iid", "video", "video_id", "movie", "movie_id", "song", "song_id",
             "product", "product_id"),
    "label": ("rating", "label", "click", "is_click", "clicked", "like", "score", "stars", "watch_ratio"),
    PROPENSITY: ("propensity", "propensity_score", "pscore"),
}  # fmt: skip
_RARER_NAMES = {  # these count only where no column has a usual name
    "user": ("reviewer_id",),
    "item": ("asin", "isbn", "book_id", "business_id", "track_id"),
    "label": ("overall", "book_rating"),
}
RECBOLE_TYPE = re.compile(r":((?:token|float)(?:_seq)?)\s*$")  # ":token_seq" in RecBole's heading "genre:token_seq"

# The patterns below match a whole `plain_name`.
_EVENT_PREFIX = "(unix)?(event|click|review|rating|order|purchase|transaction|interaction)?"
TIME_NAMES = (  # the surest comes first
    # timestamp, eventts, unixreviewtime, createdat
    rf"{_EVENT_PREFIX}(timestamp|datetime|ts)(ms|utc)?|unix\w*time|timems|(created|rated|clicked|occurred)at",
    rf"{_EVENT_PREFIX}date",  # date, orderdate
    rf"{_EVENT_PREFIX}time",  # time, clicktime. Such a column may hold a duration, or the time of day
)
_NEVER_A_GUESS = re.compile("|".join([*TIME_NAMES, r"index|unnamed\d*|id|row|"]))  # timestamp, unnamed0, or no name
_EVENT_NAME = re.compile(r"(event|action|behaviou?r|interaction|feedback|reaction)(type|name)?")  # action, eventtype
_MOST_NAMES_SHOWN = 20

Stated = Mapping[str, str | int]  # the columns that the user has stated: by role, a name or a position from 1


@dataclass(frozen=True)
class Columns:
    """Which column of a file holds the user, which the item, which the label, and so on for each role."""

    positions: dict[str, int]  # each role's position, from 0
    names: dict[str, str] = field(default_factory=dict)  # each role's name in the header. It is empty without a header
    is_label_guessed: bool = False  # neither a header nor the user says which column is the label

    def __str__(self) -> str:
        """Say which column has which role, as in "user = uid, item = iid, label = rating"."""
        if self.is_label_guessed and [self.positions.get(role) for role in ROLES] == [0, 1, 2]:
            return "user, item, label by position"
        parts = [f"{role} = {self.name_of(role)}" for role in self.positions if not role.startswith(MAYBE_TIME)]
        if "label" not in self.positions:
            parts.append("no label, so every row is a click")
        return ", ".join(parts)

    def name_of(self, role: str) -> str:
        """Return the name of the column that holds `role` (user, item, …), or "column 3" and the like if unnamed."""
        return self.names.get(role) or f"column {self.positions[role] + 1}"


def find_columns(header: Sequence[str], stated: Stated, where: str) -> Columns:
    """Work out from a header which columns hold the user, the item, the label and any others that the user named.

    A column that is missing or ambiguous is refused. The label may be missing if it is stated as none, or if no column
    is left over that could be it.
    """
    header = list(map(clean_name, header))
    label_takes_any_name = stated.get("label") == ANY_NAME
    stated = {role: column for role, column in stated.items() if column != ANY_NAME}
    candidates = {role: _candidates_for_role(header, role, stated.get(role), where) for role in (*ROLES, *stated)}
    taken = {position for role in stated for position in candidates[role]}
    for role in ROLES:
        if role not in stated:
            candidates[role] = [position for position in candidates[role] if position not in taken]
    if not candidates["label"] and label_takes_any_name:
        spare = _spare_columns(header, candidates)
        events = [position for position in spare if _EVENT_NAME.fullmatch(plain_name(header[position]))]
        candidates["label"] = events or spare
    if not candidates["label"]:
        is_nothing_left = "label" not in stated and not _spare_columns(header, candidates)
        if says_none(stated, "label") or is_nothing_left:
            del candidates["label"]
    if any(len(positions) != 1 for positions in candidates.values()):
        raise InputError(f"{where}: {_explain_unclear_role(header, candidates, stated)}")
    positions = {role: position for role, (position,) in candidates.items()}
    _require_distinct_columns(positions, where)
    return Columns(positions, {role: header[position] for role, position in positions.items()})


def columns_by_position(width: int, stated: Stated, where: str, first: int = 0) -> Columns:
    """Assign the user, item and label columns of a file without a header: as the user stated, or in that order.

    That order starts at the position `first`.
    """
    stated = {role: column for role, column in stated.items() if column != ANY_NAME}
    has_label = not says_none(stated, "label") and ("label" in stated or width - first > 2)
    if not has_label:
        stated = {role: column for role, column in stated.items() if role != "label"}
    if names := [column for column in stated.values() if isinstance(column, str)]:
        raise InputError(
            f"{where}: there is no header with the columns {', '.join(names)}. Without a header, give each column's "
            "position (counted from 1), as in --columns user=N,item=N,label=N."
        )
    positions = {role: position for position, role in enumerate(ROLES if has_label else ROLES[:2], first)}
    positions |= {role: _position_from_0(int(column), width, where) for role, column in stated.items()}
    if max(positions.values()) >= width:
        raise InputError(f"{where}: expected three columns (user, item and label), or two for clicks (user and item).")
    _require_distinct_columns(positions, where)
    return Columns(positions, is_label_guessed=has_label and "label" not in stated)


def matching_columns(header: Sequence[str], role: str, stated_name: str | int | None) -> list[int]:
    """Return the positions of the columns named `stated_name`, or by default a usual name for `role`, as uid is.

    Case and punctuation are ignored, unless some column has exactly the stated name.
    """
    if stated_name and isinstance(stated_name, str):
        if exact := [position for position, cell in enumerate(header) if cell.strip() == stated_name]:
            return exact
        tiers: list[Sequence[str]] = [[stated_name]]
    else:
        tiers = [_USUAL_NAMES[role], _RARER_NAMES.get(role, ())]
    for names in tiers:
        plain_names = set(map(plain_name, names))
        if matches := [position for position, cell in enumerate(header) if plain_name(cell) in plain_names]:
            return matches
    return []


def count_named_roles(cells: Sequence[str], stated: Stated) -> int:
    """Count how many of the user, item and label columns a line would name if it were the header."""
    return sum(bool(matching_columns(cells, role, stated.get(role))) for role in ROLES)


def is_user_heading(cell: str) -> bool:
    """Whether a header's field is a usual name for the column of users, such as user_id."""
    return bool(matching_columns([cell], "user", None))


def plain_name(name: str) -> str:
    """Normalise a column's name for matching, so that "User_ID" and RecBole's "user_id:token" both give "userid"."""
    return re.sub(r"[\W_]", "", RECBOLE_TYPE.sub("", name)).casefold()


def clean_name(cell: str) -> str:
    """Return a header's cell as a name that can be printed: trimmed, and with ? for each byte that is not UTF-8."""
    return cell.strip().encode(errors="replace").decode()


def with_numbers_as_positions(stated: Stated, first_row: Sequence[str]) -> Stated:
    """Read the user's column choices such as "2" as positions, unless the file has columns with those very names."""
    numbers = {role: column for role, column in stated.items() if isinstance(column, str) and column.isdecimal()}
    if set(numbers.values()) <= {cell.strip() for cell in first_row}:
        return stated
    return {**stated, **{role: int(number) for role, number in numbers.items()}}


def says_none(stated: Stated, role: str) -> bool:
    """Whether the user has said that the file has no column for `role`, as with --columns label=none."""
    return str(stated.get(role, "")).lower() == NONE


def _candidates_for_role(header: Sequence[str], role: str, stated_column: str | int | None, where: str) -> list[int]:
    """Return the positions of the columns that could hold `role` (user, item, …), by stated position or by name."""
    if isinstance(stated_column, int):
        return [_position_from_0(stated_column, len(header), where)]
    return matching_columns(header, role, stated_column)


def _spare_columns(header: Sequence[str], candidates: dict[str, list[int]]) -> list[int]:
    """Return the positions of the unassigned columns that could be the label, or another column not yet found.

    Propensities, times and row numbers are not spare.
    """
    taken = {position for positions in candidates.values() for position in positions}
    taken.update(matching_columns(header, PROPENSITY, None))
    return [
        position
        for position, name in enumerate(header)
        if position not in taken and not _NEVER_A_GUESS.fullmatch(plain_name(name))
    ]


def _position_from_0(position_from_1: int, width: int, where: str) -> int:
    """Convert a column position counted from 1 to an index from 0, and refuse it if there is no such column."""
    if not 1 <= position_from_1 <= width:
        raise InputError(f"{where}: there is no column {position_from_1}. Positions run from 1 to {width}.")
    return position_from_1 - 1


def _require_distinct_columns(positions: dict[str, int], where: str) -> None:
    """Refuse one column being used for two things, such as both the user and the item."""
    for position in positions.values():
        roles = [role for role in positions if positions[role] == position]
        if len(roles) > 1:
            raise InputError(
                f"{where}: one column cannot serve as both {' and '.join(roles)}. Give each its own column, as in "
                "--columns user=N,item=N,label=N."
            )


def _explain_unclear_role(header: Sequence[str], candidates: dict[str, list[int]], stated: Stated) -> str:
    """Return the error message for a needed column that is missing or ambiguous, with the flag that would fix it.

    It covers the first role that has no column, or several.
    """
    role = next(role for role, positions in candidates.items() if len(positions) != 1)
    settled = {other: positions[0] for other, positions in candidates.items() if len(positions) == 1}

    def flags_choosing(position: int) -> str:
        return _suggest_flags(header, candidates, settled | {role: position})

    if candidates[role]:
        names = " and ".join(f"'{header[position]}'" for position in candidates[role])
        choices = " or ".join(map(flags_choosing, candidates[role]))
        return f"the {role} column is ambiguous: {names} could each be it. Choose with {choices}"
    shown = ", ".join(header[:_MOST_NAMES_SHOWN]) + (", …" if len(header) > _MOST_NAMES_SHOWN else "")
    stated_name = f" named {stated[role]!r}" if role in stated else ""
    spare = _spare_columns(header, candidates)
    if len(spare) == 1 and len(settled) == len(candidates) - 1:
        advice = f"If it is '{header[spare[0]]}', add {flags_choosing(spare[0])}"
    else:
        advice = f"Name the columns in a dataset.toml, or with {_suggest_flags(header, candidates, settled)}"
    if role == "label" and role not in stated:
        advice += f"\n{CLICKS_ADVICE} {WORDS_ADVICE}"
    return f"there is no {role} column{stated_name} among {shown}. {advice}"


def _suggest_flags(header: Sequence[str], candidates: dict[str, list[int]], chosen: dict[str, int]) -> str:
    """Return the `--columns` flag for an error to suggest, with the placeholder NAME for each role not in `chosen`.

    An example is "--columns user=uid,item=iid,label=NAME". No column is guessed, since a guess could be wrong.
    """

    def as_typed(role: str) -> str:
        if role not in chosen:
            return "NAME"
        name = header[chosen[role]]
        can_be_typed = name and "," not in name and not name.isdecimal() and header.count(name) == 1
        return name if can_be_typed else str(chosen[role] + 1)

    words = ["--columns", ",".join(f"{role}={as_typed(role)}" for role in candidates if role != RANDOM)]
    if RANDOM in candidates and len(candidates[RANDOM]) != 1:  # otherwise the user's flag stays, with any value
        words += ["--random-column", as_typed(RANDOM)]
    return shlex.join(words)

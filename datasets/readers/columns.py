"""Telling which columns of a user's table hold the user, the item and the label."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mnar.datasets.errors import InputError

ROLES = ("user", "item", "label")
PROPENSITY, TIME, RANDOM = "propensity", "time", "random"  # further roles, which a table may lack
ID = "id"  # the role of the ids in a table of features
SCORE = "score"  # stated for a file of given scores, and not for the log
MAYBE_TIME = "may be the time "  # how the roles of the columns start among which the time is chosen
NONE = "none"  # stated in place of a column: the role has none. Without a label, every row is a click
ANY_NAME = ""  # stated for a label that its values will prove: it may be any column that is left
AS_CLICKS = f"If every row is a click, set label={NONE} in --columns."
AS_WORDS = "If the labels are words, name the positive ones in --positive-labels A,B."
_USUAL_NAMES = {
    "user": ("user", "user_id", "uid", "customer", "customer_id"),
    "item": ("item", "item_id", "iid", "video", "video_id", "movie", "movie_id", "song", "song_id",
             "product", "product_id"),
    "label": ("rating", "label", "click", "is_click", "clicked", "like", "score", "stars", "watch_ratio"),
    PROPENSITY: ("propensity", "propensity_score", "pscore"),
}  # fmt: skip
_RARER_NAMES = {  # which count only where no usual one does
    "user": ("reviewer_id",),
    "item": ("asin", "isbn", "book_id", "business_id", "track_id"),
    "label": ("overall", "book_rating"),
}
RECBOLE_TYPE = re.compile(r":((?:token|float)(?:_seq)?)\s*$")
_OF_A_ROW = "(unix)?(event|click|review|rating|order|purchase|transaction|interaction)?"
TIME_NAMES = (  # the surest first. A mere time may be a duration, or the time of day
    rf"{_OF_A_ROW}(timestamp|datetime|ts)(ms|utc)?|unix\w*time|timems|(created|rated|clicked|occurred)at",
    rf"{_OF_A_ROW}date",
    rf"{_OF_A_ROW}time",
)
_NEVER_A_GUESS = re.compile("|".join([*TIME_NAMES, r"index|unnamed\d*|id|row|"]))
_NAMES_EVENTS = re.compile(r"(event|action|behaviou?r|interaction|feedback|reaction)(type|name)?")
_MOST_NAMES_SHOWN = 20

Stated = Mapping[str, str | int]  # for a role, the name of its column or its position from 1


@dataclass(frozen=True)
class Columns:
    positions: dict[str, int]  # by role, from 0
    names: dict[str, str] = field(default_factory=dict)  # empty without a header
    is_guess: bool = False  # neither a header nor the user says which column is the label

    def __str__(self) -> str:
        if self.is_guess and [self.positions.get(role) for role in ROLES] == [0, 1, 2]:
            return "user, item, label by position"
        found = [f"{role} = {self.name_of(role)}" for role in self.positions if not role.startswith(MAYBE_TIME)]
        return ", ".join(found if "label" in self.positions else [*found, "no label, so every row is a click"])

    def name_of(self, role: str) -> str:
        return self.names.get(role) or f"column {self.positions[role] + 1}"


def roles_named(cells: Sequence[str], stated: Stated) -> int:
    """How many of user, item and label this row has a name for."""
    return sum(bool(named(cells, role, stated.get(role))) for role in ROLES)


def names_a_user(cell: str) -> bool:
    return bool(named([cell], "user", None))


def with_positions(stated: Stated, first_row: Sequence[str]) -> Stated:
    """Numbers given as text are positions, unless the first row has them all as names."""
    numbers = {role: given for role, given in stated.items() if isinstance(given, str) and given.isdecimal()}
    if set(numbers.values()) <= {cell.strip() for cell in first_row}:
        return stated
    return {**stated, **{role: int(given) for role, given in numbers.items()}}


def says_none(stated: Stated, role: str) -> bool:
    return str(stated.get(role, "")).lower() == NONE


def find_columns(header: Sequence[str], stated: Stated, where: str) -> Columns:
    header, takes_any_name = list(map(as_name, header)), stated.get("label") == ANY_NAME
    stated = {role: given for role, given in stated.items() if given != ANY_NAME}
    found = {role: _candidates(header, role, stated.get(role), where) for role in (*ROLES, *stated)}
    taken = {at for role in stated for at in found[role]}
    found |= {role: [at for at in found[role] if at not in taken] for role in ROLES if role not in stated}
    if not found["label"] and takes_any_name:
        spare = _spare(header, found)
        found["label"] = [at for at in spare if _NAMES_EVENTS.fullmatch(plain_name(header[at]))] or spare
    if not found["label"] and (says_none(stated, "label") or ("label" not in stated and not _spare(header, found))):
        del found["label"]
    if any(len(candidates) != 1 for candidates in found.values()):
        raise InputError(f"{where}: {_unsettled(header, found, stated)}")
    positions = _distinct({role: at for role, (at,) in found.items()}, where)
    return Columns(positions, {role: header[at] for role, at in positions.items()})


def by_position(width: int, stated: Stated, where: str, first: int = 0) -> Columns:
    """For a table without names. Unless it is stated otherwise, user, item and label stand in turn from `first` on."""
    stated = {role: given for role, given in stated.items() if given != ANY_NAME}
    has_label = not says_none(stated, "label") and ("label" in stated or width - first > 2)
    if not has_label:
        stated = {role: given for role, given in stated.items() if role != "label"}
    if names := [given for given in stated.values() if isinstance(given, str)]:
        raise InputError(
            f"{where}: there is no header with the columns {', '.join(names)}. Without a header, give each column's "
            "position (counted from 1), as in --columns user=N,item=N,label=N."
        )
    positions = {role: first + at for at, role in enumerate(ROLES if has_label else ROLES[:2])}
    positions |= {role: _position(int(given), width, where) for role, given in stated.items()}
    if max(positions.values()) >= width:
        raise InputError(f"{where}: expected three columns (user, item and label), or two for clicks (user and item).")
    return Columns(_distinct(positions, where), is_guess=has_label and "label" not in stated)


def _spare(header: Sequence[str], found: dict[str, list[int]]) -> list[int]:
    """The columns that could hold a role that has none."""
    taken = {*(at for candidates in found.values() for at in candidates), *named(header, PROPENSITY, None)}
    return [at for at, name in enumerate(header) if at not in taken and not _NEVER_A_GUESS.fullmatch(plain_name(name))]


def _candidates(header: Sequence[str], role: str, given: str | int | None, where: str) -> list[int]:
    return [_position(given, len(header), where)] if isinstance(given, int) else named(header, role, given)


def _position(given: int, width: int, where: str) -> int:
    if not 1 <= given <= width:
        raise InputError(f"{where}: there is no column {given}. Positions run from 1 to {width}.")
    return given - 1


def _distinct(positions: dict[str, int], where: str) -> dict[str, int]:
    for at in positions.values():
        if len(roles := [role for role in positions if positions[role] == at]) > 1:
            raise InputError(
                f"{where}: one column cannot serve as both {' and '.join(roles)}. Give each its own column, as in "
                "--columns user=N,item=N,label=N."
            )
    return positions


def as_name(cell: str) -> str:
    return cell.strip().encode(errors="replace").decode()


def named(cells: Sequence[str], role: str, given: str | int | None) -> list[int]:
    given = given or None
    if isinstance(given, str) and (exact := [at for at, cell in enumerate(cells) if cell.strip() == given]):
        return exact
    tiers = [[given]] if isinstance(given, str) else [_USUAL_NAMES[role], _RARER_NAMES.get(role, ())]
    for names in tiers:
        wanted = set(map(plain_name, names))
        if found := [at for at, cell in enumerate(cells) if plain_name(cell) in wanted]:
            return found
    return []


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", RECBOLE_TYPE.sub("", name)).casefold()


def _unsettled(header: Sequence[str], found: dict[str, list[int]], stated: Stated) -> str:
    """The cause, with the flag to type. What could be a wrong guess is left as NAME."""
    role = next(role for role, candidates in found.items() if len(candidates) != 1)
    settled = {each: candidates[0] for each, candidates in found.items() if len(candidates) == 1}
    if found[role]:
        names = " and ".join(f"'{header[at]}'" for at in found[role])
        choices = " or ".join(_flags(header, found, settled | {role: at}) for at in found[role])
        return f"the {role} column is ambiguous: {names} could each be it. Choose with {choices}"
    shown = ", ".join(header[:_MOST_NAMES_SHOWN]) + (", …" if len(header) > _MOST_NAMES_SHOWN else "")
    cause = f"there is no {role} column{f' named {stated[role]!r}' if role in stated else ''} among {shown}"
    spare = _spare(header, found)
    if len(spare) == 1 and len(settled) == len(found) - 1:
        advice = f"If it is '{header[spare[0]]}', add {_flags(header, found, settled | {role: spare[0]})}"
    else:
        advice = f"Name the columns in a dataset.toml, or with {_flags(header, found, settled)}"
    return f"{cause}. {advice}" + (f"\n{AS_CLICKS} {AS_WORDS}" if role == "label" and role not in stated else "")


def _flags(header: Sequence[str], roles: dict[str, list[int]], positions: dict[str, int]) -> str:
    def typed(role: str) -> str:
        if role not in positions:
            return "NAME"
        name = header[positions[role]]
        can_be_typed = name and "," not in name and not name.isdecimal() and header.count(name) == 1
        return name if can_be_typed else str(positions[role] + 1)

    words = ["--columns", ",".join(f"{role}={typed(role)}" for role in roles if role != RANDOM)]
    if RANDOM in roles and len(roles[RANDOM]) != 1:  # otherwise it stays as it was typed, with any value
        words += ["--random-column", typed(RANDOM)]
    return shlex.join(words)

"""How rows, tables and figures are called, in every format."""

import hashlib
import re

from mnar.reports import paper_names
from mnar.reports.numbers import counted
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import NO_BACKBONE, DatasetSummary, TableFacts, TableName
from mnar.reports.variants import label_of

_RANDOM_SUBSETS = {"all": "all test rows", "unseen": "test rows that are not in the log"}
_SPARSITY_SUBSETS = {"all": "unexposed cells", "uniform": "fixed test set"}
_LOG_SUBSETS = {
    "all": "held-out log rows, as they are",
    "weighted": "held-out log rows, weighted by inverse propensities",
}
STALE = "(stale)"
USERS_OWN = "(yours)"  # under the name of a built-in one
YOUR_DATA = "your data"
_FEEDBACK = {"binary": "likes", "rating": "ratings", "implicit": "clicks"}
_MOST_NAMES = 6  # in one list of a sentence


def dataset_name(dataset: DatasetSummary) -> str:
    return dataset.called + nature_of(dataset)


def nature_of(dataset: DatasetSummary) -> str:
    """What must follow its name wherever it has scores."""
    marks = {"simulated data": dataset.simulated, "drawn log": dataset.log_is_drawn}
    marks |= {"held-out log rows": dataset.is_log_alone, "biased test rows": dataset.has_biased_test}
    marks["weighted test rows"] = dataset.test_rows_are == "weighted"
    return "".join(f" ({mark})" for mark, applies in marks.items() if applies)


def nature_in(table: ResultTable) -> str:
    """That of its dataset, unless it draws its log anew."""
    if not table.draws_its_log:
        return nature_of(table.dataset)
    return " (simulated labels and exposure)" if table.dataset.simulated else " (real labels, simulated exposure)"


def subset_name(table: ResultTable, subset: str) -> str:
    """In a table that shows two."""
    if "uniform" in table.subsets:
        return _SPARSITY_SUBSETS[subset]
    return (_LOG_SUBSETS if table.dataset.is_log_alone else _RANDOM_SUBSETS)[subset]


def data_of(table: ResultTable) -> str:
    """The dataset, with its threshold if that is not the usual one."""
    name = table.dataset.called + nature_in(table)
    return name if table.changed_threshold is None else f"{name}, positive above {table.changed_threshold:g}"


def feedback_of(table: ResultTable) -> str:
    """Say what the table's labels are, such as "likes". A derived protocol is named too."""
    feedback = _FEEDBACK[table.base_protocol]
    return feedback if table.protocol == table.base_protocol else f"{feedback} under {table.protocol}"


def table_name(table: ResultTable) -> str:
    """Return what tells a table from the others of its study, such as "Coat, likes"."""
    name = f"{data_of(table)}, {feedback_of(table)}"
    if table.in_catalogue:
        name += ", whole catalogue"
    return f"{name} ({label_of(table)})" if table.has_namesake else name


def heading(table: ResultTable) -> str:
    return f"{table.title}: {table_name(table)}"


def method_name(cell: ResultCell) -> str:
    """Return the name that papers print. A user's method keeps the name that it was given."""
    if "method" in cell.users_own or cell.method in paper_names.TAKEN:
        return f"{cell.method} {USERS_OWN}"
    if cell.method == paper_names.PLAIN_MODEL:
        return cell.backbone_title
    return paper_names.METHODS.get(cell.method, cell.method)


def row_name(cell: ResultCell, *, with_backbone: bool, name: str = "") -> str:
    """Return the method's name, or else `name`, with the backbone if asked for and any swept value."""
    name = name or method_name(cell)
    is_implied = name == cell.backbone_title or cell.role == "strong-baseline"
    details = [cell.backbone_title] if with_backbone and cell.backbone != NO_BACKBONE and not is_implied else []
    if cell.swept:
        details.append(cell.swept)
    return f"{name} ({', '.join(details)})" if details else name


def short_name(table: ResultTable, cell: ResultCell, *, marked: bool = True) -> str:
    """Return enough to tell a row from the others of its table. Unless `marked` is false, a stale row says so."""
    name = row_name(cell, with_backbone=len(table.backbones) > 1)
    return f"{name} {STALE}" if cell.stale and marked else name


def runs_in_words(trials: int, seeds: int, splits: int) -> str:
    """Describe how often a table's methods were tuned and trained."""
    searches = f"({counted(trials, 'trial')} in a search)"
    if splits == 1:
        return f"one run, with one split, one search and {'one seed' if seeds == 1 else f'{seeds} seeds'} {searches}"
    return f"{splits} runs, each with its own split, search and {'seed' if seeds == 1 else f'{seeds} seeds'} {searches}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def row_in_words(method: str, backbone: str, setting: str) -> str:
    """Name a row of a table, as in "ips on mf" or "ips on mf with ratio=0.3"."""
    name = method if backbone == NO_BACKBONE else f"{method} on {backbone}"
    return f"{name} with {setting}" if setting else name


def cell_in_words(table: TableName, method: str, backbone: str, setting: str) -> str:
    """Name a row and its study, dataset and protocol, as in "ips on mf (leaderboard, coat, binary)"."""
    return f"{row_in_words(method, backbone, setting)} ({', '.join(table[:3])})"


def listed(names: list[str], word: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {word} {last}" if others else last


def listed_in_short(names: list[str], word: str = "and") -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return listed(names, word)


def splits_in_words(splits: list[int]) -> str:
    return f"{'splits' if len(splits) > 1 else 'split'} {listed([str(split) for split in sorted(splits)])}"


def file_stem(table: TableFacts) -> str:
    return "-".join([slug(table.study), slug(table.dataset.name), slug(table.protocol), table.variant])


def slug(name: str) -> str:
    """Safe in any path. A name that had to change gets a digest, so that two names never meet."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return plain if plain == name else f"{plain or 'x'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"

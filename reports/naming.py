"""How rows, tables and figures are called, in every format."""

import hashlib
import math
import re
from collections.abc import Iterable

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
FEATURES = "(features)"
USERS_OWN = "(yours)"  # under the name of a built-in one
AGAINST_YARDSTICK = {1: "▲", 0: "", -1: "▼"}
_MOST_NAMES = 6  # in one list of a sentence


def dataset_name(dataset: DatasetSummary) -> str:
    return dataset.shown_as + nature_of(dataset)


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


def random_rows_name(datasets: Iterable[DatasetSummary]) -> str:
    """Rows that were shown with unequal chances are not unbiased as they stand."""
    return "randomly shown" if any(dataset.test_rows_are == "weighted" for dataset in datasets) else "unbiased"


def subset_name(table: ResultTable, subset: str) -> str:
    """In a table that shows two."""
    if "uniform" in table.subsets:
        return _SPARSITY_SUBSETS[subset]
    return (_LOG_SUBSETS if table.dataset.is_log_alone else _RANDOM_SUBSETS)[subset]


def data_of(table: ResultTable) -> str:
    """The dataset, with its threshold if that is not the usual one."""
    name = table.dataset.shown_as + nature_in(table)
    return name if table.changed_threshold is None else f"{name}, positive above {table.changed_threshold:g}"


def heading(table: ResultTable) -> str:
    text = f"{table.title}: {data_of(table)}, {table.protocol} protocol"
    if table.in_catalogue:
        text += ", whole catalogue"
    if table.has_namesake:
        text += f" ({label_of(table)})"
    return text


def method_name(cell: ResultCell) -> str:
    return f"{cell.method} {USERS_OWN}" if "method" in cell.users_own else cell.method


def short_name(table: ResultTable, cell: ResultCell, *, marked: bool = True) -> str:
    """Enough to tell a row from the others of its table."""
    details = []
    if len(table.backbones) > 1 and cell.backbone != NO_BACKBONE:
        details.append(cell.backbone_title)
    if cell.swept:
        details.append(cell.swept)
    name = f"{method_name(cell)} ({', '.join(details)})" if details else method_name(cell)
    return f"{name} {STALE}" if cell.stale and marked else name


def yardstick_name(table: ResultTable, cell: ResultCell, *, with_row: bool = False) -> str:
    """It starts with a word of ours, which may take a capital."""
    if table.baseline:
        return f"the baseline {short_name(table, cell, marked=False)}"
    name = f"the paper's {cell.backbone_title}" if cell.role == "papers-baseline" else f"tuned {cell.backbone_title}"
    return f"{name} ({cell.method})" if with_row else name


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def with_title(name: str, cell: ResultCell) -> str:
    return f"{name} (“{cell.title}”)" if cell.title else name


def cell_in_words(table: TableName, method: str, backbone: str, setting: str) -> str:
    """For messages that stand apart from any table."""
    return " ".join(filter(None, (*table[:3], method, "" if backbone == NO_BACKBONE else backbone, setting)))


def listed(names: list[str], word: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {word} {last}" if others else last


def listed_in_short(names: list[str], word: str = "and") -> str:
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return listed(names, word)


def splits_in_words(splits: list[int]) -> str:
    return f"{'splits' if len(splits) > 1 else 'split'} {listed([str(split) for split in sorted(splits)])}"


def number(value: float, *, signed: bool = False, like: float | None = None) -> str:
    """With as many digits as the figure, or the one it belongs to, needs in its unit: from three to five."""
    size, sign = abs(value if like is None else like), "+" if signed else ""
    exponent = math.floor(math.log10(size)) if size else 0
    if -4 <= exponent <= 4:
        decimals = min(max(3, 2 - exponent), 4 - exponent)
        text = f"{value:{sign}z.{decimals}f}"
    else:
        text = f"{value / 10.0**exponent:{sign}z.3f}e{exponent}"
    return text.replace("-", "−")


def percent(share: float, *, signed: bool = False, decimals: int | None = None) -> str:
    """By default, a small one has more decimals."""
    decimals = (2 if abs(share) < 0.1 else 1 if abs(share) < 1 else 0) if decimals is None else decimals
    return f"{share:{'+' if signed else ''}z.{decimals}%}".replace("-", "−")


def bound_in_words(bound: float) -> str:
    """Two significant digits, rounded up so that it stays a bound."""
    exponent = math.floor(math.log10(bound))
    digits = math.ceil(bound / 10.0 ** (exponent - 1))
    if -4 <= exponent <= 4:
        return f"{digits * 10.0 ** (exponent - 1):.{max(1 - exponent, 0)}f}"
    return f"{digits / 10:.1f}e{exponent}".replace("-", "−")


def file_stem(table: TableFacts) -> str:
    return "-".join([slug(table.study), slug(table.dataset.name), slug(table.protocol), table.variant])


def slug(name: str) -> str:
    """Safe in any path. A name that had to change gets a digest, so that two names never meet."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return plain if plain == name else f"{plain or 'x'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"

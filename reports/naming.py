"""How rows, tables and figures are called, in every format."""

import hashlib
import re

from mnar.reports import paper_names
from mnar.reports.numbers import counted
from mnar.reports.results import ResultCell, ResultTable, Variant
from mnar.reports.schema import NO_BACKBONE, DatasetSummary, TableFacts, TableName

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
_MOST_IN_A_HEADING = 3  # settings


def dataset_name(dataset: DatasetSummary) -> str:
    return dataset.called + caveat_of_summary(dataset)


def caveat_of_summary(dataset: DatasetSummary) -> str:
    """What must follow its name wherever it has scores."""
    marks = {"simulated data": dataset.simulated, "drawn log": dataset.log_is_drawn}
    marks |= {"held-out log rows": dataset.is_log_alone, "biased test rows": dataset.has_biased_test}
    marks["weighted test rows"] = dataset.test_rows_are == "weighted"
    return "".join(f" ({mark})" for mark, applies in marks.items() if applies)


def dataset_caveat(table: ResultTable) -> str:
    """That of its dataset, unless it draws its log anew."""
    if not table.draws_its_log:
        return caveat_of_summary(table.dataset)
    return " (simulated labels and exposure)" if table.dataset.simulated else " (real labels, simulated exposure)"


def subset_name(table: ResultTable, subset: str) -> str:
    """In a table that shows two."""
    if "uniform" in table.subsets:
        return _SPARSITY_SUBSETS[subset]
    return (_LOG_SUBSETS if table.dataset.is_log_alone else _RANDOM_SUBSETS)[subset]


def data_of(table: ResultTable) -> str:
    """The dataset, with its threshold if that is not the usual one."""
    name = table.dataset.called + dataset_caveat(table)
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


def label_of(table: ResultTable) -> str:
    """Such as "newer variant v1a2b3c4: trials = 30"."""
    own = _own(table)
    settings = _as_text(dict(list(_what_differs(table, own).items())[:_MOST_IN_A_HEADING]))
    return f"{age_of(table)} variant {own.name}{': ' if settings else ''}{settings}"


def age_of(table: ResultTable) -> str:
    return _age(table, _own(table))


def variants_in_words(table: ResultTable) -> list[str]:
    """A paragraph for the table's own variant, and one for each of its namesakes."""
    if not table.has_namesake:
        return []
    own = _own(table)
    others = [each for each in reversed(table.variants) if each is not own]
    return [
        f"This table is the {_described(table, own)}",
        *(f"Its rows cannot be compared with those of the {_described(table, each)}" for each in others),
    ]


def _described(table: ResultTable, variant: Variant) -> str:
    settings = _as_text(_what_differs(table, variant))
    sentences = [f"{_age(table, variant)} variant, {variant.name}{', with ' if settings else ''}{settings}."]
    if not variant.settings:
        sentences.append("An earlier release made it, and did not record all its settings.")
    if variant.ran_at:
        sentences.append(f"It was last run on {variant.ran_at[:10]} at {variant.ran_at[11:16]} UTC.")
    if variant.commands:
        sentences.append(f"Made by: {' ; '.join(variant.commands)}")
    return " ".join(sentences)


def _own(table: ResultTable) -> Variant:
    return next(each for each in table.variants if each.name == table.variant)


def _age(table: ResultTable, variant: Variant) -> str:
    if variant is not table.variants[-1]:
        return "older"
    return "newer" if len(table.variants) == 2 else "newest"


def _what_differs(table: ResultTable, variant: Variant) -> dict[str, str]:
    """Its value of each setting on which the variants are known to disagree."""
    found = _among([each.basics for each in table.variants], variant.basics)
    if variant.settings:
        found |= _among([each.settings for each in table.variants if each.settings], variant.settings)
    return found


def _among(of_all: list[dict[str, str]], own: dict[str, str]) -> dict[str, str]:
    """A shared space lists only what it changes. Any other key that a variant lacks was not recorded for it."""
    keys = dict.fromkeys(key for settings in of_all for key in settings)
    keys = {key: None for key in keys if key.startswith("space.") or all(key in each for each in of_all)}
    return {key: own.get(key, "default") for key in keys if len({each.get(key) for each in of_all}) > 1}


def _as_text(settings: dict[str, str]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in settings.items())

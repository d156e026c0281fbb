"""These functions name datasets, rows, tables, files and variants, for every format."""

import hashlib
import re

from mnar.reports import paper_names
from mnar.reports.numbers import counted
from mnar.reports.results import ResultCell, ResultTable, Variant
from mnar.reports.schema import NO_BACKBONE, DatasetSummary, PropensityKind, TableFacts, TableName

_RANDOM_SUBSETS = {"all": "all test rows", "unseen": "test rows that are not in the log"}
_SPARSITY_SUBSETS = {"all": "unexposed cells", "uniform": "fixed test set"}
_LOG_SUBSETS = {
    "all": "held-out log rows, as they are",
    "weighted": "held-out log rows, weighted by inverse propensities",
}
STALE = "(stale)"
USERS_OWN = "(yours)"  # marks a user's own component that has the name of a built-in one
YOUR_DATA = "your data"
PROPENSITY_KINDS: dict[PropensityKind, str] = {  # as a sentence lists them, in this order
    "true": "true propensities",
    "noisy": "noisy ones",
    "from the log": "estimates from the log alone",
    "from random rows": "estimates from random rows",
}
_FEEDBACK = {"binary": "likes", "rating": "ratings", "implicit": "clicks"}
_MOST_NAMES = 6  # in one list of a sentence
_MOST_SETTINGS_IN_A_HEADING = 3


def dataset_name(dataset: DatasetSummary) -> str:
    """Return the dataset's name with its caveats, such as "Toy dataset (simulated data)"."""
    return dataset.display_name + _caveat_of(dataset)


def _caveat_of(dataset: DatasetSummary) -> str:
    """Return the caveats, such as " (simulated data)", that must follow a dataset's name wherever it has scores."""
    marks = {
        "simulated data": dataset.simulated,
        "drawn log": dataset.log_is_drawn,
        "held-out log rows": dataset.is_log_alone,
        "biased test rows": dataset.has_biased_test,
        "weighted test rows": dataset.test_rows_are == "weighted",
    }
    return "".join(f" ({mark})" for mark, applies in marks.items() if applies)


def dataset_caveat(table: ResultTable) -> str:
    """Return the caveats that follow the name of a table's dataset, such as " (real labels, simulated exposure)".

    A table that simulates its own log has its own caveat, in place of the dataset's.
    """
    if not table.draws_its_log:
        return _caveat_of(table.dataset)
    return " (simulated labels and exposure)" if table.dataset.simulated else " (real labels, simulated exposure)"


def subset_name(table: ResultTable, subset: str) -> str:
    """Return the caption of a subset of the test rows, such as "all test rows", for a table that shows two."""
    if "uniform" in table.subsets:
        return _SPARSITY_SUBSETS[subset]
    if table.dataset.is_log_alone:
        return _LOG_SUBSETS[subset]
    return _RANDOM_SUBSETS[subset]


def data_of(table: ResultTable) -> str:
    """Name a table's dataset with its caveats, and with its threshold for a positive label if that is unusual."""
    name = table.dataset.display_name + dataset_caveat(table)
    return name if table.changed_threshold is None else f"{name}, positive above {table.changed_threshold:g}"


def feedback_of(table: ResultTable) -> str:
    """Name the kind of labels that a table uses, such as "likes", adding its protocol unless that is a basic one."""
    feedback = _FEEDBACK[table.base_protocol]
    return feedback if table.protocol == table.base_protocol else f"{feedback} under {table.protocol}"


def average_of(table: ResultTable) -> str:
    """Return the end of the name of a table of averages, such as ", average of 5 models". It is empty for others."""
    return f", average of {table.average} models" if table.average > 1 else ""


def table_name(table: ResultTable) -> str:
    """Return a name such as "Coat, likes", which tells a results table from the other tables of its study."""
    name = f"{data_of(table)}, {feedback_of(table)}"
    if table.in_catalogue:
        name += ", whole catalogue"
    name += average_of(table)
    return f"{name} ({variant_label(table)})" if table.has_other_variants else name


def heading(table: ResultTable) -> str:
    """Return the study's title, followed by the table's name."""
    return f"{table.title}: {table_name(table)}"


def method_name(cell: ResultCell) -> str:
    """Return the name that papers print for a result's method. A user's method keeps the name that it was given."""
    if "method" in cell.users_own or cell.method in paper_names.TAKEN:
        return f"{cell.method} {USERS_OWN}"
    if cell.method == paper_names.PLAIN_MODEL:
        return cell.backbone_title
    return paper_names.METHODS.get(cell.method, cell.method)


def row_name(cell: ResultCell, *, with_backbone: bool, name: str = "") -> str:
    """Label a method for a table, with any swept value and optionally its backbone, as in "IPS (MF, beta=0.1)".

    `name` replaces the method's usual name.
    """
    name = name or method_name(cell)
    is_implied = name == cell.backbone_title or cell.role == "strong-baseline"
    details = [cell.backbone_title] if with_backbone and cell.backbone != NO_BACKBONE and not is_implied else []
    if cell.swept:
        details.append(cell.swept)
    return f"{name} ({', '.join(details)})" if details else name


def short_name(table: ResultTable, cell: ResultCell, *, marked: bool = True) -> str:
    """Return the shortest label that tells a method from the others in its table, such as "IPS" or "IPS (NCF)".

    Unless `marked` is false, "(stale)" follows if the code has changed since the method was run.
    """
    name = row_name(cell, with_backbone=len(table.backbones) > 1)
    return f"{name} {STALE}" if cell.stale and marked else name


def runs_in_words(trials: int, seeds: int, splits: int, average: int) -> str:
    """Say in a phrase how many data splits, seeds, tuning trials and averaged models lie behind a table's scores."""
    averaged = f", of which the best {average} are trained again and averaged" if average > 1 else ""
    if average > trials:
        averaged = f"; a score is that of an average of {average} models"
    searches = f"({counted(trials, 'trial')} in a search{averaged})"
    if splits == 1:
        return f"one run, with one split, one search and {'one seed' if seeds == 1 else f'{seeds} seeds'} {searches}"
    return f"{splits} runs, each with its own split, search and {'seed' if seeds == 1 else f'{seeds} seeds'} {searches}"


def capitalised(text: str) -> str:
    """Make the first letter a capital. Unlike `str.capitalize`, it leaves the others as they are."""
    return text[:1].upper() + text[1:]


def row_in_words(method: str, backbone: str, setting: str) -> str:
    """Name a method with its backbone and any setting, as in "ips on mf" or "ips on mf with ratio=0.3"."""
    name = method if backbone == NO_BACKBONE else f"{method} on {backbone}"
    return f"{name} with {setting}" if setting else name


def cell_in_words(table: TableName, method: str, backbone: str, setting: str) -> str:
    """Name a method's result with its study, dataset and protocol, as in "ips on mf (leaderboard, coat, binary)"."""
    return f"{row_in_words(method, backbone, setting)} ({', '.join(table[:3])})"


def listed(names: list[str], word: str = "and") -> str:
    """Join one or more names, as in "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} {word} {last}" if others else last


def listed_in_short(names: list[str], word: str = "and") -> str:
    """Join names as `listed` does, but end a long list with a count, such as "and 4 more"."""
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1} more"]
    return listed(names, word)


def splits_in_words(splits: list[int]) -> str:
    """Write a list of split numbers as a phrase, as in "splits 0 and 2"."""
    return f"{'splits' if len(splits) > 1 else 'split'} {listed([str(split) for split in sorted(splits)])}"


def file_stem(table: TableFacts) -> str:
    """Return the prefix of the file names of a results table, which is also its anchor in the HTML report."""
    return "-".join([slug(table.study), slug(table.dataset.name), slug(table.protocol), table.variant])


def protocol_stem(table: TableFacts) -> str:
    """Return the part of a file's name that gives a table's protocol and any average, such as "binary-average-5"."""
    return slug(table.protocol) + (f"-average-{table.average}" if table.average > 1 else "")


def slug(name: str) -> str:
    """Make a name safe for any path. A name that had to change gets a digest, so that two names never collide."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return plain if plain == name else f"{plain or 'x'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def variant_label(table: ResultTable) -> str:
    """Label one of several versions of a table that differ in settings, as in "newer variant v1a2: trials = 30"."""
    variant = _own_variant(table)
    differing = list(_differing_settings(table, variant).items())
    settings = _settings_as_text(dict(differing[:_MOST_SETTINGS_IN_A_HEADING]))
    label = f"{variant_age(table)} variant {variant.name}"
    return f"{label}: {settings}" if settings else label


def variant_age(table: ResultTable) -> str:
    """Say whether a table is the "older", "newer" or "newest" among its versions that differ in settings."""
    return _recency_word(table, _own_variant(table))


def variants_in_words(table: ResultTable) -> list[str]:
    """Describe each version of a table that was run under different settings, in a paragraph each.

    The table's own version comes first. The list is empty if it has no other.
    """
    if not table.has_other_variants:
        return []
    own_variant = _own_variant(table)
    others = [variant for variant in reversed(table.variants) if variant is not own_variant]
    return [
        f"This table is the {_describe_variant(table, own_variant)}",
        *(f"Its rows cannot be compared with those of the {_describe_variant(table, variant)}" for variant in others),
    ]


def _describe_variant(table: ResultTable, variant: Variant) -> str:
    """Describe one version of a table: whether it is older or newer, its distinct settings, and its latest run.

    The text continues a sentence that ends in "the".
    """
    settings = _settings_as_text(_differing_settings(table, variant))
    sentences = [f"{_recency_word(table, variant)} variant, {variant.name}{', with ' if settings else ''}{settings}."]
    if not variant.settings:
        sentences.append("An earlier release made it, and did not record all its settings.")
    if variant.ran_at:
        sentences.append(f"It was last run on {variant.ran_at[:10]} at {variant.ran_at[11:16]} UTC.")
    if variant.commands:
        sentences.append(f"Made by: {' ; '.join(variant.commands)}")
    return " ".join(sentences)


def _own_variant(table: ResultTable) -> Variant:
    """Return the `Variant` whose name is `table.variant`, which describes this table's own settings."""
    return next(variant for variant in table.variants if variant.name == table.variant)


def _recency_word(table: ResultTable, variant: Variant) -> str:
    """Return "newer" (of two) or "newest" if `variant` was the last of `table.variants` to be run, else "older"."""
    if variant is not table.variants[-1]:
        return "older"
    return "newer" if len(table.variants) == 2 else "newest"


def _differing_settings(table: ResultTable, variant: Variant) -> dict[str, str]:
    """Return the settings on which a table's versions are known to disagree, with their values in `variant`."""
    differing = _values_that_differ([other.basics for other in table.variants], variant.basics)
    if variant.settings:
        differing |= _values_that_differ(
            [other.settings for other in table.variants if other.settings], variant.settings
        )
    return differing


def _values_that_differ(all_settings: list[dict[str, str]], settings: dict[str, str]) -> dict[str, str]:
    """Find the keys on which the dicts in `all_settings` disagree, and return their values in `settings`.

    A shared search space lists only what it changes, so a missing "space." key has its default. Any other key that a
    variant lacks was not recorded for it, and is skipped.
    """
    differing = {}
    for key in dict.fromkeys(key for other in all_settings for key in other):
        is_known = key.startswith("space.") or all(key in other for other in all_settings)
        if is_known and len({other.get(key) for other in all_settings}) > 1:
            differing[key] = settings.get(key, "default")
    return differing


def _settings_as_text(settings: dict[str, str]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in settings.items())

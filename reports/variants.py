"""Telling apart the tables of one study, dataset and protocol."""

from mnar.reports.results import ResultTable, Variant

_MOST_IN_A_HEADING = 3  # settings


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

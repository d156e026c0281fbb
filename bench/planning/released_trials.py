"""Recognising a search in a trials.csv of release 0.2.0 or before, which has no column `search`.

Such a file's variant digests the data and the study, and only the same space draws the same trials.
"""

import hashlib
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from mnar.bench.planning.saved_csv import PastSearch, TrialsFile
from mnar.bench.planning.search import Search
from mnar.methods.builtin.naive import Naive
from mnar.methods.space import defaults_of
from mnar.reports.schema import setting_in_words
from mnar.studies.cells import PlannedCell, PlannedTable

_REPLAYED = 10  # trials, which are drawn whatever the scores, and so alike on every machine
_MOST_SEEDS = 200


def namesakes(file: TrialsFile, cell: PlannedCell) -> list[PastSearch]:
    """A suite's extra row may be its method under another name."""
    settings = setting_in_words(cell.data_values | cell.swept_values), setting_in_words(cell.data_values)
    names = dict.fromkeys([cell.name, cell.entrant.setup.method.name])
    named = [search for name in names for search in file.by_method.get(name, [])]
    return [search for search in named if search.cell.backbone == cell.backbone and search.cell.setting in settings]


def released_searches(file: TrialsFile, table: PlannedTable, cell: PlannedCell, split: int) -> Iterator[PastSearch]:
    """Those that are the cell's own, with any shared parameter that their release lacked at its default."""
    if table.has_replaced_rules:
        return
    setup, unkeyed = cell.entrant.setup, [each for each in namesakes(file, cell) if not each.key]
    shared = defaults_of(Naive) if setup.backbone else {}
    lacking = {name: value for name, value in shared.items() if name not in setup.space}
    for search in sorted(unkeyed, key=lambda each: each.cell.study != table.study.name):
        # Equal rows depend on which methods the study declares, which the variant does not tell.
        if search.split != split or (table.study.equal_rows and search.cell.study != table.study.name):
            continue
        splits = 1 + max(each.split for each in unkeyed if each.cell.variant == search.cell.variant)
        if search.cell.variant in _variants(table, splits) | _variants(table, table.study.splits):
            search.trials = {trial: lacking | params for trial, params in search.trials.items()}
            if _is_drawn_alike(search, cell, table.study.trials):
                yield search


@lru_cache(maxsize=64)
def _variants(table: PlannedTable, splits: int) -> frozenset[str]:
    """As that release computed them, for any number of seeds."""
    study, protocol, rules = table.study, table.protocol, table.protocol.conventions
    rows = (study.validation, study.equal_rows, study.exposure if study.ratios else None)
    first = (table.dataset.digest, protocol.name, protocol.version, rows, sorted(table.identity.space.items()))
    derived = (protocol.base, protocol.budget, protocol.select_by.lower(), (rules.gain, rules.users_without_positive))
    departures = {
        derived: protocol.name != protocol.base,
        rules.f1: rules.f1 != "per-user",
        "score all": study.score_all,
        "log alone": study.log_alone,
        "catalogue": study.ranking == "catalogue",
        "sampled": table.has_undeclared_sample,
        "from backbone": study.starts_from_backbone,
    }
    last = [each for each, applies in departures.items() if applies]
    texts = (repr((*first, (study.trials, seeds, splits), *last)) for seeds in range(1, _MOST_SEEDS + 1))
    return frozenset("v" + hashlib.sha256(text.encode()).hexdigest()[:7] for text in texts)


def _is_drawn_alike(search: PastSearch, cell: PlannedCell, trials: int) -> bool:
    setup, alone = cell.entrant.setup, cell.entrant.backbone_alone
    if sorted(search.trials) != list(range(trials)) or not all(map(setup.allows, search.trials.values())):
        return False
    tuned = {name: search.trials[1][name] for name in (alone.space if alone else ()) if name in setup.space}
    replay, drawn = Search(setup.space, setup.start, min(trials, _REPLAYED), search.split, tuned), []
    while batch := replay.ask():
        drawn += batch
        replay.tell([0.0] * len(batch))
    return all(
        _is_close(each[name], search.trials[trial][name]) for trial, each in enumerate(drawn) for name in setup.space
    )


def _is_close(first: Any, second: Any) -> bool:
    both_floats = isinstance(first, float) and isinstance(second, float)
    return math.isclose(first, second, rel_tol=1e-9) if both_floats else bool(first == second)

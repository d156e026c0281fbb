"""`--tuned`: jobs take the choice of an earlier run's search in place of making their own."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mnar.bench.planning.jobs import Job
from mnar.bench.planning.saved_csv import PastSearch, TrialsFile
from mnar.reports.naming import splits_in_words
from mnar.reports.numbers import counted
from mnar.reports.schema import setting_in_words
from mnar.studies.cells import PlannedCell, PlannedTable


@dataclass(frozen=True)
class Reuse:
    jobs: list[Job]  # those that are still needed
    lines: list[str]  # what is taken; and what is searched, with the reasons
    warnings: list[str]


def reuse_searches(
    jobs: list[Job],
    file: TrialsFile,
    is_stored: Callable[[Job], bool],
    data_of: Callable[[PlannedTable], str] = lambda table: table.dataset.name,
) -> Reuse:
    """Give each job the file's choice, unless its own search `is_stored`. `data_of` names a dataset in the messages."""
    wanting = [job for job in jobs if job.cells and job.trials and not is_stored(job)]
    found = {job: _searches_of(job, file) for job in wanting}
    reused = {job: search for job in wanting for search in reversed(found[job]) if not fault_of(search, job)}

    for backbone in (job for job in jobs if job.followers and not is_stored(job)):
        if choice := _choice_of(backbone, reused):
            for follower in [each for each in backbone.followers if each not in reused]:
                follower.start_from(choice)
    for job, search in reused.items():
        job.take(_chosen(search), file.name)
    # A search that now starts from a reused backbone has a new key, under which the store may hold it.
    to_search = [job for job in wanting if job not in reused and not is_stored(job)]
    refused = {job: fault_of(found[job][0], job) if found[job] else "" for job in to_search}

    lines = [f"Reusing tuned parameters from {file.name} for {len(reused):,} of this run's searches."]
    warnings = []
    if to_search and not reused:
        warnings.append(f"--tuned has no effect, since no search in {file.name} matches one that this run needs.")
    return Reuse(
        [job for job in jobs if job.cells or job.followers], [*lines, *_reasons(refused, file, data_of)], warnings
    )


def _searches_of(job: Job, file: TrialsFile) -> list[PastSearch]:
    if file.is_published and job.identity.search.users_code:
        return []
    return file.by_key.get(job.identity.search.key, [])


def fault_of(search: PastSearch, job: Job) -> str:
    """Why the lines of the right search cannot be trusted, if they cannot."""
    if sorted(search.trials) != list(range(job.trials)):
        return f"the recorded search has {len(search.trials)} of its {job.trials} trials"
    if not all(map(job.setup.allows, search.trials.values())):
        return "a recorded trial has parameters outside the search space"
    if search.chosen is None:
        return "no trial is marked as chosen"
    if len(search.scores) < len(search.trials):
        return "a recorded trial has no score, so the choice of the best trial cannot be checked"
    if not -math.inf < search.scores[search.chosen] == max(search.scores.values()):
        return "the trial marked as chosen is not the best one on the validation rows"
    return ""


def _why_absent(job: Job, table: PlannedTable, cell: PlannedCell, file: TrialsFile) -> str:
    """A key only says that no search is the same. The nearest one's names may say how it differs."""
    if file.is_published and job.identity.search.users_code:
        return "there are no published parameters for your own code"
    alike = _searches_of_the_same_name(file, cell)
    if not alike:
        return f"no search in {file.name} has the same method, backbone and setting"
    if not any(search.key for search in alike):
        return f"{file.name} is from release 0.2.0 or earlier, which did not record what a search depends on"
    if not (alike := [each for each in alike if each.cell.dataset == table.dataset.name]):
        return f"the search in {file.name} used other data"
    if all(each.cell.protocol != table.protocol.name for each in alike):
        return f"the search in {file.name} used another protocol, {alike[0].cell.protocol}"
    if not (alike := [each for each in alike if (each.cell.protocol, each.split) == (table.protocol.name, job.split)]):
        return f"no search in {file.name} used the same split"
    if all(len(each.trials) != job.trials for each in alike):
        return f"the search in {file.name} had {counted(len(alike[0].trials), 'trial')}, not {job.trials}"
    return (
        f"the search in {file.name} differs in its data, protocol settings, validation rows, "
        "search space or plugin code"
    )


def _searches_of_the_same_name(file: TrialsFile, cell: PlannedCell) -> list[PastSearch]:
    """Return the searches with the cell's method, backbone and setting. A suite may have renamed the method."""
    settings = setting_in_words(cell.data_values | cell.swept_values), setting_in_words(cell.data_values)
    names = dict.fromkeys([cell.name, cell.method_spec.setup.method.name])
    named = [search for name in names for search in file.by_method.get(name, [])]
    return [search for search in named if search.cell.backbone == cell.backbone and search.cell.setting in settings]


def _chosen(search: PastSearch) -> dict[str, Any]:
    assert search.chosen is not None
    return search.trials[search.chosen]


def _choice_of(backbone: Job, reused: dict[Job, PastSearch]) -> dict[str, Any]:
    """A file does not list the backbone's search, but its followers' second trial is its choice."""
    space = backbone.setup.space
    known = [
        reused[job].trials[1]
        for job in backbone.followers
        if job in reused and space.items() <= job.setup.space.items()
    ]
    if backbone in reused:
        known.insert(0, _chosen(reused[backbone]))
    return {name: known[0][name] for name in space} if known else {}


def _reasons(refused: dict[Job, str], file: TrialsFile, data_of: Callable[[PlannedTable], str]) -> list[str]:
    splits: dict[tuple[PlannedTable, str, PlannedCell], list[int]] = defaultdict(list)
    for job, fault in refused.items():
        for table, cell in job.cells:
            splits[table, fault or _why_absent(job, table, cell, file), cell].append(job.split)
    rows: dict[tuple[PlannedTable, str, str], list[str]] = defaultdict(list)
    for (table, reason, cell), its_splits in splits.items():
        backbone = cell.backbone if len(table.study.backbones) > 1 and cell.method_spec.setup.backbone else ""
        details = ", ".join(filter(None, [backbone, setting_in_words(cell.data_values)]))
        some = f", {splits_in_words(its_splits)}" if len(its_splits) < table.study.splits else ""
        rows[table, reason, some].append(f"{cell.name} ({details})" if details else cell.name)
    return [
        f"  Will tune {', '.join(dict.fromkeys(names))} "
        f"({table.study.name}, {data_of(table)}, {table.protocol.name}{some}), because {reason}."
        for (table, reason, some), names in rows.items()
    ]

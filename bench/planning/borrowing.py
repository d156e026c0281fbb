"""`--tuned`: jobs take the choice of an earlier run's search in place of making their own."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mnar.bench.planning.jobs import Job
from mnar.bench.planning.lender import Lender, Mismatch
from mnar.bench.planning.trials_file import PastSearch
from mnar.reports.naming import listed, splits_in_words
from mnar.studies.cells import PlannedCell, PlannedTable


@dataclass(frozen=True)
class Borrowing:
    jobs: list[Job]  # those that are still needed
    lines: list[str]  # what is taken; and what is searched, with the reasons
    warnings: list[str]


def borrow(jobs: list[Job], lender: Lender, is_stored: Callable[[Job], bool]) -> Borrowing:
    """A search that `is_stored` costs nothing, so it stays the job's own."""
    wanting = [job for job in jobs if job.cells and job.trials and not is_stored(job)]
    answers = {job: [lender.find(table, cell, job.split) for table, cell in job.cells] for job in wanting}
    lent = {job: each for job in wanting for each in answers[job] if isinstance(each, PastSearch)}
    refused = {job: [each for each in answers[job] if isinstance(each, Mismatch)] for job in wanting if job not in lent}

    for backbone in (job for job in jobs if job.followers and not is_stored(job)):
        if choice := _choice_of(backbone, lent):
            for follower in [each for each in backbone.followers if each not in lent]:
                follower.start_from(choice)
    for job, search in lent.items():
        job.take(_chosen(search), lender.name)

    lines = [f"{len(lent):,} of the {len(wanting):,} searches that the store lacks are taken from {lender.name}."]
    warnings = []
    if wanting and not lent:
        warnings.append(f"--tuned has no effect: no search of {lender.name} matches this run's.")
    if own := sorted({job.setup.method.name for job in lent if not job.setup.method.__module__.startswith("mnar.")}):
        warnings.append(
            f"{lender.name} has parameters for {listed(own)}, but cannot tell if the code has changed since."
        )
    if extra := sorted({cell.name for job in lent for table, cell in job.cells if cell.name in table.study.extra_rows}):
        warnings.append(f"{lender.name} has parameters for {listed(extra)}, but does not say of which method there.")
    return Borrowing([job for job in jobs if job.cells or job.followers], [*lines, *_reasons(refused)], warnings)


def _chosen(search: PastSearch) -> dict[str, Any]:
    assert search.chosen is not None
    return search.trials[search.chosen]


def _choice_of(backbone: Job, lent: dict[Job, PastSearch]) -> dict[str, Any]:
    """A file does not list the backbone's search, but its followers' second trial is its choice."""
    space = backbone.setup.space
    known = [
        lent[job].trials[1] for job in backbone.followers if job in lent and space.items() <= job.setup.space.items()
    ]
    if backbone in lent:
        known.insert(0, _chosen(lent[backbone]))
    return {name: known[0][name] for name in space} if known else {}


def _reasons(refused: dict[Job, list[Mismatch]]) -> list[str]:
    splits: dict[tuple[PlannedTable, str, PlannedCell], list[int]] = defaultdict(list)
    for job, mismatches in refused.items():
        for (table, cell), mismatch in zip(job.cells, mismatches, strict=True):
            splits[table, mismatch.reason, cell].append(job.split)
    rows: dict[tuple[PlannedTable, str, str], list[str]] = defaultdict(list)
    for (table, reason, cell), its_splits in splits.items():
        details = [cell.backbone if len(table.study.backbones) > 1 and cell.setup.backbone else "", cell.data_setting]
        name = f"{cell.name} ({', '.join(filter(None, details))})" if any(details) else cell.name
        some = f", {splits_in_words(its_splits)}" if len(its_splits) < table.study.splits else ""
        rows[table, reason, some].append(name)
    return [
        f"  Searched in {table.study.name} on {table.dataset.name}, {table.protocol.name}{some}: "
        f"{', '.join(dict.fromkeys(names))}. Cause: {reason}."
        for (table, reason, some), names in rows.items()
    ]

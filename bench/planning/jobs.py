"""A job is one search on one split, followed by the final fits of every cell that rests on it."""

import itertools
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from mnar.bench.fitting.request import FitCode, FitRequest
from mnar.bench.fitting.result import FitResult, SplitOutcome
from mnar.bench.planning.run_code import RunCode
from mnar.bench.planning.search import BATCH, Search
from mnar.datasets.dataset import Dataset
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.identity import FitIdentity, JobIdentity, Problem, SearchIdentity
from mnar.studies.parameters import MethodSetup
from mnar.studies.pruning import Pruner
from mnar.studies.splitters.split import SplitSpec

# Yields batches of fits, and is sent their results: None for a trial that never ran, since another was cut short.
Steps = Generator[list[FitRequest], list[FitResult | None], None]
# Each trial has a seed of its own. Given one seed, a search converges on whatever that initialisation
# happens to suit, and the final seeds then score far below it.
_FIRST_TUNING_SEED = 100_000
SEEDS_PER_SPLIT = 200_000


class Workload(NamedTuple):
    """Fits that agree in these cost about the same."""

    method: type
    backbone: type | None
    protocol: str
    data: tuple[str, SplitSpec]  # whatever the split's number


@dataclass(eq=False)
class Job:
    identity: JobIdentity
    code: FitCode
    dataset: Dataset
    setup: MethodSetup
    trials: int
    backbone_search: "Job | None"  # it must end first, and this search starts from its choice
    cells: list[tuple[PlannedTable, PlannedCell]] = field(default_factory=list)
    outcomes: dict[PlannedCell, SplitOutcome] = field(default_factory=dict)
    followers: list["Job"] = field(default_factory=list)  # the jobs whose backbone search this is
    _tuned_by: str = ""  # the run whose search stands in for this one
    _tried: list[tuple[FitRequest, FitResult]] = field(default_factory=list)
    # A crash or a time limit fails the cell: going on would make its result depend on the machine.
    _cut_short_by: str = ""

    @property
    def key(self) -> str:
        return self.identity.key

    @property
    def split(self) -> int:
        return self.identity.search.problem.split.number

    @property
    def size(self) -> int:
        return self.trials + sum(table.study.seeds for table, _ in self.cells)

    @cached_property
    def workload(self) -> Workload:
        problem = self.identity.search.problem
        split = replace(problem.split, number=0, training=replace(problem.split.training, with_sample=False))
        return Workload(self.setup.method, self.setup.backbone, problem.protocol, (problem.rows, split))

    def take(self, params: dict[str, Any], source: str) -> None:
        """Go straight to the final fits, with parameters that `source` chose."""
        self._leave_backbone_search()
        self.setup, self.trials, self._tuned_by = replace(self.setup, start=self.setup.start | params), 0, source

    def start_from(self, choice: dict[str, Any]) -> None:
        """Search from what another run chose for the backbone. This machine might choose otherwise: hence a new key."""
        self._leave_backbone_search()
        self.identity = replace(self.identity, starts_from=choice)

    def steps(self, known: list[dict[str, Any]] | None) -> Steps:
        """`known` is a finished search's trials."""
        yield []  # so that even a job that fails at once has a first batch
        yield from self._search() if known is None else self._replay(known)
        tried = [request.key for request, _ in self._tried]
        searched = SplitOutcome(
            self.split, tried, self._best_trial(), [], "", tuned_by=self._tuned_by, search=self.identity.search.key
        )
        if self.trials and searched.chosen is None:
            cause = self._cut_short_by or f"every trial failed. The first failure: {self._tried[0][1].cause}"
            self.outcomes = {cell: replace(searched, cause=cause) for _, cell in self.cells}
            return
        params = self.setup.start if searched.chosen is None else self._tried[searched.chosen][0].fit.params
        finals = {cell: self._finals(cell.final_params(params), table.study.seeds) for table, cell in self.cells}
        results = iter((yield [request for requests in finals.values() for request in requests]))
        for cell, requests in finals.items():
            failed = [each for each in itertools.islice(results, len(requests)) if each and each.status != "ok"]
            keys = [request.key for request in requests]
            self.outcomes[cell] = replace(searched, finals=keys, cause=failed[0].cause if failed else "")

    def finished_search(self) -> list[dict[str, Any]] | None:
        """The trials' parameters, if a replay could not come out otherwise."""
        if self._cut_short_by or not all(result.is_settled for _, result in self._tried):
            return None
        if self.backbone_search and self.backbone_search.finished_search() is None:
            return None
        return [request.fit.params for request, _ in self._tried]

    def _leave_backbone_search(self) -> None:
        if self.backbone_search:
            self.backbone_search.followers.remove(self)
            self.backbone_search = None

    def _search(self) -> Steps:
        if not self.trials:
            return
        tuned = self.identity.starts_from if isinstance(self.identity.starts_from, dict) else {}
        if earlier := self.backbone_search:
            if earlier._cut_short_by:
                self._cut_short_by = f"in the search of its backbone, {earlier._cut_short_by}"
                return
            tuned = earlier._tuned()
        search = Search(self.setup.space, self.setup.start, self.trials, self.split, tuned)
        while batch := search.ask():
            yield from self._try(batch)
            if self._cut_short_by:
                return
            search.tell([result.score for _, result in self._tried[-len(batch) :]])

    def _replay(self, trials: list[dict[str, Any]]) -> Steps:
        for first in range(0, len(trials), BATCH):
            yield from self._try(trials[first : first + BATCH])
            if self._cut_short_by:
                return

    def _try(self, batch: list[dict[str, Any]]) -> Steps:
        bar = Pruner.of([result.curve for _, result in self._tried if result.score is not None])
        requests = [
            self._request(self.setup.with_steps(params), seed, final=False, bar=bar)
            for seed, params in enumerate(batch, tuning_seed(self.split, len(self._tried)))
        ]
        results = yield requests
        self._cut_short_by = next((result.cause for result in results if result and result.was_cut_short), "")
        for request, result in zip(requests, results, strict=True):
            if result is None:
                break
            self._tried.append((request, result))

    def _best_trial(self) -> int | None:
        """The earliest, among equals."""
        results = enumerate(result for _, result in self._tried)
        scores = {trial: each.score for trial, each in results if each.status == "ok" and each.score is not None}
        return None if self._cut_short_by else max(scores, key=scores.__getitem__, default=None)

    def _tuned(self) -> dict[str, Any]:
        """The best values of the searched parameters; none if every trial failed."""
        best = self._best_trial()
        return {} if best is None else {name: self._tried[best][0].fit.params[name] for name in self.setup.space}

    def _finals(self, params: dict[str, Any], seeds: int) -> list[FitRequest]:
        return [self._request(params, final_seed(self.split, number), final=True) for number in range(1, seeds + 1)]

    def _request(self, params: dict[str, Any], seed: int, *, final: bool, bar: Pruner | None = None) -> FitRequest:
        fit = replace(self.identity.first_fit, params=params, seed=seed, final=final, bar=bar)
        return FitRequest(fit, self.code, self.dataset)


def jobs_for(tables: list[PlannedTable], code: RunCode, device_type: Callable[[PlannedTable], str]) -> list[Job]:
    """Cells that need the same search, in whichever study, share a job.

    They are ordered by split, and a backbone's search precedes its followers.
    """
    jobs: dict[str, Job] = {}

    def job_for(table: PlannedTable, setup: MethodSetup, problem: Problem, trials: int, earlier: Job | None) -> Job:
        fit_code = code.for_fits(setup, [table])
        search = SearchIdentity(
            problem=problem,
            method=setup.method.name,
            start=setup.start,
            space=tuple(setup.space.items()),
            follows_batches=setup.steps.unset if setup.steps else (),
            trials=trials if setup.space else 0,
            backbone_search=earlier.identity.search if earlier else None,
            users_code=tuple(each.own_digest for each in fit_code.training_classes if each.own_digest),
        )
        first_fit = FitIdentity(
            problem=problem,
            params=setup.start,
            seed=tuning_seed(problem.split.number, 0),
            final=False,
            code=tuple(record.digest for record in fit_code.rests_on),
            device_type=device_type(table),
        )
        identity = JobIdentity(search, first_fit, code.search.digest, earlier.identity if earlier else None)
        if identity.key not in jobs:
            jobs[identity.key] = Job(identity, fit_code, table.dataset, setup, search.trials, earlier)
            if earlier:
                earlier.followers.append(jobs[identity.key])
        return jobs[identity.key]

    for table in tables:
        for split, cell in itertools.product(range(table.study.splits), table.cells):
            problem, alone = table.problem(cell, split), cell.method_spec.backbone_alone
            earlier = None
            if alone:
                of_backbone = table.backbone_problem(cell, alone, split)
                earlier = job_for(table, alone, of_backbone, table.study.backbone_trials, None)
            job_for(table, cell.method_spec.setup, problem, table.study.trials, earlier).cells.append((table, cell))
    for job in jobs.values():  # a final fit is scored for all the tables that it stands in
        if job.cells:
            job.code = code.for_fits(job.setup, [table for table, _ in job.cells])
    return sorted(jobs.values(), key=lambda job: job.split)


def final_seed(split: int, number: int) -> int:
    """`number` counts from 1 in every split, as the files' `seed` column does."""
    return split * SEEDS_PER_SPLIT + number


def tuning_seed(split: int, trial: int) -> int:
    return split * SEEDS_PER_SPLIT + _FIRST_TUNING_SEED + trial

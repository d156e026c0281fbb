"""This module turns tables into jobs. A job is one search on one split, and the final fits of the cells that need it.

A job trains nothing itself. It yields the fits that it needs, and the orchestrator sends it their results.
"""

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
from mnar.studies.identity import FitIdentity, JobIdentity, Member, Problem, SearchIdentity
from mnar.studies.parameters import MethodSetup
from mnar.studies.pruning import Pruner
from mnar.studies.splitters.split import SplitSpec
from mnar.studies.suite import LARGEST_AVERAGE, Study

# A job's steps yield batches of fits, and are sent their results. None is a trial that never ran, since another
# was cut short.
Steps = Generator[list[FitRequest], list[FitResult | None], None]
# Each trial has a seed of its own. Given one seed, a search converges on whatever that initialisation
# happens to suit, and the final seeds then score far below it.
_FIRST_TUNING_SEED = 100_000
_FIRST_MEMBER_SEED = 110_000  # from here on, the seeds are for the further models of averages
SEEDS_PER_SPLIT = 200_000  # each split has its own block of so many seeds


class Workload(NamedTuple):
    """A key for estimating training time: fits with the same method, backbone, protocol and data take about as long."""

    method: type
    backbone: type | None
    protocol: str
    data: tuple[str, SplitSpec]  # the digest of the rows, and the split without its number


@dataclass(eq=False)
class Job:
    """One method's hyperparameter search on one split, followed by the final fits with the best parameters.

    The final fits are those of every cell that depends on the search. The job that tunes a backbone alone has
    followers, which start from its best trial. Its cell, if it has one, is that of `naive`.
    """

    identity: JobIdentity
    code: FitCode
    dataset: Dataset
    setup: MethodSetup
    trials: int
    backbone_search: "Job | None"  # the job that must end first, since this search starts from its best parameters
    cells: list[tuple[PlannedTable, PlannedCell]] = field(default_factory=list)
    outcomes: dict[PlannedCell, SplitOutcome] = field(default_factory=dict)
    followers: list["Job"] = field(default_factory=list)  # the jobs whose backbone search this is
    reused: list[dict[str, Any]] = field(default_factory=list)  # parameters in place of a search's, the best first
    _tuned_by: str = ""  # where the parameters came from, if they are reused instead of searched
    _tried: list[tuple[FitRequest, FitResult]] = field(default_factory=list)  # the finished trials, in order
    # The crash or time limit that ended the search. It fails the cells, or their results would depend on the machine.
    _cut_short_by: str = ""

    @property
    def key(self) -> str:
        """The digest that identifies this job in the store."""
        return self.identity.key

    @property
    def split(self) -> int:
        """The number of the job's split."""
        return self.identity.search.problem.split.number

    @property
    def fit_count(self) -> int:
        """The number of models that the job trains: its tuning trials, plus its final fits for every seed."""
        return self.trials + sum(table.study.seeds * table.study.average for table, _ in self.cells)

    @cached_property
    def workload(self) -> Workload:
        """The key that groups this job with others whose fits take about as long, for estimating the time left."""
        problem = self.identity.search.problem
        split = replace(problem.split, number=0, training=replace(problem.split.training, with_sample=False))
        return Workload(self.setup.method, self.setup.backbone, problem.protocol, (problem.rows, split))

    def skip_search(self, best_first: list[dict[str, Any]], source: str) -> None:
        """Make the job skip tuning, and give its final fits these parameters. `source` names the run that tuned them.

        A single model takes the first parameters, and an average takes as many as it needs.
        """
        self._leave_backbone_search()
        self.reused = [self.setup.start | params for params in best_first]
        self.trials = 0
        self._tuned_by = source

    def start_from(self, choice: dict[str, Any]) -> None:
        """Warm-start the job's search from backbone parameters that an earlier run tuned, instead of retuning them.

        The job gets a new key, since this machine might have chosen other parameters.
        """
        self._leave_backbone_search()
        self.identity = replace(self.identity, starts_from=choice)

    def fit_batches(self, stored_trials: list[dict[str, Any]] | None) -> Steps:
        """Yield batches of fits to train (trials, then final fits), be sent their results, and fill in `outcomes`.

        `stored_trials` are the parameters of a finished search, which are replayed instead of asking Optuna.
        """
        yield []  # so that even a job that fails at once has a first batch
        if stored_trials is None:
            yield from self._search()
        else:
            yield from self._replay(stored_trials)
        trial_keys = [request.key for request, _ in self._tried]
        ranked = self._ranked_trials()
        chosen = ranked[0] if ranked else None
        searched = SplitOutcome(
            self.split, trial_keys, chosen, [], "", tuned_by=self._tuned_by, search=self.identity.search.key
        )
        if self.trials and not ranked:
            cause = self._cut_short_by or f"every trial failed. The first failure: {self._tried[0][1].cause}"
            self.outcomes = {cell: replace(searched, cause=cause) for _, cell in self.cells}
            return
        best_first = [self._tried[trial][0].fit.params for trial in ranked] or self.reused or [self.setup.start]
        finals = {cell: self._final_fit_requests(best_first, cell, table.study) for table, cell in self.cells}
        results = yield [request for requests in finals.values() for request in requests]
        remaining = iter(results)
        for cell, requests in finals.items():
            cell_results = itertools.islice(remaining, len(requests))
            failed = [result for result in cell_results if result and result.status != "ok"]
            keys = [request.key for request in requests]
            self.outcomes[cell] = replace(searched, finals=keys, cause=failed[0].cause if failed else "")

    def finished_search(self) -> list[dict[str, Any]] | None:
        """Return each tuning trial's parameters, to store for replay, or None if a rerun might give different trials.

        That is so if a trial here, or in the backbone's search, failed in a way that may be the machine's fault.
        """
        if self._cut_short_by or not all(result.is_settled for _, result in self._tried):
            return None
        if self.backbone_search and self.backbone_search.finished_search() is None:
            return None
        return [request.fit.params for request, _ in self._tried]

    def _leave_backbone_search(self) -> None:
        """Detach this job from the job that tunes its backbone, so that it no longer waits for that job's result.

        A backbone's search is not needed once it has no followers and no cells.
        """
        if self.backbone_search:
            self.backbone_search.followers.remove(self)
            self.backbone_search = None

    def _search(self) -> Steps:
        """Run the hyperparameter search, yielding each batch of trials that Optuna proposes.

        It ends when all the trials are made, or when a crash or the time limit cuts one short.
        """
        if not self.trials:
            return
        tuned = self.identity.starts_from if isinstance(self.identity.starts_from, dict) else {}
        if earlier := self.backbone_search:
            if earlier._cut_short_by:
                self._cut_short_by = f"in the search of its backbone, {earlier._cut_short_by}"
                return
            tuned = earlier._best_params()
        search = Search(self.setup.space, self.setup.start, self.trials, self.split, tuned)
        while batch := search.ask():
            yield from self._run_batch(batch)
            if self._cut_short_by:
                return
            search.tell([result.score for _, result in self._tried[-len(batch) :]])

    def _replay(self, trials: list[dict[str, Any]]) -> Steps:
        """Repeat a stored hyperparameter search without Optuna, yielding its trials' fits in the original batches."""
        for first in range(0, len(trials), BATCH):
            yield from self._run_batch(trials[first : first + BATCH])
            if self._cut_short_by:
                return

    def _run_batch(self, batch: list[dict[str, Any]]) -> Steps:
        """Yield a fit request for each trial in the batch, then record the results that are sent back.

        Earlier batches decide what is pruned.
        """
        pruner = Pruner.of([result.curve for _, result in self._tried if result.score is not None])
        share = self.setup.trials_share_of_patience
        requests = [
            self._request(params=self.setup.with_steps(params), seed=seed, bar=pruner, patience_share=share)
            for seed, params in enumerate(batch, tuning_seed(self.split, len(self._tried)))
        ]
        results = yield requests
        self._cut_short_by = next((result.cause for result in results if result and result.was_cut_short), "")
        for request, result in zip(requests, results, strict=True):
            if result is None:
                break
            self._tried.append((request, result))

    def _ranked_trials(self) -> list[int]:
        """Return the numbers of the trials that finished, the best first, and the earliest among equals.

        Pruned and failed trials are left out. The list is empty if the search was cut short.
        """
        if self._cut_short_by:
            return []
        scores = {
            trial: result.score
            for trial, (_, result) in enumerate(self._tried)
            if result.status == "ok" and result.score is not None
        }
        return sorted(scores, key=lambda trial: -scores[trial])

    def _best_params(self) -> dict[str, Any]:
        """Return the best trial's values of the searched parameters. The dict is empty if every trial failed."""
        ranked = self._ranked_trials()
        return {name: self._tried[ranked[0]][0].fit.params[name] for name in self.setup.space} if ranked else {}

    def _final_fit_requests(
        self, best_first: list[dict[str, Any]], cell: PlannedCell, study: Study
    ) -> list[FitRequest]:
        """Return the requests for a cell's final fits, one for each of the study's seeds.

        Each averages a model for each of the best parameters. If there are too few of those, they are taken again
        from the top, with new seeds.
        """
        chosen = list(map(cell.final_params, itertools.islice(itertools.cycle(best_first), study.average)))
        requests = []
        for number in range(1, study.seeds + 1):
            seeds = (final_seed(self.split, number, member) for member in range(study.average))
            first, *others = map(Member, chosen, seeds)
            requests.append(self._request(params=first.params, seed=first.seed, final=True, averaged_with=(*others,)))
        return requests

    def _request(self, **of_this_fit: Any) -> FitRequest:
        """Return a request for a worker to train this job's method, given the fields in which its fits differ."""
        return FitRequest(replace(self.identity.first_fit, **of_this_fit), self.code, self.dataset)


def jobs_for(tables: list[PlannedTable], code: RunCode, device_type: Callable[[PlannedTable], str]) -> list[Job]:
    """Return the jobs (a hyperparameter search and its final fits, per method and split) that fill these tables.

    The jobs are ordered by split, and a backbone's search comes before its followers.
    Cells that need the same search, in whichever study, share a job.
    """
    jobs: dict[str, Job] = {}

    def job_for(table: PlannedTable, setup: MethodSetup, problem: Problem, trials: int, earlier: Job | None) -> Job:
        """Return the job of this search, which is made if it is new. `earlier` is its backbone's search."""
        fit_code = code.for_fits(setup, [table])
        search = SearchIdentity(
            problem=problem,
            method=setup.method.name,
            start=setup.start,
            space=tuple(setup.space.items()),
            follows_batches=setup.steps.unset if setup.steps else (),
            trials=trials if setup.space else 0,
            backbone_search=earlier.identity.search if earlier else None,
            users_code=tuple(packed.own_digest for packed in fit_code.training_classes if packed.own_digest),
        )
        first_fit = FitIdentity(
            problem=problem,
            params=setup.start,
            seed=tuning_seed(problem.split.number, 0),
            final=False,
            code=tuple(record.digest for record in fit_code.depends_on),
            device_type=device_type(table),
        )
        identity = JobIdentity(search, first_fit, code.search.digest, earlier.identity if earlier else None)
        if identity.key not in jobs:
            jobs[identity.key] = Job(identity, fit_code, table.dataset, setup, setup.distinct_trials(trials), earlier)
            if earlier:
                earlier.followers.append(jobs[identity.key])
        return jobs[identity.key]

    for table in tables:
        for split, cell in itertools.product(range(table.study.splits), table.cells):
            problem = table.problem(cell, split)
            backbone_search = None
            if backbone_setup := cell.method_spec.backbone_alone:
                backbone_problem = table.backbone_problem(cell, backbone_setup, split)
                backbone_search = job_for(table, backbone_setup, backbone_problem, table.study.backbone_trials, None)
            job = job_for(table, cell.method_spec.setup, problem, table.study.trials, backbone_search)
            job.cells.append((table, cell))
    for job in jobs.values():  # a final fit is scored for all the tables in which it appears
        if job.cells:
            job.code = code.for_fits(job.setup, [table for table, _ in job.cells])
    return sorted(jobs.values(), key=lambda job: job.split)


def final_seed(split: int, number: int, member: int = 0) -> int:
    """Return the random seed for the `number`-th final fit on this split, or for a further `member` of its average.

    `number` counts from 1 in every split, as the files' `seed` column does. Member 0 is the first or only model.
    """
    if member == 0:
        return split * SEEDS_PER_SPLIT + number
    offset = ((number - 1) * LARGEST_AVERAGE + member) % (SEEDS_PER_SPLIT - _FIRST_MEMBER_SEED)
    return split * SEEDS_PER_SPLIT + _FIRST_MEMBER_SEED + offset


def tuning_seed(split: int, trial: int) -> int:
    """Return the random seed for training this tuning trial on this split. `trial` counts from 0."""
    return split * SEEDS_PER_SPLIT + _FIRST_TUNING_SEED + trial

"""The orchestrator alone, on a pool that trains nothing and answers in any order."""

import random
import re
from pathlib import Path

import pytest
from helpers import jobs_of, plugin, write

from mnar.bench.execution.orchestrator import Orchestrator
from mnar.bench.fitting.result import FitOutput, FitResult, failure
from mnar.bench.options import Options
from mnar.bench.planning.jobs import tuning_seed
from mnar.bench.planning.plan import make_plan
from mnar.bench.planning.run_code import RunCode
from mnar.bench.store.opening import writing
from mnar.reports.score import Score

# The first two trials of the short search are the long one's too.
SUITE = """
[[study]]
name = "long"
trials = 12
[[study]]
name = "short"
trials = 2
"""


class ScriptedPool:
    """A pool that trains nothing. `fate` gives a fit's status, from its method, its spec and its number of tries."""

    def __init__(self, workers, seed=0, fate=lambda *_: "ok"):
        self.workers, self.rng, self.fate = workers, random.Random(seed), fate
        self.running, self.submitted = [], []

    def has_room(self):
        return len(self.running) < self.workers

    def submit(self, request):
        assert self.has_room()
        self.running.append(request)
        self.submitted.append(request.key)

    def collect(self):
        self.rng.shuffle(self.running)
        return [self.answer(self.running.pop()) for _ in range(self.rng.randint(1, len(self.running)))]

    def answer(self, request):
        spec = request.fit
        status = self.fate(request.code.method.load().name, spec, self.submitted.count(request.key))
        if status != "ok":
            return request, failure(spec, status, f"it was {status}")
        scores = {scorer.key: {"all": Score(0.5)} for scorer in request.code.scorers} if spec.final else {}
        total = sum(value for value in spec.params.values() if isinstance(value, float))
        return request, FitOutput(FitResult("ok", spec.params, spec.seed, score=-abs(total - 20)), scores)


def orchestrate(pool, out="runs", methods=("bias",)):
    """Run the suite on a pool. Return each cell's outcome, and the stored status of each fit that was submitted."""
    options = Options(
        write("s.toml", SUITE), ["simulated"], methods, plugins=[plugin()], protocol="binary", seeds=2, splits=1
    )
    plan = make_plan(options)
    jobs, closed, left = jobs_of(plan), [], []
    with writing(Path(out)) as store:
        orchestrator = Orchestrator(jobs, RunCode(plan.code), store)
        orchestrator.run(pool, lambda *_: left.append(orchestrator.fits_left().total()), closed.append)
        statuses = dict(store._database.execute("SELECT key, json_extract(result, '$.status') FROM fits"))
    assert len(closed) == len(jobs) and set(closed) == set(jobs) and not pool.running
    assert left == sorted(left, reverse=True) and orchestrator.fits_left().total() == 0
    return {(table.study.name, cell.name): job.outcomes[cell] for job in jobs for table, cell in job.cells}, statuses


@pytest.mark.parametrize("seed", range(5))
def test_every_fit_runs_once_and_the_order_of_answers_changes_nothing(seed):
    expected, _ = orchestrate(ScriptedPool(1), "one")
    pool = ScriptedPool(2 + seed, seed)
    outcomes, statuses = orchestrate(pool)
    assert outcomes == expected
    assert (
        sorted(pool.submitted)
        == sorted(statuses)
        == sorted({key for outcome in outcomes.values() for key in outcome.trials + outcome.finals})
    )
    assert outcomes["short", "bias"].trials == outcomes["long", "bias"].trials[:2]
    again = ScriptedPool(3)
    assert orchestrate(again)[0] == expected and not again.submitted


@pytest.mark.slow
@pytest.mark.parametrize("status", ["timeout", "lost"])
@pytest.mark.parametrize("workers", [1, 2, 4])
@pytest.mark.parametrize("trial", [0, 1, 6])
def test_a_trial_that_is_cut_short_fails_its_search_and_nothing_else(status, workers, trial):
    def fate(method, spec, _):
        return status if method == "item-mean" and spec.seed == tuning_seed(0, trial) else "ok"

    pool = ScriptedPool(workers, trial, fate)
    outcomes, statuses = orchestrate(pool)
    failed = {("long", "item-mean"), ("short", "item-mean")} if trial < 2 else {("long", "item-mean")}
    assert {cell for cell, outcome in outcomes.items() if outcome.cause} == failed
    assert set(statuses) == set(pool.submitted) and list(statuses.values()).count(status) == 1
    searched = outcomes["long", "item-mean"]
    assert (searched.chosen, searched.finals, statuses[searched.trials[trial]]) == (None, [], status)
    assert pool.submitted.count(searched.trials[trial]) == (2 if status == "lost" else 1)
    if (workers, status) == (1, "timeout"):
        assert len(searched.trials) == trial + 1
    assert orchestrate(ScriptedPool(2))[0] == orchestrate(ScriptedPool(2), "unbroken")[0]


def test_a_fit_that_is_lost_once_leaves_no_trace():
    outcomes, statuses = orchestrate(ScriptedPool(3, fate=lambda _, spec, tries: "lost" if tries == 1 else "ok"))
    assert outcomes == orchestrate(ScriptedPool(1), "unbroken")[0] and set(statuses.values()) == {"ok"}


@pytest.mark.parametrize(("status", "retried"), [("error", True), ("diverged", False)])
def test_only_a_failure_that_may_be_the_machines_is_tried_by_the_next_run(status, retried):
    outcomes, _ = orchestrate(ScriptedPool(2, fate=lambda _, spec, tries: status if spec.seed == 2 else "ok"))
    assert {outcome.cause for outcome in outcomes.values()} == {f"it was {status}"}
    again = ScriptedPool(2)
    orchestrate(again)
    assert set(again.submitted) == {outcome.finals[1] for outcome in outcomes.values() if retried}


@pytest.mark.parametrize("seed", range(3))
def test_a_backbones_search_runs_once_for_all_that_start_from_it(seed):
    methods, pool = ("naive", "cvib", "hei"), ScriptedPool(3 + seed, seed)
    outcomes, statuses = orchestrate(pool, methods=methods)
    assert outcomes == orchestrate(ScriptedPool(1), "one", methods)[0]
    in_cells = {key for outcome in outcomes.values() for key in outcome.trials + outcome.finals}
    assert sorted(pool.submitted) == sorted(statuses) == sorted(in_cells)  # it is the search of naive
    again = ScriptedPool(2)
    assert orchestrate(again, methods=methods)[0] == outcomes and not again.submitted


@pytest.mark.parametrize("status", ["timeout", "lost"])
def test_a_backbones_search_that_is_cut_short_fails_those_that_start_from_it(status):
    def fate(method, spec, _):
        return status if method == "naive" and spec.seed == tuning_seed(0, 6) else "ok"

    outcomes, _ = orchestrate(ScriptedPool(2, fate=fate), methods=["cvib"])
    causes = {cell: outcome.cause for cell, outcome in outcomes.items() if outcome.cause}
    assert list(causes) == [("long", "cvib")] and re.search(f"backbone.*it was {status}$", causes["long", "cvib"])
    healed, unbroken = (orchestrate(ScriptedPool(2), out, ["cvib"])[0] for out in ("runs", "unbroken"))
    assert healed == unbroken

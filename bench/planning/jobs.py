"""A job is one search on one split, followed by the final fits of every cell that rests on it."""

from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mnar.bench.code.fingerprint import of_method, of_module
from mnar.bench.code.packing import Parcel, origin
from mnar.bench.execution.pool import FitRequest, key_of
from mnar.bench.execution.worker import harness_fingerprint
from mnar.bench.fitting.result import FitResult
from mnar.bench.fitting.train import FitSpec
from mnar.bench.planning.search import Search
from mnar.bench.store.database import Note
from mnar.datasets.errors import InputError
from mnar.methods import Method
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.parameters import MethodSetup

# Each trial has a seed of its own. Given one seed, a search converges on whatever that initialisation
# happens to suit, and the final seeds (1, 2, …) then score far below it.
FIRST_TUNING_SEED = 100_000
Steps = Generator[list[FitRequest], list[FitResult], None]


@dataclass(eq=False)
class Job:
    key: str
    first: FitRequest  # the first trial, from which all others differ in their parameters and seed
    recipe: MethodSetup
    trials: int
    cells: list[tuple[PlannedTable, PlannedCell]] = field(default_factory=list)
    tried: list[tuple[FitRequest, FitResult]] = field(default_factory=list)
    outcomes: dict[PlannedCell, Note] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.trials + sum(table.study.seeds for table, _ in self.cells)

    def steps(self, known: list[dict[str, Any]] | None) -> Steps:
        """Yields batches of fits, and is sent their records. `known` is a finished search's trials."""
        if known is None:
            yield from self._search()
        else:
            yield from self._try(known)
        scored = [(-record.score, at) for at, (_, record) in enumerate(self.tried) if record.score is not None]
        chosen = min(scored)[1] if scored and not self._cut_short() else None
        outcome = {
            "split": self.first.fit.view.split,
            "trials": [order.key for order, _ in self.tried],
            "chosen": chosen,
        }
        if self.trials and chosen is None:
            cause = self._cut_short() or f"every trial failed; the first: {self.tried[0][1].cause}"
            self.outcomes = {cell: outcome | {"finals": [], "cause": cause} for _, cell in self.cells}
            return
        params = self.recipe.start if chosen is None else self.tried[chosen][0].fit.params
        finals = {cell: list(self._finals(table, params | cell.swept)) for table, cell in self.cells}
        records = iter((yield [order for orders in finals.values() for order in orders]))
        for cell, orders in finals.items():
            causes = [record.cause for record in [next(records) for _ in orders] if record.status != "ok"]
            self.outcomes[cell] = outcome | {"finals": [order.key for order in orders], "cause": "".join(causes[:1])}

    def finished_search(self) -> list[dict[str, Any]] | None:
        """The trials' parameters, if a replay could not come out otherwise."""
        settled = all(record.status in ("ok", "diverged") for _, record in self.tried)
        return [order.fit.params for order, _ in self.tried] if settled else None

    def _search(self) -> Steps:
        if not self.trials:
            return
        search = Search(self.recipe.space, self.recipe.start, self.trials, seed=self.first.fit.view.split)
        while not self._cut_short() and (batch := search.ask()):
            yield from self._try(batch)
            search.tell([record.score for _, record in self.tried[-len(batch) :]])

    def _try(self, batch: list[dict[str, Any]]) -> Steps:
        orders = [
            replace(self.first, fit=replace(self.first.fit, params=params, seed=seed))
            for seed, params in enumerate(batch, FIRST_TUNING_SEED + len(self.tried))
        ]
        self.tried += zip(orders, (yield orders), strict=True)

    def _cut_short(self) -> str:
        """A crash or a time limit fails the cell: going on would make its result depend on the machine."""
        return next((record.cause for _, record in self.tried if record.status in ("lost", "timeout")), "")

    def _finals(self, table: PlannedTable, params: dict[str, Any]) -> Iterator[FitRequest]:
        for seed in range(1, table.study.seeds + 1):
            yield replace(
                self.first, fit=FitSpec(self.first.fit.view, params, seed, "probed" if table.probed else "final")
            )


def jobs_for(tables: list[PlannedTable], device_type: str) -> list[Job]:
    """Cells that need the same search, in whichever study, share a job."""
    methods = {cell.recipe.method for table in tables for cell in table.cells}
    packed = {method: (key_of(of_method(method), harness_fingerprint()), _parcel(method)) for method in methods}
    tuner = of_module(Search.__module__)
    jobs: dict[str, Job] = {}
    for table in tables:
        for split in range(table.study.splits):
            for cell in table.cells:
                recipe, trials = cell.recipe, table.study.trials if cell.recipe.space else 0
                fit = FitSpec(replace(cell.view, split=split), recipe.start, FIRST_TUNING_SEED, "trial")
                first = FitRequest(fit, *packed[recipe.method], table.dataset, device_type)
                key = key_of(first.key, [(name, asdict(each)) for name, each in recipe.space.items()], trials, tuner)
                jobs.setdefault(key, Job(key, first, recipe, trials)).cells.append((table, cell))
    return list(jobs.values())


def _parcel(method: type[Method]) -> Parcel:
    try:
        return Parcel.of(method)
    except Exception as error:
        raise InputError(f"{origin(method)}: it cannot be sent to a worker: {error}") from None

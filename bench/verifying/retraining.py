"""Training and scoring final fits in a store that is thrown away."""

from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from mnar.bench.code.packing import watched
from mnar.bench.execution.local import LocalPool
from mnar.bench.execution.orchestrator import Orchestrator
from mnar.bench.execution.progress import RunProgress
from mnar.bench.fitting.evaluate import Evaluation
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.recording.rescoring import scores_of
from mnar.bench.store.database import Store
from mnar.bench.store.opening import writing
from mnar.bench.verifying.folder import Figure, Folder
from mnar.bench.verifying.matching import Refit
from mnar.studies.splitters.split import make_split


@dataclass(frozen=True)
class Retrained:
    refit: Refit
    figures: dict[Figure, float | None]  # None where a metric has no value
    failure: str


@dataclass(frozen=True)
class Retrainer:
    folder: Folder
    devices: list[str]  # one for each worker. A GPU's worker still trains a CPU's fit on the CPU
    scratch: Path

    def retrain(self, refits: list[Refit]) -> list[Retrained]:
        if not refits:
            return []
        with closing(LocalPool(self.devices, None)) as pool, writing(self.scratch) as store:
            RunProgress().follow(Orchestrator([refit.job for refit in refits], refits[0].code, store), pool)
            return [self._scored(refit, store) for refit in refits]

    def _scored(self, refit: Refit, store: Store) -> Retrained:
        outcome = refit.job.outcomes[refit.cell]
        metrics = {figure.metric for figure in self.folder.figures[refit.where]}
        return Retrained(
            refit, {} if outcome.cause else dict(_figures(refit, outcome.finals, metrics, store)), outcome.cause
        )


def _figures(
    refit: Refit, fits: list[str], wanted: Collection[str], store: Store
) -> Iterator[tuple[Figure, float | None]]:
    """Slices, and metrics that another run added to the table, are scored from the predictions."""
    table, known, split = refit.table, refit.plan.code.components, refit.where.split
    metrics = [*table.metrics, *(known.metric(name) for name in wanted if known.knows_metric(name))]
    scorers = {each.full_name: refit.code.scorer(each, table) for each in metrics}
    slices = refit.plan.details[table].slices
    for seed, fit in enumerate(fits, 1):
        stored = store.scores(fit)
        scores = {name: stored[scorer.key] for name, scorer in scorers.items() if scorer.key in stored}
        if (slices or len(scores) < len(scorers)) and store.has_arrays(fit):
            held_out = HeldOut.of(make_split(table.dataset, table.problem(refit.cell, split).split), table.dataset)
            evaluation = Evaluation(held_out, store.arrays(fit))
            for name, scorer in ((name, each) for name, each in scorers.items() if not each.needs_model):
                with watched([scorer.packed]):
                    scores[name] = scores.get(name) or scores_of(evaluation, scorer, None, split)
                    if slices and slices.sizes and name in (*wanted, *table.columns):
                        scores[name] |= scores_of(evaluation, scorer, slices, split)
        for name, by_subset in scores.items():
            yield from ((Figure(seed, subset, name), score.value) for subset, score in by_subset.items())

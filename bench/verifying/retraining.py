"""Trains and scores final fits again, in a temporary store."""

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
from mnar.bench.verifying.folder import Folder, ScoreKey
from mnar.bench.verifying.matching import Refit
from mnar.studies.splitters.split import make_split


@dataclass(frozen=True)
class Retrained:
    """The scores from retraining one method on one split, or the reason why that failed."""

    refit: Refit
    scores: dict[ScoreKey, float | None]  # None where a metric has no value
    failure: str  # why training failed, or empty if it did not


@dataclass(frozen=True)
class Retrainer:
    """Retrains methods in a pool of workers, and scores them by the metrics that the results folder claims."""

    folder: Folder
    devices: list[str]  # one for each worker. A GPU's worker still trains a CPU's fit on the CPU
    scratch: Path  # the folder of the temporary store

    def retrain(self, refits: list[Refit]) -> list[Retrained]:
        """Run the retraining jobs in a temporary store, and return each job's scores or the cause of its failure."""
        if not refits:
            return []
        with closing(LocalPool(self.devices, None)) as pool, writing(self.scratch) as store:
            RunProgress().run_with_progress(Orchestrator([refit.job for refit in refits], refits[0].code, store), pool)
            return [self._collect_scores(refit, store) for refit in refits]

    def _collect_scores(self, refit: Refit, store: Store) -> Retrained:
        """Return the scores of a retraining job that has finished, or the cause of its failure."""
        outcome = refit.job.outcomes[refit.cell]
        if outcome.cause:
            return Retrained(refit, {}, outcome.cause)
        metrics = {key.metric for key in self.folder.scores[refit.where]}
        return Retrained(refit, dict(_scores_of_fits(refit, outcome.finals, metrics, store)), "")


def _scores_of_fits(
    refit: Refit, fits: list[str], wanted: Collection[str], store: Store
) -> Iterator[tuple[ScoreKey, float | None]]:
    """Yield every score of the retrained `fits`, keyed by seed, subset of test rows and metric.

    The metrics are the table's and the `wanted` ones.
    Slices, and metrics that another run added to the table, are scored from the stored predictions.
    """
    table = refit.table
    split = refit.where.split
    components = refit.plan.code.components
    metrics = [*table.metrics, *(components.metric(name) for name in wanted if components.knows_metric(name))]
    scorers = {metric.full_name: refit.code.scorer(metric, table) for metric in metrics}
    slices = refit.plan.details[table].slices
    for seed, fit in enumerate(fits, 1):
        stored = store.scores(fit)
        scores = {name: stored[scorer.key] for name, scorer in scorers.items() if scorer.key in stored}
        if (slices or len(scores) < len(scorers)) and store.has_arrays(fit):
            held_out = HeldOut.of(make_split(table.dataset, table.problem(refit.cell, split).split), table.dataset)
            evaluation = Evaluation(held_out, store.arrays(fit))
            for name, scorer in scorers.items():
                if scorer.needs_model:
                    continue
                with watched([scorer.packed]):
                    scores[name] = scores.get(name) or scores_of(evaluation, scorer, None, split)
                    if slices and slices.sizes and name in (*wanted, *table.columns):
                        scores[name] |= scores_of(evaluation, scorer, slices, split)
        for name, by_subset in scores.items():
            for subset, score in by_subset.items():
                yield ScoreKey(seed, subset, name), score.value

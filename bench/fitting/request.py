"""Defines what a worker is sent for a fit: which fit it is, its code and its dataset."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mnar.bench.code.packing import PackedClass
from mnar.bench.code.records import CodeRecord
from mnar.bench.fitting.result import FitOutput, failure
from mnar.datasets.dataset import Dataset
from mnar.methods import Backbone, Method
from mnar.studies.identity import FitIdentity, ScoreIdentity, key_of
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions


@dataclass(frozen=True)
class Scorer:
    """A packed metric, with the cutoff and the conventions under which one protocol uses it."""

    packed: PackedClass[Metric]
    name: str
    cutoff: int | None
    conventions: Conventions
    needs_model: bool  # stored predictions are not enough, as for a probe, or a metric that needs a catalogue listed
    depends_on: tuple[CodeRecord, ...]  # the code that its scores depend on

    def metric(self) -> Metric:
        """Unpickle the metric's class and instantiate it with its cutoff k.

        Call this inside `running` or `watched`.
        """
        return self.packed.load()(self.cutoff)

    @cached_property
    def key(self) -> str:
        """A digest of the metric's name, conventions and code, under which its scores are stored."""
        return ScoreIdentity(self.name, self.conventions, tuple(record.digest for record in self.depends_on)).key


@dataclass(frozen=True, eq=False)
class FitCode:
    """The code of a job's fits: the method, its backbone and the metrics. It is sent to each worker once."""

    method: PackedClass[Method]
    backbone: PackedClass[Backbone] | None
    tuning_metric: Scorer
    scorers: tuple[Scorer, ...]
    # The code that training depends on. Scoring is not part of it, so a change to scoring trains nothing again.
    depends_on: tuple[CodeRecord, ...]

    @cached_property
    def key(self) -> str:
        """A digest of the training and scoring code, under which a worker caches this code once it has been sent."""
        digests = [record.digest for record in self.depends_on]
        return key_of(digests, self.tuning_metric.key, [scorer.key for scorer in self.scorers])

    @property
    def training_classes(self) -> list[PackedClass[Any]]:
        """The classes that run during training: the method, its backbone if it has one, and the tuning metric."""
        return [packed for packed in (self.method, self.backbone, self.tuning_metric.packed) if packed]

    @property
    def classes(self) -> list[PackedClass[Any]]:
        """Every class that a fit uses: the method, any backbone, the tuning metric, and then the test metrics."""
        return [*self.training_classes, *(scorer.packed for scorer in self.scorers)]


@dataclass(frozen=True, eq=False)
class FitRequest:
    """One fit, with all that a worker needs in order to carry it out."""

    fit: FitIdentity
    code: FitCode
    dataset: Dataset

    @property
    def key(self) -> str:
        """The key under which this fit's result is stored."""
        return self.fit.key

    @property
    def data_key(self) -> str:
        """The dataset's digest, under which a worker caches the dataset once it has been sent."""
        return self.dataset.whole_digest

    @property
    def n_models(self) -> int:
        """The number of models that the fit trains. Progress and the time limit count each of them as a fit."""
        return len(self.fit.members)

    def is_overdue(self, seconds: float, limit: float | None) -> bool:
        """Whether the fit has run out of time after so many seconds. `limit` is the time for one model, if any."""
        return limit is not None and seconds >= limit * self.n_models

    def output_of_dead_worker(self, seconds: float, limit: float | None) -> FitOutput:
        """Return the failed output of a fit whose worker died or was killed: "timeout" if overdue, else "lost"."""
        if self.is_overdue(seconds, limit):
            models = f" for each of its {self.n_models} models" if self.n_models > 1 else ""
            return failure(self.fit, "timeout", f"a fit exceeded the time limit of {limit:g} s{models}")
        return failure(self.fit, "lost", "a fit's worker died twice, from a crash or from too little memory")

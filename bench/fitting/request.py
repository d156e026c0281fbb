"""A fit with all that a worker needs for it."""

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
    """A metric as one protocol uses it."""

    packed: PackedClass[Metric]
    name: str
    cutoff: int | None
    conventions: Conventions
    needs_model: bool  # stored predictions cannot answer it: a probe, or one that needs a catalogue listed
    rests_on: tuple[CodeRecord, ...]

    def metric(self) -> Metric:
        return self.packed.load()(self.cutoff)

    @cached_property
    def key(self) -> str:
        return ScoreIdentity(self.name, self.conventions, tuple(each.digest for each in self.rests_on)).key


@dataclass(frozen=True, eq=False)
class FitCode:
    """The code of a job's fits. A worker is sent it once."""

    method: PackedClass[Method]
    backbone: PackedClass[Backbone] | None
    tuning_metric: Scorer
    scorers: tuple[Scorer, ...]
    rests_on: tuple[CodeRecord, ...]  # in training. So a change to scoring trains nothing again

    @cached_property
    def key(self) -> str:
        return key_of(
            [each.digest for each in self.rests_on], self.tuning_metric.key, [each.key for each in self.scorers]
        )

    @property
    def training_classes(self) -> list[PackedClass[Any]]:
        return [each for each in (self.method, self.backbone, self.tuning_metric.packed) if each]

    @property
    def classes(self) -> list[PackedClass[Any]]:
        return [*self.training_classes, *(scorer.packed for scorer in self.scorers)]


@dataclass(frozen=True, eq=False)
class FitRequest:
    fit: FitIdentity
    code: FitCode
    dataset: Dataset

    @property
    def key(self) -> str:
        return self.fit.key

    @property
    def data_key(self) -> str:
        return self.dataset.whole_digest

    def cut_short(self, seconds: float, limit: float | None) -> FitOutput:
        """The output of a fit whose worker ended after `seconds` without an answer."""
        if limit and seconds >= limit:
            return failure(self.fit, "timeout", f"a fit exceeded the time limit of {limit:g} s")
        return failure(self.fit, "lost", "a fit's worker died twice, from a crash or from too little memory")

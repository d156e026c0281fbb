"""A fit with all that a worker needs for it, and the keys under which it is stored."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from mnar.bench.code.keys import key_of
from mnar.bench.code.packing import Code, PackedClass
from mnar.bench.fitting.result import FitOutput, FitResult, Status
from mnar.bench.fitting.train import FitSpec
from mnar.datasets.dataset import Dataset
from mnar.methods import Backbone, Method
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions


@dataclass(frozen=True)
class SharedCode:
    """Ours, by the step that it decides. So a change to scoring trains nothing again."""

    training: Code
    scoring: Code
    search: Code

    @staticmethod
    def read() -> "SharedCode":
        modules = ("mnar.bench.fitting.train", "mnar.bench.fitting.evaluate", "mnar.bench.planning.search")
        return SharedCode(*map(Code.of_modules, modules))

    @property
    def installed(self) -> dict[str, str]:
        return self.training.installed | self.scoring.installed | self.search.installed


@dataclass(frozen=True)
class Scorer:
    """A metric as one protocol uses it."""

    packed: PackedClass[Metric]
    name: str
    cutoff: int | None
    conventions: Conventions
    needs_model: bool  # stored predictions cannot answer it: a probe, or one that needs a catalogue listed
    scoring_digest: str

    def metric(self) -> Metric:
        return self.packed.load()(self.cutoff)

    @cached_property
    def identity(self) -> str:
        return key_of(self.name, self.packed.digest, asdict(self.conventions))

    @cached_property
    def key(self) -> str:
        return key_of(self.identity, self.scoring_digest)


@dataclass(frozen=True, eq=False)
class Toolkit:
    """The code of a job's fits. A worker is sent it once."""

    method: PackedClass[Method]
    backbone: PackedClass[Backbone] | None
    selector: Scorer
    scorers: tuple[Scorer, ...]
    shared: SharedCode

    @cached_property
    def training_key(self) -> str:
        backbone = self.backbone.digest if self.backbone else None
        return key_of(self.method.digest, backbone, self.selector.identity, self.shared.training.digest)

    @cached_property
    def key(self) -> str:
        return key_of(self.training_key, [scorer.key for scorer in self.scorers])

    @property
    def classes(self) -> list[PackedClass[Any]]:
        metrics = [scorer.packed for scorer in (self.selector, *self.scorers)]
        return [self.method, self.backbone, *metrics] if self.backbone else [self.method, *metrics]


@dataclass(frozen=True, eq=False)
class FitRequest:
    spec: FitSpec
    toolkit: Toolkit
    dataset: Dataset
    device_type: str

    @cached_property
    def data_key(self) -> str:
        return key_of(self.dataset.digest, self.dataset.side_digest)

    @cached_property
    def key(self) -> str:
        return key_of(asdict(self.spec), self.toolkit.training_key, self.data_key, self.device_type)

    def cut_short(self, seconds: float, limit: float | None) -> FitOutput:
        """The output of a fit whose worker ended after `seconds` without an answer."""
        if limit and seconds >= limit:
            return failure(self.spec, "timeout", f"a fit outran the time limit of {limit:g} s")
        return failure(self.spec, "lost", "its worker died twice: a crash, or too little memory")


def failure(spec: FitSpec, status: Status, cause: str, traceback: str = "") -> FitOutput:
    return FitOutput(FitResult(status, spec.params, spec.seed, cause), traceback=traceback)

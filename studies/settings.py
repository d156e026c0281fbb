"""What a study varies of its data, and the split that each such setting asks for."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from mnar.datasets.dataset import Dataset
from mnar.studies.protocols.base import Protocol
from mnar.studies.splitters.base import Draws, TrainingRows
from mnar.studies.splitters.by_time import ByTime
from mnar.studies.splitters.full_matrix import FullMatrix
from mnar.studies.splitters.known_exposure import KnownExposure
from mnar.studies.splitters.log_alone import LogAlone, LogThenRandomRows
from mnar.studies.splitters.random_rows import AllRandomRows
from mnar.studies.splitters.split import SplitSpec
from mnar.studies.suite import Study


@dataclass(frozen=True, eq=False)
class Settings:
    study: Study
    protocol: Protocol
    dataset: Dataset

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The values of each. A study that varies nothing has one, which is empty."""
        study = self.study
        axes: dict[str, tuple[Any, ...]] = {"ratio": study.ratios, "log_share": study.log_shares}
        if study.strengths:
            axes |= {"rises_with": study.rises_with, "strength": tuple(sorted(study.strengths))}
        if len(study.validation) > 1:
            axes["validation"] = study.validation
        if study.budgets:
            axes["random_rows"] = (*sorted(rows for rows in study.budgets if rows < self._budget), self._budget)
        axes = {name: values for name, values in axes.items() if values}
        return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))

    def split_spec(self, values: dict[str, Any], *, with_sample: bool) -> SplitSpec:
        study, usual = self.study, self.protocol.usual_split(with_sample=with_sample)
        splitter = AllRandomRows() if study.score_all else usual.splitter
        if self.dataset.history:
            splitter = ByTime(study.splits)
        elif study.log_alone:
            splitter = LogAlone() if self.dataset.is_log_alone else LogThenRandomRows()
        elif study.strengths:
            strength = values.get("strength", 0.0)  # at 0 all causes draw the same log, and so share their fits
            splitter = KnownExposure(values["rises_with"] if strength else "both", strength, values.get("ratio"))
        elif study.ratios:
            splitter = FullMatrix(values.get("ratio", 1.0), study.exposure)
        rows = values.get("random_rows")
        training = replace(
            usual.training,
            validation=values.get("validation", study.validation[0]),
            matched=study.equal_rows and len(study.validation) > 1 and "unbiased" in study.validation,
            budget_rows=rows if rows and rows < self._budget else None,  # the whole shares its fits with other studies
        )
        catalogue, log_share = study.ranking == "catalogue", values.get("log_share", 1.0)
        return replace(usual, splitter=splitter, training=training, catalogue=catalogue, log_share=log_share)

    @cached_property
    def log_size(self) -> Callable[[SplitSpec], int]:
        """Counted once for all the cells of a split."""
        return cache(lambda spec: spec.log_size(self.dataset))

    @cached_property
    def _budget(self) -> int:
        """Its rows in all."""
        splitter = self.split_spec({}, with_sample=False).splitter
        return len(splitter.divide(self.dataset, TrainingRows(), Draws(0)).validation)

"""The settings under which a study varies its data, such as shares of the log, and the split that each asks for."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

from mnar.datasets.dataset import Dataset
from mnar.studies.protocols.base import Protocol
from mnar.studies.splitters.base import Draws, Splitter, TrainingRows
from mnar.studies.splitters.by_time import ByTime
from mnar.studies.splitters.full_matrix import FullMatrix
from mnar.studies.splitters.known_exposure import KnownExposure
from mnar.studies.splitters.log_alone import LogAlone, LogThenRandomRows
from mnar.studies.splitters.random_rows import AllRandomRows
from mnar.studies.splitters.split import SplitSpec
from mnar.studies.suite import Study


@dataclass(frozen=True, eq=False)
class Settings:
    """The variations of the data that a study runs. Iterating gives each as a dict, such as {"log_share": 0.5}."""

    study: Study
    protocol: Protocol
    dataset: Dataset

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yield every combination of the values that the study varies. If it varies none, yield one empty dict."""
        study = self.study
        axes: dict[str, tuple[Any, ...]] = {"ratio": study.ratios, "log_share": study.log_shares}
        if study.strengths:
            axes |= {"rises_with": study.rises_with, "strength": tuple(sorted(study.strengths))}
        if len(study.validation) > 1:
            axes["validation"] = study.validation
        if study.budgets:
            most = self._most_validation_rows
            axes["random_rows"] = (*sorted(count for count in study.budgets if count < most), most)
        axes = {name: values for name, values in axes.items() if values}
        return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))

    def split_spec(self, values: dict[str, Any], *, with_sample: bool) -> SplitSpec:
        """Return how to split the data under one variation of it, `values`, such as {"log_share": 0.5}.

        The spec is that of split 0. An empty dict gives the table's common split.
        """
        study = self.study
        usual = self.protocol.usual_split(with_sample=with_sample)
        # Keeping all the validation rows is written as None, so that it shares its fits with other studies.
        count = values.get("random_rows")
        is_limited = count and count < self._most_validation_rows
        training = replace(
            usual.training,
            validation=values.get("validation", study.validation[0]),
            matched=study.equal_rows and len(study.validation) > 1 and "unbiased" in study.validation,
            budget_rows=count if is_limited else None,
        )
        return replace(
            usual,
            splitter=self._choose_splitter(values, usual.splitter),
            training=training,
            catalogue=study.ranking == "catalogue",
            log_share=values.get("log_share", 1.0),
        )

    def _choose_splitter(self, values: dict[str, Any], usual: Splitter) -> Splitter:
        """Choose how to split the dataset: by time, within the log, by simulated exposure, or else in the `usual` way.

        A study with `score_all` tests on every randomly shown row instead.
        """
        study = self.study
        if self.dataset.history:
            return ByTime(study.splits)
        if study.log_alone:
            return LogAlone() if self.dataset.is_log_alone else LogThenRandomRows()
        if study.strengths:
            strength = values.get("strength", 0.0)  # at 0, all causes draw the same log, so they can share their fits
            return KnownExposure(values["rises_with"] if strength else "both", strength, values.get("ratio"))
        if study.ratios:
            return FullMatrix(values.get("ratio", 1.0), study.exposure)
        return AllRandomRows() if study.score_all else usual

    @cached_property
    def log_size(self) -> Callable[[SplitSpec], int]:
        """A cached function that gives a split's rough number of training rows."""
        return cache(lambda spec: spec.log_size(self.dataset))

    @cached_property
    def _most_validation_rows(self) -> int:
        """The number of randomly shown rows that are available for validation, before a study's budget limits them."""
        splitter = self.split_spec({}, with_sample=False).splitter
        return len(splitter.divide(self.dataset, TrainingRows(), Draws(0)).validation)

"""Gathering the code that a plan's fits run on."""

from collections.abc import Sequence
from typing import Any

from mnar.bench.code.packing import PackedClass
from mnar.bench.fitting.request import Scorer, SharedCode, Toolkit
from mnar.bench.plugins.loading import Library
from mnar.datasets.errors import InputError
from mnar.studies.cells import PlannedTable
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.metrics.probes import Probe
from mnar.studies.parameters import MethodSetup


def needs_model(metric: Metric, table: PlannedTable) -> bool:
    """Otherwise stored predictions can answer it."""
    return isinstance(metric, Probe) or (table.ranks_catalogue and not metric.reads_places)


class Toolkits:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.shared = SharedCode.read()
        self._made: dict[tuple[object, ...], Toolkit] = {}

    def scorer(self, metric: Metric, table: PlannedTable) -> Scorer:
        return Scorer(
            packed=self.library.packed(type(metric)),
            name=metric.full_name,
            cutoff=metric.cutoff,
            conventions=table.protocol.conventions if metric.follows_conventions else Conventions(),
            needs_model=needs_model(metric, table),
            scoring_digest=self.shared.scoring.digest,
        )

    def for_fits(self, setup: MethodSetup, tables: Sequence[PlannedTable]) -> Toolkit:
        """For fits that these tables share, and so select alike."""
        wanted = (setup.method, setup.backbone, *dict.fromkeys(tables))
        if wanted not in self._made:
            scorers = [self.scorer(metric, table) for table in tables for metric in table.metrics]
            self._made[wanted] = Toolkit(
                method=self.library.packed(setup.method),
                backbone=self.library.packed(setup.backbone) if setup.backbone else None,
                selector=self.scorer(tables[0].selector, tables[0]),
                scorers=tuple({scorer.key: scorer for scorer in scorers}.values()),
                shared=self.shared,
            )
            _require_distinct_helpers(self._made[wanted].classes)
        return self._made[wanted]


def _require_distinct_helpers(classes: list[PackedClass[Any]]) -> None:
    """Python has one module of each name at a time."""
    first = {name: source for each in reversed(classes) for name, source in each.code.snapshot.sources.items()}
    for each in classes:
        for name, source in each.code.snapshot.sources.items():
            if source.digest != first[name].digest:
                raise InputError(
                    f"One fit would import both {first[name].file} and {source.file} as '{name}'. Rename one."
                )

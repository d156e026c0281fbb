"""The checks that every method must pass, on a small simulated dataset."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mnar.bench.code.packing import explain, file_of
from mnar.bench.fitting.train import BadPredictions, FitSpec, checked, task_for
from mnar.bench.plugins.loading import Registry, require_well_formed
from mnar.datasets.dataset import Floats, Indices, numbered_ids
from mnar.datasets.sources.simulator import simulate
from mnar.methods import GradientMethod, Method
from mnar.methods.backbones.base import BACKBONES
from mnar.studies.metrics.ranking import auc
from mnar.studies.protocols.splits import Split, SplitSpec, make_split

_USERS, _ITEMS = 100, 60
_LEAST_AUC = 0.56  # four standard errors above chance
_MOST_STEPS = 60
_CHANGES_INPUT = "changes its input. Copy an array before writing to it"


@dataclass(frozen=True)
class Examination:
    cases: list[str]
    problems: list[str]
    varies_with_seed: bool


def check_file(file: Path) -> bool:
    """Prints what it finds, and returns whether all of the file's methods conform."""
    registry = Registry([file])
    found = {name: examine(registry[name]) for name in registry.plugins}
    for name, examination in found.items():
        print("\n".join(examination.problems) or f"{name} passes all checks ({'; '.join(examination.cases)}).")
        if not examination.problems and not examination.varies_with_seed:
            print("Note: every seed gives the same predictions. If it draws random numbers, seed them with task.seed.")
    return not any(examination.problems for examination in found.values())


def examine(method: type[Method]) -> Examination:
    require_well_formed(method)
    cases = dict(_cases(method))
    found: dict[str, list[str]] = defaultdict(list)
    varies = False
    for case, fit in cases.items():
        try:
            first = _predictions(method, fit)
            if not np.array_equal(first, _predictions(method, fit)):
                raise _Problem("ignores its seed: the same seed gave other predictions. Draw from task.seed")
            varies = varies or not np.array_equal(first, _predictions(method, replace(fit, seed=2)))
        except (_Problem, BadPredictions) as problem:
            found[str(problem) if isinstance(problem, _Problem) else f"cannot be scored: {problem}"].append(case)
        except (Exception, SystemExit) as error:
            what = _CHANGES_INPUT if "read-only" in str(error) else "raises an exception"
            found[f"{what}: {explain(error, file_of(method))}"].append(case)
    problems = [f"{method.name} {what} ({'; '.join(where)})." for what, where in found.items()]
    return Examination(list(cases), problems, varies)


class _Problem(Exception):
    """Completes a sentence that starts with the method's name."""


def _cases(method: type[Method]) -> Iterator[tuple[str, FitSpec]]:
    variants: dict[str, dict[str, Any]] = {"": {}}
    if issubclass(method, GradientMethod):
        steps = min(method.max_steps, _MOST_STEPS)
        variants = {f" on {name.upper()}": {"backbone": name, "max_steps": steps} for name in BACKBONES}
    for protocol in method.protocols:
        for label, params in variants.items():
            yield f"{protocol}{label}", FitSpec(SplitSpec(protocol, sampled=method.needs_sample), params, 1, "final")


def _split(view: SplitSpec) -> Split:
    """Made afresh for each fit. Its last user and its last item occur in no row."""
    dataset = simulate(_USERS, _ITEMS, log_rows=1800, test_rows=3600).dataset
    return make_split(replace(dataset, user_ids=numbered_ids(_USERS + 1), item_ids=numbered_ids(_ITEMS + 1)), view)


def _arrays(split: Split) -> Iterator[Indices | Floats]:
    for rows in (split.log, split.sample, split.test):
        if rows is not None:
            yield from (rows.users, rows.items, rows.labels)


def _predictions(method_type: type[Method], fit: FitSpec) -> Floats:
    split, untouched = _split(fit.view), _split(fit.view)
    method = method_type(**fit.params)
    method.fit(task_for(method, split, fit, "cpu", []))
    predictions = checked(method.predict, split.test.users, split.test.items)
    if not all(map(np.array_equal, _arrays(split), _arrays(untouched))):
        raise _Problem(_CHANGES_INPUT)
    for kind, pair in (("a user", (_USERS, 0)), ("an item", (0, _ITEMS))):
        try:
            checked(method.predict, np.array([pair[0], 1]), np.array([pair[1], 1]))
        except Exception as error:
            raise _Problem(f"fails for {kind} with no history: {explain(error, file_of(method_type))}") from None
    if (quality := auc(split.test.labels > split.positive_above, predictions)) < _LEAST_AUC:
        raise _Problem(f"does not learn: its AUC on simulated data is {quality:.2f}, where chance gives 0.50")
    if not split.label_range[0] <= predictions.mean() <= split.label_range[1]:
        raise _Problem("does not predict on the label's scale: return a probability, or a rating")
    return predictions

"""The checks that every method, backbone and metric must pass, on a small simulated dataset."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import files_of, running
from mnar.bench.fitting.evaluate import Evaluation
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.predict import BadPredictions, checked
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator, trained
from mnar.bench.plugins.loading import LoadedCode
from mnar.datasets.dataset import Dataset, Floats, Indices, numbered_ids
from mnar.datasets.sources.simulator import simulate
from mnar.methods import Backbone, GradientMethod, Method
from mnar.methods.method import in_rows
from mnar.studies import Metric
from mnar.studies.metrics.auc import auc
from mnar.studies.parameters import MethodSetup
from mnar.studies.protocols.base import PROTOCOLS, Protocol
from mnar.studies.splitters.split import Split, make_split

_USERS, _ITEMS = 100, 60
_LEAST_AUC = 0.56  # four standard errors above chance
_MOST_STEPS = 60
_USUAL_BACKBONES = ("mf", "ncf")
_METHODS_FOR_A_BACKBONE = ("naive", "dirl", "counterclr")  # between them, they use all that a backbone offers
_CHANGES_INPUT = "changes its input. Copy an array before writing to it"
Case = Callable[[bool], bool]  # raises if something is wrong; if asked, says whether another seed changes the outcome


@dataclass(frozen=True)
class Examination:
    name: str
    cases: list[str]
    problems: list[str]
    ignores_seed: bool  # every seed gives the same predictions


class _Problem(Exception):
    """Completes a sentence that starts with the component's name."""


def check_file(file: Path) -> bool:
    """Prints what it finds, and returns whether all that the file defines conforms."""
    found = examine(LoadedCode([file]))
    for each in found:
        print("\n".join(each.problems) or f"{each.name} passes all checks ({'; '.join(each.cases)}).")
        if not each.problems and each.ignores_seed:
            print(
                "Note: every seed gives the same predictions. "
                "If the method draws random numbers, seed them with task.seed."
            )
    return not any(each.problems for each in found)


def examine(loaded: LoadedCode, backbones: Sequence[str] = _USUAL_BACKBONES) -> list[Examination]:
    """Each component that the library's plugins brought."""
    protocols = [Examination(name, ["its settings"], [], False) for name in loaded.components.protocols.from_plugins]
    return [*(_examine(component, loaded, backbones) for component in loaded.plugin_classes()), *protocols]


def _examine(component: type, loaded: LoadedCode, backbones: Sequence[str]) -> Examination:
    cases = dict(_cases(component, loaded, backbones))
    packed: list[Any] = [loaded.packed(component)]
    found: dict[str, list[str]] = defaultdict(list)
    varies = False
    for label, case in cases.items():
        try:
            with running(packed):
                varies = case(not varies) or varies
        except _Problem as problem:
            cause = f": {explain(problem.__cause__, files_of(packed))}" if problem.__cause__ else ""
            found[f"{problem}{cause}"].append(label)
        except BadPredictions as problem:
            found[f"cannot be scored: {problem}"].append(label)
        except (Exception, SystemExit) as error:
            what = _CHANGES_INPUT if "read-only" in str(error) else "raises an exception"
            found[f"{what}: {explain(error, files_of(packed))}"].append(label)
    name = vars(component)["name"]
    problems = [f"{name} {what} ({'; '.join(where)})." for what, where in found.items()]
    return Examination(name, list(cases), problems, ignores_seed=issubclass(component, Method) and not varies)


def _cases(component: type, loaded: LoadedCode, backbones: Sequence[str]) -> Iterator[tuple[str, Case]]:
    components = loaded.components
    for name, protocol in ((name, each) for name, each in PROTOCOLS.items() if name == each.base):
        train = partial(_check_training, protocol, components.metric(protocol.select_by))
        if issubclass(component, Metric):
            if not protocol.feedback.clicks_only:  # its test rows are those of `binary`
                yield name, partial(_check_metric, component(5), protocol)
        elif issubclass(component, Backbone):
            for method in (components.methods[each] for each in _METHODS_FOR_A_BACKBONE):
                if name in method.protocols:
                    yield f"{name} with {method.name}", partial(train, method, component)
        elif issubclass(component, GradientMethod) and name in component.protocols:
            for backbone in (components.backbones[each] for each in backbones):
                yield f"{name} on {backbone.title}", partial(train, component, backbone)
        elif issubclass(component, Method) and name in component.protocols:
            yield name, partial(train, component, None)


def _dataset() -> Dataset:
    """Made afresh for each fit. Its last user and its last item occur in no row."""
    simulation = simulate(_USERS, _ITEMS, log_rows=1800, test_rows=3600)
    return replace(
        simulation.dataset,
        user_ids=numbered_ids(_USERS + 1),
        item_ids=numbered_ids(_ITEMS + 1),
        user_features=np.pad(simulation.user_features, ((0, 1), (0, 0))),
        item_features=np.pad(simulation.item_features, ((0, 1), (0, 0))),
        user_feature_names=(*(f"taste {number}" for number in range(1, 5)), "leniency"),
        item_feature_names=(*(f"trait {number}" for number in range(1, 5)), "quality"),
        propensities=simulation.propensities,
    )


def _check_metric(metric: Metric, protocol: Protocol, _other_seed: bool) -> bool:
    dataset = _dataset()
    held_out = HeldOut.of(make_split(dataset, protocol.usual_split()), dataset)
    guesses = np.random.default_rng(0).uniform(*held_out.label_range, size=len(held_out.rows["all"]))
    first, second = (Evaluation(held_out, {"all": guesses}).score(metric, protocol.conventions) for _ in range(2))
    if first["all"].value is None:
        raise _Problem("is undefined for random predictions on simulated data")
    if first != second:
        raise _Problem("is not repeatable: it gave the same predictions two different scores")
    return False


def _check_training(
    protocol: Protocol,
    tuning_metric: Metric,
    method_type: type[Method],
    backbone: type[Backbone] | None,
    other_seed: bool,
) -> bool:
    params: dict[str, Any] = {}
    if backbone and issubclass(method_type, GradientMethod):
        params = {"backbone": backbone.name, "max_steps": min(method_type.max_steps, _MOST_STEPS)}
    spec = protocol.usual_split(with_sample=method_type.needs_sample)
    with_features = MethodSetup.of(method_type, backbone).gets_features
    global_seeds = itertools.count()  # a run would hide that a method draws from a global generator

    def predictions(seed: int) -> Floats:
        split, untouched = (make_split(_dataset(), spec) for _ in range(2))
        recipe = Recipe(method_type, backbone, params, seed, protocol.base, with_features)
        validator = Validator(ValidationScorer(split, tuning_metric, protocol.conventions))
        with trained(recipe, validator, "cpu", global_seed=next(global_seeds)) as (method, _):
            return _sound_predictions(method, split, untouched, clicks_only=protocol.feedback.clicks_only)

    first = predictions(1)
    if not np.array_equal(first, predictions(1)):
        raise _Problem(
            "ignores its seed: the same seed gave different predictions. Seed all random numbers with task.seed"
        )
    return other_seed and not np.array_equal(first, predictions(2))


def _sound_predictions(method: Method, split: Split, untouched: Split, *, clicks_only: bool) -> Floats:
    predictions = checked(method.predict, split.test.users, split.test.items)
    if not all(map(np.array_equal, _arrays(split), _arrays(untouched))):
        raise _Problem(_CHANGES_INPUT)
    for kind, pair in (("a user", (_USERS, 0)), ("an item", (0, _ITEMS))):
        try:
            checked(method.predict, np.array([pair[0], 1]), np.array([pair[1], 1]))
        except Exception as error:
            raise _Problem(f"fails for {kind} with no history") from error
    if (quality := auc(split.test.labels > split.positive_above, predictions)) < _LEAST_AUC:
        raise _Problem(f"does not learn: its AUC on simulated data is {quality:.2f}, where chance gives 0.50")
    if not clicks_only and not split.label_range[0] <= predictions.mean() <= split.label_range[1]:
        raise _Problem("does not predict on the label's scale: return a probability, or a rating")
    if type(method).predict_catalogue is not Method.predict_catalogue:
        users = np.arange(3)
        if not np.allclose(
            method.predict_catalogue(users, _ITEMS + 1),
            in_rows(method.predict, users, np.arange(_ITEMS + 1)),
            atol=1e-5,
        ):
            raise _Problem("has a predict_catalogue that disagrees with its predict")
    return predictions


def _arrays(split: Split) -> Iterator[Indices | Floats]:
    for rows in (split.log, split.sample, split.all_validation_rows, split.test):
        if rows is not None:
            yield from (rows.users, rows.items, rows.labels)

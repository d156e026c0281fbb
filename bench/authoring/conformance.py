"""Carries out `bench check`: the checks that every method, backbone and metric must pass on small simulated data."""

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
from mnar.bench.fitting.predict import BadPredictions, checked_predictions
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator, trained
from mnar.bench.plugins.loading import LoadedCode
from mnar.datasets.dataset import Dataset, Floats, Indices, numbered_ids
from mnar.datasets.sources.simulator import simulate
from mnar.methods import Backbone, GradientMethod, Method
from mnar.methods.method import predict_as_matrix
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
# A case checks a component in one setting, and raises if something is wrong. Called with True, it also tries a second
# seed, and returns whether that changed the predictions.
Case = Callable[[bool], bool]


@dataclass(frozen=True)
class Examination:
    """The result of `bench check` for one method, backbone, metric or protocol: the cases tried and any problems."""

    name: str
    cases: list[str]  # the label of each case that was tried, such as "binary on MF"
    problems: list[str]  # a sentence for each problem; none if the component conforms
    ignores_seed: bool  # it is a method, and a second seed changed none of its predictions


class _Problem(Exception):
    """Raised when a plugin's class fails a check. The message completes a sentence that starts with its name."""


def check_file(file: Path) -> bool:
    """Test a plugin file's classes on simulated data, print the findings, and return whether all of them pass."""
    examinations = examine(LoadedCode([file]))
    for examination in examinations:
        if examination.problems:
            print("\n".join(examination.problems))
            continue
        print(f"{examination.name} passes all checks ({'; '.join(examination.cases)}).")
        if examination.ignores_seed:
            print(
                "Note: every seed gives the same predictions. "
                "If the method draws random numbers, seed them with task.seed."
            )
    return not any(examination.problems for examination in examinations)


def examine(loaded: LoadedCode, backbones: Sequence[str] = _USUAL_BACKBONES) -> list[Examination]:
    """Test each method, backbone and metric of the loaded plugins on simulated data, and return the findings.

    A gradient method is tried on each of `backbones`.
    """
    # A protocol has no cases, because its settings were checked when it was loaded.
    protocols = [Examination(name, ["its settings"], [], False) for name in loaded.components.protocols.from_plugins]
    return [*(_examine_class(component, loaded, backbones) for component in loaded.plugin_classes()), *protocols]


def _examine_class(component: type, loaded: LoadedCode, backbones: Sequence[str]) -> Examination:
    """Test one method, backbone or metric class on simulated data in every test case, and collect its problems.

    A problem that several cases share is reported once, with all their labels.
    """
    cases = dict(_cases(component, loaded, backbones))
    packed: list[Any] = [loaded.packed(component)]
    labels_by_problem: dict[str, list[str]] = defaultdict(list)
    varies_with_seed = False
    for label, case in cases.items():
        try:
            with running(packed):
                try_other_seed = not varies_with_seed  # one case that varies is enough
                if case(try_other_seed):
                    varies_with_seed = True
        except _Problem as problem:
            cause = f": {explain(problem.__cause__, files_of(packed))}" if problem.__cause__ else ""
            labels_by_problem[f"{problem}{cause}"].append(label)
        except BadPredictions as problem:
            labels_by_problem[f"cannot be scored: {problem}"].append(label)
        except (Exception, SystemExit) as error:
            what = _CHANGES_INPUT if "read-only" in str(error) else "raises an exception"
            labels_by_problem[f"{what}: {explain(error, files_of(packed))}"].append(label)
    name = vars(component)["name"]
    problems = [f"{name} {what} ({'; '.join(labels)})." for what, labels in labels_by_problem.items()]
    return Examination(name, list(cases), problems, ignores_seed=issubclass(component, Method) and not varies_with_seed)


def _cases(component: type, loaded: LoadedCode, backbones: Sequence[str]) -> Iterator[tuple[str, Case]]:
    """Yield the test cases for a plugin class as (label, function) pairs, under each base protocol that it supports.

    A backbone is tried with a few built-in methods, and a gradient method on each of `backbones`.
    """
    components = loaded.components
    for name, protocol in PROTOCOLS.items():
        if name != protocol.base:
            continue
        check_training = partial(_check_training, protocol, components.metric(protocol.select_by))
        if issubclass(component, Metric):
            if not protocol.feedback.clicks_only:  # a protocol for clicks has the same test rows as `binary`
                yield name, partial(_check_metric, component(5), protocol)
        elif issubclass(component, Backbone):
            for method_name in _METHODS_FOR_A_BACKBONE:
                method = components.methods[method_name]
                if name in method.protocols:
                    yield f"{name} with {method.name}", partial(check_training, method, component)
        elif issubclass(component, GradientMethod) and name in component.protocols:
            for backbone_name in backbones:
                backbone = components.backbones[backbone_name]
                yield f"{name} on {backbone.title}", partial(check_training, component, backbone)
        elif issubclass(component, Method) and name in component.protocols:
            yield name, partial(check_training, component, None)


def _simulate_dataset() -> Dataset:
    """Simulate a small dataset whose last user and last item occur in no row. Each fit gets a fresh copy."""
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


def _check_metric(metric: Metric, protocol: Protocol, _try_other_seed: bool) -> bool:
    """Raise unless the metric gives random predictions a defined and repeatable score.

    It always returns False, since no seed matters to a metric.
    """
    dataset = _simulate_dataset()
    held_out = HeldOut.of(make_split(dataset, protocol.usual_split()), dataset)
    guesses = np.random.default_rng(0).uniform(*held_out.label_range, size=len(held_out.rows["all"]))
    first = Evaluation(held_out, {"all": guesses}).score(metric, protocol.conventions)
    second = Evaluation(held_out, {"all": guesses}).score(metric, protocol.conventions)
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
    try_other_seed: bool,
) -> bool:
    """Train a method twice with the same seed, and raise unless its predictions are valid and identical both times.

    With `try_other_seed`, train it a third time, and return whether another seed changed them.
    """
    params: dict[str, Any] = {}
    if backbone and issubclass(method_type, GradientMethod):
        params = {"backbone": backbone.name, "max_steps": min(method_type.max_steps, _MOST_STEPS)}
    spec = protocol.usual_split(with_sample=method_type.needs_sample)
    with_features = MethodSetup.of(method_type, backbone).gets_features
    global_seeds = itertools.count()  # these differ between fits, to expose a method that uses a global generator

    def predictions(seed: int) -> Floats:
        split = make_split(_simulate_dataset(), spec)
        untouched = make_split(_simulate_dataset(), spec)
        recipe = Recipe(method_type, backbone, params, seed, protocol.base, with_features)
        validator = Validator(ValidationScorer(split, tuning_metric, protocol.conventions))
        with trained(recipe, validator, "cpu", global_seed=next(global_seeds)) as (method, _):
            return _check_predictions(method, split, untouched, clicks_only=protocol.feedback.clicks_only)

    first = predictions(1)
    if not np.array_equal(first, predictions(1)):
        raise _Problem(
            "ignores its seed: the same seed gave different predictions. Seed all random numbers with task.seed"
        )
    return try_other_seed and not np.array_equal(first, predictions(2))


def _check_predictions(method: Method, split: Split, untouched: Split, *, clicks_only: bool) -> Floats:
    """Check that a trained method predicts validly and better than chance, and return its test predictions.

    `untouched` is a copy of the split that the method has not seen, to tell whether it has changed its input.
    The first check that it fails raises.
    """
    predictions = checked_predictions(method.predict, split.test.users, split.test.items)
    if not all(map(np.array_equal, _arrays_of_rows(split), _arrays_of_rows(untouched))):
        raise _Problem(_CHANGES_INPUT)
    for kind, user, item in (("a user", _USERS, 0), ("an item", 0, _ITEMS)):
        try:
            checked_predictions(method.predict, np.array([user, 1]), np.array([item, 1]))
        except Exception as error:
            raise _Problem(f"fails for {kind} with no history") from error
    test_auc = auc(split.test.labels > split.positive_above, predictions)
    if test_auc < _LEAST_AUC:
        raise _Problem(f"does not learn: its AUC on simulated data is {test_auc:.2f}, where chance gives 0.50")
    if not clicks_only and not split.label_range[0] <= predictions.mean() <= split.label_range[1]:
        raise _Problem("does not predict on the label's scale: return a probability, or a rating")
    if type(method).predict_catalogue is not Method.predict_catalogue:
        users = np.arange(3)
        from_catalogue = method.predict_catalogue(users, _ITEMS + 1)
        from_pairs = predict_as_matrix(method.predict, users, np.arange(_ITEMS + 1))
        if not np.allclose(from_catalogue, from_pairs, atol=1e-5):
            raise _Problem("has a predict_catalogue that disagrees with its predict")
    return predictions


def _arrays_of_rows(split: Split) -> Iterator[Indices | Floats]:
    """Yield the user, item and label arrays of each part of the split: log, unbiased sample, validation and test."""
    for rows in (split.log, split.sample, split.all_validation_rows, split.test):
        if rows is not None:
            yield from (rows.users, rows.items, rows.labels)

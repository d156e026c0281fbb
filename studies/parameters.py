"""What a study fixes and searches of one method on one backbone."""

import contextlib
import inspect
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, Literal, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from mnar.datasets.errors import InputError, unknown
from mnar.datasets.toml_file import TomlTable, unmet, validated
from mnar.methods import Backbone, GradientMethod, Method
from mnar.methods.feedback import Feedback
from mnar.methods.space import ON_REQUEST, Choices, Range, RestingScores, Space, defaults_of, range_like, space_of
from mnar.methods.training.duration import step_limits, usual_batch_size
from mnar.studies.suite import Overrides


class _Bounds(TomlTable):
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class _Steps:
    unset: tuple[str, ...]  # the parameters that follow the number of batches
    log_size: int
    feedback: Feedback


@dataclass(frozen=True)
class MethodSetup:
    """A backbone's own parameters stand among the method's, under names such as lightgcn.layers."""

    method: type[Method]
    backbone: type[Backbone] | None
    start: dict[str, Any]  # every parameter: its fixed value, or its value in the first trial
    space: Space
    overridden: frozenset[str] = frozenset()  # by a suite
    steps: _Steps | None = None
    gets_features: bool = False  # if the dataset has any
    gets_ids: bool = False  # so its results rest on them

    @staticmethod
    def of(method: type[Method], backbone: type[Backbone] | None = None) -> "MethodSetup":
        start, space = defaults_of(method), space_of(method)
        if backbone:
            if "backbone" in space and space["backbone"].nearest(backbone.name) != backbone.name:  # type: ignore[arg-type]
                raise InputError(
                    f"{method.name} searches over its own list of backbones, which does not include {backbone.name}."
                )
            start["backbone"] = backbone.name
            start |= {f"{backbone.name}.{name}": value for name, value in defaults_of(backbone).items()}
            space |= {f"{backbone.name}.{name}": searched for name, searched in space_of(backbone).items()}
        setup = MethodSetup(method, backbone, start, space)
        return replace(setup, gets_features=setup.needs_features or method.uses_features)

    @property
    def needs_features(self) -> bool:
        return bool(self.method.needs_features or (self.backbone and self.backbone.needs_features))

    def narrowed(self, overrides: Overrides, where: str) -> "MethodSetup":
        """A value fixes a parameter, a list is searched as choices, and {low, high, log} as a range.

        "tune" searches a parameter that is off by default over its usual range, and leaves it off in the first trial.
        A method that declares it again keeps its own value or range.
        """
        start, space = dict(self.start), dict(self.space)
        for name, given in overrides.items():
            if given == "tune" and name in ON_REQUEST and name in start:
                if self._inherits(name):
                    space[name] = ON_REQUEST[name]
                continue
            if isinstance(given, list):
                space[name] = self._choices(name, given, where)
            elif isinstance(given, dict):
                space[name] = self._range(name, given, where)
            else:
                start[name] = self.checked(name, given, where)
                space.pop(name, None)
                continue
            start[name] = space[name].nearest(start[name])
        if space and self.method.validates_itself:
            raise InputError(
                f"{where}: {self.method.name} validates itself and trains on all validation rows, so none are left "
                "for a search of its parameters."
            )
        return replace(self, start=start, space=space, overridden=self.overridden | set(overrides))

    def on_data(self, feedback: Feedback, label_range: tuple[float, float], log_size: int) -> "MethodSetup":
        """With the ranges and defaults that the labels need, and the steps that so long a log needs."""
        resting = [name for name, searched in self.space.items() if isinstance(searched, RestingScores)]
        placed = replace(self, space=self.space | dict.fromkeys(resting, feedback.resting_scores(label_range)))
        own = self.method.defaults_on(feedback.name, log_size)
        placed = replace(placed, start=self.start | {name: own[name] for name in own if name not in self.overridden})
        if not self.backbone:
            return placed
        unset = [
            name
            for name in ("max_steps", "patience")
            if name not in self.overridden
            and self._inherits(name)
            and placed.start[name] == getattr(GradientMethod, name)
        ]
        placed = replace(placed, steps=_Steps(tuple(unset), log_size, feedback))
        return replace(placed, start=placed.with_steps(placed.start))

    def with_steps(self, params: dict[str, Any]) -> dict[str, Any]:
        """With the step budget that their batches need, unless the method or a suite has set its own."""
        if not (self.steps and self.backbone and issubclass(self.method, GradientMethod)):
            return params
        negatives = params.get("negatives_per_click", self.method.negatives_per_click)
        size = params["batch_size"] or usual_batch_size(self.backbone.batch_size, self.steps.feedback, negatives)
        limits = step_limits(self.steps.log_size, size)
        return params | {name: limits[name] for name in self.steps.unset}

    def checked(self, name: str, value: Any, where: str) -> Any:
        """`value` as the type of the parameter's default, if it can train."""
        default = self._default(name, where)
        kind: Any = next((kind for kind in (bool, int, float, str) if isinstance(default, kind)), None)
        if kind:
            try:
                value = kind(TypeAdapter(kind).validate_python(value, strict=True))
            except ValidationError as error:
                raise InputError(f"{where}: {unmet(name, error.errors()[0])}") from None
        if isinstance(value, float) and math.isnan(value):
            raise InputError(f"{where}: '{name}' must be a number, not nan")
        _, dot, own_name = name.rpartition(".")
        if fault := fault_of(self.backbone if dot and self.backbone else self.method, own_name, value):
            raise InputError(f"{where}: {fault}")
        return value

    def allows(self, params: dict[str, Any]) -> bool:
        """Whether a trial of its search could have these parameters."""
        try:
            searched = {name: params[name] for name in self.space}
            changed = {name: value for name, value in searched.items() if value != self.start[name]}
            in_space = all(self.space[name].nearest(value) == value for name, value in changed.items())
            return in_space and params == self.with_steps(self.start | searched)
        except (KeyError, TypeError):  # one is missing, or is text where a range has numbers
            return False

    def candidates(self) -> Iterator[dict[str, Any]]:
        """The first trial, and the same with each of the other choices in turn."""
        yield self.start
        for name, searched in self.space.items():
            if isinstance(searched, Choices):
                yield from (self.start | {name: value} for value in searched.values if value != self.start[name])

    def _inherits(self, name: str) -> bool:
        return self.method.__dataclass_fields__[name] is GradientMethod.__dataclass_fields__[name]

    def _default(self, name: str, where: str) -> Any:
        known = set(self.start) - {"backbone"}
        if name not in known:
            raise InputError(f"{where}: {unknown('parameter', name, known)}")
        return self.start[name]

    def _choices(self, name: str, given: list[Any], where: str) -> Choices:
        if not given:
            raise InputError(f"{where}: '{name}' is an empty list, so it has no choices to search")
        return Choices(tuple(self.checked(name, value, where) for value in given))

    def _range(self, name: str, given: dict[str, Any], where: str) -> Range:
        default = self._default(name, where)
        bounds = validated(_Bounds, given, f"{where}, {name}")
        if type(default) not in (int, float):
            raise InputError(f"{where}: '{name}' is not a number, so it cannot be searched over a range")
        try:
            searched = range_like(default, bounds.low, bounds.high, bounds.log)
        except ValueError as error:
            raise InputError(f"{where}, {name}: {error}") from None
        for end in (searched.low, searched.high):
            if end != 0 or isinstance(end, int):  # a continuous range from 0 never draws 0 itself
                self.checked(name, end, where)
        return searched


def fault_of(owner: type, parameter: str, value: object) -> str | None:
    """Why a method or a backbone cannot train with this value, if it cannot."""
    limits = _limits(owner, parameter)
    if limits is None or value is None:
        return None
    try:
        limits.validate_python(value)
    except ValidationError as error:
        return unmet(parameter, error.errors()[0])
    return None


@lru_cache(maxsize=1024)
def _limits(owner: type, parameter: str) -> TypeAdapter[Any] | None:
    """A subclass that declares the parameter again with a plain type keeps its base's limits."""
    for each in owner.__mro__:
        with contextlib.suppress(Exception):  # a plugin's annotations need not be ones that can be evaluated
            annotation: Any = inspect.get_annotations(each, eval_str=True).get(parameter)
            if get_origin(annotation) in (Annotated, Literal):
                return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
    return None

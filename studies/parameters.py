"""The parameters of one method on one backbone: which are fixed, which are searched, and which values are valid."""

import contextlib
import inspect
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any, Literal, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from mnar.datasets.errors import InputError, unknown
from mnar.datasets.toml_file import TomlTable, describe_bad_value, validated
from mnar.methods import Backbone, GradientMethod, Method
from mnar.methods.feedback import Feedback
from mnar.methods.space import ON_REQUEST, Choices, Range, RestingScores, Space, defaults_of, range_like, space_of
from mnar.methods.training.duration import default_batch_size, step_limits
from mnar.studies.pruning import TRIALS_SHARE_OF_PATIENCE
from mnar.studies.suite import Overrides


class _Bounds(TomlTable):
    """A hyperparameter's search range as a suite file writes it, such as { low = 0.01, high = 0.1, log = true }."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class _StepRule:
    """What is needed to compute a trial's `max_steps` and `patience` from its batch size."""

    unset: tuple[str, ...]  # those of the two that nobody has set, which therefore follow the number of batches
    log_size: int
    feedback: Feedback


@dataclass(frozen=True)
class MethodSetup:
    """A method on a backbone, with the values of its parameters and the ranges of those that are searched.

    The backbone's own parameters appear among the method's, under names such as lightgcn.layers.
    """

    method: type[Method]
    backbone: type[Backbone] | None
    start: dict[str, Any]  # every parameter: its fixed value, or its value in the first trial
    space: Space  # the range or the choices of each parameter that is searched
    overridden: frozenset[str] = frozenset()  # the parameters that a suite has set
    steps: _StepRule | None = None  # `adapted_to_data` sets this, for a method that has a backbone
    gets_features: bool = False  # it is given the dataset's features, if there are any
    gets_ids: bool = False  # it may read the ids of users and items, so its results depend on them

    @staticmethod
    def of(method: type[Method], backbone: type[Backbone] | None = None) -> "MethodSetup":
        """Return the method on this backbone, with the default hyperparameters and search ranges of both."""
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
        """Whether the method or its backbone cannot train without features."""
        return bool(self.method.needs_features or (self.backbone and self.backbone.needs_features))

    @property
    def trials_share_of_patience(self) -> float:
        """The share of `patience` after which a trial stops. A patience that the method or a suite has set is kept."""
        return TRIALS_SHARE_OF_PATIENCE if self.steps and "patience" in self.steps.unset else 1.0

    def distinct_trials(self, wanted: int) -> int:
        """Return how many of the `wanted` trials a search can make without trying any setting twice."""
        if not self.space:
            return 0
        settings = math.prod(searched.size for searched in self.space.values())
        start = self.start
        starts_outside = any(searched.nearest(start[name]) != start[name] for name, searched in self.space.items())
        return int(min(wanted, settings + starts_outside))

    def narrowed(self, overrides: Overrides, where: str) -> "MethodSetup":
        """Return a copy with a suite file's hyperparameter values and search ranges applied.

        A value fixes a parameter, a list is searched as choices, and {low, high, log} is searched as a range.
        "tune" searches a parameter that is off by default over its usual range, and leaves it off in the first trial.
        But a method that declares such a parameter again keeps its own value or range.
        `where` names the overrides in error messages.
        """
        start, space = dict(self.start), dict(self.space)
        for name, override in overrides.items():
            if override == "tune" and name in ON_REQUEST and name in start:
                if self._inherits_unchanged(name):
                    space[name] = ON_REQUEST[name]
                continue
            if isinstance(override, list):
                space[name] = self._parse_choices(name, override, where)
            elif isinstance(override, dict):
                space[name] = self._parse_range(name, override, where)
            else:
                start[name] = self.checked(name, override, where)
                space.pop(name, None)
                continue
            start[name] = space[name].nearest(start[name])
        if space and self.method.validates_itself:
            raise InputError(
                f"{where}: {self.method.name} validates itself and trains on all validation rows, so none are left "
                "for a search of its parameters."
            )
        return replace(self, start=start, space=space, overridden=self.overridden | set(overrides))

    def adapted_to_data(self, feedback: Feedback, label_range: tuple[float, float], log_size: int) -> "MethodSetup":
        """Return a copy whose default hyperparameters, search ranges and step limits suit the labels and log size."""
        resting = [name for name, searched in self.space.items() if isinstance(searched, RestingScores)]
        space = self.space | dict.fromkeys(resting, feedback.resting_scores(label_range))
        defaults = self.method.defaults_on(feedback.name, log_size)
        start = self.start | {name: defaults[name] for name in defaults if name not in self.overridden}
        adapted = replace(self, start=start, space=space)
        if not self.backbone:
            return adapted
        unset = tuple(
            name
            for name in ("max_steps", "patience")
            if name not in self.overridden
            and self._inherits_unchanged(name)
            and start[name] == getattr(GradientMethod, name)
        )
        adapted = replace(adapted, steps=_StepRule(unset, log_size, feedback))
        return replace(adapted, start=adapted.with_steps(start))

    def with_steps(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return `params` with `max_steps` and the early-stopping `patience` set to suit the batch and log sizes.

        A value that the method or a suite has set stays as it is.
        """
        if not (self.steps and self.backbone and issubclass(self.method, GradientMethod)):
            return params
        negatives = params.get("negatives_per_click", self.method.negatives_per_click)
        batch_size = params["batch_size"] or default_batch_size(
            self.backbone.batch_size, self.steps.feedback, negatives
        )
        limits = step_limits(self.steps.log_size, batch_size)
        return params | {name: limits[name] for name in self.steps.unset}

    def checked(self, name: str, value: Any, where: str) -> Any:
        """Validate `value` for the hyperparameter `name`, and return it converted to the type of that one's default.

        Refuse a value that the method cannot train with.
        """
        default = self._default_of(name, where)
        kind: Any = next((kind for kind in (bool, int, float, str) if isinstance(default, kind)), None)
        if kind:
            try:
                value = kind(TypeAdapter(kind).validate_python(value, strict=True))
            except ValidationError as error:
                raise InputError(f"{where}: {describe_bad_value(name, error.errors()[0])}") from None
        if isinstance(value, float) and math.isnan(value):
            raise InputError(f"{where}: '{name}' must be a number, not nan")
        _, dot, plain_name = name.rpartition(".")
        owner = self.backbone if dot and self.backbone else self.method
        if fault := why_value_is_invalid(owner, plain_name, value):
            raise InputError(f"{where}: {fault}")
        return value

    def allows(self, params: dict[str, Any]) -> bool:
        """Whether `params` lies in this method's search space, with every fixed hyperparameter at its fixed value."""
        try:
            searched = {name: params[name] for name in self.space}
            changed = {name: value for name, value in searched.items() if value != self.start[name]}
            in_space = all(self.space[name].nearest(value) == value for name, value in changed.items())
            return in_space and params == self.with_steps(self.start | searched)
        except (KeyError, TypeError):  # a parameter is missing, or is text where its range has numbers
            return False

    def candidates(self) -> Iterator[dict[str, Any]]:
        """Yield the starting hyperparameters, and then each copy that differs from them in one categorical choice."""
        yield self.start
        for name, searched in self.space.items():
            if isinstance(searched, Choices):
                yield from (self.start | {name: value} for value in searched.values if value != self.start[name])

    def _inherits_unchanged(self, name: str) -> bool:
        """Whether the method takes this parameter from `GradientMethod`, without declaring it again."""
        return self.method.__dataclass_fields__[name] is GradientMethod.__dataclass_fields__[name]

    def _default_of(self, name: str, where: str) -> Any:
        """Return a hyperparameter's fixed or first-trial value. Refuse a name that a suite file cannot set."""
        known = set(self.start) - {"backbone"}
        if name not in known:
            raise InputError(f"{where}: {unknown('parameter', name, known)}")
        return self.start[name]

    def _parse_choices(self, name: str, values: list[Any], where: str) -> Choices:
        """Turn a suite file's list of values for a hyperparameter into the choices to search, after checking each."""
        if not values:
            raise InputError(f"{where}: '{name}' is an empty list, so it has no choices to search")
        return Choices(tuple(self.checked(name, value, where) for value in values))

    def _parse_range(self, name: str, table: dict[str, Any], where: str) -> Range:
        """Turn a suite file's {low, high, log} for a hyperparameter into a search range, after checking both ends."""
        default = self._default_of(name, where)
        bounds = validated(_Bounds, table, f"{where}, {name}")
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


def why_value_is_invalid(owner: type, parameter: str, value: object) -> str | None:
    """Return why the method or backbone `owner` cannot train with this value of a parameter, or None if it can."""
    constraints = _constraints_of(owner, parameter)
    if constraints is None or value is None:
        return None
    try:
        constraints.validate_python(value)
    except ValidationError as error:
        return describe_bad_value(parameter, error.errors()[0])
    return None


@lru_cache(maxsize=1024)
def _constraints_of(owner: type, parameter: str) -> TypeAdapter[Any] | None:
    """Return a validator for the constraints in the parameter's annotation, or None if it has none.

    A subclass that declares the parameter again with a plain type keeps the constraints of its base class.
    """
    for base in owner.__mro__:
        with contextlib.suppress(Exception):  # evaluating a plugin's annotations may fail
            annotation: Any = inspect.get_annotations(base, eval_str=True).get(parameter)
            if get_origin(annotation) in (Annotated, Literal):
                return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
    return None

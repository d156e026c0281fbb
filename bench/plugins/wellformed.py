"""This module refuses the mistakes in a plugin's class that can be found without training or scoring anything."""

import inspect
import math
from dataclasses import Field, fields
from typing import Any

from mnar.bench.code.faults import origin
from mnar.datasets.errors import InputError
from mnar.methods import Backbone, GradientMethod, Method
from mnar.methods.space import Choices, defaults_of, space_of
from mnar.studies import Metric
from mnar.studies.components import NO_BACKBONE, require_plain_name
from mnar.studies.parameters import why_value_is_invalid
from mnar.studies.protocols.base import PROTOCOLS

_BACKBONE_ATTRIBUTES = ("dim", "users", "items", "head", "offsets")


def require_well_formed(component: Any) -> None:
    """Refuse anything but a well-formed method, backbone or metric class. The error says where the class is defined."""
    if not (isinstance(component, type) and issubclass(component, Method | Backbone | Metric)):
        raise InputError(f"{component!r} is not a subclass of mnar.methods.Method, Backbone or mnar.studies.Metric.")
    try:
        if not isinstance(component.title, str):
            raise InputError(f"title must be text, not {component.title!r}.")
        if issubclass(component, Method):
            _check_method(component)
        elif issubclass(component, Backbone):
            _check_backbone(component)
        else:
            _check_metric(component)
    except InputError as error:
        raise InputError(f"{origin(component)}: {error}") from error.__cause__


def is_valid_method_name(name: object) -> bool:
    """Whether `name` is valid as a method's name: one printable, non-blank line of at most 100 characters."""
    return isinstance(name, str) and bool(name.strip()) and name.isprintable() and len(name) <= 100


def _check_method(method: type[Method]) -> None:
    """Refuse a method with a bad name, protocols or parameters, or with attributes that contradict each other."""
    if not is_valid_method_name(vars(method).get("name")):
        raise InputError('set the class\'s name to a line of at most 100 characters, such as name = "my-method".')
    if not method.protocols or not set(method.protocols) <= set(PROTOCOLS):
        raise InputError(
            f"protocols must be a tuple of {' and '.join(map(repr, PROTOCOLS))}, not {method.protocols!r}."
        )
    if not isinstance(method.ablation_of, str):
        raise InputError(f"ablation_of must be a method's name, not {method.ablation_of!r}.")
    _check_parameters(method)
    if method.validates_itself and (space_of(method) or issubclass(method, GradientMethod) or not method.needs_sample):
        raise InputError(
            "a method that sets validates_itself must also set needs_sample = True. It leaves no validation rows for "
            "tuning or early stopping, so subclass Method directly, and do not use tune."
        )


def _check_backbone(backbone: type[Backbone]) -> None:
    """Refuse a backbone with a bad name or parameters, or one that defines its own `__init__`."""
    require_plain_name(vars(backbone).get("name"))
    if backbone.name == NO_BACKBONE:
        raise InputError(f"the name '{NO_BACKBONE}' is reserved for methods without a backbone. Choose another name.")
    if "__init__" in vars(backbone) and "__dataclass_fields__" not in vars(backbone):
        raise InputError("a backbone must build its layers in setup(self, task), not in __init__.")
    for field in fields(backbone):
        if field.name in _BACKBONE_ATTRIBUTES:
            raise InputError(f"every backbone already has '{field.name}'. Give your parameter another name.")
    _check_parameters(backbone)


def _check_metric(metric: type[Metric]) -> None:
    """Refuse a metric class with a bad `name` or `higher_is_better`, or whose constructor fails given a cutoff K."""
    require_plain_name(vars(metric).get("name"))
    if metric.higher_is_better not in (True, False, None):
        raise InputError(f"higher_is_better must be True, False or None, not {metric.higher_is_better!r}.")
    _check_buildable(metric, 5)  # any cutoff will do


def _check_parameters(owner: type[Method | Backbone]) -> None:
    """Refuse a class whose hyperparameters are not proper dataclass fields, or have an invalid default or choice."""
    attributes = vars(owner)
    if any(isinstance(member, Field) for member in attributes.values()):
        raise InputError("a class that uses tune needs the @dataclass decorator.")
    annotated = inspect.get_annotations(owner) if "__dataclass_fields__" in attributes else {}
    ignored = [field.name for field in fields(owner) if field.name in attributes and field.name not in annotated]
    if ignored:
        raise InputError(f"to override '{ignored[0]}', give it a type annotation in a class decorated with @dataclass.")
    _check_buildable(owner)
    values = list(defaults_of(owner).items())
    for name, searched in space_of(owner).items():
        if isinstance(searched, Choices):
            values += [(name, value) for value in searched.values]
    for name, value in values:
        if value == math.inf:  # this is an author's way of saying that there is no limit
            continue
        if fault := why_value_is_invalid(owner, name, value):
            raise InputError(f"{fault}.")


def _check_buildable(component: type, *arguments: object) -> None:
    """Refuse a class that raises an error when it is built with only these arguments."""
    try:
        component(*arguments)
    except Exception as error:
        raise InputError(f"the class cannot be built from its defaults: {error}") from error

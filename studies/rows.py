"""A study's rows: its methods on its backbones, each with the parameters that the study leaves it."""

from dataclasses import dataclass

from mnar.datasets.errors import InputError, unknown
from mnar.methods import GradientMethod, Method
from mnar.methods.builtin.naive import Naive
from mnar.studies.components import LATER_METHODS, REFERENCES, Components
from mnar.studies.parameters import MethodSetup
from mnar.studies.suite import Overrides, Study


@dataclass(frozen=True)
class Row:
    name: str  # the method's, or the one that the suite gives an extra row
    setup: MethodSetup
    sweeps: list[tuple[str, object]]  # parameters and values to set after tuning, one at a time
    backbone_alone: MethodSetup | None  # whose search the row's own starts from


def is_reference(name: str, method: type[Method]) -> bool:
    """The built-in row, and not a suite's variant of it or a user's method of that name."""
    return method in REFERENCES and name == method.name


def methods_of(study: Study, components: Components, where: str) -> dict[str, type[Method]]:
    """The study's methods by row name."""
    registry = components.methods
    names = list(study.methods)
    if not names and not study.extra_rows:
        excluded = [registry.named(name) for name in study.exclude]
        names = [name for name, method in registry.items() if method not in excluded]
    if not study.has_fixed_rows:
        names += registry.from_plugins
    references = [each.name for each in REFERENCES if registry[each.name] is each]
    methods = {name: registry.named(name) for name in (*references, *names)}
    for name, overrides in study.extra_rows.items():
        if name in registry and name not in LATER_METHODS:
            raise InputError(f"{where}, variants, {name}: a variant needs a name that no method has")
        if not isinstance(overrides.get("method"), str):
            raise InputError(f"{where}, variants, {name}: the key 'method' is missing, or is not text")
        methods[name] = registry.named(overrides["method"])
    if study.improvement not in ("", *methods, *registry):
        raise unknown("method", study.improvement, registry)
    return methods


def rows_of(study: Study, components: Components, where: str, dataset_name: str = "") -> list[Row]:
    """Whatever the study names or sets wrongly is an error here, which needs no data."""
    backbones = [components.backbones.named(name) for name in study.backbones]
    space = shared_space(study, components, dataset_name)
    where_space = f"{where}, space_on.{dataset_name}" if dataset_name in study.space_on else f"{where}, space"
    sweep = _flattened(study.sweep, components)
    alone = {  # for every backbone, so that a mistake shows even where no row would meet it
        backbone: MethodSetup.of(Naive, backbone).narrowed(_for(space, backbone.name), where_space)
        for backbone in components.backbones.values()
    }
    rows = []
    for name, method in methods_of(study, components, where).items():
        own = _flattened(study.extra_rows.get(name, {}), components)
        own.pop("method", None)
        its_own = [components.backbones.named(method.only_backbone)] if method.only_backbone else []
        for its_backbone in (its_own or backbones) if issubclass(method, GradientMethod) else [None]:
            setup = MethodSetup.of(method, its_backbone)
            if its_backbone:
                setup = setup.narrowed(_for(space, its_backbone.name), where_space)
            own_here = _for(own, its_backbone.name) if its_backbone else own
            setup = setup.narrowed(own_here, f"{where}, variants, {name}")
            first = alone[its_backbone] if its_backbone and study.starts_from_backbone else None
            has_use_for_it = first and set(first.space) & set(setup.space)
            rows.append(Row(name, setup, _sweeps(setup, sweep, f"{where}, sweep"), first if has_use_for_it else None))
    known = {parameter for row in rows for parameter in row.setup.start}
    for parameter in sweep:
        if parameter not in known:
            raise InputError(f"{where}, sweep: {unknown('parameter', parameter, known)}")
    return rows


def shared_space(study: Study, components: Components, dataset_name: str) -> Overrides:
    return _flattened(study.space, components) | _flattened(study.space_on.get(dataset_name, {}), components)


def _sweeps(setup: MethodSetup, sweep: Overrides, where: str) -> list[tuple[str, object]]:
    return [
        (parameter, setup.checked(parameter, value, where))
        for parameter, values in sweep.items()
        if parameter in setup.start
        for value in (values if isinstance(values, list) else [values])
    ]


def _flattened(overrides: Overrides, components: Components) -> Overrides:
    """TOML reads lightgcn.layers as a table within a table."""
    flat: Overrides = {}
    for key, given in overrides.items():
        if key in components.backbones and isinstance(given, dict):
            flat |= {f"{key}.{name}": value for name, value in given.items()}
        else:
            flat[key] = given
    for owner, dot, _ in (key.partition(".") for key in flat):
        if dot:
            components.backbones.named(owner)
    return flat


def _for(overrides: Overrides, backbone: str) -> Overrides:
    """Without the parameters of other backbones."""
    return {key: given for key, given in overrides.items() if "." not in key or key.startswith(f"{backbone}.")}

"""A study's rows: its methods on its backbones, each with the parameters that the study leaves it."""

from dataclasses import dataclass

from mnar.datasets.errors import InputError, unknown
from mnar.methods import GradientMethod, Method
from mnar.studies.components import REFERENCES, Components
from mnar.studies.parameters import MethodSetup
from mnar.studies.suite import Overrides, Study


@dataclass(frozen=True)
class Row:
    name: str  # the method's, or the one that the suite gives an extra row
    setup: MethodSetup
    sweeps: list[tuple[str, object]]  # parameters and values to set after tuning, one at a time


def methods_of(study: Study, components: Components, where: str) -> dict[str, type[Method]]:
    """The study's methods by row name."""
    registry = components.methods
    names = list(study.methods)
    if not names and not study.extra_rows:
        excluded = [registry.named(name) for name in study.exclude]
        names = [name for name, method in registry.items() if method not in excluded]
    if not study.has_fixed_rows:
        names += registry.from_plugins
    methods = {name: registry.named(name) for name in (*REFERENCES, *names)}
    for name, overrides in study.extra_rows.items():
        if name in registry:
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
    for backbone in components.backbones.values():  # also where no row would meet the mistake
        MethodSetup.of(GradientMethod, backbone).narrowed(_for(space, backbone.name), where_space)
    rows = []
    for name, method in methods_of(study, components, where).items():
        own = _flattened(study.extra_rows.get(name, {}), components)
        own.pop("method", None)
        for its_backbone in backbones if issubclass(method, GradientMethod) else [None]:
            setup = MethodSetup.of(method, its_backbone)
            if its_backbone:
                setup = setup.narrowed(_for(space, its_backbone.name), where_space)
            own_here = _for(own, its_backbone.name) if its_backbone else own
            setup = setup.narrowed(own_here, f"{where}, variants, {name}")
            rows.append(Row(name, setup, _sweeps(setup, sweep, f"{where}, sweep")))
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

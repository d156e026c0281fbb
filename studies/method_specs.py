"""A study's entrants: its methods on its backbones, each with the parameters that the study leaves it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from mnar.datasets.errors import InputError, unknown
from mnar.methods import Backbone, GradientMethod, Method, Reweighted
from mnar.methods.builtin.naive import MfOffset, Naive
from mnar.methods.builtin.reference import Bias, Constant, Popularity, Random
from mnar.methods.space import ON_REQUEST
from mnar.studies.components import Components
from mnar.studies.estimators import PROPENSITY_KINDS, PropensityKind
from mnar.studies.parameters import MethodSetup
from mnar.studies.suite import Overrides, Study

_WITHOUT_FEATURES = "-wo-features"
Role = Literal["method", "papers-baseline", "baseline", "strong-baseline", "reference", "chance"]


@dataclass(frozen=True)
class MethodSpec:
    name: str  # the method's, or the one that the suite gives an extra row
    setup: MethodSetup
    sweeps: list[dict[str, object]]  # each has one parameter, to set after tuning
    backbone_alone: MethodSetup | None  # whose search the entrant's own starts from
    role: Role
    ablation_of: str
    users_own: dict[str, str]  # by kind: the names under which the user's code stands in for a built-in one

    @property
    def propensities(self) -> PropensityKind:
        if not issubclass(self.setup.method, Reweighted) or "propensity" in self.setup.space:
            return ""
        return PROPENSITY_KINDS.get(self.setup.start["propensity"], "from the log")

    def informed_among(self, others: Iterable["MethodSpec"]) -> str:
        """The row that has the true propensities, and this method or the one that it derives from."""
        informed = {each.setup.method: each.name for each in others if each.propensities == "true"}
        found = (informed[base] for base in self.setup.method.__mro__ if base in informed)
        return self.name if self.propensities == "true" else next(found, "") if self.propensities else ""


def methods_of(study: Study, components: Components, where: str) -> dict[str, type[Method]]:
    """The study's methods by row name."""
    registry = components.methods
    names = list(study.methods)
    if not names and not study.extra_rows:
        excluded = [registry.named(name) for name in study.exclude]
        names = [name for name, method in registry.items() if method not in excluded]
    if not study.has_fixed_rows:
        names += registry.from_plugins
    if study.baseline and study.baseline not in study.extra_rows:
        names.append(study.baseline if study.baseline in registry else study.baseline.removesuffix(_WITHOUT_FEATURES))
    references = [each.name for each, role in ROLES.items() if role in IN_EVERY_TABLE and registry[each.name] is each]
    methods = {name: registry.named(name) for name in (*references, *names)}
    for name, overrides in study.extra_rows.items():
        if registry.is_users(name):
            raise InputError(
                f"{where}, variants, {name}: one of your methods already has this name, "
                "so the variant needs another name"
            )
        if not isinstance(overrides.get("method"), str):
            raise InputError(f"{where}, variants, {name}: the key 'method' is missing, or is not text")
        methods[name] = registry.named(overrides["method"])
    if study.improvement not in ("", *methods, *registry):
        raise unknown("method", study.improvement, registry)
    return methods


def method_specs_of(study: Study, components: Components, where: str, dataset_name: str = "") -> list[MethodSpec]:
    """Whatever the study names or sets wrongly is an error here, which needs no data."""
    backbones = [components.backbones.named(name) for name in study.backbones]
    space = shared_space(study, components, dataset_name)
    where_space = f"{where}, space_on.{dataset_name}" if dataset_name in study.space_on else f"{where}, space"
    sweep = _flattened(study.sweep, components)
    alone = {  # for every backbone, so that a mistake shows even where no row would meet it
        backbone: _setup(Naive, backbone, components).narrowed(_for(space, backbone.name), where_space)
        for backbone in components.backbones.values()
    }
    method_specs = []
    for name, method in methods_of(study, components, where).items():
        own = _flattened(study.extra_rows.get(name, {}), components)
        is_extra = own.pop("method", None) is not None
        its_own = [components.backbones.named(method.only_backbone)] if method.only_backbone else []
        for its_backbone in (its_own or backbones) if issubclass(method, GradientMethod) else [None]:
            setup = _setup(method, its_backbone, components)
            if its_backbone:
                setup = setup.narrowed(_for(space, its_backbone.name), where_space)
            own_here = _for(own, its_backbone.name) if its_backbone else own
            setup = setup.narrowed(own_here, f"{where}, variants, {name}")
            first = alone[its_backbone] if its_backbone and study.starts_from_backbone else None
            has_use_for_it = first and set(first.space) & set(setup.space)
            method_spec = MethodSpec(
                name=name,
                setup=setup,
                sweeps=_sweeps(setup, sweep, f"{where}, sweep"),
                backbone_alone=first if has_use_for_it else None,
                role="method" if is_extra else _role(setup, study),
                ablation_of=vars(method).get("ablation_of") or (method.name if is_extra else ""),
                users_own=_users_own(name, setup, components, is_extra=is_extra),
            )
            method_specs.append(method_spec)
    known = {parameter for method_spec in method_specs for parameter in method_spec.setup.start}
    for parameter in sweep:
        if parameter not in known:
            raise InputError(f"{where}, sweep: {unknown('parameter', parameter, known)}")
    return method_specs


def on_feature_backbone(study: Study, components: Components, where: str, dataset_name: str) -> list[MethodSpec]:
    """Return the extra row of `naive` on the study's `feature_backbone`. It uses features even with a log alone."""
    if study.feature_backbone in ("", *study.backbones):
        return []
    on_it = study.model_copy(update={"backbones": (study.feature_backbone,)})
    method_specs = method_specs_of(on_it, components, where, dataset_name)
    return [replace(method_spec, role="method") for method_spec in method_specs if method_spec.name == Naive.name]


def with_and_without_features(method_specs: list[MethodSpec], study: Study) -> list[MethodSpec]:
    """On data with features: a method that can do without them gets a second row, which shows what they add."""
    rows, taken = [], {each.name for each in method_specs}
    for each in method_specs:
        rows.append(each)
        is_optional = each.setup.method.uses_features and not each.setup.needs_features
        if is_optional and each.name not in study.extra_rows and (name := each.name + _WITHOUT_FEATURES) not in taken:
            rows.append(replace(each, name=name, setup=replace(each.setup, gets_features=False), ablation_of=each.name))
    return rows


def shared_space(study: Study, components: Components, dataset_name: str) -> Overrides:
    usual: Overrides = {} if study.follows_papers else dict.fromkeys(ON_REQUEST, "tune")
    return usual | _flattened(study.space, components) | _flattened(study.space_on.get(dataset_name, {}), components)


def _setup(method: type[Method], backbone: type[Backbone] | None, components: Components) -> MethodSetup:
    setup = MethodSetup.of(method, backbone)
    is_users = components.methods.is_users(method.name) or bool(
        backbone and components.backbones.is_users(backbone.name)
    )
    return replace(setup, gets_ids=is_users)


def _role(setup: MethodSetup, study: Study) -> Role:
    role = ROLES.get(setup.method, "method")
    is_as_in_papers = study.follows_papers and "resting_score" not in setup.space
    return "papers-baseline" if role == "baseline" and is_as_in_papers else role


def _users_own(name: str, setup: MethodSetup, components: Components, *, is_extra: bool) -> dict[str, str]:
    found = {}
    if is_extra and name in components.methods:
        found["method"] = name
    elif components.methods.is_replaced(setup.method.name):
        found["method"] = setup.method.name
    if setup.backbone and components.backbones.is_replaced(setup.backbone.name):
        found["backbone"] = setup.backbone.name
    return found


def _sweeps(setup: MethodSetup, sweep: Overrides, where: str) -> list[dict[str, object]]:
    return [
        {parameter: setup.checked(parameter, value, where)}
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


ROLES: dict[type[Method], Role] = {
    Random: "chance",
    Constant: "chance",
    Bias: "reference",
    Popularity: "reference",
    Naive: "baseline",
    MfOffset: "strong-baseline",
}
IN_EVERY_TABLE: tuple[Role, ...] = ("chance", "reference")  # as far as its protocol suits them

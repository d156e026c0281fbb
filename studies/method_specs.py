"""Lists a study's rows: each of its methods on each of its backbones, with the parameters to fix and to search.

`method_specs_of` is the entry point.
"""

from collections.abc import Iterable, Sequence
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

_WITHOUT_FEATURES = "-wo-features"  # the ending of the name of a method's second row, which gets no features
# What a row is for in its table. The three kinds of baseline are the plain models that gains can be measured from.
Role = Literal["method", "papers-baseline", "baseline", "strong-baseline", "reference", "chance"]
ROLES: dict[type[Method], Role] = {  # any other class has the role "method"
    Random: "chance",
    Constant: "chance",
    Bias: "reference",
    Popularity: "reference",
    Naive: "baseline",
    MfOffset: "strong-baseline",
}
IN_EVERY_TABLE: tuple[Role, ...] = ("chance", "reference")  # a table gets these rows unasked, if its protocol suits


@dataclass(frozen=True)
class MethodSpec:
    """One method on one backbone as a study asks for it, with its hyperparameters and its role in the comparison.

    It gives a result under each of the study's settings.
    """

    name: str  # the row's name: the method's own, or the one that the suite gives an extra row
    setup: MethodSetup
    sweeps: list[dict[str, object]]  # each holds one parameter with a value, which is set after tuning
    backbone_alone: MethodSetup | None  # `naive` on the same backbone, if this row's search starts from its best trial
    role: Role
    ablation_of: str  # the name of the method that this row is a changed form of, if any
    users_own: dict[str, str]  # under "method" and "backbone": the built-in name that the user's own code has taken

    @property
    def propensities(self) -> PropensityKind:
        """The source of the method's propensities, such as "true" or "from the log"; "" if unused or searched over."""
        if not issubclass(self.setup.method, Reweighted) or "propensity" in self.setup.space:
            return ""
        return PROPENSITY_KINDS.get(self.setup.start["propensity"], "from the log")

    def counterpart_with_true_propensities(self, others: Iterable["MethodSpec"]) -> str:
        """Return the name of this method's oracle counterpart: the same method run with the true propensities.

        Failing that, it is the nearest base class that is run with them. It may be this method itself. The name is
        empty if `others` has no counterpart, or if this method uses no propensities.
        """
        if not self.propensities:
            return ""
        if self.propensities == "true":
            return self.name
        with_true = {other.setup.method: other.name for other in others if other.propensities == "true"}
        for base in self.setup.method.__mro__:
            if base in with_true:
                return with_true[base]
        return ""


def method_specs_of(study: Study, components: Components, where: str, dataset_name: str = "") -> list[MethodSpec]:
    """Return a spec for each of the study's methods on each of its backbones.

    It refuses any name or parameter that the study has wrong, and needs no data for that. `where` names the study in
    those messages, and `dataset_name` picks its `space_on`.
    """
    study_backbones = [components.backbones.named(name) for name in study.backbones]
    space = shared_space(study, components, dataset_name)
    where_space = f"{where}, space_on.{dataset_name}" if dataset_name in study.space_on else f"{where}, space"
    sweep = _flatten_overrides(study.sweep, components)
    # Every known backbone is set up, so that a mistake in the space is refused even if no row has that backbone.
    naive_setups = {
        backbone: _default_setup(Naive, backbone, components).narrowed(_overrides_for(space, backbone), where_space)
        for backbone in components.backbones.values()
    }

    method_specs = []
    for name, method in methods_of(study, components, where).items():
        row_overrides = _flatten_overrides(study.extra_rows.get(name, {}), components)
        is_extra = row_overrides.pop("method", None) is not None
        for backbone in _backbones_of(method, study_backbones, components):
            setup = _default_setup(method, backbone, components)
            if backbone:
                setup = setup.narrowed(_overrides_for(space, backbone), where_space)
            setup = setup.narrowed(_overrides_for(row_overrides, backbone), f"{where}, variants, {name}")
            method_spec = MethodSpec(
                name=name,
                setup=setup,
                sweeps=_swept_values(setup, sweep, f"{where}, sweep"),
                backbone_alone=_warm_start(setup, naive_setups[backbone], study) if backbone else None,
                role="method" if is_extra else _role_of(setup, study),
                ablation_of=vars(method).get("ablation_of") or (method.name if is_extra else ""),
                users_own=_replaced_names(name, setup, components, is_extra=is_extra),
            )
            method_specs.append(method_spec)
    _require_known_parameters(sweep, method_specs, f"{where}, sweep")
    return method_specs


def methods_of(study: Study, components: Components, where: str) -> dict[str, type[Method]]:
    """Return the class of each method that the study runs, keyed by its name in the results table.

    Beside the methods that it names, a study gets the reference methods, its baseline, and usually plugins' methods.
    """
    registry = components.methods
    names = list(study.methods)
    if not names and not study.extra_rows:
        excluded = [registry.named(name) for name in study.exclude]
        names = [name for name, method in registry.items() if method not in excluded]
    if not study.has_fixed_methods:
        names += registry.from_plugins
    if study.baseline and study.baseline not in study.extra_rows:
        names.append(study.baseline if study.baseline in registry else study.baseline.removesuffix(_WITHOUT_FEATURES))
    references = [
        method.name for method, role in ROLES.items() if role in IN_EVERY_TABLE and registry[method.name] is method
    ]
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


def feature_backbone_specs(study: Study, components: Components, where: str, dataset_name: str) -> list[MethodSpec]:
    """Return a list with one extra method, `naive` on the study's backbone that reads features, or [] if not needed.

    That method uses the features even with a log alone.
    """
    if study.feature_backbone in ("", *study.backbones):
        return []
    on_feature_backbone = study.model_copy(update={"backbones": (study.feature_backbone,)})
    method_specs = method_specs_of(on_feature_backbone, components, where, dataset_name)
    return [replace(method_spec, role="method") for method_spec in method_specs if method_spec.name == Naive.name]


def add_ablations_without_features(method_specs: list[MethodSpec], study: Study) -> list[MethodSpec]:
    """Return the methods with a no-features ablation added after each method whose features are optional."""
    taken_names = {spec.name for spec in method_specs}
    rows = []
    for spec in method_specs:
        rows.append(spec)
        are_optional = spec.setup.method.uses_features and not spec.setup.needs_features
        name = spec.name + _WITHOUT_FEATURES
        if are_optional and spec.name not in study.extra_rows and name not in taken_names:
            rows.append(replace(spec, name=name, setup=replace(spec.setup, gets_features=False), ablation_of=spec.name))
    return rows


def shared_space(study: Study, components: Components, dataset_name: str) -> Overrides:
    """Return the hyperparameter values and search ranges that the study sets for every gradient-trained method.

    The parameters that are off by default are searched too, except under the papers' rules.
    """
    usual: Overrides = {} if study.follows_papers else dict.fromkeys(ON_REQUEST, "tune")
    on_every_dataset = _flatten_overrides(study.space, components)
    on_this_dataset = _flatten_overrides(study.space_on.get(dataset_name, {}), components)
    return usual | on_every_dataset | on_this_dataset


def _backbones_of(
    method: type[Method], study_backbones: list[type[Backbone]], components: Components
) -> Sequence[type[Backbone] | None]:
    """Return the backbones to run the method on: the one that it requires, the study's, or [None] if it uses none."""
    backbones = [components.backbones.named(method.only_backbone)] if method.only_backbone else study_backbones
    return backbones if issubclass(method, GradientMethod) else [None]


def _default_setup(method: type[Method], backbone: type[Backbone] | None, components: Components) -> MethodSetup:
    """Return the method on this backbone with its default hyperparameters and search ranges.

    It is given the ids of users and items if the method or the backbone is user-defined.
    """
    setup = MethodSetup.of(method, backbone)
    has_users_backbone = backbone is not None and components.backbones.is_users(backbone.name)
    return replace(setup, gets_ids=components.methods.is_users(method.name) or has_users_backbone)


def _warm_start(setup: MethodSetup, naive: MethodSetup, study: Study) -> MethodSetup | None:
    """Return `naive` if the search for `setup` should start from its best trial, and otherwise None.

    That helps only if both search some of the same parameters. And `naive` itself needs no second search.
    """
    shares_parameters = bool(set(naive.space) & set(setup.space))
    return naive if study.starts_from_backbone and shares_parameters and setup != naive else None


def _role_of(setup: MethodSetup, study: Study) -> Role:
    """Return the part that the method plays in a comparison, such as "baseline", "chance" or plain "method".

    Under the papers' rules, `naive` is their baseline unless it tunes `resting_score`.
    """
    role = ROLES.get(setup.method, "method")
    is_as_in_papers = study.follows_papers and "resting_score" not in setup.space
    return "papers-baseline" if role == "baseline" and is_as_in_papers else role


def _replaced_names(name: str, setup: MethodSetup, components: Components, *, is_extra: bool) -> dict[str, str]:
    """Return the built-in method and backbone names that the user has overridden in this setup, keyed by kind.

    The keys are "method" and "backbone".
    """
    replaced = {}
    if is_extra and name in components.methods:
        replaced["method"] = name
    elif components.methods.is_replaced(setup.method.name):
        replaced["method"] = setup.method.name
    if setup.backbone and components.backbones.is_replaced(setup.backbone.name):
        replaced["backbone"] = setup.backbone.name
    return replaced


def _swept_values(setup: MethodSetup, sweep: Overrides, where: str) -> list[dict[str, object]]:
    """Return a checked {parameter: value} for each value of the sweep, skipping parameters that the method lacks."""
    swept: list[dict[str, object]] = []
    for parameter, values in sweep.items():
        if parameter in setup.start:
            listed = values if isinstance(values, list) else [values]
            swept += [{parameter: setup.checked(parameter, value, where)} for value in listed]
    return swept


def _require_known_parameters(sweep: Overrides, method_specs: list[MethodSpec], where: str) -> None:
    """Refuse a swept parameter that none of the methods has."""
    known = {parameter for method_spec in method_specs for parameter in method_spec.setup.start}
    for parameter in sweep:
        if parameter not in known:
            raise InputError(f"{where}: {unknown('parameter', parameter, known)}")


def _flatten_overrides(overrides: Overrides, components: Components) -> Overrides:
    """Flatten a backbone's nested hyperparameters into dotted keys, such as lightgcn.layers.

    TOML reads such a key as a table within a table. Refuse a dotted key whose backbone is unknown.
    """
    flat: Overrides = {}
    for key, override in overrides.items():
        if key in components.backbones and isinstance(override, dict):
            flat |= {f"{key}.{name}": value for name, value in override.items()}
        else:
            flat[key] = override
    for key in flat:
        backbone_name, dot, _ = key.partition(".")
        if dot:
            components.backbones.named(backbone_name)
    return flat


def _overrides_for(overrides: Overrides, backbone: type[Backbone] | None) -> Overrides:
    """Drop the hyperparameter overrides that belong to other backbones. If `backbone` is None, keep them all."""
    if backbone is None:
        return overrides
    return {key: value for key, value in overrides.items() if "." not in key or key.startswith(f"{backbone.name}.")}

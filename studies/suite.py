"""Reading a suite file into studies and protocols."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, Field

from mnar.datasets.errors import InputError, unknown
from mnar.datasets.toml_file import Many, TomlTable, among, read_toml, validated
from mnar.studies.protocols.derived import DerivedProtocol
from mnar.studies.splitters.base import Source
from mnar.studies.splitters.full_matrix import EXPOSURE_RULES
from mnar.studies.splitters.known_exposure import Cause

_BUILT_IN = Path(__file__).parent / "suites"
_LARGEST_COUNT = 10_000
_USUAL_TRIALS = 20
_FINAL_FITS = 5  # of a row, over all splits
_GREATEST_STRENGTH = 4
FEWEST_VALIDATION_ROWS = 20
RULES = ("fair", "papers")


def checked_count(what: str, count: Any) -> int:
    if type(count) is not int or not 1 <= count <= _LARGEST_COUNT:
        raise InputError(f"{what} must be a whole number from 1 to {_LARGEST_COUNT:,}, not {count!r}.")
    return count


def _share(share: float) -> float:
    if not 0 < share <= 1:
        raise ValueError(f"a share must be above 0 and at most 1, not {share:g}")
    return share


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


Distinct = AfterValidator(_distinct)
Count = Annotated[int, AfterValidator(lambda count: checked_count("the value", count))]
Share = Annotated[float, AfterValidator(_share)]
# Each parameter's value, list or range. Only its method knows its type, so `MethodSetup` checks these.
Overrides = dict[str, Any]


class Study(TomlTable):
    """A [[study]] table. An empty list stands for its key's default."""

    name: str
    title: str = ""
    datasets: Annotated[Many[str], Distinct] = ("coat",)
    only_on: Many[str] = ()  # whichever datasets a run names, the study passes over any other
    protocols: Annotated[Many[str], Distinct] = ("binary", "rating")
    methods: Many[str] = ()  # by default, every method that is not excluded
    exclude: Many[str] = ()
    keep_methods: bool = False
    where_possible: bool = False  # one of `methods` that cannot train on a dataset is left out, and not refused
    backbones: Annotated[Many[str], Distinct] = ("mf",)
    feature_backbone: str = ""  # on data with features, `naive` has a further row on this backbone
    metrics: Many[str] = ()  # by default, the protocol's columns
    trials: Count = _USUAL_TRIALS
    stated_seeds: Count | None = Field(default=None, alias="seeds")
    splits: Count = 5
    stated_rules: Annotated[str, among("value", RULES)] | None = Field(default=None, alias="rules")
    baseline: str = ""  # the row that others are measured against; by default tuned MF
    from_backbone: bool = True
    space: Overrides = Field(default_factory=dict)
    space_on: dict[str, Overrides] = Field(default_factory=dict)
    extra_rows: dict[str, Overrides] = Field(default_factory=dict, alias="variants")
    sweep: Overrides = Field(default_factory=dict)
    validation: Annotated[Many[Annotated[str, among("value", get_args(Source))]], Distinct] = ("unbiased",)
    equal_rows: bool = False
    score_all: bool = False
    log_alone: bool = False
    ranking: Annotated[str, among("value", ("test-items", "catalogue"))] = "test-items"
    log_shares: Annotated[Many[Share], Distinct] = ()
    budgets: Annotated[Many[Annotated[int, Field(ge=FEWEST_VALIDATION_ROWS)]], Distinct] = ()
    ratios: Annotated[Many[Annotated[Share, Field(lt=1)]], Distinct] = ()
    exposure: Annotated[str, among("value", EXPOSURE_RULES)] = "positive"
    strengths: Annotated[Many[Annotated[float, Field(ge=0, le=_GREATEST_STRENGTH)]], Distinct] = ()
    rises_with: Annotated[Many[Annotated[str, among("value", get_args(Cause))]], Distinct] = ("both",)
    improvement: str = ""
    published: bool = False
    _asked_columns: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self._asked_columns or self.metrics

    def showing(self, columns: tuple[str, ...]) -> "Study":
        """Other columns of the same fits: unlike its own `metrics`, they have no say in what selects."""
        changed = self.model_copy()
        changed._asked_columns = columns
        return changed

    def runs_on(self, dataset_name: str) -> bool:
        return not self.only_on or dataset_name in self.only_on

    @property
    def seeds(self) -> int:
        return self.stated_seeds or math.ceil(_FINAL_FITS / self.splits)

    @property
    def follows_papers(self) -> bool:
        """Their figures can stand beside ours only if their rules made both."""
        return self.stated_rules == "papers" if self.stated_rules else self.published

    @property
    def starts_from_backbone(self) -> bool:
        """A single trial is the method's defaults, whatever the backbone's best."""
        return self.from_backbone and self.trials > 1

    @property
    def backbone_trials(self) -> int:
        """A start needs no more than the usual search, which longer ones then share."""
        return min(self.trials, _USUAL_TRIALS)

    @property
    def draws_its_log(self) -> bool:
        """From a full matrix."""
        return bool(self.ratios or self.strengths)

    @property
    def tests_on_all_random_rows(self) -> bool:
        return self.score_all or self.log_alone

    @property
    def has_fixed_rows(self) -> bool:
        """An ablation or a sweep, which `--methods` and plugins leave alone."""
        return self.keep_methods or bool(self.extra_rows) or bool(self.sweep)


@dataclass(frozen=True)
class Suite:
    file_name: str
    description: str
    studies: list[Study]
    protocols: list[DerivedProtocol]
    warnings: list[str]  # of settings that have no effect, whatever the run
    text: str
    is_built_in: bool

    def place_of(self, study: Study) -> str:
        return f"{self.file_name}, study {study.name}"


class _SuiteFile(TomlTable):
    description: str = ""
    study: Many[dict[str, Any]] = ()
    protocol: Many[dict[str, Any]] = ()


def built_in_suites() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def load_suite(name: str | Path) -> Suite:
    """A built-in suite by its name, or a file by its path."""
    path = Path(name).expanduser()
    if name in built_in_suites():
        path = _BUILT_IN / f"{name}.toml"
    elif not path.is_file() and path.suffix.lower() != ".toml":
        raise unknown("suite", str(name), built_in_suites())
    file = validated(_SuiteFile, read_toml(path), str(path))
    studies, warnings = [], []
    for number, entries in enumerate(file.study, 1):
        where = f"{path.name}, study {entries.get('name', number)}"
        empty = [key for key, value in entries.items() if value == [] and key in Study.known_keys()]
        studies.append(validated(Study, {key: entries[key] for key in entries if key not in empty}, where))
        if fault := _contradiction(studies[-1]):
            raise InputError(f"{where}: {fault}")
        warnings += [f"{where}: '{key}' is an empty list, so its default applies." for key in empty]
        warnings += [f"{where}: {cause}" for cause in _ignored_keys(studies[-1])]
    if not studies or len({study.name for study in studies}) < len(studies):
        raise InputError(f"{path}: a suite needs one or more [[study]] tables, each with a name of its own")
    protocols = [
        validated(DerivedProtocol, entries, f"{path.name}, protocol {entries.get('name', number)}")
        for number, entries in enumerate(file.protocol, 1)
    ]
    text = path.read_text(encoding="utf-8-sig")
    return Suite(path.name, file.description, studies, protocols, warnings, text, name in built_in_suites())


def _contradiction(study: Study) -> str:
    if study.tests_on_all_random_rows and ("unbiased" in study.validation or study.draws_its_log):
        key = "score_all" if study.score_all else "log_alone"
        return (
            f"'{key}' leaves no random rows for validation, "
            "so it needs validation = \"log\" and no 'ratios' or 'strengths'."
        )
    if study.budgets and "unbiased" not in study.validation:
        return "'budgets' varies the number of random rows used for validation, so it needs validation = \"unbiased\"."
    if study.strengths and "exposure" in study.model_fields_set:
        return (
            "'exposure' and 'strengths' cannot be combined, since they are two ways to draw a log. "
            "With 'strengths', use 'rises_with' instead."
        )
    if study.ratios and not study.strengths and "weighted-log" in study.validation:
        return (
            "a log that is drawn by 'ratios' has no propensities to weight by, "
            'so validation cannot be "weighted-log".'
        )
    return ""


def _ignored_keys(study: Study) -> list[str]:
    causes = [f"sweep.{name} is an empty list, so it is not swept." for name in study.sweep if study.sweep[name] == []]
    if study.exclude and (study.methods or study.extra_rows):
        causes.append(f"'exclude' is ignored when '{'methods' if study.methods else 'variants'}' is set.")
    if "exposure" in study.model_fields_set and not study.ratios:
        causes.append("'exposure' is ignored without 'ratios'.")
    if "rises_with" in study.model_fields_set and not study.strengths:
        causes.append("'rises_with' is ignored without 'strengths'.")
    return causes

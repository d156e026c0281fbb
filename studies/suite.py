"""Reads a suite's TOML file into its studies and protocols. `load_suite` is the entry point."""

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
USUAL_TRIALS = 20
_FINAL_FITS = 5  # a row has at least so many over all its splits, unless the study sets `seeds`
LARGEST_AVERAGE = 50  # a worker holds all the models of an average in memory at once
_GREATEST_STRENGTH = 4
FEWEST_VALIDATION_ROWS = 20
RULES = ("fair", "papers")


def checked_count(what: str, count: Any, largest: int = _LARGEST_COUNT) -> int:
    """Return `count`, and refuse anything but a whole number from 1 to `largest`. `what` names it in the message."""
    if type(count) is not int or not 1 <= count <= largest:
        raise InputError(f"{what} must be a whole number from 1 to {largest:,}, not {count!r}.")
    return count


def _checked_share(share: float) -> float:
    """Return `share`, and refuse one that is not above 0 and at most 1."""
    if not 0 < share <= 1:
        raise ValueError(f"a share must be above 0 and at most 1, not {share:g}")
    return share


def _without_repeats(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


Distinct = AfterValidator(_without_repeats)
Count = Annotated[int, AfterValidator(lambda count: checked_count("the value", count))]
Share = Annotated[float, AfterValidator(_checked_share)]
# A value, a list or a range for each parameter. Only the method knows their types, so `MethodSetup` checks them.
Overrides = dict[str, Any]


class Study(TomlTable):
    """One experiment, as a [[study]] section of a suite's TOML file describes it.

    docs/reference/suites.md explains every key. An empty list in the file means the key's default.
    """

    name: str
    title: str = ""
    datasets: Annotated[Many[str], Distinct] = ("coat",)
    only_on: Many[str] = ()  # the study is skipped on any other dataset that a run names
    protocols: Annotated[Many[str], Distinct] = ("binary", "rating")
    methods: Many[str] = ()  # by default, every method that is not excluded
    exclude: Many[str] = ()
    keep_methods: bool = False  # --methods and plugins do not change its methods
    where_possible: bool = False  # a named method that cannot train on a dataset is left out, instead of refused
    backbones: Annotated[Many[str], Distinct] = ("mf",)
    feature_backbone: str = ""  # on data with features, `naive` has a further row on this backbone
    metrics: Many[str] = ()  # by default, the protocol's columns
    trials: Count = USUAL_TRIALS
    stated_seeds: Count | None = Field(default=None, alias="seeds")
    splits: Count = 5
    # A final fit is the mean prediction of this many models, one for each of the search's best trials.
    average: Annotated[int, AfterValidator(lambda count: checked_count("the value", count, LARGEST_AVERAGE))] = 1
    stated_rules: Annotated[str, among("value", RULES)] | None = Field(default=None, alias="rules")
    baseline: str = ""  # the row that others are measured against; by default tuned MF
    from_backbone: bool = True  # some trials of each search start from the best parameters of the backbone alone
    space: Overrides = Field(default_factory=dict)  # the values and ranges for every gradient method
    space_on: dict[str, Overrides] = Field(default_factory=dict)  # more entries of `space`, for single datasets
    extra_rows: dict[str, Overrides] = Field(default_factory=dict, alias="variants")
    sweep: Overrides = Field(default_factory=dict)  # the values to give each parameter after tuning
    validation: Annotated[Many[Annotated[str, among("value", get_args(Source))]], Distinct] = ("unbiased",)
    equal_rows: bool = False  # every method gives up the rows that any other gives up
    score_all: bool = False  # every random row is a test row
    log_alone: bool = False  # every random row is a test row, and so are some held-out rows of the log
    ranking: Annotated[str, among("value", ("test-items", "catalogue"))] = "test-items"
    log_shares: Annotated[Many[Share], Distinct] = ()
    # The numbers of random rows that methods may use for tuning and training.
    budgets: Annotated[Many[Annotated[int, Field(ge=FEWEST_VALIDATION_ROWS)]], Distinct] = ()
    # The next four draw the log from a full matrix. `ratios` vary its size, and `strengths` vary its bias.
    ratios: Annotated[Many[Annotated[Share, Field(lt=1)]], Distinct] = ()
    exposure: Annotated[str, among("value", EXPOSURE_RULES)] = "positive"
    strengths: Annotated[Many[Annotated[float, Field(ge=0, le=_GREATEST_STRENGTH)]], Distinct] = ()
    rises_with: Annotated[Many[Annotated[str, among("value", get_args(Cause))]], Distinct] = ("both",)
    improvement: str = ""  # the table ends with this method's gain over the best other method
    published: bool = False  # the table shows the papers' scores beside ours
    _asked_columns: tuple[str, ...] = ()  # the columns that the run asks for, in place of `metrics`

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the metrics that the study's results tables show, or () for the protocol's default metrics."""
        return self._asked_columns or self.metrics

    def with_shown_columns(self, columns: tuple[str, ...]) -> "Study":
        """Return a copy of the study whose results tables show these metrics, without changing its tuning metric.

        The study's own `metrics`, in contrast, can change it.
        """
        changed = self.model_copy()
        changed._asked_columns = columns
        return changed

    def runs_on(self, dataset_name: str) -> bool:
        """Whether the study may run on this dataset: its `only_on` list is empty, or names the dataset."""
        return not self.only_on or dataset_name in self.only_on

    @property
    def seeds(self) -> int:
        """The number of random seeds with which each tuned method is trained and tested in each split."""
        return self.stated_seeds or math.ceil(_FINAL_FITS / self.splits)

    @property
    def follows_papers(self) -> bool:
        """Whether the study tunes and scores as the published papers did, and not by this benchmark's own rules.

        A `published` study does by default, to make the scores comparable.
        """
        return self.stated_rules == "papers" if self.stated_rules else self.published

    @property
    def starts_from_backbone(self) -> bool:
        """Whether each method's search is warm-started from the best hyperparameters of its backbone tuned alone.

        A single trial always has the method's defaults.
        """
        return self.from_backbone and self.trials > 1

    @property
    def backbone_trials(self) -> int:
        """The number of trials for tuning the plain backbone, whose best trial warm-starts each method's search.

        It is at most the usual number, which is enough for a start, and lets longer searches share those trials.
        """
        return min(self.trials, USUAL_TRIALS)

    @property
    def draws_its_log(self) -> bool:
        """Whether the study simulates its log from a fully observed matrix, in place of the dataset's own log."""
        return bool(self.ratios or self.strengths)

    @property
    def tests_on_all_random_rows(self) -> bool:
        """Whether every randomly shown row is a test row, which leaves none for tuning or training."""
        return self.score_all or self.log_alone

    @property
    def has_fixed_methods(self) -> bool:
        """Whether the study's list of methods is fixed, so that `--methods` and plugins do not change it.

        It is fixed in an ablation or a sweep.
        """
        return self.keep_methods or bool(self.extra_rows) or bool(self.sweep)


@dataclass(frozen=True)
class Suite:
    """The validated contents of a suite file, which is a TOML file of studies (experiments) and protocols."""

    file_name: str
    description: str
    studies: list[Study]
    protocols: list[DerivedProtocol]
    warnings: list[str]  # they name the keys that have no effect, whatever the run
    text: str  # the file as it was written
    is_built_in: bool

    def location_of_study(self, study: Study) -> str:
        """Return the words that locate a study in a message, such as "mine.toml, study sweep"."""
        return f"{self.file_name}, study {study.name}"


class _SuiteFile(TomlTable):
    """The top level of a suite's TOML file, with its [[study]] and [[protocol]] sections not yet validated.

    They are checked one by one later, so that an error can name its section.
    """

    description: str = ""
    study: Many[dict[str, Any]] = ()
    protocol: Many[dict[str, Any]] = ()


def built_in_suites() -> list[str]:
    """Return the names of the suites (TOML files of experiments) that come with the package."""
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def load_suite(name: str | Path) -> Suite:
    """Read and check a built-in suite by its name, or a suite file by its path."""
    path = Path(name).expanduser()
    if name in built_in_suites():
        path = _BUILT_IN / f"{name}.toml"
    elif not path.is_file() and path.suffix.lower() != ".toml":
        raise unknown("suite", str(name), built_in_suites())
    file = validated(_SuiteFile, read_toml(path), str(path))
    studies, warnings = [], []
    for number, entries in enumerate(file.study, 1):
        study, study_warnings = _read_study(entries, f"{path.name}, study {entries.get('name', number)}")
        studies.append(study)
        warnings += study_warnings
    if not studies or len({study.name for study in studies}) < len(studies):
        raise InputError(f"{path}: a suite needs one or more [[study]] tables, each with a name of its own")
    protocols = [
        validated(DerivedProtocol, entries, f"{path.name}, protocol {entries.get('name', number)}")
        for number, entries in enumerate(file.protocol, 1)
    ]
    text = path.read_text(encoding="utf-8-sig")
    return Suite(path.name, file.description, studies, protocols, warnings, text, name in built_in_suites())


def _read_study(entries: dict[str, Any], where: str) -> tuple[Study, list[str]]:
    """Parse one [[study]] section of a suite file, and return it with warnings about its keys that have no effect."""
    empty_keys = [key for key, value in entries.items() if value == [] and key in Study.known_keys()]
    study = validated(Study, {key: entries[key] for key in entries if key not in empty_keys}, where)
    if contradiction := _find_contradiction(study):
        raise InputError(f"{where}: {contradiction}")
    warnings = [f"'{key}' is an empty list, so its default applies." for key in empty_keys]
    warnings += _ignored_key_warnings(study)
    return study, [f"{where}: {warning}" for warning in warnings]


def _find_contradiction(study: Study) -> str:
    """Return a message about the first keys of the study that contradict each other, or "" if none do."""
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


def _ignored_key_warnings(study: Study) -> list[str]:
    """Return a warning for each key of the study that has no effect."""
    empty_sweeps = [name for name, values in study.sweep.items() if values == []]
    warnings = [f"sweep.{name} is an empty list, so it is not swept." for name in empty_sweeps]
    if study.exclude and (study.methods or study.extra_rows):
        warnings.append(f"'exclude' is ignored when '{'methods' if study.methods else 'variants'}' is set.")
    if "exposure" in study.model_fields_set and not study.ratios:
        warnings.append("'exposure' is ignored without 'ratios'.")
    if "rises_with" in study.model_fields_set and not study.strengths:
        warnings.append("'rises_with' is ignored without 'strengths'.")
    return warnings

"""`Options` holds what a run is asked to do, whether it comes from the command line or from Python."""

import json
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from mnar.datasets.errors import InputError, unknown

A_DATAFRAME = "<a DataFrame>"  # what a recorded flag or command shows in place of a DataFrame
# The options that say only where and how fast a run goes, and so change no result
_WHERE_AND_HOW_FAST = ("jobs", "scheduler", "data_dir", "offline", "out", "debug")
# The options that take a file of data or a DataFrame
FILES = ("train", "test", "validation", "user_features", "item_features")
# The options that describe the user's own data, and so need --train
_ABOUT_OWN_DATA = (
    "test", "validation", "user_features", "item_features", "feature_types", "random_column", "biased_test", "columns",
    "positive_labels", "label_range",
)  # fmt: skip
# The flags that decide a run's rows and scores. Its suite and plugins are recorded by their content.
RECORDED = (
    "datasets", "methods", "backbones", "metrics", "train", *_ABOUT_OWN_DATA, "split", "positive_above", "protocol",
    "trials", "seeds", "splits", "average", "rules", "baseline", "scores", "slice_by",
)  # fmt: skip


@dataclass(frozen=True)
class Options:
    """The options of a command, with a field for each flag of `bench run`. Plainly wrong values are refused."""

    suite: str | Path | None = None
    datasets: Sequence[str] = ()
    methods: Sequence[str] = ()
    backbones: Sequence[str] = ()
    metrics: Sequence[str] = ()
    plugins: Sequence[Any] = ()  # files and classes
    # Each of the next five fields is a path or a DataFrame.
    train: Any = None
    test: Any = None
    validation: Any = None
    user_features: Any = None
    item_features: Any = None
    feature_types: Mapping[str, Any] | str | None = None
    random_column: str | int | None = None
    biased_test: bool | None = None
    split: str | None = None
    columns: Mapping[str, str | int] | None = None
    positive_above: float | None = None
    positive_labels: Sequence[str] | None = None
    label_range: tuple[float, float] | None = None
    protocol: str | None = None
    trials: int | None = None
    seeds: int | None = None
    splits: int | None = None
    average: int | None = None
    rules: str | None = None
    baseline: str | None = None
    scores: Sequence[tuple[str, Any]] = ()  # each row's name, with a path or a DataFrame
    write_pairs: str | Path | None = None
    slice_by: Sequence[str] = ()
    tuned: str | Path | None = None
    jobs: int | None = None
    device: str = "auto"
    scheduler: str | None = None
    time_limit: float | None = None
    data_dir: str | Path | None = None
    offline: bool = False
    out: str | Path = "runs"
    dry_run: bool = False
    debug: bool = False

    def __post_init__(self) -> None:
        if self.device not in ("auto", "cpu", "cuda"):
            raise unknown("device", self.device, ("auto", "cpu", "cuda"))
        if self.time_limit is not None and not 0 < self.time_limit < math.inf:
            raise InputError("--time-limit must be a positive number of seconds.")
        if self.label_range is not None and len(self.label_range) != 2:
            raise InputError("--label-range needs two numbers, such as 0,10.")
        if self.test is not None and self.random_column is not None:
            raise InputError("--random-column replaces --test, so give only one of them.")
        if self.split not in (None, "random", "time"):
            raise unknown("split", str(self.split), ("random", "time"))
        if self.positive_labels is not None and not self.positive_labels:
            raise InputError("--positive-labels needs at least one label.")
        if self.positive_labels and (self.positive_above is not None or self.label_range):
            raise InputError(
                "--positive-labels turns the labels into 0 and 1, so it cannot be used with --positive-above or "
                "--label-range."
            )
        if len(dict(self.scores)) < len(self.scores):
            raise InputError("Two --scores have the same name. Give each its own name.")

    def require_train_for_its_flags(self) -> None:
        """Refuse a flag that describes the user's own data, such as --test, if there is no --train."""
        for name in _ABOUT_OWN_DATA:
            is_about_scores = name == "columns" and list(self.columns or ()) == ["score"]
            if self._is_set(name) and not self.has_own_data and not is_about_scores:
                raise InputError(f"{_flag_name(name)} describes your own data, so it needs --train too.")

    @property
    def has_own_data(self) -> bool:
        """Whether the user gave a log of their own with --train."""
        return self.train is not None

    @property
    def files(self) -> list[Any]:
        """Every data input given, as a path or a DataFrame: train, test, validation, features and --scores."""
        inputs = [*(getattr(self, name) for name in FILES), *(file for _, file in self.scores)]
        return [file for file in inputs if file is not None]

    @property
    def paths(self) -> list[Path]:
        """The files that these options name as input: data, plugins and a suite."""
        named = (*self.files, *self.plugins, self.suite)
        return [Path(file).expanduser() for file in named if isinstance(file, str | os.PathLike)]

    @property
    def describes_data(self) -> bool:
        """Whether any option about the user's own data is set, such as --train, --columns or --positive-above."""
        return any(self._is_set(name) for name in ("train", "positive_above", *_ABOUT_OWN_DATA))

    def flags(self) -> dict[str, Any]:
        """Return the non-default options that affect a run's results (those in `RECORDED`), as JSON values."""
        values = {name: getattr(self, name) for name in RECORDED}
        stated = {
            name: value
            for name, value in values.items()
            if _as_flag_text(value) != _as_flag_text(getattr(Options, name))
        }
        return dict(json.loads(json.dumps(stated, default=_as_flag_text)))

    def command(self, name: str = "run") -> str:
        """Return the `bench` command line for these options, without flags that change no result, such as --jobs."""
        words = ["bench", name]
        for field in fields(self):
            value = getattr(self, field.name)
            if (
                value is None
                or _as_flag_text(value) == _as_flag_text(field.default)
                or field.name in _WHERE_AND_HOW_FAST
            ):
                continue
            if field.name == "plugins":
                for plugin in value:
                    words += ["--plugin", _plugin_argument(plugin)]
            elif field.name == "scores":
                for row, file in value:
                    words += ["--scores", f"{row}={_as_flag_text(file)}"]
            elif field.name == "biased_test" and not value:
                words.append("--random-test")
            elif value is True:
                words.append(_flag_name(field.name))
            else:
                words += [_flag_name(field.name), _as_flag_text(value)]
        return shlex.join(words)

    def _is_set(self, name: str) -> bool:
        """Whether the option was given. It is compared with its default by identity, since it may be a DataFrame."""
        return getattr(self, name) is not getattr(Options, name)


def parse_columns_flag(text: str) -> dict[str, str | int]:
    """Parse --columns, such as user=A,item=B,label=3, into a dict from user, item etc. to a column name or number."""
    entries = [[side.strip() for side in entry.split("=", 1)] for entry in text.split(",") if entry.strip()]
    columns = {entry[0].lower(): name_or_position(entry[-1]) for entry in entries if len(entry) == 2}
    if not columns or len(columns) < len(entries):
        raise InputError(f"--columns must name each role once, as in user=A,item=B,label=C, not '{text}'.")
    return columns


def split_on_commas(text: str) -> tuple[str, ...]:
    """Split a text of the form A,B into its parts, without spaces around them and without empty ones."""
    return tuple(label.strip() for label in text.split(",") if label.strip())


def name_and_file(text: str) -> tuple[str, Path]:
    """Parse a --scores value, NAME=FILE, into an external system's name and the path of its file of scores."""
    name, _, file = (side.strip() for side in text.partition("="))
    if not name or not file:
        raise InputError(f"--scores needs a name and a file, as in production=scores.csv, not '{text}'.")
    return name, Path(file).expanduser()


def name_or_position(text: str) -> str | int:
    """Return a column's position if the text is a whole number, and otherwise the text, which is the column's name."""
    return int(text) if text.isdecimal() else text


def _flag_name(name: str) -> str:
    """Return an option's command-line flag, such as --data-dir for `data_dir`."""
    return f"--{name.replace('_', '-')}"


def _as_flag_text(value: Any) -> str:
    """Return an option's value as it would be typed after its flag."""
    if isinstance(value, Mapping):
        return ",".join(f"{key}={entry}" for key, entry in value.items())
    if isinstance(value, tuple | list):
        return ",".join(map(str, value))
    return A_DATAFRAME if hasattr(value, "columns") else str(value)


def _plugin_argument(plugin: Any) -> str:
    """Return what follows --plugin in a command: the plugin's path, or a placeholder if it came as a Python object."""
    if isinstance(plugin, str | Path):
        return str(plugin)
    return f"<the file of {plugin.__name__ if isinstance(plugin, type) else plugin.name}>"

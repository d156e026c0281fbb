"""The flags that several commands share, and their values as `Options` has them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from mnar.bench.options import Options, columns_in, labels_in, name_and_file, name_or_position
from mnar.datasets.errors import InputError

Out = Annotated[Path, Option(metavar="DIR", help="Folder of the store and the report.")]
DataDir = Annotated[Path | None, Option(metavar="DIR", help="Folder of the datasets [env: BENCH_DATA_DIR].")]
Offline = Annotated[bool, Option("--offline", help="Never download [env: BENCH_OFFLINE=1].")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A file with your own method, backbone or metric; may repeat."),
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to train.")]
Baseline = Annotated[str | None, Option(metavar="NAME", help="The row to measure others against. Default: naive (MF).")]
Names = Annotated[list[str] | None, Option(metavar="A,B", help="Replaces each study's list.")]
Only = Annotated[list[str] | None, Option(metavar="A,B", help="Keep only their rows.")]
Scores = Annotated[list[str] | None, Option(metavar="NAME=FILE", help="A row of any system's scores; may repeat.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Worker processes. Default: all cores.")]
Which = Annotated[str | None, Option(metavar="NAME", help="Needed if the method has a row in several.")]

Train = Annotated[Path | None, Option(metavar="FILE", help="Your own biased log.")]
Test = Annotated[Path | None, Option(metavar="FILE", help="Randomly shown rows, if you have any.")]
Validation = Annotated[Path | None, Option(metavar="FILE", help="Rows to tune on, in place of a share of the others.")]
UserFeatures = Annotated[Path | None, Option(metavar="FILE", help="A row for each user of --train.")]
ItemFeatures = Annotated[Path | None, Option(metavar="FILE", help="A row for each item of --train.")]
FeatureTypes = Annotated[
    list[str] | None,
    Option(metavar="user.A=TYPE,item.B=TYPE", help="Columns' types: number, category, tags, vector, date or ignore."),
]
RandomColumn = Annotated[
    str | None, Option(metavar="NAME[=VALUE]", help="Marks the randomly shown rows of --train. Replaces --test.")
]
BiasedTest = Annotated[
    bool | None,
    Option("--biased-test/--random-test", help="Whether the test rows are a random sample. Default: as they look."),
]
Split = Annotated[Literal["random", "time"] | None, Option(help="Of a log alone. Default: time, if it has times.")]
Columns = Annotated[
    list[str] | None,
    Option(metavar="user=A,item=B,label=C", help="By name, or by position from 1. Also time, propensity and score."),
]
PositiveAbove = Annotated[float | None, Option(metavar="X", help="Labels above X are positive.")]
PositiveLabels = Annotated[list[str] | None, Option(metavar="A,B", help="Of labels that are words.")]
LabelRange = Annotated[str | None, Option(metavar="LOW,HIGH", help="The scale of your labels.")]


def as_options(typed: Mapping[str, Any]) -> Options:
    """Each flag is a field of `Options`."""
    given = {name: value for name, value in typed.items() if value is not None}
    return Options(**given | {name: read(given[name]) for name, read in _READ.items() if name in given})


def names_in(given: list[str] | None) -> tuple[str, ...]:
    names = tuple(name.strip() for text in given or () for name in text.split(",") if name.strip())
    if given and not names:
        raise InputError("--datasets, --methods, --backbones, --metrics and --slice-by each need at least one name.")
    return names


def _range_in(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--label-range takes two numbers, such as 0,10, not '{text}'.") from None
    return low, high


_READ: dict[str, Any] = {
    **dict.fromkeys(("datasets", "methods", "backbones", "metrics", "slice_by"), names_in),
    "plugins": tuple,
    "scores": lambda texts: tuple(map(name_and_file, texts)),
    "random_column": name_or_position,
    "columns": lambda texts: columns_in(",".join(texts)),
    "feature_types": ",".join,
    "positive_labels": lambda texts: labels_in(",".join(texts)),
    "label_range": _range_in,
}

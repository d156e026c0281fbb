"""This module declares the flags that become fields of `Options`, with their help, and parses their text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option
from typer.core import TyperCommand

from mnar.bench.options import Options, name_and_file, name_or_position, parse_columns_flag, split_on_commas
from mnar.datasets.errors import InputError

Out = Annotated[Path, Option(metavar="DIR", help="The run's folder, which holds its results and its report.")]
DataDir = Annotated[
    Path | None, Option(metavar="DIR", help="The folder that holds the datasets. Or set BENCH_DATA_DIR.")
]
Offline = Annotated[bool, Option("--offline", help="Never download a dataset. Or set BENCH_OFFLINE=1.")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", metavar="FILE", help="A Python file with your own method, backbone or metric. May be repeated."),
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"],
    Option(help="Where to train. Under auto, a run uses a GPU only for a large log."),
]
Baseline = Annotated[
    str | None,
    Option(metavar="NAME", help="The method that gains are measured from. Default: the suite's, usually naive (MF)."),
]
Scores = Annotated[
    list[str] | None,
    Option(metavar="NAME=FILE", help="Another system's scores, which become a row of the table. May be repeated."),
]
Jobs = Annotated[int | None, Option(metavar="N", help="The number of worker processes. Default: one for each core.")]
# The flags that describe the user's own data
Train = Annotated[
    Path | None, Option(metavar="FILE", help="Your log: what users chose to rate or click, as user, item and label.")
]
Test = Annotated[Path | None, Option(metavar="FILE", help="Your labels of items that were shown at random, if any.")]
Validation = Annotated[
    Path | None, Option(metavar="FILE", help="The rows to tune on. Default: a share of --test, or else of --train.")
]
UserFeatures = Annotated[Path | None, Option(metavar="FILE", help="A table with each user's id and features.")]
ItemFeatures = Annotated[Path | None, Option(metavar="FILE", help="A table with each item's id and features.")]
FeatureTypes = Annotated[
    list[str] | None,
    Option(
        metavar="user.A=TYPE,item.B=TYPE",
        help="How to read a column of features: as number, category, tags, vector or date, or ignore it.",
    ),
]
RandomColumn = Annotated[
    str | None,
    Option(
        metavar="NAME[=VALUE]", help="The column of --train that marks randomly shown rows. Use it in place of --test."
    ),
]
BiasedTest = Annotated[
    bool | None,
    Option(
        "--biased-test/--random-test",
        help="Say whether the test items were shown at random. Default: a check of the data decides.",
    ),
]
Split = Annotated[
    Literal["random", "time"] | None,
    Option(help="How to hold out test rows when there is no --test. Default: by time, if the log has times."),
]
Columns = Annotated[
    list[str] | None,
    Option(
        metavar="user=A,item=B,label=C",
        help="Which column is which, by name or by position from 1. You can also name time, propensity and score.",
    ),
]
PositiveAbove = Annotated[
    float | None,
    Option(metavar="X", help="A label above X is a like. Default: 3 for stars, and 0 for labels of 0 and 1."),
]
PositiveLabels = Annotated[
    list[str] | None, Option(metavar="A,B", help="The labels that count as likes, if your labels are words.")
]
LabelRange = Annotated[
    str | None,
    Option(metavar="LOW,HIGH", help="The lowest and highest possible label. Default: 1,5 for stars, or the log's."),
]
# The flags that only `bench run` has
Suite = Annotated[
    str | None,
    Option(
        metavar="NAME|FILE",
        help="The set of studies to run; see 'bench list suites'. "
        "Default: shortlist with --train, leaderboard with --datasets, and otherwise demo.",
    ),
]
Datasets = Annotated[list[str] | None, Option(metavar="A,B", help="Run on these datasets, in place of the suite's.")]
Methods = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help="Run these methods, in place of the suite's; see 'bench list methods'. "
        "A few simple references, such as popularity, are always added.",
    ),
]
Backbones = Annotated[
    list[str] | None, Option(metavar="A,B", help="The models that the methods train, such as mf or ncf.")
]
Metrics = Annotated[
    list[str] | None, Option(metavar="A,B", help="The metrics to show. The first one ranks the methods.")
]
Protocol = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Run only this protocol: binary for likes, rating for ratings, or implicit for clicks.",
    ),
]
Trials = Annotated[
    int | None, Option(metavar="N", help="How many sets of parameters each method tries in each split. Usually 20.")
]
Seeds = Annotated[
    int | None,
    Option(
        metavar="N",
        help="The number of final fits in each split. Default: enough for five in total.",
    ),
]
Splits = Annotated[
    int | None,
    Option(
        metavar="N",
        help="How many times to repeat the tuning and testing, with new validation rows. "
        "Usually 5. A single split gives no verdicts.",
    ),
]
Average = Annotated[
    int | None,
    Option(
        metavar="N",
        help="Score the mean prediction of N models, one for each of a method's N best trials. "
        "That steadies the scores. Usually 1.",
    ),
]
Rules = Annotated[
    Literal["fair", "papers"] | None,
    Option(
        help="With 'papers', likes are tuned by AUC, and the test keeps pairs that are also in the log. "
        "Most suites use 'fair', which does neither."
    ),
]
WritePairs = Annotated[
    Path | None,
    Option(metavar="FILE", help="Do not run, but write the user-item pairs that a file for --scores must score."),
]
SliceBy = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help="Also score groups of users or items: by activity, popularity or a feature such as user.age.",
    ),
]
Tuned = Annotated[
    str | None,
    Option(
        metavar="published|FILE",
        help="Reuse tuned parameters from the published runs or from a trials.csv, and search only for the rest.",
    ),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Train on the Dask cluster whose scheduler has this address.")
]
TimeLimit = Annotated[
    float | None, Option(metavar="SECONDS", help="Stop any fit that takes longer, and mark its method as failed.")
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show what would be trained and how long it would take, and write nothing.")
]
Debug = Annotated[
    bool, Option("--debug", help="Train in this process, so that you get full tracebacks and breakpoint() works.")
]
# The sections of `bench run --help`, each with its flags
GROUPS = {
    "What to run": ("suite", "datasets", "methods", "backbones", "plugins", "protocol"),
    "Your own data": (
        "train", "test", "validation", "random_column", "biased_test", "split", "columns", "positive_above",
        "positive_labels", "label_range", "user_features", "item_features", "feature_types",
    ),
    "Tuning": ("trials", "splits", "seeds", "average", "rules", "tuned"),
    "What to compare": ("metrics", "baseline", "scores", "write_pairs", "slice_by"),
    "Folders": ("out", "data_dir", "offline"),
    "Workers": ("jobs", "device", "scheduler", "time_limit"),
    "Checks": ("dry_run", "debug"),
}  # fmt: skip


def as_options(flag_values: Mapping[str, Any]) -> Options:
    """Parse a command's flags into `Options`, which has a field for each. A flag that is None keeps its default."""
    stated = {name: value for name, value in flag_values.items() if value is not None}
    parsed = {name: parse(stated[name]) for name, parse in _PARSERS.items() if name in stated}
    return Options(**stated | parsed)


def names_in(texts: list[str] | None) -> tuple[str, ...]:
    """Return the names that a flag lists. The flag may be repeated, and each of its texts may have the form A,B."""
    names = tuple(name.strip() for text in texts or () for name in text.split(",") if name.strip())
    if texts and not names:
        raise InputError("--datasets, --methods, --backbones, --metrics and --slice-by each need at least one name.")
    return names


def _parse_label_range(text: str) -> tuple[float, float]:
    """Parse --label-range, which has the form LOW,HIGH."""
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise InputError(f"--label-range takes two numbers, such as 0,10, not '{text}'.") from None
    return low, high


_PARSERS: dict[str, Any] = {
    **dict.fromkeys(("datasets", "methods", "backbones", "metrics", "slice_by"), names_in),
    "plugins": tuple,
    "scores": lambda texts: tuple(map(name_and_file, texts)),
    "random_column": name_or_position,
    "columns": lambda texts: parse_columns_flag(",".join(texts)),
    "feature_types": ",".join,
    "positive_labels": lambda texts: split_on_commas(",".join(texts)),
    "label_range": _parse_label_range,
}


class GroupedCommand(TyperCommand):
    """A typer command whose --help lists its flags under headings, such as "Tuning", as `GROUPS` assigns them."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the flags' help text, grouped under the headings of `GROUPS`."""
        records = {param.name: param.get_help_record(ctx) for param in self.get_params(ctx)}
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([records.pop(name) for name in names])
        with formatter.section("Help"):
            formatter.write_dl(list(records.values()))

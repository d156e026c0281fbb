"""The `bench` command. Each command imports what it needs, so that `bench report` never loads torch."""

import atexit
import gc
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from mnar.bench import flags
from mnar.bench.console import print_warning, writing_utf8
from mnar.bench.data_commands import data
from mnar.bench.flags import names_in
from mnar.bench.help_text import GroupedCommand
from mnar.bench.signals import stopping_on_signals
from mnar.datasets.errors import InputError

if TYPE_CHECKING:
    from mnar.reports.results import ResultTable

app = typer.Typer(
    help="Tune debiased recommenders alike, and judge them on randomly shown items.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(data, name="data")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        import importlib.metadata

        print(f"mnar-bench {importlib.metadata.version('mnar-bench')}")
        raise typer.Exit


@app.callback()
def _common_flags(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass  # it only declares the flags that stand before a command


@app.command(cls=GroupedCommand)
def run(
    suite: Annotated[
        str | None,
        Option(metavar="NAME|FILE", help="Default: demo; shortlist with --train; leaderboard with --datasets."),
    ] = None,
    datasets: flags.Names = None,
    methods: flags.Names = None,
    backbones: flags.Names = None,
    metrics: Annotated[list[str] | None, Option(metavar="A,B", help="The columns; the first ranks.")] = None,
    plugins: flags.Plugins = None,
    train: flags.Train = None,
    test: flags.Test = None,
    validation: flags.Validation = None,
    user_features: flags.UserFeatures = None,
    item_features: flags.ItemFeatures = None,
    feature_types: flags.FeatureTypes = None,
    random_column: flags.RandomColumn = None,
    biased_test: flags.BiasedTest = None,
    split: flags.Split = None,
    columns: flags.Columns = None,
    positive_above: flags.PositiveAbove = None,
    positive_labels: flags.PositiveLabels = None,
    label_range: flags.LabelRange = None,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="Keep only this protocol, such as binary or implicit.")
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Search trials per cell and split; usually 20.")] = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Final fits per split. Default: five in all.")] = None,
    splits: Annotated[
        int | None, Option(metavar="N", help="Independent runs; usually 5. One gives no verdict.")
    ] = None,
    rules: Annotated[
        Literal["fair", "papers"] | None, Option(help="The papers' select by AUC, and test pairs of the log too.")
    ] = None,
    baseline: flags.Baseline = None,
    scores: flags.Scores = None,
    write_pairs: Annotated[
        Path | None, Option(metavar="FILE", help="Instead of running, write the pairs that --scores must have.")
    ] = None,
    slice_by: Annotated[
        list[str] | None, Option(metavar="A,B", help="Who gains: by activity, popularity or a column of features.")
    ] = None,
    tuned: Annotated[
        str | None, Option(metavar="published|FILE", help="Take matching cells' parameters from there, unsearched.")
    ] = None,
    jobs: flags.Jobs = None,
    device: flags.Device = "auto",
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    time_limit: Annotated[float | None, Option(metavar="SECONDS", help="A longer fit fails its cell.")] = None,
    data_dir: flags.DataDir = None,
    offline: flags.Offline = False,
    out: flags.Out = Path("runs"),
    dry_run: Annotated[bool, Option("--dry-run", help="Show cells, fits and what is stored.")] = False,
    debug: Annotated[bool, Option("--debug", help="One process: full tracebacks, and breakpoint() works.")] = False,
) -> None:
    """Tune, score and report. Run it again to resume.

    \b
    A demo on simulated data, which takes about a minute:
      bench run
    Your own log, judged on items that were shown at random:
      bench run --train log.csv --test random.csv
    Your own method, beside the published leaderboard:
      bench run --datasets coat --plugin my-loss.py --tuned published
    """
    options = flags.as_options(locals())
    try:
        from mnar.bench.preflight import checked_data

        files = checked_data(options)
        from mnar.bench.runner import execute

        outcome = execute(options, files, print_warning)
    except InputError as error:
        if error.__cause__ is None or isinstance(error.__cause__, InputError):
            raise
        if not debug:
            raise InputError(f"{error}\nAdd --debug to see the traceback.") from None
        traceback.print_exception(error.__cause__)
        raise
    except KeyboardInterrupt:
        print(f"\nStopped. Finished fits are kept in {out}: run the same command again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    _warn_of_stale_rows(outcome.tables)
    for failure in outcome.failures:
        print(f"Failed: {failure}", file=sys.stderr)
    raise typer.Exit(1 if outcome.failures else 0)


@app.command()
def audit(
    datasets: Annotated[list[str] | None, Option(metavar="A,B", help="In place of --train.")] = None,
    train: flags.Train = None,
    test: flags.Test = None,
    validation: flags.Validation = None,
    user_features: flags.UserFeatures = None,
    item_features: flags.ItemFeatures = None,
    feature_types: flags.FeatureTypes = None,
    random_column: flags.RandomColumn = None,
    biased_test: flags.BiasedTest = None,
    split: flags.Split = None,
    columns: flags.Columns = None,
    positive_above: flags.PositiveAbove = None,
    positive_labels: flags.PositiveLabels = None,
    label_range: flags.LabelRange = None,
    data_dir: flags.DataDir = None,
    offline: flags.Offline = False,
    out: flags.Out = Path("runs"),
) -> None:
    """Say how biased a log is, in seconds and without a search."""
    options = flags.as_options(locals())
    from mnar.bench.auditing.writing import write_audit

    write_audit(options, print_warning)


@app.command()
def fit(
    method: Annotated[str, Argument(help="A row of the run.")],
    save: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    out: flags.Out = Path("runs"),
    train: flags.Train = None,
    test: flags.Test = None,
    validation: flags.Validation = None,
    user_features: flags.UserFeatures = None,
    item_features: flags.ItemFeatures = None,
    feature_types: flags.FeatureTypes = None,
    random_column: flags.RandomColumn = None,
    biased_test: flags.BiasedTest = None,
    columns: flags.Columns = None,
    positive_above: flags.PositiveAbove = None,
    positive_labels: flags.PositiveLabels = None,
    label_range: flags.LabelRange = None,
    plugins: flags.Plugins = None,
    study: flags.Which = None,
    dataset: flags.Which = None,
    protocol: flags.Which = None,
    variant: flags.Which = None,
    backbone: flags.Which = None,
    setting: flags.Which = None,
    device: flags.Device = "cpu",
    data_dir: flags.DataDir = None,
) -> None:
    """Train on every row with what the run chose. A file that is named takes the place of the run's."""
    given = dict(locals())
    picks = {
        key: given.pop(key) for key in ("method", "study", "dataset", "protocol", "variant", "backbone", "setting")
    }
    del given["save"]
    options = flags.as_options(given)
    from mnar.bench.serving.shipping import fit_on_every_row

    fit_on_every_row(
        options, {key: name for key, name in picks.items() if name is not None}, save.expanduser(), print_warning
    )


@app.command()
def recommend(
    model: Annotated[Path, Argument(help="From 'bench fit'.")],
    to: Annotated[Path, Option(metavar="FILE", help="User, item, rank and score, as .csv or .parquet.")],
    users: Annotated[Path | None, Option(metavar="FILE", help="A column of ids. Default: all known users.")] = None,
    items: Annotated[
        Path | None, Option(metavar="FILE", help="The candidates: a column of ids, or user,item rows. Default: all.")
    ] = None,
    n: Annotated[int, Option("-n", metavar="N", help="Items for each user.")] = 10,
    allow_code: Annotated[
        bool, Option("--allow-code/--no-code", help="Open a pickled model, which runs its code with your rights.")
    ] = False,
) -> None:
    """Write each user's best items that they have not rated."""
    from mnar.bench.serving.recommending import recommend_to_file

    users, items = users and users.expanduser(), items and items.expanduser()
    recommend_to_file(
        model.expanduser(), to.expanduser(), users=users, items=items, n=n, allow_code=allow_code, warn=print_warning
    )


@app.command()
def report(out: flags.Out = Path("runs"), baseline: flags.Baseline = None) -> None:
    """Rebuild the CSV files and the report from the store, without training."""
    from mnar.bench.reporting.writing import write_report

    _warn_of_stale_rows(write_report(out.expanduser(), baseline=baseline).tables)


@app.command()
def verify(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder of a run, or a published one.")],
    sample: Annotated[int | None, Option(metavar="N", help="Check so many rows and splits, drawn at random.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Draw an earlier sample again.")] = None,
    datasets: flags.Only = None,
    methods: flags.Only = None,
    plugins: flags.Plugins = None,
    train: flags.Train = None,
    test: flags.Test = None,
    validation: flags.Validation = None,
    user_features: flags.UserFeatures = None,
    item_features: flags.ItemFeatures = None,
    scores: flags.Scores = None,
    jobs: flags.Jobs = None,
    device: flags.Device = "auto",
    data_dir: flags.DataDir = None,
    offline: flags.Offline = False,
) -> None:
    """Train a folder's final fits again. Exits with 1 if a figure differs, and 3 if one could not be checked."""
    options = flags.as_options({key: each for key, each in locals().items() if key not in ("folder", "sample", "seed")})
    from mnar.bench.verifying.folder import read_folder

    claimed = read_folder(folder.expanduser())  # before torch is imported
    from mnar.bench.verifying.verify import verify_folder

    verdicts = set(verify_folder(claimed, options, sample, seed, print_warning)["verdict"])
    raise typer.Exit(1 if "differs" in verdicts else 3 if "not checked" in verdicts else 0)


@app.command()
def table(
    out: flags.Out = Path("runs"),
    study: Annotated[str | None, Option(metavar="NAME", help="Needed if the store has several.")] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="Needed if the study has several.")] = None,
    datasets: Annotated[list[str] | None, Option(metavar="A,B", help="Side by side. Default: all.")] = None,
    methods: Annotated[list[str] | None, Option(metavar="A,B", help="The rows, in order.")] = None,
    metrics: Annotated[list[str] | None, Option(metavar="A,B", help="The columns of each dataset.")] = None,
    backbones: Annotated[list[str] | None, Option(metavar="A,B", help="Keep only the rows on these.")] = None,
    variants: Annotated[list[str] | None, Option(metavar="A,B", help="Needed if a dataset has several.")] = None,
    subset: Annotated[str | None, Option(metavar="NAME", help="Of the test rows, such as weighted.")] = None,
    ours: Annotated[str | None, Option(metavar="NAME", help="Test this row against the best other one.")] = None,
    baseline: Annotated[str | None, Option(metavar="NAME", help="Test --ours against this row instead.")] = None,
    rename: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="Of a row, dataset, setting or metric. NEW may hold $maths$. May repeat."),
    ] = None,
    form: Annotated[Literal["tex", "md"], Option("--format", help="LaTeX or Markdown.")] = "tex",
    plain: Annotated[bool, Option("--plain", help="One tabular with no macros, to edit by hand.")] = False,
    caption: Annotated[str | None, Option(metavar="TEXT", help="Your own caption. It may hold $maths$.")] = None,
    label: Annotated[str | None, Option(metavar="KEY", help="The LaTeX label, such as tab:main.")] = None,
) -> None:
    """Print one table for a paper, from the store alone."""
    from mnar.bench.reporting.paper_table import TableRequest, TableStyle, paper_table

    request = TableRequest(
        study=study, protocol=protocol, datasets=names_in(datasets), methods=names_in(methods),
        metrics=names_in(metrics), backbones=names_in(backbones), variants=names_in(variants), subset=subset,
        ours=ours, baseline=baseline, renames=tuple(rename or ()),
    )  # fmt: skip
    print(paper_table(out.expanduser(), request, TableStyle(form, plain, caption, label), print_warning), end="")


@app.command()
def forget(methods: Annotated[list[str], Argument(metavar="METHOD...")], out: flags.Out = Path("runs")) -> None:
    """Take a method's rows, or a variant's table, out of the report and CSV files. The fits stay."""
    from mnar.bench.reporting.forgetting import forget_rows

    forget_rows(methods, out.expanduser())


@app.command("list")
def list_(
    kind: Literal["methods", "backbones", "metrics", "protocols", "datasets", "suites"],
    plugins: flags.Plugins = None,
    suite: Annotated[str | None, Option(metavar="FILE", help="A suite with protocols of its own.")] = None,
    data_dir: flags.DataDir = None,
) -> None:
    """List the methods, backbones, metrics, protocols, datasets or suites."""
    from mnar.bench.listing import listing

    print(listing(kind, plugins or [], suite, data_dir))


@app.command()
def new(name: str) -> None:
    """Write a short, working plugin to NAME.py."""
    from mnar.bench.authoring.scaffold import write_plugin

    file = write_plugin(name)
    print(f"Wrote {file}. Edit its loss, then:\n  bench check {file}\n  bench run --datasets coat --plugin {file}")


@app.command()
def check(file: Annotated[Path, Argument(help="A plugin.")]) -> None:
    """Run the conformance checks on a plugin."""
    from mnar.bench.authoring.conformance import check_file

    raise typer.Exit(0 if check_file(file) else 1)


@app.command()
def speed(
    scale: Annotated[
        bool, Option("--scale", help="Instead, run the paper tables at the large datasets' sizes.")
    ] = False,
    device: flags.Device = "auto",
    data_dir: flags.DataDir = None,
) -> None:
    """Time the training loop against plain PyTorch."""
    from mnar.bench.speed.loop import measure_speed
    from mnar.bench.speed.scale import measure_scale

    if scale:
        raise typer.Exit(0 if measure_scale(device) else 1)
    measure_speed(device, data_dir)


def main() -> None:
    # A short command would spend a fifth of its time collecting among the libraries' objects, which all stay alive.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with writing_utf8(), stopping_on_signals():
        try:
            app(prog_name="bench")
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)


def _warn_of_stale_rows(tables: list["ResultTable"]) -> None:
    from mnar.reports.text.problems import stale_warning

    if warning := stale_warning(tables):
        print_warning(warning)

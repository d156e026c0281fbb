"""This module declares the `bench` commands, which start from `main`. The commands' docstrings are their help.

Each command imports what it needs, so that `bench report` never loads torch.
"""

import atexit
import gc
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from mnar.bench import flags
from mnar.bench.console import print_warning, stopping_on_signals, writing_utf8
from mnar.bench.data_commands import data
from mnar.bench.flags import GroupedCommand, names_in
from mnar.datasets.errors import InputError

if TYPE_CHECKING:
    from mnar.reports.results import ResultTable

app = typer.Typer(
    help="Compare debiased recommenders: tune them all alike, and score them on randomly shown items.",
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
    pass  # this function only declares the flags that come before a command


@app.command(cls=GroupedCommand)
def run(
    suite: flags.Suite = None,
    datasets: flags.Datasets = None,
    methods: flags.Methods = None,
    backbones: flags.Backbones = None,
    metrics: flags.Metrics = None,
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
    protocol: flags.Protocol = None,
    trials: flags.Trials = None,
    seeds: flags.Seeds = None,
    splits: flags.Splits = None,
    average: flags.Average = None,
    rules: flags.Rules = None,
    baseline: flags.Baseline = None,
    scores: flags.Scores = None,
    write_pairs: flags.WritePairs = None,
    slice_by: flags.SliceBy = None,
    tuned: flags.Tuned = None,
    jobs: flags.Jobs = None,
    device: flags.Device = "auto",
    scheduler: flags.Scheduler = None,
    time_limit: flags.TimeLimit = None,
    data_dir: flags.DataDir = None,
    offline: flags.Offline = False,
    out: flags.Out = Path("runs"),
    dry_run: flags.DryRun = False,
    debug: flags.Debug = False,
) -> None:
    """Tune and score the methods, and write a report.

    If the run is stopped, the same command resumes it.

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
        from mnar.bench.preflight import check_flags_and_read_data

        run_data = check_flags_and_read_data(options)
        from mnar.bench.execution.processes import starting_workers_early

        with starting_workers_early(options):
            from mnar.bench.runner import execute

            outcome = execute(options, run_data, print_warning)
    except InputError as error:
        if error.__cause__ is None or isinstance(error.__cause__, InputError):
            raise
        # Another exception caused this one, as in a plugin's code, so there is a traceback worth showing.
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
    datasets: Annotated[
        list[str] | None, Option(metavar="A,B", help="Audit these datasets, in place of --train.")
    ] = None,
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
    """Show how biased a log is.

    It also says whether the random rows are enough to compare methods. It tunes nothing, and takes seconds.
    """
    options = flags.as_options(locals())
    from mnar.bench.auditing.writing import write_audit

    write_audit(options, print_warning)


@app.command()
def fit(
    method: Annotated[str, Argument(metavar="METHOD", help="A method that the run has tuned, such as blend.")],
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
    study: Annotated[str | None, Option(metavar="NAME", help="The study to use, if the method ran in several.")] = None,
    dataset: Annotated[
        str | None, Option(metavar="NAME", help="The dataset to use, if the method ran on several.")
    ] = None,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="The protocol to use, if the method ran under several.")
    ] = None,
    variant: Annotated[
        str | None, Option(metavar="NAME", help="The code of the table to use, if there are several.")
    ] = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME", help="The backbone to use, if the method ran on several.")
    ] = None,
    setting: Annotated[
        str | None, Option(metavar="NAME", help="The setting to use, such as ratio=0.3, if there are several.")
    ] = None,
    device: flags.Device = "cpu",
    data_dir: flags.DataDir = None,
) -> None:
    """Train a tuned method on all your data, and save it.

    It uses the parameters and the files of the latest run in --out. To train on newer data, name the newer files.
    """
    flag_values = dict(locals())
    cell_query = {}  # these flags pick the stored cell, and are not options of the fit
    for key in ("method", "study", "dataset", "protocol", "variant", "backbone", "setting"):
        if (name := flag_values.pop(key)) is not None:
            cell_query[key] = name
    del flag_values["save"]
    options = flags.as_options(flag_values)
    from mnar.bench.serving.shipping import fit_on_every_row

    fit_on_every_row(options, cell_query, save.expanduser(), print_warning)


@app.command()
def recommend(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file that 'bench fit' wrote.")],
    to: Annotated[
        Path, Option(metavar="FILE", help="The .csv or .parquet file to write, with user, item, rank and score.")
    ],
    users: Annotated[
        Path | None, Option(metavar="FILE", help="A file with the ids of the users to serve. Default: all known users.")
    ] = None,
    items: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A file with the ids of the candidate items, or with user,item rows. Default: all items.",
        ),
    ] = None,
    n: Annotated[int, Option("-n", metavar="N", help="The number of items to recommend to each user.")] = 10,
    allow_code: Annotated[
        bool,
        Option(
            "--allow-code/--no-code",
            help="Allow a model file that holds a pickle. Loading one can run any code, so allow only those you trust.",
        ),
    ] = False,
) -> None:
    """Write each user's top items from a saved model.

    Items that a user has already rated are left out.
    """
    from mnar.bench.serving.recommending import recommend_to_file

    users = users.expanduser() if users else None
    items = items.expanduser() if items else None
    recommend_to_file(
        model.expanduser(), to.expanduser(), users=users, items=items, n=n, allow_code=allow_code, warn=print_warning
    )


@app.command()
def report(out: flags.Out = Path("runs"), baseline: flags.Baseline = None) -> None:
    """Write a run's report and CSV files again.

    It reads the stored results, and trains nothing.
    """
    from mnar.bench.reporting.writing import write_report

    _warn_of_stale_rows(write_report(out.expanduser(), baseline=baseline).tables)


@app.command()
def verify(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A folder with a run's results.csv, trials.csv and runs.json.")
    ],
    sample: Annotated[
        int | None, Option(metavar="N", help="Check only N results, each of one method in one split, drawn at random.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The seed of an earlier --sample, to draw the same one.")
    ] = None,
    datasets: Annotated[list[str] | None, Option(metavar="A,B", help="Check only these datasets.")] = None,
    methods: Annotated[list[str] | None, Option(metavar="A,B", help="Check only these methods.")] = None,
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
    """Check someone's scores by training their models again.

    The exit status is 1 if a score differs, and 3 if a score could not be checked.
    """
    flag_values = {name: value for name, value in locals().items() if name not in ("folder", "sample", "seed")}
    options = flags.as_options(flag_values)
    from mnar.bench.verifying.folder import read_folder

    claimed = read_folder(folder.expanduser())  # before torch is imported
    from mnar.bench.verifying.verify import verify_folder

    verdicts = set(verify_folder(claimed, options, sample, seed, print_warning)["verdict"])
    if "differs" in verdicts:
        raise typer.Exit(1)
    raise typer.Exit(3 if "not checked" in verdicts else 0)


@app.command()
def table(
    out: flags.Out = Path("runs"),
    study: Annotated[str | None, Option(metavar="NAME", help="The study to show, if the run has several.")] = None,
    protocol: Annotated[
        str | None, Option(metavar="NAME", help="The protocol to show, if the study has several.")
    ] = None,
    datasets: Annotated[
        list[str] | None, Option(metavar="A,B", help="The datasets to show side by side. Default: all.")
    ] = None,
    methods: Annotated[list[str] | None, Option(metavar="A,B", help="The methods to show, in this order.")] = None,
    metrics: Annotated[list[str] | None, Option(metavar="A,B", help="The metrics to show for each dataset.")] = None,
    backbones: Annotated[
        list[str] | None, Option(metavar="A,B", help="Show only the methods on these backbones.")
    ] = None,
    variants: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="The codes of the tables to show, if a dataset was run with different settings."),
    ] = None,
    subset: Annotated[
        str | None, Option(metavar="NAME", help="The subset of the test rows to show, such as all or weighted.")
    ] = None,
    ours: Annotated[
        str | None, Option(metavar="NAME", help="Your method. The table tests it against the best other method.")
    ] = None,
    baseline: Annotated[str | None, Option(metavar="NAME", help="Test --ours against this method instead.")] = None,
    rename: Annotated[
        list[str] | None,
        Option(
            metavar="OLD=NEW",
            help="Rename a method, dataset, setting or metric. NEW may hold $maths$. May be repeated.",
        ),
    ] = None,
    form: Annotated[Literal["tex", "md"], Option("--format", help="Print LaTeX or Markdown.")] = "tex",
    plain: Annotated[bool, Option("--plain", help="Print one tabular with no macros, for you to edit.")] = False,
    caption: Annotated[str | None, Option(metavar="TEXT", help="Your own caption. It may hold $maths$.")] = None,
    label: Annotated[str | None, Option(metavar="KEY", help="The LaTeX label, such as tab:main.")] = None,
) -> None:
    """Print one of a run's tables for a paper."""
    from mnar.bench.reporting.paper_table import TableRequest, TableStyle, paper_table

    request = TableRequest(
        study=study, protocol=protocol, datasets=names_in(datasets), methods=names_in(methods),
        metrics=names_in(metrics), backbones=names_in(backbones), variants=names_in(variants), subset=subset,
        ours=ours, baseline=baseline, renames=tuple(rename or ()),
    )  # fmt: skip
    print(paper_table(out.expanduser(), request, TableStyle(form, plain, caption, label), print_warning), end="")


@app.command()
def forget(
    methods: Annotated[
        list[str], Argument(metavar="METHOD", help="The methods to remove, or the code of a table, such as v6cbbf6b.")
    ],
    out: flags.Out = Path("runs"),
) -> None:
    """Remove a method or a table from a run's report.

    It is removed from the CSV files too. Its fits stay stored, so running it again trains nothing.
    """
    from mnar.bench.reporting.forgetting import forget_rows

    forget_rows(methods, out.expanduser())


@app.command("list")
def list_(
    kind: Literal["methods", "backbones", "metrics", "protocols", "datasets", "suites"],
    plugins: flags.Plugins = None,
    suite: Annotated[
        str | None, Option(metavar="FILE", help="Also list the protocols that this suite file defines.")
    ] = None,
    data_dir: flags.DataDir = None,
) -> None:
    """List the methods, datasets or other parts that you can run."""
    from mnar.bench.listing import listing

    print(listing(kind, plugins or [], suite, data_dir))


@app.command()
def new(name: Annotated[str, Argument(metavar="NAME", help="Your method's name, such as my-loss.")]) -> None:
    """Start your own method: write a working plugin to NAME.py."""
    from mnar.bench.authoring.scaffold import write_plugin

    file = write_plugin(name)
    print(f"Wrote {file}. Edit its loss, then:\n  bench check {file}\n  bench run --datasets coat --plugin {file}")


@app.command()
def check(file: Annotated[Path, Argument(metavar="FILE", help="The plugin's Python file.")]) -> None:
    """Test a plugin on simulated data.

    The exit status is 1 if it does not learn, ignores its seed or returns bad predictions.
    """
    from mnar.bench.authoring.conformance import check_file

    raise typer.Exit(0 if check_file(file) else 1)


@app.command()
def speed(
    scale: Annotated[
        bool,
        Option("--scale", help="Instead, time the papers' tables on simulated data as large as the real datasets."),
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
    """Run the `bench` command. Bad input prints its error, and ends with the exit status 2."""
    # A short command would spend a fifth of its time looking for garbage among the libraries' objects, which all live.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with writing_utf8(), stopping_on_signals():
        try:
            app(prog_name="bench")
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)


def _warn_of_stale_rows(tables: list["ResultTable"]) -> None:
    """Warn of the methods whose stored results are out of date, as after a change to their code or data."""
    from mnar.reports.findings.problems import stale_warning

    if warning := stale_warning(tables):
        print_warning(warning)

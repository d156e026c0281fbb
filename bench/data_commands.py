"""This module declares the commands under `bench data`. As in `cli.py`, each imports what it needs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from mnar.bench import flags
from mnar.bench.console import print_warning

data = typer.Typer(help="Download, describe or export a dataset.", no_args_is_help=True, rich_markup_mode=None)
Name = Annotated[str, Argument(metavar="NAME", help="A dataset from 'bench list datasets', or a dataset's folder.")]


@data.command()
def fetch(name: Name, data_dir: flags.DataDir = None) -> None:
    """Download a dataset, check it and prepare it."""
    from mnar.datasets.catalog import Catalog

    dataset = Catalog.at(data_dir).load(name)
    print(f"{dataset.name} is ready: {len(dataset.log):,} logged rows and {len(dataset.unbiased):,} random rows.")


@data.command()
def describe(name: Name, data_dir: flags.DataDir = None) -> None:
    """Show a dataset's size and labels.

    It also shows which rows were dropped or merged, and any warnings.
    """
    from mnar.bench.recording.dataset_summary import in_words, summarise_dataset
    from mnar.datasets.catalog import Catalog

    dataset = Catalog.at(data_dir).load(name)
    print(in_words(dataset))
    for warning in summarise_dataset(dataset).warnings:
        print(f"warning: {warning}")


@data.command()
def export(
    name: Name,
    to: Annotated[Path, Option(metavar="DIR", help="The folder to write the CSV files into.")],
    protocol: Annotated[str, Option(metavar="NAME", help="The protocol whose validation rows to write.")] = "binary",
    splits: Annotated[
        int | None, Option(metavar="N", help="The number of splits that your run will have. Default: 5.")
    ] = None,
    data_dir: flags.DataDir = None,
    offline: flags.Offline = False,
) -> None:
    """Write a dataset's splits as CSV files.

    It writes the log, and each split's validation rows and test pairs, so that you can tune another library on them.
    """
    flag_values = {"datasets": [name], "protocol": protocol, "splits": splits, "data_dir": data_dir, "offline": offline}
    from mnar.bench.exporting import export_dataset

    export_dataset(flags.as_options(flag_values), to.expanduser(), print_warning)

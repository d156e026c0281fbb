"""The commands under `bench data`. As in `cli.py`, each imports what it needs."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mnar.bench import flags
from mnar.bench.console import print_warning

data = typer.Typer(help="Download, describe or export a dataset.", no_args_is_help=True, rich_markup_mode=None)


@data.command()
def fetch(name: str, data_dir: flags.DataDir = None) -> None:
    """Download a dataset if need be, check it and prepare it."""
    from mnar.datasets.catalog import Catalog

    dataset = Catalog.at(data_dir).load(name)
    print(f"{dataset.name} is ready: {len(dataset.log):,} logged and {len(dataset.unbiased):,} unbiased pairs.")


@data.command()
def describe(name: str, data_dir: flags.DataDir = None) -> None:
    """Show a dataset's shape, density, label shares and overlap, what was dropped or merged, and any warnings."""
    from mnar.bench.store.dataset_summary import in_words, summarise
    from mnar.datasets.catalog import Catalog

    dataset = Catalog.at(data_dir).load(name)
    print(in_words(dataset))
    for warning in summarise(dataset).warnings:
        print(f"warning: {warning}")


@data.command()
def export(
    name: str,
    to: Annotated[Path, Option(metavar="DIR", help="The folder to write the CSV files into.")],
    protocol: Annotated[str, Option(metavar="NAME", help="The protocol whose validation rows to write.")] = "binary",
    splits: Annotated[int | None, Option(metavar="N", help="As many splits as your run will have. Default: 5.")] = None,
    data_dir: flags.DataDir = None,
    offline: flags.Offline = False,
) -> None:
    """Write a dataset's log and each split's validation rows, to tune another library on."""
    given = {"datasets": [name], "protocol": protocol, "splits": splits, "data_dir": data_dir, "offline": offline}
    from mnar.bench.exporting import export_dataset

    export_dataset(flags.as_options(given), to.expanduser(), print_warning)

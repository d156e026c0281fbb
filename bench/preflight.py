"""This module refuses bad input at once. Torch takes seconds to import, so it checks what can be known without it."""

from pathlib import Path
from typing import TYPE_CHECKING

from mnar.bench.options import Options
from mnar.datasets.errors import InputError, unknown
from mnar.studies.suite import LARGEST_AVERAGE, RULES, checked_count, load_suite

if TYPE_CHECKING:
    from mnar.bench.planning.run_data import RunData


def check_flags_and_read_data(options: Options) -> "RunData":
    """Validate the flags, then read the user's own data and --scores files, and return them as `RunData`.

    Reading them now means that a file past a size limit is refused at once too.
    """
    check_flags(options)
    from mnar.bench.planning.run_data import RunData  # brings pandas, which a bad flag need not wait for

    return RunData(options)


def check_flags(options: Options) -> None:
    """Refuse the mistakes in the flags that show without loading any data, such as a missing file.

    The others are a flag that needs --train, a bad count, a faulty suite, and unknown --rules or datasets.
    """
    options.require_train_for_its_flags()
    for name in ("jobs", "trials", "seeds", "splits"):
        if (count := getattr(options, name)) is not None:
            checked_count(f"--{name}", count)
    if options.average is not None:
        checked_count("--average", options.average, LARGEST_AVERAGE)
    if options.rules not in (None, *RULES):
        raise unknown("rules", str(options.rules), RULES)
    for file in options.files:
        _require_file(file, "cannot be read")
    for plugin in options.plugins:
        _require_file(plugin, "the plugin cannot be read")
    if options.suite:
        load_suite(options.suite)
    if options.datasets:
        from mnar.datasets.catalog import Catalog  # brings pandas, which the checks above need not wait for

        for name in options.datasets:
            Catalog.at(options.data_dir).own_folder(name)  # this raises for an unknown name


def _require_file(file: object, fault: str) -> None:
    """Refuse a `Path` that does not exist. Anything else, such as a DataFrame or a class, passes."""
    if isinstance(file, Path) and not file.expanduser().exists():
        raise InputError(f"{file}: {fault}: No such file or directory.")

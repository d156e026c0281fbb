"""Refusing bad input at once. Torch takes seconds to import, so this checks what can be known without it."""

from pathlib import Path
from typing import TYPE_CHECKING

from mnar.bench.options import Options
from mnar.datasets.errors import InputError, unknown
from mnar.studies.suite import RULES, checked_count, load_suite

if TYPE_CHECKING:
    from mnar.bench.planning.run_data import RunData


def checked_data(options: Options) -> "RunData":
    """Check the flags, and then read the user's own files, so that one past a limit is refused at once too."""
    check_flags(options)
    from mnar.bench.planning.run_data import RunData  # brings pandas, which a bad flag need not wait for

    return RunData(options)


def check_flags(options: Options) -> None:
    options.require_train_for_its_flags()
    for name in ("jobs", "trials", "seeds", "splits"):
        if (count := getattr(options, name)) is not None:
            checked_count(f"--{name}", count)
    if options.rules not in (None, *RULES):
        raise unknown("rules", str(options.rules), RULES)
    for given in options.files:
        _require_file(given, "cannot be read")
    for given in options.plugins:
        _require_file(given, "the plugin cannot be read")
    if options.suite:
        load_suite(options.suite)
    if options.datasets:
        from mnar.datasets.catalog import Catalog  # brings pandas, which the checks above need not wait for

        for name in options.datasets:
            Catalog.at(options.data_dir).own_folder(name)


def _require_file(given: object, fault: str) -> None:
    if isinstance(given, Path) and not given.expanduser().exists():
        raise InputError(f"{given}: {fault}: No such file or directory.")

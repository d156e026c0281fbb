"""Carries out `bench audit`: it reads the data that the options name, has it measured, and writes the page."""

import importlib.metadata
import shlex
import textwrap
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from mnar.bench.options import Options
from mnar.bench.preflight import check_flags_and_read_data
from mnar.datasets.errors import InputError
from mnar.reports.naming import YOUR_DATA, capitalised
from mnar.reports.paper_names import DATASETS


def write_audit(options: Options, warn: Callable[[str], None]) -> pd.DataFrame:
    """Measure how biased each dataset's log is, write audit.html, print a summary, and return the main numbers.

    The DataFrame has a row for each dataset.
    """
    data = check_flags_and_read_data(options)
    if not (options.datasets or options.has_own_data):
        raise InputError("Name the data to audit: --train FILE, with --test FILE if you have one, or --datasets A,B.")
    from mnar.bench.auditing.measuring import audit_of  # these bring torch, which bad input need not wait for
    from mnar.bench.overwriting import require_safe_to_write
    from mnar.bench.planning.checks import check_data
    from mnar.reports.audit.facts import Origin
    from mnar.reports.audit.page import page_of
    from mnar.reports.audit.sentences import in_brief
    from mnar.reports.formats.saving import save

    datasets = [*map(data.named, options.datasets), *(dataset for dataset, _ in data.own_datasets)]
    for dataset in datasets:
        for warning in check_data(dataset):
            warn(warning)
    file = Path(options.out).expanduser() / "audit.html"
    dataset_files = [path for name in options.datasets for path in data.catalog.files_of(name)]
    require_safe_to_write([file], [*options.paths, *dataset_files], "Choose another --out.")
    names = ["" if data.catalog.own_folder(name) else DATASETS.get(name, "") for name in options.datasets]
    names += [YOUR_DATA for _ in data.own_datasets]
    audits = [
        replace(audit, dataset=replace(audit.dataset, reader_name=name))
        for audit, name in zip(map(audit_of, datasets), names, strict=True)
    ]
    origin = Origin(
        options.command("audit"), datetime.now(UTC).date().isoformat(), importlib.metadata.version("mnar-bench")
    )
    try:
        save(file, page_of(audits, origin, _next_command(options)))
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    for audit in audits:
        print(capitalised(audit.title), textwrap.fill(in_brief(audit), 110), sep="\n", end="\n\n")
    print(f"Audit: {file}\nNext: {_next_command(options)}")
    return pd.DataFrame([audit.main_values() for audit in audits])


def _next_command(options: Options) -> str:
    """Return the `bench run` command that the audit suggests, which compares methods on the same data."""
    words = [] if options.has_own_data else ["--suite", "shortlist"]
    if options.data_dir:
        words += ["--data-dir", str(options.data_dir)]
    if str(options.out) != Options.out:
        words += ["--out", str(options.out)]
    return f"{options.command()} {shlex.join(words)}".strip()

"""From the options of `bench audit` to its page."""

import shlex
import textwrap
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from mnar.bench.options import Options
from mnar.bench.preflight import check_flags
from mnar.datasets.errors import InputError


def write_audit(options: Options, warn: Callable[[str], None]) -> pd.DataFrame:
    check_flags(options)
    if not (options.datasets or options.has_own_data):
        raise InputError("Name the data to audit: --train FILE, with --test FILE if you have one, or --datasets A,B.")
    from mnar.bench.auditing.measuring import audit_of  # these bring torch, which a bad flag need not wait for
    from mnar.bench.output_files import writing_whole
    from mnar.bench.planning.checks import check_data
    from mnar.bench.planning.own_data import load_given
    from mnar.datasets.catalog import Catalog
    from mnar.reports.audit.page import page_of
    from mnar.reports.audit.sentences import in_brief

    catalog, threshold = Catalog.at(options.data_dir, options.offline), options.positive_above
    datasets = [
        catalog.load(name, None if options.has_own_data else threshold, options.split) for name in options.datasets
    ]
    datasets += [load_given(options)[0]] if options.has_own_data else []
    for warning in (warning for dataset in datasets for warning in check_data(dataset)):
        warn(warning)
    audits, file = list(map(audit_of, datasets)), Path(options.out).expanduser() / "audit.html"
    with writing_whole(file) as draft:
        draft.write_bytes(page_of(audits, _next_command(options)).encode())
    for audit in audits:
        print(audit.title, textwrap.fill(in_brief(audit), 110), sep="\n", end="\n\n")
    print(f"Audit: {file}\nNext: {_next_command(options)}")
    return pd.DataFrame([audit.figures() for audit in audits])


def _next_command(options: Options) -> str:
    words = [] if options.has_own_data else ["--suite", "shortlist"]
    words += ["--data-dir", str(options.data_dir)] if options.data_dir else []
    words += ["--out", str(options.out)] if str(options.out) != Options.out else []
    return f"{options.command()} {shlex.join(words)}".strip()

"""The Python interface. Each function imports what it needs, so that `report` never loads torch."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnar.bench.options import Options

if TYPE_CHECKING:
    import pandas as pd

    from mnar.bench.plugins.loading import Plugin
    from mnar.bench.results.refit import Fitted
    from mnar.methods import Method


def run(
    suite: str | Path | None = None,
    *,
    datasets: str | Sequence[str] = (),
    methods: str | Sequence[str | type[Method]] = (),
    backbones: str | Sequence[str] = (),
    plugins: Plugin | Sequence[Plugin] = (),
    train: str | Path | None = None,
    test: str | Path | None = None,
    validation: str | Path | None = None,
    positive_above: float | None = None,
    label_range: tuple[float, float] | None = None,
    protocol: str | None = None,
    trials: int | None = None,
    seeds: int | None = None,
    splits: int | None = None,
    jobs: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    time_limit: float | None = None,
    data_dir: str | Path | None = None,
    offline: bool = False,
    out: str | Path = "runs",
    dry_run: bool = False,
) -> pd.DataFrame:
    """`bench run`. Returns all of `out`'s results, as in results.csv; a dry run returns no rows.

    Plugins may be files or classes. A failed cell gives a warning, and bad input raises InputError.
    """
    from mnar.bench.runner import execute
    from mnar.reports.formats.csv_files import results_frame

    chosen = _listed(methods)
    options = Options(
        suite=suite, datasets=_listed(datasets), backbones=_listed(backbones),
        methods=tuple(getattr(each, "name", each) for each in chosen),
        plugins=(*_listed(plugins), *(each for each in chosen if isinstance(each, type))),
        train=train, test=test, validation=validation, positive_above=positive_above, label_range=label_range,
        protocol=protocol, trials=trials, seeds=seeds, splits=splits, jobs=jobs, device=device,
        scheduler=scheduler, time_limit=time_limit, data_dir=data_dir, offline=offline, out=out, dry_run=dry_run,
    )  # fmt: skip
    tables, failures = execute(options)
    for failure in failures:
        warnings.warn(f"Failed: {failure}", RuntimeWarning, stacklevel=2)
    return results_frame(tables)


def report(out: str | Path = "runs") -> pd.DataFrame:
    """`bench report`. Returns the rows of results.csv."""
    from mnar.bench.results.reading import write_report
    from mnar.reports.formats.csv_files import results_frame

    return results_frame(write_report(Path(out).expanduser()).tables)


def refit(
    method: str | type[Method],
    *,
    out: str | Path = "runs",
    split: int = 0,
    seed: int = 1,
    plugins: Plugin | Sequence[Plugin] = (),
    data_dir: str | Path | None = None,
    device: str = "cpu",
    **where: str,
) -> Fitted:
    """Train a method again with the parameters that a run chose for it.

    `where` picks the cell if there are several: study, dataset, protocol, variant, backbone or setting.
    """
    from mnar.bench.results.refit import refit_cell

    given = (*_listed(plugins), *[method] * isinstance(method, type))
    wanted = where | {"method": method if isinstance(method, str) else method.name}
    return refit_cell(Path(out).expanduser(), wanted, split, seed, given, data_dir, device)


def check(plugin: Plugin) -> list[str]:
    """`bench check` on a class or a file. Returns what is wrong, in words: nothing if it conforms."""
    from mnar.bench.authoring.conformance import examine
    from mnar.bench.plugins.loading import methods_in

    return [problem for method in methods_in(plugin) for problem in examine(method).problems]


def _listed(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | Path | type) else tuple(given or ())

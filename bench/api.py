"""The Python interface. Each function imports what it needs, so that `report` never loads torch."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnar.bench.console import writing_utf8
from mnar.bench.options import Options, columns_in, labels_in

if TYPE_CHECKING:
    import pandas as pd

    from mnar.bench.plugins.loading import Plugin
    from mnar.bench.serving.model import Fitted
    from mnar.methods import Backbone, Method
    from mnar.reports.results import ResultTable
    from mnar.studies import DerivedProtocol, Metric


def run(
    suite: str | Path | None = None,
    *,
    datasets: str | Sequence[str] = (),
    methods: str | Sequence[str | type[Method]] = (),
    backbones: str | Sequence[str | type[Backbone]] = (),
    metrics: str | Sequence[str | type[Metric]] = (),
    plugins: Plugin | Sequence[Plugin] = (),
    train: str | Path | pd.DataFrame | None = None,
    test: str | Path | pd.DataFrame | None = None,
    validation: str | Path | pd.DataFrame | None = None,
    user_features: str | Path | pd.DataFrame | None = None,
    item_features: str | Path | pd.DataFrame | None = None,
    random_column: str | int | None = None,
    biased_test: bool = False,
    split: str | None = None,
    columns: Mapping[str, str | int] | str | None = None,
    positive_above: float | None = None,
    positive_labels: str | Sequence[object] | None = None,
    label_range: tuple[float, float] | None = None,
    protocol: str | DerivedProtocol | None = None,
    trials: int | None = None,
    seeds: int | None = None,
    splits: int | None = None,
    rules: str | None = None,
    baseline: str | None = None,
    tuned: str | Path | None = None,
    jobs: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    time_limit: float | None = None,
    data_dir: str | Path | None = None,
    offline: bool = False,
    out: str | Path = "runs",
    dry_run: bool = False,
    debug: bool = False,
) -> pd.DataFrame:
    """`bench run`. Returns the rows of results.csv that belong to this call's tables; a dry run returns none.

    Plugins may be files or classes. Doubtful data, a failed cell or a stale row gives a warning, and bad input
    raises InputError.
    """
    given = dict(locals())  # each keyword is a field of Options
    from mnar.bench.preflight import check_flags

    named = [each for kind in (methods, backbones, metrics, protocol) for each in _listed(kind)]
    given |= {name: _names(given[name]) for name in ("methods", "backbones", "metrics")}
    given |= {
        "datasets": _listed(datasets),
        "plugins": (*_listed(plugins), *(each for each in named if not isinstance(each, str))),
        "protocol": next(iter(_names(protocol)), None),
        "columns": columns if columns is None or isinstance(columns, Mapping) else columns_in(str(columns)),
    }
    if positive_labels is not None:
        is_many = isinstance(positive_labels, Iterable) and not isinstance(positive_labels, str)
        given["positive_labels"] = tuple(map(str, positive_labels)) if is_many else labels_in(str(positive_labels))
    options = Options(**given)
    check_flags(options)
    from mnar.bench.runner import execute

    with writing_utf8():
        outcome = execute(options, _warn)
    for failure in outcome.failures:
        _warn(f"Failed: {failure}")
    _warn_of_stale_rows(outcome.tables)
    return _results_frame(outcome.own_tables)


def report(out: str | Path = "runs", *, baseline: str | None = None) -> pd.DataFrame:
    """`bench report`. Returns the rows of results.csv."""
    from mnar.bench.reporting.writing import write_report

    with writing_utf8():
        tables = write_report(Path(out).expanduser(), baseline=baseline).tables
    _warn_of_stale_rows(tables)
    return _results_frame(tables)


def predictions(
    method: str | type[Method], *, out: str | Path = "runs", split: int | None = None, seed: int = 1, **where: str
) -> pd.DataFrame:
    """The test rows of one final fit: user, item, label and prediction. `where` picks the cell, as in `refit`."""
    from mnar.bench.store.stored_predictions import read_predictions

    return read_predictions(Path(out).expanduser(), _wanted(method, where), split, seed, _warn)


def refit(
    method: str | type[Method],
    *,
    out: str | Path = "runs",
    split: int | None = None,
    seed: int = 1,
    plugins: Plugin | Sequence[Plugin] = (),
    data_dir: str | Path | None = None,
    device: str = "cpu",
    **where: str,
) -> Fitted:
    """Train a method again with the parameters that a run chose for it.

    `where` picks the cell if there are several: study, dataset, protocol, variant, backbone or setting.
    `split` is 0 by default, or the latest of a split by time.
    """
    from mnar.bench.serving.refitting import refit_cell

    given = _listed(plugins) if isinstance(method, str) else (*_listed(plugins), method)
    return refit_cell(
        Path(out).expanduser(), _wanted(method, where),
        split=split, seed=seed, plugins=given, data_dir=data_dir, device=device, warn=_warn,
    )  # fmt: skip


def check(plugin: Plugin) -> list[str]:
    """`bench check` on a class or a file. Returns what is wrong, in words: nothing if it conforms."""
    from mnar.bench.authoring.conformance import examine
    from mnar.bench.plugins.loading import LoadedCode

    return [problem for examination in examine(LoadedCode([plugin])) for problem in examination.problems]


def _results_frame(tables: list[ResultTable]) -> pd.DataFrame:
    from mnar.reports.formats.csv_files import results_frame

    return results_frame(tables)


def _warn_of_stale_rows(tables: list[ResultTable]) -> None:
    from mnar.reports.text.problems import stale_warning

    if warning := stale_warning(tables):
        _warn(warning)


def _wanted(method: str | type[Method], where: dict[str, str]) -> dict[str, str]:
    return where | {"method": method if isinstance(method, str) else method.name}


def _listed(given: Any) -> tuple[Any, ...]:
    """One value may stand for a list of one."""
    from mnar.studies import DerivedProtocol

    return (given,) if isinstance(given, str | Path | type | DerivedProtocol) else tuple(given or ())


def _names(given: Any) -> tuple[str, ...]:
    return tuple(getattr(each, "name", each) for each in _listed(given))


def _warn(message: str) -> None:
    # Shown each time: Python would otherwise pass over a repeat from the same line, as in a notebook.
    warnings.warn_explicit(message, RuntimeWarning, "mnar-bench", 0)

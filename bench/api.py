"""The Python interface. Each function imports what it needs, so that `report` never loads torch."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnar.bench.console import writing_utf8
from mnar.bench.options import Options, columns_in, labels_in, name_and_file
from mnar.datasets.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from mnar.bench.plugins.loading import Plugin
    from mnar.bench.serving.model import Fitted
    from mnar.methods import Backbone, Method
    from mnar.reports.results import ResultTable
    from mnar.studies import DerivedProtocol, Metric

    Data = str | Path | pd.DataFrame


def run(
    suite: str | Path | None = None,
    *,
    datasets: str | Sequence[str] = (),
    methods: str | Sequence[str | type[Method]] = (),
    backbones: str | Sequence[str | type[Backbone]] = (),
    metrics: str | Sequence[str | type[Metric]] = (),
    plugins: Plugin | Sequence[Plugin] = (),
    train: Data | None = None,
    test: Data | None = None,
    validation: Data | None = None,
    user_features: Data | None = None,
    item_features: Data | None = None,
    feature_types: Mapping[str, Any] | str | None = None,
    random_column: str | int | None = None,
    biased_test: bool | None = None,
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
    scores: Mapping[str, Data] | str | Sequence[str] = (),
    write_pairs: str | Path | None = None,
    slice_by: str | Sequence[str] = (),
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
    from mnar.bench.preflight import checked_data

    named = [each for kind in (methods, backbones, metrics, protocol) for each in _listed(kind)]
    given |= {name: _names(given[name]) for name in ("methods", "backbones", "metrics")}
    given |= {
        "plugins": (*_listed(plugins), *(each for each in named if not isinstance(each, str))),
        "protocol": next(iter(_names(protocol)), None),
        "scores": _named_files(scores),
        "slice_by": labels_in(slice_by) if isinstance(slice_by, str) else tuple(map(str, slice_by or ())),
    }
    options = _options(given)
    data = checked_data(options)
    from mnar.bench.runner import execute

    with writing_utf8():
        outcome = execute(options, data, _warn)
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


def verify(
    folder: str | Path,
    *,
    sample: int | None = None,
    seed: int | None = None,
    datasets: str | Sequence[str] = (),
    methods: str | Sequence[str] = (),
    plugins: Plugin | Sequence[Plugin] = (),
    train: Data | None = None,
    test: Data | None = None,
    validation: Data | None = None,
    user_features: Data | None = None,
    item_features: Data | None = None,
    scores: Mapping[str, Data] | str | Sequence[str] = (),
    jobs: int | None = None,
    device: str = "auto",
    data_dir: str | Path | None = None,
    offline: bool = False,
) -> pd.DataFrame:
    """`bench verify`. Returns each figure with its `verdict`: same, rounding, differs or not checked."""
    given = {name: value for name, value in locals().items() if name not in ("folder", "sample", "seed")}
    options = _options(
        given | {"methods": _listed(methods), "plugins": _listed(plugins), "scores": _named_files(scores)}
    )
    from mnar.bench.verifying.folder import read_folder

    claimed = read_folder(Path(folder).expanduser())  # before torch is imported
    from mnar.bench.verifying.verify import verify_folder

    with writing_utf8():
        return verify_folder(claimed, options, sample, seed, _warn)


def audit(
    *,
    datasets: str | Sequence[str] = (),
    train: Data | None = None,
    test: Data | None = None,
    validation: Data | None = None,
    user_features: Data | None = None,
    item_features: Data | None = None,
    feature_types: Mapping[str, Any] | str | None = None,
    random_column: str | int | None = None,
    biased_test: bool | None = None,
    split: str | None = None,
    columns: Mapping[str, str | int] | str | None = None,
    positive_above: float | None = None,
    positive_labels: str | Sequence[object] | None = None,
    label_range: tuple[float, float] | None = None,
    data_dir: str | Path | None = None,
    offline: bool = False,
    out: str | Path = "runs",
) -> pd.DataFrame:
    """`bench audit`. Returns the page's main figures, a row for each dataset."""
    options = _options(dict(locals()))
    from mnar.bench.auditing.writing import write_audit

    with writing_utf8():
        return write_audit(options, _warn)


def predictions(
    method: str | type[Method], *, out: str | Path = "runs", split: int | None = None, seed: int = 1, **where: str
) -> pd.DataFrame:
    """The test rows of one final fit: user, item, label and prediction. `where` picks the cell, as in `refit`."""
    from mnar.bench.store.reading import read_predictions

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

    return refit_cell(
        Path(out).expanduser(), _wanted(method, where),
        split=split, seed=seed, plugins=_with_class(plugins, method), data_dir=data_dir, device=device, warn=_warn,
    )  # fmt: skip


def fit(
    method: str | type[Method],
    *,
    out: str | Path = "runs",
    train: Data | None = None,
    test: Data | None = None,
    validation: Data | None = None,
    user_features: Data | None = None,
    item_features: Data | None = None,
    feature_types: Mapping[str, Any] | str | None = None,
    random_column: str | int | None = None,
    biased_test: bool | None = None,
    columns: Mapping[str, str | int] | str | None = None,
    positive_above: float | None = None,
    positive_labels: str | Sequence[object] | None = None,
    label_range: tuple[float, float] | None = None,
    plugins: Plugin | Sequence[Plugin] = (),
    data_dir: str | Path | None = None,
    device: str = "cpu",
    save: str | Path | None = None,
    **where: str,
) -> Fitted:
    """`bench fit`: train on every row with the parameters that a run chose. A file takes the place of the run's.

    `where` picks the cell, as in `refit`.
    """
    given = {name: value for name, value in locals().items() if name not in ("method", "save", "where")}
    options = _options(given | {"plugins": _with_class(plugins, method)})
    from mnar.bench.serving.shipping import fit_on_every_row

    with writing_utf8():
        return fit_on_every_row(options, _wanted(method, where), Path(save).expanduser() if save else None, _warn)


def load(path: str | Path, *, allow_code: bool = False) -> Fitted:
    """Open a saved model. A file that could run code, as a pickle can, is refused unless `allow_code` is true."""
    from mnar.bench.serving.model import load_model

    return load_model(Path(path).expanduser(), allow_code=allow_code, warn=_warn)


def check(plugin: Plugin) -> list[str]:
    """`bench check` on a class or a file. Returns what is wrong, in words: nothing if it conforms."""
    from mnar.bench.authoring.conformance import examine
    from mnar.bench.plugins.loading import LoadedCode

    return [problem for examination in examine(LoadedCode([plugin])) for problem in examination.problems]


def _options(given: dict[str, Any]) -> Options:
    """With the keywords that describe data as `Options` has them."""
    columns, labels = given.get("columns"), given.get("positive_labels")
    if columns is not None and not isinstance(columns, Mapping):
        columns = columns_in(str(columns))
    if labels is not None:
        is_many = isinstance(labels, Iterable) and not isinstance(labels, str)
        labels = tuple(map(str, labels)) if is_many else labels_in(str(labels))
    if types := given.get("feature_types"):
        from mnar.datasets.description import checked_feature_types

        given["feature_types"] = checked_feature_types(types, "feature_types")
    given |= {"datasets": _listed(given.get("datasets")), "columns": columns, "positive_labels": labels}
    return Options(**given)


def _named_files(scores: Any) -> tuple[tuple[str, Any], ...]:
    if isinstance(scores, Mapping):
        return tuple(scores.items())
    if hasattr(scores, "columns"):
        raise InputError("scores needs a name for each DataFrame, as in scores={'production': frame}.")
    return tuple(name_and_file(str(each)) for each in _listed(scores))


def _with_class(plugins: Plugin | Sequence[Plugin], method: str | type[Method]) -> tuple[Plugin, ...]:
    return _listed(plugins) if isinstance(method, str) else (*_listed(plugins), method)


def _results_frame(tables: list[ResultTable]) -> pd.DataFrame:
    from mnar.reports.formats.csv_files import results_frame

    return results_frame(tables)


def _warn_of_stale_rows(tables: list[ResultTable]) -> None:
    from mnar.reports.findings.problems import stale_warning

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

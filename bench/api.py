"""These are the functions that Python users call, most of which do what the `bench` command of that name does.

Each function imports what it needs, so that `report` never loads torch.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnar.bench.console import writing_utf8
from mnar.bench.options import Options, name_and_file, parse_columns_flag, split_on_commas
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
    average: int | None = None,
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
    """Tune and score the methods, write a report in `out`, and return the scores, as `bench run` does.

    The DataFrame holds the rows of results.csv that belong to this call's tables. After a dry run it is empty.
    Plugins may be files or classes. Doubtful data, a failed cell or a stale row gives a warning, and bad input
    raises InputError.
    """
    keywords = dict(locals())  # each keyword is a field of Options
    from mnar.bench.execution.processes import starting_workers_early
    from mnar.bench.preflight import check_flags_and_read_data

    # A component that is given as a class or an object, and not by its name, is a plugin too.
    components = [component for kind in (methods, backbones, metrics, protocol) for component in _as_tuple(kind)]
    keywords |= {name: _names_of(keywords[name]) for name in ("methods", "backbones", "metrics")}
    keywords |= {
        "plugins": (*_as_tuple(plugins), *(component for component in components if not isinstance(component, str))),
        "protocol": next(iter(_names_of(protocol)), None),
        "scores": _named_scores(scores),
        "slice_by": split_on_commas(slice_by) if isinstance(slice_by, str) else tuple(map(str, slice_by or ())),
    }
    options = _as_options(keywords)
    data = check_flags_and_read_data(options)
    with starting_workers_early(options), writing_utf8():
        from mnar.bench.runner import execute

        outcome = execute(options, data, _warn)
    for failure in outcome.failures:
        _warn(f"Failed: {failure}")
    _warn_of_stale_rows(outcome.tables)
    return _results_frame(outcome.own_tables)


def report(out: str | Path = "runs", *, baseline: str | None = None) -> pd.DataFrame:
    """Rebuild the report and CSV files in `out` from stored results, as `bench report` does, and return the scores.

    The DataFrame holds the rows of results.csv.
    """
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
    """Check the scores in a run's folder by training their models again, as `bench verify` does.

    Return a DataFrame of the scores, each with its `verdict`: same, rounding, differs or not checked.
    """
    keywords = {name: value for name, value in locals().items() if name not in ("folder", "sample", "seed")}
    options = _as_options(
        keywords | {"methods": _as_tuple(methods), "plugins": _as_tuple(plugins), "scores": _named_scores(scores)}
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
    """Measure how biased a log is, and write audit.html in `out`, as `bench audit` does.

    Return a DataFrame of the page's main numbers, with a row for each dataset.
    """
    options = _as_options(dict(locals()))
    from mnar.bench.auditing.writing import write_audit

    with writing_utf8():
        return write_audit(options, _warn)


def predictions(
    method: str | type[Method], *, out: str | Path = "runs", split: int | None = None, seed: int = 1, **where: str
) -> pd.DataFrame:
    """Return a tuned method's stored test predictions for one split and seed, as user, item, label and prediction.

    `where` picks the cell and `split` the split, as in `refit`. `seed` counts from 1.
    """
    from mnar.bench.store.predictions import read_predictions

    return read_predictions(Path(out).expanduser(), _cell_query(method, where), split, seed, _warn)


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
    """Train a method again on one split, with the parameters that a run chose for it, and return the model.

    `where` picks the cell if there are several: study, dataset, protocol, variant, backbone or setting.
    `split` is 0 by default, or the latest of a split by time.
    """
    from mnar.bench.serving.refitting import refit_cell

    return refit_cell(
        Path(out).expanduser(), _cell_query(method, where), split=split, seed=seed,
        plugins=_plugins_with_method(plugins, method), data_dir=data_dir, device=device, warn=_warn,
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
    """Train a method on all the data, with the parameters that an earlier run tuned, and return the model.

    This is `bench fit`. A file that you give takes the place of the run's. `where` picks the cell, as in `refit`.
    With `save`, the model is also written to that file.
    """
    keywords = {name: value for name, value in locals().items() if name not in ("method", "save", "where")}
    options = _as_options(keywords | {"plugins": _plugins_with_method(plugins, method)})
    from mnar.bench.serving.shipping import fit_on_every_row

    with writing_utf8():
        return fit_on_every_row(options, _cell_query(method, where), Path(save).expanduser() if save else None, _warn)


def load(path: str | Path, *, allow_code: bool = False) -> Fitted:
    """Open a saved model and return it.

    A file that could run code, as a pickle can, is refused unless `allow_code` is true.
    """
    from mnar.bench.serving.model import load_model

    return load_model(Path(path).expanduser(), allow_code=allow_code, warn=_warn)


def check(plugin: Plugin) -> list[str]:
    """Test a plugin's class or file on simulated data, as `bench check` does, and return a sentence per problem.

    The list is empty if the plugin passes.
    """
    from mnar.bench.authoring.conformance import examine
    from mnar.bench.plugins.loading import LoadedCode

    return [problem for examination in examine(LoadedCode([plugin])) for problem in examination.problems]


def _as_options(keywords: dict[str, Any]) -> Options:
    """Build `Options` from an API call's keywords, normalising those that accept several forms, such as `columns`."""
    columns, labels = keywords.get("columns"), keywords.get("positive_labels")
    if columns is not None and not isinstance(columns, Mapping):
        columns = parse_columns_flag(str(columns))
    if labels is not None:
        is_many = isinstance(labels, Iterable) and not isinstance(labels, str)
        labels = tuple(map(str, labels)) if is_many else split_on_commas(str(labels))
    if types := keywords.get("feature_types"):
        from mnar.datasets.description import checked_feature_types

        keywords["feature_types"] = checked_feature_types(types, "feature_types")
    keywords |= {"datasets": _as_tuple(keywords.get("datasets")), "columns": columns, "positive_labels": labels}
    return Options(**keywords)


def _named_scores(scores: Any) -> tuple[tuple[str, Any], ...]:
    """Normalise the `scores` keyword into pairs of an external system's name and its file or DataFrame of scores."""
    if isinstance(scores, Mapping):
        return tuple(scores.items())
    if hasattr(scores, "columns"):
        raise InputError("scores needs a name for each DataFrame, as in scores={'production': frame}.")
    return tuple(name_and_file(str(text)) for text in _as_tuple(scores))


def _plugins_with_method(plugins: Plugin | Sequence[Plugin], method: str | type[Method]) -> tuple[Plugin, ...]:
    """Return the plugins, with the method added if it is given as a class."""
    return _as_tuple(plugins) if isinstance(method, str) else (*_as_tuple(plugins), method)


def _results_frame(tables: list[ResultTable]) -> pd.DataFrame:
    """Return the tables' scores as one DataFrame, laid out as results.csv is."""
    from mnar.reports.formats.csv_files import results_frame

    return results_frame(tables)


def _warn_of_stale_rows(tables: list[ResultTable]) -> None:
    """Warn of the methods whose stored results are out of date, as after a change to their code or data."""
    from mnar.reports.findings.problems import stale_warning

    if warning := stale_warning(tables):
        _warn(warning)


def _cell_query(method: str | type[Method], where: dict[str, str]) -> dict[str, str]:
    """Return the filters that pick one method's stored result: `where`, with the method's name added."""
    return where | {"method": method if isinstance(method, str) else method.name}


def _as_tuple(values: Any) -> tuple[Any, ...]:
    """Return an argument's values as a tuple. A single value becomes a tuple of one, and None an empty tuple."""
    from mnar.studies import DerivedProtocol

    return (values,) if isinstance(values, str | Path | type | DerivedProtocol) else tuple(values or ())


def _names_of(components: Any) -> tuple[str, ...]:
    """Return the names of methods, backbones, metrics or protocols, each given as a name, a class or an object."""
    return tuple(getattr(component, "name", component) for component in _as_tuple(components))


def _warn(message: str) -> None:
    """Issue a RuntimeWarning that is shown every time. Python would otherwise hide a repeat, as in a notebook."""
    warnings.warn_explicit(message, RuntimeWarning, "mnar-bench", 0)

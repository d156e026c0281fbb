"""Planning a recorded run again, with the reviewer's own data and plugins."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from mnar.bench.options import A_DATAFRAME, FILES, RECORDED, Options
from mnar.bench.planning.plan import Plan, make_plan
from mnar.bench.plugins.loading import LoadedCode
from mnar.bench.preflight import check_flags
from mnar.bench.verifying.folder import ListedRun
from mnar.datasets.catalog import BUILT_IN, Catalog
from mnar.datasets.errors import InputError


@dataclass(frozen=True)
class Replanning:
    plans: list[Plan]
    causes: dict[str, str]  # why a dataset has no plan, by its name; under "" if no name is known


def replan(run: ListedRun, datasets: Collection[str], given: Options, folder: Path, scratch: Path) -> Replanning:
    """Each dataset apart, so that one which is missing costs only its own rows."""
    plans, causes = [], dict[str, str]()
    try:
        options = _options_of(run, given, folder, scratch)
    except InputError as error:
        return Replanning([], {"": str(error)})
    for name, part in _by_dataset(options):
        if name in BUILT_IN and name not in datasets:  # it might be downloaded for nothing
            continue
        try:
            check_flags(part)
            plans.append(make_plan(part))
            causes |= {each.dataset: each.cause for each in plans[-1].missing}
        except InputError as error:
            causes[name] = str(error)
    return Replanning(plans, causes)


def _options_of(run: ListedRun, given: Options, folder: Path, scratch: Path) -> Options:
    """Only the flags of `RECORDED` are read from the folder, and none of those can name code."""
    try:
        recorded = TypeAdapter(Options).validate_python({key: run.flags[key] for key in RECORDED if key in run.flags})
    except ValidationError:
        raise InputError("the flags in runs.json are not in the format that a run writes") from None
    suite = scratch / "suite.toml"
    suite.write_text(run.suite, encoding="utf-8")
    places = folder, Catalog.at(given.data_dir).folder
    scores = {name: _found(file, places) for name, file in recorded.scores} | dict(given.scores)
    options = replace(
        recorded,
        **{name: _data_file(name, recorded, given, places) for name in FILES},
        suite=suite,
        datasets=[_dataset(name, folder) for name in recorded.datasets],
        scores=[(name, scores[name]) for name, _ in recorded.scores if scores[name] is not None],
        plugins=given.plugins,
        data_dir=given.data_dir,
        offline=given.offline,
    )
    return _without_absent_plugins(options)


def _without_absent_plugins(options: Options) -> Options:
    """The other rows can be checked without them."""
    known = LoadedCode(options.plugins).components
    methods = {*known.methods, *dict(options.scores)}
    return replace(
        options,
        methods=[name for name in options.methods if name in methods],
        backbones=[name for name in options.backbones if name in known.backbones],
        metrics=[name for name in options.metrics if known.knows_metric(name)],
        baseline=options.baseline if options.baseline in methods else None,
    )


def _data_file(name: str, recorded: Options, given: Options, places: tuple[Path, ...]) -> Any:
    typed, stated = getattr(recorded, name), getattr(given, name)
    if typed is None or stated is not None:
        return None if typed is None else stated
    if file := _found(typed, places):
        return file
    raise InputError(f"the run read {typed}, which was not found. Give it with --{name.replace('_', '-')}")


def _found(typed: object, places: tuple[Path, ...]) -> Path | None:
    """Beside the results, where the run had it, or in the data folder."""
    path = Path(str(typed)).expanduser()
    files = (places[0] / path.name, path, *(place / path.name for place in places[1:]))
    return None if typed == A_DATAFRAME else next((file for file in files if file.is_file()), None)


def _dataset(typed: str, folder: Path) -> str:
    """A dataset's folder may lie beside the results, or else in the data folder."""
    name = Path(typed).name
    described = (each for each in (folder / name, Path(typed)) if (each / "dataset.toml").is_file())
    return str(next(described, name))


def _by_dataset(options: Options) -> Iterator[tuple[str, Options]]:
    if options.has_own_data or not options.datasets:
        yield "", options
    else:
        yield from ((Path(name).name, replace(options, datasets=[name])) for name in options.datasets)

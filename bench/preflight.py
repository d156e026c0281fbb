"""Refusing bad input at once. Torch takes seconds to import, so this checks what can be known without it."""

import ast
import importlib.metadata
import importlib.util
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from mnar.bench.options import Options
from mnar.datasets.errors import InputError, unknown
from mnar.studies.metrics.builtin import METRICS, metric_named
from mnar.studies.protocols.derived import BASES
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
    _require_known("rules", [] if options.rules is None else [options.rules], RULES)
    for given in options.files:
        _require_file(given, "cannot be read")
    for given in options.plugins:
        _require_file(given, "the plugin cannot be read")
    derived = load_suite(options.suite).protocols if options.suite else []
    if not options.plugins and not importlib.metadata.entry_points(group="mnar.methods"):  # they bring more names
        built_in = (name for name in options.methods if name not in dict(options.scores))
        _require_known("method", built_in, names_stated_in("builtin"))
        _require_known("backbone", options.backbones, names_stated_in("backbones"))
        _require_known("protocol", filter(None, [options.protocol]), [*BASES, *(each.name for each in derived)])
        for name in options.metrics:
            metric_named(name, {metric.name: metric for metric in METRICS})
    if options.datasets:
        from mnar.datasets.catalog import Catalog  # brings pandas, which the checks above need not wait for

        for name in options.datasets:
            Catalog.at(options.data_dir).own_folder(name)


def names_stated_in(folder: str) -> list[str] | None:
    """Each class's `name` in a folder of `mnar.methods`. None if a user's file there must be run to tell."""
    package = importlib.util.find_spec("mnar.methods")
    assert package and package.origin
    try:
        files = [ast.parse(path.read_bytes()) for path in Path(package.origin).with_name(folder).glob("**/*.py")]
        classes = [node for file in files for node in ast.walk(file) if isinstance(node, ast.ClassDef)]
        return [ast.literal_eval(value) for each in classes for value in map(_name_in, each.body) if value]
    except (SyntaxError, ValueError):
        return None


def _name_in(statement: ast.stmt) -> ast.expr | None:
    match statement:
        case ast.Assign([ast.Name("name")], value) | ast.AnnAssign(ast.Name("name"), _, value):
            return value
    return None


def _require_known(kind: str, names: Iterable[str], known: Collection[str] | None) -> None:
    for name in names:
        if known and name not in known:
            raise unknown(kind, name, known)


def _require_file(given: object, fault: str) -> None:
    if isinstance(given, Path) and not given.expanduser().exists():
        raise InputError(f"{given}: {fault}: No such file or directory.")

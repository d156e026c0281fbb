"""This module makes the text that `bench list` prints."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mnar.datasets.catalog import OFFICIAL, Catalog
from mnar.studies.suite import built_in_suites, load_suite

if TYPE_CHECKING:
    from mnar.studies.components import Components

Row = tuple[str, ...]  # the texts of one line's columns


def listing(kind: str, plugins: list[Path], suite: str | None, data_dir: Path | None) -> str:
    """Return the text that `bench list KIND` prints: a line for each available method, dataset, metric or the like."""
    if kind == "datasets":
        return _align_columns(_dataset_rows(data_dir))
    if kind == "suites":
        return _align_columns((name, load_suite(name).description) for name in built_in_suites())

    from mnar.bench.plugins.loading import LoadedCode  # brings torch, which the two lists above do not need

    components = LoadedCode(plugins).components
    if suite:
        components.add_protocols_of(load_suite(suite))
    rows_of = {
        "methods": _method_rows,
        "backbones": _backbone_rows,
        "metrics": _metric_rows,
        "protocols": _protocol_rows,
    }[kind]
    return _align_columns(rows_of(components))


def _align_columns(lines: Iterable[Row]) -> str:
    """Return the rows as text, with each column padded to one width."""
    rows = list(lines)
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _dataset_rows(data_dir: Path | None) -> Iterator[Row]:
    """Yield each dataset's name, status and licence, for `bench list`."""
    catalog = Catalog.at(data_dir)
    for name in catalog.names():
        is_official = name in OFFICIAL and not catalog.own_folder(name)
        yield name, catalog.status(name), OFFICIAL[name].licence if is_official else ""


def _method_rows(components: "Components") -> Iterator[Row]:
    """Yield each method's name, supported protocols and description, for `bench list`."""
    for name, method in sorted(components.methods.items()):
        title = vars(method).get("title")  # a title is not inherited
        sentences = [f"{title}." if title else components.methods.summary(name)]
        if method.needs_sample:
            sentences.append("Trains on random rows.")
        if method.reconstructed:
            sentences.append("Reconstructed.")
        yield name, ", ".join(method.protocols), " ".join(sentences)


def _backbone_rows(components: "Components") -> Iterator[Row]:
    """Yield each backbone's name, default parameters and description, for `bench list`."""
    from mnar.methods.space import defaults_of

    for name, backbone in components.backbones.items():
        parameters = ", ".join(f"{name}.{key} = {value}" for key, value in defaults_of(backbone).items())
        yield name, parameters, components.backbones.summary(name)


def _metric_rows(components: "Components") -> Iterator[Row]:
    """Yield each metric's name, whether higher or lower is better, and its description, for `bench list`."""
    directions = {True: "higher is better", False: "lower is better", None: ""}
    for name, metric in components.metrics.items():
        yield name, directions[metric.higher_is_better], components.metrics.summary(name)


def _protocol_rows(components: "Components") -> Iterator[Row]:
    """Yield each protocol's name and description, for `bench list`."""
    for name, protocol in components.protocols.items():
        yield name, protocol.summary()

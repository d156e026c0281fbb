"""The text of `bench list`."""

from collections.abc import Iterator
from pathlib import Path

from mnar.datasets.catalog import OFFICIAL, Catalog
from mnar.studies.suite import built_in_suites, load_suite


def listing(kind: str, plugins: list[Path], data_dir: Path | None) -> str:
    rows = list(_methods(plugins) if kind == "methods" else _datasets(data_dir) if kind == "datasets" else _suites())
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _methods(plugins: list[Path]) -> Iterator[tuple[str, ...]]:
    from mnar.bench.plugins.loading import Registry, summary_of  # brings torch, which the other lists do not need

    for name, method in sorted(Registry(plugins).methods.items()):
        marks = " Trains on unbiased rows." * method.needs_sample + " Reconstructed." * method.reconstructed
        yield name, ", ".join(method.protocols), summary_of(method) + marks


def _datasets(data_dir: Path | None) -> Iterator[tuple[str, ...]]:
    catalog = Catalog.at(data_dir)
    for name in catalog.names():
        yield name, catalog.status(name), OFFICIAL[name].licence if name in OFFICIAL else ""


def _suites() -> Iterator[tuple[str, ...]]:
    for name in built_in_suites():
        yield name, load_suite(name).description

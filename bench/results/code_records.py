"""Describing a run's code for the store, so that a later report can tell what has changed."""

from mnar.bench.code.keys import key_of
from mnar.bench.fitting.request import SharedCode
from mnar.bench.plugins.loading import Library
from mnar.bench.store.records import SHARED_CODE, CodeRecord
from mnar.datasets.dataset import Dataset


def shared_record(shared: SharedCode) -> CodeRecord:
    return CodeRecord(SHARED_CODE, key_of(shared.installed), {}, shared.installed)


def component_record(library: Library, component: type[object]) -> CodeRecord:
    packed = library.packed(component)
    name = f"the {library.registry_of(component).kind} {vars(component)['name']}"
    return CodeRecord(name, packed.digest, packed.code.own_files, packed.code.installed)


def side_information_record(dataset: Dataset) -> CodeRecord:
    """Features and propensities are no part of a table's variant, so they are tracked like code."""
    return CodeRecord(f"the side information of {dataset.name} ({dataset.digest[:7]})", dataset.side_digest, {}, {})


def digests(*records: CodeRecord) -> dict[str, str]:
    return {record.name: record.digest for record in records}

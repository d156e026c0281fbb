"""What a cell rests on beside its table's variant, described so that a later report can tell what has changed."""

from mnar.bench.code.keys import key_of
from mnar.bench.fitting.request import SharedCode
from mnar.bench.plugins.loading import Library
from mnar.bench.store.records import SHARED_CODE, CodeRecord
from mnar.datasets.dataset import Dataset
from mnar.studies.cells import PlannedTable
from mnar.studies.suite import Study


def shared_record(shared: SharedCode) -> CodeRecord:
    return CodeRecord(SHARED_CODE, key_of(shared.installed), {}, shared.installed)


def component_record(library: Library, component: type[object]) -> CodeRecord:
    packed = library.packed(component)
    name = f"the {library.registry_of(component).kind} {vars(component)['name']}"
    return CodeRecord(name, packed.digest, packed.watched_files, packed.code.installed)


def side_information_record(dataset: Dataset) -> CodeRecord:
    return CodeRecord(f"the side information of {dataset.name} ({dataset.digest[:7]})", dataset.side_digest, {}, {})


def extra_row_record(study: Study, name: str) -> CodeRecord:
    """The method and parameters that a suite gives a row of its own."""
    definition = repr(sorted(study.extra_rows[name].items()))
    return CodeRecord(f"the definition of {name} in the study {study.name}", key_of(definition), {}, {})


def equal_rows_record(table: PlannedTable) -> CodeRecord:
    """Whether equal rows leave room for a sample, which an edit of the study's methods can change."""
    name = f"the number of validation rows in the study {table.study.name} ({table.variant})"
    return CodeRecord(name, key_of(table.cells[0].split_spec.sampled), {}, {})


def digests(*records: CodeRecord) -> dict[str, str]:
    return {record.name: record.digest for record in records}

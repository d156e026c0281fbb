"""Which rows leave a table where they cannot train. Any other such row refuses the run."""

from dataclasses import dataclass, field

from mnar.datasets.errors import InputError
from mnar.reports.schema import setting_in_words
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.components import Components
from mnar.studies.splitters.split import SplitSpec


@dataclass
class LeftOut:
    """Each method takes rows out of the table, or else raises the error that it is given."""

    components: Components
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # of built-in methods on data that plainly lacks what they need

    def unfit(self, table: PlannedTable, cell: PlannedCell, error: InputError) -> None:
        """Nothing that was asked for by name is left out, and no fault of a plugin or a backbone is passed over."""
        study, method = table.study, cell.entrant.setup.method
        is_named = cell.name in study.extra_rows or (method.name in study.methods and not study.where_possible)
        is_plugin = method.name in self.components.methods.from_plugins
        if is_plugin:
            may_go = method.needs_features and not table.dataset.has_features
        else:
            may_go = method.needs_features or not cell.entrant.setup.backbone
        if is_named or method.name == study.baseline or not may_go:
            raise error
        table.cells.remove(cell)
        is_expected = (method.needs_features or method.needs_sample) and not is_plugin
        (self.notes if is_expected else self.warnings).append(f"{str(error).rstrip('.')}. This method is left out.")

    def short_of_rows(self, table: PlannedTable, spec: SplitSpec, cells: list[PlannedCell], error: InputError) -> None:
        """A part of the budget may be too small to select on where the whole is not."""
        study, names = table.study, [cell.name for cell in cells]
        may_go = study.where_possible and study.baseline not in names and not table.identity.split.training.with_sample
        if not (spec.training.budget_rows or (spec.training.with_sample and may_go)):
            raise error
        if any(cell in table.cells for cell in cells):
            table.cells[:] = [cell for cell in table.cells if cell not in cells]
            where = f" at {setting_in_words(cells[0].data_values)}" if cells[0].data_values else ""
            self.warnings.append(f"Left out{where}: {', '.join(names)}. {error}")

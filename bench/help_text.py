"""The help of `bench run`, whose many flags stand in groups."""

from typing import Any

from typer.core import TyperCommand

GROUPS = {
    "What to run": ("suite", "datasets", "methods", "backbones", "plugins", "protocol"),
    "Your own data": (
        "train", "test", "validation", "random_column", "biased_test", "split", "columns", "positive_above",
        "positive_labels", "label_range", "user_features", "item_features", "feature_types",
    ),
    "Tuning": ("trials", "splits", "seeds", "rules", "tuned"),
    "What to compare": ("metrics", "baseline", "scores", "write_pairs", "slice_by"),
    "Folders": ("out", "data_dir", "offline"),
    "Workers": ("jobs", "device", "scheduler", "time_limit"),
    "Checks": ("dry_run", "debug"),
}  # fmt: skip


class GroupedCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = {param.name: param.get_help_record(ctx) for param in self.get_params(ctx)}
        for title, names in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([records.pop(name) for name in names])
        with formatter.section("Help"):
            formatter.write_dl(list(records.values()))

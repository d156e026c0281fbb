"""What the two papers report and claim, as data."""

import csv
import tomllib
from pathlib import Path
from typing import Any

from mnar.studies.cells import PlannedTable

_HERE = Path(__file__).parent


def published_figures(table: PlannedTable) -> list[dict[str, Any]]:
    with (_HERE / "published.csv").open(encoding="utf-8", newline="") as file:
        return [
            {key: row[key] for key in ("source", "method", "backbone", "metric")} | {"value": float(row["value"])}
            for row in csv.DictReader(file)
            if (row["dataset"], row["protocol"]) == (table.dataset.name, table.protocol)
        ]


def claims() -> dict[str, Any]:
    return tomllib.loads((_HERE / "claims.toml").read_text(encoding="utf-8"))

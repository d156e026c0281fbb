"""What the papers report and claim, and the searches behind our own published tables, as data."""

import csv
import tomllib
from pathlib import Path
from typing import Any

_HERE = Path(__file__).parent
PUBLISHED_TRIALS = _HERE / "trials.csv.gz"


def published_scores(dataset: str, protocol: str) -> list[dict[str, str]]:
    """Rows with a source, method, backbone, metric and value."""
    with (_HERE / "published.csv").open(encoding="utf-8", newline="") as file:
        return [row for row in csv.DictReader(file) if (row["dataset"], row["protocol"]) == (dataset, protocol)]


def papers_on(dataset: str) -> tuple[str, ...]:
    """Those whose claims can be judged on this official dataset."""
    return tuple(paper for paper, datasets in claims()["datasets"].items() if dataset in datasets)


def claims() -> dict[str, Any]:
    """A claim that names several studies becomes one for each."""
    found = tomllib.loads((_HERE / "claims.toml").read_text(encoding="utf-8"))
    listed = ((claim, claim.pop("studies", None) or [claim["study"]]) for claim in found["claims"])
    return found | {"claims": [claim | {"study": study} for claim, studies in listed for study in studies]}

"""How metrics, rows and tables are called, in every format."""

import hashlib
import re

from mnar.reports.schema import ResultCell, ResultTable

METRIC_NAMES = {
    "ndcg@5": "NDCG@5",
    "precision@5": "Precision@5",
    "recall@5": "Recall@5",
    "auc": "AUC",
    "mse": "MSE",
    "mae": "MAE",
    "discriminability": "Discriminability",
    "majority": "Majority class",
    "prediction-gap": "Prediction gap",
    "label-gap": "Label gap",
    "zero-one": "0-1 error",
}
# +1 where higher is better. The gaps and the majority class are neither good nor bad.
DIRECTION = dict.fromkeys(("ndcg@5", "precision@5", "recall@5", "auc", "discriminability"), 1) | dict.fromkeys(
    ("mse", "mae", "zero-one"), -1
)
SPARSITY_SUBSETS = {"all": "unexposed cells", "uniform": "fixed test set"}


def dataset_name(dataset: dict[str, object]) -> str:
    return f"{dataset['name']} (simulated data)" if dataset["simulated"] else str(dataset["name"])


def heading(table: ResultTable) -> str:
    variant = f" (variant {table.variant}: trials {table.trials}, seeds {table.seeds}, splits {table.splits})"
    return f"{table.title}: {dataset_name(table.dataset)}, {table.protocol} protocol{variant * table.has_namesake}"


def has_several_backbones(table: ResultTable) -> bool:
    return len({cell.backbone for cell in table.cells} - {"none"}) > 1


def short_name(table: ResultTable, cell: ResultCell) -> str:
    details = [cell.backbone.upper()] * (has_several_backbones(table) and cell.backbone != "none")
    details += [cell.swept] * bool(cell.swept)
    return f"{cell.method} ({', '.join(details)})" if details else cell.method


def number(value: float, *, signed: bool = False, like: float | None = None) -> str:
    """Three decimals; four where the figure, or the one it belongs to, is below 0.1, and five below 0.01."""
    size = abs(value if like is None else like)
    decimals = 3 + (size < 0.1) + (1e-4 < size < 0.01)  # anything less is rounding
    return f"{value:{'+' * signed}z.{decimals}f}".replace("-", "−")


def file_stem(table: ResultTable) -> str:
    return "-".join([_slug(table.study), _slug(table.dataset["name"]), table.protocol, table.variant])


def _slug(name: str) -> str:
    """Safe in any path. A name that had to change gets a digest, so that two names never meet."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
    return slug if slug == name else f"{slug or 'x'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"

"""The two protocols. Raise a version whenever its splits or metrics change their meaning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Protocol:
    name: str
    version: int
    selects_by: str


PROTOCOLS = {
    "binary": Protocol("binary", 1, selects_by="auc"),
    "rating": Protocol("rating", 1, selects_by="mse"),
}
METRICS = ("ndcg@5", "precision@5", "recall@5", "auc", "mse", "mae")
PROBES = ("discriminability", "majority", "prediction-gap", "label-gap", "zero-one")

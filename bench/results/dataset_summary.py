"""A dataset in figures and in words."""

from typing import Any

import numpy as np

from mnar.datasets.dataset import Dataset


def summarise(dataset: Dataset) -> dict[str, Any]:
    log, unbiased = dataset.log, dataset.unbiased
    values = np.union1d(log.labels, unbiased.labels)
    if len(values) <= 10:
        names, cuts = [f"{value:g}" for value in values], values[:-1]
    else:
        edges = np.linspace(*dataset.label_range, 6)
        names, cuts = [f"≤ {edge:g}" for edge in edges[1:]], edges[1:-1]
    log_shares, unbiased_shares = (
        np.bincount(np.searchsorted(cuts, rows.labels), minlength=len(names)) / len(rows) for rows in (log, unbiased)
    )
    return {
        "name": dataset.name,
        "checksum": dataset.digest,
        "users": dataset.n_users,
        "items": dataset.n_items,
        "log_rows": len(log),
        "unbiased_rows": len(unbiased),
        "validation_rows": len(dataset.validation or ()),
        "density": len(log) / (dataset.n_users * dataset.n_items),
        "overlap": int(unbiased.also_in(log).sum()),
        "label_range": list(dataset.label_range),
        "positive_above": dataset.positive_above,
        "labels": names,
        "log_shares": log_shares.tolist(),
        "unbiased_shares": unbiased_shares.tolist(),
        "log_positive": float((log.labels > dataset.positive_above).mean()),
        "unbiased_positive": float((unbiased.labels > dataset.positive_above).mean()),
        "simulated": dataset.simulated,
        "citation": dataset.citation,
        "caveat": dataset.caveat,
        "notes": list(dataset.notes),
    }


def in_words(summary: dict[str, Any]) -> str:
    def part(key: str) -> str:
        shares = zip(summary["labels"], summary[f"{key}_shares"], strict=True)
        return (
            f"{summary[f'{key}_rows']:,} pairs, {summary[f'{key}_positive']:.1%} positive "
            f"({', '.join(f'{label}: {share:.1%}' for label, share in shares)})"
        )

    low, high = summary["label_range"]
    lines = [
        f"{summary['name']}{' (simulated data)' * summary['simulated']}: "
        f"{summary['users']:,} users × {summary['items']:,} items, density {summary['density']:.2%}",
        f"labels: {low:g} to {high:g}, positive if above {summary['positive_above']:g}",
        f"log: {part('log')}",
        f"unbiased: {part('unbiased')}",
        *[f"validation: {summary['validation_rows']:,} pairs"] * bool(summary["validation_rows"]),
        f"overlap: {summary['overlap']:,} unbiased pairs are also in the log",
        *(summary["notes"] or ["nothing dropped or merged"]),
    ]
    return "\n  ".join(lines)

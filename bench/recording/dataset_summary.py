"""Summarises a dataset, in numbers for the store and in words for the terminal."""

import numpy as np
import pandas as pd

from mnar.datasets.checks import examine
from mnar.datasets.dataset import Dataset, Floats, Interactions
from mnar.reports.naming import dataset_name
from mnar.reports.schema import DatasetSummary
from mnar.studies.splitters.base import kind_of_test_rows

_SKETCH_SIZE = 128
_TEST_ROWS = {"unbiased": "random rows", "weighted": "weighted random rows", "held-out": "held-out rows"}


def summarise_dataset(dataset: Dataset) -> DatasetSummary:
    """Return a dataset's sizes, its distribution of labels, and the notes and warnings of its checks."""
    log, unbiased = dataset.log, dataset.unbiased
    distinct_labels = np.union1d(log.labels, unbiased.labels)
    if len(distinct_labels) <= 10:
        bin_names, cuts = [f"{value:g}" for value in distinct_labels], distinct_labels[:-1]
    else:
        edges = np.linspace(*dataset.label_range, 6)
        bin_names, cuts = [f"≤ {edge:g}" for edge in edges[1:]], edges[1:-1]

    def label_shares(rows: Interactions, weights: Floats | None = None) -> list[float]:
        """Return the share of the rows in each bin of labels, or an empty list if there are no rows."""
        counts = np.bincount(np.searchsorted(cuts, rows.labels), weights, minlength=len(bin_names))
        return [float(count / counts.sum()) for count in counts] if rows else []

    def positive_share(rows: Interactions, weights: Floats | None = None) -> float:
        return float(np.average(rows.labels > dataset.positive_above, weights=weights)) if rows else 0.0

    weights = None if dataset.unbiased_propensities is None else 1 / dataset.unbiased_propensities
    return DatasetSummary(
        name=dataset.name,
        checksum=dataset.digest,
        users=dataset.n_users,
        items=dataset.n_items,
        log_rows=len(log),
        unbiased_rows=len(unbiased),
        validation_rows=len(dataset.validation or ()),
        density=len(log) / (dataset.n_users * dataset.n_items),
        overlap=int(unbiased.also_in(log).sum()),
        label_range=dataset.label_range,
        positive_above=dataset.positive_above,
        labels=bin_names,
        log_shares=label_shares(log),
        unbiased_shares=label_shares(unbiased, weights),
        log_positive=positive_share(log),
        unbiased_positive=positive_share(unbiased, weights),
        simulated=dataset.simulated,
        log_is_drawn=dataset.log_is_drawn,
        test_rows_are=kind_of_test_rows(dataset),
        test_sketch=_sketch(unbiased or log, dataset),
        citation=dataset.citation,
        caveat=dataset.caveat,
        notes=examine(dataset).facts,
        warnings=[*examine(dataset).faults, *examine(dataset).warnings],
    )


def _sketch(rows: Interactions, dataset: Dataset) -> tuple[int, ...]:
    """Return the lowest hashes of the rows. A row's hash depends only on its user's id, its item's id and its label."""
    user_hashes, item_hashes = (pd.util.hash_array(ids.astype(object)) for ids in (dataset.user_ids, dataset.item_ids))
    frame = pd.DataFrame({"user": user_hashes[rows.users], "item": item_hashes[rows.items], "label": rows.labels})
    hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    return tuple(np.sort(hashes)[:_SKETCH_SIZE].tolist())


def in_words(dataset: Dataset) -> str:
    """Describe a dataset for the terminal, in several lines: its size, labels, test rows and side information."""
    summary = summarise_dataset(dataset)

    def describe_rows(rows: int, positive: float, shares: list[float]) -> str:
        by_label = ", ".join(f"{label}: {share:.1%}" for label, share in zip(summary.labels, shares, strict=True))
        return f"{rows:,} pairs, {positive:.1%} positive ({by_label})"

    low, high = summary.label_range
    user, item = dataset.log.users[-1], dataset.log.items[-1]
    lines = [
        f"{dataset_name(summary)}: {summary.users:,} users × {summary.items:,} items, density {summary.density:.2%}",
        f"for example: the user {str(dataset.user_ids[user])!r} and the item {str(dataset.item_ids[item])!r}",
        f"labels: {low:g} to {high:g}, positive if above {summary.positive_above:g}",
        f"log: {describe_rows(summary.log_rows, summary.log_positive, summary.log_shares)}",
    ]
    if summary.is_log_alone:
        held_out_how = "by time" if dataset.history else "at random"
        lines.append(f"no randomly shown rows: the test rows are held out of the log {held_out_how}")
    else:
        tested = describe_rows(summary.unbiased_rows, summary.unbiased_positive, summary.unbiased_shares)
        lines.append(f"{_TEST_ROWS[summary.test_rows_are]}: {tested}")
    if summary.validation_rows:
        lines.append(f"validation: {summary.validation_rows:,} pairs")
    if not summary.is_log_alone:
        lines.append(f"overlap: {summary.overlap:,} of the {_TEST_ROWS[summary.test_rows_are]} are also in the log")
    if extras := _side_information(dataset):
        lines.append(f"also available to methods: {', '.join(extras)}")
    lines += examine(dataset).facts or ["no rows were dropped or merged"]
    return "\n  ".join([*lines, *feature_columns_in_words(dataset)])


def feature_columns_in_words(dataset: Dataset) -> list[str]:
    """Describe each feature column for the terminal, with its type and an example value.

    Reports leave this out, since it quotes values from the user's files.
    """
    if not dataset.feature_columns:
        return []
    heading = "each column of features, with its type and an example (--feature-types changes a type):"
    return [heading, *(f"  {line}" for line in dataset.feature_columns)]


def _side_information(dataset: Dataset) -> list[str]:
    """Name the side information that a dataset has, such as "14 user features" or "propensities"."""
    features = {"user": dataset.user_features, "item": dataset.item_features}
    names = [f"{matrix.shape[1]} {kind} features" for kind, matrix in features.items() if matrix is not None]
    if dataset.propensities is not None:
        names.append("propensities")
    return names

"""Reads one final fit's test rows and predictions back from the store, under the dataset's own ids."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.result import MOST_STORED_PREDICTIONS
from mnar.bench.store.lookup import find_cell
from mnar.bench.store.opening import reading
from mnar.bench.store.reading import CurrentCode
from mnar.datasets.errors import InputError


def read_predictions(
    out: Path, wanted: dict[str, str], split: int | None, seed: int, warn: Callable[[str], None]
) -> pd.DataFrame:
    """Return a method's stored test predictions for one split and seed, as columns user, item, label and prediction."""
    with reading(out) as store:
        found = find_cell(store, wanted, out)
        outcome = found.outcome(split)
        name = found.cell.method
        if seed not in range(1, len(outcome.finals) + 1):
            raise InputError(f"{name} has the seeds 1 to {len(outcome.finals)}, not {seed}.")
        if not outcome.test_rows:
            raise InputError(
                f"No predictions of {name} are stored. If the store was written in format 1, run the method again. "
                f"If there are more than {MOST_STORED_PREDICTIONS:,} test rows, predictions are not kept, "
                "so use refit(...).predict."
            )
        if change := CurrentCode(store).change_since(found.cell.code):
            warn(f"These predictions of {name} are stale: {change}. Run the method again to renew them.")
        held_out = HeldOut.from_arrays(store.arrays(outcome.test_rows))
        predictions = store.arrays(outcome.finals[seed - 1])["all"]
    rows = held_out.rows["all"]
    return pd.DataFrame(
        {
            "user": held_out.user_ids[rows.users],
            "item": held_out.item_ids[rows.items],
            "label": rows.labels,
            "prediction": predictions,
        }
    )

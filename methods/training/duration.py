"""How long a fit trains, and how often it is validated. Both follow the length of the log."""

import math

from mnar.methods.feedback import Feedback

FEWEST_STEPS, LEAST_PATIENCE = 500, 100
_PASSES, _PASSES_OF_PATIENCE = 30, 2


def usual_batch_size(of_backbone: int, feedback: Feedback, negatives_per_click: int) -> int:
    return of_backbone // (1 + negatives_per_click) if feedback.clicks_only else of_backbone


def step_limits(n_rows: int, batch_size: int) -> dict[str, int]:
    """The defaults of these parameters on a log of so many rows."""
    batches = math.ceil(n_rows / batch_size)
    return {
        "max_steps": max(FEWEST_STEPS, _PASSES * batches),
        "patience": max(LEAST_PATIENCE, _PASSES_OF_PATIENCE * batches),
    }


def validation_interval(batches: int, patience: int) -> int:
    """In steps. Longer logs have costlier validation rows, but patience must last for several validations."""
    return 10 if batches == 1 else max(25, min(batches // 2, patience // 4))

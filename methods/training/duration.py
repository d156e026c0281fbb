"""How long a fit trains, and how often it is validated. Both follow the length of the log."""

import math

from mnar.methods.feedback import Feedback

FEWEST_STEPS, LEAST_PATIENCE = 500, 100  # the defaults of `max_steps` and `patience` on a short log
_PASSES, _PASSES_OF_PATIENCE = 30, 2  # on a long log, those defaults last for this many passes over it


def default_batch_size(backbone_batch_size: int, feedback: Feedback, negatives_per_click: int) -> int:
    """Return the default number of log rows in a batch. A batch of clicks leaves room for their sampled negatives."""
    return backbone_batch_size // (1 + negatives_per_click) if feedback.clicks_only else backbone_batch_size


def step_limits(n_rows: int, batch_size: int) -> dict[str, int]:
    """Return the defaults of `max_steps` and `patience` on a log of `n_rows` rows."""
    batches = math.ceil(n_rows / batch_size)
    return {
        "max_steps": max(FEWEST_STEPS, _PASSES * batches),
        "patience": max(LEAST_PATIENCE, _PASSES_OF_PATIENCE * batches),
    }


def validation_interval(batches: int, patience: int) -> int:
    """Return the number of training steps between validations, given the number of batches in an epoch.

    A longer log is costlier to validate, so it is validated less often. But patience must last for several validations.
    """
    return 10 if batches == 1 else max(25, min(batches // 2, patience // 4))

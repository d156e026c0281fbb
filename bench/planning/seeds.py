"""The seed of each fit. No two splits share one, so that splits are independent runs."""

# Each trial has a seed of its own. Given one seed, a search converges on whatever that initialisation
# happens to suit, and the final seeds then score far below it.
_FIRST_TUNING_SEED = 100_000
SEEDS_PER_SPLIT = 200_000


def final_seed(split: int, number: int) -> int:
    """`number` counts from 1 in every split, as the files' `seed` column does."""
    return split * SEEDS_PER_SPLIT + number


def tuning_seed(split: int, trial: int) -> int:
    return split * SEEDS_PER_SPLIT + _FIRST_TUNING_SEED + trial

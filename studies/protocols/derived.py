"""A user's own protocol, as written in a [[protocol]] table of a suite or made in a plugin."""

from typing import Annotated

from pydantic import Field

from mnar.datasets.toml_file import TomlTable
from mnar.studies.metrics.predicted import F1Rule, Gain, UsersWithoutPositive


class DerivedProtocol(TomlTable):
    """Your own protocol, which is a built-in one with some settings changed. The others stay as they are in `base`.

    For example, `DerivedProtocol(name="three-stars", base="binary", positive_above=2)` counts three stars as a like.
    """

    name: str
    base: str  # the built-in protocol to start from. Every method that runs under it also runs under this one
    positive_above: Annotated[float, Field(allow_inf_nan=False)] | None = None  # a label above this is a like
    budget: Annotated[float, Field(gt=0, lt=1)] | None = None  # the share of the random rows that is for validation
    select_by: str | None = None  # the tuning metric, such as "ndcg@5"
    gain: Gain | None = None  # the gain in NDCG: the "label", 1 for a "positive", or "exponential" for 2^label − 1
    # A user without a like is left out ("skip"), scores 0 ("zero"), or scores 1 in NDCG and 0 otherwise ("one").
    users_without_positive: UsersWithoutPositive | None = None
    f1: F1Rule | None = None  # "per-user" averages users' F1 scores, and "of-means" uses the mean precision and recall

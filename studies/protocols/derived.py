"""A user's own protocol: a [[protocol]] table of a suite, or the same in a plugin."""

from typing import Annotated

from pydantic import Field

from mnar.datasets.toml_file import TomlTable
from mnar.studies.metrics.predicted import F1Rule, Gain, UsersWithoutPositive


class DerivedProtocol(TomlTable):
    """A built-in protocol with some of its settings changed. Those that are left out stay as in `base`."""

    name: str
    base: str
    positive_above: Annotated[float, Field(allow_inf_nan=False)] | None = None
    budget: Annotated[float, Field(gt=0, lt=1)] | None = None
    select_by: str | None = None
    gain: Gain | None = None
    users_without_positive: UsersWithoutPositive | None = None
    f1: F1Rule | None = None

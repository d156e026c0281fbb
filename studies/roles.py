"""The built-in rows that have a job in a table. A user's method never has one, whatever its name."""

from typing import Literal

from mnar.methods import Method
from mnar.methods.builtin.naive import MfOffset, Naive
from mnar.methods.builtin.reference import Bias, Constant, Popularity, Random

Role = Literal["method", "papers-baseline", "baseline", "strong-baseline", "reference", "chance"]
ROLES: dict[type[Method], Role] = {
    Random: "chance",
    Constant: "chance",
    Bias: "reference",
    Popularity: "reference",
    Naive: "baseline",
    MfOffset: "strong-baseline",
}
IN_EVERY_TABLE: tuple[Role, ...] = ("chance", "reference")  # as far as its protocol suits them

"""The contract between a method and the harness."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.methods.feedback import FEEDBACK, Feedback

Predictor = Callable[[Indices, Indices], NDArray[Any]]


def in_rows(predict: Predictor, users: Indices, items: Indices) -> NDArray[Any]:
    """Its predictions for each of the items, a row for each user."""
    return np.reshape(predict(users.repeat(len(items)), np.tile(items, len(users))), (len(users), -1))


@dataclass(frozen=True)
class Task:
    """All that a method may know. It holds no test row and no validation label."""

    log: Interactions
    n_users: int
    n_items: int
    protocol: str  # a built-in one: a derived protocol gives the name of its base
    label_range: tuple[float, float]
    seed: int
    device: str
    sample: Interactions | None  # unbiased rows, for a method that sets `needs_sample`
    validate: Callable[[Predictor], float]  # a predictor's validation score; higher is better
    user_features: Floats | None = None  # a row for each user, for a method that asks for features
    item_features: Floats | None = None
    propensities: Floats | None = None  # the dataset's own, for each row of the log
    # For the shared loop: backbones that a name alone cannot give, being a plugin's or having parameters.
    backbones: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # what `log_terms` has been given
    worth: dict[str, float] = field(default_factory=dict)  # and what `log_worth` has
    user_ids: NDArray[np.str_] | None = None  # the dataset's own, by index
    item_ids: NDArray[np.str_] | None = None
    user_feature_names: tuple[str, ...] = ()
    item_feature_names: tuple[str, ...] = ()
    last_step: int = 0  # for the shared loop: if set, it trains so long and never validates
    own_label_range: tuple[float, float] | None = None  # `label_range` in the dataset's own unit

    def log_terms(self, step: int, /, **terms: float) -> None:
        """A point on the curve of each of these terms, for curves.csv."""
        if step != int(step):
            raise ValueError(f"log_terms: the step must be a whole number, not {step}")
        for name, value in terms.items():
            self.curves.setdefault(name, []).append((int(step), float(value)))

    def log_worth(self, shares: Mapping[str, float]) -> None:
        """The share of the scores' variance that each part of the model accounts for, for the report."""
        self.worth.update({str(name): float(share) for name, share in shares.items()})

    @property
    def feedback(self) -> Feedback:
        return FEEDBACK[self.protocol]

    @property
    def binary_labels(self) -> bool:
        return self.feedback.binary_labels


@dataclass
class Method(ABC):
    """A dataclass whose fields are its parameters. Those declared with `tune` are searched."""

    name: ClassVar[str]
    title: ClassVar[str] = ""  # a few words beside its name in reports; not inherited
    protocols: ClassVar[tuple[str, ...]] = ("binary", "rating")
    needs_sample: ClassVar[bool] = False
    validates_itself: ClassVar[bool] = False  # its sample is the whole budget, so it has no search and no `validate`
    needs_features: ClassVar[bool] = False
    uses_features: ClassVar[bool] = False  # where there are any. It then has a second row, without them
    citation: ClassVar[str] = ""  # a BibTeX entry, or plain text
    reconstructed: ClassVar[bool] = False  # no code was released, and the paper leaves gaps
    ablation_of: ClassVar[str] = ""  # the method that it is a changed copy of, and so no baseline for; not inherited
    only_backbone: ClassVar[str] = ""  # of a gradient method that keeps to one, whichever a study names

    @abstractmethod
    def fit(self, task: Task) -> None:
        """Learn from `task.log`, drawing all randomness from `task.seed`."""

    @abstractmethod
    def predict(self, users: Indices, items: Indices) -> NDArray[Any]:
        """One value per pair on the label's scale: a probability, or a rating."""

    def predict_catalogue(self, users: Indices, n_items: int) -> NDArray[Any]:
        """`predict` for every item, a row for each user. Override it only to be faster."""
        return self._predict_grid(users, np.arange(n_items))

    def formula(self, pairs: Any) -> Any:
        """`predict` as arithmetic on a stand-in for any pairs. A model file then holds its arrays, and no code."""
        raise NotImplementedError

    def admit_items(self, features: Floats) -> None:
        """After `fit`: further items, of which only these features are known. Their indices follow the task's."""
        raise NotImplementedError

    def check_task(self, task: Task) -> None:  # noqa: B027
        """Raise a ValueError if this task cannot be learned with these parameters. Called before any training."""

    def representations(self, users: Indices, items: Indices) -> NDArray[Any] | None:
        """One vector per pair for the discriminability probe, if the method has any."""
        return None

    @classmethod
    def defaults_on(cls, protocol: str, log_size: int) -> dict[str, Any]:
        """The parameters whose defaults differ on such data. A suite's own values outrank them."""
        return {}

    def _predict_grid(self, users: Indices, items: Indices) -> NDArray[Any]:
        """For the harness, which asks about some items only while it validates."""
        return in_rows(self.predict, users, items)

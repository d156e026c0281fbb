"""A protocol owns its labels, loss, link, budget, selection metric, metric conventions and wording."""

from dataclasses import dataclass, replace

import numpy as np

from mnar.datasets.dataset import Dataset
from mnar.methods.feedback import FEEDBACK, Feedback
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.protocols.derived import DerivedProtocol
from mnar.studies.splitters.base import TrainingRows
from mnar.studies.splitters.random_rows import RandomRows
from mnar.studies.splitters.split import SplitSpec

CATALOGUE_COLUMNS = ("ndcg@20", "recall@20", "precision@20")
FOR_RANKING = "discount@5"  # what selects where a table ranks by the top of each user's test items


@dataclass(frozen=True)
class Protocol:
    name: str
    version: int  # raised whenever its splits or metrics change their meaning
    feedback: Feedback  # the labels, with their loss and link
    budget: float | None  # the share of the unbiased rows that tuning may spend; None leaves it to the dataset
    select_by: str  # the metric that chooses trials and checkpoints
    papers_select_by: str  # and the one that does in version 1
    columns: tuple[str, ...]  # the metrics that its tables show, unless others are asked for
    positive_above: float | None = None  # None leaves it to the dataset
    conventions: Conventions = Conventions()
    positive_from_stars: int | None = None  # on ratings of up to five stars, in place of the dataset's threshold
    derived_from: str = ""
    states_tuning_metric: bool = False  # a user chose `select_by`, so nothing replaces it
    papers_score_all: bool = False  # its published figures are on all unbiased rows, none being spent on tuning
    unseen_only: bool = True  # it validates and ranks on pairs that are not in the log

    @property
    def base(self) -> str:
        """The built-in protocol that methods know it as."""
        return self.feedback.name

    def usual_split(self, *, with_sample: bool = False) -> SplitSpec:
        """That of a study which changes nothing."""
        training = TrainingRows(self.feedback.clicks_only, with_sample=bool(with_sample), unseen_only=self.unseen_only)
        return SplitSpec(RandomRows(self.budget), training, binarised=self.feedback.binary_labels)

    def threshold_on(self, dataset: Dataset, *, stated: bool) -> float:
        """Labels above it are positive. A threshold that was `stated` for this run outranks the rule for stars."""
        if self.positive_above is not None:
            return self.positive_above
        low, high = dataset.label_range
        if self.positive_from_stars is None or stated or not dataset.may_be_stars:
            return dataset.positive_above
        if not 0 <= low < self.positive_from_stars <= high <= 5:
            return dataset.positive_above
        labels = np.concatenate([rows.labels for rows in (dataset.log, dataset.unbiased, dataset.validation) if rows])
        if np.mean(labels % 0.5 == 0) <= 0.5:  # not stars. Among stars, only the mean of a repeated pair lies between
            return dataset.positive_above
        return float(labels[labels < self.positive_from_stars].max(initial=self.positive_from_stars - 1))

    def derive(self, changes: DerivedProtocol) -> "Protocol":
        conventions = Conventions(
            changes.gain or self.conventions.gain,
            changes.users_without_positive or self.conventions.users_without_positive,
            changes.f1 or self.conventions.f1,
        )
        return replace(
            self,
            name=changes.name,
            budget=changes.budget or self.budget,
            select_by=changes.select_by or self.select_by,
            states_tuning_metric=bool(changes.select_by),
            positive_above=changes.positive_above,
            conventions=conventions,
            derived_from=self.name,
        )

    def as_in_papers(self) -> "Protocol":
        """Version 1."""
        return replace(self.selecting_by(self.papers_select_by), version=1, unseen_only=False)

    def selecting_by(self, metric: str) -> "Protocol":
        """Unless a user has chosen."""
        return self if self.states_tuning_metric else replace(self, select_by=metric)

    def in_catalogue(self, *, testing: bool, validating: bool) -> "Protocol":
        """Where the test rows, the validation rows or both are ranked among all items. Only positives then count."""
        protocol = self
        if testing:
            conventions = replace(self.conventions, users_without_positive="skip")
            protocol = replace(protocol, columns=CATALOGUE_COLUMNS, conventions=conventions)
        return protocol.selecting_by(CATALOGUE_COLUMNS[0]) if validating else protocol

    def summary(self) -> str:
        """Whatever the dataset."""
        threshold = "the dataset's threshold" if self.positive_above is None else f"{self.positive_above:g}"
        if self.positive_above is None and self.positive_from_stars:
            threshold = f"{self.positive_from_stars - 0.5:g} stars, or above {threshold} on other scales"
        budget = "a share (set by the dataset)" if self.budget is None else f"{100 * self.budget:g}%"
        return (
            f"{self.in_words(threshold)} The tuning metric is {self.select_by}, "
            f"measured on {budget} of the random rows."
        )

    def in_words(self, threshold: str, standard_range: tuple[float, float] | None = None) -> str:
        gains = {"label": "the label itself", "positive": "1 for a positive, else 0", "exponential": "2^label − 1"}
        gain = "the 0/1 label" if self.feedback.binary_labels else gains[self.conventions.gain]
        if standard_range and not self.feedback.binary_labels:
            gain += "; for training and for NDCG gains, the labels are rescaled to run from {:g} to {:g}".format(
                *standard_range
            )
        rule = {
            "skip": "",
            "zero": "; a user without a positive scores 0",
            "one": "; a user without a positive scores 1 in NDCG, and 0 in precision, recall and F1",
        }[self.conventions.users_without_positive]
        if self.conventions.f1 == "of-means":
            rule += "; F1 is the harmonic mean of the mean precision and the mean recall"
        origin = f" (from {self.derived_from} v{self.version})" if self.derived_from else f" v{self.version}"
        labels = self.feedback.wording.format(threshold=threshold)
        return f"Protocol {self.name}{origin}: {labels}; NDCG gain is {gain}{rule}."


BINARY = Protocol(
    name="binary",
    version=2,
    feedback=FEEDBACK["binary"],
    budget=None,
    select_by=FOR_RANKING,
    papers_select_by="auc",
    columns=("ndcg@5", "precision@5", "recall@5"),
)
RATING = Protocol(
    name="rating",
    version=2,
    feedback=FEEDBACK["rating"],
    budget=0.1,
    select_by="mse",
    papers_select_by="mse",
    columns=("mse", "mae", "ndcg@5"),
)
BINARY_RECENT = replace(
    BINARY,
    name="binary-recent",
    select_by="auc",
    columns=("auc", "ndcg@5", "recall@5", "f1@5"),
    conventions=Conventions(users_without_positive="one", f1="of-means"),
    positive_from_stars=3,
    papers_score_all=True,
)
# A pairwise method's scores mean nothing across users, so it cannot be selected by AUC, which pools them.
IMPLICIT = replace(BINARY, name="implicit", feedback=FEEDBACK["implicit"], papers_select_by="ndcg@5")
PROTOCOLS = {protocol.name: protocol for protocol in (BINARY, RATING, BINARY_RECENT, IMPLICIT)}

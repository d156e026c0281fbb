"""The class `Protocol`, and the four built-in protocols."""

from dataclasses import dataclass, replace

import numpy as np

from mnar.datasets.dataset import Dataset
from mnar.methods.feedback import FEEDBACK, Feedback
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.protocols.derived import DerivedProtocol
from mnar.studies.splitters.base import TrainingRows
from mnar.studies.splitters.random_rows import RandomRows
from mnar.studies.splitters.split import SplitSpec

CATALOGUE_COLUMNS = ("ndcg@20", "recall@20", "precision@20")  # the columns of a table that ranks the whole catalogue
RANKING_TUNING_METRIC = "discount@5"  # the tuning metric of a table that scores the top of each user's test items


@dataclass(frozen=True)
class Protocol:
    """An evaluation protocol: which labels the methods see, and how they are tuned and scored."""

    name: str
    version: int  # it is raised whenever the protocol's splits or metrics change their meaning
    feedback: Feedback  # the kind of labels, with their loss and link
    budget: float | None  # the share of the random rows that is for validation; None takes the dataset's share
    select_by: str  # the tuning metric, which chooses the best trial and checkpoint
    papers_tuning_metric: str  # the tuning metric under the papers' rules, which are version 1
    columns: tuple[str, ...]  # the metrics that its tables show, unless others are asked for
    positive_above: float | None = None  # a label above this is positive; None takes the dataset's threshold
    conventions: Conventions = Conventions()
    positive_from_stars: int | None = None  # on ratings of up to five stars, so many stars or more are positive
    derived_from: str = ""  # for a user's protocol, the name of the built-in one that it changes
    states_tuning_metric: bool = False  # a user chose `select_by`, so nothing may replace it
    papers_score_all: bool = False  # its papers test on all the random rows, and use none of them for tuning
    unseen_only: bool = True  # it validates, and ranks the methods, only on pairs that are not in the log

    @property
    def base(self) -> str:
        """The name of the underlying built-in protocol, as methods know it: "binary", "rating" or "implicit"."""
        return self.feedback.name

    def suits(self, metric: Metric) -> bool:
        """Whether the metric can score this protocol's labels. A metric of probabilities needs labels of 0 and 1."""
        return self.feedback.binary_labels or not metric.reads_probabilities

    def usual_split(self, *, with_sample: bool = False) -> SplitSpec:
        """Return the protocol's default split: train on the log, and validate and test on randomly shown rows."""
        training = TrainingRows(self.feedback.clicks_only, with_sample=bool(with_sample), unseen_only=self.unseen_only)
        return SplitSpec(RandomRows(self.budget), training, binarised=self.feedback.binary_labels)

    def threshold_on(self, dataset: Dataset, *, stated: bool) -> float:
        """Return the threshold above which this dataset's labels are positive.

        The protocol's own threshold comes first. Otherwise it is the dataset's, unless `positive_from_stars` applies:
        the labels are stars, and the user has not `stated` a threshold for this run.
        """
        if self.positive_above is not None:
            return self.positive_above
        low, high = dataset.label_range
        if self.positive_from_stars is None or stated or not dataset.may_be_stars:
            return dataset.positive_above
        if not 0 <= low < self.positive_from_stars <= high <= 5:
            return dataset.positive_above
        labels = np.concatenate([rows.labels for rows in (dataset.log, dataset.unbiased, dataset.validation) if rows])
        # Stars are mostly whole or half numbers. Only the mean of a repeated pair lies between those.
        if np.mean(labels % 0.5 == 0) <= 0.5:
            return dataset.positive_above
        return float(labels[labels < self.positive_from_stars].max(initial=self.positive_from_stars - 1))

    def derive(self, changes: DerivedProtocol) -> "Protocol":
        """Return a user-defined protocol: a copy of this protocol with `changes` applied."""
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
        """Return a copy that follows the published papers: their tuning metric, and logged pairs kept in evaluation.

        Reports call this version 1.
        """
        return replace(self.with_tuning_metric(self.papers_tuning_metric), version=1, unseen_only=False)

    def with_tuning_metric(self, metric: str) -> "Protocol":
        """Return a copy that tunes by `metric`, or this protocol unchanged if a user has chosen its tuning metric."""
        return self if self.states_tuning_metric else replace(self, select_by=metric)

    def in_catalogue(self, *, testing: bool, validating: bool) -> "Protocol":
        """Return a copy whose metrics suit ranking the whole item catalogue, in testing, in validation or in both.

        `testing` changes the columns, and leaves out the users without a positive, since only positives then count.
        `validating` changes the tuning metric.
        """
        protocol = self
        if testing:
            conventions = replace(self.conventions, users_without_positive="skip")
            protocol = replace(protocol, columns=CATALOGUE_COLUMNS, conventions=conventions)
        return protocol.with_tuning_metric(CATALOGUE_COLUMNS[0]) if validating else protocol

    def summary(self) -> str:
        """Describe the protocol without reference to a dataset, for the list of protocols."""
        threshold = "the dataset's threshold" if self.positive_above is None else f"{self.positive_above:g}"
        if self.positive_above is None and self.positive_from_stars:
            threshold = f"{self.positive_from_stars - 0.5:g} stars, or above {threshold} on other scales"
        share = "a share (set by the dataset)" if self.budget is None else f"{100 * self.budget:g}%"
        return (
            f"{self.in_words(threshold)} The tuning metric is {self.select_by}, measured on {share} of the random rows."
        )

    def in_words(self, threshold: str, standard_range: tuple[float, float] | None = None) -> str:
        """Describe the protocol's labels and scoring conventions in one sentence, for a results table's note."""
        gains = {"label": "the label itself", "positive": "1 for a positive, else 0", "exponential": "2^label − 1"}
        gain = "the 0/1 label" if self.feedback.binary_labels else gains[self.conventions.gain]
        if standard_range and not self.feedback.binary_labels:
            low, high = standard_range
            gain += f"; for training and for NDCG gains, the labels are rescaled to run from {low:g} to {high:g}"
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
    select_by=RANKING_TUNING_METRIC,
    papers_tuning_metric="auc",
    columns=("ndcg@5", "precision@5", "recall@5"),
)
RATING = Protocol(
    name="rating",
    version=2,
    feedback=FEEDBACK["rating"],
    budget=0.1,
    select_by="mse",
    papers_tuning_metric="mse",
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
# A pairwise method's scores mean nothing across users, so it cannot be tuned by AUC, which pools the users.
IMPLICIT = replace(BINARY, name="implicit", feedback=FEEDBACK["implicit"], papers_tuning_metric="ndcg@5")
PROTOCOLS = {protocol.name: protocol for protocol in (BINARY, RATING, BINARY_RECENT, IMPLICIT)}

"""The warnings and notes about a table's held-out rows that can be known only once its splits are made.

They cover new users and items, rows that the catalogue leaves out, and weights that leave few effective rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mnar.datasets.checks import share_of_new_ids_that_warns
from mnar.studies.cells import PlannedTable
from mnar.studies.splitters.split import MOST_TESTED_PAIRS, Split
from mnar.studies.weights import effective_sample_size, tail_index

FEWEST_EFFECTIVE_VALIDATION_ROWS = 10


@dataclass(frozen=True)
class SplitCounts:
    """Statistics of one split's test and validation rows, which are kept so that the split itself can be freed."""

    number: int  # the split's number
    rows: int  # the rows that were held out for testing
    predictions: int  # the predictions that a final fit makes for its largest subset
    rows_with_new: dict[str, int]  # under "a user" and "an item": the test rows in which that has no training row
    # The next three are 0 unless the test rows are ranked in the whole catalogue.
    unranked_positives: int  # the test positives whose item the catalogue does not rank
    rankable_users: int  # the users who have a test positive that it does rank
    ranked_users: int  # the users for whom it is ranked, who are fewer if it is too large
    # For each weighted subset: its number of rows, its effective sample size, and the tail index of its weights.
    effective_rows: dict[str, tuple[int, float, float]]
    effective_validation_rows: float | None  # the effective sample size of the validation rows, if they are weighted

    @staticmethod
    def of(split: Split) -> "SplitCounts":
        """Summarise a split's held-out rows: their number, cold-start rows, unranked rows and effective sizes."""
        rows, log = split.held_out, split.log
        tested = split.subsets["all"]
        unranked_positives = rankable_users = ranked_users = 0
        if tested.unranked is not None and tested.is_candidate is not None:
            positives = rows.where((rows.labels > split.positive_above) & ~rows.also_in(tested.unranked))
            is_ranked = tested.is_candidate[positives.items]
            unranked_positives = int((~is_ranked).sum())
            rankable_users = len(np.unique(positives.users[is_ranked]))
            ranked_users = len(np.unique(tested.rows.users))
        effective_rows = {
            name: (len(subset.weights), effective_sample_size(subset.weights), tail_index(subset.weights))
            for name, subset in split.subsets_with_unseen.items()
            if subset.rows and subset.weights is not None
        }
        validation_weights = split.validation.weights
        return SplitCounts(
            number=split.draws.split,
            rows=len(rows),
            predictions=max(len(subset.rows) for subset in split.subsets.values()),
            rows_with_new={
                "a user": int((~np.isin(rows.users, log.users)).sum()),
                "an item": int((~np.isin(rows.items, log.items)).sum()),
            },
            unranked_positives=unranked_positives,
            rankable_users=rankable_users,
            ranked_users=ranked_users,
            effective_rows=effective_rows,
            effective_validation_rows=None if validation_weights is None else effective_sample_size(validation_weights),
        )


@dataclass(frozen=True)
class HeldOutRows:
    """The warnings and notes about a results table's test and validation rows, written from its splits' counts."""

    table: PlannedTable
    splits: list[SplitCounts]

    @property
    def warnings(self) -> list[str]:
        """Warnings of many cold-start test rows, validation on future rows, or few effective validation rows."""
        warnings = [sentence for sentence, are_many in self._new_id_sentences() if are_many]
        if self.table.dataset.history and self.table.dataset.validation and "unbiased" in self.table.study.validation:
            warnings.append(
                "The validation file is used to choose the best trial in every time window, "
                "even if its rows are later than that window."
            )
        sizes = [counts.effective_validation_rows for counts in self.splits if counts.effective_validation_rows]
        if min(sizes, default=np.inf) < FEWEST_EFFECTIVE_VALIDATION_ROWS:
            warnings.append(
                f"The weighted validation rows have an effective sample size as low as {min(sizes):.1f}, so the "
                "choice of the best trial is mostly luck."
            )
        return warnings

    @property
    def facts(self) -> list[str]:
        """Notes on how many test rows have a user or item absent from training, where too few do for a warning."""
        return [sentence for sentence, are_many in self._new_id_sentences() if not are_many]

    @property
    def unranked_in_words(self) -> str:
        """A note on how many test rows and users are left out when the whole catalogue is ranked, or "" if none are.

        It goes beneath the results table.
        """
        sentences = []
        counts = self._split_to_quote([split.unranked_positives for split in self.splits])
        if counts.unranked_positives:
            sentences.append(
                f"Only the items that have a training row are ranked, so in split {counts.number}, "
                f"{counts.unranked_positives:,} of {counts.rows:,} test rows are left out."
            )
        sampled = next((split for split in self.splits if split.ranked_users < split.rankable_users), None)
        if sampled:
            sentences.append(
                f"The catalogue has more than {MOST_TESTED_PAIRS // 10**6} million pairs, so it is ranked for a fixed "
                f"sample of {sampled.ranked_users:,} of the {sampled.rankable_users:,} test users."
            )
        return " ".join(sentences)

    def _new_id_sentences(self) -> Iterator[tuple[str, bool]]:
        """Yield (sentence, whether it merits a warning) on the test rows with cold-start users, and then items.

        This is only for a log alone. The new ids of a test file are counted when its dataset is checked.
        """
        dataset = self.table.dataset
        if not dataset.is_log_alone:
            return
        warning_share = share_of_new_ids_that_warns(clicks_only=self.table.protocol.feedback.clicks_only)
        sides = ("a user", "users", dataset.user_features), ("an item", "items", dataset.item_features)
        for singular, plural, features in sides:
            counts = self._split_to_quote([split.rows_with_new[singular] / split.rows for split in self.splits])
            new = counts.rows_with_new[singular]
            if not new:
                continue
            sentence = (
                f"In split {counts.number}, {new:,} of {counts.rows:,} test rows ({new / counts.rows:.1%}) have "
                f"{singular} that is not in the training log."
            )
            are_many = new / counts.rows >= warning_share
            if are_many:
                who = "No method" if features is None else "Only a method that reads features"
                sentence += f" {who} can learn about those {plural}."
            yield sentence, are_many

    def _split_to_quote(self, severities: list[float]) -> SplitCounts:
        """Pick the split whose counts a note quotes: the first of random splits, or the most severe of time windows."""
        if self.table.identity.split.splitter.splits_are_alike:
            return self.splits[0]
        return self.splits[int(np.argmax(severities))]

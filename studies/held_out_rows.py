"""What a reader must be told of a table's test rows, and only its splits can show."""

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
    number: int
    rows: int  # that were held out for testing
    predictions: int  # of a final fit, in its largest subset
    strangers: dict[str, int]  # those whose user, or whose item, has no training row
    left_out: int  # positives of items that the catalogue does not rank
    users: int  # with another positive
    ranked_users: int
    effective_rows: dict[str, tuple[int, float, float]]  # by weighted subset: rows, effective number, tail index
    effective_validation_rows: float | None

    @staticmethod
    def of(split: Split) -> "SplitCounts":
        rows, tested, log = split.held_out, split.subsets["all"], split.log
        strangers = {"a user": ~np.isin(rows.users, log.users), "an item": ~np.isin(rows.items, log.items)}
        left_out = users = ranked_users = 0
        if tested.unranked is not None and tested.is_candidate is not None:
            positives = rows.where((rows.labels > split.positive_above) & ~rows.also_in(tested.unranked))
            is_ranked = tested.is_candidate[positives.items]
            left_out = int((~is_ranked).sum())
            users, ranked_users = (len(np.unique(each)) for each in (positives.users[is_ranked], tested.rows.users))
        weights = {name: each.weights for name, each in split.with_unseen.items() if each.rows}
        return SplitCounts(
            number=split.draws.split,
            rows=len(rows),
            predictions=max(len(each.rows) for each in split.subsets.values()),
            strangers={role: int(are_new.sum()) for role, are_new in strangers.items()},
            left_out=left_out,
            users=users,
            ranked_users=ranked_users,
            effective_rows={
                name: (len(each), effective_sample_size(each), tail_index(each))
                for name, each in weights.items()
                if each is not None
            },
            effective_validation_rows=None
            if split.validation.weights is None
            else effective_sample_size(split.validation.weights),
        )


@dataclass(frozen=True)
class HeldOutRows:
    table: PlannedTable
    splits: list[SplitCounts]

    @property
    def warnings(self) -> list[str]:
        found = [sentence for sentence, is_many in self._strangers() if is_many]
        if self.table.dataset.history and self.table.dataset.validation and "unbiased" in self.table.study.validation:
            found.append(
                "The validation file is used to choose the best trial in every time window, "
                "even if its rows are later than that window."
            )
        worths = [each.effective_validation_rows for each in self.splits if each.effective_validation_rows]
        if min(worths, default=np.inf) < FEWEST_EFFECTIVE_VALIDATION_ROWS:
            found.append(
                f"The weighted validation rows have an effective sample size as low as {min(worths):.1f}, so the "
                "choice of the best trial is mostly luck."
            )
        return found

    @property
    def facts(self) -> list[str]:
        return [sentence for sentence, is_many in self._strangers() if not is_many]

    @property
    def unranked_in_words(self) -> str:
        """What the catalogue leaves out, for the note beneath the table."""
        counts, sentences = self._telling([each.left_out for each in self.splits]), []
        if counts.left_out:
            sentences.append(
                f"Only the items that have a training row are ranked, so in split {counts.number}, "
                f"{counts.left_out:,} of {counts.rows:,} test rows are left out."
            )
        counts = max(self.splits, key=lambda each: each.ranked_users < each.users)
        if counts.ranked_users < counts.users:
            sentences.append(
                f"The catalogue has more than {MOST_TESTED_PAIRS // 10**6} million pairs, so it is ranked for a fixed "
                f"sample of {counts.ranked_users:,} of the {counts.users:,} test users."
            )
        return " ".join(sentences)

    def _strangers(self) -> Iterator[tuple[str, bool]]:
        """Each sentence, and whether they are many. A test file's are counted with its dataset."""
        if not self.table.dataset.is_log_alone:
            return
        many = share_of_new_ids_that_warns(clicks_only=self.table.protocol.feedback.clicks_only)
        dataset = self.table.dataset
        sides = ("a user", "users", dataset.user_features), ("an item", "items", dataset.item_features)
        for role, plural, features in sides:
            counts = self._telling([each.strangers[role] / each.rows for each in self.splits])
            if new := counts.strangers[role]:
                is_many = new / counts.rows >= many
                fact = (
                    f"In split {counts.number}, {new:,} of {counts.rows:,} test rows ({new / counts.rows:.1%}) have "
                    f"{role} that is not in the training log."
                )
                who = "No method" if features is None else "Only a method that reads features"
                yield f"{fact} {who} can learn about those {plural}." if is_many else fact, is_many

    def _telling(self, sizes: list[float]) -> SplitCounts:
        """The first split, if they are alike. Otherwise the worst."""
        return self.splits[0 if self.table.identity.split.splitter.splits_are_alike else int(np.argmax(sizes))]

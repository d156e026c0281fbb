"""Checks whether methods can be compared on a dataset: can what they learn from its log be scored on its test rows?

`examine` is the entry point. It looks for ids that the files write differently, pairs that are in two files, test rows
that do not look random, and users who have nothing to rank.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from mnar.datasets.dataset import HELD_OUT_FOR_TESTS, Dataset, Floats, Indices, Interactions, Mask
from mnar.datasets.leaks import Overlap
from mnar.datasets.selection import signs_of_selection
from mnar.datasets.spellings import MANY_MISSPELT, Names, near_match, written_twice

_MANY_NEW_IDS = 0.2  # a warning is given if the log lacks the user, or the item, of this share of the test rows
_MANY_NEW_IDS_AMONG_CLICKS = 0.5  # that share for a log of clicks, which also lacks whatever nobody liked
# A log looks like a matrix that was filled with zeros if it reaches all three of these.
_NEARLY_ALL_PAIRS = 0.9  # the share of all pairs that have a row
_MANY_ZEROS = 0.3  # the share of labels that are 0
_FEWEST_FOR_A_MATRIX = 100  # the number of rows


@dataclass(frozen=True)
class Findings:
    """What the checks found in a dataset, as sentences for the user, from the least serious to the most."""

    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # these stop a run, since no result could mean anything


@dataclass(frozen=True)
class _Side:
    """The user column, or the item column, of the log and of the held-out rows, for comparing their ids."""

    role: str  # "user" or "item"
    ids: Names  # the dataset's id for each index
    log_indices: Indices  # the user or item of each row of the log
    log_labels: Floats
    held_out_indices: Indices  # the user or item of each held-out row
    held_out_labels: Floats

    @cached_property
    def is_logged(self) -> Mask:
        """For each of the dataset's users (or items), whether it appears in the log."""
        return np.bincount(self.log_indices, minlength=len(self.ids)) > 0

    @property
    def is_held_out(self) -> Mask:
        """For each of the dataset's users (or items), whether it appears in the held-out rows."""
        return np.bincount(self.held_out_indices, minlength=len(self.ids)) > 0

    @property
    def is_new_row(self) -> Mask:
        """For each held-out row, whether its user (or item) never appears in the log."""
        return ~self.is_logged[self.held_out_indices]


_examined: WeakKeyDictionary[Dataset, Findings] = WeakKeyDictionary()


def examine(dataset: Dataset) -> Findings:
    """Check a dataset for problems such as mismatched ids and leaks, and return notes, warnings and faults.

    They include the notes and warnings from reading its files. The result is cached.
    """
    if dataset not in _examined:
        findings = Findings(list(dataset.notes), list(dataset.warnings))
        for kind, rows, propensities in (
            ("test", dataset.unbiased, dataset.unbiased_propensities),
            ("validation", dataset.validation, dataset.validation_propensities),
        ):
            if rows:
                _check_ids(dataset, rows, kind, findings)
                _check_overlap(dataset, rows, kind, findings)
            if rows and propensities is None and dataset.has_random_rows:
                findings.warnings.extend(signs_of_selection(dataset, rows, kind))
        if dataset.range_is_inferred:
            findings.faults.extend(zeros_for_unseen_pairs(dataset))
        else:  # in a file of 0 and 1, or on a stated scale, so many zeros may be real labels
            findings.warnings.extend(zeros_for_unseen_pairs(dataset))
        findings.warnings.extend([*_ids_spelt_in_two_ways(dataset), *_users_with_nothing_to_rank(dataset)])
        _examined[dataset] = findings
    return _examined[dataset]


def share_of_new_ids_that_warns(*, clicks_only: bool) -> float:
    """Return the threshold for a warning, on the share of test rows whose user or item is not in the log."""
    return _MANY_NEW_IDS_AMONG_CLICKS if clicks_only else _MANY_NEW_IDS


def _check_ids(dataset: Dataset, rows: Interactions, kind: str, findings: Findings) -> None:
    """Add a finding on the held-out rows whose user or item is not in the log.

    The finding is a fault if no item is known, or if a mistake in the ids spoils many rows. It is a warning if the rows
    are many or have a likely cause, and otherwise a fact. `kind` is "test" or "validation".
    """
    users = _Side("user", dataset.user_ids, dataset.log.users, dataset.log.labels, rows.users, rows.labels)
    items = _Side("item", dataset.item_ids, dataset.log.items, dataset.log.labels, rows.items, rows.labels)
    many = share_of_new_ids_that_warns(clicks_only=dataset.has_only_positives(dataset.log))
    for side, other in ((users, items), (items, users)):
        is_new = side.is_new_row
        if not is_new.any():
            continue
        fact = _describe_new_ids(side, other, kind)
        cause, is_widespread = _likely_cause_of_new_ids(side, other)
        has_features = _have_features(dataset, side.role, side.held_out_indices[is_new])
        if is_new.all() and side is items and not has_features:
            findings.faults.append(
                f"{fact}. So every ranking would be a guess. {cause or 'Do both files write the ids in the same way?'}"
            )
        elif is_widespread:
            findings.faults.append(f"{fact}. {cause} Write the ids in the same way in both files.")
        elif cause:
            findings.warnings.append(f"{fact}. {cause}")
        elif is_new.mean() >= many:
            who = "Only a method that reads features" if has_features else "No method"
            findings.warnings.append(f"{fact}. {who} can learn about those {side.role}s.")
        else:
            findings.facts.append(fact)


def _describe_new_ids(side: _Side, other: _Side, kind: str) -> str:
    """Say how many held-out rows have a user (or item) that is not in the log, without a final full stop."""
    is_new = side.is_new_row
    if is_new.all():
        known = (other.is_held_out & other.is_logged).sum()
        total = other.is_held_out.sum()
        some = f"all {known:,}" if known == total else f"{known:,} of the {total:,}"
        return f"No {kind} {side.role} is in the log, although {some} {kind} {other.role}s are"
    share = f"{is_new.sum():,} of {len(is_new):,} {kind} rows ({is_new.mean():.1%})"
    return f"{share} have {'a user' if side.role == 'user' else 'an item'} that is not in the log"


def _have_features(dataset: Dataset, role: str, indices: Indices) -> bool:
    """Whether most of these users or items have a row in a table of features."""
    featureless = dataset.featureless_users if role == "user" else dataset.featureless_items
    return featureless is not None and bool(np.isin(indices, featureless).mean() < 0.5)


def _likely_cause_of_new_ids(side: _Side, other: _Side) -> tuple[str, bool]:
    """Guess why some held-out ids are not in the log, and say whether so many rows suffer that a run must stop.

    The reason is empty if none is found.
    """
    is_new = side.is_held_out & ~side.is_logged
    new_ids, logged_ids = side.ids[is_new], side.ids[side.is_logged]
    rows_per_new_id = np.bincount(side.held_out_indices, minlength=len(side.ids))[is_new]
    too_many = MANY_MISSPELT * len(side.held_out_indices)
    if match := near_match(new_ids, logged_ids):
        n_rows = rows_per_new_id[match.matched].sum()
        which = "They all" if match.matched.all() else f"{n_rows:,} of them"
        return f"{which} match {match}.", bool(n_rows >= too_many)
    is_rounded = np.strings.find(np.strings.upper(new_ids), "E+") > 0
    if is_rounded.any():
        cause = f"A spreadsheet seems to have rounded their ids, as in '{new_ids[is_rounded][0]}'."
        return cause, bool(rows_per_new_id[is_rounded].sum() >= too_many)
    if _are_swapped(side, other):
        return "Are user and item swapped in one file?", True
    evidence = _off_by_one_evidence(side)
    if evidence >= -2:
        return "One file seems to count its ids from 0, and the other from 1.", evidence > 3
    return "", False


def _are_swapped(side: _Side, other: _Side) -> bool:
    """Whether the user and item columns seem to be swapped between the log and the held-out file.

    They do if many held-out ids are not in the log, but nearly all would be after a swap.
    """

    def share_known(held_out: _Side, logged: _Side) -> float:
        return float(np.isin(held_out.ids, logged.ids[logged.is_logged])[held_out.held_out_indices].mean())

    are_many_new = side.is_new_row.mean() >= _MANY_NEW_IDS
    return are_many_new and share_known(side, other) > 0.9 and share_known(other, side) > 0.9


def _off_by_one_evidence(side: _Side) -> float:
    """Measure the evidence that the held-out ids are off by one from the log's, as a z-score.

    It is how much better the two files' labels would agree if the held-out ids were shifted by one, in standard
    errors. It is −∞ unless one file's ids start at 0 and the other's at 1, and the shift would match more ids.
    """
    first_held_out = str(side.ids[side.is_held_out.argmax()])
    first_logged = str(side.ids[side.is_logged.argmax()])
    if {first_held_out, first_logged} != {"0", "1"}:
        return -np.inf
    if not np.strings.isdecimal(side.ids).all() or len(side.ids[-1]) > 18:  # longer numbers may overflow 64 bits
        return -np.inf
    numbers = side.ids.astype(np.int64)
    shifted = numbers[side.held_out_indices] + int(first_logged) - int(first_held_out)
    shifted_indices = np.searchsorted(numbers, shifted).clip(max=len(numbers) - 1)
    would_match = (numbers[shifted_indices] == shifted) & side.is_logged[shifted_indices]
    if would_match.sum() <= (~side.is_new_row).sum():
        return -np.inf
    # A held-out label agrees with the log if it lies on the same side of the average as its id's mean label there.
    log_labels = side.log_labels - side.log_labels.mean()
    labels = side.held_out_labels - side.held_out_labels.mean()
    counts = np.bincount(side.log_indices, minlength=len(numbers)).clip(1)
    means = np.bincount(side.log_indices, log_labels, len(numbers)) / counts
    loss = labels * (means[side.held_out_indices] - np.where(would_match, means[shifted_indices], 0))
    return float(-loss.sum() / (np.sqrt((loss**2).sum()) or 1))


def zeros_for_unseen_pairs(dataset: Dataset) -> Iterator[str]:
    """Yield a warning if the log seems to be a full matrix in which 0 stands for a pair that was never shown."""
    log = dataset.log
    pairs = np.count_nonzero(np.bincount(log.users)) * np.count_nonzero(np.bincount(log.items))
    zeros = np.count_nonzero(log.labels == 0)
    if len(log) >= max(_NEARLY_ALL_PAIRS * pairs, _FEWEST_FOR_A_MATRIX) and zeros >= _MANY_ZEROS * len(log):
        advice = " If 0 is a real label, state the scale with --label-range." if dataset.range_is_inferred else ""
        yield (
            f"{dataset.files[0]} has a row for {len(log) / pairs:.0%} of all user-item pairs, which is too many for a "
            f"log, and {zeros:,} of its labels are 0. If 0 stands for a pair that was never shown, set unrated = 0 in "
            f"a dataset.toml, which leaves {len(log) - zeros:,} rows.{advice}"
        )


def _ids_spelt_in_two_ways(dataset: Dataset) -> Iterator[str]:
    """Yield a warning if the log seems to spell the same user or item id in two ways, such as 007 and 7."""
    for role, ids, logged in (
        ("user", dataset.user_ids, dataset.log.users),
        ("item", dataset.item_ids, dataset.log.items),
    ):
        if match := written_twice(ids[np.bincount(logged, minlength=len(ids)) > 0]):
            yield (
                f"{match.matched.sum():,} {role} id(s) in the log would equal another id {match}. "
                f"The two spellings count as two {role}s."
            )


def _check_overlap(dataset: Dataset, rows: Interactions, kind: str, findings: Findings) -> None:
    """Add a finding on the held-out user-item pairs that are also in the log, which may leak their labels.

    These are the pairs that remain after `leaks.py` has taken out the copies.
    """
    overlap = Overlap.of(rows, dataset)
    if overlap.is_shared.any() and dataset.has_only_positives(rows):  # the catalogue is ranked without them
        shared = overlap.is_shared.sum()
        findings.facts.append(f"{shared:,} of {len(rows):,} {kind} rows are also in the log, so they are left out")
    elif overlap.is_far_above_chance:
        findings.warnings.append(
            f"{overlap.in_words(kind)}. A method can score well on those pairs by memorising the log. "
            "Only the subset 'unseen' leaves them out."
        )


def _users_with_nothing_to_rank(dataset: Dataset) -> Iterator[str]:
    """Yield a warning if a quarter or more of the test users who have a positive row have no negative one.

    Every ranking of such a user's rows gets the same score, and ranking metrics still count them. Users without a
    positive need no warning: they are left out, or counted by a stated rule.
    """
    rows = dataset.unbiased
    if dataset.is_log_alone:  # draw rows much like those that a split will hold out
        rows = dataset.log.where(np.random.default_rng(0).random(len(dataset.log)) < HELD_OUT_FOR_TESTS)
    if dataset.has_only_positives(rows):  # they are ranked in the whole catalogue
        return
    sizes = np.bincount(rows.users)
    positives = np.bincount(rows.users, rows.labels > dataset.positive_above)
    with_a_positive = np.count_nonzero(positives)
    only_positive = np.count_nonzero((positives == sizes) & (sizes > 0))
    if 0 < only_positive == with_a_positive:
        users = "" if dataset.is_log_alone else f" of the {np.count_nonzero(sizes):,}"
        yield f"No test user has anything to rank: none{users} has both a positive and a negative row."
    elif 0 < 0.25 * with_a_positive <= only_positive:
        if dataset.is_log_alone:
            many = f"About {round(only_positive / with_a_positive, 1):.0%} of the"
        else:
            many = f"{only_positive:,} of the {with_a_positive:,}"
        yield (
            f"{many} test users who have a positive row have no negative row, so they have nothing to rank. Every "
            "method gets the same score on those users, which raises NDCG and hides the differences between methods."
        )

"""Whether a dataset can answer the question: can what is learned from its log be judged on its test rows?"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from mnar.datasets.dataset import HELD_OUT_FOR_TESTS, Dataset, Floats, Indices, Interactions, Mask
from mnar.datasets.leaks import Overlap
from mnar.datasets.selection import signs_of_selection
from mnar.datasets.spellings import MANY_MISSPELT, Names, near_match, written_twice

_MANY_STRANGERS = 0.2  # the share of test rows whose user, or whose item, the log lacks
_MANY_WITHOUT_A_CLICK = 0.5  # a log of clicks also lacks whatever nobody liked
_NEARLY_ALL_PAIRS, _MANY_ZEROS, _FEWEST_FOR_A_MATRIX = 0.9, 0.3, 100


@dataclass(frozen=True)
class Findings:
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # with one of these, no result could mean anything


@dataclass(frozen=True)
class _Side:
    """The users or the items of some held-out rows."""

    role: str
    ids: Names
    of_log: Indices
    log_labels: Floats
    of_rows: Indices
    labels: Floats

    @cached_property
    def is_logged(self) -> Mask:
        return np.bincount(self.of_log, minlength=len(self.ids)) > 0

    @property
    def strange_rows(self) -> Mask:
        return ~self.is_logged[self.of_rows]

    @property
    def is_held_out(self) -> Mask:
        return np.bincount(self.of_rows, minlength=len(self.ids)) > 0


_examined: WeakKeyDictionary[Dataset, Findings] = WeakKeyDictionary()


def examine(dataset: Dataset) -> Findings:
    """What its reader noted, and what its rows show."""
    if dataset not in _examined:
        found = Findings(list(dataset.notes), list(dataset.warnings))
        for kind, rows, propensities in (
            ("test", dataset.unbiased, dataset.unbiased_propensities),
            ("validation", dataset.validation, dataset.validation_propensities),
        ):
            if rows:
                _check_ids(dataset, rows, kind, found)
                _check_overlap(dataset, rows, kind, found)
            if rows and propensities is None and dataset.has_random_rows:
                found.warnings.extend(signs_of_selection(dataset, rows, kind))
        if dataset.range_is_inferred:
            found.faults.extend(zeros_for_unseen_pairs(dataset))
        else:  # in a file of 0 and 1, or on a stated scale, so many zeros may be real labels
            found.warnings.extend(zeros_for_unseen_pairs(dataset))
        found.warnings.extend([*_two_spellings(dataset), *_little_to_rank(dataset)])
        _examined[dataset] = found
    return _examined[dataset]


def share_of_new_ids_that_warns(*, clicks_only: bool) -> float:
    """The share of test rows with a new user or item from which that is a warning."""
    return _MANY_WITHOUT_A_CLICK if clicks_only else _MANY_STRANGERS


def _check_ids(dataset: Dataset, rows: Interactions, kind: str, found: Findings) -> None:
    users = _Side("user", dataset.user_ids, dataset.log.users, dataset.log.labels, rows.users, rows.labels)
    items = _Side("item", dataset.item_ids, dataset.log.items, dataset.log.labels, rows.items, rows.labels)
    many = share_of_new_ids_that_warns(clicks_only=dataset.has_only_positives(dataset.log))
    for side, other in ((users, items), (items, users)):
        strange = side.strange_rows
        if not strange.any():
            continue
        share = f"{strange.sum():,} of {len(rows):,} {kind} rows ({strange.mean():.1%})"
        fact = f"{share} have {'a user' if side is users else 'an item'} that is not in the log"
        cause, is_widespread = _why_strange(side, other)
        if strange.all():
            known = (other.is_held_out & other.is_logged).sum()
            some = (
                f"all {known:,}"
                if known == other.is_held_out.sum()
                else f"{known:,} of the {other.is_held_out.sum():,}"
            )
            fact = f"No {kind} {side.role} is in the log, although {some} {kind} {other.role}s are"
        has_features = _have_features(dataset, side.role, side.of_rows[strange])
        if strange.all() and side is items and not has_features:
            found.faults.append(
                f"{fact}. So every ranking would be a guess. {cause or 'Do both files write the ids in the same way?'}"
            )
        elif is_widespread:
            found.faults.append(f"{fact}. {cause} Write the ids in the same way in both files.")
        elif cause or strange.mean() >= many:
            who = "Only a method that reads features" if has_features else "No method"
            found.warnings.append(f"{fact}. {cause or f'{who} can learn about those {side.role}s.'}")
        else:
            found.facts.append(fact)


def _have_features(dataset: Dataset, role: str, indices: Indices) -> bool:
    """Whether most of these users or items have a row in a table of features."""
    featureless = dataset.featureless_users if role == "user" else dataset.featureless_items
    return featureless is not None and bool(np.isin(indices, featureless).mean() < 0.5)


def _why_strange(side: _Side, other: _Side) -> tuple[str, bool]:
    """The likely reason why the log lacks some held-out ids, and whether it spoils too many rows to go on."""
    is_stranger = side.is_held_out & ~side.is_logged
    strangers, known = side.ids[is_stranger], side.ids[side.is_logged]
    counts = np.bincount(side.of_rows, minlength=len(side.ids))[is_stranger]
    too_many = MANY_MISSPELT * len(side.of_rows)
    if match := near_match(strangers, known):
        rows = counts[match.matched].sum()
        return f"{'They all' if match.matched.all() else f'{rows:,} of them'} match {match}.", bool(rows >= too_many)
    if (rounded := np.strings.find(np.strings.upper(strangers), "E+") > 0).any():
        cause = f"A spreadsheet seems to have rounded their ids, as in '{strangers[rounded][0]}'."
        return cause, bool(counts[rounded].sum() >= too_many)
    if _are_swapped(side, other):
        return "Are user and item swapped in one file?", True
    if (gain := _gain_of_a_shift(side)) >= -2:
        return "One file seems to count its ids from 0, and the other from 1.", gain > 3
    return "", False


def _are_swapped(side: _Side, other: _Side) -> bool:
    def known(held_out: _Side, logged: _Side) -> float:
        return float(np.isin(held_out.ids, logged.ids[logged.is_logged])[held_out.of_rows].mean())

    is_much_amiss = side.strange_rows.mean() >= _MANY_STRANGERS
    return is_much_amiss and known(side, other) > 0.9 and known(other, side) > 0.9


def _gain_of_a_shift(side: _Side) -> float:
    """How much better the two files' labels would agree with the held-out ids shifted by one, in standard errors.

    It is −∞ unless one file starts at 0 and the other at 1, and the shift would match more ids.
    """
    firsts = [str(side.ids[each.argmax()]) for each in (side.is_held_out, side.is_logged)]
    if set(firsts) != {"0", "1"} or not np.strings.isdecimal(side.ids).all() or len(side.ids[-1]) > 18:
        return -np.inf
    numbers = side.ids.astype(np.int64)
    shifted = numbers[side.of_rows] + int(firsts[1]) - int(firsts[0])
    at = np.searchsorted(numbers, shifted).clip(max=len(numbers) - 1)
    would_match = (numbers[at] == shifted) & side.is_logged[at]
    if would_match.sum() <= (~side.strange_rows).sum():
        return -np.inf
    centred, labels = side.log_labels - side.log_labels.mean(), side.labels - side.labels.mean()
    means = np.bincount(side.of_log, centred, len(numbers)) / np.bincount(side.of_log, minlength=len(numbers)).clip(1)
    loss = labels * (means[side.of_rows] - np.where(would_match, means[at], 0))
    return float(-loss.sum() / (np.sqrt((loss**2).sum()) or 1))


def zeros_for_unseen_pairs(dataset: Dataset) -> Iterator[str]:
    """Yield advice if the log seems to have a 0 for each pair that was never shown."""
    log = dataset.log
    pairs = np.count_nonzero(np.bincount(log.users)) * np.count_nonzero(np.bincount(log.items))
    zeros = np.count_nonzero(log.labels == 0)
    if len(log) >= max(_NEARLY_ALL_PAIRS * pairs, _FEWEST_FOR_A_MATRIX) and zeros >= _MANY_ZEROS * len(log):
        yield (
            f"{dataset.files[0]} has a row for {len(log) / pairs:.0%} of all user-item pairs, which is too many for a "
            f"log, and {zeros:,} of its labels are 0. If 0 stands for a pair that was never shown, set unrated = 0 in "
            f"a dataset.toml, which leaves {len(log) - zeros:,} rows."
            + (" If 0 is a real label, state the scale with --label-range." if dataset.range_is_inferred else "")
        )


def _two_spellings(dataset: Dataset) -> Iterator[str]:
    for role, ids, logged in (
        ("user", dataset.user_ids, dataset.log.users),
        ("item", dataset.item_ids, dataset.log.items),
    ):
        if match := written_twice(ids[np.bincount(logged, minlength=len(ids)) > 0]):
            yield (
                f"{match.matched.sum():,} {role} id(s) in the log would equal another id {match}. "
                f"The two spellings count as two {role}s."
            )


def _check_overlap(dataset: Dataset, rows: Interactions, kind: str, found: Findings) -> None:
    """Report the held-out pairs that are still in the log after `leaks.py` has taken out the copies."""
    overlap = Overlap.of(rows, dataset)
    if overlap.is_shared.any() and dataset.has_only_positives(rows):  # the catalogue is ranked without them
        shared = overlap.is_shared.sum()
        found.facts.append(f"{shared:,} of {len(rows):,} {kind} rows are also in the log, so they are left out")
    elif overlap.is_far_above_chance:
        found.warnings.append(
            f"{overlap.in_words(kind)}. A method can score well on those pairs by memorising the log. "
            "Only the subset 'unseen' leaves them out."
        )


def _little_to_rank(dataset: Dataset) -> Iterator[str]:
    """Users without a positive are left out of ranking metrics, or counted by a stated rule. These are not."""
    rows = dataset.unbiased
    if dataset.is_log_alone:  # much like those that a split will hold out
        rows = dataset.log.where(np.random.default_rng(0).random(len(dataset.log)) < HELD_OUT_FOR_TESTS)
    if dataset.has_only_positives(rows):  # they are ranked in the whole catalogue
        return
    sizes = np.bincount(rows.users)
    positives = np.bincount(rows.users, rows.labels > dataset.positive_above)
    counted, trivial = np.count_nonzero(positives), np.count_nonzero((positives == sizes) & (sizes > 0))
    if 0 < trivial == counted:
        users = "" if dataset.is_log_alone else f" of the {np.count_nonzero(sizes):,}"
        yield f"No test user has anything to rank: none{users} has both a positive and a negative row."
    elif 0 < 0.25 * counted <= trivial:
        many = (
            f"About {round(trivial / counted, 1):.0%} of the"
            if dataset.is_log_alone
            else f"{trivial:,} of the {counted:,}"
        )
        yield (
            f"{many} test users who have a positive row have no negative row, so they have nothing to rank. Every "
            "method gets the same score on those users, which raises NDCG and hides the differences between methods."
        )

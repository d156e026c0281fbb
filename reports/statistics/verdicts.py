"""A pair of rows has one interval and one verdict, which are the same wherever a report shows them."""

from dataclasses import dataclass
from enum import StrEnum

from mnar.reports.numbers import signed
from mnar.reports.statistics.differences import SIGNIFICANCE_LEVEL


class Verdict(StrEnum):
    """The outcome of a significance test of one method against another, from "better" to "worse"."""

    BETTER = "better"
    LIKELY_BETTER = "likely better"
    NO_CLEAR_DIFFERENCE = "no clear difference"
    LIKELY_WORSE = "likely worse"
    WORSE = "worse"

    @property
    def level(self) -> int:
        """The verdict as a number, from 2 for "better" through 0 for "no clear difference" to −2 for "worse"."""
        return 2 - list(Verdict).index(self)

    def against(self, other: str) -> str:
        """Phrase the verdict against the method named `other`, as in "is likely better than MF"."""
        return f"is {self} than {other}" if self.level else f"shows {self} from {other}"


@dataclass(frozen=True)
class Comparison:
    """One method's score minus another's, with its 95% interval and its p-values."""

    difference: float
    half_width: float
    p: float  # before any correction
    p_among_pairs: float  # after Holm's correction over all pairs of the column
    p_against_baseline: float | None  # corrected over the rows against the baseline; None if neither is it
    direction: int  # +1 if a higher score is better, and −1 if a lower one is
    size: float  # how large the column's scores are, which decides how many digits are shown

    @property
    def gain(self) -> float:
        """The difference between two methods' scores, signed so that it is positive if the first did better."""
        return self.direction * self.difference

    @property
    def verdict(self) -> Verdict:
        """Whether the first method is significantly better or worse than the second, or not clearly different.

        The verdict is only "likely" if the difference does not survive Holm's correction.
        """
        if self.p >= SIGNIFICANCE_LEVEL:
            return Verdict.NO_CLEAR_DIFFERENCE
        corrected = self.p_among_pairs if self.p_against_baseline is None else self.p_against_baseline
        if corrected < SIGNIFICANCE_LEVEL:
            return Verdict.BETTER if self.gain > 0 else Verdict.WORSE
        return Verdict.LIKELY_BETTER if self.gain > 0 else Verdict.LIKELY_WORSE

    @property
    def bound(self) -> float:
        """The largest absolute difference between the two methods that the 95% interval allows."""
        return abs(self.difference) + self.half_width

    def interval_around(self, centre: float) -> str:
        """Format the 95% interval around `centre`, the difference or the gain, as in "[−0.005, +0.058]"."""
        low = signed(centre - self.half_width, self.size)
        high = signed(centre + self.half_width, self.size)
        return f"[{low}, {high}]"

    def difference_in_words(self) -> str:
        """Write the difference with its interval, as in "+0.027 [−0.005, +0.058]"."""
        return f"{signed(self.difference, self.size)} {self.interval_around(self.difference)}"

"""Decides which of several methods a table may set in bold."""

import functools
import math
from collections.abc import Mapping

from scipy import special

from paceline.reports import statistics
from paceline.reports.intervals import (
    Statistic,
    error_of_difference,
    has_a_lone_seed,
    standard_error,
)
from paceline.reports.statistics import Scores

LEVEL = 0.05
_SHUFFLES = 4000  # A table needs hundreds of tests, and prints no p-value.
RULE = (
    "by both Welch's test and a rank test at 5%; where seeds are too few for ranks, every run must "
    "be higher"
)


def _welch_p_value(statistic: Statistic, ours: Scores, theirs: Scores) -> float | None:
    """Returns the two-sided p-value, or None if the seeds have no spread to test with."""
    if has_a_lone_seed(ours, theirs):
        return None
    error, freedom = error_of_difference(*(standard_error(statistic, s) for s in (ours, theirs)))
    distance = abs(float(statistic(ours) - statistic(theirs)))
    return float(2 * special.stdtr(freedom, -distance / error)) if error else None


def is_better(statistic: Statistic, ours: Scores, theirs: Scores) -> bool | None:
    """Returns whether our scores are significantly higher. It is None if all of our runs are
    higher, but they are too few for any test to reach its level.

    Welch's test alone rejects far too often when seeds are unequal in number, or either learn or
    fail. The rank test holds its level for any scores, and Welch's ties it to the statistic.
    """
    if statistic(ours) <= statistic(theirs):
        return False
    if (welch := _welch_p_value(statistic, ours, theirs)) is not None and welch >= LEVEL:
        return False
    chance, fewest_seeds = statistics.improvement(ours, theirs), min(map(len, [*ours, *theirs]))
    if fewest_seeds > 1 and statistics.least_p_value(ours, theirs) < LEVEL:
        return bool(chance > 0.5 and statistics.rank_test(ours, theirs, _SHUFFLES)[0] < LEVEL)
    if not math.isclose(chance, 1):
        return False
    # Luck puts three seeds on one side of three others one time in ten. Welch's test halves that.
    return True if welch is not None and fewest_seeds > 2 else None


def shown_to_be_best(statistic: Statistic, methods: Mapping[str, Scores]) -> set[str]:
    """Returns the fewest leading methods of which each is better than every other method.

    Bold type then claims only what a test has shown, and never a tie. A method with too few seeds
    to test is not among them, and stands in their way only if its runs reach theirs.
    """
    labels = sorted(methods, key=lambda label: -float(statistic(methods[label])))
    beats = functools.cache(lambda a, b: is_better(statistic, methods[a], methods[b]))
    for count in range(1, len(labels)):
        leading, rest = labels[:count], labels[count:]
        if all(beats(a, b) is not False for a in reversed(leading) for b in rest):
            is_shown = all(any(beats(a, b) for b in rest) for a in leading)
            return set(leading) if is_shown else set()
    return set()

"""Decides which of several methods a table may set in bold."""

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


def shown_to_be_best(statistic: Statistic, methods: Mapping[str, Scores]) -> set[str]:
    """Returns the best method and those that are not significantly worse, or none if that is all.

    The test is Welch's. The best is known only once the scores are seen, so the level is shared
    among all pairs: equal methods then get any bold type at most one time in twenty.
    """
    if len(methods) < 2:
        return set()
    values = {label: float(statistic(scores)) for label, scores in methods.items()}
    best = max(values, key=lambda label: values[label])
    errors = {
        label: standard_error(statistic, scores)
        for label, scores in methods.items()
        if not has_a_lone_seed(scores)
    }

    def p_value(other: str) -> float:
        if other == best or not {best, other} <= errors.keys():
            return 1.0
        if not (errors[best][0] and errors[other][0]):
            # Equal scores, such as all successes, give no variance to test with.
            return statistics.rank_test(methods[best], methods[other])[0]
        error, freedom = error_of_difference(errors[best], errors[other])
        return float(2 * special.stdtr(freedom, (values[other] - values[best]) / error))

    kept = {label for label in methods if p_value(label) >= LEVEL / math.comb(len(methods), 2)}
    return kept if len(kept) < len(methods) else set()

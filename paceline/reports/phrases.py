"""The phrases that a report's captions and its methods paragraph share."""

from collections.abc import Iterable

from paceline.reports.groups import Group, differing_values
from paceline.reports.intervals import Spread

SPREADS: dict[Spread, str] = {
    "interval": "Student's 95% interval",
    "standard-error": "one standard error",
    "standard-deviation": "one standard deviation",
}
_MOST_KEYS = 4


def listed(words: Iterable[str]) -> str:
    """Returns distinct words as "a, b and c"."""
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def capitalised(text: str) -> str:
    """Returns a text with a capital first letter. Unlike `str.capitalize`, it keeps "IQM"."""
    return text[:1].upper() + text[1:]


def span(numbers: Iterable[int], noun: str) -> str:
    """Returns "3 seeds", or "2 to 5 seeds" if the numbers differ."""
    low, *_, high = sorted([*numbers] * 2)
    amount = short_count(low) if low == high else f"{short_count(low)} to {short_count(high)}"
    return f"{amount} {noun.removesuffix('s') if high == 1 else noun}"


def short_count(count: int) -> str:
    """Returns a count as "500k" or "1.1M" where that loses no digit, and else in full."""
    if count >= 10**6 and count % 10**4 == 0:
        return f"{count / 10**6:g}M"
    return f"{count // 1000}k" if count >= 1000 and count % 1000 == 0 else f"{count:,}"


def seeds_of(groups: Iterable[Group]) -> str:
    return span((len(group.scored) for group in groups), "seeds")


def caveats(groups: list[Group]) -> str:
    """Returns the sentences that a fair caption needs: the runs that are not counted, and the
    settings in which the methods also differ. Each starts with a space."""
    text = ""
    if lacking := sum(not run.is_scored for group in groups for run in group.results):
        text += f" Not counted: {span([lacking], 'runs')} that failed or did not finish."
    if keys := [*differing_values(groups, groups)]:
        if len(keys) > _MOST_KEYS + 1:
            keys[_MOST_KEYS:] = [f"{len(keys) - _MOST_KEYS} more settings"]
        text += f" The methods also differ in {listed(keys)}."
    return text

"""The phrases that a report's captions and its methods paragraph share."""

from collections.abc import Iterable, Sequence

from paceline.reports.groups import Group
from paceline.reports.intervals import Spread

SPREADS: dict[Spread, str] = {
    "interval": "Student's 95% interval",
    "standard-error": "one standard error",
    "standard-deviation": "one standard deviation",
}
_MOST_NAMED = 4


def listed(words: Iterable[str]) -> str:
    """Returns distinct words as "a, b and c"."""
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last


def capitalised(text: str) -> str:
    """Returns a text with a capital first letter. Unlike `str.capitalize`, it keeps "IQM", and
    a Greek letter."""
    return text[0].upper() + text[1:] if text[:1].isascii() and text else text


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


def budget_of(groups: Sequence[Group]) -> str:
    """Returns the groups' last marks with their unit, as in "500k frames"."""
    return span((group.last_mark for group in groups), groups[0].scored[0].unit)


def tasks_and_seeds(groups: Sequence[Group]) -> str:
    tasks = span([len({group.task for group in groups})], "tasks")
    return f"{tasks} with {seeds_of(groups)} each"


def shortly_listed(words: Iterable[str], noun: str, most: int = _MOST_NAMED) -> str:
    """Returns distinct words as `listed` does, or the first few and "7 more tasks"."""
    if len(named := [*dict.fromkeys(words)]) > most + 1:
        named[most:] = [f"{len(named) - most} more {noun}"]
    return listed(named)

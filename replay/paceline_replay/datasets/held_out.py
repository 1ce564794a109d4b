"""Chooses the episodes that a run does not learn from, so that it can be scored on them."""

from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter

from paceline_replay.datasets.store import Dataset, Entry

EpisodeInDataset = tuple[Dataset, Entry]
IsSeen = Callable[[str], bool]  # Whether weights have learned from the episode of this identity.


def identity_of(episode: EpisodeInDataset) -> str:
    return episode[0].identity(episode[1])


def held_out_by_identity(
    episodes: Sequence[EpisodeInDataset], share: float, is_seen: IsSeen
) -> set[str]:
    """Returns the identities of a share of each dataset's episodes: the lowest that are unseen.

    So every run holds out the same ones, whatever it mixes the dataset with, and a larger share
    includes a smaller one.
    """
    chosen = set()
    for _, of_dataset in groupby(episodes, itemgetter(0)):
        identities = sorted(set(map(identity_of, of_dataset)))
        count = max(1, round(share * len(identities))) if len(identities) > 1 else 0
        chosen.update([identity for identity in identities if not is_seen(identity)][:count])
    return chosen


def held_out_by_position(episodes: Sequence[EpisodeInDataset], share: float) -> set[str]:
    """Returns the identities of evenly spread episodes, which runs of config format 1 held out."""
    count = max(1, round(share * len(episodes)))
    places = ((2 * number + 1) * len(episodes) // (2 * count) for number in range(count))
    return {identity_of(episodes[place]) for place in places}

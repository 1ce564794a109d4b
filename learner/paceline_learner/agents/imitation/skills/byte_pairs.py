"""Byte-pair encoding (Gage, 1994) of episodes' action codes.

A sequence is held as a `str` with one character for each token, so that a merge is one `replace`.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

Merge = tuple[int, int]  # Merge n makes the token whose number is `codes + n`.


def _as_text(tokens: Iterable[int]) -> str:
    return "".join(map(chr, tokens))


class Vocabulary:
    """A token's spelling is its codes. The first tokens are the codes themselves."""

    def __init__(self, codes: int, merges: Iterable[Sequence[int]] = ()) -> None:
        self.spellings: list[tuple[int, ...]] = [(code,) for code in range(codes)]
        self.merges: list[Merge] = []
        self._rules: list[tuple[str, str]] = []
        for left, right in merges:
            self._add((left, right))

    def _add(self, merge: Merge) -> None:
        self._rules.append((_as_text(merge), chr(len(self.spellings))))
        self.merges.append(merge)
        self.spellings.append(self.spellings[merge[0]] + self.spellings[merge[1]])

    def learn(
        self, episodes: Iterable[Iterable[int]], size: int, min_count: int, max_length: int
    ) -> None:
        """Merges the commonest adjacent pair, again and again. Of equals it takes the lowest."""
        texts = [self._encoded(_as_text(episode)) for episode in episodes]
        while len(self.spellings) < size:
            counts = Counter(pair for text in texts for pair in pairwise(text))
            allowed = [
                (-count, (ord(left), ord(right)))
                for (left, right), count in counts.items()
                if count >= min_count
                and len(self.spellings[ord(left)] + self.spellings[ord(right)]) <= max_length
            ]
            if not allowed:
                return
            self._add(min(allowed)[1])
            texts = [text.replace(*self._rules[-1]) for text in texts]

    def _encoded(self, text: str) -> str:
        for pair, token in self._rules:
            text = text.replace(pair, token)
        return text

    def encode(self, codes: Iterable[int]) -> list[int]:
        return list(map(ord, self._encoded(_as_text(codes))))

    def first_tokens(self, codes: Iterable[int]) -> list[int]:
        """Returns for every step the first token of the episode, as it is encoded from that step
        on."""
        text = _as_text(codes)
        return [ord(self._encoded(text[step:])[0]) for step in range(len(text))]

"""Float64 segment trees. Parents are recomputed from their children, so sums never drift."""

import numpy as np

from paceline_base.compiled import compiled


def strata(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns, for each sample of batches of these sizes, its place in its batch and that batch's
    size."""
    sizes = np.repeat(counts, counts)
    return np.arange(len(sizes)) - np.repeat(np.cumsum(counts) - counts, counts), sizes


class _Tree:
    _takes_maximum = False

    def __init__(self, size: int) -> None:
        self._first_leaf = 1 << max(size - 1, 1).bit_length()
        self._nodes = np.zeros(2 * self._first_leaf)

    @property
    def root(self) -> float:
        return float(self._nodes[1])

    def get(self, slots: np.ndarray) -> np.ndarray:
        return self._nodes[self._first_leaf + slots]

    def set(self, slots: np.ndarray, values: np.ndarray | float) -> None:
        if type(values) is not float:
            values = np.full(len(slots), values, np.float64)
        _assign(self._nodes, slots, values, self._takes_maximum)


class MaxTree(_Tree):
    _takes_maximum = True


class SumTree(_Tree):
    def draw(self, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws, for each count, one slot from each of so many segments of equal mass."""
        segments, of = strata(counts)
        return self.find((segments + rng.random(len(of))) * (self.root / of))

    def find(self, masses: np.ndarray) -> np.ndarray:
        """The slots at these cumulative masses. Never an empty slot, unless all are."""
        return _descend(self._nodes, self._first_leaf, masses)


@compiled
def _assign(
    nodes: np.ndarray, slots: np.ndarray, values: np.ndarray | float, maximum: bool
) -> None:
    first_leaf, each = len(nodes) // 2, np.broadcast_to(values, slots.shape)
    for index in range(len(slots)):
        node = first_leaf + slots[index]
        nodes[node] = each[index]
        following = first_leaf + slots[index + 1] if index + 1 < len(slots) else 0
        while node > 1:
            node, following = node >> 1, following >> 1
            if node == following:  # The next leaf computes this node, and all above it.
                break
            left, right = nodes[2 * node], nodes[2 * node + 1]
            nodes[node] = max(left, right) if maximum else left + right


@compiled
def _descend(nodes: np.ndarray, first_leaf: int, masses: np.ndarray) -> np.ndarray:
    """All go down a level together, so that their loads overlap and no branch is mispredicted."""
    at, masses = np.ones(len(masses), np.int64), masses.copy()
    level = 1
    while level < first_leaf:
        level *= 2
        for index in range(len(masses)):
            left = 2 * at[index]
            # Rounding can leave more mass than a subtree holds: never follow it into nothing.
            goes_right = (masses[index] >= nodes[left]) & (nodes[left + 1] > 0)
            masses[index] -= nodes[left] * goes_right
            at[index] = left + goes_right
    return at - first_leaf

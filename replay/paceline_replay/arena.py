"""Large blocks of memory in which a shard keeps its frames, one chunk after another."""

import numpy as np

# NumPy asks for huge pages from 4 MiB on. They spare a draw a page-table walk for each frame.
_ARENA_BYTES = 8 * 2**20


class Arenas:
    """An arena is freed with the last view of it. Chunks are evicted in the order in which they
    came, so only the oldest and the newest arena are ever partly empty."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)

    def keep(self, data: np.ndarray) -> np.ndarray:
        """Returns a copy of these bytes."""
        if (size := len(data)) > len(self._free):
            if size > _ARENA_BYTES // 16:  # It could leave much of an arena unused.
                return data.copy()
            self._free = np.empty(_ARENA_BYTES, np.uint8)
        kept, self._free = self._free[:size], self._free[size:]
        kept[:] = data
        return kept

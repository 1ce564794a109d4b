"""Derives every random stream of a run from its one seed."""

import zlib

import numpy as np


def derive_seed(seed: int, purpose: str, *indices: int) -> np.random.SeedSequence:
    """A stream of its own for each purpose, worker and incarnation."""
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *indices))


def whole_seeds(sequence: np.random.SeedSequence, count: int) -> list[int]:
    return (sequence.generate_state(count) >> 1).tolist()

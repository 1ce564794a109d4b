"""Prioritized sampling and priority updates on real Atari frames, five to a sample, one thread."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from paceline.bench.recordings import Recording
from paceline.bench.rows import Options, Rates, Side, interleave, timed
from paceline_learner.hardware.allocator import keep_freed_memory
from paceline_replay.batch import BatchRequest, Window
from paceline_replay.sampler import Sampler

_BATCH_SIZE = 512
_STACK = 4
_CALLS = 20
_MEMORY_SHARE = 1 / 8
_SMALL_STEPS, _LARGE_STEPS = 100_000, 1_000_000


def _side(sample_and_update: Callable[[np.ndarray], object]) -> Side:
    rng = np.random.default_rng(0)
    return timed(lambda: sample_and_update(rng.random(_BATCH_SIZE) + 0.1), _CALLS, _BATCH_SIZE)


def _our_side(sampler: Sampler) -> Side:
    request = BatchRequest(_BATCH_SIZE, Window((0, 1), 1), prioritized=True)

    def sample_and_update(priorities: np.ndarray) -> None:
        (batch,) = sampler.sample([request]) or []
        sampler.update_priorities(batch.keys, priorities)

    return _side(sample_and_update)


def _cpprb_side(recording: Recording, steps: int) -> Side:
    """Samples from cpprb, with the two options that its manual gives for Atari, which store each
    frame once."""
    from cpprb import PrioritizedReplayBuffer

    fields = {
        "obs": {"shape": (*recording.spec.frame_shape[1:], _STACK), "dtype": np.uint8},
        "act": {"dtype": np.int64},
        "rew": {},
        "done": {},
    }
    buffer = PrioritizedReplayBuffer(steps, fields, alpha=0.5, next_of="obs", stack_compress="obs")
    for game in recording.repeated(steps):
        padded = np.pad(game.frames[:, 0], ((_STACK - 1, 0), (0, 0), (0, 0)))
        stacks = np.lib.stride_tricks.sliding_window_view(padded, _STACK, axis=0)
        done = np.arange(len(game.actions))[::-1] == 0
        buffer.add(
            obs=stacks[:-1], next_obs=stacks[1:], act=game.actions, rew=game.rewards, done=done
        )
        buffer.on_episode_end()

    def sample_and_update(priorities: np.ndarray) -> None:
        buffer.update_priorities(buffer.sample(_BATCH_SIZE, beta=0.4)["indexes"], priorities)

    return _side(sample_and_update)


def resident_bytes() -> int:
    info = psutil.Process().memory_full_info()
    return int(info.rss + getattr(info, "swap", 0))


def against_cpprb(options: Options, compress: bool = False) -> dict[str, Any]:
    recording, steps = Recording.play(games=3), 3000 if options.quick else _SMALL_STEPS
    recording.fill_shard(1000, 1, compress)  # So that numba's own memory is not counted.
    start = resident_bytes()
    ours = _our_side(recording.sampler(steps, 1, compress))
    between = resident_bytes()
    theirs = _cpprb_side(recording, steps)
    our_bytes, their_bytes = between - start, resident_bytes() - between
    keep_freed_memory()
    return interleave(ours, theirs, options.rounds_or(15)).row(
        "samples/s",
        threads=1,
        bytes=our_bytes,
        baseline_bytes=their_bytes,
        note=f"{our_bytes / 1e6:.0f} MB against {their_bytes / 1e6:.0f} MB",
        within_limits=not compress or our_bytes <= _MEMORY_SHARE * their_bytes,
    )


def growth(options: Options) -> dict[str, Any]:
    """The large buffer's rate, against the small one's slowed by the ratio of the logarithms."""
    keep_freed_memory()
    recording, scale = Recording.play(games=3), 0.02 if options.quick else 1
    large, small = (
        _our_side(recording.sampler(int(scale * steps), 1))
        for steps in (_LARGE_STEPS, _SMALL_STEPS)
    )
    rates = interleave(large, small, options.rounds_or(15))
    slowing = math.log(_LARGE_STEPS) / math.log(_SMALL_STEPS)
    allowed = Rates(rates.ours, [rate / slowing for rate in rates.baseline])
    factor = 1 / rates.row("")["ratio"]
    return allowed.row("samples/s", threads=1, note=f"1M steps take {factor:.2f}× as long as 100k")

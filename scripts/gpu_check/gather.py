"""Times the gather of DrQ-v2's batches from a frame cache that is far larger than any L2."""

from typing import Any

import numpy as np
import torch

from paceline.bench.learners import CHEETAH
from paceline.bench.rows import Options, timed
from paceline_learner.frame_cache import FrameCache
from paceline_learner.hardware.tuning import prepare_device
from paceline_replay.batch import Batch, Window

_WINDOW = Window((0, 3), 3)
_DISTINCT_FRAMES = 251  # The cache repeats them, so each slot's content is known.


def check(options: Options) -> dict[str, Any]:
    device = prepare_device(options.device, torch.get_num_threads())
    laps, size, batches = (2, 4, 2) if options.quick else (200, 256, 16)
    rng, shape, count = np.random.default_rng(0), CHEETAH.frame_shape, size * batches
    frames = rng.integers(256, size=(_DISTINCT_FRAMES, *shape), dtype=np.uint8)
    cache = FrameCache(CHEETAH.fields, device, [slots := laps * len(frames)])
    for first_slot in range(0, slots, len(frames)):
        cache.write(first_slot, frames)
    offsets = np.array(_WINDOW.states)[:, None, None] + np.arange(CHEETAH.frame_stack)
    batch = Batch(
        window=_WINDOW,
        frames=np.zeros((1, *shape), np.uint8),
        stacks=rng.integers(slots - offsets.max(), size=(count, 1)) + offsets,
        columns={
            "actions": np.zeros((count, _WINDOW.steps, CHEETAH.action_size), np.float32),
            "rewards": np.zeros((count, _WINDOW.steps), np.float32),
            "lengths": np.full(count, _WINDOW.steps),
            "terminal": np.zeros(count, bool),
            "probabilities": np.ones(count),
        },
        keys=np.zeros((count, 3), np.int64),
    )

    def gather() -> torch.Tensor:
        last = list(cache.gather(batch, batches))[-1].states[_WINDOW.steps]
        if last.is_cuda:
            torch.cuda.synchronize()
        return last

    expected = frames[batch.stacks[-1, -size:] % len(frames)].reshape(size, -1, *shape[1:])
    if not np.array_equal(gather().cpu().numpy(), expected):
        return {"problem": "the gathered observations are wrong"}
    rate = timed(gather, 1 if options.quick else 20, batches)()
    return {
        "batches_per_second": rate,
        "batch_size": size,
        "cache_bytes": slots * frames[0].size,
        "summary": f"{1000 / rate:.3f} ms for a batch of {size}",
    }

"""R2D2's feed against TorchRL's prioritized slice sampler: the same Atari play, on one thread."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from paceline.bench.feeding import cached_feed, stacked_states
from paceline.bench.recordings import GAME, Recording
from paceline.bench.rows import Options, interleave, timed
from paceline.bench.sampling import resident_bytes
from paceline.runs.training import check_options
from paceline_learner.hardware.tuning import prepare_device
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import TaskFacts
from paceline_services.system import machine

_STEPS = 50_000  # TorchRL holds a whole stack and a recurrent state for each.
_BATCHES = 5


def _torchrl_feed(plan: RunPlan, recording: Recording, steps: int) -> Callable[[], None]:
    """A contiguous storage of whole stacks, each stored once, and a recurrent state with each step,
    which is where its `LSTMModule` keeps one."""
    from tensordict import TensorDict
    from torchrl.data import LazyTensorStorage, PrioritizedSliceSampler, TensorDictReplayBuffer

    length = plan.learner.burn_in_steps + plan.learner.horizon_steps + 1
    rows = plan.config.learner.batch_size * length
    sampler = PrioritizedSliceSampler(
        steps, 0.9, 0.6, slice_len=length, traj_key="episode", cache_values=True
    )
    buffer = TensorDictReplayBuffer(
        storage=LazyTensorStorage(steps), sampler=sampler, batch_size=rows
    )
    for episode, game in enumerate(recording.repeated(steps)):
        count = len(game.actions)
        columns = {"pixels": stacked_states(recording, game)[:-1], "action": game.actions}
        columns |= {"reward": game.rewards, "episode": np.full(count, episode)}
        columns["memory"] = np.ones((count, *plan.schema.extras["memory"].shape), np.float32)
        buffer.extend(TensorDict(columns, [count]))

    def feed() -> None:
        starts = buffer.sample()["index"].view(-1, length)[:, 0]
        buffer.update_priority(starts, torch.rand(len(starts)) + 0.1)

    return feed


def _bytes_per_million_steps(plan: RunPlan, recording: Recording, steps: int) -> int:
    """Fills a shard, and returns by how much the process grew for each million steps."""
    recording.fill(replace(plan.shard_layout, capacity_steps=1000))  # So numba is not counted.
    start = resident_bytes()
    shard = recording.fill(replace(plan.shard_layout, capacity_steps=steps))
    return (resident_bytes() - start) * 10**6 // shard.stats().steps_held


def against_torchrl(options: Options) -> dict[str, Any]:
    recording, steps = Recording.play(games=3), 3000 if options.quick else _STEPS
    settings = {"preset": "paper", "agent": "r2d2", "learner.device": "cpu"}
    settings |= {"learner.frame_cache_gb": "1", "replay.capacity": "1M"}
    facts = TaskFacts(recording.spec, 0, None, None)
    plan = RunPlan.build(check_options(GAME, settings), facts, machine.memory_bytes())
    our_bytes = _bytes_per_million_steps(plan, recording, steps if options.quick else 10**6)
    prepare_device("cpu", threads=1)
    ours = cached_feed(plan, recording.fill(replace(plan.shard_layout, capacity_steps=steps)), 1)
    start = resident_bytes()
    theirs = _torchrl_feed(plan, recording, steps)
    their_bytes = (resident_bytes() - start) * 10**6 // steps
    rates = interleave(timed(ours, _BATCHES), timed(theirs, _BATCHES), options.rounds_or(9))
    return rates.row(
        "batches/s",
        threads=1,
        bytes=our_bytes,
        baseline_bytes=their_bytes,
        note=f"64 sequences of 121; a million steps take {our_bytes / 1e9:.2f} GB, against "
        f"{their_bytes / 1e9:.0f} GB",
    )

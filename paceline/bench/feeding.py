"""Rainbow's feed against TorchRL's prioritized buffer: the same Atari play, on one thread."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from paceline.bench.recordings import GAME, Game, Recording
from paceline.bench.rows import Options, interleave, timed
from paceline.runs.training import check_options
from paceline_learner.hardware.tuning import prepare_device
from paceline_replay.columns import PRIORITY, STACK_START
from paceline_replay.datasets.episode import stack_frames
from paceline_replay.shard import Shard
from paceline_services.learning.batch_source import BatchSource, WriteBack
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import TaskFacts
from paceline_services.system import machine

_STEPS = 50_000  # TorchRL holds eight frames for each.
_BATCHES_PER_DRAW = 4  # The fewest that a learner keeps ahead.
_BATCHES = 400


def stacked_states(recording: Recording, game: Game) -> torch.Tensor:
    """Returns every observation of a game, each as a whole stack of frames."""
    starts = STACK_START * (np.arange(len(game.frames)) == 0)
    return torch.from_numpy(stack_frames(recording.spec, game.frames, starts))


def _our_feed(plan: RunPlan, recording: Recording, steps: int) -> Callable[[], None]:
    shard = recording.fill_shard(steps, plan.learner.horizon_steps)
    return cached_feed(plan, shard, _BATCHES_PER_DRAW)


def cached_feed(plan: RunPlan, shard: Shard, batches: int) -> Callable[[], None]:
    """Returns a function that draws and gathers so many batches, and gives back priorities."""
    source = BatchSource(
        plan.for_learning, lambda calls: [shard.exchange(*calls[0])], 0, torch.device("cpu")
    )

    def feed() -> None:
        for drawn in source.draw(1, batches):
            source.take_write_back(
                WriteBack(drawn.keys, {PRIORITY: torch.rand(len(drawn.keys)) + 0.1}, None)
            )

    while not source.feed.updates_drawn:  # Until the cache is full.
        feed()
    return feed


def _torchrl_feed(plan: RunPlan, recording: Recording, steps: int) -> Callable[[], None]:
    """A contiguous tensor storage, which its manual recommends. It stores whole stacks, as its
    own Atari DQN does, so a draw is one gather. Its n-step returns would be summed on insertion."""
    from tensordict import TensorDict
    from torchrl.data import LazyTensorStorage, TensorDictPrioritizedReplayBuffer

    size, n_step = plan.config.learner.batch_size, plan.config.agent.n_step
    buffer = TensorDictPrioritizedReplayBuffer(
        alpha=0.5, beta=0.4, storage=LazyTensorStorage(steps), batch_size=size
    )
    for game in recording.repeated(steps):
        count, states = len(game.actions), stacked_states(recording, game)
        later = (torch.arange(count) + n_step).clamp(max=count)
        after = {"pixels": states[later], "reward": game.rewards, "done": later == count}
        buffer.extend(
            TensorDict({"pixels": states[:-1], "action": game.actions, "next": after}, [count])
        )

    def feed() -> None:
        for _ in range(_BATCHES_PER_DRAW):
            buffer.update_priority(buffer.sample()["index"], torch.rand(size) + 0.1)

    return feed


def against_torchrl(options: Options) -> dict[str, Any]:
    prepare_device("cpu", threads=1)
    recording, steps = Recording.play(games=3), 3000 if options.quick else _STEPS
    settings = {"preset": "paper", "learner.device": "cpu", "learner.frame_cache_gb": 1}
    facts = TaskFacts(recording.spec, 0, None, None)
    plan = RunPlan.build(check_options(GAME, settings), facts, machine.memory_bytes())
    ours, theirs = (
        timed(make(plan, recording, steps), _BATCHES // _BATCHES_PER_DRAW, _BATCHES_PER_DRAW)
        for make in (_our_feed, _torchrl_feed)
    )
    note = "batches of 32, gathered, with their priorities"
    return interleave(ours, theirs, options.rounds_or(9)).row("batches/s", threads=1, note=note)

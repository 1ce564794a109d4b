"""Steps a batch of environments with a policy, and cuts what happens into blocks. Never waits."""

import logging
import math
from collections import deque
from typing import Any, cast

import numpy as np

from paceline_actors.action_sources import Explorer
from paceline_actors.envs.batch import EnvBatch, Steps, WholeEnvBatch
from paceline_actors.episode_log import EpisodeLog
from paceline_actors.step_meter import StepMeter
from paceline_replay.block import Block
from paceline_replay.block_writer import BlockWriter
from paceline_replay.columns import Columns

log = logging.getLogger(__name__)


class Actor:
    """Hands out exactly the steps that it is allowed, however many one call to its environments
    brings. It keeps any surplus until its allowance rises.

    Attributes:
        allowance: The most steps that it may hand out in all.
        outbox: The blocks that it has handed out, until its owner takes them.
    """

    def __init__(
        self,
        envs: EnvBatch,
        player: Explorer,
        writer: BlockWriter,
        block_steps: int,
        discount: float = 1.0,
        state: dict[str, Any] | None = None,
    ) -> None:
        """The actor cuts a block once it holds `block_steps`. `discount` is the agent's, under
        which `meter` measures real returns. With a `state`, it goes on from a saved actor."""
        self.envs, self.allowance = envs, math.inf
        self.index, self.incarnation = writer.actor, writer.incarnation
        self.outbox: deque[Block] = deque()
        self.episodes = EpisodeLog(len(envs))
        self.meter = StepMeter(len(envs), discount)
        self._player, self._writer, self._block_steps = player, writer, block_steps
        self._slots = np.arange(len(envs))
        self._steps_taken = 0
        if state is None:
            writer.begin_episodes(self._slots, envs.start())
        else:
            self._restore(state)

    @property
    def steps(self) -> int:
        """The steps so far that are within its allowance."""
        return int(min(self._steps_taken, self.allowance))

    def step(self, global_step: int, weight_version: int) -> None:
        """Takes one agent step in every environment."""
        actions, recorded = self._player.explore(self.envs.observations, global_step)
        extras = self._writer.schema.complete(recorded, len(actions))
        steps = self.envs.step(actions)
        self._player.observe(actions, steps.learning_rewards)
        self.meter.add(steps)
        self.episodes.add(steps)
        self._write(steps, {"actions": actions, **extras}, weight_version)
        if len(steps.begun):
            self._writer.begin_episodes(steps.begun, steps.first_frames)
            self._player.begin_episodes(steps.begun)
        if self._writer.steps >= self._block_steps:
            self.flush()

    def _write(self, steps: Steps, columns: Columns, weight_version: int) -> None:
        columns |= {"rewards": steps.learning_rewards, "flags": steps.flags}
        slots, frames, ends = self._slots, steps.frames, steps.terminated | steps.truncated
        if not steps.has_frame.all():
            slots = np.flatnonzero(steps.has_frame)
            columns = {name: values.take(slots, axis=0) for name, values in columns.items()}
            frames, ends = frames.take(slots, axis=0), ends[slots]
        self._writer.add(slots, columns, frames, ends, weight_version)
        self._steps_taken += len(slots)

    def flush(self) -> None:
        """Call before waiting: the learner may need these very steps to go on."""
        surplus = self._steps_taken - self.steps
        self.outbox += self._writer.cut(self._writer.steps - surplus)

    def state(self) -> dict[str, Any]:
        """Returns what an exact resume needs. The actor must be flushed, and its outbox
        delivered."""
        assert not self.outbox
        return {
            "steps": self._steps_taken,
            "returns": self.episodes.returns.copy(),
            "envs": cast(WholeEnvBatch, self.envs).state(),
            "writer": self._writer.state(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._steps_taken, self.episodes.returns[:] = state["steps"], state["returns"]
        self._writer.restore(state["writer"])
        self.allowance = self._steps_taken - self._writer.steps
        begun, frames = cast(WholeEnvBatch, self.envs).restore(state["envs"])
        if len(begun) and self._steps_taken:
            log.warning(
                "Actor %d starts new episodes: its environments cannot repeat the ones that were "
                "under way, so this resume is not bit-exact.",
                self.index,
            )
        self._writer.begin_episodes(begun, frames)
        self._player.begin_episodes(begun)
        self.episodes.returns[begun] = 0
        self.meter.continue_episodes(self._writer.episode_steps)

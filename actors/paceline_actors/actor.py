"""Steps environments with a policy and cuts what happens into chunks. Never waits."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from paceline_actors.action_sources import Explorer
from paceline_actors.envs.groups import EnvGroup, EnvList
from paceline_actors.episode_numbers import EpisodeNumbers
from paceline_actors.evaluation import Episode
from paceline_actors.step_meter import StepMeter
from paceline_replay.chunk import Chunk, ChunkWriter, row_flags
from paceline_replay.columns import NO_EXTRAS, PRIORITY, Schema

log = logging.getLogger(__name__)
_MAX_UNREPORTED_EPISODES = 10_000


@dataclass(frozen=True)
class PriorityRule:
    """Says how an actor gives each of its steps a priority, before the learner has seen it."""

    # Takes an episode's latest steps, each with its columns by name. NaN stands for no priority.
    compute: Callable[[Sequence[dict[str, Any]]], np.ndarray]
    horizon_steps: int  # For so long a step waits in its shard before it can be drawn.


class Actor:
    def __init__(
        self,
        envs: EnvGroup,
        player: Explorer,
        index: int,
        incarnation: int,
        chunk_steps: int,
        state: dict[str, Any] | None = None,
        compress: bool = True,
        schema: Schema = NO_EXTRAS,
        priority_rule: PriorityRule | None = None,
        discount: float = 1.0,
    ) -> None:
        """`discount` is the agent's, under which `meter` measures the real returns."""
        self.index = index
        self.incarnation = incarnation
        self.steps = 0
        self.outbox: deque[Chunk] = deque()
        self.episodes: deque[Episode] = deque(maxlen=_MAX_UNREPORTED_EPISODES)
        self.envs = envs
        self.meter = StepMeter(len(envs), discount)
        self._player = player
        self._chunk_steps = chunk_steps
        self._compress = compress
        self._priority_rule = priority_rule
        self._schema = schema
        self._recent_steps: dict[int, list[dict[str, Any]]] = {}  # By episode, for that rule.
        self._chunks_cut = self._episodes_begun = 0
        self._observations = np.zeros((len(envs), *envs.env_spec.observation_shape), np.uint8)
        self._returns = np.zeros(len(envs))
        self._numbers = [EpisodeNumbers() for _ in range(len(envs))]
        self._writers: dict[int, ChunkWriter] = {}
        if state is not None:
            self._restore(state)

    def step(self, global_step: int, weight_version: int) -> None:
        """Takes one agent step in every environment."""
        for slot in range(len(self.envs)):
            if slot not in self._writers:
                self._begin_episode(slot, self.envs.reset(slot), self._episodes_begun)
                self._episodes_begun += 1
                self._player.begin_episodes([slot])
        actions, recorded = self._player.explore(self._observations, global_step)
        extras = self._schema.complete(recorded, len(actions))
        results = self.envs.step(actions)
        self.steps += len(results)
        self._player.observe(actions, [info["learning_reward"] for *_, info in results])
        for slot, (observation, reward, terminated, truncated, info) in enumerate(results):
            flags = row_flags(terminated or info["life_lost"], info["stack_restarted"])
            frame, writer = self.envs.env_spec.newest_frame(observation), self._writers[slot]
            step = {"actions": actions[slot], "rewards": info["learning_reward"], "flags": flags}
            step |= {name: values[slot] for name, values in extras.items()}
            writer.add(step, frame, weight_version)
            self.meter.add(slot, results[slot], frame)
            if self._priority_rule:
                self._recent_steps[writer.key[2]].append(step)
            self._observations[slot] = observation
            self._returns[slot] += reward
            self._numbers[slot].add(info.get("numbers", {}))
            if terminated or truncated:
                self._cut(self._writers.pop(slot), ends_episode=True)
                self.episodes.append(
                    Episode(
                        float(self._returns[slot]), info.get("success"), self._numbers[slot].take()
                    )
                )
                self._returns[slot] = 0
            elif writer.steps >= self._chunk_steps:
                self._cut(writer, ends_episode=False)

    def flush(self) -> None:
        """Call before waiting: the learner may need these very steps to go on."""
        for writer in self._writers.values():
            if writer.steps:
                self._cut(writer, ends_episode=False)

    def _cut(self, writer: ChunkWriter, ends_episode: bool) -> None:
        chunk = writer.cut(self._chunks_cut, ends_episode, self._compress)
        if rule := self._priority_rule:
            steps = self._recent_steps.pop(chunk.episode)
            chunk = replace(chunk, updates={PRIORITY: np.asarray(rule.compute(steps), np.float32)})
            if not ends_episode:
                self._recent_steps[chunk.episode] = steps[-rule.horizon_steps :]
        self.outbox.append(chunk)
        self._chunks_cut += 1

    def _begin_episode(
        self, slot: int, observation: np.ndarray, episode: int, offset: int = 0
    ) -> None:
        self._observations[slot] = observation
        key = (self.index, self.incarnation, episode)
        frame = self.envs.env_spec.newest_frame(observation)
        self._writers[slot] = ChunkWriter(self.envs.env_spec, key, frame, offset, self._schema)
        if self._priority_rule:
            self._recent_steps[episode] = []

    def state(self) -> dict[str, Any]:
        """Returns what an exact resume needs. The actor must be flushed, and its outbox
        delivered."""
        assert isinstance(self.envs, EnvList)
        assert not self.outbox and not any(writer.steps for writer in self._writers.values())
        return {
            "steps": self.steps,
            "chunks_cut": self._chunks_cut,
            "episodes_begun": self._episodes_begun,
            "returns": self._returns.copy(),
            "envs": [env.state() for env in self.envs.envs],
            "recent_steps": {episode: list(steps) for episode, steps in self._recent_steps.items()},
            # In order, which is the order of their chunks.
            "writers": [(slot, w.key[2], w.offset) for slot, w in self._writers.items()],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        assert isinstance(self.envs, EnvList)
        self.steps = state["steps"]
        self._chunks_cut, self._episodes_begun = state["chunks_cut"], state["episodes_begun"]
        self._returns = state["returns"]
        observations = [
            env.restore(env_state)
            for env, env_state in zip(self.envs.envs, state["envs"], strict=True)
        ]
        for slot, episode, offset in state["writers"]:
            if (observation := observations[slot]) is not None:
                self._begin_episode(slot, observation, episode, offset)
                self.meter.continue_episode(slot, offset)
                if self._priority_rule:
                    self._recent_steps[episode] = list(state["recent_steps"][episode])
            else:
                self._returns[slot] = 0
                log.warning(
                    "Actor %d starts a new episode: its environment did not repeat itself from "
                    "the same seed and actions, so this resume is not bit-exact.",
                    self.index,
                )

"""Trains DrQ-v2 on a task with a known optimum, through a real actor, shard, cache and update."""

import time
from typing import Any

import numpy as np

from paceline.bench.rows import Options
from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.envs.batch import Steps
from paceline_replay.spec import EnvSpec
from paceline_services.acting.assembly import make_actor, make_actor_player
from paceline_services.checkpoints.shard_service import ShardService
from paceline_services.learning.batch_source import BatchSource
from paceline_services.learning.updater import Updater
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import TaskFacts
from paceline_services.system import machine

_SIZE, _BAR_PIXELS, _EPISODE_STEPS = 24, 4, 6
BEST_RETURN = 5.5  # Chance earns 1.6.
_PASSING_SHARE = 0.85
_SETTINGS = {
    "task": "gym:Centre",
    "preset": "cpu",
    "serial": True,
    "actors": 1,
    "frames": 3200,
    "env.size": _SIZE,
    "env.frame_stack": 1,
    "learner.batch_size": 32,
    "agent.shift_pixels": 0,
    "agent.hidden_size": 64,
    "agent.learning_rate": 1e-3,
    "agent.noise_decay_steps": 2000,
    "agent.target_rate": 0.05,
    "agent.discount": 0.8,
    "replay.samples_per_insert": 16,
    "replay.warmup_steps": 400,
    "replay.capacity": 2000,
    "replay.priority_exponent": 0.6,
}


class Centre:
    """An actor's one environment: a bar starts at either edge, and is paid for being central."""

    env_spec = EnvSpec.of_square_image(1, _SIZE, 1, "repeat", discrete=False, action_size=1)

    def __init__(self) -> None:
        self._position, self._steps, self._episodes = 0.0, 0, 0

    def __len__(self) -> int:
        return 1

    @property
    def observations(self) -> np.ndarray:
        images = np.zeros((1, *self.env_spec.observation_shape), np.uint8)
        left = round((self._position + 1) / 2 * (_SIZE - _BAR_PIXELS))
        images[..., left : left + _BAR_PIXELS] = 255
        return images

    def start(self) -> np.ndarray:
        self._episodes += 1
        self._position, self._steps = (-1.0) ** self._episodes, 0
        return self.observations

    def step(self, actions: np.ndarray) -> Steps:
        self._position = float(np.clip(self._position + actions[0, 0] / 2, -1, 1))
        self._steps += 1
        frames, rewards = self.observations, np.array([1 - abs(self._position)])
        no, ends = np.array([False]), np.array([self._steps == _EPISODE_STEPS])
        first_frames = self.start() if ends[0] else frames[:0]
        return Steps(
            *(frames, rewards, rewards, no, ends, no, no, ~no, ~no, np.array([np.nan])),
            *(np.flatnonzero(ends), first_frames),
        )

    def close(self) -> None:
        """Does nothing, since this environment holds no resources."""


def check(options: Options) -> dict[str, Any]:
    """Trains a small task to a known score. The run has the same size on any device, since a
    smaller one would show nothing."""
    settings = _SETTINGS | {"learner.device": options.device}
    config = UserSettings(Layer(None, settings)).resolve(discrete=False)
    facts = TaskFacts(Centre.env_spec, _SIZE**2, None, None)
    plan = RunPlan.build(config, facts, machine.memory_bytes())
    shard, updater, policy = (
        ShardService(plan.for_shards, 0, 0),
        Updater(plan.for_learning, 0, 1),
        make_actor_player(plan.for_acting, 0, 0),
    )
    source = BatchSource(
        plan.for_learning, lambda calls: [shard.exchange(*calls[0])], 0, updater.device
    )
    actor = make_actor(plan.for_acting, Centre(), policy, 0, 0)
    learner, started = updater.learner, time.monotonic()
    while actor.steps < plan.pace.total_steps:
        policy.load(learner.acting_weights())
        for _ in range(plan.pace.chunk_steps):
            actor.step(actor.steps, learner.updates)
        while actor.outbox:
            shard.insert(actor.outbox.popleft())
        if due := int(plan.pace.updates_due(actor.steps, 0)) - learner.updates:
            for drawn in source.draw(learner.updates, due):
                source.take_write_back(updater.update(drawn, actor.steps))
    policy.load(learner.acting_weights())
    env, total = Centre(), 0.0
    env.start()
    for _ in range(2 * _EPISODE_STEPS):  # One episode from each edge.
        total += float(env.step(policy.exploit(env.observations)).rewards[0])
    score, path, feed = total / 2, learner.update_path, source.feed.mode
    summary = f"return {score:.2f} of {BEST_RETURN} ({path}, {feed})"
    found = {"return": score, "best_return": BEST_RETURN, "update_path": path, "feed": feed}
    found |= {"updates": learner.updates, "training_seconds": time.monotonic() - started}
    is_fast = "captured" in str(path) or options.device == "cpu"
    passed = score >= _PASSING_SHARE * BEST_RETURN and feed == "cached" and is_fast
    return found | {"summary" if passed else "problem": summary}

"""A whole actor, sending to a real shard, against a bare loop over Gymnasium's wrappers."""

from typing import Any

import ale_py
import gymnasium
import numpy as np
import torch
from gymnasium import wrappers

from paceline.bench.lone_shard import lone_shard
from paceline.bench.recordings import GAME
from paceline.bench.rows import Options, Side, interleave, timed
from paceline.runs.training import check_options
from paceline_actors.envs.factory import make_list
from paceline_services.acting.assembly import make_actor
from paceline_services.acting.player import Player
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import probe_here
from paceline_services.system import machine

_ENVS = 16
_ROUND_STEPS = 1024


def _policy(plan: RunPlan) -> Player:
    return Player(plan.config.agent, plan.facts.spec, np.random.SeedSequence(0))


def _wrapped_side(plan: RunPlan, steps: int) -> Side:
    """Steps a game in Gymnasium's wrappers, as the baseline, which neither compresses nor sends."""
    gymnasium.register_envs(ale_py)
    name = f"ALE/{plan.task.name}-v5"
    game = gymnasium.make(name, frameskip=1, repeat_action_probability=0.0, obs_type="grayscale")
    env: Any = wrappers.FrameStackObservation(wrappers.AtariPreprocessing(game), 4)
    policy = _policy(plan)
    observation: Any = env.reset(seed=0)[0]

    def step() -> None:
        nonlocal observation
        (action,), _ = policy.explore(observation[None], 0)
        observation, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            observation = env.reset()[0]

    return timed(step, steps)


def atari(options: Options) -> dict[str, Any]:
    torch.set_num_threads(1)
    envs, steps = (2, 64) if options.quick else (_ENVS, _ROUND_STEPS)
    config = check_options(GAME, {"preset": "paper", "actors": 1, "actor.envs": envs})
    plan = RunPlan.build(config, probe_here(config.task, config.env), machine.memory_bytes())
    group = make_list(plan.task, config.env, range(envs))
    actor = make_actor(plan.for_acting, group, _policy(plan), 0, 0)
    with lone_shard(plan) as shard:

        def step() -> None:
            actor.step(0, 0)
            while actor.outbox:
                shard.proxy.insert(actor.outbox.popleft())

        ours = timed(step, steps // envs, envs)
        rates = interleave(ours, _wrapped_side(plan, steps), options.rounds_or(9))
    return rates.row("steps/s", threads=1, note=f"{envs} environments against one")

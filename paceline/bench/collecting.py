"""An actor's steps for each second of CPU time, from the simulator into a shard's priority trees.

The shard is in the actor's process, so its work is counted and the transport is not.
"""

import time
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline.bench.rows import Options, Side, interleave, timed
from paceline.runs.training import check_options
from paceline_actors.envs.factory import make_list
from paceline_learner.hardware.allocator import keep_freed_memory
from paceline_learner.policy import Policy
from paceline_replay.shard import Shard
from paceline_replay.spec import EnvSpec
from paceline_services.acting.assembly import make_actor
from paceline_services.acting.player import Player
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import probe_here
from paceline_services.system import machine

_UNIT = "steps/CPU-s"
_CARTPOLE = "gym:CartPole-v1"
_ENVS, _WIDE_ENVS = 16, 256
_CHEETAH_REPEAT, _CHEETAH_PIXELS = 2, 48


class _PlainPolicy(Policy):
    """A Q-network of 128 and 256 units, which the peers can take as it is."""

    def __init__(self, config: Any, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        self.layers = nn.Sequential(
            *(nn.Linear(self.encoder.feature_size, 128), nn.ReLU()),
            *(nn.Linear(128, 256), nn.ReLU()),
            nn.Linear(256, spec.action_size),
        )

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations)


def _plan(task: str, envs: int, settings: dict[str, Any]) -> RunPlan:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    keep_freed_memory()
    shared = {"preset": "cpu", "actors": 1, "actor.envs": envs, "replay.priority_exponent": 0.5}
    config = check_options(task, shared | settings)
    return RunPlan.build(config, probe_here(config.task, config.env), machine.memory_bytes())


def _player(plan: RunPlan, **options: Any) -> Player:
    return Player(plan.config.agent, plan.facts.spec, np.random.SeedSequence(0), **options)


def _collecting(plan: RunPlan, player: Player, calls: int) -> Side:
    """A round steps every environment so many times. Calls that only reset are not counted."""
    envs = make_list(plan.task, plan.config.env, range(plan.config.actor.first_envs))
    actor = make_actor(plan.for_acting, envs, player, 0, 0)
    shard = Shard(plan.shard_layout, np.random.SeedSequence(0))

    def deliver() -> None:
        while actor.outbox:
            shard.insert(actor.outbox.popleft())

    def side() -> float:
        steps, start = shard.stats().steps_stored, time.process_time()
        for _ in range(calls):
            actor.step(steps, 0)
            deliver()
        actor.flush()
        deliver()
        return (shard.stats().steps_stored - steps) / (time.process_time() - start)

    return side


def _calls(options: Options, usual: int) -> int:
    return 4 if options.quick else usual


def cartpole(options: Options, is_vector: bool, peers_take_vector: bool = False) -> dict[str, Any]:
    """Tries each peer, and then takes turns with the fastest. All act with one plain network."""
    from paceline.bench import collector_peers

    envs = 8 if options.quick else _WIDE_ENVS
    settings = {"env.vectorised": is_vector, "env.frame_stack": 1}
    plan = _plan(_CARTPOLE, envs, settings | {"agent.vector_encoder": "raw"})
    player = _player(plan, build_policy=_PlainPolicy)
    network = player.policy.get_submodule("layers")
    few, many = _calls(options, 96), _calls(options, 640)
    if peers_take_vector:
        peers = {"Stable-Baselines3": collector_peers.sb3_vector(network, envs, many)}
    else:
        peers = {
            "Stable-Baselines3": collector_peers.sb3_separate(network, envs, few),
            "TorchRL": collector_peers.torchrl_separate(network, envs, few),
        }
    trials = {name: max(side(), side()) for name, side in peers.items()}
    fastest = max(trials.items(), key=itemgetter(1))[0]
    calls = many if is_vector else few
    rates = interleave(_collecting(plan, player, calls), peers[fastest], options.rounds_or(7))
    preset_plan = _plan(_CARTPOLE, envs, {"env.vectorised": is_vector})
    with_rainbow = _collecting(preset_plan, _player(preset_plan), calls // 2)
    rainbow_rate = max(with_rainbow(), with_rainbow())
    return rates.row(
        _UNIT,
        peer_trials=trials,
        ours_with_rainbow=rainbow_rate,
        note=f"{envs} wide; the peer is {fastest}; ours with Rainbow's network {rainbow_rate:,.0f}",
    )


def _against_simulator(
    options: Options, plan: RunPlan, step_all: Callable[[], object], usual_calls: int
) -> dict[str, Any]:
    """`step_all` takes one step in as many bare simulators as the plan's actor has."""
    envs, calls = plan.config.actor.first_envs, _calls(options, usual_calls)
    alone = timed(step_all, calls, envs, time.process_time)
    rates = interleave(_collecting(plan, _player(plan), calls), alone, options.rounds_or(7))
    return rates.row(_UNIT, note=f"{envs} wide; ours with {plan.config.agent.name}'s policy")


def _envpool_stepper(plan: RunPlan, name: str, **options: Any) -> Callable[[], object]:
    import envpool

    envs, spec, rng = plan.config.actor.first_envs, plan.facts.spec, np.random.default_rng(0)
    pool = envpool.make_gymnasium(name, num_envs=envs, num_threads=1, seed=0, **options)
    pool.reset()
    return lambda: pool.step(spec.random_actions(rng, envs).astype(pool.action_space.dtype))


def _envpool_cheetahs(options: Options, envs: int) -> dict[str, Any]:
    name, repeat = "CheetahRun-v1", {"frame_skip": _CHEETAH_REPEAT}
    plan = _plan(f"envpool:{name}", 2 if options.quick else envs, {"env.kwargs": repeat})
    return _against_simulator(options, plan, _envpool_stepper(plan, name, **repeat), 16_000 // envs)


def envpool_cheetah(options: Options) -> dict[str, Any]:
    """The row is of a wide actor. Its note adds a narrow one, whose cost for each call shows."""
    row, narrow = (_envpool_cheetahs(options, envs) for envs in (_WIDE_ENVS, _ENVS))
    note = f"{row['note']}; {narrow['ratio']:.2f}× at {_ENVS} wide"
    return row | {"narrow_ratio": narrow["ratio"], "note": note}


def pong(options: Options) -> dict[str, Any]:
    """Paceline has the `paper` preset, with its `der` network. EnvPool has its own defaults."""
    plan = _plan("atari:Pong", 2 if options.quick else _ENVS, {"preset": "paper"})
    return _against_simulator(options, plan, _envpool_stepper(plan, "Pong-v5"), 96)


def dmc_cheetah(options: Options, pixels: bool) -> dict[str, Any]:
    """From pixels, the baseline draws each frame with the same draft renderer as ours."""
    settings = {"env.pixels": pixels, "env.action_repeat": _CHEETAH_REPEAT}
    plan = _plan("dmc:cheetah_run", 2 if options.quick else _ENVS, settings)
    # Making the plan has chosen the GL backend, which these imports load.
    import mujoco
    from dm_control import suite

    from paceline_actors.envs.camera import Camera

    seeds, rng = range(plan.config.actor.first_envs), np.random.default_rng(0)
    envs = [suite.load("cheetah", "run", task_kwargs={"random": seed}) for seed in seeds]
    scenes = [(env.physics.model.ptr, env.physics.data.ptr) for env in envs if pixels]
    cameras = [Camera(*each, 0, _CHEETAH_PIXELS, "draft", mujoco.MjvOption()) for each in scenes]

    def step_all() -> None:
        for env, action in zip(envs, plan.facts.spec.random_actions(rng, len(envs)), strict=True):
            for _ in range(_CHEETAH_REPEAT):
                env.step(action)
        for tile in [camera.draw() for camera in cameras]:
            tile.image()

    return _against_simulator(options, plan, step_all, 64 if pixels else 500)

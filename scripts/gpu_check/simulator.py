"""The example's batched simulator on the device: learned through Ray, and one actor timed alone."""

import pkgutil
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from gpu_check.whole_run import NO_VIDEO
from paceline.bench.rows import Options, timed
from paceline.runs.training import check_options, train
from paceline_actors.envs.factory import make_list
from paceline_services.acting.assembly import make_actor, make_actor_player
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import probe_here
from paceline_services.system import machine

_TASK = "gym:batched_simulator:Reach"
_LEAST_SUCCESS = 0.8
_TINY = {"frames": 2048, "learner": {"batch_size": 4}, "replay": {"samples_per_insert": 0.125}}
_TIMED_ENVS, _TIMED_CALLS = 1024, 120
_TINY_TIMED_ENVS, _TINY_TIMED_CALLS = 16, 12


def _acting_steps_per_second(settings: dict[str, Any], envs: int, calls: int) -> float:
    """Times the simulator, the policy and compression together, after a first round."""
    config = check_options(_TASK, settings | {"actor": {"count": 1, "envs": envs}})
    plan = RunPlan.build(config, probe_here(_TASK, config.env), machine.memory_bytes()).for_acting
    player = make_actor_player(plan, 0, 0)
    with closing(make_list(plan.task, plan.env, range(envs))) as simulator:
        actor = make_actor(plan, simulator, player, 0, 0)
        one_round = timed(lambda: actor.step(plan.pace.warmup_steps, 0), calls, envs)
        one_round()
        return one_round()


def check(options: Options) -> dict[str, Any]:
    settings = pkgutil.resolve_name("batched_simulator:SETTINGS") | NO_VIDEO
    if options.device == "cpu":  # On a GPU it names no device, since the defaults are checked.
        settings |= {"learner.device": "cpu", "env.kwargs.device": "cpu"}
    settings |= _TINY if options.quick else {}
    with tempfile.TemporaryDirectory() as folder:
        summary = train(_TASK, out=Path(folder, "run"), **settings).summary
    keys = ("actor_device", "eval_device", "eval_success", "restarts", "wall_seconds")
    found = {key: summary[key] for key in keys}
    envs, calls = (
        (_TINY_TIMED_ENVS, _TINY_TIMED_CALLS) if options.quick else (_TIMED_ENVS, _TIMED_CALLS)
    )
    rate = found["acting_steps_per_second"] = _acting_steps_per_second(settings, envs, calls)
    text = (
        f"{found['eval_success']:.0%} success after {found['restarts']} restarts; an actor of "
        f"{envs} environments on {found['actor_device']} takes {rate:,.0f} steps/s"
    )
    has_learned = options.quick or found["eval_success"] >= _LEAST_SUCCESS
    is_there = found["actor_device"] == found["eval_device"] == options.device
    passed = has_learned and is_there and not found["restarts"]
    return found | {"summary" if passed else "problem": text}

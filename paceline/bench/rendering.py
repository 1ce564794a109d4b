"""CPU time and pixel error of our cheaper rendering, against each simulator's own renderer."""

import time
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from paceline.bench.recordings import paper_env
from paceline.bench.rows import Options, Rates, interleave, timed
from paceline_actors.envs.factory import make_env
from paceline_actors.gl import probe_gl
from paceline_actors.tasks import parse_task

TASKS = ("dmc:cartpole_balance", "dmc:walker_run", "dmc:quadruped_run", "metaworld:hammer")
_MAX_PIXEL_ERROR = {"fast": 0.5, "draft": 12}
_SIZE = 84
_STEPS_BETWEEN_ROUNDS = 10


def _stock(task: str, simulator: Any) -> tuple[Callable[[], np.ndarray], Callable[[], None]]:
    """How to render, and how to free the renderer."""
    if task.startswith("dmc:"):
        camera = 2 if "quadruped" in task else 0
        return partial(simulator.render_with_dm_control, _SIZE, camera), lambda: None
    from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

    env = simulator.env
    renderer: Any = MujocoRenderer(
        env.model, env.data, width=_SIZE, height=_SIZE, camera_name="corner2"
    )

    def render() -> np.ndarray:
        if renderer.viewer is not None:
            renderer.viewer.make_context_current()
        return np.rot90(renderer.render("rgb_array"), 2)

    def free() -> None:
        renderer.viewer.make_context_current()
        renderer.viewer.con.free()
        renderer.close()

    return render, free


def _measure(task: str, quality: str, rounds: int, frames: int) -> tuple[Rates, float]:
    errors: list[float] = []
    with make_env(parse_task(task), paper_env(task, render=quality), seed=0) as env:
        env.reset()
        stock, free = _stock(task, env.simulator)
        stock_rate = timed(stock, frames, clock=time.process_time)

        def baseline() -> float:
            for _ in range(_STEPS_BETWEEN_ROUNDS):
                env.step(env.action_space.sample())
            ours = env.simulator.observe().popitem()[1].transpose(1, 2, 0).astype(float)
            errors.append(np.abs(ours - stock()).mean())
            return stock_rate()

        our_rate = timed(env.simulator.observe, 3 * frames, clock=time.process_time)
        rates = interleave(our_rate, baseline, rounds)
        free()
    return rates, float(np.mean(errors))


def render(options: Options, quality: str) -> dict[str, Any]:
    rounds, frames = options.rounds_or(7), 1 if options.quick else 4
    measured = {task: _measure(task, quality, rounds, frames) for task in TASKS}
    each = [rates for rates, _ in measured.values()]
    overall = Rates(
        [
            geometric_mean(one_round)
            for one_round in zip(*(rates.ours for rates in each), strict=True)
        ],
        [
            geometric_mean(one_round)
            for one_round in zip(*(rates.baseline for rates in each), strict=True)
        ],
    )
    worst = max(error for _, error in measured.values())
    return overall.row(
        "frames/CPU-s",
        renderer=str(probe_gl()),
        tasks={
            task: {
                "ms": 1000 / median(rates.ours),
                "stock_ms": 1000 / median(rates.baseline),
                "pixel_error": error,
            }
            for task, (rates, error) in measured.items()
        },
        note=f"mean pixel error at most {worst:.2f}",
        within_limits=worst < _MAX_PIXEL_ERROR[quality],
    )

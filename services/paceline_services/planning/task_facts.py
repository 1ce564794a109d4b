"""Tries a task before anything else starts: its shapes, its renderer and how well it compresses."""

import subprocess
import traceback
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from paceline_actors.config import EnvConfig
from paceline_actors.render_watch import once_more_after_a_stall
from paceline_actors.tasks import SUITES, VECTOR_SUITES, load_vector_suite, parse_task
from paceline_base.core_waits import uncrowded_seconds
from paceline_base.errors import EnvError, RunFailedError
from paceline_replay.action_range import ActionRange
from paceline_replay.spec import EnvSpec
from paceline_services.system.child_calls import call_in_new_process


@dataclass(frozen=True)
class TaskFacts:
    spec: EnvSpec
    frame_bytes: int  # Compressed, under a random policy.
    gl_backend: str | None  # A value for MUJOCO_GL.
    renderer: str | None
    actions: ActionRange | None = None
    warnings: Sequence[str] = ()
    steps_per_second: float | None = None  # In the task's own time.
    step_wall_seconds: float | None = None  # What one takes here.
    env_module: str | None = None  # Where the class of a `gym:` task is defined.
    is_vector: bool = False
    is_on_gpu: bool = False  # Whether the simulator gives tensors on a GPU.
    fixed_envs: int | None = None  # The rows of a vector environment that cannot be given a number.
    # What a vector suite asks for in place of a preset's settings, by their keys.
    default_settings: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"spec": self.spec.to_json(), "actions": vars(self.actions)}

    @classmethod
    def from_json(cls, sent: dict[str, Any]) -> "TaskFacts":
        spec, actions = EnvSpec.from_json(sent["spec"]), ActionRange(**sent["actions"])
        return replace(cls(**sent), spec=spec, actions=actions)


def probe_here(task_name: str, config: EnvConfig) -> TaskFacts:
    from paceline_actors.envs.arrays import is_on_gpu
    from paceline_actors.envs.batch import first_observation
    from paceline_actors.envs.factory import make_list
    from paceline_actors.gl import probe_gl
    from paceline_replay.codec import KEY_FRAME_INTERVAL, encode_frames

    task, rng = parse_task(task_name), np.random.default_rng(0)
    try:
        with closing(make_list(task, config, [0], is_trial=True)) as envs:
            if task.suite in SUITES and "+" in task.name:  # The tasks may not be alike.
                for number in range(len(task.members)):
                    envs.start_evaluation([None], [{"task": number}])
            frames, times = [envs.start()[0]], [uncrowded_seconds()]
            while len(frames) < KEY_FRAME_INTERVAL:
                envs.step(envs.env_spec.random_actions(rng, len(envs)))
                frames.append(envs.env_spec.newest_frame(first_observation(envs)))
                times.append(uncrowded_seconds())
    except EnvError as error:
        raise RunFailedError(f"{error}\n\n{traceback.format_exc()}") from error
    simulator = envs.traits
    gl = probe_gl() if task.uses_mujoco or simulator.found_gl else None
    suite = load_vector_suite(task.suite) if task.suite in VECTOR_SUITES else None
    return TaskFacts(
        envs.env_spec,
        sum(map(len, encode_frames(frames))) // len(frames),
        gl_backend=gl.name if gl else None,
        renderer=str(gl) if gl else None,
        actions=simulator.actions,
        warnings=simulator.warnings,
        steps_per_second=envs.steps_per_second,
        step_wall_seconds=float(np.median(np.diff(times))) / len(envs),
        env_module=None if suite else simulator.own_module,
        is_vector=simulator.is_vector,
        is_on_gpu=is_on_gpu(envs.observations),
        fixed_envs=simulator.fixed_envs,
        default_settings=suite.default_settings(task, config) if suite else {},
    )


def answer_request(task: str, config: dict[str, Any]) -> dict[str, Any]:
    return probe_here(task, EnvConfig(**config)).to_json()


def probe_in_child(task: str, config: EnvConfig, timeout_seconds: float = 600.0) -> TaskFacts:
    """Keeps simulators and GL, and their crashes, out of the driver."""

    def ask(variables: dict[str, str]) -> dict[str, Any]:
        try:
            return call_in_new_process(
                *(f"The environment {task}", f"{__name__}:answer_request"),
                *(task, config.model_dump()),
                variables=variables,
                timeout_seconds=timeout_seconds,
            )
        except subprocess.TimeoutExpired:
            raise RunFailedError(
                f"The environment {task} did not start and take a few steps within "
                f"recovery.startup_seconds={timeout_seconds:g}."
            ) from None

    return TaskFacts.from_json(once_more_after_a_stall(ask))

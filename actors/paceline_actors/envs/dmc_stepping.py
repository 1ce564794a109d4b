"""Steps dm_control's tasks to the same bits as their own `step`, in less Python.

Around a cheetah's 5 µs of physics, dm_control's `step` spends 13 µs on checks, on looking names
up, on a reward function that is written for arrays, and on observations that no agent reads.
"""

from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import mujoco
import numpy as np
from dm_control.mujoco.index import FieldIndexer
from dm_control.rl.control import PhysicsError
from dm_control.utils import rewards

from paceline_actors.envs.simulator import Outcome


def _tolerance(
    x: Any,
    bounds: tuple[float, float] = (0.0, 0.0),
    margin: float = 0.0,
    sigmoid: str = "gaussian",
    value_at_margin: float = rewards._DEFAULT_VALUE_AT_MARGIN,
) -> Any:
    """Returns `rewards.tolerance`, without making arrays of a single number."""
    if not isinstance(x, np.float64):
        return rewards.tolerance(x, bounds, margin, sigmoid, value_at_margin)
    lower, upper = bounds
    if (is_within := lower <= x <= upper) or margin == 0:
        return float(is_within)
    distance = (lower - x if x < lower else x - upper) / margin
    if sigmoid == "linear":
        return float(max(1 - distance * (1 - value_at_margin), 0.0))
    return float(rewards._sigmoids(distance, value_at_margin, sigmoid))


def _reward_function(task: Any) -> Any:
    """Returns the task's `get_reward`, reading `_tolerance`. dm_control's modules stay as they are,
    since a user's code may share them."""
    own = type(task).get_reward
    names = own.__globals__ | {"rewards": SimpleNamespace(tolerance=_tolerance)}
    return MethodType(FunctionType(own.__code__, names, closure=own.__closure__), task)


class _RememberingIndexer(FieldIndexer):
    """Looks a name up in a field of `physics.named` once, where dm_control does at each read."""

    def __init__(self, own: Any) -> None:
        self._field_name, self._field, self._axes = own._field_name, own._field, own._axes
        self._indices: dict[Any, Any] = {}

    def __getitem__(self, key: Any) -> Any:
        try:
            index = self._indices[key]
        except KeyError:
            index = self._indices[key] = self._convert_key(key)
        except TypeError:  # A list or a slice cannot be a dictionary's key.
            index = self._convert_key(key)
        return self._field[index]


class SuiteStepper:
    """Steps a task of `dm_control.suite`."""

    def __init__(self, env: Any) -> None:
        self._env, self._task, self._physics = env, env.task, env.physics
        self._model, self._data = env.physics.model.ptr, env.physics.data.ptr
        self._controls, self._warning_counts = self._data.ctrl, self._data.warning.number
        self._is_runge_kutta = self._model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
        self._substeps, self._reward = env._n_sub_steps, _reward_function(env.task)
        for fields in env.physics.named:  # Each is the only instance of its class.
            for name, indexer in fields._asdict().items():
                setattr(type(fields), name, _RememberingIndexer(indexer))

    def reset(self) -> None:
        self._env.reset()
        self._frames, self._warnings_at_reset = 0, self._warning_counts.tobytes()

    def advance(self, controls: np.ndarray) -> Outcome:
        model, data = self._model, self._data
        self._controls[:] = controls
        # The first half of a step comes last, so that positions and velocities are up to date.
        if self._is_runge_kutta:
            mujoco.mj_step(model, data, self._substeps)
        else:
            mujoco.mj_step2(model, data)
            if self._substeps > 1:
                mujoco.mj_step(model, data, self._substeps - 1)
        mujoco.mj_step1(model, data)
        if self._warning_counts.tobytes() != self._warnings_at_reset:
            names = np.compress(self._warning_counts, list(mujoco.mjtWarning.__members__))
            raise PhysicsError(f"The physics state is invalid. MuJoCo warned: {', '.join(names)}")
        reward = float(self._reward(self._physics))
        self._frames += 1
        if self._frames >= self._env._step_limit:
            return Outcome(reward, truncated=True)
        discount = self._task.get_termination(self._physics)
        return Outcome(reward, discount == 0, bool(discount))

    def observation(self) -> dict[str, Any]:
        return self._task.get_observation(self._physics)


class ComposerStepper:
    """Steps a manipulation task through its own `step`, whose time goes to the physics."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def reset(self) -> None:
        self._step = self._env.reset()

    def advance(self, controls: np.ndarray) -> Outcome:
        step = self._step = self._env.step(controls)
        terminated = step.last() and step.discount == 0
        return Outcome(float(step.reward), terminated, step.last() and not terminated)

    def observation(self) -> dict[str, Any]:
        return self._step.observation

"""Stable-Baselines3 and TorchRL, each collecting CartPole into its own uniform replay buffer.

Both act ε-greedily with the network that they are given, on one thread, and make no update. Their
environments run in the calling process, as both manuals advise for cheap ones.
"""

import time
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from tensordict.nn import TensorDictSequential
from torch import nn
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import GymWrapper
from torchrl.modules import EGreedyModule, QValueActor

from paceline.bench.rows import Side, timed

CARTPOLE = "CartPole-v1"
_EPSILON = 0.1  # That of Paceline's `Policy`.
_CAPACITY_STEPS = 100_000
_ROLLOUT_CALLS = 32


class _VectorCartPole(VecEnv):
    """Gives Gymnasium's vector CartPole the interface that Stable-Baselines3 asks for.

    It is as thin as it can be: the buffer also gets the calls that only reset an environment.

    Attributes:
        steps: The steps so far that were not resets.
    """

    def __init__(self, envs: int) -> None:
        self._env: Any = gymnasium.make_vec(CARTPOLE, envs)
        self._infos: list[dict[str, Any]] = [{}] * envs
        self.steps = 0
        super().__init__(envs, self._env.single_observation_space, self._env.single_action_space)

    def reset(self) -> np.ndarray:
        return self._env.reset(seed=0)[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, _ = self._env.step(self._actions)
        ended = terminated | truncated
        self.steps += self.num_envs - int(np.count_nonzero(ended))
        return observations, rewards, ended, self._infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._env, attr_name)] * self.num_envs

    def close(self) -> None:
        self._env.close()

    def _unused(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError

    set_attr = env_method = env_is_wrapped = _unused


def _dqn(env: VecEnv, network: nn.Module) -> DQN:
    model = DQN(
        *("MlpPolicy", env),
        buffer_size=_CAPACITY_STEPS,
        learning_starts=0,
        train_freq=_ROLLOUT_CALLS,
        gradient_steps=0,
        target_update_interval=2**40,
        exploration_initial_eps=_EPSILON,
        exploration_final_eps=_EPSILON,
        device="cpu",
    )
    model.q_net.q_net = network
    return model


def sb3_separate(network: nn.Module, envs: int, calls: int) -> Side:
    model = _dqn(DummyVecEnv([partial(gymnasium.make, CARTPOLE)] * envs), network)

    def side() -> float:
        steps, start = model.num_timesteps, time.process_time()
        model.learn(envs * calls, log_interval=None, reset_num_timesteps=False)
        return (model.num_timesteps - steps) / (time.process_time() - start)

    return side


def sb3_vector(network: nn.Module, envs: int, calls: int) -> Side:
    model = _dqn(env := _VectorCartPole(envs), network)

    def side() -> float:
        steps, start = env.steps, time.process_time()
        model.learn(envs * calls, log_interval=None, reset_num_timesteps=False)
        return (env.steps - steps) / (time.process_time() - start)

    return side


def torchrl_separate(network: nn.Module, envs: int, calls: int) -> Side:
    """TorchRL steps Gymnasium's `SyncVectorEnv`, and so makes one `TensorDict` for each call.

    It cannot take Gymnasium's vector CartPole, which resets in the next step.
    """
    modes = {"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP}
    vector = gymnasium.make_vec(CARTPOLE, envs, "sync", modes)
    env = GymWrapper(vector, categorical_action_encoding=True)
    explore = EGreedyModule(env.action_spec, _EPSILON, _EPSILON)
    actor = QValueActor(network, in_keys=["observation"], action_space="categorical")
    batches = iter(
        Collector(
            *(env, TensorDictSequential(actor, explore)),
            frames_per_batch=envs * _ROLLOUT_CALLS,
            total_frames=-1,
            return_same_td=True,
        )
    )
    buffer = ReplayBuffer(storage=LazyTensorStorage(_CAPACITY_STEPS))
    return timed(
        lambda: buffer.extend(next(batches).reshape(-1)),
        *(max(calls // _ROLLOUT_CALLS, 1), envs * _ROLLOUT_CALLS, time.process_time),
    )

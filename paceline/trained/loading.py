"""`load_policy`: a run's policy as a function from observations to actions."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from paceline.trained.opening import open_policy
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_learner.device_batch import Observations
from paceline_learner.policy import Mode, Policy, State
from paceline_replay.fields import Text
from paceline_services.acting.player import Player
from paceline_services.records.policy_file import SavedPolicy

_REWARD_WARNING = (
    "This policy reads the last step's reward, and takes it to be 0 since none was given. Call "
    "policy(observation, info['learning_reward'])."
)


class TrainedPolicy(Policy):
    """A loaded policy, which acts as in evaluation. `frame` is when its weights were taken."""

    def __init__(self, saved: SavedPolicy) -> None:
        nn.Module.__init__(self)  # Its networks are those of `network`.
        self.config, self.spec, self.frame = saved.agent, saved.spec, saved.frame
        fields, stack = saved.spec.fields, saved.spec.frame_stack
        self._shapes = {name: fields.stacked_shape(name, stack) for name in fields}
        self.observation_shape = (
            self._shapes if len(fields) > 1 else next(iter(self._shapes.values()))
        )
        self._player = Player(saved.agent, saved.spec)
        self._player.load(saved.weights)
        self.network = self._player.policy
        self._robot_actions = saved.robot_actions
        self._last_actions: np.ndarray | None = None
        self._is_reset = True

    def reset(self) -> None:
        """Clears the policy's memory. Call it before each episode."""
        self._player.begin_episodes()
        self._is_reset = True

    def forward(self, observation: Any, reward: Any = None) -> Any:
        """Returns the action for one observation, or the actions for a batch, and keeps any state.

        R2D2 and a Decision Transformer need `reward`: the `learning_reward` of the step before.
        A `robot:` task's actions are in the units of its recordings.
        """
        tensors, rows = self._as_batch(observation)
        if self._last_actions is not None:
            if reward is None and self.network.reads_rewards and not self._is_reset:
                warnings.warn(_REWARD_WARNING, stacklevel=4)  # Past `nn.Module`'s own two calls.
            rewards = np.resize(0.0 if reward is None else reward, len(self._last_actions)).tolist()
            self._player.observe(self._last_actions, rewards)
        self._is_reset = False
        actions = self._last_actions = self._player.act(tensors, rows or 1)
        if self._robot_actions:
            actions = np.array([self._robot_actions.env_action(action) for action in actions])
        return actions if rows else actions[0]

    def initial_state(self, batch: int) -> State:
        return self.network.initial_state(batch)

    @torch.no_grad()
    def act(
        self, observations: Any, state: State, is_first: Any, mode: Mode | None = None
    ) -> tuple[np.ndarray, State]:
        """Acts on a batch, as `Policy.act` does, with a state that the caller keeps."""
        is_first = torch.as_tensor(is_first)
        state = self._player.restarted(state, is_first)
        return self.network.act(self._as_batch(observations)[0], state, is_first, mode or Mode())

    def observe(self, state: State, actions: Any, rewards: Any) -> State:
        return self.network.observe(state, torch.as_tensor(actions), torch.as_tensor(rewards))

    def _as_batch(self, observation: Any) -> tuple[Observations, int | None]:
        """Returns the observation as a batch, and how many observations it held if it was a batch
        already."""
        given, tensors, counts = self.spec.fields.by_name(observation), {}, set()
        if not isinstance(given, Mapping) or given.keys() != self._shapes.keys():
            raise InputError(f"This policy takes a dictionary of {', '.join(self._shapes)}.")
        for name, field in self.spec.fields.items():
            array, shape = np.asarray(given[name]), self._shapes[name]
            if isinstance(field, Text) and array.dtype.kind == "U":
                array = np.reshape([field.encode(text) for text in array.flat], (*array.shape, -1))
            if field.dtype == "float32" and array.dtype.kind in "biuf":
                array = array.astype(np.float32)
            if array.dtype != field.dtype or shape not in (array.shape, array.shape[1:]):
                raise InputError(
                    f"This policy takes {field.dtype} observations of shape {shape} as its {name}, "
                    f"not {array.dtype} of shape {array.shape}. Give `make_env` the policy's run "
                    "or file."
                )
            counts.add(None if array.shape == shape else len(array))
            tensors[name] = torch.tensor(np.ascontiguousarray(array).reshape(-1, *shape))
        if len(counts) > 1:
            raise InputError("The fields differ in their number of observations.")
        return tensors if len(tensors) > 1 else tensors.popitem()[1], counts.pop()


def load_policy(run: PathLike, *, best: bool = False, trust: bool = False) -> TrainedPolicy:
    """Loads a run's policy, as a function from observations of `make_env` to actions.

    Args:
        run: A run's folder, a `Run`, a policy's file, or an `hf://` address.
        best: Takes the weights of the mark that scored best, in place of the last mark's.
        trust: Allows the modules and addresses that a run or dataset from elsewhere names.
    """
    return TrainedPolicy(open_policy(run, best, trust)[1])

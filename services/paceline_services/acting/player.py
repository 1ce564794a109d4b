"""Runs a policy on any device for actors and evaluators, and keeps its state and random stream."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from paceline_actors.envs.arrays import Array, upload
from paceline_learner.agents.registry import make_policy
from paceline_learner.config import AgentConfig
from paceline_learner.device_batch import Observations, map_fields, unpack_observations
from paceline_learner.policy import Mode, Policy, State
from paceline_learner.state import to_arrays
from paceline_replay.columns import Columns
from paceline_replay.spec import EnvSpec


class Player:
    """Runs a policy on stacked frames, with a row for each environment, and keeps its state.

    It starts on the CPU. Observations may be arrays or a GPU's tensors. Actions come out on the
    host, whichever device it is moved to.
    """

    def __init__(
        self,
        config: AgentConfig,
        spec: EnvSpec,
        seed: np.random.SeedSequence | None = None,
        warmup_steps: int = 0,
        actor: int = 0,
        actors: int = 1,
        build_policy: Callable[[AgentConfig, EnvSpec], Policy] = make_policy,
    ) -> None:
        self._spec = spec
        self._random_until_step = warmup_steps if config.random_warmup else 0
        self._mode = Mode(
            False, np.random.default_rng(seed or 0), 0, actor, actors, (), warmup_steps
        )
        with torch.random.fork_rng(devices=[]):  # Leave a learner in this process undisturbed.
            self.policy = build_policy(config, spec).requires_grad_(False).eval()
        self.device = torch.device("cpu")
        self._weights = self.policy.state_dict()
        self._state: State = {}
        self._is_first = np.ones(0, bool)

    def move_to(self, device: torch.device) -> None:
        """Moves the policy, and forgets the episodes that are under way."""
        self.device, self._weights = device, self.policy.to(device).state_dict()
        self._state, self._is_first = {}, self._is_first[:0]

    def on_device(self, state: Mapping[str, Any]) -> State:
        """Returns a state of tensors or arrays as tensors on the policy's device."""
        return {
            name: (part if torch.is_tensor(part) else torch.tensor(part)).to(self.device)
            for name, part in state.items()
        }

    def view(self, row: int) -> np.ndarray | None:
        return self.policy.view(self._state, row) if self._state else None

    def set_rank(self, actor: int, actors: int) -> None:
        self._mode = replace(self._mode, actor=actor, actors=actors)

    def reseed(self, seed: np.random.SeedSequence) -> None:
        self._mode = replace(self._mode, rng=np.random.default_rng(seed))

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        if missing := self._weights.keys() - weights.keys():
            raise ValueError(f"the weights do not fit the network at {min(missing)}")
        self.load_part(weights)

    def load_part(self, weights: Mapping[str, np.ndarray]) -> None:
        """Loads the weights that are given, and leaves the others as they are."""
        for name, given in weights.items():
            if (tensor := self._weights.get(name)) is None or tensor.shape != given.shape:
                raise ValueError(f"the weights do not fit the network at {name}")
            if tensor.is_cpu and tensor.dtype != torch.bfloat16:  # NumPy has no such type.
                tensor.numpy()[...] = given
            else:
                tensor.copy_(torch.tensor(given))

    def share_weights(self, policy: Policy) -> None:
        """Acts with the very tensors of another policy on its device, and copies nothing.

        Call it whenever that policy has been trained, since an update may replace a tensor.
        """
        own, shared = self.policy.state_dict(), policy.state_dict()
        if any(own[name].data_ptr() != tensor.data_ptr() for name, tensor in shared.items()):
            self.policy.load_state_dict(shared, assign=True)
            self._weights = self.policy.state_dict()

    def begin_episodes(self, rows: np.ndarray | None = None) -> None:
        """Starts new episodes in the given rows of the batch, or in all of them."""
        if len(self._is_first):
            self._is_first[slice(None) if rows is None else rows] = True

    def explore(self, observations: Array, global_step: int) -> tuple[np.ndarray, Columns]:
        """Returns actions for training, and the extra columns that the policy recorded."""
        if global_step < self._random_until_step:
            self._state, self._is_first = {}, self._is_first[:0]
            return self._spec.random_actions(self._mode.rng, len(observations)), {}
        mode = replace(self._mode, explore=True, global_step=global_step, recorded={})
        return self.act(self.unpacked(observations), len(observations), mode), mode.recorded

    def exploit(self, observations: Array, rngs: Sequence[np.random.Generator] = ()) -> np.ndarray:
        """Returns actions without exploration. With `rngs`, each of the first rows draws from a
        stream of its own."""
        mode = replace(self._mode, episode_rngs=rngs)
        return self.act(self.unpacked(observations), len(observations), mode)

    def unpacked(self, observations: Array) -> Observations:
        """Returns stacked frames as the tensors that the policy takes, on its device."""
        # Every way makes a copy, since a policy may remember what the next step writes over.
        fields, device = self._spec.fields, self.device
        if torch.is_tensor(observations):
            return unpack_observations(fields, observations.to(device, copy=True))
        if device.type == "cpu":  # NumPy cuts small arrays apart several times as fast as torch.
            return map_fields(lambda values: upload(values, device), fields.unpack(observations))
        return unpack_observations(fields, upload(observations, device))

    @torch.no_grad()
    def act(self, observations: Observations, rows: int, mode: Mode | None = None) -> np.ndarray:
        if len(self._is_first) != rows or (not self._state and self._is_first.all()):
            self._state = self.on_device(self.policy.initial_state(rows))
            self._is_first = np.ones(rows, bool)
        elif self._state and self._is_first.any():
            self._state = self.restarted(self._state, upload(self._is_first, self.device))
        is_first, self._is_first = upload(self._is_first, self.device), np.zeros(rows, bool)
        actions, self._state = self.policy.act(
            observations, self._state, is_first, mode or self._mode
        )
        return self.checked(np.asarray(actions), rows)

    def restarted(self, state: State, is_first: torch.Tensor) -> State:
        return {
            name: torch.where(is_first.view(-1, *[1] * (initial.dim() - 1)), initial, state[name])
            for name, initial in self.on_device(self.policy.initial_state(len(is_first))).items()
        }

    def checked(self, actions: np.ndarray, rows: int) -> np.ndarray:
        """Checks the actions and keeps them in range, so that replay stores the very action that
        the environment is given."""
        spec = self._spec
        if (
            actions.shape != (rows, *spec.action_shape)
            or (actions.dtype.kind == "f") == spec.discrete
        ):
            raise ValueError(
                f"{type(self.policy).__name__}.act gave {actions.dtype} {actions.shape}, where the "
                f"task takes {spec.action_dtype} {(rows, *spec.action_shape)}"
            )
        return actions if spec.discrete else actions.clip(-1, 1).astype(np.float32, copy=False)

    def observe(self, actions: np.ndarray, rewards: ArrayLike) -> None:
        """The actions that were really taken, and their learning rewards."""
        if self._state:
            self._state = self.observed(self._state, actions, rewards)

    @torch.no_grad()
    def observed(self, state: State, actions: np.ndarray, rewards: ArrayLike) -> State:
        """Returns the state once these actions were taken, and earned these learning rewards."""
        earned = upload(np.asarray(rewards, np.float64), self.device)
        return self.policy.observe(state, upload(actions, self.device), earned)

    def state(self) -> dict[str, Any]:
        memory = {"memory": to_arrays(self._state), "is_first": self._is_first.copy()}
        return {**self._mode.rng.bit_generator.state, **memory}

    def restore(self, state: Mapping[str, Any]) -> None:
        saved = dict(state)
        self._state = self.on_device(saved.pop("memory", {}))
        self._is_first = np.array(saved.pop("is_first", []), bool)
        self._mode.rng.bit_generator.state = saved

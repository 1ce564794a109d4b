"""The modules that `export` traces: a policy as a function of tensors alone."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from paceline_learner.policy import Mode, Policy, State
from paceline_replay.action_range import ActionRange

LAST_ACTION = "last_action"  # The part of an exported state that a policy's `observe` is given.


class Deployed(nn.Module):
    """Takes one argument for each field, and returns the environment's own actions."""

    table: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, policy: Policy, actions: ActionRange) -> None:
        super().__init__()
        self.policy, self._actions = policy, actions
        self._dtype = torch.int64 if actions.is_whole else torch.float32
        if actions.discrete:
            every = [actions.env_action(np.array(index)) for index in range(actions.size)]
            self.register_buffer("table", torch.tensor(np.array(every, np.int64)))
        else:
            self.register_buffer("low", torch.tensor(actions.low, dtype=torch.float32))
            self.register_buffer("high", torch.tensor(actions.high, dtype=torch.float32))

    def forward(self, *values: Tensor) -> Any:
        return self._env_actions(self.policy.greedy(self.policy(self._observations(values))))

    def _observations(self, values: tuple[Tensor, ...]) -> Any:
        return dict(zip(self.policy.spec.fields, values, strict=True)) if values[1:] else values[0]

    def _env_actions(self, chosen: Tensor) -> Tensor:
        if self._actions.discrete:
            return self.table[chosen]
        share = (chosen.reshape(-1, *self.low.shape) + 1) / 2
        scaled = self.low + share * (self.high - self.low + float(self._actions.is_whole))
        scaled = scaled.floor() if self._actions.is_whole else scaled
        return scaled.minimum(self.high).maximum(self.low).to(self._dtype)


class _StayTensors(TorchFunctionMode):
    """Makes `Tensor.numpy` return the tensor, so that a trace can follow `act` to its end."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if func is Tensor.numpy else func(*args, **kwargs or {})


def first_state(policy: Policy) -> State:
    """Returns one row of what an exported file of this policy carries from step to step."""
    state, spec = dict(policy.initial_state(1)), policy.spec
    if policy.reads_rewards:
        no_action = np.zeros((1, *spec.action_shape), spec.action_dtype)
        state[LAST_ACTION] = torch.from_numpy(no_action)
    return state


class DeployedWithMemory(Deployed):
    """Takes the fields, `is_first`, the `reward` if the policy reads it, and each part of the
    state. Returns the environment's own actions, and each part of the next state."""

    def __init__(self, policy: Policy, actions: ActionRange) -> None:
        super().__init__(copy.copy(policy), actions)
        vars(self.policy)["choose_actions"] = lambda output, mode: policy.greedy(output)
        self._names = list(first := first_state(policy))
        for number, part in enumerate(first.values()):
            self.register_buffer(f"first_{number}", part.clone())

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        policy, fields = self.policy, len(self.policy.spec.fields)
        is_first = values[fields]
        state = dict(zip(self._names, values[-len(self._names) :], strict=True))
        if policy.reads_rewards:
            state = policy.observe(state, state.pop(LAST_ACTION), values[fields + 1].double())
        for number, name in enumerate(self._names[: len(state)]):
            first = self.get_buffer(f"first_{number}")
            state[name] = first.where(is_first.view(-1, *[1] * (first.dim() - 1)), state[name])
        with _StayTensors():
            chosen: Any
            chosen, state = policy.act(self._observations(values[:fields]), state, is_first, Mode())
        chosen = chosen if policy.spec.discrete else chosen.clip(-1, 1)
        later = state | {LAST_ACTION: chosen} if policy.reads_rewards else state
        # Each is copied, since ONNX cannot give an input, or one value twice, a new name.
        return self._env_actions(chosen), *(later[name].clone() for name in self._names)

"""Loads an exported policy as its user would, and compares it with `load_policy`."""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from paceline.trained.deployed import first_state
from paceline.trained.loading import TrainedPolicy
from paceline_base.errors import InputError
from paceline_learner.policy import Policy
from paceline_replay.action_range import ActionRange
from paceline_services.records.policy_file import SavedPolicy

STATE_PREFIX = "state_"
_TOLERANCE_SHARE = 1e-3  # Of an action's range.
_CHECKED_ROWS, _CHECKED_STEPS = 13, 8  # Other rows than were traced, so a fixed batch size fails.
_REFUSAL = "No file was written. Try the other --format, or use paceline.load_policy."


def trial_inputs(policy: Policy, rows: int, step: int = 0) -> dict[str, Tensor]:
    """Returns random inputs of an exported file, by name and in order. A state is all zeros."""
    spec, rng, inputs = policy.spec, np.random.default_rng([rows, step]), {}
    for name, field in spec.fields.items():
        values = rng.random((rows, *spec.fields.stacked_shape(name, spec.frame_stack)))
        scale = 255 if field.dtype == "uint8" else 1
        inputs[name] = torch.tensor((scale * values).astype(field.dtype))
    if not policy.initial_state(1):
        return inputs
    # Every row begins an episode at first, and later on one row begins another at each step.
    others = {"is_first": (torch.arange(rows) == step) | (step == 0)}
    others |= {"reward": torch.tensor(rng.random(rows, np.float32))} if policy.reads_rewards else {}
    for name, part in first_state(policy).items():
        others[STATE_PREFIX + name] = part.new_zeros(rows, *part.shape[1:])
    if taken := inputs.keys() & others.keys():
        raise InputError(
            f"An exported file needs the name {min(taken)}, which a field of the task has. Rename "
            "that field, or use paceline.load_policy."
        )
    return inputs | others


def _open_exported(kind: str, file: bytes) -> Callable[[dict[str, Tensor]], list[Tensor]]:
    """Returns a function from the file's inputs to its actions and the parts of any state."""
    if kind == "torch":
        module = torch.export.load(io.BytesIO(file)).module()
        return lambda inputs: tree_leaves(module(*inputs.values()))
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return lambda inputs: [
        *map(torch.tensor, session.run(None, {name: x.numpy() for name, x in inputs.items()}))
    ]


@torch.no_grad()
def require_same_actions(kind: str, file: bytes, saved: SavedPolicy, actions: ActionRange) -> None:
    """Raises unless the `onnx` or `torch` file acts as the policy does, over several steps if the
    policy has a memory."""
    policy = TrainedPolicy(replace(saved, robot_actions=None))
    state, carried, exported = policy.initial_state(_CHECKED_ROWS), dict[str, Tensor](), None
    is_differing = np.zeros(_CHECKED_ROWS, bool)
    chosen: Any = None
    for step in range(_CHECKED_STEPS if state else 1):
        inputs = trial_inputs(policy.network, _CHECKED_ROWS, step) | carried
        try:
            exported = exported or _open_exported(kind, file)
            found, *later = exported(inputs)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            message = f"The exported policy does not run: {error!s:.500}\n{_REFUSAL}"
            raise InputError(message) from error
        carried = dict(zip(list(inputs)[len(inputs) - len(later) :], later, strict=True))
        if state and step and policy.network.reads_rewards:
            state = policy.observe(state, chosen, inputs["reward"].double())
        seen = {name: inputs[name] for name in saved.spec.fields}
        is_first = inputs["is_first"] if state else torch.ones(_CHECKED_ROWS, dtype=torch.bool)
        chosen, state = policy.act(seen if len(seen) > 1 else seen.popitem()[1], state, is_first)
        chosen = chosen if saved.spec.discrete else chosen.clip(-1, 1)
        expected = np.array([actions.env_action(action) for action in chosen])
        tolerance = 0 if actions.is_whole else _TOLERANCE_SHARE * (actions.high - actions.low)
        is_near = np.abs(found.numpy().reshape(expected.shape) - expected) <= tolerance
        is_differing |= (~is_near).reshape(_CHECKED_ROWS, -1).any(1)
    # Rounding may tip one near tie between two whole actions.
    if is_differing.sum() > int(actions.is_whole):
        raise InputError(
            f"The exported policy acts otherwise than the run's, on {is_differing.sum()} of "
            f"{_CHECKED_ROWS} trial observations. {_REFUSAL}"
        )

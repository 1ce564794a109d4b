"""Loads an exported policy as its user would, and compares it with `load_policy`."""

import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from paceline.trained.loading import TrainedPolicy
from paceline_base.errors import InputError
from paceline_replay.action_range import ActionRange
from paceline_services.records.policy_file import SavedPolicy

_TOLERANCE_SHARE = 1e-3  # Of an action's range.


def _exported_actions(kind: str, file: bytes, inputs: dict[str, Tensor]) -> np.ndarray:
    if kind == "torch":
        with torch.no_grad():
            return torch.export.load(io.BytesIO(file)).module()(*inputs.values()).numpy()
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    return session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})[0]


def require_same_actions(
    kind: str, file: bytes, saved: SavedPolicy, actions: ActionRange, inputs: Sequence[Tensor]
) -> None:
    """Raises unless the `onnx` or `torch` file acts on a batch of inputs as the policy does."""
    named = dict(zip(saved.spec.fields, inputs, strict=True))
    refusal = "No file was written. Try the other --format, or use paceline.load_policy."
    try:
        exported = _exported_actions(kind, file, named)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f"The exported policy does not run: {error!s:.500}\n{refusal}") from error
    policy = TrainedPolicy(replace(saved, robot_actions=None))
    chosen = policy(named if len(named) > 1 else inputs[0])
    expected = np.array([actions.env_action(action) for action in chosen])
    tolerance = 0 if actions.is_whole else _TOLERANCE_SHARE * (actions.high - actions.low)
    is_near = np.abs(exported.reshape(expected.shape) - expected) <= tolerance
    differing = int((~is_near).reshape(len(expected), -1).any(1).sum())
    # Rounding may tip one near tie between two whole actions.
    if differing > int(actions.is_whole):
        raise InputError(
            f"The exported policy acts otherwise than the run's, on {differing} of "
            f"{len(expected)} trial observations. {refusal}"
        )

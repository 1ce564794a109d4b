"""`export`: a policy as a file that runs without Paceline."""

import io
import json
import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline.trained.export_check import require_same_actions
from paceline.trained.opening import acting_config, open_policy, require_same_spec
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_base.extras import require_extra
from paceline_base.names import fold_name
from paceline_learner.policy import Policy
from paceline_replay.action_range import ActionRange
from paceline_services.acting.player import Player
from paceline_services.planning.config import RunConfig
from paceline_services.planning.task_facts import probe_in_child
from paceline_services.records.policy_file import SavedPolicy
from paceline_services.system.files import write_atomically

EXPORT_FORMAT = 1
_TRIAL_ROWS, _CHECKED_ROWS = 8, 13  # They differ, so that a file fixed to one batch size fails.


class _Deployed(nn.Module):
    """The exported module, which takes one argument for each field and returns the environment's
    own actions."""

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

    def forward(self, *values: Tensor) -> Tensor:
        named = dict(zip(self.policy.spec.fields, values, strict=True))
        chosen = self.policy.greedy(self.policy(named if values[1:] else values[0]))
        if self._actions.discrete:
            return self.table[chosen]
        share = (chosen.reshape(-1, *self.low.shape) + 1) / 2
        scaled = self.low + share * (self.high - self.low + float(self._actions.is_whole))
        scaled = scaled.floor() if self._actions.is_whole else scaled
        return scaled.minimum(self.high).maximum(self.low).to(self._dtype)


def _trial_inputs(saved: SavedPolicy, rows: int) -> tuple[Tensor, ...]:
    fields, rng = saved.spec.fields, np.random.default_rng(rows)
    shapes = {name: (rows, *fields.stacked_shape(name, saved.spec.frame_stack)) for name in fields}
    return tuple(
        torch.tensor(
            (rng.random(shapes[name]) * (255 if field.dtype == "uint8" else 1)).astype(field.dtype)
        )
        for name, field in fields.items()
    )


def _require_plain_function(player: Player, inputs: tuple[Tensor, ...], agent: str) -> None:
    policy = player.policy
    observations = dict(zip(policy.spec.fields, inputs, strict=True)) if inputs[1:] else inputs[0]
    if policy.initial_state(1):
        memory = ", ".join(policy.initial_state(1)).replace("_", " ")
        problem = f"has a memory ({memory}), and an exported file keeps no state"
    elif type(policy).forward is nn.Module.forward or not np.allclose(
        player.act(observations, _TRIAL_ROWS), policy.greedy(policy(observations)), atol=1e-5
    ):
        problem = "does not act as its `forward` says, and only `forward` is exported"
    else:
        return
    raise InputError(f"The policy of {agent} {problem}. Use paceline.load_policy.")


def _description(config: RunConfig, saved: SavedPolicy, actions: ActionRange) -> dict[str, Any]:
    spec = saved.spec
    return {
        "format": EXPORT_FORMAT,
        "task": config.task,
        "frame": saved.frame,
        "frame_stack": spec.frame_stack,
        "stack_padding": spec.padding,
        "action_repeat": config.env.action_repeat,
        "inputs": {
            name: field | {"shape": spec.fields.stacked_shape(name, spec.frame_stack)}
            for name, field in spec.fields.to_json().items()
        },
        "action_low": actions.low.tolist(),
        "action_high": actions.high.tolist(),
        "env": config.env.model_dump(mode="json"),
    }


def _onnx_bytes(program: torch.export.ExportedProgram, description: dict[str, Any]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # Of the torchvision that it lacks.
    converted: Any = torch.onnx.export(
        program, input_names=list(description["inputs"]), output_names=["action"], verbose=False
    )
    converted.model.metadata_props.update({k: json.dumps(v) for k, v in description.items()})
    return converted.model_proto.SerializeToString()


def _torch_bytes(program: torch.export.ExportedProgram, description: dict[str, Any]) -> bytes:
    torch.export.save(
        program, file := io.BytesIO(), extra_files={"policy.json": json.dumps(description)}
    )
    return file.getvalue()


def export(
    run: PathLike,
    *,
    out: PathLike,
    format: str | None = None,
    best: bool = False,
    trust: bool = False,
) -> dict[str, Any]:
    """Writes a run's policy to a file that needs no Paceline, as `paceline export` does.

    Args:
        run: A run's folder, or a `Run`.
        out: The file to write.
        format: `"onnx"` or `"torch"`. By default it follows from the suffix of `out`.
        best: Takes the weights of the mark that scored best, in place of the last mark's.
        trust: Allows the modules and addresses that a run or dataset from elsewhere names.

    Returns:
        The description of inputs and actions that the file carries.
    """
    path = Path(out).expanduser().absolute()
    kind = fold_name(format or ("onnx" if path.suffix.lower() == ".onnx" else "torch"))
    if kind not in ("onnx", "torch"):
        raise InputError(f"Unknown format {format!r}. Use onnx or torch.")
    if path.exists():
        raise InputError(f"{path} exists. Choose another --out, or remove it.")
    if kind == "onnx":
        for package in ("onnxscript", "onnxruntime"):
            require_extra(package, "onnx", "--format onnx")
    directory, saved = open_policy(run, best, trust)
    config = acting_config(directory, saved, trust, {})
    if (actions := saved.robot_actions) is None:
        facts = probe_in_child(config.task, config.env)
        require_same_spec(directory, saved, facts.spec)
        actions = facts.actions
    assert actions is not None
    never_random = {"eval_epsilon": 0.0} if hasattr(saved.agent, "eval_epsilon") else {}
    saved = replace(saved, agent=saved.agent.model_copy(update=never_random))
    player, inputs = Player(saved.agent, saved.spec), _trial_inputs(saved, _TRIAL_ROWS)
    player.load(saved.weights)
    _require_plain_function(player, inputs, saved.agent.name)
    description = _description(config, saved, actions)
    any_batch = (tuple({0: torch.export.Dim("batch")} for _ in inputs),)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        try:
            program = torch.export.export(
                _Deployed(player.policy, actions).eval(), inputs, dynamic_shapes=any_batch
            )
            data = (_onnx_bytes if kind == "onnx" else _torch_bytes)(program, description)
        except RuntimeError as error:
            raise InputError(
                f"torch cannot export this policy: {str(error)[:500]}\nIts `forward` must not "
                "branch on values, nor take `len` of a batch: use `.shape[0]`."
            ) from error
    require_same_actions(kind, data, saved, actions, _trial_inputs(saved, _CHECKED_ROWS))
    write_atomically(path, data)
    return description | {"path": str(path)}

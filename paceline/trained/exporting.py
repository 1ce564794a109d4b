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

from paceline.trained.deployed import Deployed, DeployedWithMemory
from paceline.trained.export_check import STATE_PREFIX, require_same_actions, trial_inputs
from paceline.trained.opening import acting_config, open_policy, require_same_spec
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_base.extras import require_extra
from paceline_base.names import fold_name
from paceline_replay.action_range import ActionRange
from paceline_services.acting.player import Player
from paceline_services.planning.config import RunConfig
from paceline_services.planning.task_facts import probe_in_child
from paceline_services.records.policy_file import SavedPolicy
from paceline_services.system.files import write_atomically

EXPORT_FORMAT = 2  # It adds the inputs and outputs of a memory, and `outputs`, to format 1.
_TRACED_ROWS = 8


def _require_plain_function(player: Player, inputs: dict[str, Tensor], agent: str) -> None:
    policy, observations = player.policy, inputs if len(inputs) > 1 else next(iter(inputs.values()))
    if type(policy).forward is nn.Module.forward or not np.allclose(
        player.act(observations, _TRACED_ROWS), policy.greedy(policy(observations)), atol=1e-5
    ):
        raise InputError(
            f"The policy of {agent} does not act as its `forward` says, and only `forward` is "
            "exported if there is no memory. Use paceline.load_policy."
        )


def _description(
    config: RunConfig, saved: SavedPolicy, actions: ActionRange, inputs: dict[str, Tensor]
) -> dict[str, Any]:
    spec, fields = saved.spec, saved.spec.fields.to_json()
    others = [name for name in inputs if name not in fields]
    for name in others:
        kind = "state" if name.startswith(STATE_PREFIX) else name
        fields[name] = {"kind": kind, "dtype": str(inputs[name].numpy().dtype)}
    return {
        "format": EXPORT_FORMAT,
        "task": config.task,
        "frame": saved.frame,
        "frame_stack": spec.frame_stack,
        "stack_padding": spec.padding,
        "action_repeat": config.env.action_repeat,
        "inputs": {
            name: fields[name] | {"shape": tuple(x.shape[1:])} for name, x in inputs.items()
        },
        "outputs": [
            "action",
            *(f"next_{name}" for name in others if name.startswith(STATE_PREFIX)),
        ],
        "action_low": actions.low.tolist(),
        "action_high": actions.high.tolist(),
        "env": config.env.model_dump(mode="json"),
    }


def _onnx_bytes(program: torch.export.ExportedProgram, description: dict[str, Any]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # Of the torchvision that it lacks.
    converted: Any = torch.onnx.export(
        program,
        input_names=list(description["inputs"]),
        output_names=description["outputs"],
        verbose=False,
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
        run: A run's folder, a `Run`, a policy's file, or an `hf://` address.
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
    if reason := saved.agent.why_not_exportable:
        raise InputError(f"The policy of {saved.agent.name} {reason}. Use paceline.load_policy.")
    config = acting_config(directory, saved, trust, {})
    if (actions := saved.robot_actions) is None:
        facts = probe_in_child(config.task, config.env)
        require_same_spec(directory, saved, facts.spec)
        actions = facts.actions
    assert actions is not None
    saved = replace(saved, agent=saved.agent.without_randomness())
    player = Player(saved.agent, saved.spec)
    player.load(saved.weights)
    inputs = trial_inputs(player.policy, _TRACED_ROWS)
    if not (has_memory := bool(player.policy.initial_state(1))):
        _require_plain_function(player, inputs, saved.agent.name)
    module = (DeployedWithMemory if has_memory else Deployed)(player.policy, actions).eval()
    description = _description(config, saved, actions, inputs)
    any_batch = (tuple({0: torch.export.Dim("batch")} for _ in inputs),)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        try:
            program = torch.export.export(module, tuple(inputs.values()), dynamic_shapes=any_batch)
            data = (_onnx_bytes if kind == "onnx" else _torch_bytes)(program, description)
        except (RuntimeError, TypeError, AttributeError) as error:
            raise InputError(
                f"torch cannot export this policy: {str(error)[:500]}\nIts "
                f"`{'act' if has_memory else 'forward'}` must compute with torch alone. It must "
                "not branch on values, nor take `len` of a batch: use `.shape[0]`."
            ) from error
    require_same_actions(kind, data, saved, actions)
    write_atomically(path, data)
    return description | {"path": str(path)}

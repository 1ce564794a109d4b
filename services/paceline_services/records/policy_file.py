"""`policy.safetensors`: the acting weights last evaluated, with all that is needed to run them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from paceline_base.errors import InputError
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import AgentConfig
from paceline_replay.action_range import ActionRange
from paceline_replay.spec import EnvSpec
from paceline_services.planning.experience import Experience
from paceline_services.records.tensor_file import (
    experience_header,
    experience_in,
    opened_tensors,
    write_tensors,
)

POLICY_FORMAT = 3


@dataclass(frozen=True)
class SavedPolicy:
    agent: AgentConfig
    spec: EnvSpec
    frame: int
    weights: Mapping[str, np.ndarray]
    robot_actions: ActionRange | None = None  # If there is no simulator to scale its actions.
    experience: Experience | None = None  # Formats 1 and 2 lack it.


def write_policy(path: Path, policy: SavedPolicy) -> None:
    header = {
        "agent": policy.agent.model_dump_json(),
        "spec": json.dumps(policy.spec.to_json()),
        "frame": str(policy.frame),
    }
    if actions := policy.robot_actions:
        header["action_bounds"] = json.dumps([actions.low.tolist(), actions.high.tolist()])
    write_tensors(
        path, POLICY_FORMAT, header | experience_header(policy.experience), policy.weights
    )


def read_policy(
    path: Path, check_agent: Callable[[dict[str, Any]], None] = lambda _: None
) -> SavedPolicy:
    """`check_agent` sees the agent's settings before any module that they name is imported."""
    if not path.is_file():
        raise InputError(
            f"{path} does not exist. A run writes it after its first evaluation; a pretraining "
            "run has only an encoder, for `paceline probe` and --encoder."
        )
    with opened_tensors(path, POLICY_FORMAT) as (header, weights):
        agent, spec = json.loads(header["agent"]), EnvSpec.from_json(json.loads(header["spec"]))
        check_agent(agent)
        config = AGENTS.config_class(agent["name"])(**agent)
        bounds = json.loads(header.get("action_bounds", "null"))
        actions, experience = spec.action_range(bounds), experience_in(header)
        return SavedPolicy(config, spec, int(header["frame"]), weights, actions, experience)

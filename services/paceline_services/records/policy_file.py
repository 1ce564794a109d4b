"""`policy.safetensors`: the acting weights last evaluated, with all that is needed to run them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from paceline_base.errors import InputError
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import AgentConfig
from paceline_replay.action_range import ActionRange
from paceline_replay.spec import EnvSpec
from paceline_services.planning.experience import Experience
from paceline_services.records.private_settings import without_private
from paceline_services.records.tensor_file import (
    agent_header,
    agent_in,
    experience_header,
    experience_in,
    opened_tensors,
    write_tensors,
)

# Format 4 added `settings`, `is_best` and the lists of withheld keys. Format 5 has further keys in
# `agent`, whose defaults are what earlier files did.
POLICY_FORMAT = 5


@dataclass(frozen=True)
class SavedPolicy:
    agent: AgentConfig
    spec: EnvSpec
    frame: int
    weights: Mapping[str, np.ndarray]
    robot_actions: ActionRange | None = None  # If there is no simulator to scale its actions.
    experience: Experience | None = None  # Formats 1 and 2 lack it.
    # The settings under which it acts, as `acting_settings` gives them. Formats 1 to 3 lack them.
    settings: dict[str, Any] = field(default_factory=dict)
    is_best: bool = False  # Whether it was chosen for its score.


def acting_settings(run: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the part of a run's nested settings that its policy needs to act and be scored.

    `withheld` lists the `env` keys that are left out because they are private.
    """
    settings = {key: run[key] for key in ("format", "workflow", "task", "seed") if key in run}
    if "env" in run:
        settings["env"], settings["withheld"] = without_private("env", run["env"])
        settings["eval"] = {key: run["eval"][key] for key in ("episodes", "envs")}
    return settings


def write_policy(path: Path, policy: SavedPolicy) -> None:
    header = {
        **agent_header(policy.agent),
        "spec": json.dumps(policy.spec.to_json()),
        "frame": str(policy.frame),
        "settings": json.dumps(policy.settings),
        "is_best": json.dumps(policy.is_best),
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
        if "frame" not in header:
            raise InputError(
                f"{path} holds an encoder and no policy. Give it to --encoder or `paceline probe`."
            )
        agent, spec = agent_in(header, path), EnvSpec.from_json(json.loads(header["spec"]))
        check_agent(agent)
        config = AGENTS.config_class(AGENTS.canonical_name(agent["name"]))(**agent)
        bounds = json.loads(header.get("action_bounds", "null"))
        actions, experience = spec.action_range(bounds), experience_in(header)
        settings = dict(json.loads(header.get("settings", "{}")))
        is_best = header.get("is_best", json.dumps(path.name.startswith("best-"))) == "true"
        frame = int(header["frame"])
        return SavedPolicy(config, spec, frame, weights, actions, experience, settings, is_best)

"""`import-weights`."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from paceline.data.writing import env_of
from paceline.foreign_weights.layouts import LAYOUTS, Layout
from paceline.settings.reading import flatten
from paceline.trained.model_card import write_model_card
from paceline_actors.config import EvalConfig
from paceline_actors.tasks import parse_task
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean, fold_name
from paceline_services.planning.config import CONFIG_FORMAT
from paceline_services.planning.experience import Experience
from paceline_services.planning.task_facts import probe_in_child
from paceline_services.records.directory import RunDirectory
from paceline_services.records.encoder_file import write_encoder_parts
from paceline_services.records.hub import download_file, is_hub_address
from paceline_services.records.policy_file import SavedPolicy, acting_settings, write_policy


def _layout_named(kind: str) -> Layout:
    for name, layout in LAYOUTS.items():
        if fold_name(name) == fold_name(kind):
            return layout
    hint = did_you_mean(kind, {name: name for name in LAYOUTS})
    raise InputError(f"Unknown --kind {kind!r}.{hint} The choices are {', '.join(LAYOUTS)}.")


def _agent_steps(values: Mapping[str, Any]) -> int:
    """Returns the steps that a snapshot's agent took in its simulator, or 0 if that is not known.

    TACO's offline code counts its updates under the same name, and finishes no episode.
    """
    steps, episodes = values.get("_global_step"), values.get("_global_episode")
    return max(steps, 0) if isinstance(steps, int) and isinstance(episodes, int) and episodes else 0


def _parts(names: Iterable[str]) -> list[str]:
    """Returns the networks that these tensors belong to, such as `critic`."""
    inner = (name.removeprefix("agent.").removeprefix("model_state_dict.") for name in names)
    return sorted({name.partition(".")[0] for name in inner if "?" not in name})


def import_weights(
    file: PathLike, *, kind: str, task: str, out: PathLike, **options: Any
) -> dict[str, Any]:
    """Converts a checkpoint of a method's authors, as `paceline import-weights` does.

    Nothing in the file is executed. `out` then serves as an `encoder`, and if the checkpoint has an
    actor also as a policy.

    Args:
        file: The checkpoint, or its `hf://` address.
        kind: `"drqv2"`, `"taco"`, `"premier-taco"` or `"simtpr"`.
        task: The task that it was trained on. For an encoder alone, any task with such frames.
        out: The folder for the weights and their model card. It must hold no run or weights.
        **options: The `env` settings that it was trained with, where they were not the authors'.

    Returns:
        The `path` of the new file, whether it `has_policy`, the `frames` that it is known to have
        learned from, the checkpoint's `sha256`, and the networks that are `left_out`.
    """
    import torch

    from paceline.foreign_weights.converting import Checkpoint, convert
    from paceline.foreign_weights.torch_file import read_torch_file

    layout, directory = _layout_named(kind), RunDirectory(out)
    if not (parsed := parse_task(task)).has_simulator:
        raise InputError(f"{parsed} has no simulator. Give the --task that the checkpoint is of.")
    task = str(parsed)
    env = env_of("import-weights", task, "paper", {}, flatten(options, "the options"))
    directory.require_unused()
    path = download_file(file).path if is_hub_address(file) else Path(file).expanduser().absolute()
    values = read_torch_file(path)
    tensors = {name: value for name, value in values.items() if isinstance(value, torch.Tensor)}
    checkpoint = Checkpoint.of_tensors(str(path), layout, tensors)
    spec = probe_in_child(task, env).spec
    agent, aux, weights = convert(checkpoint, spec, task)
    # What else it learned from is not in the file, which `episodes=None` says.
    experience = Experience(frames=_agent_steps(values) * env.action_repeat, episodes=None)
    if layout.has_actor:
        run = {"format": CONFIG_FORMAT, "task": task, "seed": 0, "env": env.model_dump(mode="json")}
        settings = acting_settings(run | {"eval": EvalConfig.model_validate({}).model_dump()})
        policy = SavedPolicy(agent, spec, experience.frames, weights, None, experience, settings)
        write_policy(written := directory.policy, policy)
    else:
        write_encoder_parts(written := directory.encoder, agent, aux, spec, experience, weights)
    with path.open("rb") as source:
        checksum = hashlib.file_digest(source, "sha256").hexdigest()
    origin = f"Paceline converted it from a checkpoint of {layout.title} with SHA-256 `{checksum}`."
    write_model_card(directory.path, {}, origin)
    return {
        "path": str(written),
        "has_policy": layout.has_actor,
        "task": task,
        "frames": experience.frames,
        "sha256": checksum,
        "left_out": _parts(name for name in tensors if not layout.our_name(name)),
    }

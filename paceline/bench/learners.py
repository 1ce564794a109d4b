"""Our learner at the `paper` preset, and random batches for it. Needs torch and pydantic alone."""

from typing import Any

import numpy as np
import torch

from paceline.settings.presets import preset_settings, switches
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import LearnerConfig
from paceline_learner.device_batch import (
    DeviceBatch,
    Observations,
    SequenceBatch,
    unpack_observations,
)
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_learner.plan import LearnerPlan
from paceline_replay.batch import BatchRequest
from paceline_replay.columns import NO_EXTRAS, Schema
from paceline_replay.fields import Fields, Vector
from paceline_replay.spec import EnvSpec

CHEETAH = EnvSpec.of_square_image(3, 84, 3, "repeat", discrete=False, action_size=6)
MS_PACMAN = EnvSpec.of_square_image(1, 84, 4, "zero", discrete=True, action_size=9)
CHEETAH_STATES = EnvSpec(Fields({"state": Vector(17)}), 1, "repeat", discrete=False, action_size=6)


def paper_plan(
    spec: EnvSpec,
    aux: str,
    changes: dict[str, Any],
    agent: str | None = None,
    preset: str = "paper",
) -> LearnerPlan:
    task, usual = ("atari:MsPacman", "rainbow") if spec.discrete else ("dmc:cheetah_run", "drqv2")
    kind = AGENTS.config_class(agent or usual)
    given, observes = list(switches(changes)), "images" if spec.fields.images else "states"
    settings = preset_settings(
        preset, task=task, agent=kind.families(), aux=aux, given=given, observes=observes
    )
    settings |= changes

    def section(name: str) -> dict[str, Any]:
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}

    return LearnerPlan(
        LearnerConfig(**section("learner")),
        kind(**section("agent")),
        OBJECTIVES.config_class(aux)(name=aux, **section("aux")),
        prioritized=bool(settings.get("replay.priority_exponent")),
    )


def random_batch(
    spec: EnvSpec, request: BatchRequest, device: torch.device, schema: Schema = NO_EXTRAS
) -> DeviceBatch:
    """Returns whole windows of noise. An update's time does not depend on what the pixels show."""
    count, window = request.size, request.window
    steps = window.burn_in_steps + window.steps
    # Other fields hold floats, which any four bytes below 64 keep finite.
    limit = 256 if spec.fields.lone_uint8_image else 64

    def observations(rows: int) -> Observations:
        shape = (rows, *spec.observation_shape)
        stacks = torch.randint(limit, shape, dtype=torch.uint8, device=device)
        if spec.fields.lone_uint8_image:
            return stacks.contiguous(memory_format=torch.channels_last)
        return unpack_observations(spec.fields, stacks.view(rows, spec.frame_stack, 1, -1))

    columns = {
        "actions": torch.randint(spec.action_size, (count, steps))
        if spec.discrete
        else torch.rand(count, steps, spec.action_size) * 2 - 1,
        "rewards": torch.rand(count, steps),
        "lengths": torch.full((count,), window.steps),
        "terminal": torch.zeros((count, steps) if window.is_sequence else count, dtype=torch.bool),
        "probabilities": torch.rand(count).double() + 0.1,
        "returns_to_go": torch.zeros(count),
        "data_rows": torch.arange(count),
        **{name: torch.ones(count) for name in schema.statistics},
    }
    for name, column in schema.extras.items():
        shape = (count, *column.window_shape(steps))
        columns[name] = torch.from_numpy(np.ones(shape, column.dtype))
    if window.is_sequence:
        columns["mask"] = torch.ones(count, steps, dtype=torch.bool)
        columns["is_first"] = torch.zeros(count, steps + 1, dtype=torch.bool)
    columns = {name: values.to(device) for name, values in columns.items()}
    if window.is_sequence:
        return SequenceBatch.of_rows(observations(count * (steps + 1)), columns)
    return DeviceBatch({key: observations(count) for key in window.keys}, columns)

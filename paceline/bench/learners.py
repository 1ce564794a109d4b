"""Our learner at the `paper` preset, and random batches for it. Needs torch and pydantic alone."""

from typing import Any

import torch

from learner.agents.registry import AGENTS
from learner.config import LearnerConfig
from learner.device_batch import DeviceBatch
from learner.objectives.registry import OBJECTIVES
from learner.plan import LearnerPlan
from paceline.settings.presets import preset_settings
from replay.batch import BatchRequest
from replay.spec import EnvSpec

CHEETAH = EnvSpec.of_square_image(3, 84, 3, "repeat", discrete=False, action_size=6)
MS_PACMAN = EnvSpec.of_square_image(1, 84, 4, "zero", discrete=True, action_size=9)


def paper_plan(
    spec: EnvSpec, aux: str, changes: dict[str, Any], agent: str | None = None
) -> LearnerPlan:
    task, usual = ("atari:MsPacman", "rainbow") if spec.discrete else ("dmc:cheetah_run", "drqv2")
    kind = AGENTS.config_class(agent or usual)
    settings = preset_settings("paper", task=task, agent=kind.families(), aux=aux) | changes

    def section(name: str) -> dict[str, Any]:
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}

    return LearnerPlan(
        LearnerConfig(**section("learner")),
        kind(**section("agent")),
        OBJECTIVES.config_class(aux)(name=aux, **section("aux")),
        prioritized=bool(settings.get("replay.priority_exponent")),
    )


def random_batch(spec: EnvSpec, request: BatchRequest, device: torch.device) -> DeviceBatch:
    """Whole windows. An update's time does not depend on what the pixels show."""
    count, steps = request.size, request.window.steps
    shape = (count, *spec.observation_shape)
    states = {
        offset: torch.randint(256, shape, dtype=torch.uint8, device=device).contiguous(
            memory_format=torch.channels_last
        )
        for offset in request.window.states
    }
    others = (
        torch.randint(spec.action_size, (count, steps))
        if spec.discrete
        else torch.rand(count, steps, spec.action_size) * 2 - 1,
        torch.rand(count, steps),
        torch.full((count,), steps),
        torch.zeros(count, dtype=torch.bool),
        torch.rand(count).double() + 0.1,
    )
    return DeviceBatch(states, *(tensor.to(device) for tensor in others))

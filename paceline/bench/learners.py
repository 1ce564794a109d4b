"""Our learner at the `paper` preset, and its tasks' shapes. Needs torch and pydantic alone."""

from typing import Any

from paceline.settings.presets import preset_settings, switches
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import LearnerConfig
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_learner.plan import LearnerPlan
from paceline_replay.fields import Fields, Vector
from paceline_replay.spec import EnvSpec

CHEETAH = EnvSpec.of_square_image(3, 84, 3, "repeat", discrete=False, action_size=6)
SMALL_CHEETAH = EnvSpec.of_square_image(1, 32, 3, "repeat", discrete=False, action_size=6)
MS_PACMAN = EnvSpec.of_square_image(1, 84, 4, "zero", discrete=True, action_size=9)
CHEETAH_STATES = EnvSpec(Fields({"state": Vector(17)}), 1, "repeat", discrete=False, action_size=6)


def paper_plan(
    spec: EnvSpec,
    aux: str,
    changes: dict[str, Any],
    agent: str | None = None,
    preset: str = "paper",
    device: str = "cpu",
) -> LearnerPlan:
    task, usual = ("atari:MsPacman", "rainbow") if spec.discrete else ("dmc:cheetah_run", "drqv2")
    kind = AGENTS.config_class(agent or usual)
    given, observes = list(switches(changes)), "images" if spec.fields.images else "states"
    facts = {"task": task, "agent": kind.families(), "aux": aux, "given": given, "device": device}
    settings = preset_settings(preset, observes=observes, **facts) | changes

    def section(name: str) -> dict[str, Any]:
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}

    return LearnerPlan(
        LearnerConfig(**section("learner")),
        kind(**section("agent")),
        OBJECTIVES.config_class(aux)(name=aux, **section("aux")),
        prioritized=bool(settings.get("replay.priority_exponent")),
    )

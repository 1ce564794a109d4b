"""Every method at the `paper` preset, on a task of each kind for which the preset has a rule."""

from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.tasks import parse_task
from paceline_learner.footprint import measure_footprint
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_replay.fields import Fields, Image, Text, Vector
from paceline_replay.spec import EnvSpec
from paceline_services.planning.checks import fitting_agents
from paceline_services.planning.gpu_budget import GpuBudget
from paceline_services.planning.schedule import learner_plan

CHEETAH, PONG, HAMMER = "dmc:cheetah_run", "atari:Pong", "metaworld:hammer"
LIBERO = "libero:libero_10/0"


def _cases():
    for task in (CHEETAH, "dmc:walker_walk", "dmc:humanoid_run", HAMMER, PONG):
        for agent in fitting_agents("train", task == PONG):
            yield "train", task, agent, "none"
    for aux in sorted(set(OBJECTIVES) - {"none"}):
        yield from (("train", CHEETAH, "drqv2", aux), ("train", PONG, "rainbow", aux))
        yield from (("pretrain", task, "none", aux) for task in (CHEETAH, HAMMER, PONG))
    yield "pretrain", HAMMER, "prise", "none"
    for workflow, task in (("imitate", HAMMER), ("imitate", LIBERO), ("offline", CHEETAH)):
        for agent in fitting_agents(workflow, False):
            yield workflow, task, agent, "none"


CASES = list(_cases())


def spec_of(config):
    env, task = config.env, parse_task(config.task)
    image = Image(1 if env.grayscale else 3, env.size, env.size)
    fields = {"image": image}
    if task.suite == "libero":
        fields |= {"wrist": image, "proprio": Vector(9), "instruction": Text(256)}
    return EnvSpec(Fields(fields), env.frame_stack, "repeat", task.is_atari, action_size=6)


def budget_of(workflow, task, agent, aux, **settings):
    options = {"workflow": workflow, "preset": "paper", "learner.device": "cuda", "aux.name": aux}
    request = UserSettings(Layer(None, options | {"agent.name": agent} | settings))
    request.implied["task"] = task
    config = request.resolve(parse_task(task).is_atari)
    plan, spec = learner_plan(config), spec_of(config)
    return GpuBudget.of(config, spec, measure_footprint(plan, spec), 0)

"""Refuses settings that do not fit each other, the task or the data."""

from itertools import count

from paceline_actors.tasks import parse_task
from paceline_base.errors import InputError
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import AgentConfig
from paceline_learner.encoders.config import CROPPED_SUFFIX, ENCODER_LAYERS, encoded_side
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_replay.columns import Schema
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.fields import Fields, Vector
from paceline_services.planning.config import RunConfig
from paceline_services.planning.schedule import learner_plan, plan_pace


def fitting_agents(workflow: str, discrete: bool) -> list[str]:
    """Returns the built-in agents that fit the workflow and kind of action. The first is the
    default."""
    return [name for name in AGENTS if not _misfit(AGENTS.config_class(name), workflow, discrete)]


def _misfit(agent: type[AgentConfig], workflow: str, discrete: bool, task: str = "") -> str | None:
    actions = "discrete" if discrete else "continuous"
    if workflow not in agent.workflows:
        return f"`paceline {workflow}`"
    return None if actions in agent.action_kinds else f"{task}, whose actions are {actions}"


def check_agent_fits(workflow: str, agent: str, task: str, discrete: bool) -> None:
    if misfit := _misfit(AGENTS.config_class(agent), workflow, discrete, task):
        fitting = " or ".join(fitting_agents(workflow, discrete))
        flag = "--objective" if workflow == "pretrain" else "--aux"
        namesake = f" For the objective, use {flag} {agent}." if agent in OBJECTIVES else ""
        raise InputError(
            f"The agent {agent} does not fit {misfit}. Use --agent {fitting}.{namesake}"
        )


def check_settings(config: RunConfig) -> None:
    """Checks the settings against each other, as far as that needs no simulator."""
    plan_pace(config)
    learner_plan(config)
    if not config.has_policy and config.aux.name == "none":
        raise InputError("Pretraining needs an objective. Add --objective, such as simtpr.")
    if config.aux.name != "none" and not config.agent.takes_objectives:
        raise InputError(
            f"The agent {config.agent.name} freezes its encoder, which an objective would go on "
            "training. Drop the objective, or pretrain with it first and use --encoder."
        )
    if config.data.videos and not (config.from_data and config.agent.learns_from_videos):
        raise InputError(
            f"The agent {config.agent.name} cannot learn from episodes without actions. Drop "
            "data.videos, or use `paceline imitate --agent flare` with its alignment on."
        )
    if config.data.videos and config.aux.name != "none":
        raise InputError("An objective would learn from videos' missing actions. Drop one of them.")
    if config.workflow == "pretrain" and config.agent.encoder_mode != "finetune":
        raise InputError(
            "Pretraining trains the encoder and has no heads. Drop agent.encoder_mode."
        )
    task = parse_task(config.task)
    if task.has_simulator and not task.is_gymnasium and config.env.pixels is not False:
        _check_image_side(config.agent, config.env.size, f"env.size={config.env.size}")
    if config.serial and (config.weights.store == "redis" or config.weights.redis_url):
        raise InputError("A serial run keeps its weights in process. Drop the Redis settings.")
    if config.serial and (config.learner.count > 1 or config.actor.inference == "server"):
        raise InputError(
            "A serial run is one process, so it has one learner and no inference server. Drop "
            "--serial, or --learners and actor.inference."
        )
    if config.learner.count > 1 and config.learner.gpu_index is not None:
        raise InputError(
            "Each learner needs a GPU of its own. Use learner.device=cuda, and choose the GPUs "
            "with CUDA_VISIBLE_DEVICES."
        )
    if config.learner.count > 1 and config.learner.gpu_share < 1 and config.learner.on_cuda:
        raise InputError(
            "Several learners need a whole GPU each, since NCCL refuses two on one. Drop "
            "learner.gpu_share, or --learners."
        )
    if config.eval.device == "cuda" and not config.learner.on_cuda:
        raise InputError(
            "eval.device=cuda uses the learner's GPU, and this learner runs on the CPU. Use "
            "eval.device=auto, or learner.device=cuda."
        )


def _check_image_side(agent: AgentConfig, side: int, source: str) -> None:
    """Other encoders are tried out, which needs torch."""
    layers, cropped = agent.encoder.removesuffix(CROPPED_SUFFIX), 2 * agent.crop_pixels
    if layers in ENCODER_LAYERS and encoded_side(layers, side - cropped) < 1:
        smallest = next(s for s in count(side) if encoded_side(layers, s - cropped) >= 1)
        crop = f" with agent.crop_pixels={agent.crop_pixels}" * bool(cropped)
        raise InputError(
            f"{source} is too small for agent.encoder={agent.encoder}{crop}. Use {smallest} or "
            "more."
        )


def check_fields(config: RunConfig, fields: Fields) -> None:
    for name, image in fields.images.items():
        for side in (image.height, image.width):
            source = f"The side of {side} pixels that {name} has (see env.keep_aspect)"
            _check_image_side(
                config.agent,
                side,
                f"env.size={side}" if side == config.env.size else source,
            )
    if reason := config.agent.why_unfit(fields):
        raise InputError(f"The agent {config.agent.name} {reason}. The task has {fields}.")
    is_raw = config.agent.vector_encoder == "raw" and not config.agent.encoder_trunk
    has_no_encoder = is_raw and all(isinstance(field, Vector) for field in fields.values())
    for aux in learner_plan(config).objectives.values():
        if has_no_encoder:
            raise InputError(
                f"The objective {aux.name} would train nothing that the agent uses, since "
                "agent.vector_encoder=raw has no weights. Use agent.vector_encoder=standardised."
            )
        if reason := aux.why_unfit(fields):
            raise InputError(
                f"The objective {aux.name} {reason}. The task has {fields}. Use one like taco."
            )


def check_rewards(config: RunConfig, data: Mixture) -> None:
    lacking = [name for name, task in data.tasks.items() if not task.has_rewards]
    if lacking and config.agent.needs_rewards:
        raise InputError(
            f"The data of {lacking[0]} has no rewards, and {config.agent.name} learns from them. "
            "Use `paceline imitate`."
        )


def check_columns(config: RunConfig, schema: Schema, data: Mixture | None) -> None:
    """Refuses a run in which some step would have no value for one of the agent's columns."""
    unfilled = [name for name, column in schema.extras.items() if column.fill is None]
    if unfilled and config.agent.random_warmup and not config.from_data:
        raise InputError(
            f"The random warm-up records nothing for the column {unfilled[0]}. Give that column a "
            "`fill`, or set agent.random_warmup=false."
        )
    if data is not None:
        data.require_columns(schema)

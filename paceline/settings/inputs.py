"""What datasets and a pretrained encoder imply for a run's settings."""

from paceline.settings.reading import flatten
from paceline.settings.resolve import UserSettings
from paceline.settings.trust import require_trusted_agent, require_trusted_task
from paceline_actors.config import EnvConfig
from paceline_actors.tasks import parse_tasks
from paceline_base.errors import InputError
from paceline_base.registry import is_import_path
from paceline_learner.agents.registry import AGENTS
from paceline_replay.config import DataConfig
from paceline_replay.datasets.mixture import Mixture
from paceline_replay.spec import EnvSpec
from paceline_services.planning.config import RunConfig
from paceline_services.planning.task_facts import TaskFacts, probe_here
from paceline_services.records.encoder_file import SavedEncoder, read_encoder

# A policy that was scored under others would see something else than it learned from.
_FIXED_BY_DATA = ("size", "grayscale", "action_repeat", "cameras", "bddl_instruction")


def open_encoder(request: UserSettings, trust: bool) -> SavedEncoder | None:
    if not (source := request.settings.get("encoder")):
        return None
    encoder = read_encoder(str(source))
    if not trust:
        require_trusted_agent(encoder.architecture, encoder.path)
    request.settings["encoder"] = encoder.source
    request.implied |= flatten({"agent": encoder.architecture}, encoder.source, is_stored=True)
    return encoder


def _frame_stack(request: UserSettings) -> int | None:
    """Returns the user's frame stack, or else the agent's own. None leaves that of the data."""
    if "env.frame_stack" in request.settings:
        given = {"frame_stack": request.settings["env.frame_stack"]}
        return request.validate("env.", EnvConfig, given).frame_stack
    name = str(request.settings.get("agent.name"))
    known = name if is_import_path(name) else AGENTS.find(name)
    return AGENTS.config_class(AGENTS.canonical_name(known)).usual_frame_stack if known else None


def open_data(request: UserSettings, trust: bool) -> Mixture | None:
    config = request.section("data", DataConfig)
    if not config.paths:
        if request.workflow == "train":
            return None
        raise InputError(f"`paceline {request.workflow}` needs a dataset. Name its directory.")
    named = config.tasks or ([str(request.task)] if request.settings.get("task") else [])
    data = Mixture.of_settings(config, parse_tasks(named), _frame_stack(request))
    datasets = data.datasets
    (name, task), *others = data.tasks.items()
    if request.workflow != "pretrain":
        if others:
            raise InputError(f"The data has {', '.join(data.tasks)}. Choose one with --task.")
        for dataset in datasets if not trust else ():
            require_trusted_task(dataset, name, is_named_by_user=bool(named))
    known = {key: value for key, value in task.env.items() if value is not None}
    implied = {"task": name, "env": known}
    if request.workflow == "train":  # Its own episodes may be longer than a demonstration.
        implied = {"env": {key: known[key] for key in known if key != "max_episode_frames"}}
    if data.held_out and request.workflow != "pretrain":
        implied["eval"] = {"episodes": len(data.held_out)}
    request.implied |= flatten(implied, str(datasets[0].path), is_stored=True)
    request.settings["data.videos"] = [str(dataset.path) for dataset in data.video_datasets]
    request.settings |= {"data.paths": [str(d.path) for d in datasets], "data.sha256": data.sha256}
    return data


def fit_to_data(config: RunConfig, data: Mixture) -> tuple[RunConfig, TaskFacts]:
    if config.workflow == "pretrain":
        return config, TaskFacts(data.spec, 0, None, None)
    if config.uses_simulator:
        facts = probe_here(config.task, config.env)
    else:
        facts = TaskFacts(data.spec, 0, None, None, data.tasks[config.task].action_range)
    require_like_data(config, facts.spec, data)
    agent = config.agent.fitted_to_data(data.learning_returns)
    return config.model_copy(update={"agent": agent}), facts


def require_like_data(config: RunConfig, spec: EnvSpec, data: Mixture) -> None:
    recorded = EnvConfig(**next(iter(data.tasks.values())).env)
    for key in _FIXED_BY_DATA:
        if getattr(config.env, key) != getattr(recorded, key):
            raise InputError(
                f"The data was made with env.{key}={getattr(recorded, key)}. Remove that setting."
            )
    if spec != data.spec:
        raise InputError(
            f"{config.task} has {spec} here, but {data.spec} in the data. "
            "Remove the env settings that change it, or collect the data again."
        )

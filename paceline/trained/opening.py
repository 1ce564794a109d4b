"""Opens a run's saved policy, and the settings under which it acts."""

from functools import partial

from paceline.settings.reading import Flat, read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import require_trust, require_trusted_agent
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_replay.spec import EnvSpec
from paceline_services.planning.config import RunConfig
from paceline_services.records.directory import RunDirectory
from paceline_services.records.policy_file import SavedPolicy, read_policy


def open_policy(
    run: PathLike, best: bool = False, trust: bool = False
) -> tuple[RunDirectory, SavedPolicy]:
    directory = RunDirectory(run)
    directory.require_run()
    path = directory.best_policy if best else directory.policy
    if not path.exists() and directory.policy.exists():
        raise InputError(f"{directory.path} was made before best policies were kept. Use its last.")
    check = (lambda _: None) if trust else partial(require_trusted_agent, file=path)
    return directory, read_policy(path, check)


def acting_config(
    directory: RunDirectory, saved: SavedPolicy, trust: bool, changes: Flat
) -> RunConfig:
    """Acting needs no objective, so a custom one is never imported."""
    stored = read_config(directory.config)
    if stored.get("workflow") == "pretrain":
        raise InputError(
            f"{directory.path} is a pretraining run, and has no task to act in. Start from it with "
            "`paceline imitate --init-from`."
        )
    acting = {key: value for key, value in stored.items() if key.startswith(("env.", "data."))}
    acting |= {key: stored.get(key) for key in ("format", "task", "seed", "eval.episodes")}
    acting["eval.envs"] = stored.get("eval.envs", 1)  # Runs from before this key played singly.
    layers = Layer(str(directory.config), acting | {"preset": "paper"}), Layer(None, changes)
    request = UserSettings(*layers)
    if not trust:
        require_trust(request, directory.path, ("task",))
    return request.assemble(saved.spec.discrete).model_copy(update={"agent": saved.agent})


def require_same_spec(directory: RunDirectory, saved: SavedPolicy, spec: EnvSpec) -> None:
    if spec != saved.spec:
        raise InputError(
            f"The policy was trained on {saved.spec}, but {directory.config} now gives {spec}. "
            "Restore its env settings."
        )

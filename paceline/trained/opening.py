"""Opens a saved policy, in its run or by itself, and the settings under which it acts."""

import os
from functools import partial

from paceline.settings.migration import migrated
from paceline.settings.reading import Flat, flatten, read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import require_trust, require_trusted_agent
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_replay.spec import EnvSpec
from paceline_services.planning.config import RunConfig
from paceline_services.records.directory import BEST_POLICY_FILE, POLICY_FILE
from paceline_services.records.hub import is_hub_address
from paceline_services.records.policy_file import SavedPolicy, read_policy
from paceline_services.records.weights_source import WeightsSource


def names_a_policy(given: PathLike) -> bool:
    """Tells a run, a file or an address from the name of a task."""
    if not isinstance(given, str) or is_hub_address(given):
        return True
    return given.endswith(".safetensors") or os.path.exists(os.path.expanduser(given))


def open_policy(
    run: PathLike, best: bool = False, trust: bool = False
) -> tuple[WeightsSource, SavedPolicy]:
    """Opens the policy in a run, in a file of any name, or at an `hf://` address."""
    source = WeightsSource.find(run, [BEST_POLICY_FILE if best else POLICY_FILE])
    if not source.file.exists() and source.policy.exists():
        raise InputError(f"{source.path} was made before best policies were kept. Use its last.")
    check = (lambda _: None) if trust else partial(require_trusted_agent, file=source.file)
    saved = read_policy(source.file, check)
    if best and not (saved.is_best or source.is_run):
        raise InputError(f"{source.name} is a run's last policy, not its best. Drop --best.")
    return source, saved


def _settings_file(source: WeightsSource, saved: SavedPolicy) -> str:
    """Returns the file that `stored_settings` reads. One before format 4 has none of its own."""
    is_from_run = source.is_run or (source.is_beside_its_run and not saved.settings)
    return str(source.config if is_from_run else source.file)


def stored_settings(source: WeightsSource, saved: SavedPolicy) -> Flat:
    """Returns all of a run's settings, or those that a policy's file carries by itself."""
    if _settings_file(source, saved) == str(source.config):
        return read_config(source.config)
    if not saved.settings:
        raise InputError(
            f"{source.name} is from a release whose policies did not name their task. Give its "
            "run's folder, or run `paceline resume` there, which writes the file again."
        )
    return migrated(flatten(saved.settings, source.name, is_stored=True))


def acting_request(
    source: WeightsSource, saved: SavedPolicy, trust: bool, changes: Flat
) -> UserSettings:
    """Returns the settings of the policy's task and evaluation, with the user's changes."""
    stored = stored_settings(source, saved)
    if stored.get("workflow") == "pretrain":
        raise InputError(
            f"{source.name} is a pretraining run, and has no task to act in. Start from it with "
            "`paceline imitate --init-from`."
        )
    acting = {key: value for key, value in stored.items() if key.startswith(("env.", "data."))}
    acting |= {key: stored.get(key) for key in ("format", "task", "seed", "eval.episodes")}
    acting["eval.envs"] = stored.get("eval.envs", 1)  # Runs from before this key played singly.
    is_same_task = changes.get("task", acting["task"]) == acting["task"]
    if lacking := [
        key for key in stored.get("withheld", ()) if is_same_task and key not in changes
    ]:
        raise InputError(
            f"{source.name} leaves out {', '.join(lacking)}, as a local path or a secret. Give "
            f"yours, as in {lacking[0]}=VALUE, or give the run's folder."
        )
    file = Layer(_settings_file(source, saved), acting | {"preset": "paper"})
    request = UserSettings(file, Layer(None, changes))
    if not trust:
        require_trust(request, source.file.parent, ("task",))
    return request


def acting_config(
    source: WeightsSource, saved: SavedPolicy, trust: bool, changes: Flat
) -> RunConfig:
    """Returns the settings for acting. They have no objective, so a user's own is not imported."""
    request = acting_request(source, saved, trust, changes)
    return request.assemble(saved.spec.discrete).model_copy(update={"agent": saved.agent})


def require_same_spec(source: WeightsSource, saved: SavedPolicy, spec: EnvSpec) -> None:
    if spec != saved.spec:
        raise InputError(
            f"The policy was trained on {saved.spec}, but {_settings_file(source, saved)} now "
            f"gives {spec}. Restore its env settings."
        )

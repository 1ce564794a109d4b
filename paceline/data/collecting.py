"""`data collect`."""

import os
from contextlib import closing
from typing import Any

from paceline.data.writing import (
    OnEpisode,
    checked_numbers,
    destination,
    env_of,
    simulated_task_info,
    with_progress,
    write,
)
from paceline.settings.reading import Flat, flatten
from paceline.trained.opening import acting_request, names_a_policy, open_policy
from paceline_actors.tasks import parse_tasks
from paceline_base.arguments import PathLike, Tasks, as_texts
from paceline_base.errors import InputError
from paceline_base.names import fold_name
from paceline_services.records.hub import is_hub_address
from paceline_services.records.policy_file import SavedPolicy
from paceline_services.runners.collecting import CollectionJob, play_here, play_on_ray


def collect_data(
    task: Tasks,
    *,
    episodes: int | str,
    out: PathLike,
    policy: PathLike = "random",
    noise: float | str = 0.0,
    preset: str | None = None,
    seed: int | str = 0,
    actors: int | str | None = None,
    serial: bool = False,
    address: str | None = None,
    trust: bool = False,
    on_episode: OnEpisode | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Plays episodes into a new dataset, as `paceline data collect` does.

    Args:
        task: One task or set, or several.
        episodes: The number of episodes of each task.
        out: The dataset's folder, which must be new or empty.
        policy: `"random"`, `"scripted"` for Meta-World's experts, or a trained policy: its
            run's folder, its file or its `hf://` address.
        noise: The deviation of Gaussian noise on actions from -1 to 1, or for discrete actions the
            chance of a random one.
        preset: The preset whose `env` settings decide what frames look like.
        seed: The seed from which every episode follows.
        actors: The number of Ray actors that play. By default there is one for each core.
        serial: Plays in this process, without Ray.
        address: The address of a Ray cluster to join, or `"auto"`. By default a private Ray starts.
        trust: Allows the modules and addresses that a run or dataset from elsewhere names.
        on_episode: Is called with the number of episodes that are done, after each one.
        **options: `env` settings, as a dictionary or as dotted keys.

    Returns:
        What `data_info` says of the new dataset.
    """
    numbers = checked_numbers(episodes=episodes, noise=noise, seed=seed, actors=actors)
    names, path, given = parse_tasks(as_texts(task)), destination(out), flatten(options, "options")
    if not names:
        raise InputError("Name a task or a set, such as atari:Pong. `paceline tasks` lists them.")
    if serial and address:
        raise InputError("--serial runs without Ray, so it cannot take --address. Drop one.")
    player: SavedPolicy | str = fold_name(os.fspath(policy))
    known: Flat = {}
    origin = {"policy": os.fspath(policy), "noise": numbers.noise, "seed": numbers.seed}
    if player not in ("random", "scripted"):
        if not names_a_policy(os.fspath(policy)):
            raise InputError(f"--policy is random, scripted or a run, and {policy} is no run.")
        source, player = open_policy(policy, trust=trust)
        stored = acting_request(source, player, trust, given | {"task": names[0]}).settings
        known = {key: value for key, value in stored.items() if key.startswith("env.")}
        origin |= {"policy": source.name} if is_hub_address(policy) else {}
    if player == "scripted" and (other := [n for n in names if not n.startswith("metaworld:")]):
        raise InputError(f"Only Meta-World has scripted experts, not {other[0]}. Give a run.")
    envs = {name: env_of("data collect", name, preset, known, given) for name in names}
    tasks = {name: simulated_task_info(name, env) for name, env in envs.items()}
    for name, info in tasks.items():
        if isinstance(player, SavedPolicy) and player.spec != info.spec:
            raise InputError(
                f"The policy of {policy} is for {player.spec}, but {name} is {info.spec}. "
                "Name the run's own task, and leave its env settings as they are."
            )
        if info.spec.discrete and numbers.noise > 1:
            raise InputError(f"On {name}, --noise is the chance of a random action: at most 1.")
    job = CollectionJob(envs, player, numbers.noise, numbers.seed, numbers.episodes)
    played = play_here(job) if serial else play_on_ray(job, numbers.actors, address)
    with closing(played):
        return write(path, tasks, with_progress(played, on_episode), origin)

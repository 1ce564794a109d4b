"""Plays episodes in parallel. Each depends on the seed, its task and its number, and no more."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from paceline_actors.config import EnvConfig
from paceline_actors.evaluation import reset_options
from paceline_actors.tasks import parse_task
from paceline_base.cell_modules import CellCodeParcel
from paceline_base.errors import RunFailedError
from paceline_replay.datasets.episode import StoredEpisode
from paceline_services.distributed.starting.runtime import ray_for_run
from paceline_services.planning.seeds import derive_seed, whole_seeds
from paceline_services.records.policy_file import SavedPolicy

Played = Generator[tuple[str, StoredEpisode], None, None]
_RESTARTS = 3
_QUEUED_PER_ACTOR = 2


@dataclass(frozen=True)
class CollectionJob:
    # It is first, since the policy may have settings whose class a notebook defined.
    cell_code: CellCodeParcel = field(default_factory=CellCodeParcel, kw_only=True, compare=False)
    envs: dict[str, EnvConfig]  # By task.
    policy: SavedPolicy | str  # Or `random`, or `scripted`.
    noise: float
    seed: int
    episodes: int  # Of each task.

    @property
    def tasks_and_numbers(self) -> list[tuple[str, int]]:
        return [(task, number) for task in self.envs for number in range(self.episodes)]


class EpisodeCollector:
    def __init__(self, job: CollectionJob, search_path: Sequence[str] = ()) -> None:
        sys.path += [entry for entry in search_path if entry not in sys.path]
        self._job = job
        self._task: str | None = None
        self._network = None
        if isinstance(job.policy, SavedPolicy):
            from paceline_services.acting.player import Player

            self._network = Player(job.policy.agent, job.policy.spec)
            self._network.load(job.policy.weights)

    def play(self, task: str, number: int) -> StoredEpisode:
        from paceline_actors.envs.factory import make_env
        from paceline_actors.recording import BlindPlayer, record_episode, uniform_action

        job = self._job
        if task != self._task:
            self.close()
            self._env, self._task = make_env(parse_task(task), job.envs[task]), task
        of_env, of_noise, of_policy = derive_seed(job.seed, f"collect {task}", number).spawn(3)
        env, rng = self._env, np.random.default_rng(of_noise)
        if self._network is not None:
            self._network.reseed(of_policy)
        expert: Callable[[], np.ndarray] | None = None
        if job.policy == "scripted":
            expert = env.simulator.expert_action
        policy = self._network or BlindPlayer(expert or (lambda: uniform_action(env.env_spec, rng)))
        # Not the fixed initial states in their order: an evaluation takes those.
        options = {"task": reset_options(parse_task(task), number)["task"]}
        return record_episode(env, policy, whole_seeds(of_env, 1)[0], job.noise, rng, options)

    def close(self) -> None:
        if self._task is not None:
            self._env.close()


def play_here(job: CollectionJob) -> Played:
    player = EpisodeCollector(job)
    with ExitStack() as cleanup:
        cleanup.callback(player.close)
        if isinstance(job.policy, SavedPolicy):
            from paceline_learner.hardware.spinning import controlled_spinning

            cleanup.enter_context(controlled_spinning())
        for task, number in job.tasks_and_numbers:
            yield task, player.play(task, number)


def play_on_ray(job: CollectionJob, actors: int | None, address: str | None) -> Played:
    """Plays the job's episodes on Ray, in the order of `play_here`. With no count, there is an
    actor for each core."""
    with ray_for_run(address) as cluster:
        import ray

        variables = {"OMP_NUM_THREADS": "1", **cluster.worker_variables}
        remote: Any = ray.remote(
            num_cpus=0,
            memory=1,  # Ray ignores the strategy of an actor that asks for nothing.
            max_restarts=_RESTARTS,
            max_task_retries=_RESTARTS,
            scheduling_strategy="SPREAD",
            runtime_env={"env_vars": variables},
        )(EpisodeCollector)
        count = min(
            actors or int(ray.cluster_resources().get("CPU", 1)), len(job.tasks_and_numbers)
        )
        search_path = [os.path.abspath(entry) for entry in sys.path]
        players = [remote.remote(job, search_path) for _ in range(count)]
        pending: deque[tuple[str, Any]] = deque()
        try:
            for index, (task, number) in enumerate(job.tasks_and_numbers, 1):
                pending.append((task, players[index % count].play.remote(task, number)))
                while len(pending) >= (
                    _QUEUED_PER_ACTOR * count if index < len(job.tasks_and_numbers) else 1
                ):
                    oldest, answer = pending.popleft()
                    yield oldest, ray.get(answer)
        except ray.exceptions.RayError as error:
            raise RunFailedError(f"An episode could not be played: {error}") from None
        finally:
            for player in players:
                ray.kill(player)

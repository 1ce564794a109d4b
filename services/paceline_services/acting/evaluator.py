"""Scores snapshots of the weights. Its scores are a run's only headline scores."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from paceline_actors.envs.groups import as_steps
from paceline_actors.evaluation import Episode, play_episodes, reset_options
from paceline_actors.step_meter import StepMeter, StepTotals
from paceline_actors.tasks import parse_task
from paceline_services.acting.assembly import make_player
from paceline_services.planning.config import RunConfig
from paceline_services.planning.seeds import derive_seed, whole_seeds

if TYPE_CHECKING:
    from paceline_actors.envs.task_env import StepResult, TaskEnv

log = logging.getLogger(__name__)
_MOST_KEPT_ACTIONS = 2000  # Of one episode.


@dataclass
class Scores:
    episodes: list[Episode]
    video_mp4: bytes | None = None  # Both are of a snapshot's first episode.
    observation_png: bytes | None = None
    held_out_errors: list[float] = field(default_factory=list)  # Of each step, with no simulator.
    totals: StepTotals = field(default_factory=StepTotals)
    actions: list[np.ndarray] = field(default_factory=list)  # An array for each episode.

    @staticmethod
    def join(parts: Sequence["Scores"]) -> "Scores":
        return replace(
            parts[0],
            episodes=[episode for part in parts for episode in part.episodes],
            held_out_errors=[error for part in parts for error in part.held_out_errors],
            totals=sum((part.totals for part in parts), StepTotals()),
            actions=[actions for part in parts for actions in part.actions],
        )

    @property
    def held_out_loss(self) -> float | None:
        return fmean(self.held_out_errors) if self.held_out_errors else None


def episode_batches(episodes: range, envs: int) -> list[range]:
    return [episodes[start : start + envs] for start in range(0, len(episodes), envs)]


class Evaluator:
    """Batches have a fixed width, and an episode a fixed place in its batch, since both decide how
    a forward pass rounds. So no score depends on which evaluator played it, or beside what."""

    def __init__(self, config: RunConfig) -> None:
        self._config = config
        self._envs = [self._make_env()]
        self.spec = self._envs[0].env_spec
        self.player = make_player(config, self.spec)
        self._width = config.eval.envs

    def _make_env(self) -> "TaskEnv":
        from paceline_actors.envs.factory import make_env

        return make_env(parse_task(self._config.task), self._config.env)

    def score(
        self,
        weights: Mapping[str, np.ndarray],
        frame: int,
        episodes: range,
        video: bool,
        on_step: Callable[[], None] = lambda: None,
    ) -> Scores:
        """Plays the episodes of these numbers, which start at a multiple of `eval.envs`."""
        from paceline_learner.hardware.tuning import one_thread

        self.player.load(weights)
        with one_thread():
            batches = episode_batches(episodes, self._width)
            return Scores.join([self._play(frame, numbers, video, on_step) for numbers in batches])

    def _play(self, frame: int, numbers: range, video: bool, on_step: Callable[[], None]) -> Scores:
        from paceline_actors.media import Video, encode_observation

        while len(self._envs) < len(numbers):
            self._envs.append(self._make_env())
            on_step()
        first_env, seed = self._envs[0], self._config.seed
        film = Video()
        opening: list[np.ndarray] = []

        may_be_endless = (
            self._config.task.startswith("gym:") and not self._config.env.max_episode_frames
        )
        patience = self._config.recovery.report_wait_seconds if may_be_endless else math.inf
        started = time.monotonic()

        def watch(place: int, observation: np.ndarray) -> None:
            nonlocal patience
            on_step()
            if (seconds := time.monotonic() - started) > patience:
                patience = 4 * seconds
                log.warning(
                    "Evaluation at frame %d has been in one batch of episodes for %.0f s. If they "
                    "never end, set env.max_episode_frames.",
                    *(frame, seconds),
                )
            if numbers[place] == 0 and video and film.has_room:
                film.show_beside_last(self.player.view(place))
                film.add(first_env.render())
            if numbers[place] == 0 and len(opening) < 2 * self.spec.frame_stack:
                opening.append(observation)

        meters = [StepMeter(1, self._config.agent.discount) for _ in numbers]
        actions: list[list[np.ndarray]] = [[] for _ in numbers]

        def count(place: int, action: np.ndarray, result: "StepResult") -> None:
            meters[place].add(as_steps(self.spec, [result]))
            if len(actions[place]) < _MOST_KEPT_ACTIONS:
                actions[place].append(action.copy())

        seeds = whole_seeds(derive_seed(seed, "evaluation", frame), numbers.stop)[numbers.start :]
        rngs = [
            np.random.default_rng(derive_seed(seed, "evaluation policy", frame, number))
            for number in numbers
        ]
        options = [reset_options(parse_task(self._config.task), number) for number in numbers]
        return Scores(
            play_episodes(self._envs, self.player, seeds, rngs, self._width, watch, options, count),
            film.encode(first_env.metadata["render_fps"]),
            encode_observation(self.spec.fields, opening[-1]) if opening else None,
            totals=sum((meter.take() for meter in meters), StepTotals()),
            actions=[np.array(of_episode) for of_episode in actions],
        )

    def close(self) -> None:
        for env in self._envs:
            env.close()

"""Scores snapshots of the weights. Its scores are a run's only headline scores."""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from paceline_actors.envs.batch import Steps, WholeEnvBatch, first_observation
from paceline_actors.evaluation import Episode, play_episodes, reset_options
from paceline_actors.step_meter import StepMeter, StepTotals
from paceline_actors.tasks import parse_task
from paceline_base.errors import InputError
from paceline_services.acting.assembly import make_player
from paceline_services.planning.role_plans import EvaluationPlan
from paceline_services.planning.seeds import derive_seed, whole_seeds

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

    def __init__(self, plan: EvaluationPlan) -> None:
        self._plan, self._width = plan, plan.eval.envs
        self._envs = self._make_envs(1)
        self.spec = self._envs.env_spec
        self.player = make_player(plan, self.spec)

    def _make_envs(self, count: int, on_made: Callable[[], None] = lambda: None) -> WholeEnvBatch:
        from paceline_actors.envs.factory import make_list

        return make_list(parse_task(self._plan.task), self._plan.env, [None] * count, on_made)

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

        # A vector environment's episodes may depend on its width, so it is always the same.
        count = min(self._width, self._plan.episodes_per_mark)
        if len(self._envs) < max(count, len(numbers)):
            self._envs.close()
            self._envs = self._make_envs(max(count, len(numbers)), on_step)
        envs, seed, film = self._envs, self._plan.run_seed, Video()
        if not len(numbers) <= len(envs) <= self._width:
            raise InputError(
                f"{self._plan.task} makes {len(envs)} environments at once, and takes no "
                f"`num_envs`. Give eval.envs={len(envs)}."
            )
        opening: list[np.ndarray] = []
        may_be_endless = (
            parse_task(self._plan.task).is_gymnasium and not self._plan.env.max_episode_frames
        )
        patience = self._plan.report_wait_seconds if may_be_endless else math.inf
        started = time.monotonic()

        meter = StepMeter(len(envs), self._plan.agent.discount)
        actions: list[tuple[np.ndarray, np.ndarray]] = []

        def show(frame: np.ndarray) -> None:
            if video and film.has_room:
                film.show_beside_last(self.player.view(0))
                film.add(envs.picture(frame))
            if len(opening) < 2 * self.spec.frame_stack:
                opening.append(first_observation(envs))

        def watch(taken: np.ndarray, steps: Steps) -> None:
            nonlocal patience
            on_step()
            if (seconds := time.monotonic() - started) > patience:
                patience = 4 * seconds
                log.warning(
                    "Evaluation at frame %d has been in one batch of episodes for %.0f s. If they "
                    "never end, set env.max_episode_frames.",
                    *(frame, seconds),
                )
            if numbers.start == 0 and steps.was_taken[0]:
                show(steps.frames[0])
            meter.add(steps)
            if len(actions) < _MOST_KEPT_ACTIONS:
                actions.append((taken[: len(numbers)].copy(), steps.was_taken[: len(numbers)]))

        seeds = whole_seeds(derive_seed(seed, "evaluation", frame), numbers.stop)[numbers.start :]
        rngs = [
            np.random.default_rng(derive_seed(seed, "evaluation policy", frame, number))
            for number in numbers
        ]
        options = [reset_options(parse_task(self._plan.task), number) for number in numbers]
        envs.start_evaluation(seeds, options)
        on_step()
        if numbers.start == 0:
            show(self.spec.newest_frame(first_observation(envs)))
        episodes = play_episodes(envs, self.player, rngs, self._width, watch)
        return Scores(
            episodes,
            film.encode(envs.steps_per_second),
            encode_observation(self.spec.fields, opening[-1]) if opening else None,
            totals=meter.take(),
            actions=[
                np.array([taken[slot] for taken, was_taken in actions if was_taken[slot]])
                for slot in range(len(numbers))
            ],
        )

    def close(self) -> None:
        self._envs.close()

"""Scores a policy that has no simulator, by how well it acts in episodes that it never saw."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from paceline_base.errors import InputError
from paceline_replay.datasets.episode import StoredEpisode, stack_frames
from paceline_replay.datasets.mixture import Mixture
from paceline_services.acting.assembly import make_player
from paceline_services.acting.evaluator import Evaluator, Scores
from paceline_services.planning.role_plans import EvaluationPlan
from paceline_services.planning.seeds import derive_seed

_USUAL_STEPS_PER_SECOND = 20.0


class HeldOutEvaluator:
    """The policy is shown each recorded observation in turn. A step's error is the mean squared
    difference from the recorded action, from -1 to 1; for discrete actions, 1 if they differ."""

    def __init__(self, plan: EvaluationPlan) -> None:
        self._plan = plan
        data = Mixture.of_settings(plan.data, [plan.task], plan.env.frame_stack)
        self._data = data.for_weights_that_saw(plan.experience.may_have_seen)
        self.spec = self._data.spec
        self.episodes = 0 if plan.is_pretraining else len(self._data.held_out)
        self.player = make_player(plan, self.spec)

    def score(
        self,
        weights: Mapping[str, np.ndarray],
        frame: int,
        episodes: range,
        video: bool,
        on_step: Callable[[], None] = lambda: None,
    ) -> Scores:
        from paceline_learner.hardware.tuning import one_thread

        parts = [Scores([])] if episodes.start >= self.episodes else []
        for number in episodes[: max(self.episodes - episodes.start, 0)]:
            self.player.load(weights)
            dataset, entry = self._data.held_out[number]
            rng = np.random.default_rng(derive_seed(self._plan.run_seed, "held out", number))
            with one_thread():
                parts.append(self._play(dataset.episode(entry), rng, video and not number, on_step))
        return Scores.join(parts)

    def _play(
        self,
        episode: StoredEpisode,
        rng: np.random.Generator,
        video: bool,
        on_step: Callable[[], None],
    ) -> Scores:
        from paceline_actors.media import Video, draw_fields, encode_observation

        spec, film, errors = self.spec, Video(), []
        observations = stack_frames(spec, episode.pixels(spec), episode.flags)
        self.player.begin_episodes()
        for step, recorded in enumerate(episode.actions[1:]):
            on_step()
            (action,) = self.player.exploit(observations[step][None], [rng])
            self.player.observe(recorded[None], [episode.rewards[step + 1]])
            errors.append(
                float(np.mean(action != recorded if spec.discrete else (action - recorded) ** 2))
            )
            if video and film.has_room:
                film.add(draw_fields(spec.fields, spec.newest_frame(observations[step])))
                film.show_beside_last(self.player.view(0))
        rate = self._data.tasks[self._plan.task].steps_per_second or _USUAL_STEPS_PER_SECOND
        return Scores(
            [], film.encode(rate), encode_observation(spec.fields, observations[0]), errors
        )

    def close(self) -> None:
        """Does nothing, since this evaluator holds nothing open."""


def make_evaluator(plan: EvaluationPlan, device: str) -> Evaluator | HeldOutEvaluator:
    """Returns the run's kind of evaluator, with its policy on the device that it will act on.

    `device` is `cpu`, `cuda`, or `auto` for whichever the policy is faster on.
    """
    from paceline_learner.hardware.tuning import prepare_gpu
    from paceline_services.acting.device_choice import move_if_faster, move_or_refuse

    learner = plan.learner
    open_gpu = partial(prepare_gpu, learner.gpu_index or 0, learner.tf32, plan.gpu_share)
    gpu = open_gpu() if device == "cuda" else None  # First, so that a simulator finds it current.
    evaluator = Evaluator(plan) if plan.uses_simulator else HeldOutEvaluator(plan)
    try:
        if gpu is not None:
            move_or_refuse(evaluator.player, gpu, "eval.device")
        elif device == "auto":
            move_if_faster(evaluator.player, open_gpu, plan.eval.envs if plan.uses_simulator else 1)
    except InputError:
        evaluator.close()
        raise
    return evaluator

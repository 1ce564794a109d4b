"""Scores snapshots of the weights. Its scores are a run's only headline scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from actors.evaluation import Episode, play_episode
from actors.tasks import parse_task
from services.config import RunConfig
from services.plan import derive_seed, whole_seeds


@dataclass
class Scores:
    episodes: list[Episode]
    video_mp4: bytes | None
    observation_png: bytes


class Evaluator:
    def __init__(self, config: RunConfig) -> None:
        # Here, so that the driver can name `Scores` without loading torch or a simulator.
        from actors.envs.factory import make_env
        from learner.policy import scoring_policy

        self._seed = config.seed
        self._env = make_env(parse_task(config.task), config.env)
        self.spec = self._env.env_spec
        self._policy = scoring_policy(config.agent, self.spec)

    def score(
        self,
        weights: Mapping[str, np.ndarray],
        frame: int,
        episodes: int,
        video: bool,
        on_step: Callable[[], None] = lambda: None,
    ) -> Scores:
        """The result depends on the weights, the run's seed and `frame` alone."""
        from actors.media import MAX_VIDEO_PICTURES, encode_observation, encode_video

        self._policy.load(weights)
        self._policy.reseed(derive_seed(self._seed, "evaluation policy", frame))
        results: list[Episode] = []
        pictures: list[np.ndarray] = []
        opening: list[np.ndarray] = []

        def watch(observation: np.ndarray) -> None:
            on_step()
            if video and not results and len(pictures) < MAX_VIDEO_PICTURES:
                pictures.append(self._env.render())
            if len(opening) < 2 * self.spec.frame_stack:
                opening.append(observation)

        for seed in whole_seeds(derive_seed(self._seed, "evaluation", frame), episodes):
            results.append(play_episode(self._env, self._policy, seed, watch))
        return Scores(
            results,
            encode_video(pictures, self._env.metadata["render_fps"]) if video else None,
            encode_observation(opening[-1], self.spec.channels),
        )

    def close(self) -> None:
        self._env.close()

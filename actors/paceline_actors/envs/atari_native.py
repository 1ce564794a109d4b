"""ALE's own vector environment, for the one protocol whose transitions it reproduces."""

from collections.abc import Sequence

import numpy as np
from ale_py.vector_env import AtariVectorEnv

from paceline_actors.config import EnvConfig
from paceline_actors.envs.atari import PROTOCOLS, Atari
from paceline_actors.envs.batch import Steps
from paceline_actors.envs.frame_stack import FrameStacks
from paceline_actors.tasks import ATARI_ROMS
from paceline_replay.spec import EnvSpec


def is_reproduced(config: EnvConfig) -> bool:
    """The other protocols resize bilinearly and draw their own no-ops, which ALE cannot."""
    whole_steps = (config.max_episode_frames or 0) % config.action_repeat == 0
    return (
        config.protocol == "sticky"
        and config.grayscale
        and config.action_repeat == 4
        and whole_steps
    )


class NativeAtari:
    def __init__(self, name: str, config: EnvConfig, seeds: Sequence[int]) -> None:
        self._envs = AtariVectorEnv(
            ATARI_ROMS[name],
            len(seeds),
            num_threads=1,
            max_num_frames_per_episode=2**31 - 1,  # At its own limit, ALE returns a stale frame.
            repeat_action_probability=PROTOCOLS["sticky"].sticky_probability,
            img_height=config.size,
            img_width=config.size,
            stack_num=1,
            frameskip=config.action_repeat,
            noop_max=0,
            reward_clipping=False,
            use_fire_reset=False,
        )
        actions = len(self._envs.ale.get_action_set())
        self.env_spec = EnvSpec.of_square_image(
            1, config.size, config.frame_stack, PROTOCOLS["sticky"].padding, True, actions
        )
        self._time_limit_frames = config.max_episode_frames or Atari.time_limit_frames
        self._seeds, self._stacks = np.array(seeds), FrameStacks(self.env_spec, len(seeds))
        self.observations = self._stacks.observations

    def __len__(self) -> int:
        return len(self._seeds)

    def start(self) -> np.ndarray:
        frames: np.ndarray = self._envs.reset(seed=self._seeds)[0].copy()
        self._stacks.restart(slice(None), frames)
        return frames

    def step(self, actions: np.ndarray) -> Steps:
        frames, rewards, terminated, _, info = self._envs.step(actions)
        frames, rewards, terminated = frames.copy(), rewards.astype(float), terminated.astype(bool)
        frames[terminated] = self._stacks.newest_frames[terminated]
        truncated = (info["episode_frame_number"] >= self._time_limit_frames) & ~terminated
        self._stacks.push(frames)
        begun, first_frames = np.flatnonzero(ended := terminated | truncated), frames[:0]
        if len(begun):
            first_frames = self._envs.reset(options={"reset_mask": ended})[0][begun]
            self._stacks.restart(begun, first_frames)
        nowhere = np.zeros(len(self), bool)
        return Steps(
            *(frames, rewards, np.sign(rewards), terminated, truncated, nowhere, nowhere),
            *(~nowhere, ~nowhere, np.full(len(self), np.nan), begun, first_frames),
        )

    def close(self) -> None:
        self._envs.close()

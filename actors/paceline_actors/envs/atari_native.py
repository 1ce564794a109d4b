"""ALE's own vector environment, for the one protocol whose transitions it reproduces."""

from collections.abc import Sequence

import numpy as np
from ale_py.vector_env import AtariVectorEnv

from paceline_actors.config import EnvConfig
from paceline_actors.envs.atari import PROTOCOLS, Atari
from paceline_actors.envs.frame_stack import FrameStack
from paceline_actors.envs.groups import Resetting
from paceline_actors.envs.task_env import StepResult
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


class NativeAtari(Resetting):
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
        self._stacks = [FrameStack(self.env_spec) for _ in seeds]
        frames: np.ndarray = self._envs.reset(seed=np.array(seeds))[0].copy()
        self._first_frames: dict[int, np.ndarray] = dict(enumerate(frames))

    def __len__(self) -> int:
        return len(self._stacks)

    def reset(self, index: int) -> np.ndarray:
        frame = self._first_frames.pop(index, None)
        if frame is None:
            only = np.arange(len(self)) == index
            frame = self._envs.reset(options={"reset_mask": only})[0][index]
        return self._stacks[index].restart(frame)

    def step_each(self, actions: np.ndarray) -> list[StepResult]:
        frames, rewards, terminated, _, info = self._envs.step(actions)
        truncated = info["episode_frame_number"] >= self._time_limit_frames
        return [
            (
                stack.push(stack.observation[-1:] if terminated[index] else frames[index]),
                float(rewards[index]),
                bool(terminated[index]),
                bool(truncated[index] and not terminated[index]),
                {
                    "learning_reward": float(np.sign(rewards[index])),
                    "life_lost": False,
                    "stack_restarted": False,
                },
            )
            for index, stack in enumerate(self._stacks)
        ]

    def close(self) -> None:
        self._envs.close()

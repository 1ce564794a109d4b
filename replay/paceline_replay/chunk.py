"""Chunks: consecutive rows of one episode, as actors send them.

This file defines the alignment. A row holds a frame with the action and reward that *led to* it.
An episode's first row holds the reset frame, with a zero action and reward. So the step from row r
takes the action of row r+1, earns the reward of row r+1, and arrives at the frame of row r+1.
"""

from dataclasses import dataclass, replace

import numpy as np

from paceline_replay.codec import encode_frames
from paceline_replay.spec import EnvSpec

TERMINAL = 1  # The step into this row cuts the bootstrap. After a lost life the episode goes on.
STACK_START = 2  # Frame stacks do not reach behind this row.

EpisodeKey = tuple[int, int, int]


def row_flags(cuts_bootstrap: bool, restarts_stack: bool) -> int:
    return TERMINAL * cuts_bootstrap | STACK_START * restarts_stack


@dataclass(frozen=True)
class Chunk:
    actor: int
    incarnation: int
    number: int  # Rises with each chunk of one incarnation.
    episode: int
    offset: int  # Steps of the episode before this chunk.
    weight_version: int  # Updates behind the oldest weights that acted in it.
    frames: list[bytes]
    actions: np.ndarray
    rewards: np.ndarray
    flags: np.ndarray
    ends_episode: bool
    compressed: bool = True
    # From the actor, for the episode's latest steps, some of them in earlier chunks. NaN: none.
    first_priorities: np.ndarray | None = None

    @property
    def steps(self) -> int:
        return len(self.frames) - (self.offset == 0)

    @property
    def episode_key(self) -> EpisodeKey:
        return (self.actor, self.incarnation, self.episode)

    def detached(self) -> "Chunk":
        """A copy with new arrays, since those that Ray hands over pin its object store."""
        actions, rewards, flags = self.actions.copy(), self.rewards.copy(), self.flags.copy()
        return replace(self, actions=actions, rewards=rewards, flags=flags, first_priorities=None)

    def shard(self, shards: int) -> int:
        """The shard that stores it. All of an episode goes to one, which links its chunks."""
        return (self.actor + self.episode) % shards


class ChunkWriter:
    """Gathers the rows of one episode until they are cut into a chunk."""

    def __init__(
        self, spec: EnvSpec, key: EpisodeKey, first_frame: np.ndarray, offset: int = 0
    ) -> None:
        self.key = key
        self.offset = offset
        self.steps = 0
        self._spec = spec
        self._weight_version = 0
        self._rows: list[tuple[np.ndarray, np.ndarray, float, int]] = []
        if offset == 0:
            no_action = np.zeros(spec.action_shape, spec.action_dtype)
            self._rows.append((first_frame, no_action, 0.0, STACK_START))

    def add(
        self, action: np.ndarray, reward: float, frame: np.ndarray, flags: int, weight_version: int
    ) -> None:
        if self.steps == 0:
            self._weight_version = weight_version
        self._rows.append((frame, action, reward, flags))
        self.steps += 1

    def cut(self, number: int, ends_episode: bool, compress: bool = True) -> Chunk:
        frames, actions, rewards, flags = zip(*self._rows, strict=True)
        actor, incarnation, episode = self.key
        chunk = Chunk(
            actor=actor,
            incarnation=incarnation,
            number=number,
            episode=episode,
            offset=self.offset,
            weight_version=self._weight_version,
            frames=encode_frames(frames) if compress else [frame.tobytes() for frame in frames],
            actions=np.array(actions, self._spec.action_dtype),
            rewards=np.array(rewards, np.float32),
            flags=np.array(flags, np.uint8),
            ends_episode=ends_episode,
            compressed=compress,
        )
        self.offset += self.steps
        self.steps = 0
        self._rows = []
        return chunk

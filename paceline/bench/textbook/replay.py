"""A prioritized buffer of raw single frames in NumPy, with a sum tree walked a level at a time."""

import numpy as np

STACK, STEPS = 4, 20


class TextbookReplay:
    def __init__(
        self, frames: np.ndarray, actions: np.ndarray, rewards: np.ndarray, terminal: np.ndarray
    ) -> None:
        self._frames, self._actions = frames, actions
        self._rewards, self._terminal = rewards, terminal
        self._leaves = 1 << (len(frames) - 1).bit_length()
        self._tree = np.zeros(2 * self._leaves)
        self._rng = np.random.default_rng(0)
        whole = np.arange(STACK, len(frames) - STEPS)
        self.update_priorities(whole, np.ones(len(whole)))

    def update_priorities(self, steps: np.ndarray, priorities: np.ndarray) -> None:
        nodes = steps + self._leaves
        self._tree[nodes] = priorities**0.5
        while nodes[0] > 1:
            nodes = nodes // 2
            self._tree[nodes] = self._tree[2 * nodes] + self._tree[2 * nodes + 1]

    def _stacks(self, steps: np.ndarray) -> np.ndarray:
        history = steps[:, None] + np.arange(1 - STACK, 1)
        stacks = self._frames[history]
        ended = self._terminal[history[:, :-1]]
        stacks[:, :-1][np.logical_or.accumulate(ended[:, ::-1], axis=1)[:, ::-1]] = 0
        return stacks

    def sample(self, count: int, exponent: float) -> tuple[np.ndarray, list[np.ndarray]]:
        """The steps drawn, and the arguments of `TextbookRainbow.update`."""
        total = self._tree[1]
        masses = (np.arange(count) + self._rng.random(count)) * total / count
        nodes = np.ones(count, np.int64)
        while nodes[0] < self._leaves:
            left = self._tree[2 * nodes]
            goes_right = (masses >= left) & (self._tree[2 * nodes + 1] > 0)
            masses -= left * goes_right
            nodes = 2 * nodes + goes_right
        steps = nodes - self._leaves
        window = steps[:, None] + np.arange(STEPS)
        ended = np.logical_or.accumulate(self._terminal[window], axis=1)
        rewards = self._rewards[window]
        rewards[:, 1:][ended[:, :-1]] = 0
        weights = (len(self._frames) * self._tree[nodes] / total) ** -exponent
        return steps, [
            self._stacks(steps),
            self._actions[steps],
            rewards,
            self._stacks(steps + STEPS),
            ended[:, -1],
            (weights / weights.max()).astype(np.float32),
        ]

"""Chooses moving points and follows them, a frame at a time. Training and acting both use it, so
a trace never knows a frame that has not been seen."""

import zlib
from typing import NamedTuple

import numpy as np

from paceline_learner.agents.imitation.config import TRACKERS, TraceVlaConfig
from paceline_replay.fields import Image

PUBLISHED_SIDE = 256  # Lengths in pixels are given for it, and scale with the image.
_LEAST_PIXELS_PER_STEP = 1.0


class Trace(NamedTuple):
    """What an episode's tracer remembers."""

    recent_frames: np.ndarray  # (trace_steps, C, H, W)
    tracks: np.ndarray  # (traces, trace_steps, 2), or all -1 while there is no trace.
    steps_to_search: np.ndarray  # ()


def is_traced(tracks: np.ndarray) -> np.ndarray:
    """Returns whether one step's tracks hold any point, or that for each step of a batch."""
    return np.asarray((tracks >= 0).any((-3, -2, -1)))


class Tracer:
    def __init__(self, config: TraceVlaConfig, image: Image) -> None:
        self._config, self._image = config, image
        self._tracker = TRACKERS.load(config.tracker)()
        self._corner = np.array([image.width - 1, image.height - 1], np.float32)
        shares = (np.arange(config.grid_side) + 0.5) / config.grid_side
        grid = np.stack(np.meshgrid(shares, shares), axis=2).reshape(-1, 2)
        self._grid = (grid * self._corner).astype(np.float32)
        self._no_tracks = np.full((config.traces, config.trace_steps, 2), -1, np.float32)

    def start(self) -> Trace:
        steps = self._config.trace_steps
        frames = np.zeros((steps, *self._image.shape), np.uint8)
        return Trace(frames, self._no_tracks, np.array(steps))

    def step(self, trace: Trace, frame: np.ndarray) -> Trace:
        config, tracks, steps_to_search = self._config, trace.tracks, trace.steps_to_search - 1
        frames = np.concatenate([trace.recent_frames[1:], frame[None]])
        if config.traces and not steps_to_search:
            tracks = self._search(frames)
            steps_to_search = config.search_every_steps if is_traced(tracks) else config.retry_steps
        elif is_traced(tracks):
            newest = self._track(frames[-2:], tracks[:, -1].copy())[:, 1:]
            tracks = np.concatenate([tracks[:, 1:], newest.clip(0, self._corner)], axis=1)
        return Trace(frames, tracks, np.array(steps_to_search))

    def of_episode(self, frames: np.ndarray) -> np.ndarray:
        """The tracks at each of its steps."""
        trace = self.start()
        return np.array([(trace := self.step(trace, frame)).tracks for frame in frames])

    def _track(self, frames: np.ndarray, points: np.ndarray) -> np.ndarray:
        tracks = np.asarray(self._tracker.track(frames, points), np.float32)
        if tracks.shape != (expected := (len(points), len(frames), 2)) or np.isnan(tracks).any():
            raise ValueError(
                f"the tracker {self._config.tracker} must give numbers of shape {expected}, and "
                f"gave {tracks.shape}, with {np.isnan(tracks).sum()} NaNs"
            )
        return tracks

    def _search(self, frames: np.ndarray) -> np.ndarray:
        wanted, points = self._config.traces, self._grid[self._tracker.may_move(frames, self._grid)]
        if len(points) <= wanted:
            return self._no_tracks
        tracks = self._track(frames, points)
        stays = ((tracks >= 0) & (tracks <= self._corner)).all((1, 2))
        pixels_per_step = np.abs(np.diff(tracks, axis=1)).sum(2).mean(1)
        least = _LEAST_PIXELS_PER_STEP * min(self._image.shape[1:]) / PUBLISHED_SIDE
        if len(active := tracks[stays & (pixels_per_step > least)]) <= wanted:
            return self._no_tracks
        # Seeded by the frame, so that the same episode always gives the same trace.
        rng = np.random.default_rng(zlib.crc32(frames[-1].tobytes()))
        return rng.choice(active, wanted, replace=False)

"""Point trackers."""

from abc import ABC, abstractmethod
from itertools import pairwise

import cv2
import numpy as np

_LEAST_GREY_CHANGE = 8


class PointTracker(ABC):
    """Follows points through a few frames, for TraceVLA's traces.

    It must give the same result for the same input, or training and acting see different traces.
    """

    @abstractmethod
    def track(self, frames: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Returns the (N, T, 2) places of the points in each frame.

        Args:
            frames: (T, C, H, W) uint8, oldest first.
            points: (N, 2) float32 pixels in the first frame, as column and then row.
        """

    def may_move(self, frames: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Returns an (N,) mask of the points worth tracking. Its arguments are those of `track`."""
        return np.ones(len(points), bool)


def _grey(frame: np.ndarray) -> np.ndarray:
    return (
        frame[0] if len(frame) == 1 else cv2.cvtColor(frame.transpose(1, 2, 0), cv2.COLOR_RGB2GRAY)
    )


class LucasKanade(PointTracker):
    """Pyramidal optical flow, from each frame to the next."""

    def track(self, frames: np.ndarray, points: np.ndarray) -> np.ndarray:
        greys, places = [_grey(frame) for frame in frames], [points]
        for before, after in pairwise(greys):
            moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
                before, after, places[-1], None, winSize=(9, 9), maxLevel=2
            )
            places.append(np.where(is_found, moved, places[-1]))
        return np.stack(places, axis=1)

    def may_move(self, frames: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Flow bleeds onto a still background, so a point's own pixel must soon change."""
        columns, rows = points.round().astype(int).T
        greys = np.array([_grey(frame)[rows, columns] for frame in frames[:3]], int)
        return np.abs(greys[1:] - greys[0]).max(0) > _LEAST_GREY_CHANGE

"""Draws tracks on an image."""

import colorsys

import cv2
import numpy as np

from paceline_learner.agents.imitation.traces.tracer import PUBLISHED_SIDE, is_traced

_LINE_PIXELS, _ARROW_PIXELS = 2, 10
_ARROW_RADIANS = np.radians([-40, 40])
_LUMA = (0.299, 0.587, 0.114)


def draw_tracks(frame: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Returns a copy of a (C, H, W) frame with each track drawn as a line of its own hue, ending in
    an arrow."""
    if not is_traced(tracks):
        return frame
    canvas, scale = frame.transpose(1, 2, 0).copy(), min(frame.shape[1:]) / PUBLISHED_SIDE
    for number, track in enumerate(tracks):
        colour = 255 * np.array(colorsys.hsv_to_rgb(number / len(tracks), 1, 1))
        paint = (colour if len(frame) == 3 else colour @ _LUMA).round().tolist()
        line = track.round().astype(np.int32)
        cv2.polylines(canvas, [line], False, paint, max(1, round(_LINE_PIXELS * scale)))
        if len(earlier := track[(line != line[-1]).any(1)]):  # A point at rest keeps its heading.
            back = np.arctan2(*(earlier[-1] - track[-1])[::-1]) + _ARROW_RADIANS
            wings = track[-1] + _ARROW_PIXELS * scale * np.stack([np.cos(back), np.sin(back)], 1)
            cv2.fillConvexPoly(
                canvas, np.vstack([line[-1:], wings.round()]).astype(np.int32), paint
            )
    return canvas.transpose(2, 0, 1)

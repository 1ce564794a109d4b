"""A picture of what the agent learns from: states from replay, before and after augmentation."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from paceline_services.records.directory import RunDirectory

_FRAME_HEIGHT_PIXELS = 128
_GAP_PIXELS = 4
_LABEL_HEIGHT_PIXELS = 22
_WHITE = 255


def agent_view_path(directory: RunDirectory) -> Path:
    return directory.path / "agent-view.png"


def draw_agent_view(samples: Mapping[str, np.ndarray]) -> bytes:
    """Returns a PNG with a labelled row for each array of (N, C, H, W) frames."""
    import cv2  # Slow to import, and needed once.

    from paceline_actors.media import to_rgb

    rows = []
    for label, frames in samples.items():
        factor = max(round(_FRAME_HEIGHT_PIXELS / frames.shape[2]), 1)
        pictures = (to_rgb(frame).repeat(factor, 0).repeat(factor, 1) for frame in frames)
        margins = ((_LABEL_HEIGHT_PIXELS, _GAP_PIXELS), (0, _GAP_PIXELS), (0, 0))
        row = np.hstack([np.pad(each, margins, constant_values=_WHITE) for each in pictures])
        row, baseline = np.ascontiguousarray(row), (0, _LABEL_HEIGHT_PIXELS - 6)
        cv2.putText(row, label, baseline, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
        rows.append(row)
    width = max(row.shape[1] for row in rows)
    widened = (
        np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0)), constant_values=_WHITE)
        for row in rows
    )
    return cv2.imencode(".png", np.vstack(list(widened))[..., ::-1])[1].tobytes()

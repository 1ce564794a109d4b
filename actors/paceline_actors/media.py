"""Videos and pictures, as bytes, because the process that makes them may be on another machine."""

import tempfile
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np

from paceline_replay.fields import Fields

_MOST_PICTURES = 2000
_SMALLEST_SIDE = 192
_STRIP_SIZE = (384, 192)


def _enlarge(image: np.ndarray) -> np.ndarray:
    factor = -(-_SMALLEST_SIDE // min(image.shape[:2]))
    return image.repeat(factor, axis=0).repeat(factor, axis=1)


def encode_video(pictures: list[np.ndarray], pictures_per_second: float) -> bytes:
    """An H.264 MP4 of (H, W, 3) pictures."""
    height, width, _ = _enlarge(pictures[0]).shape
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "video.mp4")
        writer = imageio_ffmpeg.write_frames(
            path,
            (width, height),
            fps=pictures_per_second,
            macro_block_size=2,
            ffmpeg_log_level="error",
            output_params=["-threads", "1", "-preset", "veryfast"],
        )
        writer.send(None)
        for picture in pictures:
            writer.send(_enlarge(picture))
        writer.close()
        return path.read_bytes()


class Video:
    """An episode's pictures. A policy may have a view of its own to show beside each."""

    def __init__(self) -> None:
        self._pictures: list[np.ndarray] = []
        self._views: list[np.ndarray] = []

    @property
    def has_room(self) -> bool:
        return len(self._pictures) < _MOST_PICTURES

    def add(self, picture: np.ndarray) -> None:
        self._pictures.append(picture)

    def show_beside_last(self, view: np.ndarray | None) -> None:
        if view is not None and self._pictures:
            height = len(self._pictures[-1])
            size = (view.shape[2] * height // view.shape[1], height)
            self._views.append(cv2.resize(to_rgb(view), size, interpolation=cv2.INTER_NEAREST))

    def encode(self, pictures_per_second: float) -> bytes | None:
        pictures = self._pictures
        if self._views:  # No action is taken from the last picture, so it has no view.
            pictures = [np.hstack(pair) for pair in zip(pictures, self._views, strict=False)]
        return encode_video(pictures, pictures_per_second) if pictures else None


def to_rgb(planes: np.ndarray) -> np.ndarray:
    """(C, H, W) as (H, W, 3) uint8. Floats are stretched, and odd channels laid side by side."""
    if planes.dtype != np.uint8:
        low, high = np.percentile(planes, [0, 99], method="lower")
        planes = (255 * ((planes - low) / (high - low or 1)).clip(0, 1)).astype(np.uint8)
    if len(planes) == 3:
        return planes.transpose(1, 2, 0)
    return np.hstack(list(planes))[..., None].repeat(3, axis=2)


def draw_fields(fields: Fields, stack: np.ndarray) -> np.ndarray:
    """A row for each image, with its oldest frame on the left. With no image, the numbers."""
    values = fields.by_name(fields.unpack(stack[None]))
    rows = [
        np.hstack([to_rgb(frame) for frame in values[name].reshape(-1, *image.shape)])
        for name, image in fields.images.items()
    ]
    if not rows:
        numbers = np.concatenate([batch[0] for batch in values.values()])
        shades = np.tanh(numbers.astype(np.float32))[None, None] * 127 + 128
        return cv2.resize(
            to_rgb(shades.astype(np.uint8)), _STRIP_SIZE, interpolation=cv2.INTER_NEAREST
        )
    width = max(row.shape[1] for row in rows)
    return np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]), (0, 0))) for row in rows])


def encode_observation(fields: Fields, stack: np.ndarray) -> bytes:
    """Draws a stack of frames, and returns the picture as a PNG."""
    return cv2.imencode(".png", _enlarge(draw_fields(fields, stack))[..., ::-1])[1].tobytes()

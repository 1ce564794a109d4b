"""Videos and pictures, as bytes, because the process that makes them may be on another machine."""

import tempfile
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np

MAX_VIDEO_PICTURES = 2000
_SMALLEST_SIDE = 192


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


def encode_observation(observation: np.ndarray, channels: int) -> bytes:
    """A PNG of a stack's frames side by side, oldest on the left."""
    frames = observation.reshape(-1, channels, *observation.shape[1:]).transpose(0, 2, 3, 1)
    return cv2.imencode(".png", _enlarge(np.hstack(list(frames)))[..., ::-1])[1].tobytes()
